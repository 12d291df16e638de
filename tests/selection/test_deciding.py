import warnings
from dataclasses import replace

import numpy as np
import pytest

from credax import CredaxError
from credax.selection import AnswerInterval, Calibration, Decision, Options, decide
from credax.selection.calibration.parts import Review
from credax.selection.deciding import give_notices
from credax.selection.decision import pick
from credax.selection.evidence.survey import Survey
from tests.selection.planted import RIGHT, WRONG, planted, scored_case, text_case

pytestmark = pytest.mark.filterwarnings("ignore::credax.CredaxWarning")
PRIOR = Calibration.default()


def test_the_better_supported_answer_is_picked():
    (decision,) = decide([text_case(WRONG, RIGHT, RIGHT)], Calibration.default())
    assert (decision.answer, decision.status, decision.method) == ("14", "converged", "exact")
    nine, fourteen = decision.answers
    assert 0 < nine.lower <= nine.upper < fourteen.lower <= fourteen.upper < 1


@pytest.mark.parametrize("calibration", [Calibration.default(), Calibration.default("tiny")])
@pytest.mark.parametrize("others", [(), (WRONG,), (WRONG, WRONG), (RIGHT, WRONG), (RIGHT,) * 3])
@pytest.mark.parametrize("step, broken", [("3 * 4 = 12", "3 * 4 = 13"), ("12 + 2", "12 + 3")])
def test_a_broken_step_lowers_its_answers_bounds(calibration, others, step, broken):
    cases = [text_case(text, *others) for text in (RIGHT, RIGHT.replace(step, broken))]
    sound, faulty = (decision.answers[0] for decision in decide(cases, calibration))
    assert sound.answer == faulty.answer == "14"
    assert faulty.lower < sound.lower
    assert faulty.upper < sound.upper


def test_one_scored_candidate_has_the_bounds_of_the_formula():
    scores = np.array([[[1.0, 0.0]], [[-0.5, 0.0]]])
    calibration = planted([2.0, 1.0], bias=0.3, beta=0.5)
    (decision,) = decide([scored_case(0, scores)], calibration)
    # The views are 1 and -0.25, and each lies 0.5 from its share of their consensus.
    weight = np.exp(0.3 + 0.75 + np.array([-1, 1]) * 0.45 * (0.25 * 0.5) ** 0.5)
    backed = (1 - np.exp(-weight)) / (1 + np.exp(-4))
    expected = 1 - (1 - calibration.strengths["leak"]) * (1 - backed)
    np.testing.assert_allclose([decision.lower, decision.upper], expected, atol=1e-5)
    assert decision.confidence == pytest.approx(decision.lower)


def test_width_rises_with_the_judges_disagreement():
    gaps = [0.0, 0.5, 1.0, 2.0]
    cases = [scored_case(gap, np.array([[[gap, 0.0]], [[-gap, 0.0]]])) for gap in gaps]
    widths = [d.upper - d.lower for d in decide(cases, planted([1.0, 1.0]))]
    assert widths[0] == pytest.approx(0, abs=1e-5)
    assert (np.diff(widths) > 0.03).all()


def test_candidates_that_share_their_claims_keep_their_votes():
    cases = [text_case(*[RIGHT] * copies) for copies in (1, 2, 3)]
    assert len({len(case.graph.claims) for case in cases}) == 1
    assert (np.diff([decision.lower for decision in decide(cases, PRIOR)]) > 0.01).all()


def test_a_decision_does_not_depend_on_its_batch():
    cases = [text_case(RIGHT, WRONG, "14"), text_case(), text_case(WRONG, "It is 7.", RIGHT, RIGHT)]
    assert decide(cases, PRIOR) == [decide([case], PRIOR)[0] for case in cases]


def test_a_question_without_an_answer_goes_to_review_with_zeros():
    (decision,) = decide([text_case("", "So the answer is")], PRIOR)
    line = decision.to_json()
    assert [line[key] for key in ("answer", "lower", "upper", "confidence")] == [None, 0, 0, 0]
    assert (line["review"], line["reasons"], line["answers"]) == (True, ["no_answer"], [])
    assert Decision.from_json(line) == decision


