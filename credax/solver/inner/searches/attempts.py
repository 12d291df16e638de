"""The state of the augmented Lagrangian, which the host and the traced driver share.

One *attempt* at a problem fills `LANES` lanes. Even lanes maximise the share of the query's
negation, which gives the lower bound, and odd lanes that of the query. Arrays here hold one
attempt, or a batch of attempts along a leading axis.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.problem import Problem
from credax.solver.compiler.structure.rows import FREE, PADDING
from credax.solver.device.buckets import LANES, Bucket
from credax.solver.device.padding import padded
from credax.solver.inner.optimum import CONVERGED, FEASIBLE, NO_SHARE, RUNNING, SAME, LocalOptimum
from credax.solver.inner.starts import scattered

STARTS = LANES // 2


class State(NamedTuple):
    """The slopes are those of `LocalOptimum`, and so is the correction of `share`.

    The first pair is the query's, and constrains nothing. `to_beat` is the best share that any
    lane after the same bound has converged to.
    """

    rows: Float[Any, "... rows lanes"]
    multipliers: Float[Any, "... 2 pairs lanes"]
    row_slopes: Float[Any, "... rows lanes"]
    slopes: Float[Any, "... pairs lanes"]
    share: Any
    mass: Any
    violation: Any
    penalty: Any
    step: Any
    to_beat: Any
    rounds: Any
    outcome: Any

    def optimum(self) -> LocalOptimum:
        """For a state whose lanes have been moved to a leading axis."""
        return LocalOptimum(
            rows=self.rows,
            row_slopes=self.row_slopes,
            slopes=self.slopes,
            favoured=self.share * self.mass,
            opposed=(1 - self.share) * self.mass,
            outcome=self.outcome,
            steps=self.rounds,
        )


class Endings(NamedTuple):
    """The two fields of a `State` by which lanes are compared."""

    share: Any
    outcome: Any


def padded_sources(problem: Problem, bucket: Bucket) -> tuple[np.ndarray, np.ndarray]:
    """The sources of a bucket's rows, and of its pairs."""
    pairs = [FREE, *problem.constraints]
    return padded(problem.rows, bucket.rows, PADDING), padded(pairs, bucket.seeds // 2, FREE)


def fractions(rows: int, attempts: np.ndarray) -> Float[np.ndarray, "attempts rows LANES"]:
    """Where in its box each row starts. Attempt 0 tries the midpoint first."""
    draws = STARTS * attempts[:, None] + np.arange(LANES) // 2
    return np.where(draws == 0, np.float32(0.5), scattered(rows, draws, np)).swapaxes(0, 1)


def fresh_state(rows: Any, multipliers: Any, to_beat: Any = NO_SHARE, xp: Any = np) -> State:
    zero = xp.zeros((*rows.shape[:-2], LANES), rows.dtype)
    return State(
        rows=rows,
        multipliers=multipliers,
        row_slopes=xp.zeros_like(rows),
        slopes=xp.zeros_like(multipliers[..., 0, :, :]),
        share=zero,
        mass=zero,
        violation=zero,
        penalty=zero,
        step=zero,
        to_beat=(zero + to_beat).astype(rows.dtype),
        rounds=xp.zeros(zero.shape, np.int32),
        outcome=xp.full(zero.shape, RUNNING, np.int32),
    )


def merit(state: State | Endings, xp: Any = np) -> Any:
    """Ranks lanes by share: -1 without a witness, and a converged lane wins a near tie."""
    unfinished = xp.where(state.outcome == FEASIBLE, state.share - SAME, -1)
    return xp.where(state.outcome == CONVERGED, state.share, unfinished)
