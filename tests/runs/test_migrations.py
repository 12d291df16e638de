"""What earlier releases stored. The fixtures were written by those releases."""

import json
import shutil
from pathlib import Path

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


DEBATE = {"rounds": 2, "early_stop": True}
OLD = {
    "run_v1": (sums(2), panel, {"rounds": 2}),
    "run_v2": (sums(2), panel, {"rounds": 2}),
    "debate_v1": (sums(4), three_debaters, DEBATE),
    "debate_v2": (sums(4), three_debaters, DEBATE),
    "recorded_v1": (with_scores(sums(3, recorded=True)), lambda: None, {}),
    "recorded_v2": (FIXTURES / "recorded_v2" / "questions.jsonl", lambda: None, {}),
    "fitted_v2": (
        FIXTURES / "fitted_v2" / "questions.jsonl",
        lambda: None,
        {"calibration": FIXTURES / "calibration_v2.json"},
    ),
}


def answers_of(decision):
    return {each.answer for each in decision.answers}


def lines_of(path):
    return list(map(json.loads, path.read_text().splitlines()))


@pytest.mark.parametrize("name", OLD)
def test_an_old_folder_opens_whole_and_unchanged_and_says_that_its_rules_are_older(name, tmp_path):
    folder = copy_of(name, tmp_path)
    before = {path: path.read_bytes() for path in folder.rglob("*.json*")}
    with pytest.warns(CredaxWarning, match="older rules for reading"):
        run = credax.open_run(folder)
    assert run.complete
    for decision, line in zip(run, lines_of(folder / "decisions.jsonl"), strict=True):
        now = decision.to_json()
        for answer, stored in zip(now.pop("answers"), line.pop("answers"), strict=True):
            assert answer == answer | stored
        assert now == now | line
    source = max(folder.glob("[cq]*.jsonl"), key=lambda path: path.name == "candidates.jsonl")
    assert [question.to_json() for question in run.questions] == lines_of(source)
    for case in run.cases():
        assert list(case.scores) == list(run.scorers)
        assert all(None not in scores for scores in case.scores.values())
    assert credax.evaluate(run).estimates.picks.questions == len(run)
    assert {path: path.read_bytes() for path in folder.rglob("*.json*")} == before


@pytest.mark.parametrize("name", OLD)
def test_an_old_folder_resumes_to_the_same_picks_without_a_call(tmp_path, name):
    questions, team, settings = OLD[name]
    folder, stored = copy_of(name, tmp_path), credax.open_run(FIXTURES / name)
    sure = [decision for decision in stored if decision.lower > 0.6]
    for _ in range(2):
        run = credax.run(questions, panel=team(), out=folder, **settings)
        assert list(map(answers_of, run)) == list(map(answers_of, stored))
        assert [run[each.id].answer for each in sure] == [each.answer for each in sure]
        assert [each.used for each in run] == [each.used for each in stored]
        assert run.summary.new_calls == 0
    assert json.loads((folder / "run.json").read_text())["version"] == 3


@pytest.mark.parametrize("name", OLD)
def test_an_old_folder_takes_labels_and_keeps_them_through_a_resume(tmp_path, name):
    questions, team, settings = OLD[name]
    run = credax.open_run(copy_of(name, tmp_path))
    assert run.label({"q1": "99"}, progress=False).corrected == 1
    labelled = list(run)
    run = credax.run(questions, panel=team(), out=run.path, **settings)
    assert run.final("q1") == ("99", "label") and run.summary.new_calls == 0
    assert [each.used for each in run] == [each.used for each in labelled]


@pytest.mark.parametrize(("name", "right"), [("recorded_v1", True), ("fitted_v2", False)])
def test_only_the_first_release_stored_a_lone_letter_as_a_capital(tmp_path, name, right):
    path = copy_of(name, tmp_path) / "questions.jsonl"
    lines = lines_of(path)
    lines[1]["gold"] = "I"
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    assert ("i" in credax.open_run(path.parent).question("q1").aliases) == right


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
