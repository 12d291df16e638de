import gc
import json
import threading
from dataclasses import replace

import pytest

import credax
from credax.errors import CredaxError
from credax.lm import Failure, Reply
from credax.runs import chain
from tests.runs.fakes import FakeAgent, panel, read_lines, sums, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")


def test_decisions_are_written_in_input_order(tmp_path):
    pool = write_lines(tmp_path / "pool.jsonl", sums(5, recorded=True))
    run = credax.run(pool, out=tmp_path / "run", batch_size=2)
    lines = read_lines(tmp_path / "run" / "decisions.jsonl")
    assert [(line["id"], line["answer"]) for line in lines] == [
        (f"q{i}", str(i + 10)) for i in range(5)
    ]
    assert lines == [decision.to_json() for decision in run.decisions]
    assert all(0 < line["lower"] <= line["upper"] < 1 for line in lines)
    assert (run.summary.questions, run.summary.accuracy, run.summary.failed) == (5, 1.0, 0)


def test_gold_never_reaches_a_decision():
    questions = sums(3, recorded=True)
    misled = [question | {"gold": str(int(question["gold"]) + 1)} for question in questions]
    assert credax.run(misled).decisions == credax.run(questions).decisions


def test_a_run_without_a_folder_lasts_as_long_as_its_records():
    run = credax.run(question for question in sums(2, recorded=True))
    path, decisions = run.path, run.decisions
    del run
    gc.collect()
    assert decisions[-1].answer == "11"
    del decisions
    gc.collect()
    assert not path.exists()


def test_agents_selects_recorded_answers():
    run = credax.run(sums(2, recorded=True), agents=["cat"])
    assert [decision.answer for decision in run] == ["11", "12"]


def test_a_panel_scores_recorded_answers_and_writes_none():
    team = panel()
    run = credax.run(sums(2, recorded=True), panel=team)
    assert not team.agents["a"].asked
    assert [len(request.texts) for request in team.agents["a"].scored] == [3, 3]
    assert (run.summary.usage.scores, run.summary.usage.replies) == (12, 0)
    assert run["q0"].lower != credax.run(sums(2, recorded=True))["q0"].lower


