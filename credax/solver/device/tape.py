"""Small circuits as tapes: gates that run one after another, with a lane for each table row.

Every output is linear in each row, so raising a row by 1 changes an output by exactly its
derivative. Lane j raises row j, and one pass gives the whole Jacobian. The last row is always
padding, so the last lane holds the outputs themselves.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from credax.solver.compiler.by_table import (
    FIRST_GATE,
    FIRST_LEAF,
    MAX_CONSTRAINTS,
    MAX_GATES,
    MAX_ROWS,
    ONE,
    Outline,
    expand,
)
from credax.solver.compiler.problem import Problem
from credax.solver.compiler.structure.rows import FREE, PADDING
from credax.solver.device.buckets import LANES


class TapeSize(NamedTuple):
    """The padded sizes that small problems share in order to share one XLA program."""

    rows: int
    constraints: int
    gates: int

    @property
    def first_gate(self) -> int:
        return FIRST_LEAF + 2 * self.rows


# Tapes that the host differentiates together. Each point takes a copy of the nodes for each row.
DIFFERENTIATED_AT_ONCE = 64

_LARGEST = MAX_ROWS + 1
_BOX_SIZES = TapeSize(32, 0, 256), TapeSize(_LARGEST, 0, MAX_GATES)
_SIZES = (
    TapeSize(16, 3, 128),
    TapeSize(32, 7, 256),
    TapeSize(32, 12, 384),
    TapeSize(40, 19, 512),
    TapeSize(_LARGEST, MAX_CONSTRAINTS, MAX_GATES),
)


class Tape(NamedTuple):
    """`outputs` has the first members of the pairs (fails, holds), and then the second."""

    operands: Int[Any, "... gates 4"]
    length: Int[Any, "..."]
    outputs: Int[Any, "... 2 pairs"]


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


def pack(problems: Sequence[Problem], size: TapeSize) -> tuple[Tape, np.ndarray, np.ndarray]:
    """The problems' tapes, the sources of their rows, and those of their constraints."""

    def placed(nodes: np.ndarray) -> np.ndarray:
        return np.where(nodes >= FIRST_GATE, nodes - FIRST_GATE + size.first_gate, nodes)

    outlines: list[Any] = [problem.circuit for problem in problems]
    length = np.array([outline.gates for outline in outlines], np.int32)
    operands = np.zeros((len(problems), size.gates, 4), np.uint16)
    operands[np.arange(size.gates) < length[:, None]] = placed(expand(outlines))
    pairs = 1 + size.constraints
    outputs = placed(_ragged([outline.outputs for outline in outlines], 2 * pairs, ONE))
    return (
        Tape(operands, length, outputs.reshape(-1, pairs, 2).swapaxes(1, 2).astype(np.uint16)),
        _ragged([problem.rows for problem in problems], size.rows, PADDING),
        _ragged([problem.constraints for problem in problems], size.constraints, FREE),
    )


def _ragged(lists: list[Sequence[int]], width: int, fill: int) -> Int[np.ndarray, "lists width"]:
    lengths = np.array(list(map(len, lists)))
    result = np.full((len(lists), width), fill)
    result[np.arange(width) < lengths[:, None]] = list(chain.from_iterable(lists))
    return result


def blank(size: TapeSize, dtype: Any) -> Float[Array, "nodes rows"]:
    """Room for every node's lanes, with the constants in place."""
    nodes = lax.broadcasted_iota(jnp.int32, (size.first_gate + size.gates, size.rows), 0)
    return (nodes == ONE).astype(dtype)


def run(
    tape: Tape, values: Float[Array, "nodes rows"], rows: Float[Array, " rows"]
) -> tuple[Float[Array, "nodes rows"], Float[Array, "pairs rows"], Float[Array, "pairs rows"]]:
    """All nodes' values, and the lanes of the first and second members of the outputs' pairs."""
    lanes = len(rows)
    raised = np.eye(lanes, dtype=rows.dtype)
    raised = np.stack([-raised, raised], 1).reshape(-1, lanes)
    leaves = jnp.stack([1 - rows, rows], 1).reshape(-1, 1) + raised
    values = lax.dynamic_update_slice_in_dim(values, leaves, FIRST_LEAF, 0)

    def evaluate(values: Array, gate: Array) -> Array:
        nodes = lax.dynamic_index_in_dim(
            tape.operands, gate, 0, False, allow_negative_indices=False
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
        node = FIRST_LEAF + 2 * lanes + gate
        values = lax.dynamic_update_slice_in_dim(
            values, result, node, 0, allow_negative_indices=False
        )
        return values, evaluate(values, gate + 1)

    values, _ = lax.fori_loop(0, tape.length, store, (values, evaluate(values, jnp.int32(0))))
    fails, holds = (values.at[side].get(mode="promise_in_bounds") for side in tape.outputs)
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
    addresses = tapes.operands[:, :longest].transpose(1, 2, 0).astype(int) * count + own
    for gate, operands in enumerate(addresses, first_gate):
        a, b, c, d = flat.take(operands, 0)
        values[gate] = a * b + c * d
    return values[tapes.outputs, own[:, None, None]].swapaxes(1, 3)


def differentiate_on_host(
    tapes: Tape, rows: Float[np.ndarray, "tapes points rows"]
) -> tuple[
    Float[np.ndarray, "tapes points pairs 2"], Float[np.ndarray, "tapes points rows pairs 2"]
]:
    """What `evaluate_on_host` gives, and its derivatives by each row."""
    count, _, lanes = rows.shape
    raised = (rows[:, :, None] + np.eye(lanes)).reshape(count, -1, lanes)
    pairs = evaluate_on_host(tapes, raised).reshape(*rows.shape, -1, 2)
    return pairs[:, :, -1], pairs - pairs[:, :, -1:]
