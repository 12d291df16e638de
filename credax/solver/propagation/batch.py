"""Propagation over many noisy-OR graphs at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from credax.solver.compiler.from_noisy_or import NoisyOr
from credax.solver.device.hardware import staged_hardware, tracing
from credax.solver.propagation.fixed_point import MAX_ITERATIONS, settle
from credax.solver.propagation.messages import (
    Ends,
    Sheet,
    answer_bounds,
    lay_out,
    room,
    sheet_size,
    sweep,
)
from credax.solver.result import Bounds, Status, are_intervals

# A message that a sweep moves by less than this has settled.
_TOLERANCE = 1e-6


class GraphBatch(NamedTuple):
    """Sheets, the slots that each one reads, and where each answer lies in their results."""

    sheets: tuple[Sheet, ...]
    slots: tuple[Int[np.ndarray, " slots"], ...]
    places: Int[np.ndarray, " answers"]


def pack_graphs(graphs: Sequence[NoisyOr], slot_offsets: Sequence[int]) -> GraphBatch:
    """Fill sheets of a few fixed sizes. Graph i reads `lower[offset_i + slot]`."""
    least = staged_hardware().tuning.sheet_nodes
    groups: list[tuple[int, list[int]]] = []
    filling: dict[int, tuple[list[int], np.ndarray]] = {}
    for index, graph in enumerate(graphs):
        size = sheet_size(graph, least)
        if size not in filling or (filling[size][1] + room(graph)).max() >= size:
            filling[size] = [], np.zeros(3, int)
            groups.append((size, filling[size][0]))
        members, used = filling[size]
        members.append(index)
        used += room(graph)

    sheets, slots, places, position = [], [], {}, 0
    for size, members in groups:
        sheet, read = lay_out(
            [graphs[i] for i in members], [slot_offsets[i] for i in members], size
        )
        first = position
        for index in members:
            places[index] = range(first, first + graphs[index].answers)
            first = places[index].stop
        position += len(sheet.answer)
        sheets.append(sheet)
        slots.append(read)
    ordered = [place for index in range(len(graphs)) for place in places[index]]
    return GraphBatch(tuple(sheets), tuple(slots), np.array(ordered, np.int32))


def graph_bounds(
    batch: GraphBatch,
    lower: Float[ArrayLike, " slots"],
    upper: Float[ArrayLike, " slots"],
    max_iterations: int = MAX_ITERATIONS,
) -> Bounds:
    """Approximate bounds on every answer of the batch, in order, differentiable in both ends.

    A graph with an interval outside 0 <= lower <= upper <= 1 gets the status `error`.
    """
    if not batch.sheets:
        return Bounds.empty()
    # Outside a trace NumPy handles what has the batch's own shape, so a new batch compiles nothing.
    read, collect = (
        (_traced_read, _traced_collect) if tracing(batch, lower, upper) else (_read, _collect)
    )
    results = [
        _propagate(sheet, read(lower, upper, slots), max_iterations)
        for sheet, slots in zip(batch.sheets, batch.slots, strict=True)
    ]
    return Bounds(*collect(results, batch.places))


def _read(lower: Any, upper: Any, slots: Any, xp: Any = np) -> Any:
    ends = xp.stack([xp.asarray(end)[slots] for end in (lower, upper)], -1)
    return xp.where(slots[:, None] < 0, 0.0, ends)


def _collect(results: list[tuple[Any, Any]], places: Any, xp: Any = np) -> tuple[Any, Any, Any]:
    ends, code = (xp.concatenate(parts)[places] for parts in zip(*results, strict=True))
    return ends[:, 0], ends[:, 1], code


@jax.jit
def _traced_read(lower: Array, upper: Array, slots: Array) -> Ends:
    return _read(lower, upper, slots, jnp)


@jax.jit
def _traced_collect(results: list[tuple[Ends, Array]], places: Array) -> tuple[Array, Array, Array]:
    return _collect(results, places, jnp)


@jax.jit
def _propagate(sheet: Sheet, ends: Ends, cap: ArrayLike) -> tuple[Ends, Int[Array, " answers"]]:
    nodes = len(sheet.owner)
    valid = are_intervals(ends[:, 0], ends[:, 1])
    leak, strength = jnp.split(jnp.where(valid[:, None], ends, 0), [nodes])
    # The graphs have no directed cycle, so a sweep past their depth shows that nothing moves.
    # Sweeping on for a deeper graph changes nothing, and no result depends on its batch.
    sweeps = jnp.minimum(sheet.depth + 1, cap)
    old, holds = settle(lambda holds: sweep(sheet, leak, strength, holds), leak, sweeps)
    bounds = answer_bounds(sheet, leak, strength, holds)[0]

    moving = (jnp.abs(holds - old) > _TOLERANCE).any(1)
    codes = jnp.where(moving, Status.NOT_CONVERGED.value, Status.APPROXIMATE.value)
    codes = jnp.where(valid, jnp.pad(codes, (0, len(strength))), Status.ERROR.value)
    owners = jnp.concatenate([sheet.owner, sheet.owner[sheet.source]])
    code = jax.ops.segment_max(codes, owners, len(sheet.answer))[sheet.owner[sheet.answer]]
    # Rounding can leave the ends of a nearly point interval an ulp out of order.
    bounds = jnp.where(bounds[:, :1] > bounds[:, 1:], bounds[:, ::-1], bounds)
    return jnp.where(code[:, None] == Status.ERROR.value, jnp.nan, bounds), code.astype(jnp.int32)
