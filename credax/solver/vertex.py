"""The solver for networks whose sentences are all boxes on table rows.

A conditional probability is a ratio of functions that are linear in each row, so its extremes
lie at vertices. The step is projected gradient of infinite length: every row goes to the end its
gradient points at, and if that is no better, only the most promising row does.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from credax.solver.program import LANES, Bucket, Machine, Program, Values

_MAX_STEPS = 500


class Vertex(NamedTuple):
    """Per lane, the largest share `favoured / (favoured + opposed)` found, and where."""

    favoured: Float[Array, "circuits lanes"]
    opposed: Float[Array, "circuits lanes"]
    rows: Float[Array, "rows circuits lanes"]
    gradient: Float[Array, "rows circuits lanes"]
    converged: Bool[Array, "circuits lanes"]

    @property
    def odds(self) -> Float[Array, "circuits lanes"]:
        """-1 where the evidence has no mass, so that any point with mass is better."""
        return jnp.where(self.favoured + self.opposed > 0, self.favoured / self.opposed, -1)


def climb(
    bucket: Bucket,
    program: Program,
    targets: Int[Array, "circuits lanes"],
    lower: Float[Array, "rows circuits 1"],
    upper: Float[Array, "rows circuits 1"],
    start: Float[Array, "rows circuits lanes"],
    idle: Bool[Array, " circuits"],
) -> Vertex:
    """Maximise, in each lane, output `targets` against its partner, output `targets ^ 1`."""
    machine = Machine(program, bucket)
    output = jnp.arange(LANES)[:, None, None]
    favours, opposes = output == targets, output == targets ^ 1
    noise = 4 * jnp.finfo(start.dtype).eps
    row_number = jnp.arange(bucket.rows)[:, None, None]

    def step(state: tuple) -> tuple[Array, Values, Vertex, Array, Array]:
        steps, values, best, trial, cautious = state
        values, outputs = machine.forward(values, trial)
        favoured, opposed = (jnp.where(side, outputs, 0).sum(0) for side in (favours, opposes))
        mass = jnp.where(favoured + opposed > 0, favoured + opposed, 1)
        weights = (favours * (opposed / mass) - opposes * (favoured / mass)) / mass
        values, gradient = machine.backward(values, weights)

        found = Vertex(favoured, opposed, trial, gradient, best.converged)
        better = (steps == 0) | (~best.converged & (found.odds > best.odds))
        best = Vertex(*(jnp.where(better, new, old) for new, old in zip(found, best, strict=True)))

        ends = jnp.where(best.gradient > 0, upper, lower)
        gain = best.gradient * (ends - best.rows)
        largest = gain.max(0)
        mass = jnp.where(best.favoured + best.opposed > 0, best.favoured + best.opposed, 1)
        flat = ~(largest > noise * (best.favoured / mass) * (best.opposed / mass))
        best = best._replace(converged=best.converged | flat | (cautious & ~better))
        chosen = jnp.where(gain == largest, row_number, bucket.rows).min(0)
        trial = jnp.where(jnp.where(better, gain > 0, row_number == chosen), ends, best.rows)
        return steps + 1, values, best, trial, ~better

    def unfinished(state: tuple) -> Array:
        steps, _, best, *_ = state
        return (steps < _MAX_STEPS + bucket.rows) & ~best.converged.all()

    nothing, no = jnp.zeros_like(start[0]), jnp.zeros(targets.shape, bool)
    best = Vertex(nothing, nothing, start, jnp.zeros_like(start), no | idle[:, None])
    return lax.while_loop(unfinished, step, (0, machine.blank(start.dtype), best, start, no))[2]


def coin_flips(
    rows: int, draws: Int[Array, "circuits lanes"]
) -> Bool[Array, "rows circuits lanes"]:
    """Pseudo-random bits that depend on the row and the draw alone, never on the batch."""
    bits = jnp.arange(1, rows + 1, dtype="uint32")[:, None, None] * jnp.uint32(0x9E3779B9)
    bits += draws.astype("uint32") * jnp.uint32(0x85EBCA6B)
    for multiplier in (0x7FEB352D, 0x846CA68B):
        bits = (bits ^ (bits >> 15)) * jnp.uint32(multiplier)
    return bits >> 31 == 1
