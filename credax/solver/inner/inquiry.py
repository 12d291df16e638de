"""The two bounds of one part outside a trace, with witnesses that can be looked at."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from math import isnan
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.solver import exact
from credax.solver.compiler.circuit import Circuit
from credax.solver.compiler.problem import IntervalEnds, Problem
from credax.solver.compiler.structure.parts import Part
from credax.solver.compiler.structure.rows import Scope, sentence_ends, source_ends
from credax.solver.compiler.structure.worlds import project
from credax.solver.inner.batch import Batch, Ending, Result
from credax.solver.inner.plan import Plan, plan_for, stage_for
from credax.solver.inner.recheck import jacobian
from credax.solver.inner.searches import polytree
from credax.solver.inner.stack import Stack
from credax.solver.optimum import SAME, share_weights

# A witness this near an exact bound, relative to it, attains it.
_ATTAINED, _ROUNDING = 1e-6, 1e-11
# The share of the time limit for one search from a point that a proof has found.
_IMPROVING_SHARE = 0.1

# The rows of an atom's table given some atoms at a promising point, with NaN where it has none.
Hint = Callable[[int, Scope], np.ndarray]
# By the identity of a problem, where the searches for its two bounds begin.
Points = dict[int, Ending]


class ExactFinding:
    """A part's true bounds, from one linear program. Its methods are those of an `Inquiry`."""

    def __init__(self, part: Part, solved: exact.Exact) -> None:
        self.part, self.bounds, self.tables = part, solved.bounds, solved.tables
        self.slopes = solved.slopes.__getitem__

    def violation(self, sense: int) -> float:
        return 0.0


class Extreme(NamedTuple):
    """The best witness for one bound, at `place` in a `result`. With none, `value` is NaN."""

    value: float
    converged: bool
    mass: float
    result: Result
    place: int

    @property
    def found(self) -> bool:
        return not isnan(self.value)

    @property
    def problem(self) -> Problem:
        return self.result.stack.problems[self.place]

    def merit(self, sense: int) -> float:
        """Orders extremes for the lower (0) or upper (1) bound. Convergence wins a near tie."""
        if not self.found:
            return -np.inf
        return (self.value if sense else -self.value) - (0 if self.converged else SAME)


class Inquiry:
    """One part's plan, and after `search` the `best` witness for each bound.

    `exact` holds the true bounds where they are known, and `late` whether the time ran out.
    The search continues from `points`, where there are any.
    """

    best: list[Extreme]

    def __init__(self, part: Part, plan: Plan, points: Points | None = None) -> None:
        self.part, self.plan, self.points = part, plan, points or {}
        self.exact: tuple[float, ...] | None = None
        self.constrained, self.late = bool(plan.first.problem.constraints), False

    @property
    def bounds(self) -> tuple[float, float]:
        return self.best[0].value, self.best[1].value

    def attains(self, sense: int) -> bool:
        """Whether the best witness for a bound is known to reach the true one."""
        true = self.exact[sense] if self.exact else sense
        allowance = _ATTAINED * min(true, 1 - true) + _ROUNDING * true
        return abs(self.best[sense].value - true) <= allowance

    def intervals(self, problem: Problem) -> IntervalEnds:
        network = self.part.numbered.network
        return problem.intervals(source_ends(network.lower, network.upper))

    def endings(self) -> Points:
        """Where the searches of the problems that hold a best witness ended."""
        return {
            id(each.problem): Ending(*(array[each.place] for array in each.result.ending))
            for each in self.best
            if each.found
        }

    def improve(self, seconds: float, sense: int, hint: Hint) -> float:
        """Search from a point that a proof has found. Returns the best value for that bound."""
        problems = [stage.problem for stage in (self.plan.first, *self.plan.rivals)]
        problems += [each.problem for each in self.best if each.found]
        for problem in {id(each): each for each in problems if not each.fields}.values():
            ends, best = self.intervals(problem), self.best[sense]
            rows = (ends.row_lower + ends.row_upper) / 2
            if best.found and best.problem is problem:
                rows = best.result.optima.rows[best.place, sense, : len(rows)].copy()
            for atom in problem.first_row:
                place, hinted = problem.table_rows(atom), hint(atom, problem.tables[atom])
                rows[place] = np.where(np.isnan(hinted), rows[place], hinted)
            plans, points = [Plan(stage_for(problem, True))], [_at(problem, np.array([rows, rows]))]
            (found,), _ = _solve([self], plans, points, 1, _IMPROVING_SHARE * seconds)
            pairs = enumerate(zip(self.best, found, strict=True))
            self.best = [new if new.merit(k) > old.merit(k) else old for k, (old, new) in pairs]
        return self.best[sense].value

    def has_support(self) -> bool:
        """Whether the boxes may leave the evidence any world at all. Logic cannot underflow."""
        problem = plan_for(self.part, "lagrangian").first.problem
        assert isinstance(problem.circuit, Circuit)
        ends = self.intervals(problem)
        return any(problem.circuit.can_be_positive(ends.row_upper > 0, ends.row_lower < 1)[:2])

    def violation(self, sense: int) -> float:
        return float(self.best[sense].result.violation[self.best[sense].place, sense])

    def tables(self, sense: int) -> dict[str, tuple[tuple[str, ...], np.ndarray]]:
        """A bound's witness: for each atom that was searched, its conditioning atoms and rows."""
        extreme, numbered = self.best[sense], self.part.numbered
        problem, names = extreme.problem, numbered.network.atoms
        rows, tables = extreme.result.optima.rows[extreme.place, sense], {}
        for atom in problem.first_row:
            scope, parents = problem.tables[atom], numbered.parents[atom]
            given = parents if set(scope) == set(parents) else scope
            table = rows[problem.table_rows(atom)][project(given, scope)]
            tables[names[atom]] = tuple(names[other] for other in given), table
        return tables

    def slopes(self, sense: int) -> Float[np.ndarray, "end=2 sentences"]:
        """The derivatives of a bound by each end of the part's sentences."""
        extreme, count = self.best[sense], len(self.part.numbered.network.sentences)
        problem, stack, place = extreme.problem, extreme.result.stack, extreme.place
        rows, by_row, by_constraint, favoured, opposed, _ = (
            array[place, sense] for array in extreme.result.optima
        )
        if not problem.constraints:
            # With boxes alone they are the gradient, which a known optimum has not needed so far.
            weights = np.array(share_weights(favoured, opposed))[[sense, 1 - sense], None]
            by_row = jacobian(stack, place, rows)(weights)[:, 0]
        sources = np.array([*problem.rows, *problem.constraints], int)
        by_source = by_row[: len(problem.rows)], by_constraint[: len(problem.constraints)]
        ends, slopes = sentence_ends(sources, np.concatenate(by_source), count)
        # A lower bound is one less the largest share of the query's negation.
        return (2 * sense - 1) * np.bincount(ends, slopes, 2 * count).reshape(2, -1)


