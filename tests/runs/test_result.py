import json
import shutil
from pathlib import Path

import pytest

import credax
from credax.errors import CredaxError, CredaxWarning
from credax.runs.store import schema
from credax.selection import decide
from tests.runs.fakes import calls_made, panel, sums

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    questions = [question | {"group": "sums"} for question in sums(3)]
    return credax.run(questions, panel=panel(), rounds=2, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def folder(original, tmp_path):
    return Path(shutil.copytree(original.path, tmp_path / "moved"))


def test_a_moved_folder_holds_all_that_its_decisions_came_from(folder):
    run = credax.open_run(folder)
    assert [(q.gold, q.group, len(q.candidates)) for q in run.questions[1:]] == [
        ("11", "sums", 4),
        ("12", "sums", 4),
    ]
    assert decide(list(run.cases()), run.calibration, run.options) == list(run.decisions)
    assert run.case("q1") == list(run.cases())[1]


def test_cases_can_keep_some_agents_with_their_scores(original):
    whole, part = next(original.cases()), next(original.cases(agents=["b"]))
    assert [reading.agent for reading in part.graph.readings] == ["b", "b"]
    assert part.scores["a"] == whole.scores["a"][1::2]


def test_scores_of_a_text_that_now_reads_otherwise_are_dropped_with_a_notice(folder):
    path = folder / "candidates.jsonl"
    path.write_text(path.read_text().replace("Draft", "Sketch", 1))
    with pytest.warns(CredaxWarning, match="2 scores"):
        cases = list(credax.open_run(folder).cases())
    assert [scores is None for scores in cases[0].scores["a"]] == [True, False, False, False]


def test_an_unfinished_run_opens_with_a_notice(folder):
    path = folder / "decisions.jsonl"
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.warns(CredaxWarning, match="2 of 3 questions"):
        run = credax.open_run(folder)
    assert (len(run), len(run.questions), len(list(run.cases()))) == (2, 2, 2)


def test_a_run_converts_to_a_dataframe(original):
    frame = original.to_dataframe()
    assert list(frame.index) == ["q0", "q1", "q2"]
    assert frame.loc["q1", "upper"] == original["q1"].upper
    assert frame["correct"].sum() == original.summary.correct


def test_explanations_belong_to_their_decisions_even_after_a_failure():
    questions = sums(3, recorded=True)
    questions[0]["candidates"][0]["text"] = "".join(f"{i} + 1 = {i + 1}. " for i in range(6000))
    run = credax.run(questions)
    explanations = list(run.explanations())
    assert run["q0"].status == "error"
    assert [explanation.decision for explanation in explanations] == list(run)
    assert [bool(explanation.claims) for explanation in explanations] == [False, True, True]
    assert run.explain("q2").claims == explanations[2].claims


def test_explanations_of_some_questions_come_in_input_order_with_their_scores(original):
    some, every = list(original.explanations(["q2", "q1"])), list(original.explanations())
    assert [(e.decision, e.claims) for e in some] == [(e.decision, e.claims) for e in every[1:]]


def test_a_file_that_changed_under_an_open_run_is_not_misread(folder):
    run, path = credax.open_run(folder), folder / "decisions.jsonl"
    path.write_text(path.read_text().replace('"q0"', '"q2"'))
    with pytest.raises(CredaxError, match=r"line 1 .*changed since the run was opened"):
        run["q0"]


def test_an_unknown_id_is_named(original):
    with pytest.raises(KeyError, match="'q9'"):
        original["q9"]


def test_a_later_format_or_another_folder_is_refused(folder, tmp_path):
    with pytest.raises(CredaxError, match="not a run folder"):
        credax.open_run(tmp_path)
    manifest = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(manifest | {"version": 4}))
    with pytest.raises(CredaxError, match="format version 4"):
        credax.open_run(folder)


def test_a_run_knows_its_ids_and_decisions(original):
    assert "q1" in original and original["q1"] in original and "q9" not in original


