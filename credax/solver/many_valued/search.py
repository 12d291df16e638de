"""The host's search on tables: which starts each bound gets, and the solutions that they give.

It runs in NumPy and float64. Each network and evidence would be a new XLA program, which takes
far longer to compile than to run.
"""

from collections.abc import Sequence
from math import prod
from time import monotonic
from typing import NamedTuple

import numpy as np

from credax.solver import status
from credax.solver.inner.optimum import FAINTEST, SAME
from credax.solver.inner.searches.vertex import REDRAWN
from credax.solver.inner.starts import uniform
from credax.solver.inner.witness import ManyValuedWitness, WitnessTable
from credax.solver.many_valued import climb
from credax.solver.many_valued.climb import NO_MERIT, Climb
from credax.solver.many_valued.contraction import MAX_CELLS, too_wide
from credax.solver.many_valued.objective import Aims, Objective
from credax.solver.many_valued.tables import FREE, TableEntries
from credax.solver.queries import Query, Settings
from credax.solver.reasons import NEGLIGIBLE, Sensitivity
from credax.solver.result import Status
from credax.solver.solution import Solution

# A bound gets a second round if its starts disagree, and further ones while they improve it.
_STARTS_IN_ROUND, _ROUNDS = 32, 8
# A climb overlooks gains of about 1e-15, divided by the share of its mass that the evidence keeps.
_MASS_KEPT = 1e-9


def solve(objective: Objective, queries: Sequence[Query], settings: Settings) -> list[Solution]:
    """The solutions to queries that `objective` covers."""
    exact = _has_one_optimum(objective, queries[0])
    aims = objective.aims([asked.query for asked in queries])
    deadline = monotonic() + settings.time_limit * len(queries)
    best, late = _search(objective, aims, 1 if exact else settings.starts, deadline)
    return [
        _solution(asked, _Optima(objective, best.take([k, k + len(queries)])), exact, late)
        for k, asked in enumerate(queries)
    ]


def _has_one_optimum(objective: Objective, asked: Query) -> bool:
    """With one table left to choose, the probability is a ratio of linear functions, and a local
    optimum is the global one. A climb is sure to reach it if the evidence keeps some of its mass.
    """
    rows, used, ends = objective.rows, objective.used, objective.tables.ends
    imprecise = len(np.unique(rows.table[used[rows.imprecise(ends)[used]]]))
    if imprecise != 1 or asked.given is None:
        return imprecise <= 1
    _, slopes = objective.evidence(rows.centre(ends))
    least, most = (objective.evidence(rows.best(sign * slopes, ends))[0] for sign in (-1, 1))
    return least >= _MASS_KEPT * most


