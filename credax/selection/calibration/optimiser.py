"""The calibration of least loss, by optax's L-BFGS.

It moves in coordinates in which the loss starts out round: the curvature there, which is the
Fisher information of the labels plus the precision of the prior, is the identity. A dozen steps
then do what would take plain gradient descent hundreds.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy.special import expit

from credax.selection.calibration.loss import Loss
from credax.selection.calibration.parameters import Calibration
from credax.selection.calibration.prior import Matrix
from credax.selection.encoding import FIRST_NUMBER, places
from credax.selection.evidence.judges import SCORE
from credax.selection.intervals import as_vector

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


class _Point(NamedTuple):
    position: np.ndarray
    numbers: np.ndarray
    total: float
    gradient: np.ndarray
    losses: tuple[float, float]


def minimise(
    loss: Loss,
    start: Calibration,
    information: Matrix,
    progress: Progress | None = None,
) -> tuple[Calibration, History]:
    """The fitted calibration and each step's losses. `information` is that of the labels."""
    first, free = np.array(as_vector(start)), loss.prior.places
    least, most = _limits(start, loss.prior.names)
    curvature = information + loss.prior.precision
    curvature += loss.questions * np.diag([_CURVATURES.get(name, 0) for name in loss.prior.names])
    # Positions are as long as the vector of numbers, so that fits share compiled code.
    axes = np.pad(
        np.linalg.inv(np.linalg.cholesky(curvature)).T, ((0, 0), (0, len(first) - len(free)))
    )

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
            break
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
