"""Fit β: how much an answer's width should count against it when the answers are ranked."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy.optimize import minimize

from credax.selection.calibration.parameters import Calibration
from credax.selection.decision import Decision, confidence
from credax.selection.encoding import padded_size

# Prior standard deviations, about the values that the fit starts from.
_BETA_LEEWAY, _LOG_TEMPERATURE_LEEWAY = 0.5, 1.0
_LEAST_TEMPERATURE = 0.01


def fit_beta(
    calibration: Calibration, decisions: Sequence[Decision], right: Sequence[Sequence[bool]]
) -> Calibration:
    """Fit β and the temperature by the cross-entropy of a softmax over the answers' confidences.

    Only questions that have a right answer and a wrong one tell of them. β stays at 0 or above,
    as a negative one would make wide intervals look safe.
    """
    rows = [
        (number, answer.lower, answer.upper, mark)
        for number, (decision, marks) in enumerate(zip(decisions, right, strict=True))
        if decision.answer is not None and any(marks) and not all(marks)
        for answer, mark in zip(decision.answers, marks, strict=True)
    ]
    if not rows:
        return calibration
    # The padding is one more question, all of whose answers are right, and so it costs nothing.
    size = padded_size(max(len(rows), len(decisions)) + 1)
    rows += [(len(decisions), 0.0, 0.0, True)] * (size - len(rows))
    columns = [np.array(column) for column in zip(*rows, strict=True)]
    start = np.array([calibration.beta, np.log(calibration.temperature)], float)

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _loss_and_gradient(point, start, *columns)
        return float(value), np.asarray(gradient, float)

    limits = [(0.0, None), (np.log(_LEAST_TEMPERATURE), None)]
    beta, log_temperature = minimize(objective, start, jac=True, bounds=limits).x.tolist()
    temperature = float(np.exp(log_temperature))
    return replace(calibration, beta=round(beta, 4), temperature=round(temperature, 4))


@jax.jit
@jax.value_and_grad
def _loss_and_gradient(
    point: Float[Array, "2"],
    start: Float[Array, "2"],
    question: Int[Array, " answers"],
    lower: Float[Array, " answers"],
    upper: Float[Array, " answers"],
    right: Bool[Array, " answers"],
) -> Float[Array, ""]:
    logits = confidence(lower, upper, point[0]) / jnp.exp(point[1])

    def log_sum(included: Array) -> Array:
        """Per question, the log of the summed exponentials of the included answers' logits."""
        terms = jnp.where(included, logits, -jnp.inf)
        top = jax.ops.segment_max(jax.lax.stop_gradient(terms), question, len(terms))
        sums = jax.ops.segment_sum(jnp.exp(terms - top[question]), question, len(terms))
        return jnp.where(sums > 0, top + jnp.log(jnp.maximum(sums, 1e-30)), 0.0)

    distance = (point - start) / jnp.array([_BETA_LEEWAY, _LOG_TEMPERATURE_LEEWAY])
    return (log_sum(jnp.ones_like(right)) - log_sum(right)).sum() + (distance**2).sum() / 2
