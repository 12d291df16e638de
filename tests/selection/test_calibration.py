import json
from dataclasses import replace
from pathlib import Path

import pytest

import credax
from credax import Calibration, CredaxError
from tests.selection.planted import planted

FIXTURES = Path(__file__).parents[1] / "runs" / "fixtures"
INITIAL = Calibration.default().to_json()


def test_a_saved_calibration_loads_as_it_was(tmp_path):
    calibration = planted([1.25, 0.0], bias=-0.5, beta=0.3)
    calibration.save(tmp_path / "new" / "calibration.json")
    loaded = Calibration.load(tmp_path / "new" / "calibration.json")
    assert loaded.to_json() == calibration.to_json()
    assert (loaded.beta, loaded.candidate.slopes["scorer:judge0"]) == (0.3, 1.25)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"version": 4}, "version 4.*upgrade"),
        ({"format": "other"}, "not a credax calibration"),
        ({"beta": -1}, "beta must be at least 0"),
        ({"beta": float("nan")}, "beta must be a finite"),
        ({"strengths": {"leak": 0.1}}, "strengths must be"),
        ({"betta": 1}, "betta"),
        ({"repeat": 1.5}, "repeat must be at most 1"),
        ({"survey": {"skills": {"a": float("inf")}}}, "survey.skills.a must be a finite"),
        ({"survey": {"scales": {"a": {"scores": "2 1", "ranks": "0 1"}}}}, "scores must rise"),
        (
            {"survey": {"habits": [{"classes": ["a", "b"], "shares": "1", "confusions": {}}]}},
            "habits",
        ),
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


def test_a_file_of_version_1_keeps_its_settings_and_trust_and_loses_its_risk_aloud():
    with pytest.warns(credax.CredaxWarning, match="5.0% risk is withdrawn"):
        calibration = Calibration.load(FIXTURES / "calibration_v1.json")
    assert (calibration.beta, calibration.reliability) == (0.3, {"ada": 0.4, "bo": -0.25})
    assert (calibration.review.min_confidence, calibration.review.risk) == (0.71, None)
    assert calibration.has_seen("What is 2 + 2?")
    assert credax.decide("Which?", {"bo": "1", "ada": "2"}, calibration).answer == "2"
    assert Calibration.from_json(calibration.to_json()) == calibration


def test_a_fitted_file_of_version_2_decides_as_it_did():
    calibration, stored = Calibration.load(FIXTURES / "calibration_v2.json"), FIXTURES / "fitted_v2"
    questions, before = (
        list(map(json.loads, (stored / name).read_text().splitlines()))
        for name in ("questions.jsonl", "decisions.jsonl")
    )
    calibration = Calibration.from_json(calibration.to_json())
    for now, then in zip(credax.decide(questions, calibration=calibration), before, strict=True):
        assert (now.answer, now.review) == (then["answer"], then["review"])
        # Its sums contradict each other, which the claim graph now reads in both directions.
        alike = 0.05 if "+" in questions[int(now.id[1:])]["question"] else 1e-4
        assert (now.lower, now.upper) == pytest.approx((then["lower"], then["upper"]), abs=alike)


def test_a_risk_holds_through_a_file_and_is_withdrawn_when_a_number_changes():
    tested = Calibration.load(FIXTURES / "calibration_risk_v2.json")
    assert Calibration.from_json(tested.to_json()).review.risk == 0.2
    with pytest.warns(credax.CredaxWarning, match="risk is withdrawn"):
        assert replace(tested, repeat=0.9).to_json()["review"]["risk"] is None


def test_a_change_to_the_default_calibration_stays_with_its_caller():
    Calibration.default().reliability["ada"] = 3.0
    assert Calibration.default().reliability == {}
