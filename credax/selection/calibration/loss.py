"""The loss of a calibration on labelled questions, and its minimum by optax's L-BFGS.

The derivatives pass through the solver. The optimiser moves in coordinates in which the loss starts
out round: the curvature there, which is the Fisher information of the labels plus the precision of
the prior, is the identity. A dozen steps then do what would take plain gradient descent hundreds.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.sparse import csr_array, vstack
from scipy.special import expit

from credax.selection.calibration.parameters import Calibration
from credax.selection.calibration.prior import Matrix, Prior
from credax.selection.decision import confidence
from credax.selection.encoding import FIRST_NUMBER, Outcomes, places
from credax.selection.evidence.judges import SCORE
from credax.selection.intervals import (
    EPSILON,
    Numbers,
    as_vector,
    ceiling_gap,
    intervals,
    lowered,
    pulled_back,
)
from credax.selection.network.method import AnswerBounds, Prepared

# How much the ranking by confidence counts beside the midpoints. It alone tells of β.
_RANKING = 0.3

Progress = Callable[[float, float], None]
"""Called after each step with the log-loss on the labels and that expected on new questions."""

History = tuple[tuple[float, float], ...]

MAX_STEPS = 30
# The fit ends when two steps gain less than this many nats over all the labels, which is far within
# their noise, or less than this share of the loss.
_LEAST_GAIN, _LEAST_SHARE = 0.05, 1e-4
# A step that raises the loss is tried at these shares of its length.
_LENGTHS = (1, 0.4, 0.1, 0.02)
# About what one label adds to the curvature in the numbers that no item's centre depends on.
_CURVATURES = {"beta": 0.02, "temperature": 3.0, "repeat": 0.1}
# A number slows down within about this distance of its limits, which keeps the loss smooth.
_CUSHION = 0.01
# Whatever the labels say, these count at least so much against a reply or a claim.
_AT_MOST = {
    "candidate.weights.failed_arithmetic": -0.25,
    "candidate.weights.guess": -0.1,
    "claim.weights.failed_arithmetic": -1.0,
}
_SEVERAL_SCORES = 4


class Labels(NamedTuple):
    """What the loss needs besides the bounds and the numbers, padded as the inputs are."""

    outcomes: Outcomes
    right: Bool[np.ndarray, " outcomes"]
    gap: Float[np.ndarray, " outcomes"]
    beta_at: Int[np.ndarray, "2"]


class Loss:
    """Minus the log of the posterior, for each labelled question. It has three parts.

    1. A question's outcomes are its answers and "none of these". Their midpoints, scaled to sum to
       one, are their chances, and the log-loss is that of the right ones.
    2. Where some answer is right, a softmax over the answers' confidences should choose it.
    3. The `prior` keeps the numbers near where they start.

    A call passes through `jax.jit` as a whole, which compiles the solver for these questions. A fit
    chains the same three steps' compiled derivatives instead, as they serve any questions.
    """

    def __init__(
        self,
        questions: Sequence[Prepared],
        right: Sequence[Sequence[bool]],
        calibration: Calibration,
        prior: Prior,
    ) -> None:
        """`right` tells for each question which of its answers are right."""
        # The ceiling is applied in the compiled step.
        self.bounds, self.prior = AnswerBounds(questions, replace(calibration, tail=0.0)), prior
        self.questions, outcomes = len(questions), self.bounds.inputs.outcomes
        marks = np.concatenate([[*own, not any(own)] for own in right]).astype(bool)
        self._padding = 0, len(outcomes.question) - len(marks)
        beta_at = places(calibration, ["beta", "temperature"])
        marks = np.pad(marks, self._padding)
        gap = ceiling_gap(outcomes.options, calibration.tail)
        self._labels = Labels(outcomes, marks, gap, beta_at)

    def __call__(self, calibration: Calibration) -> Float[Array, ""]:
        numbers = as_vector(calibration)
        ends = self.bounds.outcome_ends(*intervals(numbers, self.bounds.inputs).slots)
        (total, _), _ = _total(
            jnp.pad(jnp.stack(ends), [(0, 0), self._padding]), numbers, self._labels
        )
        mean: Array = (total + self.prior.penalty(numbers)[0]) / self.questions
        return mean

    def gradients(self, numbers: Numbers) -> tuple[float, float, np.ndarray, csr_array]:
        """The total, the mean log-loss, the total's gradient, and each question's part in that.

        All slopes are in the numbers that the prior lets move.
        """
        derivatives, (penalty, pull) = self._derivatives(numbers), self.prior.penalty(numbers)
        (total, _, log_loss), gradient, parts = derivatives(1.0, 0 * self._labels.right)
        return float(total) + penalty, float(log_loss) / self.questions, gradient + pull, parts

    def information(self, numbers: Numbers, *worths: Float[np.ndarray, " questions"]) -> list[Any]:
        """The Fisher information of the labels, under each way to count their `worths`.

        Questions share no item, so one backward pass serves the n-th outcome of all of them.
        """
        outcomes, first = self._labels.outcomes, self.bounds.first_outcome
        rank = np.arange(len(outcomes.question)) - first[outcomes.question]
        rank[first[-1] :] = -1
        derivatives = self._derivatives(numbers)
        roots = np.exp(np.asarray(derivatives(0.0, 0 * rank)[0][1]) / 2)
        rows = [derivatives(0.0, roots * (rank == n))[2] for n in range(rank.max() + 1)]
        slopes = vstack(rows, "csr")
        weights = (np.tile(worth, len(rows))[:, None] for worth in worths)
        return [(slopes.T @ slopes.multiply(each)).toarray() for each in weights]

    def _derivatives(self, numbers: Numbers) -> Callable[[float, np.ndarray], tuple]:
        """Solve once, and give the function from weights on the total and on the log-chances to
        the values of `_total`, the gradient of that weighted sum, and each question's part in it.
        """
        inputs, free = self.bounds.inputs, self.prior.places
        ends, through_solver = jax.vjp(self.bounds.outcome_ends, *intervals(numbers, inputs).slots)
        padded = np.pad(ends, [(0, 0), self._padding])
        item, place, value = (part[inputs.terms.value != 0] for part in inputs.terms)

        def derivatives(of_total: float, of_chances: np.ndarray) -> tuple:
            weights = of_total, of_chances.astype(numbers.dtype)
            values, (in_ends, direct) = _total_and_slopes(padded, numbers, self._labels, weights)
            in_slots = np.array(through_solver(tuple(np.asarray(in_ends)[:, : len(ends[0])])))
            in_numbers, in_items = map(np.asarray, pulled_back(numbers, inputs, in_slots))
            entries = in_items[item] * value.astype(float), (inputs.items.question[item], place)
            parts = csr_array(entries, (self.questions, len(numbers)))
            return values, (in_numbers + np.asarray(direct))[free], parts[:, free]

        return derivatives


@jax.jit
def _total_and_slopes(ends: Array, numbers: Array, labels: Labels, weights: tuple) -> tuple:
    values, pull_back, log_loss = jax.vjp(
        partial(_total, labels=labels), ends, numbers, has_aux=True
    )
    return (*values, log_loss), pull_back(weights)


@jax.jit
def _total(ends: Float[Array, "2 outcomes"], numbers: Array, labels: Labels) -> tuple:
    """The loss of all the questions and the log of each outcome's chance; and their log-loss."""
    (lower, upper), (outcomes, right, gap, beta_at) = ends, labels
    question, size = outcomes.question, len(lower)

    def log_sum(logs: Array, included: Array | np.ndarray) -> Array:
        """For each question, the log of the sum of the included exponentials; 0 with none."""
        logs = jnp.where(included, logs, -1e9)
        top = jax.ops.segment_max(jax.lax.stop_gradient(logs), question, size).clip(-1e9)
        sums = jax.ops.segment_sum(included * jnp.exp(logs - top[question]), question, size)
        return jnp.where(sums > 0, top + jnp.log(jnp.where(sums > 0, sums, 1.0)), 0.0)

    # A question that the solver failed on has even chances, and so teaches nothing.
    failed = jax.ops.segment_sum(jnp.isnan(lower + upper) * 1, question, size)[question] > 0
    lower, upper = (jnp.where(failed, 0.5, end) for end in (lower, upper))
    lower = lowered(lower, gap, jnp)
    log_midpoints = jnp.log((lower + upper) / 2 + EPSILON**2)
    log_chances = (
        log_midpoints - log_sum(log_midpoints, outcomes.is_answer | outcomes.is_none)[question]
    )
    log_losses = -log_sum(log_chances, right)

    beta, temperature = numbers[beta_at]
    logits, to_choose = confidence(lower, upper, beta) / temperature, right & outcomes.is_answer
    has_right = jax.ops.segment_sum(to_choose * 1, question, size) > 0
    misranking = has_right * (log_sum(logits, outcomes.is_answer) - log_sum(logits, to_choose))

    total = log_losses.sum() + _RANKING * misranking.sum()
    return (total, log_chances), log_losses.sum()


