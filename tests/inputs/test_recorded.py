"""Recorded outputs, one file per model, joined by question."""

import json
import sqlite3

import pytest

from credax.answers import extract_answer
from credax.claims import Candidate
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question, read_questions

pytestmark = pytest.mark.filterwarnings("error::credax.errors.CredaxWarning")

SAMPLES = "samples_gsm8k_2025-01-31T09-10-25.942515.jsonl"


def read(*sources, **options):
    return list(read_questions(sources, **options))


def harness(*replies):
    """Each reply is (doc_id, question, gold, text), and is logged once for each filter."""
    return [
        {
            "doc_id": number,
            "doc": {"question": question, "answer": f"So.\n#### {gold}"},
            "target": f"So.\n#### {gold}",
            "resps": [[text]],
            "filtered_resps": ["[invalid]"],
            "filter": name,
        }
        for name in ("strict-match", "flexible-extract")
        for number, question, gold, text in replies
    ]


def zeroeval(model, *replies):
    keys = ("id", "question", "answer", "output")
    return json.dumps([dict(zip(keys, r, strict=True), generator=model) for r in replies], indent=2)


def test_harness_folders_join_in_any_order_and_once_for_all_filters(save, tmp_path):
    save(f"out/qwen/{SAMPLES}", harness((0, "1+1?", 2, "q2"), (1, "2+2?", 4, "q4")))
    save(f"out/llama/{SAMPLES}", harness((1, "2+2?", 4, "l4"), (0, "1+1?", 2, "l2")))
    save("out/qwen/results_2025-01-31T09-10-25.942515.json", '{"results": {}}')
    assert read(tmp_path / "out") == [
        Question(
            "gsm8k-1",
            "2+2?",
            None,
            "4",
            "gsm8k",
            (Candidate("llama", "l4"), Candidate("qwen", "q4")),
        ),
        Question(
            "gsm8k-0",
            "1+1?",
            None,
            "2",
            "gsm8k",
            (Candidate("llama", "l2"), Candidate("qwen", "q2")),
        ),
    ]


@pytest.mark.parametrize("names", [("a.jsonl", "b.jsonl"), ("a/samples.jsonl", "b/samples.jsonl")])
def test_renamed_harness_files_still_name_their_agents(save, names):
    (question,) = read(*(save(name, harness((0, "1+1?", 2, "2"))) for name in names))
    assert [c.agent for c in question.candidates] == ["a", "b"]


def test_a_log_likelihood_task_gives_the_likeliest_option(save):
    sample = {
        "doc_id": 0,
        "doc": {"question": "1+1?", "choices": ["1", "0", "2"], "label": 2},
        "target": "2",
        "resps": [[["-3.5", "False"]], [["-0.5", "True"]], [["-12.0", "False"]]],
    }
    with pytest.warns(CredaxWarning, match="no reasoning"):
        (question,) = read(save("m.jsonl", [sample]))
    assert question.gold == "C"
    assert extract_answer(question.candidates[0].text, question.choices) == "B"


def test_zeroeval_and_harness_files_join_by_text_not_id(save):
    first = save("a.json", zeroeval("org/a", ("t-9", "1+1?\n", "2", ["x", "y"])))
    second = save("b.jsonl", harness((0, "1+1?", 2, "z")))
    replies = (Candidate("org/a", "x"), Candidate("org/a", "y"), Candidate("b", "z"))
    assert read(first, second) == [Question("t-9", "1+1?", gold="2", candidates=replies)]


def test_a_question_asked_under_two_ids_stays_two(save):
    first = save("a.json", zeroeval("a", (1, "Same?", 1, ["a1"]), (2, "Same?", 1, ["a2"])))
    second = save("b.json", zeroeval("b", (2, "Same?", 1, ["b2"]), (1, "Same?", 1, ["b1"])))
    texts = [[c.text for c in q.candidates] for q in read(first, second)]
    assert texts == [["a1", "b1"], ["a2", "b2"]]


