"""The search over undirected components: SLSQP on their log-potentials, in float64 on the host.

The variables are the fields' weights, and the rows of all other tables. A sentence on a row of a
field is linear in them, and no independence is left to impose.
"""

from time import monotonic
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.circuit import Circuit
from credax.solver.compiler.problem import IntervalEnds, Problem
from credax.solver.compiler.structure.fields import FieldTables
from credax.solver.inner.checks import TOLERANCE
from credax.solver.inner.jobs import Extremes, Job, extremes, recheck, stack
from credax.solver.inner.optimum import CONVERGED, DROPPED, FEASIBLE, SAME, VIOLATION, LocalOptimum
from credax.solver.inner.searches.sequential_lp import INSET
from credax.solver.inner.starts import Effort, scattered

EFFORT = Effort(least=2, most=6)
_MAX_STEPS = 300
# SLSQP stops when a step gains less than this. It begins with a unit Hessian, and the share is
# nearly flat in the weights, so the share is scaled up to make the first steps longer.
_PRECISION, _SCALE = 1e-6, 20
# No weight goes beyond the first, and random starts stay within the second.
_MAX_WEIGHT, _START_WEIGHT = 30.0, 0.7
# Room around a point interval, in probability, so that its two inequalities can both be met.
_ROOM = 2e-7
# A constraint that is this near its end may hold the optimum back.
_ACTIVE = 1e-5


class _Point(NamedTuple):
    """The query's and the constraints' probabilities, with their Jacobian in the variables."""

    rows: Float[np.ndarray, " rows"]
    masses: Float[np.ndarray, "pairs 2"]
    values: Float[np.ndarray, " pairs"]
    jacobian: Float[np.ndarray, "pairs variables"]


def search(job: Job) -> Extremes:
    """The host's driver."""
    warm = job.warm and [start.resume for start in job.warm]
    optima, variables = solve(job.problem, job.intervals(), job.effort(EFFORT), job.seconds, warm)
    return extremes([job], *recheck([job], stack([optima])), resume=[variables])[0]


def solve(
    problem: Problem,
    ends: IntervalEnds,
    effort: Effort,
    seconds: float,
    warm: Any = None,
) -> tuple[LocalOptimum, Float[np.ndarray, "2 variables"]]:
    """Both bounds' optima along a leading axis, and the variables at them."""
    model, deadline = _Model(problem, ends), monotonic() + seconds
    found: list[list[tuple[LocalOptimum, np.ndarray]]] = [[], []]
    for made in range(effort.most):
        for sense, earlier in enumerate(found):
            with np.errstate(all="ignore"):
                shares = [float(optimum.converged_share()) for optimum, _ in earlier]
            agreed = made > 0 and min(shares) >= 0 and max(shares) - min(shares) < SAME
            if made and (monotonic() > deadline or (made >= effort.least and agreed)):
                continue
            start = warm[sense] if warm and not made else None
            start = model.start(effort.first + made) if start is None else start
            # The lower bound's first search leaves time for the upper bound's.
            stop = deadline if made or sense else monotonic() + seconds / 2
            earlier.append(model.climb(start, sense, stop))
    with np.errstate(all="ignore"):
        best = [max(each, key=lambda pair: float(pair[0].rank())) for each in found]
    return stack([optimum for optimum, _ in best]), np.array([variables for _, variables in best])


