"""How likely some labels are under a calibration's bounds, with derivatives through the solver."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from scipy.sparse import coo_array

from credax.selection.calibration.parameters import Calibration
from credax.selection.intervals import EPSILON, Numbers, intervals, log_idle_jacobian
from credax.selection.network.answer_bounds import AnswerBounds
from credax.selection.network.method import Prepared


class Derivatives(NamedTuple):
    """Each question's loss and gradient, and the Fisher information of all the questions."""

    losses: Float[np.ndarray, " questions"]
    gradients: Float[np.ndarray, "questions numbers"]
    information: Float[np.ndarray, "numbers numbers"]


class Likelihood:
    """The log-loss of some labelled questions, as a function of a calibration's numbers.

    A question's outcomes are its answers and "none of these". Their midpoints, scaled to sum to
    one, are their chances, and the loss is minus the log of the chance of those that are right.
    """

    def __init__(
        self,
        questions: Sequence[Prepared],
        right: Sequence[Sequence[bool]],
        calibration: Calibration,
    ) -> None:
        """`right` tells for each question which of its answers are right."""
        self.bounds = AnswerBounds(questions, calibration)
        self._right = np.concatenate([[*marks, not any(marks)] for marks in right])
        self._first = self.bounds.first_outcome[:-1]
        self._question = np.repeat(np.arange(len(questions)), np.diff(self.bounds.first_outcome))
        self._rank = np.arange(len(self._question)) - self._first[self._question]

    def __call__(self, numbers: Numbers) -> Derivatives:
        midpoints, jacobian = self._midpoints(numbers)
        # A question that the solver failed on has even chances, and so teaches nothing.
        solved = self._summed(~np.isfinite(midpoints))[self._question] == 0
        midpoints = np.where(solved, np.maximum(midpoints, EPSILON**2), 1.0)
        jacobian = np.where(solved[:, None], jacobian, 0.0)

        totals = self._summed(midpoints)[self._question]
        shares = midpoints / totals
        slopes = jacobian - shares[:, None] * self._summed(jacobian)[self._question]
        slopes /= totals[:, None]
        likelihoods = self._summed(shares * self._right)
        return Derivatives(
            losses=-np.log(likelihoods),
            gradients=-self._summed(slopes * self._right[:, None]) / likelihoods[:, None],
            information=slopes.T @ (slopes / shares[:, None]),
        )

    def _midpoints(
        self, numbers: Numbers
    ) -> tuple[Float[np.ndarray, " outcomes"], Float[np.ndarray, "outcomes numbers"]]:
        """Every outcome's midpoint, and its gradient.

        Questions share no slot, so one backward pass serves the n-th outcome of all of them.
        """
        inputs, first_slot = self.bounds.inputs, self.bounds.first_slot
        slots = intervals(numbers, inputs).slots
        (lower, upper), pull_back = jax.vjp(self.bounds.outcome_ends, *slots)
        of_items = np.asarray(log_idle_jacobian(numbers, inputs))
        # A slot is 1 - exp(Σ share · log idle) over its terms, unless that is cut off near 1.
        of_terms = np.where(slots < 1 - EPSILON, slots - 1, 0)[:, inputs.slot] * inputs.share
        places = first_slot.searchsorted(inputs.slot, side="right") - 1, inputs.item
        shape = len(self._first), of_items.shape[1]

        jacobian = np.zeros((len(self._rank), len(numbers)))
        for rank in range(self._rank.max() + 1):
            chosen = self._rank == rank
            half = (chosen / 2).astype(lower.dtype)
            in_terms = np.array(pull_back((half, half)))[:, inputs.slot] * of_terms
            for end in range(2):
                by_question = coo_array((in_terms[end], places), shape) @ of_items[end]
                jacobian[chosen] += by_question[self._question[chosen]]
        return (np.asarray(lower, float) + np.asarray(upper, float)) / 2, jacobian

    def _summed(self, values: np.ndarray) -> np.ndarray:
        """Sums over each question's outcomes."""
        return np.add.reduceat(values, self._first)
