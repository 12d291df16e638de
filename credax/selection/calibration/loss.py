"""How far a calibration's bounds are from the labels."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from credax.selection.calibration.parameters import Calibration
from credax.selection.decision import confidence
from credax.selection.intervals import EPSILON, padded_size
from credax.selection.network.method import AnswerBounds, Problem

CHOICE_WEIGHT = 0.3


class _Labels(NamedTuple):
    question: Int[np.ndarray, " answers"]
    right: Bool[np.ndarray, " answers"]
    weight: Float[np.ndarray, " answers"]


class Loss:
    """The mean loss on some labelled questions, as a differentiable function of a calibration.

    Each answer's midpoint pays its binary log-loss. Where some answer is right, the question
    also pays 0.3 times the cross-entropy of a softmax over confidences, which is what moves β.
    """

    def __init__(
        self, problems: Sequence[Problem], golds: Sequence[str], calibration: Calibration
    ) -> None:
        self.size = len(problems)
        self._bounds = AnswerBounds(problems, calibration)
        right = [
            answer == gold
            for problem, gold in zip(problems, golds, strict=True)
            for answer in problem.scored.graph.answers
        ]
        self._padding = (0, padded_size(len(right)) - len(right))
        question = np.repeat(np.arange(self.size), np.diff(self._bounds.first))
        labels = _Labels(
            np.pad(question, self._padding, constant_values=self.size),
            np.pad(right, self._padding),
            np.pad(np.full(len(right), 1 / self.size), self._padding),
        )
        self._labels = jax.device_put(labels)

    def __call__(self, calibration: Calibration) -> Float[Array, ""]:
        bounds = self._bounds(calibration)
        lower, upper = jnp.pad(bounds.lower, self._padding), jnp.pad(bounds.upper, self._padding)
        loss: Array = _loss(lower, upper, calibration.beta, calibration.temperature, self._labels)
        return loss


@jax.jit
def _loss(
    lower: Float[Array, " answers"],
    upper: Float[Array, " answers"],
    beta: Float[Array, ""],
    temperature: Float[Array, ""],
    labels: _Labels,
) -> Float[Array, ""]:
    def per_question(values: Array) -> Array:
        return jnp.zeros(len(lower)).at[labels.question].add(values)

    found = jnp.isfinite(lower) & jnp.isfinite(upper)
    lower, upper = jnp.where(found, lower, 0.0), jnp.where(found, upper, 1.0)
    midpoint = jnp.clip((lower + upper) / 2, EPSILON, 1 - EPSILON)
    log_loss = -jnp.log(jnp.where(labels.right, midpoint, 1 - midpoint))

    logits = confidence(lower, upper, beta) / temperature
    best = jnp.full(len(lower), -jnp.inf).at[labels.question].max(jax.lax.stop_gradient(logits))
    logits -= best[labels.question]
    log_softmax = logits - jnp.log(per_question(jnp.exp(logits))[labels.question])
    losses = log_loss - CHOICE_WEIGHT * labels.right * log_softmax
    return (found * labels.weight * losses).sum()
