"""What the bundled prior says of panels that it knows nothing about."""

import math
from dataclasses import replace

import numpy as np
import pytest

import credax
from credax.answers import Found
from credax.claims import Candidate, build_graph
from credax.selection import Calibration, Case, decide
from credax.selection.calibration.parts import Doubt, Sigmoid

QUESTION = "What is the least value of f?"


def replies(*rounds):
    """Each round has every agent's answer."""
    return [
        {"agent": f"agent{agent}", "round": round, "text": f"The answer is {answer}."}
        for round, answers in enumerate(rounds)
        for agent, answer in enumerate(answers)
    ]


def test_one_answer_has_the_bounds_of_the_formula():
    prior = Calibration.default()
    calibration = replace(
        prior,
        candidate=replace(prior.candidate, bias=0.2, weights={}),
        claim=replace(prior.claim, bias=20.0, weights={}),
        none=Sigmoid(-0.3, {}, {}, ()),
        repeat=0.5,
        strengths=prior.strengths | {"leak": 0.2},
        reliability={"ada": 0.1},
        doubt=Doubt.of(["candidate.bias", "none.bias", "reliability.ada"], np.diag([0.25, 1, 0])),
    )
    decision = credax.decide(QUESTION, [{"agent": "ada", "text": "7"}] * 3, calibration)

    def chance(deviations):
        weight = 3 * math.exp(0.2 + 0.1 + deviations * 0.5) / (1 + 2 * 0.5)
        odds = math.exp(weight) / (1 - 0.2) - 1
        return odds / (odds + math.exp(-0.3 - deviations))

    assert (decision.lower, decision.upper) == pytest.approx(
        (chance(-0.45), chance(0.45)), abs=1e-3
    )


@pytest.mark.parametrize("method", ["auto", "exact", "propagate"])
def test_a_single_question_gets_wide_bounds_that_favour_the_majority(method):
    decision = credax.decide(QUESTION, replies([7, 7, 9]), method=method)
    assert decision.answer == "7"
    assert 0.3 < decision.lower < decision.upper - 0.2 < 0.75


def test_many_agents_who_all_disagree_look_less_safe_than_two():
    two, ten = (credax.decide(QUESTION, replies(range(1, count + 1))) for count in (2, 10))
    assert sum(each.lower for each in ten.answers) < sum(each.lower for each in two.answers)
    assert ten.upper < 0.25 and ten.review and two.review


def test_a_narrow_vote_among_many_samples_is_no_certainty():
    samples = [
        {"agent": f"agent{agent}", "text": f"The answer is {7 if sample < 34 else 9}."}
        for agent in range(4)
        for sample in range(64)
    ]
    decision = credax.decide(QUESTION, samples)
    assert (decision.answer, decision.review, decision.used) == ("7", True, 256)
    assert decision.lower < 0.5


def test_samples_of_one_agent_count_for_less_than_as_many_agents():
    samples = [{"agent": "ada", "text": "The answer is 7."}] * 6
    lower = [
        credax.decide(QUESTION, each).lower for each in (samples[:1], samples, replies([7] * 6))
    ]
    assert (np.diff(lower) > 0.03).all()


def test_agents_who_copy_an_answer_are_trusted_less_than_those_who_agreed_at_once():
    copied = credax.decide(QUESTION, replies([7, 8, 9], [7, 7, 7], [7, 7, 7]))
    agreed = credax.decide(QUESTION, replies([7, 7, 7], [7, 7, 7], [7, 7, 7]))
    assert copied.answer == agreed.answer == "7"
    assert copied.lower < agreed.lower - 0.25
    assert copied.review and not agreed.review


def test_where_every_option_is_given_one_of_them_is_right():
    decision = credax.decide(QUESTION, replies(["(A)", "(B)"]), choices=["even", "odd"])
    first, second = decision.answers
    assert first.upper + second.lower > 0.98


def test_agents_who_guess_are_given_the_chance_of_a_guess():
    rng = np.random.default_rng(0)
    questions = [
        {"question": f"Riddle {number}", "choices": list("wxyz"), "candidates": replies(letters)}
        for number, letters in enumerate(rng.choice(["(A)", "(B)", "(C)", "(D)"], (100, 2)))
    ]
    decisions = credax.decide(questions)
    assert np.mean([decision.lower for decision in decisions]) == pytest.approx(0.25, abs=0.07)
    assert all(decision.review for decision in decisions)


def read_as(*found):
    """The decision on replies of which each is an answer and its source."""
    candidates = tuple(
        Candidate(f"agent{at}", answer or "") for at, (answer, _) in enumerate(found)
    )
    graph = build_graph(QUESTION, None, candidates, answers=[Found(*each) for each in found])
    return decide([Case("q", QUESTION, graph, candidates=candidates)], Calibration.default())[0]


def test_a_guess_is_weaker_than_an_announced_answer():
    assert read_as(("7", "guess"), ("9", "announced")).answer == "9"
    assert read_as(*[("7", "guess")] * 3).lower < read_as(*[("7", "bare")] * 3).lower - 0.05


def test_an_unread_reply_widens_the_bounds_and_one_that_declines_does_not():
    unread, declined = (
        read_as(*[("7", "bare")] * 3, (None, why)) for why in ("unread", "declined")
    )
    assert unread.lower < declined.lower - 0.005 and unread.upper > declined.upper


@pytest.mark.parametrize(
    "answers, unread, flagged",
    [("77", 3, True), ("77", 2, True), ("777", 2, False), ("779", 1, True), ("7779", 1, False)],
)
def test_a_pick_that_the_unread_replies_could_overturn_goes_to_review(answers, unread, flagged):
    decision = read_as(*[(answer, "bare") for answer in answers], *[(None, "unread")] * unread)
    assert ("unread" in decision.reasons) == flagged and decision.review >= flagged


@pytest.mark.parametrize("said, other", [("yes", "no"), ("spam", "ham")])
def test_five_bare_words_have_the_same_bounds_with_and_without_choices(said, other):
    bare, listed = (credax.decide("Is it?", [said] * 5, choices=c) for c in (None, [said, other]))
    assert (bare.lower, bare.upper) == (listed.lower, listed.upper)


@pytest.mark.parametrize(
    "answer, choices, ceiling", [(7, None, 0.98), ("(A)", list("wxyz"), 0.93), ("(A)", "xy", 0.88)]
)
def test_without_labels_no_lower_bound_passes_the_ceiling(answer, choices, ceiling):
    few, many = (
        credax.decide(QUESTION, replies([answer] * count), choices=choices and list(choices))
        for count in (12, 60)
    )
    assert few.lower < many.lower <= ceiling < many.upper
