from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from credax import CredaxError, CredaxWarning
from credax.selection import Calibration, Options
from credax.selection.calibration.fit import decide_examples, examples, fit_examples
from credax.selection.calibration.loss import Loss
from tests.selection.planted import RIGHT, WRONG, planted, random_cases, text_case


def labelled_by(calibration, cases, chances, seed=0):
    """Draw each gold from `chances(lower, upper)`; what they leave over is "none is right"."""
    rng = np.random.default_rng(seed)
    unlabelled = examples(cases, [""] * len(cases), Options())
    golds = []
    for decision in decide_examples(unlabelled, calibration):
        lower, upper = np.array([answer[1:] for answer in decision.answers]).T
        golds.append(str(np.searchsorted(np.cumsum(chances(lower, upper)), rng.random())))
    return [example._replace(gold=gold) for example, gold in zip(unlabelled, golds, strict=True)]


def midpoints(lower, upper):
    return (lower + upper) / 2


@pytest.fixture(scope="module")
def cases():
    return random_cases(1600, 2, seed=0)


def test_the_gradient_of_the_loss_matches_finite_differences():
    broken = RIGHT.replace("= 12", "= 13")
    cases = [text_case(RIGHT, WRONG, broken, "It is 9."), text_case(WRONG, RIGHT, RIGHT, broken)]
    start = replace(Calibration.initial(), reliability={"agent0": 0.4, "agent1": -0.3})
    problems = [example.problem for example in examples(cases, ["14", "9"], Options())]
    with jax.enable_x64(True):
        loss = Loss(problems, ["14", "9"], start)
        point, unravel = ravel_pytree(start)
        gradient = jax.grad(lambda flat: loss(unravel(flat)))(point)
        steps = 1e-6 * np.eye(len(point))
        slopes = [(loss(unravel(point + h)) - loss(unravel(point - h))) / 2e-6 for h in steps]
    assert (np.abs(slopes) > 1e-3).sum() > 15
    np.testing.assert_allclose(gradient, slopes, atol=1e-5)


def test_the_fit_recovers_planted_sigmoids(cases):
    truth = planted([2.0, 0.5], bias=0.5)
    labelled = labelled_by(truth, cases, midpoints)
    fitted = fit_examples(labelled)
    slopes = [fitted.candidate.slopes[f"scorer:judge{judge}"] for judge in range(2)]
    assert slopes == pytest.approx([2.0, 0.5], abs=0.35)
    found, expected = (
        [midpoints(*d.answers[0][1:]) for d in decide_examples(labelled[:500], calibration)]
        for calibration in (fitted, truth)
    )
    assert np.abs(np.subtract(found, expected)).mean() < 0.04


def softmax(lower, upper, beta):
    weights = np.exp((midpoints(lower, upper) - beta * (upper - lower)) / 0.15)
    return weights / weights.sum()


@pytest.fixture(scope="module")
def four_way_cases():
    # Two answers of which one is right have equal widths, and then no label tells of β.
    return random_cases(2000, 4, seed=0)


def fitted_with_beta(cases, beta):
    """The midpoints say how often no answer is right, and the confidences which one is."""

    def chances(lower, upper):
        return min(midpoints(lower, upper).sum(), 1) * softmax(lower, upper, beta)

    return fit_examples(labelled_by(planted([1.5, 0.75], bias=-1.0), cases, chances))


def test_one_fit_recovers_a_planted_beta_and_planted_slopes(four_way_cases):
    fitted = fitted_with_beta(four_way_cases, 0.25)
    slopes = [fitted.candidate.slopes[f"scorer:judge{judge}"] for judge in range(2)]
    assert slopes == pytest.approx([1.5, 0.75], abs=0.25)
    assert fitted.beta == pytest.approx(0.25, abs=0.12)


@pytest.mark.parametrize("beta", [0.0, 0.5])
def test_the_fit_recovers_the_midpoint_rule_and_the_lower_bound_rule(four_way_cases, beta):
    assert fitted_with_beta(four_way_cases, beta).beta == pytest.approx(beta, abs=0.12)


@pytest.mark.parametrize("beta", [0.0, 0.8])
def test_a_fit_of_beta_alone_recovers_it_and_keeps_the_rest(cases, beta):
    sigmoids = planted([1.5, 1.5], beta=0.4)
    labelled = labelled_by(sigmoids, cases, partial(softmax, beta=beta))
    fitted = fit_examples(labelled, beta_for=sigmoids)
    assert (fitted.beta, fitted.temperature) == pytest.approx((beta, 0.15), abs=0.1)
    assert fitted.beta >= 0
    assert fitted.candidate == sigmoids.candidate


def test_a_seed_gives_one_calibration_and_it_knows_its_questions(cases):
    labelled = labelled_by(planted([1.0, 1.0]), cases[:60], midpoints)
    first, again = (fit_examples(labelled, seed=1).to_json() for _ in range(2))
    assert first == again
    fitted = Calibration.from_json(first)
    assert fitted.has_seen("Question  59")
    assert not fitted.has_seen("question 60")


def test_a_risk_out_of_reach_accepts_nothing_and_says_why(cases):
    labelled = labelled_by(planted([1.0, 1.0]), cases[:80], midpoints)
    with pytest.warns(CredaxWarning, match="no threshold keeps the risk below 1.0%"):
        fitted = fit_examples(labelled, risk=0.01)
    assert all(decision.review for decision in decide_examples(labelled, fitted))


@pytest.mark.parametrize(
    "count, gold, request_, message",
    [
        (19, "0", {}, "at least 20"),
        (39, "0", {"risk": 0.1}, "at least 40"),
        (50, "7", {}, "no candidate's answer equals"),
        (50, "0", {"risk": 5}, "between 0 and 1"),
    ],
)
def test_a_fit_that_cannot_work_is_refused(cases, count, gold, request_, message):
    with pytest.raises(CredaxError, match=message):
        fit_examples(examples(cases[:count], [gold] * count, Options()), **request_)
