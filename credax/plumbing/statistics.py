"""Statistics of accuracy and of ranking, as pure functions on host arrays.

A question's *credit* is 1 for a right pick, 0 for a wrong or missing one, and for a tie the chance
that a fair draw among the tied is right. A figure that the data leave undefined is NaN.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

BAND_EDGES = (0.05, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95)
"""Where the bands test cuts the midpoints. The cuts are finest where picks are accepted."""

FEWEST_IN_A_BAND = 20
BAND_LEVEL = 0.025
"""A band fails if its bounds would give so many or so few right answers less often than this."""

_Z = 1.96  # standard errors either side of a 95% interval
# The bounds' own variance counts as so many labels, so that a few lucky ones promise little.
_PRIOR_LABELS = 10
_NEAR_AN_END = 0.1  # of an accuracy; more holds the truth more often, in wider intervals


class Estimate(NamedTuple):
    """A mean and its standard error."""

    mean: float
    error: float


class Interval(NamedTuple):
    """A mean and the ends of its confidence interval."""

    mean: float
    low: float
    high: float


class Band(NamedTuple):
    """Some answers' mean bounds, beside their accuracy and its standard error.

    `p_value` is the chance of an accuracy at least this far out, if the nearer bound is the truth.
    """

    questions: int
    midpoint: float
    lower: float
    upper: float
    accuracy: float
    error: float
    holds: bool
    p_value: float


def mean_with_error(values: ArrayLike) -> Estimate:
    """The mean, such as an accuracy from credits, and its standard error."""
    sample = np.asarray(values, float)
    mean = float(sample.mean()) if sample.size else math.nan
    error = float(sample.std(ddof=1)) / math.sqrt(sample.size) if sample.size > 1 else math.nan
    return Estimate(mean, error)


def paired_interval(first: ArrayLike, second: ArrayLike) -> Interval:
    """Student's 95% interval for the mean of `first - second`, measured on the same items."""
    from scipy.special import stdtrit

    differences = np.subtract(first, second, dtype=float)
    mean, error = mean_with_error(differences)
    half = float(stdtrit(differences.size - 1, 0.975)) * error
    return Interval(mean, mean - half, mean + half)


def paired_accuracy_interval(first: ArrayLike, second: ArrayLike) -> Interval:
    """The 95% interval for a difference of accuracies on the same questions, from their credits.

    Half a question is added to each of the four right/wrong outcomes (Agresti and Min), so that
    two methods that happen to agree on a small sample do not get an interval of zero width.
    """
    differences = np.subtract(first, second, dtype=float)
    count = differences.size + 2
    centre = float(differences.sum()) / count
    variance = (float(np.square(differences).sum()) + 1) / count - centre**2
    half = _Z * math.sqrt(variance / count)
    mean = mean_with_error(differences).mean
    return Interval(mean, max(centre - half, -1.0), min(centre + half, 1.0))


def wilson(share: float, size: float) -> Interval:
    """Wilson's 95% interval for a share of `size` trials."""
    shrink = _Z**2 / size
    middle, half = share + shrink / 2, math.sqrt(shrink * share * (1 - share) + shrink**2 / 4)
    low, high = (middle - half) / (1 + shrink), (middle + half) / (1 + shrink)
    return Interval(share, min(max(low, 0.0), share), max(min(high, 1.0), share))


def bounded_accuracy(lower: ArrayLike, upper: ArrayLike) -> Interval:
    """The accuracy of answers with these bounds, if the bounds hold, with its sampling error."""
    low, high = (
        wilson(min(mean_with_error(ends).mean, 1.0), np.size(ends)) for ends in (lower, upper)
    )
    return Interval((low.mean + high.mean) / 2, low.low, high.high)


def checked_accuracy(centres: ArrayLike, misses: ArrayLike, apart: bool = False) -> Interval:
    """The accuracy of some answers, by prediction-powered inference (Angelopoulos et al. 2023).

    Args:
        centres: Each answer's predicted chance of being right.
        misses: For a random sample, the grade less the prediction. NaN where nobody could tell.
        apart: The sample is not among the answers, so their own luck adds to the error.
    """
    predicted, sample = np.asarray(centres, float), np.asarray(misses, float)
    known = sample[~np.isnan(sample)]
    count, answers = known.size, predicted.size
    estimate = float(np.clip(predicted.mean() + known.mean(), 0, 1))

    # Predictions that the labels show to be too sure understate their own noise.
    corrected = np.clip(predicted + known.mean(), 0, 1)
    expected = max(np.mean(chances * (1 - chances)) for chances in (predicted, corrected))
    variance = (count * known.var() + _PRIOR_LABELS * expected) / (count + _PRIOR_LABELS - 1)
    # How many labels a plain count would need for the same error.
    inner = np.clip(estimate, 0.5 / count, 1 - 0.5 / count)
    size = count * max(inner * (1 - inner) / max(variance, 1e-6), 1)
    # Wilson's interval is for the sample and the answers together. As the sample is known, the
    # answers alone must account for any difference, so a few of them may well be all right.
    stretch = 1 + apart * count / answers
    together = wilson(estimate, float(size * stretch))
    low = max(estimate - stretch * (estimate - together.low), 0.0)
    high = min(estimate + stretch * (together.high - estimate), 1.0)
    if apart:  # the truth is a whole number of answers
        low, high = (math.floor(low * answers) / answers, math.ceil(high * answers) / answers)
    # Wilson's interval closes in on 0 and 1, but the predictions' own noise does not.
    reach = _Z * math.sqrt(stretch * variance / count)
    if estimate > 1 - _NEAR_AN_END:
        high = min(max(high, estimate + reach), 1.0)
    if estimate < _NEAR_AN_END:
        low = max(min(low, estimate - reach), 0.0)

    # Questions that nobody could tell are no random ones: they may be all wrong, or all right.
    untold = 1 - count / sample.size
    return Interval(estimate, low * (1 - untold), high * (1 - untold) + untold)


