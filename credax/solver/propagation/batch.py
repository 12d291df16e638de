"""Propagation over many noisy-OR graphs at once: in NumPy, or in JAX inside a trace."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from credax.solver.compiler.from_noisy_or import NoisyOr
from credax.solver.device.hardware import hardware_for, tracing
from credax.solver.device.padding import greatest, padded, ranges
from credax.solver.inner.envelope import Slopes, differentiable
from credax.solver.propagation.fixed_point import MAX_ITERATIONS, iterate, settle
from credax.solver.propagation.messages import (
    CEILING,
    Ends,
    GraphBatch,
    Sheet,
    answer_odds,
    pack_graphs,
    sweep,
)
from credax.solver.result import Bounds, Status, are_intervals

# A message that a sweep moves by less than this has settled.
_TOLERANCE = 1e-6


def graph_bounds(
    batch: GraphBatch,
    lower: Float[ArrayLike, " slots"],
    upper: Float[ArrayLike, " slots"],
    max_iterations: int = MAX_ITERATIONS,
) -> Bounds:
    """Approximate bounds on every answer of the batch, in order, differentiable in both ends.

    A graph with an interval outside 0 <= lower <= upper <= 1 gets the status `error`.
    """
    if batch.sheet.depth <= 1:
        return differentiable(partial(_closed_form, batch))(None, lower, upper)
    # Messages start at the leaks, so each sweep makes one more layer of nodes right. The answers
    # need no message of their own, and a further sweep shows that nothing moves.
    return _bounds(batch, lower, upper, min(int(batch.sheet.depth), max_iterations))


def bounds_without(
    graph: NoisyOr,
    slots: Float[np.ndarray, "2 slots"],
    edges: Int[np.ndarray, " candidates"],
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[Float[np.ndarray, "outcomes 2"], Float[np.ndarray, "candidates outcomes 2"]]:
    """The intervals of a graph's answers: as they are, and without each of `edges`."""
    (sheet, read, answers), hardware = pack_graphs([graph], [0]), hardware_for(len(edges))
    ends, lanes = _read(slots[0], slots[1], read).astype(np.float32), hardware.tuning.removals
    # The first lane removes nothing, so the two results differ by no rounding of their own.
    removed = padded([-1, *edges], (len(edges) // lanes + 1) * lanes, -1).reshape(-1, lanes)
    sweeps = min(int(sheet.depth), max_iterations)
    with jax.default_device(hardware.devices[0]):
        found = [np.array(_without(sheet, ends, own, sweeps))[:, :answers] for own in removed]
    outcomes = np.concatenate(found, dtype=float)
    return outcomes[0], outcomes[1 : len(edges) + 1]


@jax.jit
def _without(sheet: Sheet, ends: Ends, removed: Int[Array, " lanes"], cap: Array) -> Array:
    leak, strength = jnp.split(ends, [len(sheet.owner)])
    settled = iterate(partial(sweep, sheet, leak, strength), leak, cap)[1]
    is_removed = removed[:, None] == jnp.arange(len(strength))
    strengths = jnp.where(is_removed[..., None], 0, strength)
    sweeps = partial(jax.vmap(partial(sweep, sheet, leak)), strengths)
    # One edge's effect mostly dies out long before the end of the longest path.
    holds = iterate(sweeps, jnp.tile(settled, (len(removed), 1, 1)), cap, jnp.not_equal)[1]
    return jax.vmap(partial(answer_odds, sheet, leak))(strengths, holds).bounds


def _bounds(batch: GraphBatch, lower: Any, upper: Any, sweeps: int | None = None) -> Bounds:
    if tracing(lower, upper):
        found = _traced_propagate(batch.sheet, _traced_read(lower, upper, batch.slots), sweeps)
    else:
        ends = _read(np.asarray(lower), np.asarray(upper), batch.slots)
        with np.errstate(divide="ignore", invalid="ignore"):
            *bounds, code = _propagate(batch.sheet, ends.astype(float), sweeps)
        found = *(bound.astype(ends.dtype) for bound in bounds), code
    return Bounds(*(field[: batch.answers] for field in found))


def _closed_form(batch: GraphBatch, _: None, *ends: Any) -> tuple[Bounds, Callable[[], Slopes]]:
    """Graphs with no path of two edges need no sweep, and their slopes no XLA program."""
    return _bounds(batch, *ends), partial(_slopes, batch, *ends)


@np.errstate(all="ignore")
def _slopes(batch: GraphBatch, lower: Any, upper: Any) -> Slopes:
    """By the chain rule, from each slot through its answer's odds to each rival's bounds."""
    sheet, nodes, count = batch.sheet, len(batch.sheet.owner), batch.answers
    xp: Any = jnp if tracing(lower, upper) else np
    ends = _read(xp.asarray(lower), xp.asarray(upper), batch.slots)
    leak, strength = xp.split(ends, [nodes])
    odds = answer_odds(sheet, leak, strength, leak)

    # The places that fire an answer: its leak, the edges into it, and their claims' leaks.
    answers = sheet.answer[:count]
    edges = np.flatnonzero(np.isin(sheet.port, answers))
    claims, targets = sheet.source[edges], np.searchsorted(answers, sheet.port[edges])
    places = np.concatenate([answers, nodes + edges, claims])
    fired = np.concatenate([np.arange(count), targets, targets])
    partner = xp.concatenate([xp.ones_like(leak[answers]), leak[claims], strength[edges]])
    by_idle = partner / (1 - xp.minimum(ends[places] * partner, CEILING))
    by_odds = by_idle * (1 + xp.exp(-odds.own[fired]))

    # Each place moves every answer of its question: its own by the same end, a rival by the other.
    question = sheet.owner[answers]
    place, nth = ranges(np.bincount(question)[question[fired]])
    moved = np.searchsorted(question, question[fired])[place] + nth
    is_own, sense = (moved == fired[place])[:, None], np.arange(2)
    as_rival = -xp.exp(odds.own[fired[place]] - odds.rivals[moved]) * by_odds[place]
    bounds = odds.bounds[moved]
    slopes = bounds * (1 - bounds) * xp.where(is_own, by_odds[place], as_rival[:, ::-1])
    end = batch.slots[places[place], None] + len(lower) * np.where(is_own, sense, 1 - sense)
    return Slopes(moved, end, xp.where(xp.isfinite(slopes), slopes, 0))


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
    lower, upper = answer_odds(sheet, leak, strength, holds).bounds.T

    # A question gets the worst status of its nodes and edges. No node reads an answer's message.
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