def test_decisions_meet_their_questions_by_id(original, folder):
    path = folder / "decisions.jsonl"
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(reversed(lines)))
    assert credax.open_run(folder).decisions == original.decisions

    path.write_text(lines[2] + lines[0])
    with pytest.warns(CredaxWarning, match="2 of 3 questions"):
        run = credax.open_run(folder)
    assert [question.id for question in run.questions] == [d.id for d in run] == ["q0", "q2"]
    assert run.case("q2") == original.case("q2")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("run.json", '"questions": 3', '"questions": "many"', "questions must be a valid integer"),
        ("run.json", '"method": "auto"', '"method": "fast"', "options.method must be"),
        ("run.json", '"rounds": 2', '"rounds": []', "settings.debate.rounds must be"),
        ("run.json", '"strengths"', '"strength"', "calibration in .*run.json: strengths"),
        ("decisions.jsonl", '"q1"', '"q0"', "line 2 .*decided on line 1"),
        ("decisions.jsonl", '"q1"', '"other"', "line 2 .*no question with the id 'other'"),
        ("decisions.jsonl", '"lower"', '"low"', "line 1 is damaged: lower"),
        ("candidates.jsonl", '"text"', '"txt"', "line 1 is damaged: candidates.0.text"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(folder, name, old, new, message):
    (folder / name).write_text((folder / name).read_text().replace(old, new, 1))
    with pytest.raises(CredaxError, match=message):
        credax.evaluate(folder)


def test_a_missing_key_means_its_default(original, folder):
    manifest = json.loads((folder / "run.json").read_text())
    del manifest["options"], manifest["usage"], manifest["settings"]["debate"]["sampling"]
    (folder / "run.json").write_text(json.dumps(manifest))
    assert credax.open_run(folder).options == original.options
    team = panel()
    assert credax.run(original.path / "questions.jsonl", panel=team, rounds=2, out=folder).complete
    assert calls_made(team) == 0


def test_an_unknown_key_is_passed_over(original, folder):
    for name in ("decisions.jsonl", "candidates.jsonl"):
        text = (folder / name).read_text()
        for key in ('"answer":', '"text":', '"id":'):
            text = text.replace(key, f'"later": 1, {key}')
        (folder / name).write_text(text)
    run = credax.open_run(folder)
    assert (run.questions, run.decisions) == (original.questions, original.decisions)


def test_the_defaults_that_stored_folders_rely_on_stay_as_they_are():
    bare = {"questions": 1, "calibration": {}, "settings": {"debate": {}}}
    manifest = schema.checked(schema.Manifest, bare, "run.json").model_dump()
    written = json.loads((Path(__file__).parent / "fixtures/recorded_v2/run.json").read_text())
    assert manifest["options"].items() >= written["options"].items()
    assert manifest["settings"]["debate"] == {
        **{"rounds": 1, "samples": 1, "seed": 0},
        **{"early_stop": False, "warms_up": False, "join": False},
        "sampling": {"temperature": 0.7, "top_p": 0.9, "top_k": 0, "max_tokens": 1024},
    }


def test_a_case_has_the_scores_that_decided_it_after_a_resume_changed_an_earlier_round(tmp_path):
    first = {"ann": "It is 4.", "bob": "So, 4.", "cat": "It is 5.", "dan": "I say 6."}
    replies = [{"agent": agent, "text": text} for agent, text in first.items()]
    replies += [{"agent": agent, "text": "It is 4.", "round": 1} for agent in first]
    question = {"id": "q", "question": "2 + 2?", "candidates": replies}
    run = credax.run([question], panel=panel(), out=tmp_path)
    scores = run.case("q").scores

    # What an earlier or later command stored for the same texts, after another first round.
    replies[0]["text"] = "Perhaps 7."
    other = credax.run([question], panel=panel())
    shutil.copy(other.path / "journal/00000/0.jsonl", tmp_path / "journal/00000/1.jsonl")
    assert other.case("q").scores["a"][4].total != scores["a"][4].total
    assert run.case("q").scores["a"][4].total == scores["a"][4].total
