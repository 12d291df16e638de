"""Where local searches start, and how many are made. No start depends on the batch."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from credax.solver.inner.optimum import CONVERGED, DROPPED, SAME, LocalOptimum

Scratch = TypeVar("Scratch")


class Effort(NamedTuple):
    """A search makes `least` starts, and goes on to `most` unless they all agree.

    The starts are numbered from `first`, so that a later call can make new ones.
    """

    least: Any
    most: Any
    first: Any = 0


def uniform(rows: int, draws: Int[Any, "..."], xp: Any = jnp) -> Float[Any, "rows ..."]:
    """Pseudo-random numbers in (0, 1) that depend on the row and the draw alone."""
    draws = xp.asarray(draws).astype("uint32")
    row = xp.arange(1, rows + 1, dtype="uint32").reshape(-1, *[1] * draws.ndim)
    bits = row * xp.uint32(0x9E3779B9) + draws[None] * xp.uint32(0x85EBCA6B)
    for multiplier in (0x7FEB352D, 0x846CA68B):
        bits = (bits ^ (bits >> 15)) * xp.uint32(multiplier)
    return ((bits >> 16).astype("int32").astype("float32") + 0.5) / 65536


def scattered(rows: int, draws: Int[Any, "..."], xp: Any = jnp) -> Float[Any, "rows ..."]:
    """Where in its box each row starts: more often near an end, but never at one.

    Each even draw is the mirror image of the one before it.
    """
    even = uniform(rows, (draws + 1) // 2, xp)
    even = xp.where(draws % 2 == 0, 1 - even, even)
    return xp.clip(even * even * (3 - 2 * even), 0.002, 0.998)


def best_of(
    search: Callable[[Scratch, Array, LocalOptimum, Array], tuple[Scratch, LocalOptimum]],
    scratch: Scratch,
    first: Float[Array, "rows ..."],
    constraints: int,
    effort: Effort,
) -> tuple[Scratch, LocalOptimum]:
    """The best of repeated calls `search(scratch, number, best so far, idle)`.

    Until a search succeeds, the best so far holds the rows `first`. Where searches run side by
    side, each makes the starts that it would make alone, and is `idle` during the others.
    """

    def wanted(made: Array, doubt: Array) -> Array:
        return made < jnp.where(doubt, effort.most, effort.least)

    def unfinished(carry: tuple) -> Array:
        made, doubt, *_ = carry
        return wanted(made, doubt).any()

    def once_more(carry: tuple) -> tuple:
        made, doubt, scratch, best = carry
        active = wanted(made, doubt)
        scratch, found = search(scratch, effort.first + made, best, ~active)
        change = found.favoured / found.mass - best.favoured / best.mass
        differs = (made > 0) & ~(jnp.abs(change) < SAME)
        better = active & ((made == 0) | (found.rank(jnp) > best.rank(jnp)))
        steps = best.steps + jnp.where(active, found.steps, 0)
        best = jax.tree.map(lambda new, old: jnp.where(better, new, old), found, best)
        doubt |= active & (differs | (best.outcome != CONVERGED))
        return made + 1, doubt, scratch, best._replace(steps=steps)

    lanes = first.shape[1:]
    nothing = LocalOptimum(
        rows=first,
        row_slopes=jnp.zeros_like(first),
        slopes=jnp.zeros((constraints, *lanes), first.dtype),
        favoured=jnp.zeros(lanes, first.dtype),
        opposed=jnp.zeros(lanes, first.dtype),
        outcome=jnp.full(lanes, DROPPED, jnp.int32),
        steps=jnp.zeros(lanes, jnp.int32),
    )
    start = jnp.int32(0), jnp.zeros(lanes, bool), scratch, nothing
    return lax.while_loop(unfinished, once_more, start)[2:]