def auroc(confidence: ArrayLike, credit: ArrayLike) -> float:
    """The chance that a right pick is more confident than a wrong one; ties count half."""
    sizes, right = _tied_levels(confidence, credit)
    wrong = sizes - right
    pairs = right.sum() * wrong.sum()
    return float(wrong @ (right.cumsum() - right / 2) / pairs) if pairs > 0 else math.nan


def risk_coverage(
    confidence: ArrayLike, credit: ArrayLike
) -> tuple[Float[np.ndarray, " questions"], Float[np.ndarray, " questions"]]:
    """For k = 1..n: the share k/n, and the error rate on the k most confident questions.

    Equally confident questions enter at their mean error, so input order plays no part.
    """
    sizes, right = _tied_levels(confidence, credit)
    errors = np.repeat(1 - right / sizes, sizes).cumsum()
    taken = np.arange(1, errors.size + 1)
    return taken / max(errors.size, 1), errors / taken


def accuracy_at_coverage(confidence: ArrayLike, credit: ArrayLike, coverage: float = 0.8) -> float:
    """Accuracy on the most confident share of the questions, rounded to whole questions."""
    _, risk = risk_coverage(confidence, credit)
    return float(1 - risk[max(round(coverage * risk.size), 1) - 1]) if risk.size else math.nan


def band(lower: ArrayLike, upper: ArrayLike, credit: ArrayLike) -> Band:
    """Whether accuracy lies between the mean bounds, give or take two standard errors.

    The error is the binomial one at the nearest accuracy that the bounds allow. Taken at the
    accuracy found, it would be 0 for a few picks that all happen to be right.
    """
    from scipy.special import bdtr

    low, high, accuracy = (mean_with_error(values).mean for values in (lower, upper, credit))
    nearest = min(max(accuracy, low), high)
    error = math.sqrt(max(nearest * (1 - nearest), 0) / np.size(credit))
    holds = abs(accuracy - nearest) <= 2 * error
    count, right = np.size(credit), round(float(np.sum(credit)))
    too_few = bdtr(right, count, min(max(low, 0), 1))
    too_many = bdtr(count - right, count, min(max(1 - high, 0), 1))
    return Band(
        count, (low + high) / 2, low, high, accuracy, error, holds, float(min(too_few, too_many))
    )


def bands(lower: ArrayLike, upper: ArrayLike, right: ArrayLike) -> list[Band]:
    """The bands test, for the bounds of every answer, picked or not, and whether it is right.

    Answers are put into bands by their midpoint, and small bands are left out. A band holds unless
    an exact binomial test rejects its mean lower or upper bound. NaN bounds are skipped.
    """
    answers = np.array([lower, upper, right], float)
    answers = answers[:, ~np.isnan(answers).any(axis=0)]
    index = np.digitize((answers[0] + answers[1]) / 2, BAND_EDGES)
    found = [band(*answers[:, index == used]) for used in np.unique(index)]
    return [
        each._replace(holds=each.p_value >= BAND_LEVEL)
        for each in found
        if each.questions >= FEWEST_IN_A_BAND
    ]


def thirds(lower: ArrayLike, upper: ArrayLike, credit: ArrayLike) -> list[Band]:
    """The picks in three equal bands, from the lowest midpoint; none for fewer than three picks."""
    picks = np.array([lower, upper, credit], float)
    if picks.shape[1] < 3:
        return []
    order = np.argsort(picks[0] + picks[1], kind="stable")
    return [band(*picks[:, third]) for third in np.array_split(order, 3)]


def midpoint_bins(lower: ArrayLike, upper: ArrayLike, credit: ArrayLike) -> list[Band]:
    """The picks in ten bins of equal width by their midpoint, without the empty bins."""
    picks = np.array([lower, upper, credit], float)
    index = np.clip(((picks[0] + picks[1]) / 2 * 10).astype(int), 0, 9)
    return [band(*picks[:, index == used]) for used in np.unique(index)]


def held_out_accuracy(
    credit: Float[np.ndarray, "questions agents"], folds: Int[np.ndarray, " questions"]
) -> Float[np.ndarray, "questions agents"]:
    """Each agent's accuracy outside each question's fold, with one right and one wrong added."""
    accuracy = np.empty(credit.shape)
    for fold in np.unique(folds):
        others = credit[folds != fold]
        accuracy[folds == fold] = (others.sum(axis=0) + 1) / (len(others) + 2)
    return accuracy


def _tied_levels(confidence: ArrayLike, credit: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The size and total credit of each level of confidence, from the highest."""
    _, level = np.unique(-np.asarray(confidence, float), return_inverse=True)
    return np.bincount(level), np.bincount(level, np.asarray(credit, float))
