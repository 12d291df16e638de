"""What the first release stored and documented. The fixtures were written by that release."""

import importlib
import json
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import credax
from credax.errors import CredaxError, CredaxWarning
from credax.runs.stages.prompts import Prompts
from tests.runs.fakes import FakeAgent, calls_made, panel, sums

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")

FIXTURES = Path(__file__).parent / "fixtures"


def three_debaters():
    return panel(FakeAgent("a"), FakeAgent("b"), FakeAgent("c"), scorers=("a", "b"))


def with_scores(questions):
    """That release passed over a candidate's scores, so its folders lack them."""
    for question in questions:
        for position, candidate in enumerate(question["candidates"]):
            candidate["scores"] = {"rm": position}
    return questions


def copy_of(name, tmp_path):
    return shutil.copytree(FIXTURES / name, tmp_path / name)


def assert_same(decisions, stored):
    for now, then in zip(decisions, stored, strict=True):
        assert (now.id, now.answer, now.reasons) == (then.id, then.answer, then.reasons)
        assert [each.answer for each in now.answers] == [each.answer for each in then.answers]
        bounds = [[each[1:] for each in decision.answers] for decision in (now, then)]
        np.testing.assert_allclose(*bounds, atol=2e-6)


def test_an_old_folder_opens_whole_and_says_that_its_rules_are_older():
    with pytest.warns(CredaxWarning, match="older rules for reading"):
        run = credax.open_run(FIXTURES / "run_v1")
    assert [(decision.answer, decision.used) for decision in run] == [("10", 4), ("11", 4)]
    assert (run.complete, run.summary.usage.replies, run.summary.accuracy) == (True, 8, 1.0)
    stored = json.loads((FIXTURES / "run_v1" / "run.json").read_text())
    assert run.calibration.to_json() == stored["calibration"]
    for case in run.cases():
        assert [len(scores) for scores in case.scores.values()] == [4, 4]
        assert None not in case.scores["a"] + case.scores["b"]


@pytest.mark.parametrize(
    ("name", "questions", "team", "settings"),
    [
        ("run_v1", sums(2), panel, {"rounds": 2}),
        ("debate_v1", sums(4), three_debaters, {"rounds": 2, "early_stop": True}),
        ("recorded_v1", with_scores(sums(3, recorded=True)), lambda: None, {}),
    ],
)
def test_an_old_folder_resumes_to_the_same_decisions_without_a_call(
    tmp_path, name, questions, team, settings
):
    folder, stored = copy_of(name, tmp_path), credax.open_run(FIXTURES / name)
    for _ in range(2):
        run = credax.run(questions, panel=team(), out=folder, **settings)
        assert_same(run, stored)
        assert run.summary.new_calls == 0


def test_an_old_folder_moves_to_the_new_calibration_when_asked(tmp_path):
    team = panel()
    run = credax.run(sums(2), panel=team, rounds=2, out=copy_of("run_v1", tmp_path), learn=True)
    assert run.calibration == credax.Calibration.default()
    assert calls_made(team) == 0


def test_a_folder_resumes_with_the_prompts_that_it_recorded(tmp_path):
    old = {"question": "Once we asked: {question}"}
    credax.run(sums(1), panel=panel(), prompts=old, out=tmp_path)
    team = panel()
    credax.run(sums(2), panel=team, out=tmp_path)
    (request,) = team.agents["a"].asked
    assert request.messages[0]["content"] == "Once we asked: What is 1 + 10?"
    with pytest.raises(CredaxError, match=r"prompts\.question"):
        credax.run(sums(2), panel=team, prompts={"question": Prompts.question}, out=tmp_path)


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("credax.hanabi", "Chooser Gate Mind play scenarios try_scenarios"),
        ("credax.lm", "Request Sampling ScoreRequest load_panel"),
        ("credax.selection.gate", "Dilemma Gate Option"),
        (
            "credax.views",
            "plot_answers plot_beta plot_fit plot_graph plot_risk to_html write_report",
        ),
    ],
)
def test_the_documented_modules_keep_their_names(module, names):
    imported = importlib.import_module(module)
    assert all(callable(getattr(imported, name)) for name in names.split())


def test_a_program_that_uses_every_public_name_still_runs(tmp_path):
    text = "rain: 0.2 <= P(R) <= 0.3\nwet: 0.8 <= P(W | R) <= 0.9\n0.1 <= P(W | !R) <= 0.2"
    (tmp_path / "rain.lcn").write_text(text)
    network = credax.load(tmp_path / "rain.lcn")
    assert isinstance(network, credax.Network) and network.atoms == credax.parse(text).atoms
    found = credax.bounds(network, "R", given="W")
    assert isinstance(found, credax.Bounds)
    assert found.status == "converged" == credax.Status.CONVERGED
    assert found.midpoint - found.width / 2 == pytest.approx(0.5, abs=1e-4)
    assert credax.bounds_many([(network, "R", None)]).upper[0] == pytest.approx(0.3, abs=1e-4)
    wet = credax.compile(network, "W")
    slopes = jax.grad(lambda upper: wet(network.lower, upper).upper)(network.upper)
    assert slopes[0] == pytest.approx(0.7, abs=1e-3)
    assert credax.extract_answer("So it is (B).", ["ice", "steam"]) == "B"

    credax.fit(sums(24, recorded=True), seed=0).save(tmp_path / "calibration.json")
    calibration = credax.Calibration.load(tmp_path / "calibration.json")
    credax.run(sums(3, recorded=True), calibration=calibration, out=tmp_path / "run", beta=0.1)
    run = credax.open_run(tmp_path / "run")
    assert isinstance(run, credax.Run) and isinstance(run["q0"], credax.Decision)
    assert [answer for answer, _, _ in run["q0"].answers] == ["10", "11"]
    assert credax.evaluate(run).overall.methods["credax"].accuracy == 1

    bounds = credax.compile_run(run)
    right = bounds.answers.index(("q0", "10"))
    gradient = jax.grad(lambda c: bounds(c).lower[right])(calibration)
    assert gradient.reliability["ann"] > 0 > gradient.reliability["cat"]
    assert issubclass(credax.CredaxError, ValueError) and issubclass(credax.CredaxWarning, Warning)
