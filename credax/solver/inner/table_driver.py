"""Differentiable bounds for a batch of compiled tables."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero, custom_vjp_primal_tree_values
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from credax.errors import CredaxError
from credax.solver.compiler.from_tables import TableCircuit
from credax.solver.device.buckets import LANES, Bucket, Program, assemble, padded, ratio_bucket
from credax.solver.device.hardware import across_devices, sharding, tracing
from credax.solver.device.interpreter import from_lanes, to_lanes
from credax.solver.inner.state import FAINT
from credax.solver.inner.vertex import climb, starts
from credax.solver.result import Bounds, Status

# Chunks that one device takes per kernel call on a CPU, to spread the cost of the call.
_CPU_CHUNKS = 4


class _Slab(NamedTuple):
    """What one kernel call reads. Slot 0 is padding, and the caller's slots start at 1."""

    program: Program
    outputs: Int[Any, "chunks circuits"]
    slots: Int[Any, "chunks circuits rows"]


class _Solved(NamedTuple):
    """Per output of each circuit: the bound that favours it, and the gradient of its share."""

    bound: Float[Any, "circuits outputs"]
    code: Int[Any, "circuits outputs"]
    faint: Bool[Any, " circuits"]
    gradient: Float[Any, "circuits rows outputs"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class TableBatch:
    """Slabs of circuits by bucket, and where each query's lower bound lies in their results."""

    slabs: tuple[tuple[_Slab, ...], ...]
    places: Int[Any, " queries"]
    buckets: tuple[Bucket, ...] = field(metadata={"static": True})
    slots: int = field(metadata={"static": True})


def pack_tables(circuits: Sequence[TableCircuit], slot_offsets: Sequence[int]) -> TableBatch:
    """Pad circuits into a fixed ladder of buckets. Circuit i reads `lower[offset_i + slot]`."""
    members = defaultdict(list)
    queries = needed = 0
    for circuit, offset in zip(circuits, slot_offsets[: len(circuits)], strict=True):
        slots = circuit.slots + np.int32(offset + 1)
        needed = max(needed, int(slots.max(initial=0)))
        for part in circuit.parts:
            bucket = ratio_bucket(part)
            outputs = np.int32(len(part.outputs))
            slab = _Slab(assemble(part, bucket), outputs, padded(slots, bucket.rows))
            members[bucket].append((queries, slab))
            queries += len(part.outputs) // 2

    places, position, slabs = np.zeros(queries, np.int32), 0, []
    chunks = jax.local_device_count() * (_CPU_CHUNKS if jax.default_backend() == "cpu" else 1)
    for bucket in sorted(members):
        # A chunk runs as many waves as its longest circuit has.
        ranked = sorted(members[bucket], key=lambda member: member[1].program.backward)
        for index, (first, slab) in enumerate(ranked):
            lanes = np.arange(0, slab.outputs, 2)
            places[first : first + len(lanes)] = position + index * LANES + lanes
        size = chunks * bucket.chunk
        groups = [ranked[at : at + size] for at in range(0, len(ranked), size)]
        slabs.append(tuple(_stack([s for _, s in group], chunks, bucket) for group in groups))
        position += len(groups) * size * LANES
    return TableBatch(tuple(slabs), places, tuple(sorted(members)), needed)


def _stack(members: list[_Slab], chunks: int, bucket: Bucket) -> _Slab:
    def stack(arrays: Sequence[Any]) -> np.ndarray:
        block = padded(np.stack(arrays), chunks * bucket.chunk)
        return block.reshape(chunks, bucket.chunk, *block.shape[1:])

    programs, outputs, slots = zip(*members, strict=True)
    program = Program(*map(stack, zip(*programs, strict=True)))
    with jax.ensure_compile_time_eval():
        program = jax.device_put(program, sharding())
    return _Slab(program, stack(outputs), stack(slots))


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
    if not batch.buckets:
        return Bounds(np.zeros(0, np.float32), np.zeros(0, np.float32), np.zeros(0, np.int32))
    return Bounds(*_bounds(batch, lower, upper))


@jax.custom_vjp
def _bounds(batch: TableBatch, lower: Array, upper: Array) -> tuple[Array, Array, Array]:
    return _forward(batch, lower, upper)[0]


def _forward(batch: TableBatch, lower: Array, upper: Array) -> tuple[tuple, tuple]:
    # Outside a trace NumPy handles arrays of the batch's shape, so a new batch compiles nothing.
    xp: Any = jnp if tracing(batch, lower, upper) else np
    dtype = jax.dtypes.canonicalize_dtype(jnp.result_type(lower, upper, jnp.float32))
    ends = [xp.pad(xp.asarray(end, dtype), (1, 0)) for end in (lower, upper)]
    results = []
    for bucket, slabs in zip(batch.buckets, batch.slabs, strict=True):
        calls = [(s.program, s.outputs, *(end[xp.asarray(s.slots)] for end in ends)) for s in slabs]
        solved = _map(xp, _solve, bucket, calls)
        if xp is np and dtype == np.float32:
            solved = [_refine(bucket, *pair) for pair in zip(calls, solved, strict=True)]
        results.append(solved)
    flat = [solved for bucket_results in results for solved in bucket_results]
    bound = xp.concatenate([xp.asarray(solved.bound).ravel() for solved in flat])
    code = xp.concatenate([xp.asarray(solved.code).ravel() for solved in flat])
    places = xp.asarray(batch.places)
    low, high = bound[places], bound[places + 1]
    # Rounding can leave the ends of a point interval an ulp out of order.
    answer = xp.minimum(low, high), high, xp.maximum(code[places], code[places + 1])
    gradients = [[solved.gradient for solved in bucket_results] for bucket_results in results]
    return answer, (batch, gradients, ends[0])


def _backward(saved: tuple, cotangents: tuple) -> tuple:
    batch, gradients, like = saved
    low, high = (np.zeros(c.shape) if isinstance(c, SymbolicZero) else c for c in cotangents[:2])
    xp: Any = jnp if tracing(saved, low, high) else np

    def scatter(indices: list, values: list, size: int) -> Any:
        index, value = (
            xp.concatenate([xp.asarray(a).ravel() for a in x]) for x in (indices, values)
        )
        if xp is np:
            return np.bincount(index, value, size).astype(like.dtype)
        return jnp.zeros(size, like.dtype).at[index].add(value.astype(like.dtype))

    # A lower bound is one less the largest share of the query's negation.
    places = xp.asarray(batch.places)
    total = sum(slab.outputs.size * LANES for slabs in batch.slabs for slab in slabs)
    weights = scatter([places, places + 1], [-xp.asarray(low), high], total)
    slots, pulled, position = [], [], 0
    for bucket, slabs, slopes in zip(batch.buckets, batch.slabs, gradients, strict=True):
        calls = []
        for slab, slope in zip(slabs, slopes, strict=True):
            size = slab.outputs.size * LANES
            calls.append(
                (slope, weights[position : position + size].reshape(*slab.outputs.shape, 1, -1))
            )
            slots.append(slab.slots)
            position += size
        pulled += _map(xp, _pull_back, bucket, calls)
    return None, *(scatter(slots, [p[end] for p in pulled], len(like))[1:] for end in (0, 1))


# With symbolic zeros JAX builds no array of zeros, which it would compile for each batch size.
_bounds.defvjp(
    lambda *primals: _forward(*custom_vjp_primal_tree_values(primals)),
    _backward,
    symbolic_zeros=True,
)


def _map(xp: Any, kernel: Callable, bucket: Bucket, calls: list[tuple]) -> list:
    if xp is np:
        return [across_devices(kernel, bucket)(*call) for call in calls]
    merged = jax.tree.map(lambda *arrays: jnp.concatenate(arrays), *calls)
    return [*_split(lax.map(lambda chunk: kernel(bucket, *chunk), merged), len(calls))]


def _split(tree: Any, parts: int) -> list:
    leaves, structure = jax.tree.flatten(tree)
    pieces = zip(*(jnp.split(leaf, parts) for leaf in leaves), strict=True)
    return [jax.tree.unflatten(structure, piece) for piece in pieces]


def _refine(bucket: Bucket, call: tuple, solved: _Solved) -> _Solved:
    """Solve again in float64 the circuits whose evidence is too faint for float32."""
    faint = np.asarray(solved.faint)
    if not faint.any():
        return solved
    program, outputs, *ends = call
    with jax.enable_x64(True):
        ends = [end.astype(np.float64) for end in ends]
        exact = jax.device_get(across_devices(_solve, bucket)(program, outputs, *ends))
    rough = jax.device_get(solved)
    return _Solved(
        np.where(faint[..., None], exact.bound, rough.bound).astype(np.float32),
        np.where(faint[..., None], exact.code, rough.code),
        faint,
        np.where(faint[..., None, None], exact.gradient, rough.gradient).astype(np.float32),
    )


def _solve(bucket: Bucket, program: Program, outputs: Array, lower: Array, upper: Array) -> _Solved:
    valid = ((lower >= 0) & (lower <= upper) & (upper <= 1)).all(1)[:, None]
    lower, upper = (to_lanes(jnp.where(valid, end, 0.5)[..., None]) for end in (lower, upper))
    # Each output gets a lane that starts at the midpoint; spare lanes start at random vertices.
    lane = jnp.arange(LANES, dtype=outputs.dtype)
    draws, targets = jnp.divmod(lane, jnp.maximum(outputs, 1)[:, None])
    start = starts(lower, upper, to_lanes(draws))
    idle = to_lanes(outputs[:, None] == 0)
    found = climb(bucket, program, to_lanes(targets), lower, upper, start, idle)
    found = jax.tree.map(from_lanes, found)

    own = targets[:, None, :] == lane[:, None]
    winner = jnp.where(own, found.odds[:, None, :], -2).argmax(-1)
    favoured, opposed, converged = (
        jnp.take_along_axis(part, winner, -1)
        for part in (found.favoured, found.opposed, found.converged)
    )
    mass = favoured + opposed
    faint = (mass < FAINT) & (outputs > 0)[:, None]
    unsure = ~converged | (faint & (mass.dtype == jnp.float32))
    code = jnp.where(unsure, Status.NOT_CONVERGED.value, Status.CONVERGED.value)
    code = jnp.where(mass > 0, code, Status.IMPOSSIBLE_EVIDENCE.value)
    gradient = jnp.take_along_axis(found.gradient, winner[:, None], -1, mode="promise_in_bounds")
    return _Solved(
        jnp.where(valid, jnp.where(lane % 2 == 1, favoured, opposed) / mass, jnp.nan),
        jnp.where(valid, code, Status.ERROR.value).astype(jnp.int32),
        faint.any(-1),
        jnp.where(valid[..., None] & jnp.isfinite(gradient), gradient, 0),
    )


def _pull_back(bucket: Bucket, gradient: Array, weights: Array) -> tuple[Array, Array]:
    """The envelope theorem: a row rests at the end that its gradient points at."""
    weights = jnp.where(gradient == 0, 0, weights)
    return (jnp.minimum(gradient, 0) * weights).sum(-1), (jnp.maximum(gradient, 0) * weights).sum(
        -1
    )
