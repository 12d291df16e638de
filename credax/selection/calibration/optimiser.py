"""The likeliest calibration under a Gaussian prior, by Fisher scoring.

Each step minimises a quadratic model of the loss, whose curvature is the Fisher information of the
labels plus the precision of the prior. The inverse of that curvature at the optimum is the Laplace
approximation of what the labels leave unknown.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy.optimize import lsq_linear

from credax.selection.calibration.likelihood import Derivatives, Likelihood
from credax.selection.calibration.parameters import Calibration, Doubt
from credax.selection.encoding import FIRST_NUMBER
from credax.selection.evidence.judges import SCORE
from credax.selection.intervals import as_vector

Progress = Callable[[float, float], None]
"""Called after each step with the loss on the labels and the loss expected on new questions."""

MAX_STEPS = 20
# The first steps are damped by the weight of one more prior for so many labels.
_LABELS_A_DAMPING = 25
# A step that promises less than this, in nats over all the labels, is far within their noise.
_LEAST_GAIN = 0.1
# Nor is one that promises less than this share of the loss worth its time.
_LEAST_SHARE = 3e-4
# Whatever the labels say, failed arithmetic counts at least so much against a reply and a claim.
_FAILED_ARITHMETIC = {
    "candidate.weights.failed_arithmetic": -0.25,
    "claim.weights.failed_arithmetic": -1.0,
}
_SEVERAL_SCORES = 4

Vector = Float[np.ndarray, " free"]
Matrix = Float[np.ndarray, "free free"]


class Optimum(NamedTuple):
    """The fitted calibration, the information about its free numbers, and each step's losses."""

    calibration: Calibration
    information: Matrix
    history: list[tuple[float, float]]


class _Point(NamedTuple):
    values: Vector
    objective: float
    gradient: Vector
    labels: Derivatives


class Posterior:
    """The numbers that `prior` names, given some labels. The prior is centred on `start`."""

    def __init__(self, start: Calibration, prior: Doubt, likelihoods: Sequence[Likelihood]) -> None:
        self._start, self._likelihoods = start, likelihoods
        names = start.names()
        self._free = np.array([FIRST_NUMBER + names.index(name) for name in prior.names])
        self._numbers = np.asarray(as_vector(start))
        self._centre = self._numbers[self._free].astype(float)
        self._precision = np.linalg.inv(prior.covariance)
        self._least, self._most = np.array([_limits(name, names) for name in prior.names]).T

    def information_at_start(self) -> Matrix:
        return self._at(self._centre).labels.information

    def maximise(self, progress: Progress | None = None) -> Optimum:
        point = self._at(self._centre.clip(self._least, self._most))
        history, damping = [self._losses(point)], len(point.labels.losses) / _LABELS_A_DAMPING
        for _ in range(MAX_STEPS):
            step, gain = self._step(point, damping)
            if gain < max(_LEAST_GAIN, _LEAST_SHARE * point.objective):
                break
            tried = self._at(point.values + step)
            if tried.objective < point.objective:
                point, damping = tried, damping / 3
                history.append(self._losses(point))
            else:
                damping = 5 * damping + 1
            if progress:
                progress(*history[-1])
        return Optimum(self._calibration(point.values), point.labels.information, history)

    def _at(self, values: Vector) -> _Point:
        numbers = self._numbers.copy()
        numbers[self._free] = values
        parts = [likelihood(numbers) for likelihood in self._likelihoods]
        information = np.sum([part.information for part in parts], axis=0)
        labels = Derivatives(
            losses=np.concatenate([part.losses for part in parts]),
            gradients=np.concatenate([part.gradients[:, self._free] for part in parts]),
            information=information[np.ix_(self._free, self._free)],
        )
        pull = self._precision @ (values - self._centre)
        objective = labels.losses.sum() + pull @ (values - self._centre) / 2
        return _Point(values, objective, labels.gradients.sum(axis=0) + pull, labels)

    def _step(self, point: _Point, damping: float) -> tuple[Vector, float]:
        """The best step within the limits by the quadratic model, and what it promises to gain.

        `damping` stiffens the prior, which shortens the steps that the labels say least about.
        """
        curvature = point.labels.information + (1 + damping) * self._precision
        root = np.linalg.cholesky(curvature)
        room = self._least - point.values, self._most - point.values
        step = lsq_linear(root.T, -np.linalg.solve(root, point.gradient), room, method="bvls").x
        return step, -(point.gradient @ step + step @ curvature @ step / 2)

    def _losses(self, point: _Point) -> tuple[float, float]:
        """The mean loss, and an estimate of it with each question left out of the fit in turn.

        Leaving out a question with the gradient g raises its loss by about g · curvature⁻¹ g.
        """
        losses, gradients, information = point.labels
        moves = np.linalg.solve(information + self._precision, gradients.T).T
        left_out = losses + (gradients * moves).sum(axis=1)
        return round(float(losses.mean()), 4), round(float(left_out.mean()), 4)

    def _calibration(self, values: Vector) -> Calibration:
        leaves, structure = jax.tree.flatten(self._start)
        for place, value in zip(self._free, values.round(4).tolist(), strict=True):
            leaves[place - FIRST_NUMBER] = value
        calibration: Calibration = jax.tree.unflatten(structure, leaves)
        return calibration


def _limits(name: str, names: Sequence[str]) -> tuple[float, float]:
    """The range that the method needs for one of a calibration's numbers.

    A judge that misleads is ignored, and not read backwards. But among several given scores, one
    may be subtracted, which cancels a bias that the others share.
    """
    given = [other for other in names if other.startswith(f"candidate.slopes.{SCORE}:")]
    if name in given and len(given) >= _SEVERAL_SCORES:
        return -math.inf, math.inf
    if name.startswith(("candidate.slopes.", "claim.slopes.")):
        return 0.0, math.inf
    if name.startswith("strengths.") or name == "repeat":
        return 0.01, 0.99
    return -math.inf, _FAILED_ARITHMETIC.get(name, math.inf)
