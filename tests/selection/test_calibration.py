import json
from pathlib import Path

import pytest

import credax
from credax import Calibration, CredaxError
from tests.selection.planted import planted

VERSION_1 = Path(__file__).parents[1] / "runs" / "fixtures" / "calibration_v1.json"
INITIAL = Calibration.initial().to_json()


def test_a_saved_calibration_loads_as_it_was(tmp_path):
    calibration = planted([1.25, 0.0], bias=-0.5, beta=0.3)
    calibration.save(tmp_path / "new" / "calibration.json")
    loaded = Calibration.load(tmp_path / "new" / "calibration.json")
    assert loaded.to_json() == calibration.to_json()
    assert (loaded.beta, loaded.candidate.slopes["scorer:judge0"]) == (0.3, 1.25)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 3}, "version 3.*upgrade"),
        ({"format": "other"}, "not a credax calibration"),
        ({"beta": -1}, "beta must be at least 0"),
        ({"beta": float("nan")}, "beta must be a finite"),
        ({"strengths": {"leak": 0.1}}, "strengths must be"),
        ({"betta": 1}, "betta"),
        ({"repeat": 0.5}, "none, repeat and doubt must all be given"),
        ({"claim": INITIAL["claim"] | {"weights": {"finale_step": 1}}}, "no feature 'finale_step'"),
        ({"doubt": {"names": ["a", "b"], "covariance": ["1", "2"]}}, "doubt: the n-th row"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, change, message):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps(INITIAL | change))
    with pytest.raises(CredaxError, match=f"bad.json.*{message}"):
        Calibration.load(path)


@pytest.mark.parametrize("content", [None, b"", b"{", b"\xff\x00\x01", b"[" * 100_000])
def test_a_missing_or_damaged_file_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(CredaxError, match=r"bad\.json"):
        Calibration.load(tmp_path / "bad.json")


def test_a_file_of_format_version_1_opens_whole():
    calibration = Calibration.load(VERSION_1)
    assert (calibration.beta, calibration.reliability) == (0.3, {"ada": 0.4, "bo": -0.25})
    assert (calibration.review.min_confidence, calibration.review.risk) == (0.71, 0.05)
    assert calibration.has_seen("What is 2 + 2?")
    assert calibration.to_json() == json.loads(VERSION_1.read_text())


def test_a_stored_calibration_is_unmoved_by_features_that_it_lacks():
    replies = {
        "a": "We get 3 * 4 = 12. The answer is (B).",
        "b": "We get 3 + 4 + 6 = 13. The answer is (C).",
        "c": "The answer is (A).",
    }
    question = {"question": "What is 3 * 4?", "choices": ["7", "12", "15"], "candidates": replies}
    with pytest.warns(credax.CredaxWarning, match="has not seen"):
        (decision,) = credax.run([question], calibration=VERSION_1).decisions
    lower = [answer.lower for answer in decision.answers]
    assert lower == pytest.approx([0.357837, 0.201015, 0.045666], abs=1e-5)
