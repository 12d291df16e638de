"""A run learns from its own agents' agreement, and the same whichever way it gets there."""

import json
from dataclasses import replace

import numpy as np
import pytest

import credax
from credax.lm import Failure
from credax.runs import chain
from credax.runs.schedule import batches
from tests.runs.fakes import FakeAgent, calls_made, invoke, panel, sums, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")


def uneven(count):
    """The gold sorts last, so that only what is learnt can break a tie in its favour."""
    rng, chances = np.random.default_rng(0), {"poor": 0.4, "fair": 0.55, "good": 0.95}
    return [
        {
            "id": number,
            "question": f"Riddle {number}",
            "gold": 99,
            "candidates": {
                agent: f"The answer is {99 if rng.random() < chance else rng.integers(2, 99)}."
                for agent, chance in chances.items()
            },
        }
        for number in range(count)
    ]


def team(hook=None):
    agents = FakeAgent("a", error_rate=0.1, hook=hook), FakeAgent("b"), FakeAgent("c")
    return panel(*agents, scorers=())


def test_a_run_learns_whom_to_trust_says_so_and_can_be_told_not_to(tmp_path, monkeypatch, capsys):
    pool = write_lines(tmp_path / "pool.jsonl", uneven(100))
    _, out, _ = invoke(monkeypatch, capsys, "run", pool, "--out", tmp_path / "run")
    assert "agreement on 100 questions, without labels; most trusted: good, fair, poor" in out
    learnt = credax.open_run(tmp_path / "run").summary.accuracy
    _, out, _ = invoke(monkeypatch, capsys, "run", pool, "--out", tmp_path / "run", "--no-learn")
    assert "Learnt" not in out
    assert learnt > credax.open_run(tmp_path / "run").summary.accuracy + 0.1


def test_what_is_learnt_depends_on_no_batch_order_or_label(monkeypatch):
    monkeypatch.setattr(chain, "SURVEYED", 20)
    questions = uneven(40)
    run = credax.run(questions)
    assert 10 < run.summary.learnt_from < 30
    other = credax.run([question | {"gold": 2} for question in questions[::-1]], batch_size=7)
    assert list(other)[::-1] == list(run)
    assert credax.decide(questions[3], calibration=run.calibration) == run["3"]


def test_an_extended_run_ends_as_an_unbroken_one_and_then_rests(tmp_path, monkeypatch):
    unbroken = credax.run(sums(14), panel=team(), rounds=2)
    assert (unbroken.summary.learnt_from, unbroken.summary.new_calls) == (14, 14 * 3 * 2)
    credax.run(sums(11), panel=team(), rounds=2, out=tmp_path)
    extended = credax.run(sums(14), panel=team(), rounds=2, out=tmp_path, batch_size=4)
    assert (list(extended), extended.summary.new_calls) == (list(unbroken), 3 * 3 * 2)

    monkeypatch.setattr(batches, "decide_batch", None)
    monkeypatch.setattr(chain, "survey", None)
    assert list(credax.run(sums(14), panel=team(), rounds=2, out=tmp_path)) == list(unbroken)


def test_a_reply_that_comes_late_joins_the_survey(tmp_path):
    def down(kind, request):
        return Failure("no reply", transient=True) if "What is 1" in str(request) else None

    broken = team(down)
    first = credax.run(sums(12), panel=broken, out=tmp_path)
    assert (first.summary.failed, calls_made(broken)) == (3, 12 * 3)
    survey = first.calibration.survey
    mended = credax.run(sums(12), panel=team(), out=tmp_path)
    assert mended.calibration.survey != survey
    assert list(mended) == list(credax.run(sums(12), panel=team()))


def test_a_stopped_run_can_be_read_before_it_has_learnt(tmp_path):
    def stop(kind, request):
        if "What is 9 " in str(request):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        credax.run(sums(12), panel=team(stop), out=tmp_path, batch_size=4)
    partial = credax.open_run(tmp_path)
    assert (len(partial), partial.summary.learnt_from) == (8, 0)


def test_changed_scores_decide_a_folder_again(tmp_path):
    def scored(best):
        (question,) = uneven(1)
        replies = [{"agent": "m", "text": f"{n}", "score": n == best} for n in (1, 2)]
        return credax.run([question | {"candidates": replies}], out=tmp_path).decisions[0].answer

    assert (scored(1), scored(2)) == ("1", "2")


@pytest.mark.parametrize("preset", ["tiny", None])
def test_only_the_bundled_panel_gets_its_bundled_calibration(tmp_path, preset):
    credax.run(sums(1), panel=replace(team(), name="tiny", preset=preset), out=tmp_path)
    stored = json.loads((tmp_path / "run.json").read_text())["calibration"]
    assert ("scorer:smollm2-135m" in stored["candidate"]["judges"]) == bool(preset)