def two_models(save, count):
    rows = [(n, f"{n}?", n, [str(n)]) for n in range(count)]
    return [save(f"{model}.json", zeroeval(model, *rows)) for model in "ab"]


def one_batch(save, count):
    requests = [{"custom_id": n, "body": {"prompt": f"{n}?"}} for n in range(count)]
    response = {"body": {"choices": [{"text": "4"}]}}
    results = [{"custom_id": n, "response": response} for n in range(count)]
    return [save("batch.jsonl", requests + results)]


@pytest.mark.parametrize("files", [two_models, one_batch])
def test_the_work_of_a_join_grows_in_line_with_its_rows(save, monkeypatch, files):
    connect, steps = sqlite3.connect, []

    def counting(*args, **options):
        database = connect(*args, **options)
        database.set_progress_handler(lambda: steps.append(1), 100)
        return database

    def work(count):
        steps.clear()
        assert len(read(*files(save, count))) == count
        return len(steps)

    monkeypatch.setattr(sqlite3, "connect", counting)
    assert 0 < work(400) < 5 * work(100)


def test_one_row_per_answer_in_a_table(save):
    path = save("long.csv", "question,model,response,round\n?,a,x,0\n!,a,y,0\n?,a,z,1\n")
    assert [q.candidates for q in read(path)] == [
        (Candidate("a", "x"), Candidate("a", "z", 1)),
        (Candidate("a", "y"),),
    ]


def test_a_row_that_stands_several_times_gets_a_notice_unless_it_is_numbered(save):
    rows = "?,a,cat,1\n?,b,dog,1\n?,b,dog,2\n?,b,dog,3\n"
    assert len(read(save("q.csv", "question,agent,text,sample\n" + rows))[0].candidates) == 4
    with pytest.warns(CredaxWarning, match="line 3: this row stands 3 times"):
        read(save("q.csv", "question,agent,text,gold\n" + "?,a,cat,1\n" + "?,b,dog,1\n" * 3))


def test_a_named_reply_column_takes_the_files_name_as_agent(save):
    files = [save(f"{name}.csv", f"question,out\n?,{name}!\n") for name in "ab"]
    (question,) = read(*files, columns={"text": "out"})
    assert question.candidates == (Candidate("a", "a!"), Candidate("b", "b!"))


@pytest.mark.parametrize(
    ("model", "notice"), [("b", "of 2 joined questions.* b 1"), ("a", "several files on 1")]
)
def test_gaps_and_doubled_agents_get_a_notice(save, model, notice):
    first = save("a.json", zeroeval("a", (1, "?", 1, ["1"]), (2, "!", 2, ["2"])))
    with pytest.warns(CredaxWarning, match=notice):
        assert len(read(first, save("b.json", zeroeval(model, (1, "?", 1, ["1"]))))) == 2


@pytest.mark.parametrize(
    ("replies", "message"),
    [
        ([(1, "?", 7, ["1"])], r"b.json.*gold is '7', but '1' .*a.json"),
        ([(1, "Another?", 1, ["1"])], r"b.json.*duplicate id '1', first at .*a.json"),
        ([(1, "?", 1, ["1"]), (1, "?", 1, ["2"])], "duplicate id '1' for one agent"),
    ],
)
def test_files_that_disagree_are_refused(save, replies, message):
    first = save("a.json", zeroeval("a", (1, "?", 1, ["1"])))
    with pytest.raises(CredaxError, match=message):
        read(first, save("b.json", zeroeval("b", *replies)))


def test_rows_may_list_the_right_answers_in_different_orders():
    rows = [
        {"question": "?", "gold": gold, "agent": agent, "text": "3"}
        for agent, gold in (("a", [2, 3]), ("b", [3, 2]))
    ]
    assert [(q.gold, q.aliases) for q in read(*rows)] == [("2", ("3",))]