@pytest.mark.parametrize(
    "beta, status, answer, reasons",
    [
        (0.0, "converged", "wide", ("wide_interval",)),
        (0.5, "approximate", "narrow", ()),
        (0.5, "not_converged", "narrow", ("not_converged",)),
        (2.0, "converged", "narrow", ("low_confidence",)),
    ],
)
def test_beta_and_the_thresholds_set_the_pick_and_its_reasons(beta, status, answer, reasons):
    answers = [AnswerInterval("wide", 0.3, 0.9), AnswerInterval("narrow", 0.52, 0.6)]
    decision = pick("q", answers, status, beta, Review(), method="exact")
    assert (decision.answer, decision.reasons, decision.review) == (answer, reasons, bool(reasons))


def test_bounds_that_were_not_found_never_become_a_pick():
    decision = pick(
        "q", [AnswerInterval("1", None, None)], "inconsistent", 0, Review(), method="exact"
    )
    assert (decision.answer, decision.reasons) == (None, ("inconsistent",))


def test_an_unseen_agent_is_neutral_and_gets_one_notice():
    known = replace(PRIOR, reliability={"agent0": 0.7, "agent1": -0.4}, survey=Survey())
    neutral = replace(known, reliability={**known.reliability, "agent2": 0.0})
    cases, told = [text_case(RIGHT, WRONG, RIGHT)], set()
    with warnings.catch_warnings(record=True) as notices:
        warnings.simplefilter("always")
        for _ in range(2):
            give_notices(cases * 2, known, Options(), told)
    assert ["'agent2'" in str(notice.message) for notice in notices] == [True]
    assert decide(cases, known) == decide(cases, neutral)


def test_a_tie_goes_to_more_replies_and_then_to_the_alphabet():
    def picked(*candidates):
        answers = [AnswerInterval(name, 0.2, 0.4, own) for name, own in candidates]
        return pick("q", answers, "converged", 0.5, Review(), method="exact").answer

    assert (picked(("b", (0,)), ("a", (1,))), picked(("a", (0,)), ("b", (1, 2)))) == ("a", "b")


def test_an_interval_keeps_its_candidates():
    interval = AnswerInterval("7", 0.1, 0.2, (0, 2))
    assert interval._replace(lower=0.0).candidates == interval._asdict()["candidates"] == (0, 2)
    assert interval != AnswerInterval("7", 0.1, 0.2, (1,))


@pytest.mark.parametrize(
    ("tested", "used", "voided"),
    [
        ({}, {}, False),
        ({}, {"beta": 1.0}, True),
        ({}, {"method": "propagate"}, True),
        ({}, {"prune": True}, True),
        ({}, {"stop_margin": 1.0}, True),
        ({"prune": True}, {"prune": True}, False),
        ({"prune": True}, {}, True),
        ({"method": "propagate"}, {"method": "propagate"}, False),
    ],
)
def test_a_risk_is_voided_aloud_by_other_settings_than_it_was_tested_with(tested, used, voided):
    promised = replace(PRIOR, review=Review(0.7, 0.5, risk=0.05, **tested))
    promised, told = Calibration.from_json(promised.to_json()), set()
    give_notices([text_case(RIGHT, RIGHT, WRONG)], promised, Options(**used), told)
    assert any("risk holds only" in notice for notice in told) == voided


@pytest.mark.parametrize("option", [{"beta": -0.1}, {"beta": float("nan")}, {"method": "fast"}])
def test_bad_options_are_named(option):
    with pytest.raises(CredaxError, match=next(iter(option))):
        Options(**option)


@pytest.mark.parametrize("panel", [None, "tiny"])
@pytest.mark.parametrize("answer", ["0.5", "-3", "0"])
def test_the_bundled_calibrations_take_any_kind_of_number(panel, answer):
    case = text_case("The answer is 7.", f"The answer is {answer}.", f"The answer is {answer}.")
    assert decide([case], Calibration.default(panel))[0].answer == answer
