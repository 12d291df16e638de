"""Propagation over many noisy-OR graphs at once: in NumPy, or in JAX inside a trace."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Float, Int

from credax.solver.compiler.from_noisy_or import NoisyOr
from credax.solver.device.hardware import tracing
from credax.solver.propagation.fixed_point import MAX_ITERATIONS, settle
from credax.solver.propagation.messages import (
    Ends,
    Sheet,
    answer_bounds,
    greatest,
    lay_out,
    sheet_size,
    sweep,
)
from credax.solver.result import Bounds, Status, are_intervals

# A message that a sweep moves by less than this has settled.
_TOLERANCE = 1e-6
# Batches with up to this many nodes share one XLA program.
_SMALLEST_SHEET = 256


class GraphBatch(NamedTuple):
    """The graphs' sheet, the slots that it reads, and how many of its answers are not padding."""

    sheet: Sheet
    slots: Int[np.ndarray, " slots"]
    answers: int


def pack_graphs(graphs: Sequence[NoisyOr], slot_offsets: Sequence[int]) -> GraphBatch:
    """Make a batch in which graph i reads `lower[offset_i + slot]`."""
    sheet, slots = lay_out(graphs, slot_offsets, sheet_size(graphs, _SMALLEST_SHEET))
    return GraphBatch(sheet, slots, sum(graph.answers for graph in graphs))


def graph_bounds(
    batch: GraphBatch,
    lower: Float[ArrayLike, " slots"],
    upper: Float[ArrayLike, " slots"],
    max_iterations: int = MAX_ITERATIONS,
) -> Bounds:
    """Approximate bounds on every answer of the batch, in order, differentiable in both ends.

    A graph with an interval outside 0 <= lower <= upper <= 1 gets the status `error`.
    """
    # Messages start at the leaks, so each sweep makes one more layer of nodes right. The answers
    # need no message of their own, and a further sweep shows that nothing moves.
    depth = int(batch.sheet.depth)
    sweeps = min(depth, max_iterations) if depth > 1 else 0
    if tracing(lower, upper):
        ends = _traced_read(lower, upper, batch.slots)
        found = _traced_propagate(batch.sheet, ends, sweeps or None)
    else:
        ends = _read(np.asarray(lower), np.asarray(upper), batch.slots)
        with np.errstate(divide="ignore", invalid="ignore"):
            *bounds, code = _propagate(batch.sheet, ends.astype(float), sweeps or None)
        found = *(bound.astype(ends.dtype) for bound in bounds), code
    return Bounds(*(field[: batch.answers] for field in found))


def _read(lower: Any, upper: Any, slots: Any) -> Ends:
    xp = lower.__array_namespace__()
    return xp.where(slots[:, None] < 0, 0.0, xp.stack([lower[slots], upper[slots]], -1))


def _propagate(sheet: Sheet, ends: Ends, sweeps: Any) -> tuple[Any, Any, Any]:
    """The lower bound, upper bound and status of each of the sheet's answers."""
    xp, nodes = ends.__array_namespace__(), len(sheet.owner)
    valid = are_intervals(ends[:, 0], ends[:, 1])
    leak, strength = xp.split(xp.where(valid[:, None], ends, 0), [nodes])
    before = holds = leak
    if sweeps is not None:
        before, holds = settle(lambda holds: sweep(sheet, leak, strength, holds), leak, sweeps)
    lower, upper = answer_bounds(sheet, leak, strength, holds).T

    # A question gets the worst status of its nodes and edges.
    is_claim = greatest(xp.ones((len(sheet.answer), 1)), sheet.answer, nodes)[:, 0] == 0
    moving = is_claim & (xp.abs(holds - before) > _TOLERANCE).any(1)
    codes = xp.where(moving, Status.NOT_CONVERGED.value, Status.APPROXIMATE.value)
    codes = xp.where(valid, xp.pad(codes, (0, len(strength))), Status.ERROR.value)
    owners = xp.concatenate([sheet.owner, sheet.owner[sheet.source]])
    code = greatest(codes[:, None], owners, len(sheet.answer))[sheet.owner[sheet.answer], 0]

    # Rounding can leave the ends of a nearly point interval an ulp out of order.
    lower = xp.where(lower > upper, upper, lower)
    lower, upper = (xp.where(code == Status.ERROR.value, np.nan, end) for end in (lower, upper))
    return lower, upper, code.astype(np.int32)


_traced_read, _traced_propagate = jax.jit(_read), jax.jit(_propagate)