Finding = Inquiry | ExactFinding


def search(inquiries: Sequence[Inquiry], starts: int | None, seconds: float) -> None:
    """Give every inquiry its `best` witnesses. Those that are known need only be evaluated."""
    known = {each: optima for each in inquiries if (optima := _known_optima(each))}
    if known:
        plans = [each.plan for each in known]
        extremes, _ = _solve(list(known), plans, list(known.values()), optimal=True)
        for inquiry, best in zip(known, extremes, strict=True):
            inquiry.best = best
            inquiry.exact = inquiry.exact or inquiry.bounds
    attained = {each for each in known if each.attains(0) and each.attains(1)}
    if rest := [each for each in inquiries if each not in attained]:
        plans, points = [each.plan for each in rest], [each.points for each in rest]
        extremes, late = _solve(rest, plans, points, starts, seconds)
        for inquiry, best, is_late in zip(rest, extremes, late, strict=True):
            inquiry.best, inquiry.late, inquiry.points = best, is_late, {}


def _known_optima(inquiry: Inquiry) -> Points | None:
    """With boxes alone, a polytree's optima are known, and so are those of a single member."""
    problem = inquiry.plan.first.problem
    if problem.constraints or inquiry.plan.rivals or inquiry.plan.any_member:
        return None
    ends = inquiry.intervals(problem)
    if (ends.row_lower == ends.row_upper).all():
        return _at(problem, np.array([ends.row_lower] * 2))
    if known := polytree.solve(inquiry.part, problem, ends):
        inquiry.exact, rows = known
        return _at(problem, rows)
    return None


def _at(problem: Problem, rows: Float[np.ndarray, "2 rows"]) -> Points:
    return {id(problem): Ending(rows, np.zeros((2, 0)), np.ones(2, bool))}


def _solve(
    inquiries: Sequence[Inquiry],
    plans: Sequence[Plan],
    points: Sequence[Points],
    starts: int | None = None,
    seconds: float = np.inf,
    optimal: bool = False,
) -> tuple[list[list[Extreme]], list[bool]]:
    """Each inquiry's two extremes under its plan, and whether its time ran out."""
    networks = [inquiry.part.numbered.network for inquiry in inquiries]
    # A network that many queries share is read once.
    distinct = {id(network): network.sentences for network in networks}
    first = dict(zip(distinct, accumulate(map(len, distinct.values()), initial=0), strict=False))
    lower = np.array([each.lower for own in distinct.values() for each in own], float)
    upper = np.array([each.upper for own in distinct.values() for each in own], float)
    warm = partial(_warm_start, points) if any(points) else None
    batch = Batch(plans, [first[id(network)] for network in networks], starts, rechecked=True)
    outcome = batch.solve(lower, upper, warm, seconds, optimal)

    best = outcome.best
    results = [outcome.results[number] for number in best.result.ravel().tolist()]
    fields = outcome.values, outcome.converged, best.favoured + best.opposed, best.place
    values, converged, masses, places = (field.ravel().tolist() for field in fields)
    extremes = list(map(Extreme, values, converged, masses, results, places))
    return [extremes[k : k + 2] for k in range(0, len(extremes), 2)], outcome.late.tolist()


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
