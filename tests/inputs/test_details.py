"""A question's kind and aliases, and a reply's answer, scores and steps, in every layout."""

import gzip
import json

import numpy as np
import pandas as pd
import pytest

from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question, parse_columns, read_questions

pytestmark = pytest.mark.filterwarnings("error::credax.errors.CredaxWarning")

SCORED = (
    Candidate("gpt", "x", scores={"rm": 0.5, "judge": 1.0}),
    Candidate("gpt-4", "y", scores={"rm": -2.0}),
)


def read(source, *options, **more):
    (question,) = read_questions(source, columns=parse_columns(options), **more)
    return question


def candidate(**fields):
    record = {"question": "?", "candidates": [{"agent": "a", "text": "x"} | fields]}
    return read(record).candidates[0]


def test_every_field_survives_a_second_reading(save):
    full = Candidate("a", "x y", 1, "2k", {"rm": 0.9}, ("x", "y"), {"prm": (0.9, None)}, True)
    candidates = (full, Candidate("b", "?", answer=None), Candidate("c", "z"))
    question = Question("q", "?", gold="7", candidates=candidates, kind="maths", aliases=("8",))
    assert read(question) == read(save("q.jsonl", [question.to_json()])) == question
    assert read({"question": "?", "candidates": candidates}).candidates == candidates


def test_a_questions_own_kind_wins_over_the_inputs():
    assert read({"question": "?", "Kind": " Math"}, kind="text").kind == "maths"
    assert read({"question": "?", "kind": None}, kind="literal").kind == "literal"
    with pytest.raises(CredaxError, match="auto, maths, literal, text, exact, set, not 'code'"):
        read({"question": "?"}, kind="code")


def test_another_data_sets_kind_still_opens():
    record = {"question": "?", "gold": 1, "kind": "algebra", "type": "text"}
    with pytest.warns(CredaxWarning, match="'kind' is not read: .* not 'algebra'"):
        assert read(record).kind == "auto"
    with pytest.raises(CredaxError, match="record 1: the kind must be"):
        read(record, "kind=kind")


@pytest.mark.parametrize("aliases", [["2", 3.0, None], "['2', '3']", np.array([2, 3])])
def test_aliases(aliases):
    assert read({"question": "?", "gold": 1, "aliases": aliases}).aliases == ("2", "3")


@pytest.mark.parametrize(
    ("given", "expected"),
    [(None, None), ("", None), (0, "0"), ("ab ", "ab "), ([1, "a"], "[1, 'a']"), (True, "True")],
)
def test_given_answers(given, expected):
    assert candidate(answer=given).answer == expected


def test_an_answer_stands_in_for_a_missing_text(save):
    expected = (Candidate("a", "7", answer="7"),)
    record = {"question": "?", "candidates": [{"agent": "a", "answer": 7}]}
    assert read(record).candidates == expected
    question = read(save("q.csv", "question,model,answer\n?,a,7\n"), "answer=answer")
    assert (question.gold, question.candidates) == (None, expected)