class _Model:
    """One problem as a smooth program. `margins` are its constraints, each at least 0."""

    def __init__(self, problem: Problem, ends: IntervalEnds) -> None:
        from scipy.linalg import block_diag
        from scipy.special import logit

        assert isinstance(problem.circuit, Circuit)
        self.problem, self.circuit = problem, problem.circuit
        self.fields = [FieldTables(field, problem.tables) for field in problem.fields]
        self.free = np.ones(len(problem.rows), bool)
        for atom in (atom for field in problem.fields for atom in field.atoms):
            self.free[problem.table_rows(atom)] = False
        self.log_odds = block_diag(
            np.zeros((0, self.free.sum())), *(f.log_odds for f in problem.fields)
        )
        weights = np.full(self.log_odds.shape[1] - self.free.sum(), _MAX_WEIGHT)
        low, high = ends.row_lower[self.free], ends.row_upper[self.free]
        self.low = np.concatenate([np.maximum(low, INSET * high), -weights])
        self.high = np.concatenate([np.minimum(high, 1 - INSET * (1 - low)), weights])

        # The fields' sentences follow the circuit's among the constraints, and speak of log-odds.
        paired = len(self.circuit.seeds) // 2 - 1
        self.linear = np.arange(len(ends.lower)) >= paired
        self.ends = np.stack([ends.lower - _ROOM, ends.upper + _ROOM]).clip(0, 1)
        self.sides, self.owners = np.nonzero(self.ends != [[0], [1]])
        self.signs = 1.0 - 2 * self.sides
        self.limits = np.where(self.linear, logit(self.ends), self.ends)[self.sides, self.owners]
        self._last: tuple[bytes, _Point] | None = None

    def start(self, number: int) -> np.ndarray:
        fraction = scattered(len(self.low), np.array(number), np) if number else 0.5
        low, high = (
            np.where(self.low < 0, end.clip(-_START_WEIGHT, _START_WEIGHT), end)
            for end in (self.low, self.high)
        )
        return low + (high - low) * fraction

    def point(self, variables: np.ndarray) -> _Point:
        if self._last is None or self._last[0] != variables.tobytes():
            self._last = variables.tobytes(), self._evaluate(variables)
        return self._last[1]

    def _evaluate(self, variables: np.ndarray) -> _Point:
        column = int(self.free.sum())
        rows, slopes = np.zeros(len(self.free)), np.zeros((len(self.free), len(variables)))
        rows[self.free], slopes[self.free, :column] = variables[:column], np.eye(column)
        for field, tables in zip(self.problem.fields, self.fields, strict=True):
            own = slice(column, column + len(field.terms))
            for atom, values, jacobian in tables(variables[own]):
                place = self.problem.table_rows(atom)
                rows[place], slopes[place, own] = values, jacobian
            column = own.stop

        nodes = self.circuit.evaluate(rows[:, None])
        masses = nodes[self.circuit.outputs].reshape(-1, 2)
        total = np.maximum(masses.sum(1, keepdims=True), 1e-150)
        by_output = masses[:, ::-1] / total * [-1, 1] / total
        weights = (np.eye(len(masses))[:, None] * by_output[..., None]).reshape(-1, len(masses))
        jacobian = self.circuit.jacobian(nodes, weights).T @ slopes
        return _Point(rows, masses, masses[:, 1] / total[:, 0], jacobian)

    def margins(self, variables: np.ndarray) -> np.ndarray:
        values = np.concatenate([self.point(variables).values[1:], self.log_odds @ variables])
        return self.signs * (values[self.owners] - self.limits)

    def margin_slopes(self, variables: np.ndarray) -> np.ndarray:
        slopes = np.concatenate([self.point(variables).jacobian[1:], self.log_odds])
        return self.signs[:, None] * slopes[self.owners]

    def climb(
        self, start: np.ndarray, sense: int, deadline: float
    ) -> tuple[LocalOptimum, np.ndarray]:
        """One local search. If it stops early, its last feasible point stands."""
        from scipy.optimize import Bounds, minimize

        sign, feasible = _SCALE * (1 - 2 * sense), [start]

        def loss(variables: np.ndarray) -> tuple[float, np.ndarray]:
            point = self.point(variables)
            return sign * point.values[0], sign * point.jacobian[0]

        def after_step(variables: np.ndarray) -> None:
            if self.margins(variables).min(initial=0) > -VIOLATION:
                feasible.append(variables.copy())
            if monotonic() > deadline:
                raise TimeoutError

        constraints = {"type": "ineq", "fun": self.margins, "jac": self.margin_slopes}
        try:
            result = minimize(
                loss,
                start.clip(self.low, self.high),
                method="SLSQP",
                jac=True,
                bounds=Bounds(self.low, self.high),
                constraints=[constraints] if len(self.owners) else [],
                callback=after_step,
                options={"maxiter": _MAX_STEPS, "ftol": _PRECISION},
            )
        except TimeoutError:
            result = None
        converged = result is not None and result.success
        variables = (result.x if result and converged else feasible[-1]).clip(self.low, self.high)
        outcome = CONVERGED if converged else FEASIBLE
        if not self.margins(variables).min(initial=0) > -TOLERANCE:
            outcome = DROPPED
        return self._optimum(variables, sense, outcome, len(feasible)), variables

    def _optimum(self, variables: np.ndarray, sense: int, outcome: int, steps: int) -> LocalOptimum:
        point = self.point(variables)
        row_slopes, slopes = np.zeros(len(self.free)), np.zeros(len(self.linear))
        if outcome != DROPPED:
            row_slopes[self.free], slopes = self._slopes(variables, sense)
        favoured, opposed = point.masses[0, [sense, 1 - sense]]
        return LocalOptimum(
            point.rows, row_slopes, slopes, favoured, opposed, np.int32(outcome), np.int32(steps)
        )

    def _slopes(self, variables: np.ndarray, sense: int) -> tuple[np.ndarray, np.ndarray]:
        """The multipliers that best explain the share's gradient by the active constraints."""
        from scipy.optimize import nnls

        active = np.flatnonzero(self.margins(variables) < _ACTIVE)
        sides, boxed = np.nonzero(np.abs(variables - [self.low, self.high]) < _ACTIVE)
        box_signs = 1.0 - 2 * sides
        normals = np.concatenate(
            [
                self.margin_slopes(variables)[active],
                box_signs[:, None] * np.eye(len(variables))[boxed],
            ]
        )
        gradient = (2 * sense - 1) * self.point(variables).jacobian[0]
        multipliers = (
            nnls(-normals.T, gradient, maxiter=100 * len(normals))[0]
            if len(normals)
            else np.zeros(0)
        )

        owners, end = self.owners[active], self.ends[self.sides[active], self.owners[active]]
        per_probability = np.where(self.linear[owners], 1 / (end * (1 - end)), 1)
        by_end = -self.signs[active] * multipliers[: len(active)] * per_probability
        by_box = np.bincount(boxed, -box_signs * multipliers[len(active) :], len(variables))
        return by_box[: self.free.sum()], np.bincount(owners, by_end, len(self.linear))