def _search(
    objective: Objective, aims: Aims, starts: int | None, deadline: float
) -> tuple[Climb, bool]:
    """Each aim's best climb, and whether the deadline cut the starts short."""
    rows, ends, count = objective.rows, objective.tables.ends, len(aims.sign)
    best = climb.begin(rows, ends, rows.centre(ends).repeat(count, 1))
    best = Climb(*map(np.copy, best))
    wanted, total = np.arange(count), starts or _STARTS_IN_ROUND * _ROUNDS
    for first in range(0, total, _STARTS_IN_ROUND):
        draws = np.arange(first, min(first + _STARTS_IN_ROUND, total))
        fresh = climb.drawn(rows, ends, draws)
        # In later rounds, every other start keeps most rows of the best point so far.
        redrawn = uniform(len(rows.row), ~draws, np)[rows.row] < REDRAWN
        kept = ~redrawn & (draws % 2 == 1) & (first > 0)
        leaders, before, worst = best.entries.copy(), best.merit.copy(), np.ones(count)
        # Draw by draw, so that every aim has had a start when the time is up.
        lanes = np.arange(len(draws) * len(wanted))
        for chunk in np.array_split(lanes, -(-len(lanes) // objective.lanes_at_once)):
            if (first or chunk[0] >= count) and monotonic() > deadline:
                return best, True
            draw, aim = chunk // len(wanted), wanted[chunk % len(wanted)]
            near = np.where(kept[:, draw], leaders[:, aim], fresh[:, draw])
            found = _climb(objective, aims.take(aim), climb.begin(rows, ends, near, draws[draw]))
            np.minimum.at(worst, aim, np.where(found.merit > NO_MERIT, found.merit, 1))
            _keep_best(best, found, aim)
        if not starts:
            # Relative to the bound, so that a rare event is searched as well as a likely one.
            rival = before if first else worst
            wanted = wanted[(best.merit - rival > SAME * np.abs(best.merit))[wanted]]
            if not len(wanted):
                break
    return best, False


def _climb(objective: Objective, aims: Aims, state: Climb) -> Climb:
    """Step until every lane has converged. Lanes that have are set aside."""
    ended, active = Climb(*map(np.empty_like, state)), np.arange(len(state.merit))
    for steps in range(1, climb.MAX_STEPS + 1):
        with np.errstate(over="ignore", invalid="ignore"):
            state = climb.step(objective, objective.tables.ends, aims, state)
        done = state.converged | (steps == climb.MAX_STEPS)
        if 3 * done.sum() >= len(done):
            for whole, part in zip(ended, state.take(done), strict=True):
                whole[..., active[done]] = part
            state, aims, active = state.take(~done), aims.take(~done), active[~done]
            if not len(active):
                break
    return ended


def _keep_best(best: Climb, found: Climb, aim: np.ndarray) -> None:
    """Put each aim's best lane into `best`, if it is better. The earlier start wins a tie."""
    ranked = np.argsort(-found.merit, kind="stable")
    winners = ranked[np.unique(aim[ranked], return_index=True)[1]]
    winners = winners[found.merit[winners] > best.merit[aim[winners]]]
    for whole, part in zip(best, found.take(winners), strict=True):
        whole[..., aim[winners]] = part


class _Optima(NamedTuple):
    """The best climbs for the lower and the upper bound of one query."""

    objective: Objective
    best: Climb

    def witness(self, sense: int) -> ManyValuedWitness:
        """A table that cannot move the query is at its centre."""
        tables, spans = self.objective.tables, self.objective.rows.spans
        shapes = {name: tables.shape(name) for name in tables.sizes}
        if sum(map(prod, shapes.values())) > MAX_CELLS:
            raise too_wide(max(map(len, shapes.values())) - 1)
        whole = TableEntries(tables, shapes)
        entries = whole.centre(tables.ends)[:, 0]
        for name, span in spans.items():
            entries[whole.spans[name]] = self.best.entries[span, sense]
        found = {
            name: WitnessTable(parents, entries[whole.spans[name]].reshape(shapes[name]))
            for name, parents in tables.network.parents.items()
        }
        low, high = (end[whole.sentence] for end in tables.ends)
        totals = np.bincount(whole.row, entries)[whole.row]
        violation = np.max([low - entries, entries - high, np.abs(totals - 1)])
        return ManyValuedWitness(found, float(violation))

    def sensitivities(self) -> list[Sensitivity]:
        rows, tables = self.objective.rows, self.objective.tables
        slopes = rows.slopes(self.best.gradient, tables.ends)
        steep = (np.abs(slopes) > NEGLIGIBLE) & (rows.sentence != FREE)[:, None]
        return [
            Sensitivity(
                sentence=tables.network.sentences[rows.sentence[entry]],
                bound="upper" if sense else "lower",
                end="upper" if slopes[entry, sense] > 0 else "lower",
                slope=float(slopes[entry, sense] * (1 if sense else -1)),
            )
            for entry, sense in np.argwhere(steep)
        ]


def _solution(asked: Query, optima: _Optima, exact: bool, late: bool) -> Solution:
    best = optima.best
    if (best.merit == NO_MERIT).any() or (best.mass < FAINTEST).any():
        return status.too_faint(asked) if optima.objective.possible() else status.impossible(asked)

    lower, upper = sorted(np.minimum(np.abs(best.merit), 1).tolist())
    converged = bool(best.converged.all())
    return asked.answered(
        lower,
        upper,
        (Status.CONVERGED if converged else Status.NOT_CONVERGED).value,
        message=status.why_short(late=late, converged=converged),
        lower_proved=(exact and converged) or lower == 0,
        upper_proved=(exact and converged) or upper == 1,
        _reasons=optima,
    )
