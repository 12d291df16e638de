import pytest

from credax.inputs import Question
from credax.runs.evaluation.estimates import estimate_all
from credax.runs.evaluation.polls import poll
from credax.runs.review.sample import Check, Sample, random_order
from credax.selection import AnswerInterval, Calibration, Decision

IDS = random_order((f"q{n}", None) for n in range(200))


def accepted_estimate(labelled):
    """`labelled` has, for the first ids, whether each pick is accepted and whether it is right."""
    polls, states = [], dict(zip(IDS, labelled, strict=False))
    for id in IDS:
        accepted, right = states.get(id, (True, None))
        lower, upper = (0.7, 0.9) if accepted else (0.6, 0.9)
        answers = (AnswerInterval("7", lower, upper),)
        decision = Decision(id, "7", lower, upper, lower, not accepted, (), None, None, answers)
        question = Question(id, id, gold={True: "7", False: "8", None: None}[right])
        polls.append(poll(question, decision, id in states, {}, "token"))
    groups = dict.fromkeys(f"q{n}" for n in range(200))
    sample = Sample(groups, set(), dict.fromkeys(states, "x"), Check())
    return estimate_all(polls, sample, set(), Calibration.default()).accepted


def test_the_next_surest_labels_stand_in_where_few_are_on_accepted_picks():
    estimate = accepted_estimate([(True, False)] * 2 + [(False, True)] * 28)
    assert (estimate.questions, estimate.checked) == (170, 15)
    assert estimate.accuracy == pytest.approx(0.8 + (13 * 0.25 - 2 * 0.8) / 15)
    assert estimate.low == 0  # they promise nothing that the two wrong ones do not


def test_enough_labels_on_accepted_picks_need_no_others():
    estimate = accepted_estimate([(True, True)] * 12 + [(True, False)] * 4 + [(False, False)] * 14)
    assert (estimate.accuracy, estimate.checked) == (pytest.approx(0.75), 16)
