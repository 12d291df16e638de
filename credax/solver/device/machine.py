"""Circuits as padded index arrays, and the loop that runs them forwards and backwards.

Different circuits share one XLA program, that of their *bucket*. The gates of a layer are cut into
waves of a fixed width. The number of waves is data, so spare capacity costs memory but little time.
The last axis of every value is `lanes`: even ones are after the lower bound, odd ones the upper.

A small circuit runs as a *tape*: waves of a single gate, no backward pass, and a lane for each row.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import count
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from credax.solver.compiler.by_table import FIRST_GATE, MAX_CONSTRAINTS, MAX_GATES, MAX_ROWS, expand
from credax.solver.compiler.problem import (
    CONSTANTS,
    MINUS_ONE,
    ONE,
    Boxes,
    Circuit,
    IntervalEnds,
    Outline,
    Problem,
)
from credax.solver.device.launch import LANES, Longest, Tuning
from credax.solver.device.padding import padded, ragged
from credax.solver.optimum import share_weights

# The nodes of the first bucket for circuits with constraints, and its nodes for each table row.
_SMALLEST_CONSTRAINED, _NODES_PER_ROW = 384, 12


class Program(NamedTuple):
    """A circuit in a bucket's numbering.

    Weighted outputs come in pairs (fails, holds). `outputs` lists all the first members, all the
    second members, and then the outputs without a weight. `forward` and `backward` count the waves
    up to the end of each pass.
    """

    operands: Int[Any, "... waves 4 width"]
    forward: Int[Any, "..."]
    backward: Int[Any, "..."]
    outputs: Int[Any, "... outputs"]
    gradient: Int[Any, "... rows"]


@dataclass(frozen=True)
class Bucket:
    """The padded sizes that circuits share in order to share one XLA program."""

    nodes: int
    rows: int
    outputs: int
    seeds: int
    width: int
    lanes: int

    @property
    def constraints(self) -> int:
        return self.seeds // 2 - 1

    @property
    def first_gate(self) -> int:
        return CONSTANTS + 2 * self.rows + self.seeds

    @property
    def waves(self) -> int:
        return (self.nodes - self.first_gate) // self.width

    @property
    def forward_waves(self) -> int:
        """Where a forward pass with a fixed trip count stops."""
        return self.waves // 2

    def fits(self, circuit: Circuit) -> bool:
        waves = -(-circuit.layers // self.width)
        return (
            circuit.rows <= self.rows
            and len(circuit.outputs) - len(circuit.seeds) <= self.outputs - self.seeds
            and len(circuit.seeds) <= self.seeds
            and waves.sum() <= self.waves
            and waves[: circuit.forward].sum() <= self.forward_waves
        )

    def at_once(self, tuning: Tuning) -> int:
        """The most problems that one device takes together."""
        return max(min(tuning.chunk_values // (self.nodes * self.lanes), tuning.circuits), 1)

    def assemble(self, circuits: Sequence[Any]) -> tuple[Any, np.ndarray]:
        """The circuits' programs, not yet padded to the bucket's waves, and their lengths."""
        distinct = {circuit: _assemble(circuit, self) for circuit in dict.fromkeys(circuits)}
        programs = [distinct[circuit] for circuit in circuits]
        return programs, np.array([program.backward for program in programs])

    def take(self, programs: Any, places: np.ndarray) -> Program:
        """The programs at these places, along a leading axis. The place -1 is a spare one."""
        chosen = [programs[place] for place in places]
        operands = np.zeros((len(chosen), self.waves, 4, self.width), chosen[0].operands.dtype)
        for own, program, place in zip(operands, chosen, places, strict=True):
            own[: program.backward] = program.operands if place >= 0 else 0
        return Program(operands, *map(np.array, zip(*(each[1:] for each in chosen), strict=True)))


def bucket_for(circuit: Circuit, tuning: Tuning, starts: int) -> Bucket:
    """The first bucket that holds a circuit, with lanes for up to `starts` of each bound."""
    lanes = min(max(2 * starts, LANES), tuning.lanes)
    for rung in count():
        if len(circuit.outputs) > 2:
            # These only double, since the augmented Lagrangian pays for every row of padding.
            nodes = _SMALLEST_CONSTRAINED << rung
            rows = nodes // _NODES_PER_ROW
            outputs, seeds = 2 * rows, rows
        else:
            listed = min(rung, len(tuning.rungs) - 1)
            nodes, rows = (size * 4 ** (rung - listed) for size in tuning.rungs[listed])
            outputs = seeds = 2
        width = next(width for most, width in tuning.wave_widths if nodes <= most)
        bucket = Bucket(nodes, rows, outputs, seeds, width, lanes)
        if bucket.fits(circuit):
            break
    return bucket


def _assemble(circuit: Circuit, bucket: Bucket) -> Program:
    """Renumber a circuit's nodes so that each wave writes one contiguous block."""
    leaves, layers = CONSTANTS + 2 * circuit.rows, circuit.layers
    waves = -(-layers // bucket.width)
    padding = waves * bucket.width - layers
    place = np.arange(len(circuit.nodes)) + np.repeat(np.cumsum(padding) - padding, layers)

    pair, side = np.divmod(np.arange(len(circuit.seeds)), 2)
    paired = side * (bucket.seeds // 2) + pair
    # The weights of any other query that shares these gates get the number of the constant 0.
    number = np.zeros(circuit.size, np.min_scalar_type(bucket.nodes))
    number[:leaves] = np.arange(leaves)
    number[circuit.seeds] = CONSTANTS + 2 * bucket.rows + paired
    number[circuit.nodes] = bucket.first_gate + place

    operands = np.zeros((waves.sum() * bucket.width, 4), number.dtype)
    operands[place] = number[circuit.operands]
    outputs = np.zeros(bucket.outputs, number.dtype)
    plain = number[circuit.outputs[len(paired) :]]
    outputs[paired] = number[circuit.outputs[: len(paired)]]
    outputs[bucket.seeds : bucket.seeds + len(plain)] = plain
    return Program(
        operands.reshape(-1, bucket.width, 4).transpose(0, 2, 1),
        np.int32(waves[: circuit.forward].sum()),
        np.int32(waves.sum()),
        outputs,
        padded(number[circuit.gradient], bucket.rows),
    )


Values = Float[Array, "nodes lanes"]
Rows = Float[Array, "rows lanes"]
Pairs = Float[Array, "pairs lanes"]


class Machine:
    """The model of one problem in a bucket. Make it outside the kernel's loops.

    `longest` gives the trip counts that problems in lockstep share, or is None for fixed ones.
    """

    def __init__(
        self, bucket: Bucket, program: Program, ends: IntervalEnds, longest: Longest | None
    ) -> None:
        self.bucket, self.program, self.ends = bucket, program, ends
        self.region = Boxes(ends.row_lower[:, None], ends.row_upper[:, None])
        self.affirmed = np.arange(bucket.lanes) % 2 == 1
        splits = [bucket.seeds // 2, bucket.seeds]
        self._fails, self._holds, self._plain = jnp.split(program.outputs, splits)
        # Circuits turn round at different waves. Repeating a forward wave is harmless, and so is
        # running a backward wave early, since it is run again once the weights are known.
        self._last_turn = longest(program.forward) if longest else np.int32(bucket.forward_waves)
        self._first_turn = -longest(-program.forward) if longest else np.int32(0)
        self._end = longest(program.backward) if longest else np.int32(bucket.waves)

    @property
    def lanes(self) -> int:
        return self.bucket.lanes

    def blank(self) -> Values:
        """Room for the values of all nodes, with the constants in place."""
        node = lax.broadcasted_iota(jnp.int32, (self.bucket.nodes, self.bucket.lanes), 0)
        dtype = self.ends.row_lower.dtype
        return (node == ONE).astype(dtype) - (node == MINUS_ONE).astype(dtype)

    def oriented(self, fails: Array, holds: Array) -> tuple[Array, Array]:
        """The side of a query that each lane favours, and then the other. It is its own inverse."""
        return jnp.where(self.affirmed, holds, fails), jnp.where(self.affirmed, fails, holds)

    def share(self, values: Values, rows: Array) -> tuple[Values, Array, Array, Array]:
        """For a problem with no constraints: the two masses, and the gradient of the share."""
        values, fails, holds = self.forward(values, rows)
        favoured, opposed = self.oriented(fails, holds)
        values, gradient = self.backward(values, *self.oriented(*share_weights(favoured, opposed)))
        return values, favoured[0], opposed[0], gradient

    def pairs(self, points: Float[Array, "points rows"]) -> Float[Array, "points pairs 2"]:
        """The pairs (fails, holds) at a few points."""
        rows = jnp.pad(points.T, ((0, 0), (0, self.bucket.lanes - len(points))))
        return jnp.stack(self.forward(self.blank(), rows)[1:]).T[: len(points)]

    def forward(self, values: Values, rows: Rows) -> tuple[Values, Pairs, Pairs]:
        """The values of all nodes, and the first and second members of the pairs of outputs."""
        leaves = jnp.stack([1 - rows, rows], 1).reshape(-1, self.bucket.lanes)
        return self._outputs(lax.dynamic_update_slice_in_dim(values, leaves, CONSTANTS, 0))

    def unweighted(self, values: Values) -> Float[Array, "outputs lanes"]:
        return _gather(values, self._plain)

    def backward(self, values: Values, fails: Pairs, holds: Pairs) -> tuple[Values, Rows]:
        """The gradient of the outputs' sum with these weights, after `forward`."""
        first_seed = self.bucket.first_gate - self.bucket.seeds
        values = lax.dynamic_update_slice_in_dim(values, jnp.vstack([fails, holds]), first_seed, 0)
        values = self._run(values, self._first_turn, self._end)
        return values, _gather(values, self.program.gradient)

    def _outputs(self, values: Values) -> tuple[Values, Pairs, Pairs]:
        values = self._run(values, np.int32(0), self._last_turn)
        return values, _gather(values, self._fails), _gather(values, self._holds)

    def _run(self, values: Values, start: Any, stop: Any) -> Values:
        def evaluated(values: Values, index: Array) -> Array:
            a, b, c, d = self._read(values, entry(self.program.operands, index))
            return a * b + c * d

        # Each pass stores one wave and then evaluates the next. In the natural order XLA may
        # fuse the reads with the store, and then has to copy all the values for every wave.
        def wave(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            values, result = carry
            place = self.bucket.first_gate + index * self.bucket.width
            values = lax.dynamic_update_slice_in_dim(
                values, result, place, 0, allow_negative_indices=False
            )
            return values, evaluated(values, index + 1)

        return lax.fori_loop(start, stop, wave, (values, evaluated(values, jnp.asarray(start))))[0]

    def _read(self, values: Values, addresses: Int[Array, "4 width"]) -> Any:
        return _gather(values, addresses)


def entry(array: Array, index: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(array, index, axis, False, allow_negative_indices=False)


def _gather(values: Values, addresses: Int[Array, "..."]) -> Float[Array, "... lanes"]:
    return values.at[addresses.astype("uint32")].get(mode="promise_in_bounds")


def fold(array: Float[Array, "n lanes"], combine: Callable = jnp.add) -> Float[Array, " lanes"]:
    """Reduce over the first axis, of a power of two. XLA's own reduction is scalar on a CPU."""
    while len(array) > 1:
        array = reduce(combine, jnp.split(array, min(len(array), 4)))
    return array[0]


class TapeSize(Bucket):
    """A bucket for the outlines that `compile_small` makes."""

    @classmethod
    def of(cls, rows: int, constraints: int, gates: int) -> "TapeSize":
        paired = 2 * (1 + constraints)
        nodes = CONSTANTS + 2 * rows + gates
        return cls(nodes=nodes, rows=rows, outputs=paired, seeds=paired, width=1, lanes=rows)

    @property
    def first_gate(self) -> int:
        return CONSTANTS + 2 * self.rows

    @property
    def forward_waves(self) -> int:
        return self.waves

    def at_once(self, tuning: Tuning) -> int:
        return tuning.tapes

    def assemble(self, outlines: Sequence[Outline]) -> tuple[Program, np.ndarray]:
        """The outlines' programs along a leading axis, with no axis of width, and their lengths."""

        def placed(nodes: np.ndarray) -> np.ndarray:
            return np.where(nodes >= FIRST_GATE, nodes - FIRST_GATE + self.first_gate, nodes)

        count = len(outlines)
        length = np.array([each.gates for each in outlines], np.int32)
        operands = np.zeros((count, self.waves, 4), np.uint16)
        operands[np.arange(self.waves) < length[:, None]] = placed(expand(outlines))
        outputs = placed(ragged([each.outputs for each in outlines], self.outputs, ONE))
        by_side = np.hstack([outputs[:, ::2], outputs[:, 1::2]]).astype(np.uint16)
        return Program(operands, length, length, by_side, by_side[:, :0]), length

    def take(self, programs: Program, places: np.ndarray) -> Program:
        return Program(*(array[places] for array in programs))

    def on_host(
        self, tapes: Program, rows: Float[np.ndarray, "tapes points rows"]
    ) -> Float[np.ndarray, "tapes points pairs 2"]:
        """The pairs (fails, holds) at some points for each tape, in NumPy and float64."""
        (count, points, _), longest = rows.shape, tapes.forward.max()
        values = np.zeros((self.first_gate + longest, count, points))
        values[ONE] = 1
        leaves = values[CONSTANTS : CONSTANTS + 2 * self.rows]
        true = rows.transpose(2, 0, 1)
        leaves[::2], leaves[1::2] = 1 - true, true
        # Every tape's nth gate is evaluated at once, from addresses among all tapes' nodes.
        flat, own = values.reshape(-1, points), np.arange(count)
        addresses = tapes.operands[:, :longest].transpose(1, 2, 0).astype(int) * count + own
        for result, operands in zip(values[self.first_gate :], addresses, strict=True):
            a, b, c, d = flat.take(operands, 0)
            np.add(a * b, c * d, out=result)
        return values[tapes.outputs.reshape(count, 2, -1), own[:, None, None]].swapaxes(1, 3)


_TAPE_SIZES = (
    TapeSize.of(rows=32, constraints=0, gates=256),
    TapeSize.of(MAX_ROWS + 1, 0, MAX_GATES),
    TapeSize.of(16, 3, 128),
    TapeSize.of(32, 7, 256),
    TapeSize.of(32, 12, 384),
    TapeSize.of(40, 19, 512),
    TapeSize.of(MAX_ROWS + 1, MAX_CONSTRAINTS, MAX_GATES),
)


def tape_size(problem: Problem) -> TapeSize:
    """The first size that holds a problem from `compile_small`."""
    rows, constraints, gates = len(problem.rows), len(problem.constraints), problem.circuit.gates
    for size in _TAPE_SIZES:
        if rows < size.rows and constraints <= size.constraints and gates <= size.waves:
            break
    return size


def least_size(problems: Sequence[Problem]) -> TapeSize:
    """The smallest size that holds these problems, for a program that no others will share."""
    rows = 1 + max(len(problem.rows) for problem in problems)
    return TapeSize.of(
        rows=rows + -rows % LANES,
        constraints=max(len(problem.constraints) for problem in problems),
        gates=max(1, *(problem.circuit.gates for problem in problems)),
    )


class Tape(Machine):
    """The model of one tape, for the upper bound if `affirmed` and else for the lower.

    Every output is linear in each row, so raising a row by 1 changes an output by exactly its
    derivative. Lane j raises row j, and one pass gives the whole Jacobian. The last row is always
    padding, so the last lane holds the outputs themselves.
    """

    # The machine's own lanes hold derivatives, so a search sees a single one.
    lanes = 1

    def share(self, values: Values, rows: Array) -> tuple[Values, Array, Array, Array]:
        values, (fails,), (holds,) = self.raised(values, rows[:, 0])
        favoured, opposed = self.oriented(fails, holds)
        by_favoured, by_opposed = share_weights(favoured[-1], opposed[-1])
        gradient = by_favoured * (favoured - favoured[-1]) + by_opposed * (opposed - opposed[-1])
        return values, favoured[-1:], opposed[-1:], gradient[:, None]

    def raised(self, values: Values, rows: Float[Array, " rows"]) -> tuple[Values, Pairs, Pairs]:
        """As `forward`, with row j raised by 1 in lane j."""
        steps = np.kron(np.eye(len(rows)), [[-1], [1]]).astype(rows.dtype)
        leaves = jnp.stack([1 - rows, rows], 1).reshape(-1, 1) + steps
        return self._outputs(lax.dynamic_update_slice_in_dim(values, leaves, CONSTANTS, 0))

    def _read(self, values: Values, addresses: Array) -> list[Array]:
        """On rows as wide as these, four slices are much faster than one gather."""
        row_at = partial(lax.dynamic_slice_in_dim, values, allow_negative_indices=False)
        return [row_at(addresses[k], 1) for k in range(4)]
