"""The search for networks whose sentences are all boxes on table rows.

A conditional probability is a ratio of functions that are linear in each row, so its extremes
lie at vertices. The step is projected gradient of infinite length: every row goes to the end its
gradient points at, and if that is no better, only the most promising row does.

Arrays hold one search, or several side by side along a last axis.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from credax.solver.inner import starts
from credax.solver.inner.optimum import CONVERGED, DROPPED, FEASIBLE, LocalOptimum

Rows = Float[Array, "rows ..."]
# Scratch space, the favoured and the opposed mass, and the gradient of the share.
Evaluated = tuple[Array, Array, Array, Rows]
# Takes the scratch space and the rows.
Evaluate = Callable[[Array, Rows], Evaluated]

# Starts for a bound without evidence and with it, which makes local optima far more common. A
# network too large for a tape has more of them in any case.
EFFORT = {False: starts.Effort(least=12, most=64), True: starts.Effort(least=48, most=192)}
LARGE_EFFORT = starts.Effort(least=48, most=192)

_MAX_STEPS = 500
# Every other start redraws only this share of the best vertex's rows. In a large network that
# keeps the parts that are right already, which a fresh draw would seldom all get right at once.
REDRAWN = 0.4


class _Point(NamedTuple):
    rows: Rows
    gradient: Rows
    favoured: Array
    opposed: Array

    @property
    def odds(self) -> Array:
        """-1 where the evidence has no mass, so that any point with mass is better."""
        return jnp.where(self.favoured + self.opposed > 0, self.favoured / self.opposed, -1)


class _Climb(NamedTuple):
    """`trial` is the next point to evaluate. It is `cautious` if it moves a single row."""

    scratch: Array
    best: _Point
    trial: Rows
    cautious: Bool[Array, "..."]
    converged: Bool[Array, "..."]
    steps: Int[Array, ""]


def search(
    circuit: Evaluate,
    scratch: Array,
    box: tuple[Rows, Rows],
    first: Rows,
    effort: starts.Effort,
    seeds: Int[Array, "..."] | int = 0,
) -> tuple[Array, LocalOptimum]:
    """The best of several climbs: from the rows `first`, and then from random vertices.

    Searches side by side for the same bound need different `seeds`. Only seed 0 uses `first`.
    """

    def from_start(scratch: Array, number: Array, best: LocalOptimum, idle: Array) -> tuple:
        draw = number + (seeds << 20)
        chance = starts.uniform(len(first), draw)
        share = jnp.where((number % 2 == 0) & (best.outcome != DROPPED), REDRAWN, 1)
        drawn = jnp.where(chance < share / 2, box[0], jnp.where(chance < share, box[1], best.rows))
        return _climb(circuit, scratch, box, jnp.where(draw == 0, first, drawn), idle)

    return starts.best_of(from_start, scratch, first, 0, effort)


def _climb(
    circuit: Evaluate, scratch: Array, box: tuple[Rows, Rows], start: Rows, idle: Array
) -> tuple[Array, LocalOptimum]:
    noise = 4 * jnp.finfo(start.dtype).eps
    row_number = lax.broadcasted_iota(jnp.int32, start.shape, 0)

    def step(state: _Climb) -> _Climb:
        scratch, favoured, opposed, gradient = circuit(state.scratch, state.trial)
        found = _Point(state.trial, gradient, favoured, opposed)
        better = (state.steps == 0) | (~state.converged & (found.odds > state.best.odds))
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), found, state.best)

        ends = jnp.where(best.gradient > 0, box[1], box[0])
        gain = best.gradient * (ends - best.rows)
        # Floats that are not negative sort like their bits, and integers reduce much faster.
        keys = lax.bitcast_convert_type(jnp.where(gain > 0, gain, 0), f"int{8 * gain.itemsize}")
        largest = keys.max(0)
        chosen = jnp.where(keys == largest, row_number, len(start)).min(0)
        mass = jnp.where(best.favoured + best.opposed > 0, best.favoured + best.opposed, 1)
        floor = noise * (best.favoured / mass) * (best.opposed / mass)
        flat = lax.bitcast_convert_type(largest, gain.dtype) <= floor
        return _Climb(
            scratch=scratch,
            best=best,
            trial=jnp.where(jnp.where(better, gain > 0, row_number == chosen), ends, best.rows),
            cautious=~better,
            converged=state.converged | flat | (state.cautious & ~better),
            steps=state.steps + 1,
        )

    def unfinished(state: _Climb) -> Array:
        return (state.steps < _MAX_STEPS + len(start)) & ~state.converged.all()

    zero = jnp.zeros(idle.shape, start.dtype)
    nowhere = _Point(start, jnp.zeros_like(start), zero, zero)
    state = _Climb(scratch, nowhere, start, jnp.zeros_like(idle), idle, jnp.int32(0))
    state = lax.while_loop(unfinished, step, state)
    best, outcome = state.best, jnp.where(state.converged, CONVERGED, FEASIBLE)
    return state.scratch, LocalOptimum(
        rows=best.rows,
        row_slopes=best.gradient,
        slopes=jnp.zeros((0, *idle.shape), start.dtype),
        favoured=best.favoured,
        opposed=best.opposed,
        outcome=jnp.where(best.odds >= 0, outcome, DROPPED).astype(jnp.int32),
        steps=jnp.broadcast_to(state.steps, idle.shape),
    )


def share_weights(favoured: Array, opposed: Array) -> tuple[Array, Array]:
    """The derivatives of the share by its two masses."""
    mass = jnp.where(favoured + opposed > 0, favoured + opposed, 1)
    return (opposed / mass) / mass, -(favoured / mass) / mass
