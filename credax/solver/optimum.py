"""What a local search ends with, whichever algorithm made it.

Every search maximises a *share*, `favoured / (favoured + opposed)`. For the upper bound it favours
the query, and for the lower bound the query's negation.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

# What a search has to offer: a local optimum, some other member of the network, or nothing.
CONVERGED, FEASIBLE, DROPPED = range(3)

# Shares closer than this count as the same optimum.
SAME = 1e-4
# Only a search that is stuck outside the constraints can hope for less than this share.
NO_SHARE = -0.5
# Below this mass of evidence, float32 loses the products that the gradient needs.
FAINT = 1e-19
# And below this one float64 loses digits of the bound itself.
FAINTEST = 1e-300


class LocalOptimum(NamedTuple):
    """`row_slopes` and `slopes` are derivatives of the share by the end of each row's and each
    constraint's interval that holds it back: positive for an upper end, negative for a lower.

    The two masses are corrected for what the residuals still give or withhold. Inside a search
    each field has a last axis of lanes, and in a batch leading axes for the problem and the bound.
    """

    rows: Float[Any, "rows ..."]
    row_slopes: Float[Any, "rows ..."]
    slopes: Float[Any, "constraints ..."]
    favoured: Any
    opposed: Any
    outcome: Any

    @property
    def mass(self) -> Any:
        return self.favoured + self.opposed

    @property
    def rank(self) -> Any:
        """Orders optima by their odds: -1 without a witness, and convergence wins a near tie."""
        xp, mass = self.outcome.__array_namespace__(), self.mass
        handicap = xp.where(self.outcome == CONVERGED, 0, SAME * mass)
        odds = xp.maximum(self.favoured - handicap, 0) / (self.opposed + handicap)
        return xp.where((self.outcome != DROPPED) & (mass > 0), odds, -1)

    @property
    def converged_share(self) -> Any:
        """The share that a later search has to beat."""
        share = self.favoured / self.mass
        return share.__array_namespace__().where(self.outcome == CONVERGED, share, NO_SHARE)

    @property
    def bounds(self) -> Float[Any, "queries 2"]:
        """The lower and the upper bound, from the optima for each of them in turn."""
        favoured, opposed = self.favoured.reshape(-1, 2), self.opposed.reshape(-1, 2)
        holds = favoured.__array_namespace__().where(np.array([False, True]), favoured, opposed)
        return holds / (favoured + opposed)

    def doubted(self, where: Any) -> "LocalOptimum":
        """Without the claim to have converged, `where` that cannot be trusted."""
        xp, claimed = self.outcome.__array_namespace__(), self.outcome == CONVERGED
        return self._replace(outcome=xp.where(where & claimed, FEASIBLE, self.outcome))

    def dropped(self, where: Any) -> "LocalOptimum":
        xp = self.outcome.__array_namespace__()
        return self._replace(outcome=xp.where(where, DROPPED, self.outcome))


def share_weights(favoured: Any, opposed: Any) -> tuple[Any, Any]:
    """The derivatives of the share by its two masses."""
    mass = favoured.__array_namespace__().where(favoured + opposed > 0, favoured + opposed, 1)
    return (opposed / mass) / mass, -(favoured / mass) / mass
