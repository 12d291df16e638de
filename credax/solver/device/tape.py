"""Small circuits as tapes: gates that run one after another, with a lane for each table row.

Every output is linear in each row, so raising a row by 1 changes an output by exactly its
derivative. Lane j raises row j, and one pass gives the whole Jacobian. The last row is always
padding, so the last lane holds the outputs themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from credax.solver.compiler import by_table
from credax.solver.compiler.by_table import FIRST_GATE, FIRST_LEAF, ONE, expand
from credax.solver.compiler.problem import Boxes, IntervalEnds, Outline, Problem
from credax.solver.device.hardware import LANES, Tuning
from credax.solver.device.launch import Longest
from credax.solver.device.padding import ragged
from credax.solver.optimum import share_weights


class Tape(NamedTuple):
    """`outputs` has the first members of the pairs (fails, holds), and then the second."""

    operands: Int[Any, "... gates 4"]
    length: Int[Any, "..."]
    outputs: Int[Any, "... 2 pairs"]


@dataclass(frozen=True)
class TapeSize:
    """The padded sizes that small problems share in order to share one XLA program."""

    rows: int
    constraints: int
    gates: int
    # A tape's own lanes hold derivatives, so a search sees a single one.
    lanes: ClassVar[int] = 1

    @property
    def first_gate(self) -> int:
        return FIRST_LEAF + 2 * self.rows

    @property
    def nodes(self) -> int:
        return self.first_gate + self.gates

    def at_once(self, tuning: Tuning) -> int:
        """The most problems that one device takes together."""
        return tuning.tapes

    def assemble(self, outlines: Sequence[Outline]) -> tuple[Tape, np.ndarray]:
        """The outlines' tapes along a leading axis, and their lengths."""

        def placed(nodes: np.ndarray) -> np.ndarray:
            return np.where(nodes >= FIRST_GATE, nodes - FIRST_GATE + self.first_gate, nodes)

        length = np.array([outline.gates for outline in outlines], np.int32)
        operands = np.zeros((len(outlines), self.gates, 4), np.uint16)
        operands[np.arange(self.gates) < length[:, None]] = placed(expand(outlines))
        pairs = 1 + self.constraints
        outputs = placed(ragged([outline.outputs for outline in outlines], 2 * pairs, ONE))
        by_side = outputs.reshape(-1, pairs, 2).swapaxes(1, 2).astype(np.uint16)
        return Tape(operands, length, by_side), length

    def take(self, tapes: Tape, places: np.ndarray) -> Tape:
        return Tape(*(array[places] for array in tapes))


_LARGEST = TapeSize(by_table.MAX_ROWS + 1, by_table.MAX_CONSTRAINTS, by_table.MAX_GATES)
_BOX_SIZES = TapeSize(32, 0, 256), replace(_LARGEST, constraints=0)
_SIZES = (
    TapeSize(16, 3, 128),
    TapeSize(32, 7, 256),
    TapeSize(32, 12, 384),
    TapeSize(40, 19, 512),
    _LARGEST,
)


def tape_size(problem: Problem) -> TapeSize:
    """The first size that holds a problem from `compile_small`."""
    assert isinstance(problem.circuit, Outline)
    rows, constraints, gates = len(problem.rows), len(problem.constraints), problem.circuit.gates
    for size in _SIZES if constraints else _BOX_SIZES:
        if rows < size.rows and constraints <= size.constraints and gates <= size.gates:
            break
    return size


def least_size(problems: Sequence[Problem]) -> TapeSize:
    """The smallest size that holds these problems, for a program that no others will share."""
    outlines: list[Any] = [problem.circuit for problem in problems]
    rows = 1 + max(len(problem.rows) for problem in problems)
    return TapeSize(
        rows=rows + -rows % LANES,
        constraints=max(len(problem.constraints) for problem in problems),
        gates=max(1, *(outline.gates for outline in outlines)),
    )


