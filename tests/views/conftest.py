import warnings

import pytest

import credax
from tests.runs.fakes import sums
from tests.views.samples import odd_questions


@pytest.fixture(scope="session")
def odd_run(tmp_path_factory):
    """Three labelled sums, then the odd questions, which all go to review."""
    with warnings.catch_warnings(action="ignore", category=credax.CredaxWarning):
        return credax.run(
            sums(3, recorded=True) + odd_questions(),
            out=tmp_path_factory.mktemp("odd"),
            calibration=credax.Calibration.default(),
            min_confidence=0.35,
            progress=False,
        )


@pytest.fixture(scope="session")
def evaluation(odd_run):
    return credax.evaluate(odd_run)
