"""The vertex climb on many-valued tables: on the host for `bounds`, and in JAX for `compile`.

`bounds` runs it in NumPy and float64, since each network and evidence would be a new XLA program,
which takes far longer to compile than to run.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from credax.lcn import Formula
from credax.solver import status
from credax.solver.device.launch import Stopwatch, record
from credax.solver.inner.envelope import Slopes
from credax.solver.inner.plan import VERTEX
from credax.solver.inner.solve import HURRY, Allowance, Effort, Request, solve
from credax.solver.many_valued.contraction import MAX_CELLS, too_wide
from credax.solver.many_valued.objective import Aims, Objective
from credax.solver.many_valued.tables import FREE, SentenceEnds, TableEntries, TableRegion
from credax.solver.optimum import CONVERGED, DROPPED, FAINT, FAINTEST, NO_SHARE, LocalOptimum
from credax.solver.queries import Query, Settings
from credax.solver.reasons import ManyValuedWitness, WitnessTable
from credax.solver.result import Status, are_intervals, status_code
from credax.solver.solution import Solution

_EFFORT = Effort(least=32, most=128)
# A climb overlooks gains of about 1e-15, divided by the share of its mass that the evidence keeps.
_MASS_KEPT = 1e-9


class _Model(NamedTuple):
    """An objective with an aim in each lane."""

    objective: Objective
    region: TableRegion
    aims: Aims

    @property
    def lanes(self) -> int:
        return len(self.aims.affirmed)

    def blank(self) -> None:
        return None

    def share(self, scratch: None, entries: Any) -> tuple:
        return scratch, *self.objective.share(entries, self.aims)

    def only(self, lanes: np.ndarray) -> "_Model":
        return self._replace(aims=self.aims.take(lanes))


def _climb(
    objective: Objective,
    queries: Sequence[Formula],
    ends: SentenceEnds,
    starts: int | None,
    used: Allowance = lambda steps: 0.0,
) -> tuple[LocalOptimum, Any]:
    """The best climb for each query's lower bound and then each upper bound, and the steps."""
    xp, bounds = ends.lower.__array_namespace__(), 2 * len(queries)
    effort = Effort(starts, starts) if starts else _EFFORT
    side_by_side = max(min(objective.lanes_at_once // bounds, effort.least), 1)
    aims = objective.aims(queries, ends.lower.dtype).take(np.tile(np.arange(bounds), side_by_side))
    region = TableRegion(objective.rows, ends)
    to_beat = xp.full(bounds, NO_SHARE, ends.lower.dtype)
    request = Request(region.centre.repeat(bounds, 1), to_beat[None][:0], effort, to_beat)
    return solve(VERTEX, _Model(objective, region, aims), request, used)


def search(objective: Objective, queries: Sequence[Query], settings: Settings) -> list[Solution]:
    """The solutions to queries that `objective` covers."""
    exact, at_once = _has_one_optimum(objective, queries[0]), max(objective.lanes_at_once // 2, 1)
    solutions = []
    for chunk in (queries[first : first + at_once] for first in range(0, len(queries), at_once)):
        used = Stopwatch().allowance(settings.time_limit * len(chunk))
        formulas, starts = [asked.query for asked in chunk], 1 if exact else settings.starts
        best, steps = _climb(objective, formulas, objective.tables.ends, starts, used)
        record(VERTEX, best.rows, len(chunk), steps)
        for number, asked in enumerate(chunk):
            own = LocalOptimum(*(array[..., number :: len(chunk)] for array in best))
            solutions.append(_solution(asked, _Optima(objective, own), exact, used(0) >= HURRY))
    return solutions


def traced_bounds(
    objective: Objective, queries: list[Formula], starts: int | None, _: Any, *stated: Array
) -> tuple[tuple, Callable[[], Slopes]]:
    """The bounds and statuses for the two `stated` ends, as `differentiable` wants them."""
    lower, upper = stated
    valid = are_intervals(lower, upper).all()
    valid &= objective.tables.can_sum_to_one(SentenceEnds.of(lower, upper, jnp))
    ends = SentenceEnds.of(jnp.where(valid, lower, 0), jnp.where(valid, upper, 1), jnp)
    best, _steps = _climb(objective, queries, ends, starts)
    best = best.doubted(best.mass < (FAINT if lower.dtype == np.float32 else FAINTEST))

    found = valid & (best.outcome != DROPPED)
    low, high = jnp.where(found, _values(best), jnp.nan).reshape(2, -1)
    by_query = found.reshape(2, -1).T, (best.outcome == CONVERGED).reshape(2, -1).T
    code = status_code(valid, *by_query, Status.NO_FEASIBLE_POINT, jnp)

    slopes = partial(_slopes, objective, ends, jnp.where(found, best.row_slopes, 0))
    return (jnp.where(low > high, high, low), high, (code, None)), slopes


def _slopes(objective: Objective, ends: SentenceEnds, gradients: Any) -> Slopes:
    """From the gradient of the share at the optimum for each lower bound and each upper bound."""
    sentence, bounds = objective.rows.sentence, np.arange(gradients.shape[1])
    stated = np.flatnonzero(sentence != FREE)
    rising = TableRegion(objective.rows, ends).slopes(gradients)[stated]
    # A lower bound is one less the largest share of the query's negation.
    sign = np.where(bounds < len(bounds) // 2, -1, 1).astype(rising.dtype)
    return Slopes(
        bounds=np.tile(bounds, len(stated)),
        ends=(sentence[stated, None] + (len(ends.lower) - 2) * (rising > 0)).ravel(),
        slopes=(rising * sign).ravel(),
    )


def _values(best: LocalOptimum) -> Any:
    """The lower bounds and then the upper bounds."""
    is_upper = np.arange(len(best.mass)) >= len(best.mass) // 2
    return best.mass.__array_namespace__().where(is_upper, best.favoured, best.opposed) / best.mass


def _has_one_optimum(objective: Objective, asked: Query) -> bool:
    """With one table left to choose, the probability is a ratio of linear functions, and a local
    optimum is the global one. A climb is sure to reach it if the evidence keeps some of its mass.
    """
    region, used = TableRegion(objective.rows, objective.tables.ends), objective.used
    imprecise = len(np.unique(objective.rows.table[used[region.imprecise()[used]]]))
    if imprecise != 1 or asked.given is None:
        return imprecise <= 1
    _, slopes = objective.log_evidence(region.centre)
    least, most = (objective.log_evidence(region.furthest(sign * slopes))[0] for sign in (-1, 1))
    return bool(least >= np.log(_MASS_KEPT) + most)


class _Optima(NamedTuple):
    """The best climbs for the lower and the upper bound of one query."""

    objective: Objective
    best: LocalOptimum

    def witness(self, sense: int) -> ManyValuedWitness:
        """A table that cannot move the query is at its centre."""
        tables, spans = self.objective.tables, self.objective.rows.spans
        shapes = {name: tables.shape(name) for name in tables.sizes}
        if sum(map(prod, shapes.values())) > MAX_CELLS:
            raise too_wide(max(map(len, shapes.values())) - 1)
        whole = TableEntries(tables, shapes)
        entries = TableRegion(whole, tables.ends).centre[:, 0]
        for name, span in spans.items():
            entries[whole.spans[name]] = self.best.rows[span, sense]
        found = {
            name: WitnessTable(parents, entries[whole.spans[name]].reshape(shapes[name]))
            for name, parents in tables.network.parents.items()
        }
        low, high = (end[whole.sentence] for end in tables.ends)
        totals = np.bincount(whole.row, entries)[whole.row]
        violation = np.max([low - entries, entries - high, np.abs(totals - 1)])
        return ManyValuedWitness(found, float(violation))

    def slopes(self, sense: int) -> np.ndarray:
        ends, count = self.objective.tables.ends, len(self.objective.tables.network.sentences)
        bounds, by_end, slopes = _slopes(self.objective, ends, self.best.row_slopes)
        return np.bincount(by_end, slopes * (bounds == sense), 2 * count).reshape(2, -1)


def _solution(asked: Query, optima: _Optima, exact: bool, late: bool) -> Solution:
    best = optima.best
    if not (best.mass >= FAINTEST).all():
        return status.too_faint(asked) if optima.objective.possible() else status.impossible(asked)
    lower, upper = sorted(_values(best).tolist())
    converged = bool((best.outcome == CONVERGED).all())
    proved = (exact and converged) or lower == 0, (exact and converged) or upper == 1
    return status.attained(asked, (lower, upper), converged, proved, late, optima)
