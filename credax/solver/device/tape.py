"""Small circuits as tapes: waves of a single gate, no backward pass, and a lane for each table row.

Every output is linear in each row, so raising a row by 1 changes an output by exactly its
derivative. Lane j raises row j, and one pass gives the whole Jacobian. The last row is always
padding, so the last lane holds the outputs themselves.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from credax.solver.compiler.by_table import FIRST_GATE, MAX_CONSTRAINTS, MAX_GATES, MAX_ROWS, expand
from credax.solver.compiler.circuit import CONSTANTS, ONE
from credax.solver.compiler.problem import Outline, Problem
from credax.solver.device.hardware import LANES, Tuning
from credax.solver.device.machine import Bucket, Machine, Pairs, Program, Values
from credax.solver.device.padding import ragged
from credax.solver.optimum import share_weights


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


_SIZES = (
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
    for size in _SIZES:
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
    """The model of one tape, for the upper bound if `affirmed` and else for the lower."""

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
        return [
            lax.dynamic_slice_in_dim(values, addresses[k], 1, allow_negative_indices=False)
            for k in range(4)
        ]
