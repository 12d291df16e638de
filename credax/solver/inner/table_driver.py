"""Differentiable bounds for a batch of compiled tables."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import ArrayLike, Float, Int

from credax.errors import CredaxError
from credax.solver.compiler.circuit import Circuit
from credax.solver.compiler.from_tables import TableCircuit
from credax.solver.device.buckets import LANES, Bucket, box_bucket, box_buckets
from credax.solver.device.hardware import (
    Hardware,
    float64_hardware,
    hardware_for,
    staged_hardware,
    tracing,
)
from credax.solver.device.padding import padded
from credax.solver.inner.envelope import Slopes, differentiable
from credax.solver.inner.optimum import CONVERGED, DROPPED, FAINT, LocalOptimum
from credax.solver.inner.searches import boxes
from credax.solver.inner.starts import Effort
from credax.solver.result import Bounds, Status, are_intervals, status_code

# The starts of each lane. A circuit's lanes are shared out among the bounds of its queries.
EFFORT = Effort(least=2, most=8)
_MOST_LANES = LANES // 2


class _Member(NamedTuple):
    """A circuit, the slot of each of its rows, and the number of its first query in the batch."""

    circuit: Circuit
    slots: Int[np.ndarray, " rows"]
    first_query: int


class _Group(NamedTuple):
    """The circuits of one bucket. Slot 0 is padding, and the caller's slots start at 1.

    `lanes` has the lanes that search for each bound, counted over all places. Each row that a
    bound may depend on is an entry: `cells` has its place among all rows, and `owners` its bound.
    """

    slabs: boxes.Slab
    slots: Int[Any, "calls devices turns chunk rows"]
    queries: Int[Any, " queries"]
    lanes: Int[Any, "queries 2 most_lanes"]
    cells: Int[Any, " entries"]
    owners: Int[Any, " entries"]


class _Layout(NamedTuple):
    """Circuits by bucket, and where each query lies among the groups' queries."""

    hardware: Hardware
    groups: dict[Bucket, _Group]
    places: Int[np.ndarray, " queries"]


@jax.tree_util.register_static
class TableBatch:
    """Circuits, to be laid out on first use: for calls of their own, or inside a caller's `jit`."""

    def __init__(self, members: list[_Member], effort: Effort) -> None:
        self.members, self.effort = members, effort
        self.slots = max((int(member.slots.max(initial=0)) for member in members), default=0)

    @cached_property
    def eager(self) -> _Layout:
        return self._laid_out(hardware_for(len(self.members)))

    @cached_property
    def staged(self) -> _Layout:
        return self._laid_out(staged_hardware())

    def _laid_out(self, hardware: Hardware) -> _Layout:
        by_bucket = defaultdict(list)
        for member in self.members:
            by_bucket[box_bucket(member.circuit, hardware.tuning)].append(member)
        groups = {bucket: _group(own, bucket, hardware) for bucket, own in by_bucket.items()}
        queries = np.concatenate([np.zeros(0, int), *(group.queries for group in groups.values())])
        return _Layout(hardware, groups, queries.argsort())


def pack_tables(
    circuits: Sequence[TableCircuit], slot_offsets: Sequence[int], effort: Effort = EFFORT
) -> TableBatch:
    """Make a batch in which circuit i reads `lower[offset_i + slot]`."""
    members, queries = [], 0
    for circuit, offset in zip(circuits, slot_offsets[: len(circuits)], strict=True):
        for part in circuit.parts:
            members.append(_Member(part, circuit.slots + np.int32(offset + 1), queries))
            queries += len(part.outputs) // 2
    return TableBatch(members, effort)


