"""Sequential linear programming, for small problems with constraints.

Each step linearises the share and the constrained probabilities, and moves to the optimum of that
linear program within a trust region. Every row has its own radius, which shrinks when the row
turns back and grows while it presses on. No step is ever rejected.
"""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from credax.solver.compiler.problem import IntervalEnds
from credax.solver.inner import starts
from credax.solver.inner.checks import VANISHING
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
# In a fine problem those at 0 move less.
INSET = 1e-6
# A constraint whose probability, and every row's effect on it, is below this gets a smaller unit.
# The simplex method would otherwise take it all for rounding error.
_RARE = 1e-2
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
    fineness: Float[Array, ""] | None,
) -> tuple[Array, LocalOptimum]:
    """The best of several searches: from the rows `first`, and then from scattered points.

    `fineness` comes from `fineness_of`. A caller who knows that it is 1 may pass None, for a
    faster kernel.
    """
    inset = INSET if fineness is None else INSET * fineness
    is_fine = None if fineness is None else fineness < 1
    low = jnp.maximum(ends.row_lower, inset * ends.row_upper)
    high = jnp.minimum(ends.row_upper, 1 - INSET * (1 - ends.row_lower))
    ends = ends._replace(row_lower=low, row_upper=high)

    def from_start(scratch: Array, number: Int[Array, ""], best: LocalOptimum, _: Array) -> tuple:
        drawn = low + (high - low) * starts.scattered(len(low), number)
        rows = jnp.clip(jnp.where(number == 0, first, drawn), low, high)
        to_beat = best.converged_share(jnp)
        state = lax.while_loop(
            lambda state: state.found.outcome == RUNNING,
            lambda state: _step(circuit, ends, affirmed, to_beat, is_fine, state),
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


def fineness_of(lower: Float[Any, "... constraints"], xp: ModuleType) -> Float[Any, "..."]:
    """1, or less for a *fine* problem: one with a lower end between 0 and `VANISHING`."""
    rarest = xp.where(lower > 0, lower, 1).min(-1, initial=1)
    return xp.minimum(rarest / VANISHING, 1)


class _Units(NamedTuple):
    """What counts as 1 in a step's linear program, which takes all below 1e-6 for rounding."""

    rows: Float[Array, " rows"] | float
    constraints: Float[Array, " constraints"]


def _units(
    slopes: Float[Array, "constraints rows"],
    holding: Float[Array, " constraints"],
    ends: IntervalEnds,
    is_fine: Bool[Array, ""] | None,
) -> _Units:
    """The units at one point, most of which are 1.

    A fine problem measures a rare event by its own probability, and each row by the move that
    would change some constraint by a whole unit.
    """
    effect = (jnp.abs(slopes) * (ends.row_upper - ends.row_lower)).max(1)
    size = jnp.maximum(effect, holding)
    usual = jnp.where((size < _RARE) & (size > _TINY), size / _RARE, 1)
    if is_fine is None:
        return _Units(rows=1.0, constraints=usual)
    own = jnp.maximum(holding, ends.lower)
    is_rare = (own < _RARE) & (own > _TINY) & (ends.upper > 0)
    constraints = jnp.where(is_fine & is_rare, own, usual)
    steepest = (jnp.abs(slopes) / constraints[:, None]).max(0)
    return _Units(rows=jnp.where(is_fine, 1 / jnp.maximum(steepest, 1), 1), constraints=constraints)


def _step(
    circuit: Evaluate,
    ends: IntervalEnds,
    affirmed: Array,
    to_beat: Array,
    is_fine: Array | None,
    state: _State,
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

    row_unit, unit = _units(jacobian[1:], holding[1:], ends, is_fine)
    gradient = gradient * row_unit
    under = (jnp.minimum(ends.lower, 1 - INSET) - holding[1:]) / unit
    over = (jnp.maximum(ends.upper, INSET * unit) - holding[1:]) / unit
    # An end at 0 or 1 says nothing, and neither does a sentence whose condition is impossible.
    possible = mass[1:] > _TINY
    intervals = (
        jnp.where(possible & (ends.lower > 0), under, -UNBOUNDED),
        jnp.where(possible & (ends.upper < 1), over, UNBOUNDED),
    )
    down, up = (ends.row_lower - rows) / row_unit, (ends.row_upper - rows) / row_unit
    box = jnp.maximum(down, -radius), jnp.minimum(up, radius)
    step = maximise(gradient, box, jacobian[1:] * row_unit / unit[:, None], intervals)

    # What the step gains, and what more the trust region withholds.
    gain = (gradient * step.move).sum()
    room = jnp.where(step.box_slopes > 0, up, down) - step.move
    gap = jnp.abs(gain + (step.box_slopes * room).sum())
    off = residuals(fails[1:], holds[1:], mass[0], ends.lower, ends.upper)
    violation = jnp.maximum(off.under, off.over).max()
    if is_fine is not None:
        # Breaking a sentence on a rare event leaves hardly any residual, so its own unit must tell.
        missed = jnp.maximum(intervals[0], -intervals[1]).max()
        violation = jnp.where(is_fine, jnp.maximum(violation, missed), violation)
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
        rows=jnp.clip(rows + move * row_unit, ends.row_lower, ends.row_upper),
        radius=jnp.clip(radius, _LEAST_RADIUS, 1),
        move=move,
        found=LocalOptimum(
            rows=rows,
            row_slopes=step.box_slopes / row_unit,
            slopes=step.slopes / unit,
            favoured=favoured + correction,
            opposed=opposed - correction,
            outcome=outcome.astype(jnp.int32),
            steps=steps,
        ),
    )