class _Point(NamedTuple):
    position: np.ndarray
    numbers: np.ndarray
    total: float
    gradient: np.ndarray
    losses: tuple[float, float]


def minimise(
    loss: Loss, start: Calibration, information: Matrix, progress: Progress | None = None
) -> tuple[Calibration, History]:
    """The fitted calibration and each step's losses. `information` is that of the labels."""
    first, free = np.array(as_vector(start)), loss.prior.places
    least, most = _limits(start, loss.prior.names)
    curvature = information + loss.prior.precision
    curvature += loss.questions * np.diag([_CURVATURES.get(name, 0) for name in loss.prior.names])
    # Positions are as long as the vector of numbers, so that fits share compiled code.
    axes = np.linalg.inv(np.linalg.cholesky(curvature)).T
    axes = np.pad(axes, ((0, 0), (0, len(first) - len(free))))

    def at(position: np.ndarray) -> _Point:
        raw, numbers = first[free].clip(least, most) + axes @ position, first.copy()
        below, above = (least - raw) / _CUSHION, (raw - most) / _CUSHION
        excess = _CUSHION * (np.logaddexp(0, above) - np.logaddexp(0, below))
        numbers[free], stopped = raw - excess, expit(below) + expit(above)
        total, log_loss, gradient, by_question = loss.gradients(numbers)
        # A spring draws back a number that has overshot its limit, where it has no gradient.
        spring = curvature.diagonal() * excess
        total += spring @ excess / 2
        gradient = (gradient * (1 - stopped) + spring * stopped) @ axes
        # Leaving out a question with the gradient g raises its loss by about g · curvature⁻¹ g.
        left_out = log_loss + ((by_question @ axes) ** 2).sum() / loss.questions
        losses = round(log_loss, 4), round(float(left_out), 4)
        return _Point(position, numbers, total, gradient.astype(first.dtype), losses)

    init, update = _lbfgs()
    path = [at(np.zeros_like(first))]
    state = init(path[0].position)
    for _ in range(MAX_STEPS):
        point = path[-1]
        step, state = update(point.gradient, state, point.position)
        tried = (at(point.position + length * np.asarray(step)) for length in _LENGTHS)
        if not (better := next((each for each in tried if each.total < point.total), None)):
            if state[0].count == 1:
                break
            # A kink in the loss can spoil the memory of past steps, so go on without it.
            state = init(point.position)
            continue
        path.append(better)
        if progress:
            progress(*better.losses)
        if path[-3:][0].total - better.total < max(_LEAST_GAIN, _LEAST_SHARE * better.total):
            break

    leaves = np.array(jax.tree.leaves(start), float)
    leaves[free - FIRST_NUMBER] = path[-1].numbers[free].astype(float).round(4)
    return start.with_leaves(leaves), tuple(point.losses for point in path)


@cache
def _lbfgs() -> tuple[Any, Any]:
    # Only a fit needs optax, which is slow to import. Its line search would trace the solver.
    import optax

    optimiser = optax.lbfgs(scale_init_precond=False, linesearch=None)
    return jax.jit(optimiser.init), jax.jit(optimiser.update)


def _limits(calibration: Calibration, names: Sequence[str]) -> Float[np.ndarray, "2 names"]:
    """The range in which a fit keeps each of these numbers.

    A judge that misleads is ignored, and not read backwards. But among several given scores, one
    may be subtracted, which cancels a bias that the others share.
    """
    least, most = calibration.limits()[:, places(calibration, names) - FIRST_NUMBER]
    given = [name.startswith(f"candidate.slopes.{SCORE}:") for name in names]
    signed = np.array(given) & (sum(given) >= _SEVERAL_SCORES)
    is_slope = np.array([name.startswith(("candidate.slopes.", "claim.slopes.")) for name in names])
    most = np.minimum(most, [_AT_MOST.get(name, math.inf) for name in names])
    return np.array([np.where(is_slope & ~signed, 0, least), most])
