"""Sequential linear programming, for small problems with constraints.

Each step linearises the share and the constrained probabilities, and moves to the optimum of that
linear program within a trust region. Every row has its own radius, which shrinks when the row
turns back and grows while it presses on. No step is ever rejected.

The model is a tape, which has one lane and gives the whole Jacobian.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from credax.solver.compiler.problem import IntervalEnds
from credax.solver.device.machine import Tape, entry
from credax.solver.inner.checks import GAP, INSET, VANISHING, VIOLATION, inset_boxes, residuals
from credax.solver.inner.solve import Search, Start, scattered
from credax.solver.optimum import CONVERGED, DROPPED, FEASIBLE, SAME, LocalOptimum

# A constraint whose probability, and every row's effect on it, is below this gets a smaller unit.
# The simplex method would otherwise take it all for rounding error.
_RARE = 1e-2
_SHRINK, _GROW, _LEAST_RADIUS = 0.35, 2.0, 1e-6
# A search this near its end, in share and in violation, stops if an earlier one did as well.
_NEAR = 1e-3
_TINY = 1e-30

# A cost, a violation and a pivot below these are rounding errors of float32.
_NO_COST, _FEASIBLE, _NO_PIVOT = 1e-7, 5e-7, 2e-6
_UNBOUNDED = 1e9
# The low bits of a float that carry its position through a reduction. No axis is longer than 64.
_POSITION = 63


class _State(NamedTuple):
    """`found` describes the point from which the last `move` led to `rows`.

    The boxes in `ends` are inset. A problem `is_fine` if a constraint keeps a rare event possible.
    """

    found: LocalOptimum
    running: Bool[Array, " lanes"]
    rows: Float[Array, " rows"]
    radius: Float[Array, " rows"]
    move: Float[Array, " rows"]
    to_beat: Float[Array, ""]
    ends: IntervalEnds
    is_fine: Bool[Array, ""]


@dataclass(frozen=True)
class SequentialLP(Search):
    max_steps: int = 40
    evaluations: int = 4
    precision: float = GAP
    enough: int = 5

    def init(self, model: Tape, start: Start) -> _State:
        low, high = inset_boxes(model.ends)
        rows = jnp.where(start.number == 0, start.best.rows, scattered(low, high, start.number))
        return _State(
            found=start.best,
            running=jnp.ones(1, bool),
            rows=jnp.clip(rows[:, 0], low, high),
            radius=jnp.ones_like(low),
            move=jnp.zeros_like(low),
            to_beat=start.to_beat[0],
            ends=model.ends._replace(row_lower=low, row_upper=high),
            is_fine=((model.ends.lower > 0) & (model.ends.lower < VANISHING)).any(),
        )

    def step(self, model: Tape, scratch: Array, state: _State, hurry: Any) -> tuple:
        scratch, fails, holds = model.raised(scratch, state.rows)
        return scratch, _step(fails, holds, model.affirmed, state)


def _units(
    slopes: Float[Array, "constraints rows"],
    holding: Float[Array, " constraints"],
    ends: IntervalEnds,
    is_fine: Bool[Array, ""],
) -> tuple[Float[Array, " rows"], Float[Array, " constraints"]]:
    """What counts as 1 in a step's linear program, which takes all below 1e-6 for rounding.

    Most units are 1. A fine problem measures a rare event by its own probability, and each row by
    the move that would change some constraint by a whole unit.
    """
    effect = (jnp.abs(slopes) * (ends.row_upper - ends.row_lower)).max(1)
    size = jnp.maximum(effect, holding)
    usual = jnp.where((size < _RARE) & (size > _TINY), size / _RARE, 1)

    def when_fine() -> tuple[Array, Array]:
        own = jnp.maximum(holding, ends.lower)
        constraints = jnp.where((own < _RARE) & (own > _TINY) & (ends.upper > 0), own, usual)
        # Row by row, as XLA's own reduction is scalar on a CPU.
        steepest = reduce(jnp.maximum, jnp.abs(slopes) / constraints[:, None])
        return 1 / jnp.maximum(steepest, 1), constraints

    return lax.cond(is_fine, when_fine, lambda: (jnp.ones_like(ends.row_lower), usual))


def _step(fails_lanes: Array, holds_lanes: Array, affirmed: Array, state: _State) -> _State:
    """One linear program, from the tape's outputs at `state.rows`."""
    rows, radius, ends, is_fine = state.rows, state.radius, state.ends, state.is_fine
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
        jnp.where(possible & (ends.lower > 0), under, -_UNBOUNDED),
        jnp.where(possible & (ends.upper < 1), over, _UNBOUNDED),
    )
    down, up = (ends.row_lower - rows) / row_unit, (ends.row_upper - rows) / row_unit
    box = jnp.maximum(down, -radius), jnp.minimum(up, radius)
    step = _maximise(gradient, box, jacobian[1:] * row_unit / unit[:, None], intervals)

    # What the step gains, and what more the trust region withholds.
    gain = (gradient * step.move).sum()
    room = jnp.where(step.box_slopes > 0, up, down) - step.move
    gap = jnp.abs(gain + (step.box_slopes * room).sum())
    off = residuals(fails[1:], holds[1:], mass[0], ends.lower, ends.upper)
    violation = jnp.maximum(off.under, off.over).max()
    # Breaking a sentence on a rare event leaves hardly any residual, so its own unit must tell.
    missed = jnp.maximum(intervals[0], -intervals[1]).max()
    violation = jnp.where(is_fine, jnp.maximum(violation, missed), violation)
    favoured = jnp.where(affirmed, holds[0], fails[0])
    opposed = jnp.where(affirmed, fails[0], holds[0])

    feasible = (violation < VIOLATION) & (mass[0] > 0)
    converged = step.feasible & feasible & (gap < GAP)
    near = step.feasible & (jnp.abs(gain) < _NEAR) & (violation < _NEAR)
    beaten = near & (favoured * reciprocal[0] + gain < state.to_beat + SAME / 2)
    outcome = jnp.where(converged, CONVERGED, jnp.where(feasible & ~beaten, FEASIBLE, DROPPED))
    correction = jnp.clip(jnp.where(converged | beaten, gain * mass[0], 0), -favoured, opposed)
    found = LocalOptimum(
        rows=rows,
        row_slopes=step.box_slopes / row_unit,
        slopes=step.slopes / unit,
        favoured=favoured + correction,
        opposed=opposed - correction,
        outcome=outcome.astype(jnp.int32),
    )

    move = jnp.clip(step.move, *box)
    turned = move * state.move < 0
    shrunk = _SHRINK * jnp.minimum(radius, jnp.maximum(jnp.abs(move), jnp.abs(state.move)))
    pressing = ~step.feasible | (~turned & (jnp.abs(move) >= 0.999 * radius))
    radius = jnp.where(pressing, _GROW * radius, jnp.where(turned, shrunk, radius))
    return state._replace(
        found=LocalOptimum(*(field[..., None] for field in found)),
        running=(~converged & ~beaten & (mass[0] > 0))[None],
        rows=jnp.clip(rows + move * row_unit, ends.row_lower, ends.row_upper),
        radius=jnp.clip(radius, _LEAST_RADIUS, 1),
        move=move,
    )


