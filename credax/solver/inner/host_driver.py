"""The host driver: which searches each query gets, and the best of their witnesses."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from credax.solver.compiler.by_table import Outline
from credax.solver.compiler.from_network import Algorithm, QueryPlan
from credax.solver.compiler.problem import Problem
from credax.solver.compiler.structure.parts import Part
from credax.solver.compiler.structure.rows import Scope
from credax.solver.inner.checks import VANISHING
from credax.solver.inner.dispatch import run
from credax.solver.inner.jobs import RESTORING_SHARE, Extreme, Extremes, Job, WarmStart
from credax.solver.inner.optimum import FAINT, NO_SHARE
from credax.solver.inner.searches import polytree

# Starts that were asked for are made this many at a time, with a look at the clock in between.
_STARTS_AT_ONCE = 256
# A witness this near an exact bound, relative to it, attains it.
_ATTAINED, _ROUNDING = 1e-6, 1e-11
# The share of the time limit for one search from a point that a proof has found.
_IMPROVING_SHARE = 0.1


# The rows of an atom's table given some atoms at a promising point, with NaN where it has none.
Hint = Callable[[int, Scope], np.ndarray]


class Inquiry:
    """The search for one part's two bounds: its problems, and the `best` witnesses so far.

    `exact` holds the true bounds, where they are known. A search for `any_member` ends with its
    first witness. One with an `earlier` inquiry on the same sentences continues from that one's.
    """

    best: Extremes

    def __init__(
        self,
        part: Part,
        algorithm: Algorithm,
        starts: int | None,
        seconds: float,
        earlier: "Inquiry | None" = None,
        *,
        any_member: bool = False,
    ) -> None:
        self.part, self.algorithm, self.starts, self.seconds = part, algorithm, starts, seconds
        self.any_member = any_member
        if earlier and (earlier.algorithm != algorithm or earlier.part[1:] != part[1:]):
            earlier = None
        self.plan: QueryPlan = earlier.plan if earlier else QueryPlan(part, algorithm)
        self._warm = earlier.leaders() if earlier else []
        self.results: list[Extremes] = []
        self.exact: tuple[float, float] | None = None
        self.used = 0.0

    @property
    def any_found(self) -> bool:
        return self.best[0].found or self.best[1].found

    @property
    def out_of_time(self) -> bool:
        return self.used >= RESTORING_SHARE * self.seconds

    def leaders(self) -> list[Extremes]:
        """The results that hold a best witness, if both bounds have one."""
        if not (self.best[0].found and self.best[1].found):
            return []
        return [pair for pair in self.results if pair[0] is self.best[0] or pair[1] is self.best[1]]

    def attains(self, sense: int) -> bool:
        """Whether the best witness for a bound is known to reach the true one."""
        exact = self.exact[sense] if self.exact else sense
        allowance = _ATTAINED * min(exact, 1 - exact) + _ROUNDING * exact
        return abs(self.best[sense].value - exact) <= allowance

    def exact_enclosure(self) -> tuple[float, float]:
        """The exact bounds, widened by more than their rounding errors."""
        assert self.exact
        return self.exact[0] * (1 - _ROUNDING), min(self.exact[1] * (1 + _ROUNDING), 1.0)

    def record(self, found: Extremes) -> None:
        if self.results:
            lower, upper = (
                new if new.merit(sense) > old.merit(sense) else old
                for sense, (old, new) in enumerate(zip(self.best, found, strict=True))
            )
            self.best = lower, upper
        else:
            self.best = found
        self.results.append(found)

    def job(self, problem: Problem, **settings: Any) -> Job:
        network, conditional = self.part.numbered.network, self.part.given is not None
        seconds = self.seconds - self.used
        return Job(problem, network, conditional, seconds, any_member=self.any_member, **settings)

    def jobs(self) -> Iterator[Job]:
        """The searches to make. Each depends on the results of those before it."""
        warm, self._warm = self._warm, []
        if self.any_member:
            yield self.job(self.plan.first, starts=1)
        elif not self.plan.first.constraints:
            yield from self._exactly(self.plan.first)
        for pair in warm if not self.exact else ():
            lower, upper = (WarmStart(each.optimum.rows, each.resume) for each in pair)
            yield self.job(pair[0].problem, warm=(lower, upper))
        if self._finished() or (warm and not (self.exact or self.starts) and self._reliable()):
            return

        yield from self._cold(self.plan.first)
        if not (self._reliable() or self._finished()) and (fallback := self.plan.fallback):
            if not fallback.constraints:
                yield from self._exactly(fallback)
            yield from self._cold(fallback)
        for rival in self.plan.rivals:
            yield from self._cold(rival)

    def improve(self, sense: int, hint: Hint) -> float:
        """Search from a point that a proof has found. Returns the best value for that bound."""
        problems = {id(pair[0].problem): pair[0].problem for pair in self.results}.values()
        jobs = []
        for problem in (problem for problem in problems if not problem.fields):
            ends = self.job(problem).intervals()
            rows = (ends.row_lower + ends.row_upper) / 2
            if self.best[sense].found and self.best[sense].problem is problem:
                rows = self.best[sense].optimum.rows[: len(rows)].copy()
            for atom in problem.first_row:
                place, hinted = problem.table_rows(atom), hint(atom, problem.tables[atom])
                rows[place] = np.where(np.isnan(hinted), rows[place], hinted)
            job = self.job(problem, starts=1, warm=(WarmStart(rows), WarmStart(rows)))
            jobs.append(job._replace(seconds=_IMPROVING_SHARE * self.seconds))
        for found, _ in run(jobs):
            self.record(found)
        return self.best[sense].value

    def _exactly(self, problem: Problem) -> Iterator[Job]:
        """With boxes alone, a polytree's bounds are known, and so are those of a single member."""
        ends = self.job(problem).intervals()
        if (ends.row_lower == ends.row_upper).all():
            yield self.job(problem, warm=(WarmStart(ends.row_lower),) * 2, optimal=True)
            self.exact = self.best[0].value, self.best[1].value
        elif exact := polytree.solve(self.part, problem, ends):
            self.exact = exact.bounds
            yield self.job(problem, warm=tuple(map(WarmStart, exact.rows)), optimal=True)

    def _cold(self, problem: Problem) -> Iterator[Job]:
        for first in range(0, self.starts or 1, _STARTS_AT_ONCE):
            # Boxes alone are quick, and only their search can tell that evidence is impossible.
            late = self.results and self.out_of_time and (problem.constraints or self.any_found)
            if late or self._finished():
                return
            starts = self.starts and min(self.starts - first, _STARTS_AT_ONCE)
            yield self.job(problem, starts=starts, first=first, to_beat=self._to_beat(problem))

    def _to_beat(self, problem: Problem) -> tuple[float, float]:
        if not self.results or problem is self.plan.first:
            return NO_SHARE, NO_SHARE
        lower, upper = self.best
        return (
            1 - lower.value if lower.converged else NO_SHARE,
            upper.value if upper.converged else NO_SHARE,
        )

    def _finished(self) -> bool:
        """Whether no further search could give anything better."""
        if not self.results:
            return False
        if self.any_member:
            return self.any_found
        return all(self.attains(sense) and self.best[sense].converged for sense in (0, 1))

    def _reliable(self) -> bool:
        """Whether the fallback has nothing to add."""
        first = self.plan.first
        if isinstance(first.circuit, Outline) and self.job(first).too_fine_for_float32():
            return False
        return all(extreme.converged and not _doubtful(extreme) for extreme in self.best)


def _doubtful(extreme: Extreme) -> bool:
    """Sequential LP keeps every condition possible. One that has become very rare at an optimum may
    do better still at probability 0, where its sentence says nothing.
    """
    small_problem = isinstance(extreme.problem.circuit, Outline)
    return small_problem and (extreme.mass < FAINT or extreme.rarest < VANISHING)


def search(inquiries: Sequence[Inquiry]) -> None:
    """Make every inquiry's searches, in passes that take the next one of each."""
    pending = [(inquiry, inquiry.jobs()) for inquiry in inquiries]
    while pending:
        drawn = [(inquiry, jobs, next(jobs, None)) for inquiry, jobs in pending]
        pending = [(inquiry, jobs) for inquiry, jobs, job in drawn if job]
        results = run([job for *_, job in drawn if job])
        for (inquiry, _), (found, seconds) in zip(pending, results, strict=True):
            inquiry.record(found)
            inquiry.used += seconds
