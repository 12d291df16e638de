"""The dual simplex method on a small dense tableau, for the steps of sequential LP.

It maximises `gain · d` with `d` in a box and each entry of `matrix @ d` in an interval. The
tableau gives the *basic* variables, at first those entries, in terms of the others, at first `d`.
Every non-basic variable rests at the end that its cost points to, so the point is optimal as soon
as the basic ones are within their bounds.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

# A cost, a violation and a pivot below these are rounding errors of float32.
_NO_COST, _FEASIBLE, _NO_PIVOT = 1e-7, 5e-7, 2e-6
UNBOUNDED = 1e9
# The low bits of a float that carry its position through a reduction. No axis is longer than 64.
_POSITION = 63


class Variables(NamedTuple):
    value: Float[Array, " n"]
    lower: Float[Array, " n"]
    upper: Float[Array, " n"]


class LinearStep(NamedTuple):
    """The optimum, and its slopes in the binding end of each box and each interval."""

    move: Float[Array, " columns"]
    box_slopes: Float[Array, " columns"]
    slopes: Float[Array, " rows"]
    feasible: Bool[Array, ""]


class _State(NamedTuple):
    """`places` says where each variable is: a column, or the number of columns plus a row."""

    tableau: Float[Array, "rows columns"]
    costs: Float[Array, " columns"]
    basic: Variables
    resting: Variables
    places: Int[Array, " columns+rows"]
    feasible: Bool[Array, ""]
    pivots: Int[Array, ""]


def maximise(
    gain: Float[Array, " columns"],
    box: tuple[Array, Array],
    matrix: Float[Array, "rows columns"],
    intervals: tuple[Array, Array],
) -> LinearStep:
    """A row that cannot be met is set free, and the step is then not `feasible`."""
    rows, columns = matrix.shape
    start = jnp.where(gain > _NO_COST, box[1], jnp.where(gain < -_NO_COST, box[0], 0))
    state = _State(
        tableau=matrix,
        costs=gain,
        basic=Variables((matrix * start).sum(1), *intervals),
        resting=Variables(start, *box),
        places=jnp.arange(columns + rows, dtype=jnp.int32),
        feasible=jnp.array(True),
        pivots=jnp.int32(0),
    )

    def unfinished(state: _State) -> Array:
        return (state.pivots < 4 * rows + columns) & (_violation(state.basic) > _FEASIBLE).any()

    state = lax.while_loop(unfinished, _pivot, state)
    values = _at(jnp.concatenate([state.resting.value, state.basic.value]), state.places[:columns])
    slopes = _at(jnp.pad(state.costs, (0, rows)), state.places)
    return LinearStep(values, slopes[:columns], slopes[columns:], state.feasible)


def _violation(basic: Variables) -> Array:
    return jnp.maximum(basic.lower - basic.value, basic.value - basic.upper)


def _pivot(state: _State) -> _State:
    """Bring the most violated basic variable to its bound, at the least loss."""
    tableau, costs, basic, resting, places, feasible, pivots = state
    rows, columns = tableau.shape
    violation = _violation(basic)
    row = _keyed(jnp.where(violation > 0, violation, 0)).max() & _POSITION
    leaving = Variables(*(_entry(part, row) for part in basic))
    target = jnp.clip(leaving.value, leaving.lower, leaving.upper)
    shortfall, entries = target - leaving.value, _entry(tableau, row)

    helpful_end = jnp.where(entries * shortfall > 0, resting.upper, resting.lower)
    able = (jnp.abs(entries) > _NO_PIVOT) & (helpful_end != resting.value)
    loss = jnp.where(able, (jnp.abs(costs) + _NO_COST) / jnp.abs(entries), jnp.inf)
    least = _keyed(loss).min()
    column, possible = least & _POSITION, least < _keyed(jnp.full(1, jnp.inf))[0]
    entering = Variables(*(_entry(part, column) for part in resting))

    # With no column to enter, the reciprocal is 0 and neither mask is set, so nothing moves.
    reciprocal = jnp.where(possible, 1 / _entry(entries, column), 0)
    own_row = jnp.arange(rows) == row
    in_row, in_column = own_row & possible, (jnp.arange(columns) == column) & possible
    effects, move = _entry(tableau, column, axis=1), shortfall * reciprocal
    ratios = jnp.where(in_column, 1 - reciprocal, entries * reciprocal)
    new_place = jnp.where(
        places == column, columns + row, jnp.where(places == columns + row, column, places)
    )
    return _State(
        tableau=tableau - (effects + in_row)[:, None] * ratios,
        costs=costs - _entry(costs, column) * ratios,
        basic=Variables(
            jnp.where(in_row, entering.value + move, basic.value + effects * move),
            jnp.where(own_row, jnp.where(possible, entering.lower, -UNBOUNDED), basic.lower),
            jnp.where(own_row, jnp.where(possible, entering.upper, UNBOUNDED), basic.upper),
        ),
        resting=Variables(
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


def _entry(array: Array, index: Array, axis: int = 0) -> Array:
    return lax.dynamic_index_in_dim(array, index, axis, False, allow_negative_indices=False)


def _at(array: Array, indices: Array) -> Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
