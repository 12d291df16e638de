import numpy as np
import pytest

from credax.selection import Decision
from credax.selection.calibration.risk import Threshold, choose_threshold, labels_needed


def decisions(confidences, reasons=()):
    return [Decision("q", "1", c, c, c, False, reasons, "exact", "converged") for c in confidences]


def test_the_promise_is_kept_nine_times_in_ten_and_is_not_idle():
    # A pick of confidence c is wrong with chance 0.16 (1 - c), so above t the risk is 0.08 (1 - t).
    rng, risks = np.random.default_rng(0), []
    fitted = decisions(rng.random(500))
    for _ in range(200):
        confidences = rng.random(1500)
        right = rng.random(1500) > 0.16 * (1 - confidences)
        found = choose_threshold(fitted, decisions(confidences), right, risk=0.06).min_confidence
        risks.append(0 if found is None else 0.08 * (1 - found))
    assert np.mean(np.array(risks) <= 0.06) >= 0.86
    assert np.median(risks) > 0.045


def test_questions_flagged_for_another_reason_count_for_nothing():
    flagged = decisions([0.9] * 200, reasons=("wide_interval",))
    assert choose_threshold(decisions([0.5]), flagged, [True] * 200, 0.05) == (None, 0, 0)


def test_the_labels_needed_follow_the_binomial_test():
    # 0.95 ** 45 is the first power below 0.1.
    assert labels_needed(Threshold(None, 10, 0), 0.05) == 4 * 45
    assert labels_needed(Threshold(None, 100, 3), 0.05) == pytest.approx(900, rel=0.3)
    assert labels_needed(Threshold(None, 100, 6), 0.05) is None
