"""When the augmented Lagrangian makes more starts. Arrays are by problem, start and bound."""

import numpy as np

from credax.solver.inner.optimum import CONVERGED, SAME
from credax.solver.inner.searches.attempts import Endings, merit

# Attempts made at first, once those disagree, and once the best optimum is still a rare find.
STAGES = 1, 3, 10
# A search that has only to better another problem's optimum makes all its attempts at once.
RIVAL_STAGES = (4,)

# Lanes that must reach the best optimum for it to count as common.
_COMMON = 3


def settled(lanes: Endings) -> np.ndarray:
    """Whether both bounds have a converged lane."""
    return (lanes.outcome == CONVERGED).any(1).all(1)


def doubtful(lanes: Endings, first: np.ndarray) -> np.ndarray:
    """Whether more starts are worth their cost, going by how many lanes found the best optimum.

    `first` marks the problems that have had one attempt.
    """
    merits = merit(lanes)
    best = merits.max(1)
    agreeing = np.abs(lanes.share - best[:, None]) < 3 * SAME
    # A first lane that converged elsewhere shows that there are several optima.
    unanimous = (agreeing | (merits < -SAME)).all(1)
    common = (agreeing.sum(1) >= _COMMON) & (unanimous | ~first[:, None])
    doubt = ~(common | (best > 1 - SAME)).all(1) | (first & ~settled(lanes))
    return np.where((best < -SAME).all(1), first, doubt)
