from dataclasses import replace
from functools import partial

import chex
import jax
import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import log_softmax

from credax import CredaxError, CredaxWarning
from credax.selection import Calibration, Options
from credax.selection.calibration.fit import (
    decide_examples,
    decide_held_out,
    examples,
    fit_examples,
)
from credax.selection.calibration.loss import Loss
from credax.selection.calibration.parts import Doubt
from credax.selection.calibration.prior import prior_for, with_names
from credax.selection.evidence.survey import Survey
from credax.selection.intervals import as_vector
from tests.selection.planted import RIGHT, WRONG, planted, random_cases, text_case

PRIOR = Calibration.default()


def unlabelled(cases, calibration=PRIOR):
    return examples(cases, [()] * len(cases), calibration, Options())


def labelled_by(calibration, questions, chances, seed=0):
    """Draw each gold from `chances(lower, upper)`; what they leave over is "none is right"."""
    rng, labelled = np.random.default_rng(seed), []
    for example, decision in zip(questions, decide_examples(questions, calibration), strict=True):
        lower, upper = np.array([answer[1:3] for answer in decision.answers]).T
        gold = np.searchsorted(np.cumsum(chances(lower, upper)), rng.random())
        labelled.append(example._replace(right=tuple(np.arange(len(lower)) == gold)))
    return labelled


def midpoints(lower, upper):
    return (lower + upper) / 2


def softmax(lower, upper, beta):
    weights = np.exp((midpoints(lower, upper) - beta * (upper - lower)) / 0.15)
    return weights / weights.sum()


@pytest.fixture(scope="module")
def questions():
    return unlabelled(random_cases(1024, 3, seed=0))


@pytest.fixture(scope="module")
def truth(questions):
    """The prior, but for one strong scorer and one useless, one good agent and one poor."""
    named = with_names(PRIOR, [example.question.evidence for example in questions], named=True)
    slopes = named.candidate.slopes | {"scorer:judge0": 1.2, "scorer:judge1": 0.0}
    return replace(
        named,
        candidate=replace(named.candidate, slopes=slopes),
        reliability={"agent0": 0.6, "agent1": 0.0, "agent2": -0.6},
        doubt=planted([]).doubt,
    )


@pytest.fixture(scope="module")
def labelled(questions, truth):
    return labelled_by(truth, questions, midpoints)


@pytest.mark.parametrize("method", ["exact", "propagate"])
def test_the_gradient_of_the_loss_matches_finite_differences(method):
    broken = RIGHT.replace("= 12", "= 13")
    cases = [text_case(RIGHT, WRONG, broken, "It is 9."), text_case(WRONG, RIGHT, RIGHT, broken)]
    start = replace(PRIOR, reliability={"agent0": 0.4, "agent1": -0.3})
    with jax.enable_x64(True):
        labelled = examples(cases, [["14"], []], start, Options(method))
        questions, right = [e.question for e in labelled], [e.right for e in labelled]
        loss, point = Loss(questions, right, start, prior_for(start, PRIOR)), as_vector(start)
        leaves = np.array(jax.tree.leaves(start))
        free, directions = loss.prior.places - 1, np.zeros((4, len(leaves)))
        directions[:, free] = np.random.default_rng(0).normal(size=(4, len(free)))
        slopes = [
            (loss(start.with_leaves(leaves + step)) - loss(start.with_leaves(leaves - step))) / 1e-6
            for step in 1e-6 * directions
        ]
        gradient = loss.gradients(point)[2]
    assert np.abs(slopes).min() > 1e-3
    np.testing.assert_allclose(directions[:, free] @ gradient, slopes, atol=1e-4)


def test_the_fit_recovers_planted_numbers_within_its_own_doubt(labelled, truth):
    # The planted calibration has no survey, so the fit makes none either.
    fitted = fit_examples(labelled, replace(PRIOR, survey=Survey()), named=True)
    slopes = [fitted.candidate.slopes[f"scorer:judge{judge}"] for judge in range(2)]
    assert slopes == pytest.approx([1.2, 0.0], abs=0.3)
    assert fitted.trust("agent0") - fitted.trust("agent2") == pytest.approx(1.2, abs=0.3)
    found, expected = (
        [midpoints(*d.answers[0][1:3]) for d in decide_examples(labelled[:256], calibration)]
        for calibration in (fitted, truth)
    )
    assert np.abs(np.subtract(found, expected)).mean() < 0.04

    at = fitted.doubt.names.index("candidate.slopes.scorer:judge0")
    deviation = fitted.doubt.covariance[at][at] ** 0.5
    assert 0.02 < deviation < 0.25 and abs(slopes[0] - 1.2) < 3 * deviation
    (first_loss, _), *_, (loss, expected_loss) = fitted.fitted_on.history
    assert loss < expected_loss < first_loss


