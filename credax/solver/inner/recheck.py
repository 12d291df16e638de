"""Evaluating a stack's witnesses again, in NumPy and float64, from their rows and nothing else."""

from functools import partial

import numpy as np
from jaxtyping import Bool, Float

from credax.solver.compiler.circuit import Circuit
from credax.solver.compiler.problem import IntervalEnds
from credax.solver.device.tape import TapeSize, evaluate_on_host
from credax.solver.inner import checks
from credax.solver.inner.checks import TOLERANCE, Checked, Jacobian, Pairs
from credax.solver.inner.stack import Stack
from credax.solver.optimum import DROPPED, VIOLATION, LocalOptimum


def recheck(
    stack: Stack,
    optima: LocalOptimum,
    ends: IntervalEnds,
    any_member: Bool[np.ndarray, " problems"],
) -> tuple[LocalOptimum, Pairs, np.ndarray]:
    """The optima with their witnesses' own masses, less the unsound; their pairs and violations."""
    points = optima.rows
    # Sequential LP keeps rows off 0 and 1, so each of its witnesses is also tried with them there.
    if stack.is_inset:
        points = np.concatenate([points, checks.on_edges(points, ends)], 1)
    pairs, (lower, upper) = _pairs(stack, points), (ends.lower[:, None], ends.upper[:, None])
    checked = checks.check(pairs, lower, upper)

    suspects = checked.sound & checks.strained(pairs, lower, upper).any(-1)
    for place, point in np.argwhere(suspects & (optima.outcome != DROPPED).any(1)[:, None]):
        own = IntervalEnds(*(end[place] for end in ends))
        rows, at = points[place, point], pairs[place, point]
        if checks.exploits_tolerance(
            rows, at, jacobian(stack, place, rows), own, any_member[place]
        ):
            checked.violation[place, point] = np.inf

    if stack.is_inset:
        inside, on_edge = (Checked(*(a[:, own] for a in checked)) for own in ([0, 1], [2, 3]))
        loss = (inside.value - on_edge.value) * [-1, 1]
        is_sound = on_edge.violation <= np.maximum(inside.violation, VIOLATION)
        chosen = np.arange(len(points))[:, None], np.arange(2) + 2 * (is_sound & (loss < TOLERANCE))
        points, pairs, checked = (
            points[chosen],
            pairs[chosen],
            Checked(*(a[chosen] for a in checked)),
        )
    favoured, opposed = pairs[:, [0, 1], 0, [0, 1]], pairs[:, [0, 1], 0, [1, 0]]
    optima = optima._replace(rows=points, favoured=favoured, opposed=opposed)
    return optima.dropped(~checked.sound), pairs, checked.violation


def _pairs(stack: Stack, points: Float[np.ndarray, "problems points rows"]) -> Pairs:
    if isinstance(stack.size, TapeSize):
        return evaluate_on_host(stack.programs[0], points)
    count = 1 + stack.size.constraints
    both = zip(stack.problems, points, strict=True)
    return np.array([checks.evaluate(problem, own, count) for problem, own in both])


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
