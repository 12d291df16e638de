from dataclasses import replace

import pytest

import credax
from credax.claims import Candidate
from credax.inputs import Question
from credax.runs.given import with_labels

PLANET = "Which planet is hottest?"


def golds(run, *labels, agents=None):
    """Each question's id and gold, and whether it came with a stored case."""
    return [(q.id, q.gold, case is not None) for q, case, _ in with_labels([run], labels, agents)]


def test_a_label_gives_its_gold_to_the_runs_question_which_counts_once(odd_run):
    found = golds(odd_run, replace(odd_run.questions[4], gold="B"))
    assert len(found) == len(odd_run) and ("planet", "B", True) in found


def test_a_label_matches_when_only_some_agents_are_kept(odd_run):
    question = odd_run.questions[4]
    label = replace(question, gold="B", candidates=question.candidates[:1])
    assert ("planet", "B", True) in golds(odd_run, label, agents=["ann"])


@pytest.mark.parametrize("gold, choices", [("venus", None), ("b", None), ("A", ("Venus", "Mars"))])
def test_a_label_without_replies_is_read_against_the_runs_options(odd_run, gold, choices):
    assert ("planet", "B", True) in golds(odd_run, Question("planet", PLANET, choices, gold))


def test_a_label_that_is_no_option_is_refused(odd_run):
    with pytest.raises(credax.CredaxError, match="label of question 'planet'"):
        golds(odd_run, Question("planet", PLANET, gold="pluto"))


@pytest.mark.parametrize("change", [{"question": "Other?"}, {"candidates": (Candidate("z", "C"),)}])
def test_another_question_or_other_replies_under_the_same_id_stand_alone(odd_run, change):
    found = golds(odd_run, replace(odd_run.questions[4], gold="B", **change))
    assert {("planet", "B", False), ("planet", None, False)} <= set(found)


@pytest.mark.filterwarnings("ignore::credax.CredaxWarning")
def test_the_runs_aliases_outlast_a_label_that_agrees_and_no_other():
    question = {"id": "x", "question": "Who?", "gold": "Twain", "aliases": ["Clemens"]}
    run = credax.run([{**question, "candidates": ["The answer is Twain."]}])

    def labelled(gold):
        [(found, *_)] = with_labels([run], [Question("x", "Who?", gold=gold)])
        return found

    assert labelled("clemens").is_right("twain")
    with pytest.warns(credax.CredaxWarning, match="different gold"):
        assert not labelled("poe").is_right("clemens")


def test_overruling_a_gold_answer_is_noted(odd_run):
    with pytest.warns(credax.CredaxWarning, match="different gold answer in 1 of"):
        assert ("q0", "11", True) in golds(odd_run, replace(odd_run.questions[0], gold="11"))
