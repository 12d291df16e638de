import numpy as np
import pytest

from credax.solver.inner.optimum import CONVERGED, DROPPED
from credax.solver.inner.searches.attempts import Endings
from credax.solver.inner.searches.restarts import doubtful


def endings(lower, upper):
    """One problem, from the share that each start converged to, or None where it was dropped."""
    share = np.array([lower, upper], float).T[None]
    return Endings(share, np.where(np.isnan(share), DROPPED, CONVERGED))


@pytest.mark.parametrize(
    ("upper", "after_first", "later"),
    [
        ([0.7, 0.7, 0.7, 0.7], False, False),
        ([0.7, 0.7, 0.7, None], False, False),
        ([0.7, 0.7, 0.7, 0.5], True, False),
        ([0.7, 0.5, 0.5, 0.5], True, True),
        ([1.0, 0.5, 0.5, 0.5], False, False),
        ([None] * 4, True, True),
    ],
)
def test_more_starts_are_made_while_the_best_optimum_is_in_doubt(upper, after_first, later):
    lanes = endings([0.4] * 4, upper)
    assert doubtful(lanes, np.array([True])).tolist() == [after_first]
    assert doubtful(lanes, np.array([False])).tolist() == [later]


def test_a_problem_with_no_witness_gets_one_more_stage():
    lanes = endings([None] * 4, [None] * 4)
    assert doubtful(lanes, np.array([True])).all()
    assert not doubtful(lanes, np.array([False])).any()
