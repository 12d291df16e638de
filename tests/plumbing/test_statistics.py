import itertools
import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.pools import MISSING, vote
from credax.plumbing import statistics


def test_mean_and_paired_interval_agree_with_scipy():
    first, second = np.random.default_rng(0).normal(size=(2, 12))
    assert statistics.mean_with_error(first) == pytest.approx((first.mean(), stats.sem(first)))
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert statistics.paired_interval(first, second)[1:] == pytest.approx(tuple(expected))


@pytest.mark.filterwarnings("error")
def test_too_few_items_give_nan_and_no_warning():
    assert all(map(math.isnan, statistics.mean_with_error([])))
    mean, low, high = statistics.paired_interval([3], [1])
    assert mean == 2 and math.isnan(low) and math.isnan(high)
    assert math.isnan(statistics.auroc([0.1, 0.9], [1, 1]))
    assert math.isnan(statistics.accuracy_at_coverage([], []))


@pytest.mark.parametrize("questions", [20, 300])
def test_accuracy_interval_covers_a_small_true_difference(questions):
    draws = np.random.default_rng(0).choice([1, -1, 0], (1000, questions), p=[0.04, 0.01, 0.95])
    intervals = [statistics.paired_accuracy_interval(row > 0, row < 0) for row in draws]
    assert np.mean([low <= 0.03 <= high for _, low, high in intervals]) >= 0.93
    assert np.mean([high - low for _, low, high in intervals]) < 1.3 / math.sqrt(questions)


def test_auroc_is_the_mann_whitney_statistic_with_ties():
    rng = np.random.default_rng(1)
    confidence, right = rng.integers(0, 5, 60), rng.random(60) < 0.6
    pairs = stats.mannwhitneyu(confidence[right], confidence[~right]).statistic
    assert statistics.auroc(confidence, right) == pytest.approx(
        pairs / right.sum() / (~right).sum()
    )


def test_risk_does_not_depend_on_the_order_of_tied_questions():
    for tied in itertools.permutations([1, 0, 0]):
        coverage, risk = statistics.risk_coverage([0.5, 0.5, 0.5, 0.9, -np.inf], [*tied, 1, 0])
        assert coverage == pytest.approx([0.2, 0.4, 0.6, 0.8, 1])
        assert risk == pytest.approx([0, 1 / 3, 4 / 9, 1 / 2, 3 / 5])
    assert statistics.accuracy_at_coverage([5, 4, 3, 2, 1], [1, 1, 0, 1, 0], 0.8) == 0.75


def test_bins_leave_out_empty_ones_and_keep_certainty():
    low, high = statistics.midpoint_bins([0.1, 0.1, 0.8, 1], [0.12, 0.28, 1, 1], [0, 1, 1, 1])
    assert low[:5] == pytest.approx((2, 0.15, 0.1, 0.2, 0.5))
    assert high[:5] == pytest.approx((2, 0.95, 0.9, 1, 1))


def test_a_third_holds_within_two_standard_errors_of_its_mean_bounds():
    # Of 100 picks a third, 61, 59 and 100 are right. At a bound of 0.5 the error is 0.05.
    lower, upper = np.repeat([[0.3, 0.4, 0.9], [0.5, 0.5, 0.98]], 100, axis=1)
    credit = np.concatenate([np.arange(100) < right for right in (61, 59, 100)])
    order = np.random.default_rng(0).permutation(300)
    found = statistics.thirds(lower[order], upper[order], credit[order])
    assert [third.holds for third in found] == [False, True, True]
    assert found[0][:6] == pytest.approx((100, 0.4, 0.3, 0.5, 0.61, 0.05))
    assert statistics.thirds([0.1, 0.2], [0.3, 0.4], [0, 1]) == []


def test_certainty_does_not_hold_against_one_wrong_pick():
    assert not statistics.band([1] * 99, [1] * 99, [0] + [1] * 98).holds


def test_tied_votes_share_the_credit_and_missing_answers_cast_none():
    answers = np.array([[0, 0, 1], [0, 1, 2], [MISSING, MISSING, 0], [MISSING] * 3, [0, 0, 0]])
    credit = vote(answers, np.array([1, 2, 0, MISSING, MISSING]))
    assert credit == pytest.approx([0, 1 / 3, 1, 0, 0])


