"""Evaluating a stack's witnesses again, in NumPy and float64, from their rows and nothing else."""

from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.circuit import Circuit
from credax.solver.compiler.problem import IntervalEnds
from credax.solver.device.tape import TapeSize, evaluate_on_host
from credax.solver.inner import checks
from credax.solver.inner.checks import TOLERANCE, Jacobian, Pairs
from credax.solver.inner.stack import Stack
from credax.solver.optimum import DROPPED, VIOLATION, LocalOptimum


def recheck(
    stack: Stack, optima: LocalOptimum, ends: IntervalEnds, any_member: np.ndarray
) -> tuple[LocalOptimum, Pairs, np.ndarray]:
    """The optima with their witnesses' own masses, less the unsound; their pairs and violations."""
    # A row that rests at the rounded end of its box moves to the true end.
    low, high, lower, upper = (end[:, None] for end in ends)
    points = optima.rows.clip(low, high)
    for end in (low, high):
        points = np.where(optima.rows == end.astype(np.float32), end, points)
    # Sequential LP keeps rows off 0 and 1, so each of its witnesses is also tried with them there.
    if stack.is_inset:
        points = np.concatenate([points, checks.on_edges(points, ends)], 1)
    pairs = _pairs(stack, points)
    violation = checks.violation(pairs, lower, upper)

    is_witness = (violation <= TOLERANCE) & (optima.outcome != DROPPED).any(1, keepdims=True)
    for place, point in np.argwhere(is_witness & checks.strained(pairs, lower, upper).any(-1)):
        own, rows = IntervalEnds(*(end[place] for end in ends)), points[place, point]
        slopes = jacobian(stack, place, rows)
        if checks.exploits_tolerance(rows, pairs[place, point], slopes, own, any_member[place]):
            violation[place, point] = np.inf

    if stack.is_inset:
        value = pairs[..., 0, 1] / pairs[..., 0, :].sum(-1)
        loses_nothing = (value[:, :2] - value[:, 2:]) * [-1, 1] < TOLERANCE
        is_as_sound = violation[:, 2:] <= np.maximum(violation[:, :2], VIOLATION)
        chosen = np.arange(len(points))[:, None], np.arange(2) + 2 * (loses_nothing & is_as_sound)
        points, pairs, violation = points[chosen], pairs[chosen], violation[chosen]
    favoured, opposed = pairs[:, [0, 1], 0, [0, 1]], pairs[:, [0, 1], 0, [1, 0]]
    optima = optima._replace(rows=points, favoured=favoured, opposed=opposed)
    return optima.dropped(~(violation <= TOLERANCE)), pairs, violation


def _pairs(stack: Stack, points: Float[np.ndarray, "problems points rows"]) -> Pairs:
    """Zeros stand for padding and for the sentences on a field's rows, and break no constraint."""
    if isinstance(stack.size, TapeSize):
        return evaluate_on_host(stack.programs[0], points)
    pairs = np.zeros((*points.shape[:2], 1 + stack.size.constraints, 2))
    for problem, rows, own in zip(stack.problems, points, pairs, strict=True):
        circuit: Any = problem.circuit
        outputs = circuit.evaluate(rows[:, : circuit.rows].T)[circuit.outputs[: len(circuit.seeds)]]
        own[:, : len(outputs) // 2] = outputs.T.reshape(len(rows), -1, 2)
    return pairs


def jacobian(stack: Stack, place: int, rows: Float[np.ndarray, " rows"]) -> Jacobian:
    """The derivatives of one problem's pairs at one point."""
    circuit = stack.problems[place].circuit
    if isinstance(stack.size, TapeSize):
        # Outputs are linear in each row, and the last row is padding.
        tape = stack.size.take(stack.programs[0], np.array([place]))
        raised = evaluate_on_host(tape, (rows + np.eye(len(rows)))[None])[0]
        return partial(np.matmul, (raised - raised[-1]).reshape(len(rows), -1))
    assert isinstance(circuit, Circuit)
    values, spare = circuit.evaluate(rows[: circuit.rows, None]), len(rows) - circuit.rows

    def of_sums(weights: np.ndarray) -> np.ndarray:
        return np.pad(circuit.jacobian(values, weights[: len(circuit.seeds)]), ((0, spare), (0, 0)))

    return of_sums
