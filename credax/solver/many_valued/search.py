"""The host's search on tables: which starts each bound gets, and the solutions that they give.

It runs in NumPy and float64. Each network and evidence would be a new XLA program, which takes
far longer to compile than to run.
"""

from collections.abc import Sequence
from math import prod
from time import monotonic
from typing import NamedTuple

import numpy as np

from credax.solver.inner.optimum import SAME
from credax.solver.inner.starts import uniform
from credax.solver.inner.witness import WitnessTable
from credax.solver.many_valued import climb
from credax.solver.many_valued.climb import NO_MERIT, Climb
from credax.solver.many_valued.contraction import MAX_CELLS, too_wide
from credax.solver.many_valued.objective import Aims, Objective
from credax.solver.many_valued.solution import ManyValuedSolution, ManyValuedWitness, answer
from credax.solver.many_valued.tables import FREE, Rows
from credax.solver.queries import Settings
from credax.solver.result import Status
from credax.solver.solution import Sensitivity
from credax.solver.status import Query

# A bound gets a second round if its starts disagree, and further ones while they improve it.
_STARTS_IN_ROUND, _ROUNDS = 32, 8
# In later rounds, every other start redraws only this share of the best point's rows.
_REDRAWN = 0.4
# Slopes below this are noise.
_NEGLIGIBLE = 1e-4
# Below this mass of evidence, products lose their digits.
_FAINTEST = 1e-300


def solve(
    objective: Objective, queries: Sequence[Query], settings: Settings
) -> list[ManyValuedSolution]:
    """The solutions to queries that `objective` covers."""
    rows, used = objective.rows, objective.used
    # With one table left to choose, the probability is a ratio of linear functions, and a local
    # optimum is the global one.
    imprecise = used[rows.imprecise(objective.tables.ends)[used]]
    exact = len(np.unique(rows.table[imprecise])) <= 1
    aims = objective.aims([asked.query for asked in queries])
    deadline = monotonic() + settings.time_limit * len(queries)
    best, late = _search(objective, aims, 1 if exact else settings.starts, deadline)
    return [
        _solution(asked, _Optima(objective, best.take([k, k + len(queries)])), exact, late)
        for k, asked in enumerate(queries)
    ]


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
        redrawn = uniform(len(rows.row), ~draws, np)[rows.row] < _REDRAWN
        kept = ~redrawn & (draws % 2 == 1) & (first > 0)
        leaders, before, worst = best.entries.copy(), best.merit.copy(), np.ones(count)
        # Draw by draw, so that every aim has had a start when the time is up.
        lanes = np.arange(len(draws) * len(wanted))
        for chunk in np.array_split(lanes, -(-len(lanes) // objective.lanes_at_once)):
            if (first or chunk[0] >= count) and monotonic() > deadline:
                return best, True
            draw, aim = chunk // len(wanted), wanted[chunk % len(wanted)]
            near = np.where(kept[:, draw], leaders[:, aim], fresh[:, draw])
            found = _climb(objective, aims.take(aim), climb.begin(rows, ends, near))
            np.minimum.at(worst, aim, found.merit)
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
        whole = Rows(tables, shapes)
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
        steep = (np.abs(slopes) > _NEGLIGIBLE) & (rows.sentence != FREE)[:, None]
        return [
            Sensitivity(
                sentence=tables.network.sentences[rows.sentence[entry]],
                bound="upper" if sense else "lower",
                end="upper" if slopes[entry, sense] > 0 else "lower",
                slope=float(slopes[entry, sense] * (1 if sense else -1)),
            )
            for entry, sense in np.argwhere(steep)
        ]


def _solution(asked: Query, optima: _Optima, exact: bool, late: bool) -> ManyValuedSolution:
    best = optima.best
    if (best.merit == NO_MERIT).any() or (best.mass < _FAINTEST).any():
        status = Status.NOT_CONVERGED
        message = "the evidence is less likely than floating point can hold, about 1e-300"
        if not optima.objective.possible():
            status = Status.IMPOSSIBLE_EVIDENCE
            message = (
                f"the evidence {asked.given} has probability 0 in every distribution of the network"
            )
        return answer(asked, np.nan, np.nan, status.value, message=message)

    lower, upper = sorted(np.minimum(np.abs(best.merit), 1).tolist())
    converged = bool(best.converged.all())
    note = None if converged else "the search stopped short of an optimum"
    note = "the time limit ended the search" if late else note
    return answer(
        asked,
        lower,
        upper,
        (Status.CONVERGED if converged else Status.NOT_CONVERGED).value,
        message=note and f"{note}, so the true range may be wider",
        lower_proved=(exact and converged) or lower == 0,
        upper_proved=(exact and converged) or upper == 1,
        _reasons=optima,
    )
