"""The vertex climb on many-valued tables: on the host for `bounds`, and in JAX for `compile`.

`bounds` runs it in NumPy and float64, since each network and evidence would be a new XLA program,
which takes far longer to compile than to run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from credax.solver.compiler.structure import source_ends
from credax.solver.compiler.variables import Allowed
from credax.solver.device.hardware import Stopwatch
from credax.solver.inner.envelope import Slopes
from credax.solver.inner.plan import VERTEX
from credax.solver.inner.solve import HURRY, Allowance, Effort, Request, solve
from credax.solver.many_valued.objective import Objective, Truths, region_of
from credax.solver.many_valued.region import Region, can_sum_to_one
from credax.solver.optimum import CONVERGED, FAINT, FAINTEST, NO_SHARE, LocalOptimum, bound_values
from credax.solver.result import (
    Bounds,
    Finding,
    ManyValuedWitness,
    Status,
    WitnessTable,
    are_intervals,
)

_EFFORT = Effort(least=32, most=128)


@dataclass(eq=False)
class Climb(Finding):
    """A query that the `objective` covers, and after `search` the `best` climb for each bound."""

    objective: Objective
    query: Allowed

    def adopt(self, best: LocalOptimum, is_global: bool) -> None:
        self.best = best
        self.converged = bool((best.outcome == CONVERGED).all())
        if (best.mass >= FAINTEST).all():
            lower, upper = sorted(bound_values(best.favoured, best.opposed).tolist())
            is_exact = is_global and self.converged
            self.bounds = lower, upper
            self.proved = is_exact or lower == 0, is_exact or upper == 1

    def has_support(self) -> bool:
        return self.objective.has_support()

    def witness(self, sense: int) -> ManyValuedWitness:
        """A table that cannot move the query is at its centre."""
        observed, network = self.objective.observed, self.objective.observed.network
        whole = region_of(observed, range(len(network.parents)))
        entries, tables = whole.centre[:, 0], {}
        for variable, span in self.objective.region.spans.items():
            entries[whole.spans[variable]] = self.best.rows[span, sense]
        for variable, (name, parents) in enumerate(network.parents.items()):
            shape = [observed.sizes[x] for x in observed.family(variable)]
            tables[name] = WitnessTable(parents, entries[whole.spans[variable]].reshape(shape))
        low, high = source_ends(network.lower, network.upper)[:, whole.source]
        totals = np.bincount(whole.row, entries)[whole.row]
        violation = np.max([low - entries, entries - high, np.abs(totals - 1)])
        return ManyValuedWitness(tables, float(violation))

    def slopes(self, sense: int) -> np.ndarray:
        count = len(self.objective.observed.network.sentences)
        return _slopes(self.objective.region, self.best.row_slopes, count).dense(sense, count)


def search(climbs: Sequence[Climb], starts: int | None, seconds: float) -> None:
    """Find the bounds of queries that share an objective."""
    objective = climbs[0].objective
    is_global = objective.has_one_optimum()
    at_once = max(objective.lanes_at_once // 2, 1)
    for chunk in (climbs[first : first + at_once] for first in range(0, len(climbs), at_once)):
        used = Stopwatch().allowance(seconds * len(chunk))
        best = _climb(objective, objective.region, chunk, 1 if is_global else starts, used)
        for number, climb in enumerate(chunk):
            own = LocalOptimum(*(array[..., 2 * number : 2 * number + 2] for array in best))
            climb.adopt(own, is_global)
            climb.late = used(0) >= HURRY


def traced_bounds(
    objective: Objective, climbs: Sequence[Climb], starts: int | None, _: Any, *stated: Array
) -> tuple[Bounds, Callable[[], Slopes]]:
    """The bounds for the `stated` lower and upper ends, as `differentiable` wants them."""
    (lower, upper), tables = stated, objective.observed.tables
    valid = are_intervals(lower, upper).all() & can_sum_to_one(tables, source_ends(lower, upper))
    ends = source_ends(jnp.where(valid, lower, 0), jnp.where(valid, upper, 1))
    region = Region(tables, objective.region.spans, ends)
    best = _climb(objective, region, climbs, starts)
    best = best.doubted(best.mass < (FAINT if lower.dtype == np.float32 else FAINTEST))
    values = bound_values(best.favoured.reshape(-1, 2), best.opposed.reshape(-1, 2))
    converged = best.outcome.reshape(-1, 2) == CONVERGED
    gradients = jnp.where(valid & (best.mass > 0), best.row_slopes, 0)
    found = Bounds.searched(values, converged, valid, Status.NO_FEASIBLE_POINT)
    return found, lambda: _slopes(region, gradients, len(lower))


class _Model(NamedTuple):
    """Each lane maximises the share of its query if `affirmed`, and else of its negation."""

    objective: Objective
    region: Region
    truths: Truths
    affirmed: Bool[np.ndarray, " lanes"]

    @property
    def lanes(self) -> int:
        return len(self.affirmed)

    def blank(self) -> None:
        return None

    def share(self, scratch: None, entries: Any) -> tuple:
        return scratch, *self.objective.share(entries, self.truths, self.affirmed)

    def only(self, lanes: np.ndarray) -> "_Model":
        truths = [truth[:, lanes] for truth in self.truths]
        return self._replace(truths=truths, affirmed=self.affirmed[lanes])


def _climb(
    objective: Objective,
    region: Region,
    climbs: Sequence[Climb],
    starts: int | None,
    used: Allowance = lambda steps: 0.0,
) -> LocalOptimum:
    """The best climb for the lower and the upper bound of each query in turn."""
    xp, bounds = region.centre.__array_namespace__(), 2 * len(climbs)
    effort = Effort(starts, starts) if starts else _EFFORT
    side_by_side = max(min(objective.lanes_at_once // bounds, effort.least), 1)
    lanes = np.arange(bounds * side_by_side)
    truths = objective.truths([climb.query for climb in climbs])
    model = _Model(objective, region, [t[:, lanes % bounds // 2] for t in truths], lanes % 2 == 1)
    to_beat = xp.full(bounds, NO_SHARE, region.centre.dtype)
    request = Request(region.centre.repeat(bounds, 1), to_beat[None][:0], effort, to_beat)
    return solve(VERTEX, model, request, used)[0]


def _slopes(region: Region, gradients: Float[Any, "entries bounds"], sentences: int) -> Slopes:
    """From the gradient of the share at the optimum for each bound."""
    stated = np.flatnonzero(region.source >= 0)
    queries = np.arange(gradients.shape[1] // 2)
    rising = region.slopes(gradients)[stated].reshape(-1, 2)
    sources = region.source[stated].repeat(len(queries))
    return Slopes.of_shares(np.tile(queries, len(stated)), sources, rising, sentences)