class TapeModel:
    """The model of one tape, for the upper bound if `affirmed` and else for the lower.

    `longest` gives the trip count that problems in lockstep share, or is None for a fixed one.
    """

    lanes = 1

    def __init__(
        self,
        size: TapeSize,
        tape: Tape,
        ends: IntervalEnds,
        longest: Longest | None,
        affirmed: Bool[Any, ""] = True,
    ) -> None:
        self.size, self.tape, self.ends, self.affirmed = size, tape, ends, affirmed
        self.region = Boxes(ends.row_lower[:, None], ends.row_upper[:, None])
        self._gates = longest(tape.length) if longest else size.gates

    def blank(self) -> Float[Array, "nodes rows"]:
        """Room for every node's lanes, with the constants in place."""
        nodes = lax.broadcasted_iota(jnp.int32, (self.size.nodes, self.size.rows), 0)
        return (nodes == ONE).astype(self.ends.row_lower.dtype)

    def share(self, values: Array, rows: Array) -> tuple[Array, Array, Array, Array]:
        """For a problem with no constraints: the two masses, and the gradient of the share."""
        values, (fails,), (holds,) = self.run(values, rows[:, 0])
        favoured = jnp.where(self.affirmed, holds, fails)
        opposed = jnp.where(self.affirmed, fails, holds)
        by_favoured, by_opposed = share_weights(favoured[-1], opposed[-1])
        gradient = by_favoured * (favoured - favoured[-1]) + by_opposed * (opposed - opposed[-1])
        return values, favoured[-1:], opposed[-1:], gradient[:, None]

    def pairs(self, points: Float[Array, "points rows"]) -> Float[Array, "points pairs 2"]:
        """The pairs (fails, holds) at a few points."""
        return lax.map(lambda rows: jnp.stack(self.run(self.blank(), rows)[1:])[..., -1].T, points)

    def run(
        self, values: Float[Array, "nodes rows"], rows: Float[Array, " rows"]
    ) -> tuple[Float[Array, "nodes rows"], Float[Array, "pairs rows"], Float[Array, "pairs rows"]]:
        """All nodes' values, and the lanes of the first and second members of each pair."""
        raised = np.eye(len(rows), dtype=rows.dtype)
        raised = np.stack([-raised, raised], 1).reshape(-1, len(rows))
        leaves = jnp.stack([1 - rows, rows], 1).reshape(-1, 1) + raised
        values = lax.dynamic_update_slice_in_dim(values, leaves, FIRST_LEAF, 0)

        def evaluate(values: Array, gate: Array) -> Array:
            nodes = lax.dynamic_index_in_dim(
                self.tape.operands, gate, 0, False, allow_negative_indices=False
            )
            a, b, c, d = (
                lax.dynamic_slice_in_dim(values, nodes[k], 1, allow_negative_indices=False)
                for k in range(4)
            )
            return a * b + c * d

        # Each pass stores one gate and then evaluates the next. In the natural order XLA fuses the
        # reads with the store, and then has to copy all the values for every gate.
        def store(gate: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            values, result = carry
            values = lax.dynamic_update_slice_in_dim(
                values, result, self.size.first_gate + gate, 0, allow_negative_indices=False
            )
            return values, evaluate(values, gate + 1)

        values, _ = lax.fori_loop(0, self._gates, store, (values, evaluate(values, jnp.int32(0))))
        fails, holds = (values.at[side].get(mode="promise_in_bounds") for side in self.tape.outputs)
        return values, fails, holds


def evaluate_on_host(
    tapes: Tape, rows: Float[np.ndarray, "tapes points rows"]
) -> Float[np.ndarray, "tapes points pairs 2"]:
    """The pairs (fails, holds) at some points for each tape, in NumPy and float64."""
    count, points, first_gate = len(rows), rows.shape[1], FIRST_LEAF + 2 * rows.shape[2]
    longest = tapes.length.max()
    values = np.zeros((first_gate + longest, count, points))
    values[ONE] = 1
    values[FIRST_LEAF + 1 : first_gate : 2] = rows.transpose(2, 0, 1)
    values[FIRST_LEAF:first_gate:2] = 1 - rows.transpose(2, 0, 1)
    flat, own = values.reshape(-1, points), np.arange(count)
    # By gate: the two left factors, and then the two right ones.
    operands = tapes.operands[:, :longest].reshape(count, longest, 2, 2).transpose(1, 3, 2, 0)
    for result, addresses in zip(
        values[first_gate:], operands.astype(int, order="C") * count + own, strict=True
    ):
        factors = flat.take(addresses, 0)
        products = factors[0] * factors[1]
        np.add(products[0], products[1], out=result)
    return values[tapes.outputs, own[:, None, None]].swapaxes(1, 3)
