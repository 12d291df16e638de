"""The search for networks whose sentences each bound one row of a table, Boolean or many-valued.

A conditional probability is a ratio of functions that are linear in each table, so its extremes
lie at vertices. The step is projected gradient of infinite length: every row goes to the vertex
that its gradient points at. If that is no better, only the most promising *unit* moves: a row or a
table, which cannot fail short of a local optimum.

The model needs `share`, for the two masses and the share's gradient, and a `region` like `Boxes`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from credax.solver.inner.solve import Search, Start, uniform
from credax.solver.optimum import CONVERGED, DROPPED, FEASIBLE, LocalOptimum

Rows = Float[Any, "entries lanes"]

# Once there is a best vertex, every other start redraws only this share of its rows. In a large
# network that keeps the parts that are right already, which a fresh draw would seldom all get.
_REDRAWN = 0.4


class _State(NamedTuple):
    """`trial` is the next point to evaluate. It is `cautious` if it moves a single unit."""

    found: LocalOptimum
    running: Bool[Any, " lanes"]
    trial: Rows
    cautious: Bool[Any, " lanes"]


@dataclass(frozen=True)
class VertexClimb(Search):
    max_steps: int = 10_000
    evaluations: int = 1
    precision: float = 0.0
    enough: int = 48

    def init(self, model: Any, start: Start) -> _State:
        xp, region, best = start.number.__array_namespace__(), model.region, start.best
        near_the_best = (start.number % 2 == 0) & (best.outcome != DROPPED)
        share = xp.where(start.number == 0, 0, xp.where(near_the_best, _REDRAWN, 1))
        redrawn = region.by_row(uniform(len(best.rows), ~start.number)) < share
        direction = uniform(len(best.rows), start.number).astype(best.rows.dtype) - 0.5
        drawn = xp.where(redrawn, region.furthest(direction), best.rows)
        trial = region.start_near(drawn, start.number)
        zero, no = xp.zeros_like(best.favoured), xp.zeros(len(start.number), bool)
        nowhere = best._replace(favoured=zero, opposed=zero).dropped(~no)
        return _State(found=nowhere, running=~no, trial=trial, cautious=no)

    def step(self, model: Any, scratch: Any, state: _State, hurry: Any) -> tuple[Any, _State]:
        xp, region, old = state.trial.__array_namespace__(), model.region, state.found
        scratch, favoured, opposed, gradient = model.share(scratch, state.trial)
        # Any point where the evidence has mass is better than none.
        odds_to_beat = xp.where(old.outcome == DROPPED, -1, old.favoured / old.opposed)
        better = favoured / opposed > odds_to_beat
        rows = xp.where(better, state.trial, old.rows)
        gradient = xp.where(better, gradient, old.row_slopes)
        favoured = xp.where(better, favoured, old.favoured)
        opposed = xp.where(better, opposed, old.opposed)

        target = region.furthest(gradient)
        gains = region.gains(gradient * (target - rows))
        largest, most_promising = _largest(gains, region.unit)
        moves = xp.where(better, gains > 0, region.unit == most_promising)

        mass = favoured + opposed
        rounding = 4 * xp.finfo(mass.dtype).eps * (favoured / mass) * (opposed / mass)
        converged = (largest <= rounding) | (state.cautious & ~better)
        outcome = xp.where(mass > 0, xp.where(converged, CONVERGED, FEASIBLE), DROPPED)
        found = LocalOptimum(rows, gradient, old.slopes, favoured, opposed, outcome.astype("int32"))
        return scratch, _State(
            found=found,
            running=outcome == FEASIBLE,
            trial=xp.where(moves, target, rows),
            cautious=~better,
        )


def _largest(gains: Rows, unit: np.ndarray) -> tuple[Any, Any]:
    """In each lane the largest gain, or 0, and the first unit that has it."""
    xp = gains.__array_namespace__()
    # Floats that are not negative sort like their bits, and XLA reduces integers much faster.
    keys = xp.where(gains > 0, gains, 0).view(f"int{8 * gains.itemsize}")
    largest = keys.max(0)
    return largest.view(gains.dtype), xp.where(keys == largest, unit, len(unit)).min(0)