def test_a_question_without_answers_goes_to_review_but_has_not_failed():
    run = credax.run([*sums(1, recorded=True), {"id": "bare", "question": "Why?"}])
    bare = run["bare"]
    assert (bare.answer, bare.lower, bare.upper, bare.confidence) == (None, 0, 0, 0)
    assert bare.review
    assert run.summary.failed == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give a panel"),
        ({"rounds": 2}, "rounds needs a panel"),
        ({"panel": panel(), "rounds": 0}, "rounds must be a whole number of at least 1"),
        ({"panel": panel(), "batch_size": 1.5}, "batch_size must be"),
        ({"panel": panel(), "temperature": -1}, "temperature must be"),
        ({"panel": panel(), "agents": ["a", "z"]}, "no agent 'z'"),
        ({"panel": replace(panel(), generators=())}, "no agent of the panel"),
        ({"panel": panel(), "beta": -1}, "beta must be"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(CredaxError, match=message):
        credax.run(sums(1), **arguments)


def test_a_bad_last_line_is_found_before_any_model_is_called(tmp_path):
    pool = write_lines(tmp_path / "pool.jsonl", sums(3))
    pool.write_text(pool.read_text() + '{"id": "q9", "question"\n')
    team = panel()
    with pytest.raises(CredaxError, match="line 4"):
        credax.run(pool, panel=team, batch_size=1)
    assert not team.agents["a"].asked


def test_a_failed_score_sends_only_its_question_to_review():
    def too_long(kind, request):
        return Failure("longer than the context") if "What is 1 " in str(request) else None

    run = credax.run(sums(3, recorded=True), panel=panel(FakeAgent("a", hook=too_long)))
    assert run["q1"].answer == "11"
    assert run["q1"].review
    assert run["q1"].reasons[-1] == "error: a could not score: longer than the context"
    assert run.summary.failed == 1
    assert run.case("q1").scores == {"a": [None] * 3}


@pytest.mark.parametrize("stage", ["build_graph", "decide"])
def test_a_fault_in_one_question_spoils_no_other_and_is_tried_again(stage, tmp_path, monkeypatch):
    real = getattr(chain, stage)

    def faulty(first, *rest, **named):
        if "What is 2 " in (first if isinstance(first, str) else str([c.question for c in first])):
            raise RuntimeError("out of memory")
        return real(first, *rest, **named)

    with monkeypatch.context() as patch:
        patch.setattr(chain, stage, faulty)
        run = credax.run(sums(4, recorded=True), out=tmp_path)
    assert [decision.answer for decision in run] == ["10", "11", None, "13"]
    assert run["q2"].reasons == ("error: RuntimeError: out of memory",)
    assert credax.run(sums(4, recorded=True), out=tmp_path)["q2"].answer == "12"


def test_claims_are_read_while_the_scorers_work(monkeypatch):
    # Each side waits for the other, which only work that overlaps gets past.
    meeting, real = threading.Barrier(2, timeout=30), chain.build_graph

    def build_graph(*arguments, **named):
        meeting.wait()
        return real(*arguments, **named)

    def score(kind, request):
        if "What is" in str(request):
            assert threading.current_thread() is threading.main_thread()
            meeting.wait()

    monkeypatch.setattr(chain, "build_graph", build_graph)
    run = credax.run(sums(3, recorded=True), panel=panel(FakeAgent("a", hook=score)))
    assert [decision.answer for decision in run] == ["10", "11", "12"]
    assert run.summary.failed == 0


def test_ctrl_c_does_not_wait_for_the_graph_that_is_being_built(monkeypatch):
    started, released, finished = (threading.Event() for _ in range(3))

    def build_graph(*arguments, **named):
        started.set()
        released.wait(30)
        finished.set()

    def score(kind, request):
        if "What is" in str(request):
            started.wait(30)
            raise KeyboardInterrupt

    monkeypatch.setattr(chain, "build_graph", build_graph)
    with pytest.raises(KeyboardInterrupt):
        credax.run(sums(1, recorded=True), panel=panel(FakeAgent("a", hook=score)))
    assert started.is_set() and not finished.is_set()
    released.set()


def test_a_reply_past_the_limits_fails_its_question_alone():
    def endless(kind, request):
        return Reply("9" * 3_000_000) if kind == "generate" and "is 0 " in str(request) else None

    team = panel(FakeAgent("a", hook=endless), FakeAgent("b"), scorers=())
    run = credax.run(sums(2), panel=team, rounds=2, early_stop=True)
    assert "the limit is" in run["q0"].reasons[-1]
    assert run["q1"].answer is not None
    assert [len(case.graph.readings) > 0 for case in run.cases()] == [False, True]


@pytest.mark.parametrize(
    "text",
    ["9^9^9^9", "7" * 1_000_000, "1 + 1 = 2. " * 20_000, "\u2028\0"],
    ids=["tower", "digits", "loop", "controls"],
)
def test_degenerate_text_does_not_upset_a_run(text):
    question = sums(1, recorded=True)[0]
    question["candidates"].append({"agent": "odd", "text": text})
    run = credax.run([question])
    assert run["q0"].answer == "10"
    assert run.questions[0].candidates[-1].text == text


def test_the_manifest_names_the_format_and_each_model(tmp_path):
    credax.run(sums(1), panel=panel(), out=tmp_path)
    manifest = json.loads((tmp_path / "run.json").read_text())
    assert (manifest["format"], manifest["version"]) == ("credax-run", 3)
    assert manifest["settings"]["models"]["a"] == {
        "model": "fake/a",
        "revision": "r1",
        "dtype": "float32",
    }
