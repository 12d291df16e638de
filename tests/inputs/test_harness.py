"""Logs that lm-evaluation-harness 0.4.13 wrote for small tasks of our own and a scripted model."""

import json
from pathlib import Path

import pytest

from credax.errors import CredaxError
from credax.inputs import read_questions

pytestmark = pytest.mark.filterwarnings(
    "error::credax.errors.CredaxWarning", "ignore:.*holds log-likelihoods"
)

LOGS = Path(__file__).parent / "harness_logs" / "ann"


def log(task):
    (path,) = LOGS.glob(f"samples_{task}_2*")
    return path


def lines(task):
    return [json.loads(line) for line in log(task).read_text().splitlines()]


@pytest.mark.parametrize(
    ("task", "metric"),
    [
        *[(task, "exact_match") for task in ("from_one", "two_filters", "aliases")],
        ("by_length", "acc_norm"),
        *[(task, "acc") for task in ("letters", "passage", "no_question", "several")],
        *[(task, "acc") for task in ("text_target", "number_target")],
    ],
)
def test_each_reply_gets_the_grade_that_the_harness_gave_it(task, metric):
    grades = {f"{task}-{line['doc_id']}": bool(line[metric]) for line in lines(task)}
    assert {q.id: q.reply_is_right(0) for q in read_questions(log(task))} == grades


@pytest.mark.parametrize(
    ("task", "golds"),
    [
        ("from_one", "ABCD"),
        ("letters", "ABCD"),
        ("passage", "ABAB"),
        ("text_target", "BCAB"),
        ("number_target", "ABCA"),
    ],
)
def test_the_gold_is_the_target(task, golds):
    assert [question.gold for question in read_questions(log(task))] == list(golds)


@pytest.mark.parametrize(
    ("task", "text", "choices"),
    [
        ("letters", "0 + 1?", ("1", "2", "3", "4")),
        ("passage", "Fact 0 is so.\n\nis it so", ("no", "yes")),
        ("no_question", "Question: Boil egg 0\nAnswer:", ("use water", "use sand")),
    ],
)
def test_the_question_and_options_are_those_that_were_scored(task, text, choices):
    question = next(read_questions(log(task)))
    assert (question.question, question.choices) == (text, choices)


def test_a_task_without_a_target_has_no_gold(save):
    line = lines("two_filters")[0] | {"metrics": ["strict"], "strict": True}
    del line["exact_match"]
    assert line["target"] == "0"
    assert next(read_questions(save("poems.jsonl", [line]))).gold is None


def test_columns_name_a_key_of_the_doc_or_of_the_line():
    columns = {"question": "goal", "gold": "doc.sol2", "group": "filter"}
    question = next(read_questions(log("no_question"), columns=columns))
    assert (question.question, question.gold, question.group) == ("Boil egg 0", "B", "none")


def test_a_task_that_scores_one_text_is_refused(save):
    line = lines("passage")[0]
    line |= {"resps": line["resps"][:1], "arguments": {"gen_args_0": {"arg_0": "a", "arg_1": "b"}}}
    with pytest.raises(CredaxError, match=r"line 1: the task .*hold no answers$"):
        list(read_questions(save("perplexity.jsonl", [line])))