class _Variables(NamedTuple):
    value: Float[Array, " n"]
    lower: Float[Array, " n"]
    upper: Float[Array, " n"]


class _LinearStep(NamedTuple):
    """The optimum, and its slopes in the binding end of each box and each interval."""

    move: Float[Array, " columns"]
    box_slopes: Float[Array, " columns"]
    slopes: Float[Array, " rows"]
    feasible: Bool[Array, ""]


class _Simplex(NamedTuple):
    """`places` says where each variable is: a column, or the number of columns plus a row."""

    tableau: Float[Array, "rows columns"]
    costs: Float[Array, " columns"]
    basic: _Variables
    resting: _Variables
    places: Int[Array, " columns+rows"]
    feasible: Bool[Array, ""]
    pivots: Int[Array, ""]


def _maximise(
    gain: Float[Array, " columns"],
    box: tuple[Array, Array],
    matrix: Float[Array, "rows columns"],
    intervals: tuple[Array, Array],
) -> _LinearStep:
    """The dual simplex method for `gain · d`, with `d` in a box and `matrix @ d` in intervals.

    The tableau gives the *basic* variables, at first `matrix @ d`, in terms of the others, at first
    `d`. Each of those rests at the end that its cost points to, so the point is optimal as soon as
    the basic ones are within their bounds. A row that cannot be met is set free, and the step is
    then not `feasible`.
    """
    rows, columns = matrix.shape
    start = jnp.where(gain > _NO_COST, box[1], jnp.where(gain < -_NO_COST, box[0], 0))
    state = _Simplex(
        tableau=matrix,
        costs=gain,
        basic=_Variables((matrix * start).sum(1), *intervals),
        resting=_Variables(start, *box),
        places=jnp.arange(columns + rows, dtype=jnp.int32),
        feasible=jnp.array(True),
        pivots=jnp.int32(0),
    )

    def unfinished(state: _Simplex) -> Array:
        return (state.pivots < 4 * rows + columns) & (_violation(state.basic) > _FEASIBLE).any()

    state = lax.while_loop(unfinished, _pivot, state)
    values = _at(jnp.concatenate([state.resting.value, state.basic.value]), state.places[:columns])
    slopes = _at(jnp.pad(state.costs, (0, rows)), state.places)
    return _LinearStep(values, slopes[:columns], slopes[columns:], state.feasible)