def test_weights_that_differ_by_rounding_alone_tie():
    answers, gold = np.array([[0, 0, 1]] * 2), np.array([1, 1])
    weights = np.array([[0.1, 0.2, 0.3], [0.1, 0.2, 0.4]])
    assert vote(answers, gold, weights) == pytest.approx([0.5, 1])


def test_held_out_accuracy_ignores_the_questions_own_fold():
    credit, folds = np.array([[1.0], [1.0], [0.0], [0.0]]), np.array([0, 0, 1, 1])
    assert statistics.held_out_accuracy(credit, folds)[:, 0].tolist() == [0.25, 0.25, 0.75, 0.75]


@pytest.mark.parametrize(
    ("right", "holds"), [(85, True), (72, True), (71, False), (66, False), (96, False)]
)
def test_the_bands_test_is_an_exact_binomial_test_of_the_nearer_bound(right, holds):
    (band,) = statistics.bands([0.8] * 100, [0.9] * 100, np.arange(100) < right)
    exact = min(stats.binom.cdf(right, 100, 0.8), stats.binom.sf(right - 1, 100, 0.9))
    assert band.p_value == pytest.approx(exact)
    assert band.holds == holds


def test_the_bands_test_leaves_out_small_bands_and_answers_without_bounds():
    lower = np.repeat([0.0, 0.45, 0.94, math.nan], [30, 19, 20, 40])
    found = statistics.bands(lower, lower + 0.04, lower > 0.5)
    assert [(band.questions, band.accuracy) for band in found] == [(30, 0), (20, 1)]


def test_wilsons_interval_agrees_with_scipy():
    expected = stats.binomtest(27, 30).proportion_ci(method="wilson")
    assert statistics.wilson(0.9, 30)[1:] == pytest.approx(tuple(expected), abs=1e-4)


@pytest.mark.parametrize("bias", [0, 0.15])
def test_predictions_narrow_an_interval_which_holds_even_if_they_are_too_sure(bias):
    rng = np.random.default_rng(0)
    chances = rng.beta(0.6, 0.3, 2000)
    right, centres = rng.random(2000) < chances, np.minimum(chances + bias, 1)
    drawn = [rng.choice(2000, 60, replace=False) for _ in range(500)]
    found = [statistics.checked_accuracy(centres, (right - centres)[rows]) for rows in drawn]
    assert np.mean([low <= right.mean() <= high for _, low, high in found]) >= 0.93
    _, low, high = statistics.wilson(right.mean(), 60)
    assert np.mean([each.high - each.low for each in found]) < 0.85 * (high - low)


def test_answers_that_nobody_could_tell_may_be_all_wrong_or_all_right():
    centres, misses = [0.5] * 100, [0.5, -0.5] * 15
    told = statistics.checked_accuracy(centres, misses)
    untold = statistics.checked_accuracy(centres, misses + [math.nan] * 10)
    assert untold == pytest.approx((0.5, 0.75 * told.low, 0.75 * told.high + 0.25))


@pytest.mark.parametrize("truth", [0, 1])
def test_a_sample_without_an_exception_does_not_rule_out_that_there_is_none(truth):
    centres = abs(1 - truth - np.linspace(0.7, 1, 100))
    _, low, high = statistics.checked_accuracy(centres, truth - centres[40::2][:20])
    assert low <= truth <= high


@pytest.mark.parametrize(("labelled", "others", "accuracy"), [(40, 5, 0.85), (15, 200, 0.7)])
def test_intervals_hold_for_few_answers_and_for_predictions_that_are_too_sure(
    labelled, others, accuracy
):
    right = np.random.default_rng(0).random((1000, labelled + others)) < accuracy
    centres, held = np.full(others, 0.97), []
    for sample, rest in zip(*np.split(right, [labelled], axis=1), strict=True):
        _, low, high = statistics.checked_accuracy(centres, sample - 0.97, apart=True)
        held.append(low <= rest.mean() <= high)
    assert np.mean(held) >= 0.93