def _group(members: list[_Member], bucket: Bucket, hardware: Hardware) -> _Group:
    slabs, places = boxes.pack([member.circuit for member in members], bucket, hardware)
    slots = np.stack([padded(member.slots, bucket.rows) for member in members])
    seats = np.flatnonzero(places >= 0)[np.argsort(places[places >= 0])]
    counts = np.array([len(member.circuit.outputs) // 2 for member in members])
    member, own_query = _ranges(counts)
    outputs = 2 * counts[member, None, None]
    lanes = 2 * own_query[:, None, None] + np.arange(2)[:, None] + outputs * np.arange(_MOST_LANES)
    # Where the circuit has too few lanes for that many searches, the first one stands in.
    lanes = np.where(lanes < LANES, lanes, lanes[..., :1]) + LANES * seats[member, None, None]
    rows = np.array([len(each.slots) for each in members])
    owners, own_row = _ranges(rows[member].repeat(2))
    return _Group(
        slabs=slabs,
        slots=np.where(places[..., None] >= 0, slots[places], 0),
        queries=np.array([each.first_query for each in members])[member] + own_query,
        lanes=lanes.astype(np.int32),
        cells=(seats[member].repeat(2)[owners] * bucket.rows + own_row).astype(np.int32),
        owners=owners.astype(np.int32),
    )


def _ranges(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For ranges of these lengths laid end to end, each element's range and its place in it."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]


def compile_buckets() -> None:
    """Compile the programs for all usual sizes of table now, so that no later batch waits."""
    hardware = hardware_for(1)
    for bucket in islice(box_buckets(hardware.tuning), len(hardware.tuning.rungs)):
        slabs, places = boxes.pack([], bucket, hardware)
        ends = np.zeros((*places.shape, bucket.rows), np.float32)
        boxes.launch(hardware, bucket, slabs, _searches(ends, ends, EFFORT, np))


def table_bounds(
    batch: TableBatch, lower: Float[ArrayLike, " slots"], upper: Float[ArrayLike, " slots"]
) -> Bounds:
    """Bounds on every query of the batch, in order, differentiable in `lower` and `upper`.

    A network with an interval outside 0 <= lower <= upper <= 1 gets the status `error`.
    """
    if np.shape(lower) != np.shape(upper) or np.ndim(lower) != 1 or np.size(lower) < batch.slots:
        raise CredaxError(
            f"lower and upper must be vectors of one length, at least {batch.slots}; "
            f"got shapes {np.shape(lower)} and {np.shape(upper)}"
        )
    if not batch.members:
        return Bounds.empty()
    return Bounds(*_bounds(batch, lower, upper))


@differentiable
def _bounds(batch: TableBatch, lower: Any, upper: Any) -> tuple[tuple, Callable[[], Slopes]]:
    # Outside a trace NumPy handles arrays of the batch's shape, so a new batch compiles nothing.
    xp: Any = jnp if tracing(lower, upper) else np
    layout = batch.eager if xp is np else batch.staged
    dtype = jax.dtypes.canonicalize_dtype(jnp.result_type(lower, upper, jnp.float32))
    ends = [xp.pad(xp.asarray(end, dtype), (1, 0)) for end in (lower, upper)]
    with np.errstate(all="ignore"):
        solved = [
            _Solved(layout.hardware, bucket, group, batch.effort, ends, xp)
            for bucket, group in layout.groups.items()
        ]
    bounds, code = (
        xp.concatenate(parts)[layout.places]
        for parts in zip(*((each.bounds, each.code) for each in solved), strict=True)
    )

    def slopes() -> Slopes:
        parts = [each.slopes(len(code), len(lower)) for each in solved]
        return Slopes(*map(xp.concatenate, zip(*parts, strict=True)))

    # Rounding can leave the ends of a point interval an ulp out of order.
    return (xp.minimum(bounds[:, 0], bounds[:, 1]), bounds[:, 1], code), slopes


class _Solved:
    """One group's `bounds` and status `code`, by query."""

    def __init__(
        self, hardware: Hardware, bucket: Bucket, group: _Group, effort: Effort, ends: list, xp: Any
    ) -> None:
        self.group, self.xp = group, xp
        lower, upper = (end[group.slots] for end in ends)
        valid = are_intervals(lower, upper).all(-1, keepdims=True)
        lower, upper = (xp.where(valid, end, 0.5) for end in (lower, upper))
        searches = _searches(lower, upper, effort, xp)
        solve = _eagerly if xp is np else _staged
        optima = solve(hardware, bucket, group.slabs, searches)

        self.row_slopes = optima.row_slopes.ravel()
        best = optima.rank(xp).ravel()[group.lanes].argmax(-1, keepdims=True)
        self.winners = xp.take_along_axis(xp.asarray(group.lanes), best, -1)[..., 0]
        favoured, opposed, outcome = (
            part.ravel()[self.winners] for part in (optima.favoured, optima.opposed, optima.outcome)
        )
        self.valid = valid.ravel()[self.winners[:, 0] // LANES]
        bounds = xp.where(np.array([False, True]), favoured, opposed) / (favoured + opposed)
        self.bounds = xp.where(self.valid[:, None], bounds, np.nan).astype(lower.dtype)
        # The midpoint of the boxes gives the evidence mass if any point does.
        found, converged = outcome != DROPPED, outcome == CONVERGED
        self.code = status_code(self.valid, found, converged, Status.IMPOSSIBLE_EVIDENCE, xp)

    def slopes(self, queries: int, slots: int) -> Slopes:
        """A row rests at the end that its slope points at."""
        group, xp = self.group, self.xp
        query, sense = group.owners // 2, group.owners % 2
        slopes = self.row_slopes[group.cells * LANES + self.winners.ravel()[group.owners] % LANES]
        slopes = xp.where(self.valid[query] & xp.isfinite(slopes), slopes, 0)
        return Slopes(
            bounds=group.queries[query] + queries * sense,
            ends=group.slots.ravel()[group.cells] - 1 + slots * (slopes > 0),
            # A lower bound is one less the largest share of the query's negation.
            slopes=xp.where(sense == 1, slopes, -slopes).astype(self.bounds.dtype),
        )


def _searches(lower: Any, upper: Any, effort: Effort, xp: Any) -> boxes.BoxTask:
    middle = xp.stack([(lower + upper) / 2] * 2, -1)
    counts = (xp.full(lower.shape[:-1], count, np.int32) for count in effort)
    return boxes.BoxTask(lower, upper, middle, Effort(*counts))


def _staged(
    hardware: Hardware, bucket: Bucket, slabs: boxes.Slab, searches: boxes.BoxTask
) -> LocalOptimum:
    """Inside a caller's trace, where the precision is the caller's."""
    calls = jax.tree.map(lambda array: array[:, 0], (slabs, searches))
    optima: LocalOptimum = lax.map(
        lambda call: boxes.take_turns(hardware.tuning, bucket, *call), calls
    )
    return optima.trusted(hardware.has_float64, jnp)


def _eagerly(
    hardware: Hardware, bucket: Bucket, slabs: boxes.Slab, searches: boxes.BoxTask
) -> LocalOptimum:
    """Circuits whose evidence is too faint for float32 are solved again in float64."""
    optima = _gathered(boxes.launch(hardware, bucket, slabs, searches))
    used = slabs.outputs > 0
    faint = used & (optima.mass.max(-1) < FAINT)
    precise = float64_hardware(hardware) if searches.lower.dtype == np.float32 else None
    optima = optima.trusted(hardware.has_float64)
    if not (faint.any() and precise):
        return optima
    # In this order the devices' shares are calls of their own, which suits any number of devices.
    again = faint.any((2, 3))
    slabs = slabs._replace(outputs=np.where(faint, slabs.outputs, 0))
    widened = jax.tree.map(lambda a: a.astype(float) if a.dtype == np.float32 else a, searches)
    calls = jax.tree.map(lambda array: array[again][:, None], (slabs, widened))
    exact = _gathered(
        boxes.launch(
            precise._replace(devices=precise.devices[:1], tuning=hardware.tuning), bucket, *calls
        )
    )
    optima = optima._replace(
        favoured=optima.favoured.astype(float), opposed=optima.opposed.astype(float)
    )
    for rough, refined in zip(optima, exact, strict=True):
        if rough is not None:
            rough[faint] = refined[:, 0][faint[again]]
    return optima


def _gathered(results: list[LocalOptimum]) -> LocalOptimum:
    """The calls' results along a leading axis, without the witnesses' rows."""
    return jax.tree.map(lambda *parts: np.stack(parts), *(r._replace(rows=None) for r in results))
