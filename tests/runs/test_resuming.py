import json
import shutil
from dataclasses import replace

import pytest

import credax
from credax.errors import CredaxError, CredaxWarning
from credax.lm import Failure
from credax.runs.schedule import batches
from tests.runs.fakes import FakeAgent, calls_made, panel, sums

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.json*")}


@pytest.fixture
def folder(tmp_path):
    return credax.run(sums(4), panel=panel(), rounds=2, out=tmp_path / "run").path


def test_the_same_call_repeats_no_call_and_no_solve(folder, monkeypatch):
    before = (folder / "decisions.jsonl").read_bytes()
    monkeypatch.setattr(batches, "decide_batch", None)
    run = credax.run(sums(4), panel=panel(), rounds=2, out=folder, batch_size=3)
    assert (folder / "decisions.jsonl").read_bytes() == before
    assert (run.summary.new_calls, run.summary.usage.replies) == (0, 16)


def test_a_new_beta_or_calibration_reuses_the_scores(folder):
    team = panel()
    run = credax.run(sums(4), panel=team, rounds=2, out=folder, beta=2.0)
    for decision in run:
        width = decision.upper - decision.lower
        assert width > 0
        assert decision.confidence == pytest.approx(decision.lower - 1.5 * width, abs=1e-5)
    assert credax.open_run(folder).options.beta == 2.0

    calibration = replace(run.calibration, beta=0.5)
    run = credax.run(sums(4), panel=team, rounds=2, out=folder, calibration=calibration)
    assert [d.confidence for d in run] == pytest.approx([d.lower for d in run], abs=1e-5)
    assert float(credax.open_run(folder).calibration.beta) == 0.5
    assert calls_made(team) == 0


@pytest.mark.parametrize("zeros", [(0, 0.0), (0.0, 0)])
def test_a_whole_temperature_is_one_setting_however_it_is_typed(tmp_path, zeros):
    credax.run(sums(1), panel=panel(), out=tmp_path, temperature=zeros[0])
    again = credax.run(sums(1), panel=panel(), out=tmp_path, temperature=zeros[1], beta=0.1)
    assert again.summary.new_calls == 0


def test_a_higher_limit_extends_the_run(folder):
    before, team = list(credax.open_run(folder).questions), panel()
    run = credax.run(sums(9), limit=6, panel=team, rounds=2, out=folder)
    assert (len(run), run.questions[:4]) == (6, before)
    assert len(team.agents["a"].asked) == 2 * 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rounds": 3}, "debate.rounds was 2, and is now 3"),
        ({"seed": 1}, "debate.seed was 0"),
        ({"temperature": 0.1}, "temperature was 0.7"),
        ({"prompts": {"system": "Be brief."}}, "prompts.system"),
        ({"panel": panel(FakeAgent("a", revision="r2"), FakeAgent("b"))}, "models.a.revision"),
        ({"panel": panel(FakeAgent("a"), FakeAgent("b", dtype="bfloat16"))}, "models.b.dtype"),
        ({"panel": panel(scorers=("a",))}, "scorers was"),
        ({"limit": 2}, "it has 4 questions, and this input only 2"),
        ({"questions": sums(4)[::-1]}, "question 1 .* differs in its id and question"),
        ({"questions": sums(4, recorded=True)}, "differs in its candidates"),
    ],
)
def test_other_input_or_settings_are_refused_and_change_nothing(folder, change, message):
    before = contents(folder)
    arguments = {"questions": sums(4), "panel": panel(), "rounds": 2} | change
    with pytest.raises(CredaxError, match=message):
        credax.run(out=folder, **arguments)
    assert contents(folder) == before


def test_a_corrected_gold_answer_is_taken_over(folder):
    questions, team = sums(4), panel()
    questions[1]["gold"] = "99"
    with pytest.warns(CredaxWarning, match="gold answer or group of 1 question"):
        run = credax.run(questions, panel=team, rounds=2, out=folder)
    assert [question.gold for question in run.questions] == ["10", "99", "12", "13"]
    assert calls_made(team) == 0


def test_a_second_writer_is_refused(tmp_path):
    refusals = []

    def second_writer(kind, request):
        with pytest.raises(CredaxError, match="another credax run is writing") as refusal:
            credax.run(sums(1), panel=panel(), out=tmp_path)
        refusals.append(refusal)

    run = credax.run(sums(1), panel=panel(FakeAgent("a", hook=second_writer)), out=tmp_path)
    assert refusals
    assert run.summary.failed == 0


def test_a_folder_without_finished_work_is_not_locked(tmp_path):
    def gated(kind, request):
        raise CredaxError("the model is gated")

    with pytest.raises(CredaxError, match="gated"):
        credax.run(sums(2), panel=panel(FakeAgent("gated", hook=gated)), out=tmp_path)
    assert credax.run(sums(1), panel=panel(), out=tmp_path).complete


