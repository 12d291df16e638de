"""The state of a search, and the layout that the host and the traced driver share.

One attempt at a problem fills `LANES` lanes. Even lanes maximise the share of the query's
negation, which gives the lower bound, and odd lanes that of the query. Arrays here hold one
attempt, or a batch of attempts along a leading axis.
"""

from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from credax.solver.compiler.from_network import Intervals, Problem
from credax.solver.device.buckets import LANES, Bucket, wave_width

STARTS = LANES // 2

# What became of a lane. FEASIBLE ran out of rounds, and DROPPED could not beat another lane.
RUNNING, CONVERGED, FEASIBLE, DROPPED = range(4)

# Below this mass of evidence, float32 loses the products that the gradient needs.
FAINT = 1e-19

# Shares closer than this count as the same optimum.
SAME = 1e-4

# Only a lane that is stuck outside the constraints can hope for less than this.
NO_SHARE = -0.5


class State(NamedTuple):
    """`row_slopes` and `slopes` are derivatives of the share by the end of each row's and each
    constraint's interval that holds it back: positive for an upper end, negative for a lower.
    `share` is corrected by the multipliers for what the residuals still give or withhold.
    `to_beat` is the best share that any lane after the same bound has converged to.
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


class Endings(NamedTuple):
    """The two fields of a `State` by which lanes are compared."""

    share: Any
    outcome: Any


def bucket_for(problem: Problem) -> Bucket:
    """The first bucket of a doubling ladder that holds the problem."""

    def rung(nodes: int) -> Bucket:
        rows = nodes // 12
        if len(problem.constraints):
            return Bucket(nodes, rows, 2 * rows, rows, max(wave_width(nodes), 4))
        return Bucket(nodes, rows, LANES, LANES, wave_width(nodes))

    return next(b for b in (rung(384 << step) for step in count()) if b.fits(problem.circuit))


def chunk_size(bucket: Bucket) -> int:
    """Attempts side by side. A chunk waits for its slowest lane, so on a CPU it is small."""
    if jax.default_backend() != "cpu":
        return bucket.chunk
    return max(1, min(8, 6144 // bucket.nodes))


def pad_intervals(ends: Intervals, bucket: Bucket, xp: Any = np) -> Intervals:
    """Columns of the bucket's size. The query's pair, like padding, is bounded by 0 and 1."""

    def pad(values: Any, before: int, size: int, fill: float) -> Any:
        filler = xp.full(size - len(values), fill, values.dtype)
        return xp.concatenate([filler[:before], values, filler[before:]])[:, None]

    pairs = bucket.seeds // 2
    return Intervals(
        pad(ends.row_lower, 0, bucket.rows, 0),
        pad(ends.row_upper, 0, bucket.rows, 0),
        pad(ends.lower, 1, pairs, 0),
        pad(ends.upper, 1, pairs, 1),
    )


@lru_cache(maxsize=64)
def fractions(bucket: Bucket, attempt: int) -> Float[np.ndarray, "rows LANES"]:
    """Where in its box each row starts: the midpoint first, and then Beta(½, ½) draws.

    The draws depend on the row and the attempt alone, so no result depends on its batch.
    """
    uniform = np.random.default_rng(attempt).random((bucket.rows, LANES))
    drawn = np.sin(np.pi / 2 * uniform).clip(0.03, 0.9995) ** 2
    if attempt == 0:
        drawn[:, :2] = 0.5
    return drawn.astype(np.float32)


def fresh_state(rows: Any, multipliers: Any, to_beat: Any = NO_SHARE, xp: Any = np) -> State:
    lanes = xp.zeros((*rows.shape[:-2], LANES), rows.dtype)
    counter = xp.zeros(lanes.shape, np.int32)
    slopes = xp.zeros_like(multipliers[..., 0, :, :])
    scalars = *[lanes] * 5, (lanes + to_beat).astype(rows.dtype), counter, counter
    return State(rows, multipliers, xp.zeros_like(rows), slopes, *scalars)


def converged_share(state: State | Endings, xp: Any = np) -> Any:
    return xp.where(state.outcome == CONVERGED, state.share, NO_SHARE)


def merit(state: State | Endings, xp: Any = np) -> Any:
    """Ranks lanes by share: -1 without a witness, and a converged lane wins a near tie."""
    unfinished = xp.where(state.outcome == FEASIBLE, state.share - SAME, -1)
    return xp.where(state.outcome == CONVERGED, state.share, unfinished)


def interval_slopes(problem: Problem, row_slopes: Any, slopes: Any, xp: Any = np) -> Intervals:
    """The envelope theorem: a share's derivatives by every end of `problem.intervals`."""
    rows, pairs = row_slopes[: len(problem.boxes)], slopes[1 : 1 + len(problem.constraints)]
    return Intervals(*(end(part, 0) for part in (rows, pairs) for end in (xp.minimum, xp.maximum)))
