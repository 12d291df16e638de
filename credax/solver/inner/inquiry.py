"""The two bounds of one part outside a trace, with witnesses that can be looked at."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from math import isnan
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.problem import IntervalEnds, Problem
from credax.solver.compiler.structure import Part, Scope, project, source_ends
from credax.solver.inner.batch import Batch, Ending, Result
from credax.solver.inner.envelope import Slopes
from credax.solver.inner.plan import Plan, plan_for, stage_for
from credax.solver.inner.searches import polytree
from credax.solver.inner.stack import Stack
from credax.solver.optimum import CONVERGED, SAME, share_weights
from credax.solver.result import Finding, Witness, WitnessTable

# A witness this near an exact bound, relative to it, attains it.
_ATTAINED, _ROUNDING = 1e-6, 1e-11

# The rows of an atom's table given some atoms at a promising point, with NaN where it has none.
Hint = Callable[[int, Scope], np.ndarray]
# By the identity of a problem, where the searches for its two bounds begin.
Points = dict[int, Ending]


class Extreme(NamedTuple):
    """The best witness for one bound, at `place` in a `result`. With none, `value` is NaN."""

    value: float
    converged: bool
    mass: float
    result: Result
    place: int

    @property
    def problem(self) -> Problem:
        return self.result.stack.problems[self.place]

    def merit(self, sense: int) -> float:
        """Orders extremes for the lower (0) or upper (1) bound. Convergence wins a near tie."""
        if isnan(self.value):
            return -np.inf
        return (self.value if sense else -self.value) - (0 if self.converged else SAME)


class Inquiry(Finding):
    """One part's plan, and after `search` the `best` witness for each bound.

    The search continues from `points`, where there are any. No member passes the `limits`.
    Without any, the network has a single member, whose value they become.
    """

    def __init__(self, part: Part, plan: Plan, points: Points | None = None) -> None:
        self.part, self.plan, self.points = part, plan, points or {}
        self.constrained = bool(plan.first.problem.constraints)
        self.limits: Sequence[float] = 0, 1

    def adopt(self, lower: Extreme, upper: Extreme) -> None:
        """Take these as the best witnesses. `mass` is the most that they give the evidence."""
        self.best = (lower, upper)
        self.bounds = (lower.value, upper.value)
        self.proved = _attains(lower.value, self.limits[0]), _attains(upper.value, self.limits[1])
        self.converged = (lower.converged or self.proved[0]) and (upper.converged or self.proved[1])
        self.mass = max(lower.mass, upper.mass)

    def intervals(self, problem: Problem) -> IntervalEnds:
        network = self.part.numbered.network
        sources = np.array(problem.rows, int), np.array(problem.constraints, int)
        return IntervalEnds.read(source_ends(network.lower, network.upper), *sources)

    def endings(self) -> Points:
        """Where the searches of the problems that hold a best witness ended."""
        return {
            id(each.problem): Ending(*(array[each.place] for array in each.result.ending))
            for each in self.best
            if not isnan(each.value)
        }

    def improve(self, seconds: float, sense: int, hint: Hint) -> float:
        """Search from a point that a proof has found. Returns the best value for that bound."""
        problems = [stage.problem for stage in (self.plan.first, *self.plan.rivals)]
        problems += [each.problem for each in self.best if not isnan(each.value)]
        for problem in {id(each): each for each in problems if not each.fields}.values():
            ends, best = self.intervals(problem), self.best[sense]
            rows = (ends.row_lower + ends.row_upper) / 2
            if not isnan(best.value) and best.problem is problem:
                rows = best.result.optima.rows[best.place, sense, : len(rows)].copy()
            for atom in problem.first_row:
                place, hinted = problem.table_rows(atom), hint(atom, problem.tables[atom])
                rows[place] = np.where(np.isnan(hinted), rows[place], hinted)
            trial = Inquiry(self.part, Plan(stage_for(problem, True)), _at(problem, [rows, rows]))
            _solve([trial], 1, seconds)
            rivals = enumerate(zip(self.best, trial.best, strict=True))
            self.adopt(*(new if new.merit(k) > old.merit(k) else old for k, (old, new) in rivals))
        return self.bounds[sense]

    def has_support(self) -> bool:
        problem = plan_for(self.part, "lagrangian").first.problem
        ends = self.intervals(problem)
        return any(problem.circuit.can_be_positive(ends.row_lower < 1, ends.row_upper > 0)[:2])

    def witness(self, sense: int) -> Witness:
        extreme, numbered = self.best[sense], self.part.numbered
        problem, names = extreme.problem, numbered.network.atoms
        rows, tables = extreme.result.optima.rows[extreme.place, sense], {}
        for atom in problem.first_row.keys() - self.part.coins:
            scope, parents = problem.tables[atom], numbered.parents[atom]
            given = parents if set(scope) == set(parents) else scope
            table = rows[problem.table_rows(atom)][project(given, scope)]
            tables[names[atom]] = WitnessTable(tuple(names[other] for other in given), table)
        return Witness(tables, float(extreme.result.violation[extreme.place, sense]))

    def slopes(self, sense: int) -> np.ndarray:
        extreme, count = self.best[sense], len(self.part.numbered.network.sentences)
        problem, place = extreme.problem, extreme.place
        stack, optima, _ = extreme.result
        rows, by_row, by_constraint, favoured, opposed, _ = (each[place, sense] for each in optima)
        if not problem.constraints:
            # With boxes alone they are the gradient, which a known optimum has not needed so far.
            weights = np.array(share_weights(favoured, opposed))[[sense, 1 - sense], None]
            by_row = stack.jacobian(place, rows)(weights)[:, 0]
        sources = np.array([*problem.rows, *problem.constraints], int)
        slopes = np.append(by_row[: len(problem.rows)], by_constraint[: len(problem.constraints)])
        return Slopes.of_shares(0, sources, slopes[:, None].repeat(2, 1), count).dense(sense, count)


def search(inquiries: Sequence[Inquiry], starts: int | None, seconds: float) -> None:
    """Give every inquiry its `best` witnesses. Those that are known need only be evaluated."""
    known = list(filter(_set_known_optima, inquiries))
    _solve(known, None, np.inf, optimal=True)
    for inquiry in known:
        inquiry.points = {}
    _solve([each for each in inquiries if not all(each.proved)], starts, seconds)


def _attains(value: float, true: float) -> bool:
    return abs(value - true) <= _ATTAINED * min(true, 1 - true) + _ROUNDING * true


def _set_known_optima(inquiry: Inquiry) -> bool:
    """With boxes alone, a polytree's optima are known, and so are those of a single member."""
    plan, problem = inquiry.plan, inquiry.plan.first.problem
    if problem.constraints or plan.rivals or plan.any_member:
        return False
    ends = inquiry.intervals(problem)
    if (ends.row_lower == ends.row_upper).all():
        inquiry.limits, rows = (), np.array([ends.row_lower] * 2)
    elif known := polytree.solve(inquiry.part, problem, ends):
        inquiry.limits, rows = known
    else:
        return False
    inquiry.points = _at(problem, rows)
    return True