def test_files_of_the_user_are_never_overwritten(tmp_path):
    mine = tmp_path / "questions.jsonl"
    mine.write_text(text := json.dumps(sums(1, recorded=True)[0], indent=None))
    with pytest.raises(CredaxError, match=r"would overwrite its questions\.jsonl"):
        credax.run(mine, out=tmp_path)
    with pytest.raises(CredaxError, match="is a file"):
        credax.run(mine, out=mine)
    assert mine.read_text() == text


@pytest.mark.parametrize("transient", [True, False])
def test_only_a_transient_failure_is_tried_again(tmp_path, transient):
    def down(kind, request):
        return Failure("no reply", transient) if "What is 1 " in str(request) else None

    broken = panel(FakeAgent("a", hook=down), FakeAgent("b"), scorers=())
    first = credax.run(sums(3), panel=broken, rounds=2, out=tmp_path)
    assert first["q1"].reasons[-1] == "error: a gave no answer in round 0: no reply"
    team = panel(scorers=())
    second = credax.run(sums(3), panel=team, rounds=2, out=tmp_path)
    assert second.summary.failed == (0 if transient else 1)
    # The missing reply, and the second round that had to wait for it.
    assert calls_made(team) == (3 if transient else 0)
    if transient:
        assert second.questions == credax.run(sums(3), panel=panel(scorers=()), rounds=2).questions


def test_a_damaged_journal_line_costs_only_that_call(folder):
    before, team = list(credax.open_run(folder).questions), panel()
    path = folder / "journal" / "00000" / "0.jsonl"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([lines[0][:60] + b"\0" * 50 + b"\n", *lines[1:]]))
    assert credax.run(sums(4), panel=team, rounds=2, out=folder, beta=0.1).questions == before
    assert calls_made(team) == 1


def test_an_edited_decisions_file_is_restored(folder):
    path = folder / "decisions.jsonl"
    before = path.read_bytes()
    path.write_bytes(before + b'{"id": "stray"}\n')
    credax.run(sums(4), panel=panel(), rounds=2, out=folder)
    assert path.read_bytes() == before
    path.write_bytes(before.replace(b'"q1"', b"q1"))
    with pytest.raises(CredaxError, match=r"decisions\.jsonl, line 2"):
        list(credax.open_run(folder))
    credax.run(sums(4), panel=panel(), rounds=2, out=folder)
    assert path.read_bytes() == before


def test_a_run_across_journal_blocks_finds_all_its_calls(tmp_path, monkeypatch):
    monkeypatch.setattr("credax.runs.store.journal.BLOCK", 3)
    monkeypatch.setattr("credax.runs.result.BLOCK", 3)
    credax.run(sums(7), panel=panel(), out=tmp_path, batch_size=2)
    team = panel()
    run = credax.run(sums(7), panel=team, out=tmp_path, batch_size=5, beta=0.3)
    assert len(list((tmp_path / "journal").iterdir())) == 3
    assert calls_made(team) == 0
    assert all(None not in case.scores["b"] for case in run.cases())


def test_a_folder_without_its_journal_is_not_replaced(tmp_path):
    recorded, generated = tmp_path / "recorded", tmp_path / "generated"
    decisions = list(credax.run(sums(3, recorded=True), out=recorded))
    credax.run(sums(2), panel=panel(), out=generated)
    replies = (generated / "candidates.jsonl").read_bytes()
    for folder in (recorded, generated):
        shutil.rmtree(folder / "journal")

    with pytest.raises(CredaxError, match="another input"):
        credax.run(sums(5, recorded=True)[2:], out=recorded)
    assert list(credax.run(sums(3, recorded=True), out=recorded)) == decisions
    with pytest.raises(CredaxError, match="lost its journal"):
        credax.run(sums(2), panel=panel(), out=generated)
    assert (generated / "candidates.jsonl").read_bytes() == replies


def test_many_classes_are_stored_once_and_the_folders_input_still_runs(tmp_path):
    classes = [f"kind {n}" for n in range(10_000)]
    questions = [{"question": f"{n}?", "candidates": [f"Kind {n}"]} for n in range(5)]
    run = credax.run(questions, classes=classes, out=tmp_path / "run")
    assert (run.path / "questions.jsonl").stat().st_size < 2000
    assert [question.classes for question in run.questions] == [tuple(classes)] * 5
    assert list(credax.run(run.path / "questions.jsonl")) == list(run)

    copy = shutil.copytree(run.path, tmp_path / "copy")
    next(copy.glob("classes-*.json")).write_text('["kind 1"]')
    with pytest.raises(CredaxError, match="missing or damaged"):
        credax.open_run(copy).questions[0]


def test_a_declaration_decides_again_unless_the_replies_were_asked_for_without_it(tmp_path):
    question = {"id": "q", "question": "Which?", "candidates": ["7", "7", "3"]}
    assert credax.run([question], out=tmp_path / "a")["q"].answer == "7"
    assert credax.run([question], out=tmp_path / "a", abstain=["7"])["q"].answer == "3"
    credax.run(sums(2), panel=panel(), out=tmp_path / "b")
    with pytest.raises(CredaxError, match="jsonl into another folder"):
        credax.run(sums(2), panel=panel(), out=tmp_path / "b", classes=["10", "11"])
