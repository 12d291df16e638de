"""Gradient descent on a calibration, through the solver, with early stopping."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float

from credax.selection.calibration.loss import Loss
from credax.selection.calibration.parameters import Calibration, Sigmoid

Progress = Callable[[int, float, float], None]
"""Called after each epoch with its number, the fitted loss and the held-back loss."""

LEARNING_RATE = 0.08
MAX_EPOCHS, PATIENCE = 40, 3
EPOCH_STEPS, SETTLING_STEPS = 6, 30
MIN_GAIN = 1e-3
PRIOR = 2.0
FAILED_ARITHMETIC = -1.0

_ADAM = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b1=0.8, b2=0.99))


def _map(
    calibration: Calibration,
    strength: Callable[[Any], Array],
    temperature: Callable[[Any], Array],
) -> Calibration:
    return replace(
        calibration,
        strengths={name: strength(value) for name, value in calibration.strengths.items()},
        temperature=temperature(calibration.temperature),
    )


@jax.jit
def _free(calibration: Calibration) -> Calibration:
    """Strengths as logits and the temperature as its log, so that one step size suits all."""
    arrays = jax.tree.map(lambda leaf: jnp.asarray(leaf, jnp.float32), calibration)
    return _map(arrays, jax.scipy.special.logit, jnp.log)


@jax.jit
def _natural(free: Calibration) -> Calibration:
    return _map(free, jax.nn.sigmoid, jnp.exp)


def _project(free: Calibration) -> Calibration:
    """Hold the signs that the method needs, whatever the labels say.

    A negative β ruins flagging, a judge is never read backwards, and failed arithmetic always
    counts against a claim and its candidate.
    """

    def level(sigmoid: Sigmoid) -> Sigmoid:
        failed = jnp.minimum(sigmoid.weights["failed_arithmetic"], FAILED_ARITHMETIC)
        return replace(
            sigmoid,
            slopes={name: jnp.maximum(slope, 0.0) for name, slope in sigmoid.slopes.items()},
            weights={**sigmoid.weights, "failed_arithmetic": failed},
        )

    return replace(
        free,
        beta=jnp.maximum(free.beta, 0.0),
        candidate=level(free.candidate),
        claim=level(free.claim),
    )


def _penalty(free: Calibration, start: Calibration) -> Float[Array, ""]:
    """A Gaussian prior about the start. Named judges lean on the unseen judge of their kind."""

    def pooled(now: Sigmoid, then: Sigmoid) -> Sigmoid:
        slopes = {
            name: now.slopes[name.partition(":")[0]] if ":" in name else slope
            for name, slope in then.slopes.items()
        }
        return replace(then, slopes=slopes)

    centre = replace(
        start,
        candidate=pooled(free.candidate, start.candidate),
        claim=pooled(free.claim, start.claim),
        # Agents differ more than features matter, so their prior is twice as wide.
        reliability={name: value / 2 for name, value in free.reliability.items()},
        beta=free.beta,
        temperature=free.temperature,
    )
    distance: Array = optax.tree.norm(optax.tree.sub(free, centre), squared=True)
    return PRIOR / 2 * distance


@jax.jit
def _update(
    free: Calibration,
    state: optax.OptState,
    gradient: Calibration,
    start: Calibration,
    questions: float,
    rate: float,
) -> tuple[Calibration, optax.OptState]:
    (pulled,) = jax.vjp(_natural, free)[1](gradient)
    total = optax.tree.add_scale(pulled, 1 / questions, jax.grad(_penalty)(free, start))
    direction, state = _ADAM.update(total, state)
    return _project(optax.tree.add_scale(free, -rate, direction)), state


def _mean(losses: Sequence[Loss], values: Sequence[Any]) -> float:
    return float(np.average(values, weights=[loss.size for loss in losses]))


def descend(
    calibration: Calibration,
    fitted: Sequence[Loss],
    held_back: Sequence[Loss],
    rng: np.random.Generator,
    progress: Progress | None = None,
    beta_only: bool = False,
) -> tuple[Calibration, list[tuple[float, float]]]:
    """Descend on `fitted` until `held_back` stops improving, then settle on both.

    The settling steps shrink to nothing, so they average the batches' noise away and let the
    held-back labels count too. Returns the leaves, and both losses of each epoch before that.
    """
    start = _free(calibration.numbers())
    questions = float(sum(loss.size for loss in (*fitted, *held_back)))
    free, state = start, _ADAM.init(start)

    def step(loss: Loss, rate: float) -> Array:
        nonlocal free, state
        value: Array
        value, gradient = jax.value_and_grad(loss)(_natural(free))
        if beta_only:
            still = optax.tree.zeros_like(gradient)
            gradient = replace(still, beta=gradient.beta, temperature=gradient.temperature)
        free, state = _update(free, state, gradient, start, questions, rate)
        if beta_only:
            free = replace(start, beta=free.beta, temperature=free.temperature)
        return value

    def shuffled(losses: Sequence[Loss], steps: int) -> list[Loss]:
        """Whole passes over `losses`, as many as it takes to make `steps` steps."""
        passes = range(math.ceil(steps / len(losses)))
        return [losses[index] for _ in passes for index in rng.permutation(len(losses))]

    history: list[tuple[float, float]] = []
    best, best_loss, best_epoch = start, math.inf, 0
    while len(history) < min(MAX_EPOCHS, best_epoch + PATIENCE):
        order = shuffled(fitted, EPOCH_STEPS)
        values = [step(loss, LEARNING_RATE) for loss in order]
        checked = _mean(held_back, [loss(_natural(free)) for loss in held_back])
        history.append((round(_mean(order, values), 4), round(checked, 4)))
        if progress:
            progress(len(history), *history[-1])
        if checked < best_loss * (1 - MIN_GAIN):
            best, best_loss, best_epoch = free, checked, len(history)

    free, order = best, shuffled([*fitted, *held_back], SETTLING_STEPS)
    for index, loss in enumerate(order):
        step(loss, LEARNING_RATE * (1 - index / len(order)))
    return _natural(free), history
