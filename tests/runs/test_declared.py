"""Declared answers and found classes from end to end: flags, folders, live panels and fits."""

import csv
import gzip
import json
from collections import Counter
from functools import partial

import pytest

import credax
from credax.errors import CredaxWarning
from credax.lm import Reply
from tests.runs.fakes import FakeAgent, invoke, panel, write_lines

pytestmark = pytest.mark.filterwarnings("ignore::credax.errors.CredaxWarning")

SHIRT = '{"size": "big", "hue": "red"}'


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """`credax run` with these arguments, as the run that it leaves and all that it printed."""

    def command(*arguments):
        code, out, err = invoke(monkeypatch, capsys, "run", "--out", tmp_path / "run", *arguments)
        assert code == 0, err
        return credax.open_run(tmp_path / "run"), out + err

    return command


@pytest.fixture
def misread(run, shared):
    return lambda name, *flags: run(shared / "inputs" / "misread" / name, *flags)[0]


def picks(run):
    return [decision.answer for decision in run]


def groups(decision):
    return sorted(answer.candidates for answer in decision.answers)


def speaking(text):
    return panel(
        *(FakeAgent(name, hook=lambda *_: Reply(text, 20, 7)) for name in "ab"), scorers=()
    )


@pytest.mark.parametrize(
    ("flags", "replies", "pick"),
    [
        (
            ["--classes", "Spam,Not spam"],
            ["It is not spam, I think.", "not spam", "spam"],
            "Not spam",
        ),
        (["--answer-at", "out.tag"], ['{"out": {"tag": 7}, "answer": 3}'], "7"),
        (["--answer-pattern", "<v>(.*?)</v>"], ["<v>1</v> <v>7</v> The answer is 3."], "7"),
        (["--abstain", "-1", "--abstain", "skip"], ["-1", "-1", "skip", "skip", "7"], "7"),
        (["--kind", "set", "--classes", "a1,b2,c3"], ["c3, a1", "a1, c3", "a1"], "a1, c3"),
    ],
)
def test_each_flag_reaches_the_pick_and_the_folder(run, tmp_path, flags, replies, pick):
    pool = write_lines(tmp_path / "q.jsonl", [{"question": "Which?", "candidates": replies}])
    result, _ = run(pool, *flags)
    assert picks(result) == [pick]
    assert credax.decide(result.questions[0]).answer == pick


def test_a_changed_declaration_decides_a_folder_again(run, tmp_path):
    pool = write_lines(tmp_path / "q.jsonl", [{"question": "?", "candidates": ["-1", "-1", "7"]}])
    assert picks(run(pool)[0]) == ["-1"]
    assert picks(run(pool, "--abstain", "-1")[0]) == ["7"]


def test_a_long_list_of_classes_is_stored_once(run, tmp_path):
    names = tmp_path / "codes.txt"
    names.write_text("\n".join(f"Code {number}" for number in range(10_000)))
    records = [{"question": f"{n}?", "candidates": [f"I say code {n}."]} for n in range(990, 1010)]
    result, _ = run(write_lines(tmp_path / "q.jsonl", records), "--classes", names)
    assert picks(result) == [f"Code {n}" for n in range(990, 1010)]
    stored = sum(file.stat().st_size for file in result.path.rglob("*") if file.is_file())
    assert stored < 3 * names.stat().st_size
    assert picks(credax.run(result.path / "questions.jsonl")) == picks(result)


def test_one_question_gives_a_decision_for_each_field():
    decisions = credax.decide({"id": "q", "question": "?"}, [SHIRT], fields=["size", "hue"])
    assert [(each.id, each.answer) for each in decisions] == [("q/size", "big"), ("q/hue", "red")]


def test_a_live_reply_with_fields_is_asked_for_once():
    team = speaking(SHIRT)
    shirts = [{"id": name, "question": f"Shirt {name}?"} for name in "xyz"]
    result = credax.run(shirts, panel=team, fields="size,hue", batch_size=3, progress=False)
    assert picks(result) == ["big", "red"] * 3
    assert [len(agent.asked) for agent in team.agents.values()] == [3, 3]
    assert '{"size": "...", "hue": "..."}' in team.agents["a"].asked[0].messages[0]["content"]


def test_a_live_panel_is_shown_the_classes():
    team = speaking("The answer is not spam.")
    result = credax.run({"question": "Lunch?"}, panel=team, classes=["Spam", "Not spam"])
    assert picks(result) == ["Not spam"]
    assert "- Spam\n- Not spam" in team.agents["a"].asked[0].messages[0]["content"]


def test_a_fit_reads_what_is_declared():
    def record(n):
        replies = {"careful": f"<{n}> not 0", "hasty": f"<{n + n % 2}> not 0"}
        return {"question": f"{n}?", "gold": n, "candidates": replies}

    fitted = credax.fit(map(record, range(1, 31)), answer_pattern="<(.*)>", progress=False)
    assert fitted.reliability["careful"] > fitted.reliability["hasty"]


