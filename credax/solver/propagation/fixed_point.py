"""Passing messages until they settle, and differentiating the point where they do."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike

MAX_ITERATIONS = 200

_TANGENT_TOLERANCE = 1e-6

Sweep = Callable[[Any], Any]
Moving = Callable[[Array, Array], Array]


def iterate(
    sweep: Sweep, start: Array, cap: ArrayLike, moving: Moving | None = None
) -> tuple[Array, Array]:
    """Sweep `cap` times, or until `moving(old, new)` is false everywhere.

    Returns the messages before and after the last sweep.
    """

    def unsettled(state: tuple[Array, Array, Array]) -> Array:
        count, old, new = state
        return (count == 0) | (count < cap) & (moving is None or moving(old, new).any())

    def advance(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, _, new = state
        return count + 1, new, sweep(new)

    return lax.while_loop(unsettled, advance, (jnp.int32(0), start, start))[1:]


def settle(sweep: Sweep, start: Any, cap: Any, moving: Moving | None = None) -> tuple[Any, Any]:
    """As `iterate`, with the second result differentiable in whatever `sweep` closes over.

    Derivatives come from the implicit function theorem, so no sweep is stored or unrolled.
    Messages in NumPy are simply swept `cap` times.
    """
    if isinstance(start, np.ndarray):
        old = new = start
        for _ in range(cap):
            old, new = new, sweep(new)
        return old, new

    def solve(_: Sweep, guess: Array) -> tuple[Array, Array]:
        old, new = iterate(sweep, guess, cap, moving)
        return new, old

    def tangent_moving(old: Array, new: Array) -> Array:
        return jnp.abs(new - old) > _TANGENT_TOLERANCE * jnp.abs(new).max()

    def series(residual: Sweep, target: Array) -> Array:
        return iterate(lambda x: target + (x - residual(x)), target, cap, tangent_moving)[1]

    solve_tangent = partial(lax.custom_linear_solve, solve=series, transpose_solve=series)
    new, old = lax.custom_root(lambda x: x - sweep(x), start, solve, solve_tangent, has_aux=True)
    return old, new
