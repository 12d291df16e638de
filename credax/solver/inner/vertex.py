"""The solver for networks whose sentences are all boxes on table rows.

A conditional probability is a ratio of functions that are linear in each row, so its extremes
lie at vertices. The step is projected gradient of infinite length: every row goes to the end its
gradient points at, and if that is no better, only the most promising row does.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from credax.solver.device.buckets import LANES, Bucket, Program
from credax.solver.device.interpreter import Machine, fold

_MAX_STEPS = 500


class Vertex(NamedTuple):
    """Per lane, the largest share `favoured / (favoured + opposed)` found, and where."""

    favoured: Float[Array, " lanes"]
    opposed: Float[Array, " lanes"]
    rows: Float[Array, "rows lanes"]
    gradient: Float[Array, "rows lanes"]
    converged: Bool[Array, " lanes"]

    @property
    def odds(self) -> Float[Array, " lanes"]:
        """-1 where the evidence has no mass, so that any point with mass is better."""
        return jnp.where(self.favoured + self.opposed > 0, self.favoured / self.opposed, -1)


def climb(
    bucket: Bucket,
    program: Program,
    targets: Int[Array, " lanes"],
    lower: Float[Array, "rows lanes"],
    upper: Float[Array, "rows lanes"],
    start: Float[Array, "rows lanes"],
    idle: Bool[Array, " lanes"],
) -> Vertex:
    """Maximise, in each lane, output `targets` against its partner, output `targets ^ 1`."""
    machine = Machine(program, bucket)
    asked, affirmed = jnp.arange(LANES // 2)[:, None] == targets // 2, targets % 2 == 1
    noise = 4 * jnp.finfo(start.dtype).eps
    row_number = jnp.arange(bucket.rows)[:, None]

    def orient(first: Array, second: Array) -> tuple[Array, Array]:
        return jnp.where(affirmed, second, first), jnp.where(affirmed, first, second)

    def step(state: tuple) -> tuple:
        steps, values, best, trial, cautious = state
        values, *outputs = machine.forward(values, trial)
        favoured, opposed = orient(*(fold(jnp.where(asked, side, 0)) for side in outputs))
        mass = jnp.where(favoured + opposed > 0, favoured + opposed, 1)
        holds, fails = orient(-(favoured / mass) / mass, (opposed / mass) / mass)
        values, gradient = machine.backward(values, asked * fails, asked * holds)

        found = Vertex(favoured, opposed, trial, gradient, best.converged)
        better = (steps == 0) | (~best.converged & (found.odds > best.odds))
        best = Vertex(*(jnp.where(better, new, old) for new, old in zip(found, best, strict=True)))

        ends = jnp.where(best.gradient > 0, upper, lower)
        gain = best.gradient * (ends - best.rows)
        largest = fold(gain, jnp.maximum)
        mass = jnp.where(best.favoured + best.opposed > 0, best.favoured + best.opposed, 1)
        flat = ~(largest > noise * (best.favoured / mass) * (best.opposed / mass))
        best = best._replace(converged=best.converged | flat | (cautious & ~better))
        chosen = fold(jnp.where(gain == largest, row_number, bucket.rows), jnp.minimum)
        trial = jnp.where(jnp.where(better, gain > 0, row_number == chosen), ends, best.rows)
        return steps + 1, values, best, trial, ~better

    def unfinished(state: tuple) -> Array:
        steps, _, best, *_ = state
        return (steps < _MAX_STEPS + bucket.rows) & ~best.converged.all()

    nothing, no = jnp.zeros_like(start[0]), jnp.zeros(targets.shape, bool)
    best = Vertex(nothing, nothing, start, jnp.zeros_like(start), idle)
    return lax.while_loop(unfinished, step, (0, machine.blank(start.dtype), best, start, no))[2]


def starts(
    lower: Float[Array, "rows lanes"],
    upper: Float[Array, "rows lanes"],
    draws: Int[Array, " lanes"],
) -> Float[Array, "rows lanes"]:
    """The midpoint for draw 0, and otherwise a random vertex."""
    corner = jnp.where(uniform(len(lower), draws) < 0.5, lower, upper)
    return jnp.where(draws == 0, (lower + upper) / 2, corner)


def uniform(rows: int, draws: Int[Array, " lanes"]) -> Float[Array, "rows lanes"]:
    """Pseudo-random numbers that depend on the row and the draw alone, never on the batch."""
    bits = jnp.arange(1, rows + 1, dtype="uint32")[:, None] * jnp.uint32(0x9E3779B9)
    bits += draws.astype("uint32") * jnp.uint32(0x85EBCA6B)
    for multiplier in (0x7FEB352D, 0x846CA68B):
        bits = (bits ^ (bits >> 15)) * jnp.uint32(multiplier)
    return ((bits >> 16).astype("float32") + 0.5) / 65536