def _violation(basic: _Variables) -> Array:
    return jnp.maximum(basic.lower - basic.value, basic.value - basic.upper)


def _pivot(state: _Simplex) -> _Simplex:
    """Bring the most violated basic variable to its bound, at the least loss."""
    tableau, costs, basic, resting, places, feasible, pivots = state
    rows, columns = tableau.shape
    violation = _violation(basic)
    row = _keyed(jnp.where(violation > 0, violation, 0)).max() & _POSITION
    leaving = _Variables(*(entry(part, row) for part in basic))
    target = jnp.clip(leaving.value, leaving.lower, leaving.upper)
    shortfall, entries = target - leaving.value, entry(tableau, row)

    helpful_end = jnp.where(entries * shortfall > 0, resting.upper, resting.lower)
    able = (jnp.abs(entries) > _NO_PIVOT) & (helpful_end != resting.value)
    loss = jnp.where(able, (jnp.abs(costs) + _NO_COST) / jnp.abs(entries), jnp.inf)
    least = _keyed(loss).min()
    column, possible = least & _POSITION, least < _keyed(jnp.full(1, jnp.inf))[0]
    entering = _Variables(*(entry(part, column) for part in resting))

    # With no column to enter, the reciprocal is 0 and neither mask is set, so nothing moves.
    reciprocal = jnp.where(possible, 1 / entry(entries, column), 0)
    own_row = jnp.arange(rows) == row
    in_row, in_column = own_row & possible, (jnp.arange(columns) == column) & possible
    effects, move = entry(tableau, column, axis=1), shortfall * reciprocal
    ratios = jnp.where(in_column, 1 - reciprocal, entries * reciprocal)
    enters, leaves = places == column, places == columns + row
    new_place = jnp.where(enters, columns + row, jnp.where(leaves, column, places))
    return _Simplex(
        tableau=tableau - (effects + in_row)[:, None] * ratios,
        costs=costs - entry(costs, column) * ratios,
        basic=_Variables(
            jnp.where(in_row, entering.value + move, basic.value + effects * move),
            jnp.where(own_row, jnp.where(possible, entering.lower, -_UNBOUNDED), basic.lower),
            jnp.where(own_row, jnp.where(possible, entering.upper, _UNBOUNDED), basic.upper),
        ),
        resting=_Variables(
            jnp.where(in_column, target, resting.value),
            jnp.where(in_column, leaving.lower, resting.lower),
            jnp.where(in_column, leaving.upper, resting.upper),
        ),
        places=jnp.where(possible, new_place, places),
        feasible=feasible & possible,
        pivots=pivots + 1,
    )


def _keyed(values: Float[Array, " n"]) -> Int[Array, " n"]:
    """Integers that sort like these non-negative floats, with each one's position in its low bits.

    One integer reduction then finds an extreme's position, several times faster than `argmax`.
    """
    bits = lax.bitcast_convert_type(values.astype(jnp.float32), jnp.int32)
    return bits & ~_POSITION | jnp.arange(len(values), dtype=jnp.int32)


def _at(array: Array, indices: Array) -> Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
