"""What a local search ends with, whichever algorithm made it.

Every search maximises a *share*, `favoured / (favoured + opposed)`. For the upper bound it favours
the query, and for the lower bound the query's negation.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

# What became of a search. FEASIBLE ran out of steps, and DROPPED has no witness to offer.
RUNNING, CONVERGED, FEASIBLE, DROPPED = range(4)

# Shares closer than this count as the same optimum.
SAME = 1e-4
# Only a search that is stuck outside the constraints can hope for less than this share.
NO_SHARE = -0.5
# Below this mass of evidence, float32 loses the products that the gradient needs.
FAINT = 1e-19
# And below this one float64 loses digits of the bound itself.
FAINTEST = 1e-300

# A search has converged when its largest residual, and the share still to be gained to first
# order, are below these.
VIOLATION, GAP = 2e-6, 5e-5


class LocalOptimum(NamedTuple):
    """`row_slopes` and `slopes` are derivatives of the share by the end of each row's and each
    constraint's interval that holds it back: positive for an upper end, negative for a lower.

    The two masses are corrected for what the residuals still give or withhold. Searches that run
    side by side add a last axis to every field.
    """

    rows: Float[Any, "rows ..."]
    row_slopes: Float[Any, "rows ..."]
    slopes: Float[Any, "constraints ..."]
    favoured: Any
    opposed: Any
    outcome: Any
    steps: Any

    @property
    def mass(self) -> Any:
        return self.favoured + self.opposed

    def converged_share(self, xp: Any = np) -> Any:
        return xp.where(self.outcome == CONVERGED, self.favoured / self.mass, NO_SHARE)

    def trusted(self, has_float64: bool, xp: Any = np) -> "LocalOptimum":
        """Without the claim to have converged where the evidence is too faint for the precision."""
        if has_float64 and self.favoured.dtype == np.float64:
            return self
        doubtful = (self.outcome == CONVERGED) & (self.mass < FAINT)
        return self._replace(outcome=xp.where(doubtful, FEASIBLE, self.outcome))

    def rank(self, xp: Any = np) -> Any:
        """Orders searches by their odds: -1 without a witness, and convergence wins a near tie."""
        handicap = xp.where(self.outcome == CONVERGED, 0, SAME * self.mass)
        odds = xp.maximum(self.favoured - handicap, 0) / (self.opposed + handicap)
        return xp.where((self.outcome != DROPPED) & (self.mass > 0), odds, -1)


class Residuals(NamedTuple):
    """How far each constraint is under its lower and over its upper end, and 1 / each scale."""

    under: Any
    over: Any
    under_scale: Any
    over_scale: Any


def residuals(fails: Any, holds: Any, mass: Any, lower: Any, upper: Any) -> Residuals:
    """A sentence l <= holds / (fails + holds) <= u in linear form, as two residuals

        (l·fails − (1 − l)·holds) / scale <= 0        ((1 − u)·holds − u·fails) / scale <= 0

    whose scale is the sum of the two terms and the `mass` of the evidence. It is never the mass of
    the condition alone, which may go to zero, and shrinking the evidence cannot hide a violation.
    """
    asked, given = lower * fails, (1 - lower) * holds
    taken, allowed = (1 - upper) * holds, upper * fails
    scales = 1 / (asked + given + mass), 1 / (taken + allowed + mass)
    return Residuals((asked - given) * scales[0], (taken - allowed) * scales[1], *scales)
