"""Sequential linear programming, for small problems with constraints.

Each step linearises the share and the constrained probabilities, and moves to the optimum of that
linear program within a trust region. Every row has its own radius, which shrinks when the row
turns back and grows while it presses on. No step is ever rejected.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from credax.solver.compiler.problem import IntervalEnds
from credax.solver.inner import starts
from credax.solver.inner.optimum import (
    CONVERGED,
    DROPPED,
    FEASIBLE,
    GAP,
    RUNNING,
    SAME,
    VIOLATION,
    LocalOptimum,
    residuals,
)
from credax.solver.inner.searches.simplex import UNBOUNDED, maximise

# From scratch space and rows, to the same space and the lanes of the pairs (fails, holds).
Evaluate = Callable[[Array, Array], tuple[Array, Array, Array]]

# Starts for a bound without evidence and with it, which makes local optima more common.
EFFORT = {False: starts.Effort(least=3, most=12), True: starts.Effort(least=5, most=24)}

_MAX_STEPS = 40
# Box ends at 0 or 1 move inwards by this share of the box, so that no condition loses all its mass.
INSET = 1e-6
_SHRINK, _GROW, _LEAST_RADIUS = 0.35, 2.0, 1e-6
# A search this near its end, in share and in violation, stops if an earlier one did as well.
_NEAR = 1e-3
_TINY = 1e-30


class _State(NamedTuple):
    """`found` describes the point from which the last `move` led to `rows`."""

    scratch: Array
    rows: Float[Array, " rows"]
    radius: Float[Array, " rows"]
    move: Float[Array, " rows"]
    found: LocalOptimum


def search(
    circuit: Evaluate,
    scratch: Array,
    ends: IntervalEnds,
    affirmed: Bool[Array, ""],
    first: Float[Array, " rows"],
    effort: starts.Effort,
) -> tuple[Array, LocalOptimum]:
    """The best of several searches: from the rows `first`, and then from scattered points."""
    low = jnp.maximum(ends.row_lower, INSET * ends.row_upper)
    high = jnp.minimum(ends.row_upper, 1 - INSET * (1 - ends.row_lower))
    ends = ends._replace(row_lower=low, row_upper=high)

    def from_start(scratch: Array, number: Int[Array, ""], best: LocalOptimum, _: Array) -> tuple:
        drawn = low + (high - low) * starts.scattered(len(low), number)
        rows = jnp.clip(jnp.where(number == 0, first, drawn), low, high)
        to_beat = best.converged_share(jnp)
        state = lax.while_loop(
            lambda state: state.found.outcome == RUNNING,
            lambda state: _step(circuit, ends, affirmed, to_beat, state),
            _State(
                scratch=scratch,
                rows=rows,
                radius=jnp.ones_like(rows),
                move=jnp.zeros_like(rows),
                found=best._replace(outcome=jnp.int32(RUNNING), steps=jnp.int32(0)),
            ),
        )
        return state.scratch, state.found

    return starts.best_of(from_start, scratch, first, len(ends.lower), effort)


def _step(
    circuit: Evaluate, ends: IntervalEnds, affirmed: Array, to_beat: Array, state: _State
) -> _State:
    rows, radius = state.rows, state.radius
    scratch, fails_lanes, holds_lanes = circuit(state.scratch, rows)
    fails, holds = fails_lanes[:, -1], holds_lanes[:, -1]
    mass = fails + holds
    reciprocal = 1 / jnp.maximum(mass, _TINY)
    failing, holding = fails * reciprocal, holds * reciprocal
    jacobian = (holds_lanes - holds[:, None]) * (failing * reciprocal)[:, None]
    jacobian -= (fails_lanes - fails[:, None]) * (holding * reciprocal)[:, None]
    gradient = jnp.where(affirmed, jacobian[0], -jacobian[0])

    # An end at 0 or 1 says nothing, and neither does a sentence whose condition is impossible.
    possible = mass[1:] > _TINY
    under = jnp.minimum(ends.lower, 1 - INSET) - holding[1:]
    over = jnp.maximum(ends.upper, INSET) - holding[1:]
    intervals = (
        jnp.where(possible & (ends.lower > 0), under, -UNBOUNDED),
        jnp.where(possible & (ends.upper < 1), over, UNBOUNDED),
    )
    box = jnp.maximum(ends.row_lower - rows, -radius), jnp.minimum(ends.row_upper - rows, radius)
    step = maximise(gradient, box, jacobian[1:], intervals)

    # What the step gains, and what more the trust region withholds.
    gain = (gradient * step.move).sum()
    room = jnp.where(step.box_slopes > 0, ends.row_upper, ends.row_lower) - rows - step.move
    gap = jnp.abs(gain + (step.box_slopes * room).sum())
    off = residuals(fails[1:], holds[1:], mass[0], ends.lower, ends.upper)
    violation = jnp.maximum(off.under, off.over).max()
    favoured, opposed = (
        jnp.where(affirmed, holds[0], fails[0]),
        jnp.where(affirmed, fails[0], holds[0]),
    )

    steps, feasible = state.found.steps + 1, violation < VIOLATION
    converged = step.feasible & feasible & (gap < GAP)
    near = step.feasible & (jnp.abs(gain) < _NEAR) & (violation < _NEAR)
    beaten = near & (favoured * reciprocal[0] + gain < to_beat + SAME / 2)
    spent = steps >= _MAX_STEPS
    outcome = jnp.where(beaten | spent | ~(mass[0] > 0), DROPPED, RUNNING)
    outcome = jnp.where(converged, CONVERGED, jnp.where(spent & feasible, FEASIBLE, outcome))
    correction = jnp.clip(jnp.where(converged | beaten, gain * mass[0], 0), -favoured, opposed)

    move = jnp.clip(step.move, *box)
    turned = move * state.move < 0
    shrunk = _SHRINK * jnp.minimum(radius, jnp.maximum(jnp.abs(move), jnp.abs(state.move)))
    pressing = ~step.feasible | (~turned & (jnp.abs(move) >= 0.999 * radius))
    radius = jnp.where(pressing, _GROW * radius, jnp.where(turned, shrunk, radius))
    return _State(
        scratch=scratch,
        rows=jnp.clip(rows + move, ends.row_lower, ends.row_upper),
        radius=jnp.clip(radius, _LEAST_RADIUS, 1),
        move=move,
        found=LocalOptimum(
            rows=rows,
            row_slopes=step.box_slopes,
            slopes=step.slopes,
            favoured=favoured + correction,
            opposed=opposed - correction,
            outcome=outcome.astype(jnp.int32),
            steps=steps,
        ),
    )