def test_a_step_that_overshoots_does_not_end_the_fit(questions, truth):
    labelled = labelled_by(truth, questions, midpoints, seed=1)
    fitted = fit_examples(labelled, replace(PRIOR, survey=Survey()))
    assert fitted.candidate.slopes["scorer:judge0"] == pytest.approx(1.2, abs=0.3)


@pytest.mark.parametrize("beta", [0.0, 2.0])
def test_a_fit_of_beta_alone_finds_the_likeliest_and_keeps_the_rest(questions, beta):
    doubt = Doubt.of([f"reliability.agent{n}" for n in range(3)], np.diag([16.0, 0, 4]))
    old = replace(planted([1.5, 1.5], beta=0.4), doubt=doubt)
    labelled = labelled_by(old, questions, partial(softmax, beta=beta))
    fitted = fit_examples(labelled, old, beta_only=True)
    assert fitted.candidate == old.candidate

    lower, upper = np.array([[a[1:3] for a in d.answers] for d in decide_examples(labelled, old)]).T
    right = np.array([example.right for example in labelled]).T

    def loss(point):
        logits = (midpoints(lower, upper) - point[0] * (upper - lower)) / point[1]
        moved = (point - [0.4, 0.2]) / [0.5, 0.1]
        return -0.3 * log_softmax(logits, axis=0)[right].sum() + moved @ moved / 2

    best = minimize(loss, np.array([0.4, 0.2]), bounds=[(0, None), (0.01, None)]).x
    assert (fitted.beta, fitted.temperature) == pytest.approx(best, abs=0.06)
    assert (fitted.beta > 0.4) == (beta > 0.4)


def test_one_input_gives_one_calibration_and_it_knows_its_questions(labelled):
    first, again = (fit_examples(labelled[:60], PRIOR) for _ in range(2))
    chex.assert_trees_all_equal(first, again)
    assert Calibration.from_json(first.to_json()) == first
    assert first.has_seen("Question  59")
    assert not first.has_seen("question 60")


def test_a_calibration_without_names_keeps_its_doubt_and_learns_each_panel(labelled):
    fitted = fit_examples(labelled[:60], PRIOR, named=False)
    assert (fitted.reliability, fitted.doubt, fitted.learns) == ({}, PRIOR.doubt, True)
    assert fitted.candidate.slopes["scorer:judge0"] > PRIOR.candidate.slopes["scorer"]


def test_chosen_labels_narrow_the_doubt_less_and_support_no_risk(labelled):
    chosen = [example._replace(random=False) for example in labelled[:60]]
    drawn, fitted = (fit_examples(each, PRIOR) for each in (labelled[:60], chosen))
    assert fitted.trust("agent0") > fitted.trust("agent2") + 0.3
    assert fitted.doubt.names == drawn.doubt.names
    at = fitted.doubt.names.index("reliability.agent0")
    assert 0.25 > fitted.doubt.matrix[at, at] > 1.1 * drawn.doubt.matrix[at, at]
    assert fitted.tail == 1
    with pytest.raises(CredaxError, match=r"drawn at random.*got 10"):
        fit_examples(chosen + labelled[60:70], PRIOR, risk=0.2)


def test_a_held_out_decision_does_not_depend_on_its_own_label(labelled):
    def decided(first):
        some = [labelled[0]._replace(right=first), *labelled[1:20]]
        return {d.id: d for d in decide_held_out(some, PRIOR, Options(), PRIOR)}

    one, other = decided((True, False, False)), decided((False, False, True))
    assert len(one) == 20 and one["0"] == other["0"] and one != other


def test_a_risk_out_of_reach_accepts_nothing_and_says_why(labelled):
    with pytest.warns(CredaxWarning, match="no threshold keeps the risk below 1.0%"):
        fitted = fit_examples(labelled[:80], PRIOR, risk=0.01)
    assert all(decision.review for decision in decide_examples(labelled[:80], fitted))


@pytest.mark.parametrize(
    "count, request_, message",
    [
        (39, {"risk": 0.1}, "at least 40"),
        (50, {}, "no candidate's answer equals"),
        (50, {"risk": 5}, "between 0 and 1"),
    ],
)
def test_a_fit_that_cannot_work_is_refused(questions, count, request_, message):
    with pytest.raises(CredaxError, match=message):
        fit_examples(questions[:count], PRIOR, **request_)