def test_a_rows_answer_is_the_gold_or_unread_unless_it_is_named():
    row = {"question": "?", "agent": "a", "text": "x", "answer": "7"}
    assert (read(row).gold, read(row).candidates[0].answer) == ("7", NOT_GIVEN)
    with pytest.warns(CredaxWarning, match="--column answer=answer"):
        assert read(row | {"gold": 8}).candidates[0].answer is NOT_GIVEN
    assert read(row | {"gold": 8}, "answer=answer").candidates[0].answer == "7"
    with pytest.raises(CredaxError, match="--column gold=Key"):
        read({"question": "?", "Key": 7}, "answer=Key")


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        *[(gap, None) for gap in (None, "", " ", float("nan"), "NaN", "N/A")],
        *[(yes, 1) for yes in (True, np.True_, "Yes.", "TRUE", "correct")],
        *[(no, 0) for no in (False, 0, "no", "False")],
        *[(half, 0.5) for half in (np.float32(0.5), " 0.5", "0,500", "5E-01", "50 %", ".5")],
        ("−201.25", -201.25),
        *[(large, 1250.5) for large in ("1,250.5", "1.250,5", "1\u00a0250,5", "１２５０．５")],
    ],
)
def test_score_forms(given, expected):
    assert candidate(scores={"rm": given}).scores.get("rm") == expected


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        *[
            ({"scores": {"rm": bad}}, "the score 'rm' is")
            for bad in ("high", "1,250", "1e999", float("-inf"), 10**400, [1, 2], "7/10")
        ],
        ({"scores": {"": 1}}, "a name of its own"),
        ({"steps": ["a"], "step_scores": {"prm": [1, 0]}}, "2 step scores for 1 steps"),
        ({"step_scores": {"prm": [1]}}, "1 step scores for 0 steps"),
        ({"steps": ["a"], "step_scores": {"prm": 1}}, "must be a list"),
        ({"steps": "a", "step_scores": {"prm": [1]}}, "steps must be a list"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_scores_are_refused_with_their_place(fields, message):
    with pytest.raises(CredaxError, match=f"record 1: .* by 'a': .*{message}"):
        candidate(**fields)


def test_a_bare_score_is_read_and_other_tools_fields_still_open():
    assert candidate(score=3, correct=True, key="7") == Candidate("a", "x", scores={"score": 3})
    for fields in ({"score": "B+"}, {"steps": 12}):
        with pytest.warns(CredaxWarning, match="is not read"):
            assert candidate(**fields) == Candidate("a", "x")


def test_a_score_that_may_be_a_grade_gets_a_notice_and_can_be_left_out():
    row = {"question": "?", "gold": 1, "model": "a", "output": "x", "score": 1}
    with pytest.warns(CredaxWarning, match="--column scores=none"):
        assert read(row).candidates[0].scores == {"score": 1}
    assert read(row, "scores=none").candidates[0].scores == {}


@pytest.mark.parametrize(
    ("table", "options"),
    [
        ("question,model,text,rm,judge\n?,gpt,x,.5,yes\n?,gpt-4,y,-2,\n", ["scores=rm,judge"]),
        (
            "question,gpt,gpt-4,gpt_rm,rm gpt-4,gpt_judge\n?,x,y,.5,-2,yes\n",
            ["candidates=gpt,gpt-4", "scores=rm,judge"],
        ),
        (
            "question,gpt,gpt-4,gpt_rm,gpt-4_rm,gpt_judge\n?,x,y,.5,-2,yes\n",
            ["candidates=gpt,gpt-4", "scores=gpt_rm,gpt-4_rm,gpt_judge"],
        ),
    ],
)
def test_scores_in_tables(save, table, options):
    path = save("q.csv", table)
    assert read(path, *options).candidates == SCORED
    assert read(pd.read_csv(path), *options).candidates == SCORED
    with (
        pytest.warns(CredaxWarning, match="may hold scores"),
        pytest.raises(CredaxError, match=r"no column is named 'typo' for the scores.*line 2 has"),
    ):
        read(path, *options[:-1], "scores=typo", limit=1)


@pytest.mark.parametrize(
    "scores",
    [
        {"rm": [0.5, -2], "judge": [True, None]},
        {"rm": {"gpt": 0.5, "gpt-4": -2}, "judge": {"gpt": True}},
        {"gpt": {"rm": 0.5, "judge": True}, "gpt-4": {"rm": -2}},
        [{"rm": 0.5, "judge": True}, {"rm": -2}],
    ],
)
def test_scores_beside_the_candidates(scores):
    record = {"question": "?", "candidates": {"gpt": "x", "gpt-4": "y"}, "scores": scores}
    assert read(record).candidates == SCORED


def test_a_named_column_is_not_also_the_gold(save):
    question = read(save("q.csv", "question,model,text,label\n?,a,x,yes\n"), "scores=label")
    assert (question.gold, question.candidates[0].scores) == (None, {"label": 1})


def test_answers_in_a_wide_table(save):
    path = save("q.csv", "question,answer,gpt,llama,gpt_answer,llama_answer\n?,7,x,y,8,\n")
    question = read(path, "candidates=gpt,llama", "answer=answer")
    assert (question.gold, [c.answer for c in question.candidates]) == ("7", ["8", None])


def test_named_keys_inside_candidates():
    replies = {"gpt": {"text": "x", "rm": 0.5, "judge": "yes"}, "gpt-4": {"text": "y", "rm": -2}}
    assert read({"question": "?", "candidates": replies}, "scores=rm,judge").candidates == SCORED


def test_steps_survive_a_join(save):
    table = (
        """question,model,text,steps,prm\n?,a,x y,"['x', 'y']","[0.9, null]"\n?,b,z,['z'],[1]\n"""
    )
    assert read(save("q.csv", table), "step_scores=prm").candidates == (
        Candidate("a", "x y", steps=("x", "y"), step_scores={"prm": (0.9, None)}),
        Candidate("b", "z", steps=("z",), step_scores={"prm": (1.0,)}),
    )


def test_a_printed_list_of_replies_is_several_unless_the_kind_is_literal(save):
    path = save("q.csv", """question,out,rm\n?,"['x', 'y']","[1, 2]"\n""")
    with pytest.warns(CredaxWarning, match="several replies"):
        replies = read(path, "candidates=out", "scores=rm").candidates
    assert [(c.text, c.scores) for c in replies] == [("x", {"rm": 1}), ("y", {"rm": 2})]
    assert (
        read(path, "candidates=out", "gold=rm", kind="literal").candidates[0].text == "['x', 'y']"
    )


def test_gzipped_files_read_as_the_plain_ones(save):
    row = json.dumps({"question": "?", "out": "x"}).encode()
    save("models/a.jsonl.gz", gzip.compress(row))
    folder = save("models/b.csv.gz", gzip.compress(b"question,out\n?,y\n")).parent
    replies = (Candidate("a", "x"), Candidate("b", "y"))
    assert read(folder, "text=out") == Question("a-0", "?", candidates=replies)
