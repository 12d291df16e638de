"""The search over undirected components: SLSQP on their log-potentials, in float64 on the host.

The variables are the fields' weights, and the rows of all other tables. A sentence on a row of a
field is linear in them, and no independence is left to impose.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from scipy.linalg import block_diag
from scipy.optimize import Bounds, minimize
from scipy.special import logit

from credax.solver.compiler.cycles import FieldTables
from credax.solver.compiler.problem import IntervalEnds, Problem
from credax.solver.inner.checks import INSET, TOLERANCE, VIOLATION
from credax.solver.inner.solve import Allowance, Search, Start, scattered
from credax.solver.optimum import CONVERGED, DROPPED, FEASIBLE, SAME, LocalOptimum

_MAX_STEPS = 300
# SLSQP stops when a step gains less than this. It begins with a unit Hessian, and the share is
# nearly flat in the weights, so the share is scaled up to make the first steps longer.
_PRECISION, _SCALE = 1e-6, 20
# No weight goes beyond the first, and random starts stay within the second.
_MAX_WEIGHT, _START_WEIGHT = 30.0, 0.7
# Room around a point interval, in probability, so that its two inequalities can both be met.
_ROOM = 2e-7


class _Point(NamedTuple):
    """The query's and the constraints' probabilities, with their Jacobian in the variables."""

    rows: Float[np.ndarray, " rows"]
    masses: Float[np.ndarray, "pairs 2"]
    values: Float[np.ndarray, " pairs"]
    jacobian: Float[np.ndarray, "pairs variables"]


class _State(NamedTuple):
    found: LocalOptimum
    running: Bool[np.ndarray, " lanes"]
    variables: Float[np.ndarray, " variables"]


@dataclass(frozen=True)
class Potentials(Search):
    """SciPy cannot be paused, so a step is a whole run of SLSQP."""

    max_steps: int = 1
    evaluations: int = _MAX_STEPS
    precision: float = SAME
    enough: int = 6

    def init(self, model: "FieldModel", start: Start) -> _State:
        is_weight = model.low < 0
        low = np.where(is_weight, -_START_WEIGHT, model.low)
        high = np.where(is_weight, _START_WEIGHT, model.high)
        drawn = scattered(low, high, start.number)[:, 0]
        variables = drawn if start.number else model.variables_at(start.best.rows[:, 0])
        return _State(start.best, np.ones(1, bool), variables)

    def step(self, model: "FieldModel", scratch: None, state: _State, hurry: Any) -> tuple:
        found = LocalOptimum(*(field[..., None] for field in model.climb(state.variables)))
        return scratch, state._replace(found=found, running=np.zeros(1, bool))


class FieldModel:
    """The lower (0) or upper (1) bound of one problem as a smooth program, with the time `used`.

    `margins` are its constraints, each at least 0. A problem's last rows hold the weights.
    """

    lanes = 1

    def __init__(self, problem: Problem, ends: IntervalEnds, sense: int, used: Allowance) -> None:
        self.problem, self.circuit, self.sense, self.used = problem, problem.circuit, sense, used
        self.fields = [FieldTables(field, problem.tables) for field in problem.fields]
        self.free = np.ones(self.circuit.rows, bool)
        for atom in (atom for field in problem.fields for atom in field.atoms):
            self.free[problem.table_rows(atom)] = False
        by_free_rows = np.zeros((0, self.free.sum()))
        self.log_odds = block_diag(by_free_rows, *(field.log_odds for field in problem.fields))
        weights = np.full(self.log_odds.shape[1] - self.free.sum(), _MAX_WEIGHT)
        low, high = (end[: self.circuit.rows][self.free] for end in ends[:2])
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

    def variables_at(self, rows: np.ndarray) -> np.ndarray:
        tables, weights = np.split(rows, [self.circuit.rows])
        return np.concatenate([tables[self.free], (2 * weights - 1) * _MAX_WEIGHT])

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

        outputs, of_sums = self.circuit.linearised(rows)
        masses = outputs.reshape(-1, 2)
        total = np.maximum(masses.sum(1, keepdims=True), 1e-150)
        by_output = masses[:, ::-1] / total * [-1, 1] / total
        weights = (np.eye(len(masses))[:, None] * by_output[..., None]).reshape(-1, len(masses))
        return _Point(rows, masses, masses[:, 1] / total[:, 0], of_sums(weights).T @ slopes)

    def margins(self, variables: np.ndarray) -> np.ndarray:
        values = np.concatenate([self.point(variables).values[1:], self.log_odds @ variables])
        return self.signs * (values[self.owners] - self.limits)

    def margin_slopes(self, variables: np.ndarray) -> np.ndarray:
        slopes = np.concatenate([self.point(variables).jacobian[1:], self.log_odds])
        return self.signs[:, None] * slopes[self.owners]

    def climb(self, start: np.ndarray) -> LocalOptimum:
        """One local search. If it stops early, its last feasible point stands."""
        sign, feasible = _SCALE * (1 - 2 * self.sense), [start]

        def loss(variables: np.ndarray) -> tuple[float, np.ndarray]:
            point = self.point(variables)
            return sign * point.values[0], sign * point.jacobian[0]

        def after_step(variables: np.ndarray) -> None:
            if self.margins(variables).min(initial=0) > -VIOLATION:
                feasible.append(variables.copy())
            if self.used(0) >= 1:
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
        multipliers = result.multipliers if result and converged else np.zeros(len(self.owners))
        return self._optimum(variables, multipliers / _SCALE, outcome)

    def _optimum(
        self, variables: np.ndarray, multipliers: np.ndarray, outcome: int
    ) -> LocalOptimum:
        point, free = self.point(variables), np.flatnonzero(self.free)
        rows = np.concatenate([point.rows, (variables[len(free) :] / _MAX_WEIGHT + 1) / 2])
        # What the constraints do not explain of the share's gradient is held back by the boxes.
        gradient = (2 * self.sense - 1) * point.jacobian[0]
        row_slopes = np.zeros(len(rows))
        row_slopes[free] = (gradient + multipliers @ self.margin_slopes(variables))[: len(free)]

        end = self.ends[self.sides, self.owners]
        per_probability = np.where(self.linear[self.owners], 1 / (end * (1 - end)), 1)
        by_end = -self.signs * multipliers * per_probability
        slopes = np.bincount(self.owners, by_end, len(self.linear)).astype(float)
        favoured, opposed = point.masses[0, [self.sense, 1 - self.sense]]
        return LocalOptimum(rows, row_slopes, slopes, favoured, opposed, np.int32(outcome))