def test_a_gold_that_no_agent_gives_changes_no_decision():
    def decided(gold):
        moods = ["good", "bad", "good"]
        replies = ({"a": moods[n % 2], "b": moods[n % 3]} for n in range(12))
        records = [{"question": "?", "gold": gold, "candidates": each} for each in replies]
        return [decision.to_json() for decision in credax.decide(records)]

    assert decided("mixed") == decided("good") == decided(None)


def test_a_label_may_add_a_class_to_found_ones_but_not_to_declared_ones(tmp_path):
    moods = ["Good", "Bad", "Good"]
    records = [
        {"id": str(n), "question": "?", "candidates": {"a": moods[n % 2], "b": moods[n % 3]}}
        for n in range(12)
    ]
    labels = [{"id": "0", "gold": "good"}, {"id": "1", "gold": "mixed"}]
    golds = []
    for name, classes in (("found", None), ("declared", ["Good", "Bad"])):
        result = credax.run(records, out=tmp_path / name, classes=classes, progress=False)
        result.label(labels, progress=False)
        golds.append([question.gold for question in credax.open_run(result.path).questions[:2]])
    assert golds == [["Good", "mixed"], ["Good", None]]


def test_a_table_of_classes_is_level_with_a_vote_on_its_cells(run, shared, tmp_path):
    with gzip.open(shared / "pools" / "classes_aspects.jsonl.gz") as lines:
        records = list(map(json.loads, lines))
    agents = [candidate["agent"] for candidate in records[0]["candidates"]]
    rows = [
        {"question": record["question"], "gold": record["gold"]}
        | {candidate["agent"]: candidate["text"] for candidate in record["candidates"]}
        for record in records
    ]
    with (tmp_path / "aspects.csv").open("w", newline="") as file:
        csv.writer(file).writerows(
            [
                ["question", "gold", *agents],
                *([row[key] for key in ("question", "gold", *agents)] for row in rows),
            ]
        )
    result, _ = run(tmp_path / "aspects.csv", "--column", f"candidates={','.join(agents)}")
    votes = [Counter(row[agent] for agent in agents).most_common(1)[0][0] for row in rows]
    right = partial(map, str.__eq__, [row["gold"] for row in rows])
    assert sum(right(picks(result))) >= sum(right(votes))


@pytest.mark.parametrize(
    ("name", "flags", "right"),
    [
        ("class-dropped.jsonl", [], ["unknown", "not spam"]),
        ("verdict-reversed.jsonl", [], ["A"]),
        ("cut-off-accepted.jsonl", [], [None]),
        ("missing-as-NA.csv", ["--column", "candidates=a1,a2,a3,a4"], list("0121")),
        (
            "snorkel-abstain.csv",
            ["--column", "candidates=lf1,lf2,lf3,lf4", "--abstain", "-1"],
            list("1010"),
        ),
        ("multi-select.jsonl", ["--kind", "set"], ["A, C"]),
    ],
)
def test_files_that_were_misread_give_their_right_picks(misread, name, flags, right):
    assert picks(misread(name, *flags)) == right


def test_structured_replies_stay_apart(misread):
    apart = [(0,), (1,), (2,)]
    found = list(map(groups, misread("structured-merged.jsonl")))
    assert found == [apart, apart, [(0, 1), (2,)], apart]


def test_labels_and_dates_are_read_whole(misread):
    result = misread("labels-and-dates.jsonl")
    right = {"q1": "no", "q2": "negative", "q3": "negative", "q5": "not spam"}
    assert {id: result[id].answer for id in right} == right
    assert groups(result["q3"]) == [(0, 1), (2,)]
    assert groups(result["q4"]) == [(0,), (1,), (2,)]


def test_promptfoos_cells_need_a_pattern_and_are_else_unread(misread):
    agents = ",".join(f"[{name}] {{{{question}}}}" for name in ("ada", "bo", "cy"))
    columns = ["--column", "gold=expected", "--column", f"candidates={agents}"]
    # Only the reply that announces its answer is read, and none by the gold in its "Fail Reason".
    assert [groups(each) for each in misread("promptfoo.csv", *columns)] == [[], [], [(0,)]]
    result = misread("promptfoo.csv", *columns, "--answer-pattern", r"\)\n\n(.*)")
    assert picks(result) == ["42", "lima", "17"]
    assert all(len(decision.answers[0].candidates) == 2 for decision in result)


def test_five_times_yes_has_the_same_bounds_with_choices_and_without(misread):
    bare, lettered = misread("yes-five-times.jsonl")
    assert (bare.lower, bare.upper) == pytest.approx((lettered.lower, lettered.upper), abs=1e-6)


@pytest.mark.parametrize(
    ("name", "notice"),
    [
        ("duplicate-votes.csv", "line 4: this row stands 4 times"),
        ("multi-select.jsonl", "--kind set"),
    ],
)
def test_files_that_can_be_read_in_two_ways_get_a_notice(shared, name, notice):
    with pytest.warns(CredaxWarning) as given:
        credax.run(shared / "inputs" / "misread" / name, progress=False)
    assert any(notice in str(each.message) for each in given)
