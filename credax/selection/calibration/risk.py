"""A review threshold with a guarantee: Learn then Test (Angelopoulos et al. 2021)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr

from credax.selection.decision import Decision

CONFIDENCE = 0.9
COVERAGES = np.linspace(0.5, 1, 51)


class Threshold(NamedTuple):
    """The lowest confidence to accept, or None if even the strictest test failed.

    The counts are held-back questions at that threshold, or at the one that failed.
    """

    min_confidence: float | None
    accepted: int
    wrong: int


def choose_threshold(
    fitted: Sequence[Decision], held_back: Sequence[Decision], right: Sequence[bool], risk: float
) -> Threshold:
    """Test ever lower thresholds on `held_back`, and stop at the first that fails.

    The sequence comes from the `fitted` questions, so it is fixed before the held-back ones are
    seen, and binomial tests in a fixed sequence need no correction for their number.
    """
    confidences = np.array([acceptable_at(decision) for decision in held_back])
    wrong = ~np.array(right, bool)
    passed = None
    for threshold in np.quantile([d.confidence for d in fitted], 1 - COVERAGES).round(6).tolist():
        accepted = confidences >= threshold
        found = Threshold(threshold, int(accepted.sum()), int(wrong[accepted].sum()))
        if bdtr(found.wrong, found.accepted, risk) > 1 - CONFIDENCE:
            return passed or found._replace(min_confidence=None)
        passed = found
    assert passed is not None
    return passed


def acceptable_at(decision: Decision) -> float:
    """The highest threshold that accepts a decision; none does if it has another reason."""
    return decision.confidence if set(decision.reasons) <= {"low_confidence"} else -math.inf


def labels_needed(failed: Threshold, risk: float) -> int | None:
    """About how many labels would pass the first test at the error rate seen; None if none would.

    Half of the labels are held back, and the first test accepts half of those.
    """
    rate = failed.wrong / max(failed.accepted, 1)
    sizes = np.unique(np.geomspace(1, 1e7, 2000).astype(int))
    sizes = sizes[sizes > failed.accepted]
    passing = sizes[bdtr(np.ceil(rate * sizes), sizes, risk) <= 1 - CONFIDENCE]
    return 4 * int(passing[0]) if rate < risk and len(passing) else None