def _at(problem: Problem, rows: Sequence | Float[np.ndarray, "2 rows"]) -> Points:
    return {id(problem): Ending(np.array(rows), np.zeros((2, 0)), np.ones(2, bool))}


def _solve(
    inquiries: Sequence[Inquiry], starts: int | None, seconds: float, optimal: bool = False
) -> None:
    """Search the inquiries' plans as one batch, from their `points`."""
    if not inquiries:
        return
    networks = [inquiry.part.numbered.network for inquiry in inquiries]
    # A network that many queries share is read once.
    distinct = {id(network): network.sentences for network in networks}
    first = dict(zip(distinct, accumulate(map(len, distinct.values()), initial=0), strict=False))
    lower = np.array([each.lower for own in distinct.values() for each in own], float)
    upper = np.array([each.upper for own in distinct.values() for each in own], float)
    plans = [each.plan for each in inquiries]
    points = [each.points for each in inquiries]
    batch = Batch(plans, [first[id(network)] for network in networks], starts, rechecked=True)
    warm = partial(_warm_start, points) if any(points) else None
    outcome = batch.solve(lower, upper, warm, seconds, optimal)

    best = outcome.best
    results = [outcome.results[number] for number in outcome.result.ravel().tolist()]
    fields = outcome.values, best.outcome == CONVERGED, best.mass, outcome.place
    values, converged, masses, places = (field.ravel().tolist() for field in fields)
    extremes = list(map(Extreme, values, converged, masses, results, places))
    for number, inquiry in enumerate(inquiries):
        own = slice(2 * number, 2 * number + 2)
        inquiry.limits = inquiry.limits or values[own]
        inquiry.late = bool(outcome.late[number])
        inquiry.adopt(*extremes[own])


def _warm_start(points: Sequence[Points], stack: Stack, _: int) -> Ending:
    shape, size = (len(stack.problems), 2), stack.size
    rows, slopes = np.zeros((*shape, size.rows)), np.zeros((*shape, size.constraints))
    start = Ending(rows, slopes, np.zeros(shape, bool))
    for place, (owner, problem) in enumerate(zip(stack.owners, stack.problems, strict=True)):
        if earlier := points[owner].get(id(problem)):
            # The earlier search may have had other padding, or no constraints.
            for own, given in zip(start[:2], earlier, strict=False):
                count = min(own.shape[2], given.shape[1])
                own[place, :, :count] = given[:, :count]
            start.found[place] = earlier.found
    return start
