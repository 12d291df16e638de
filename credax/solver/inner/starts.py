"""Where local searches start, and how many are made. No start depends on the batch."""

from typing import Any, NamedTuple

from jaxtyping import Float, Int


class Effort(NamedTuple):
    """A search makes `least` starts for a bound, and up to `most` if they disagree."""

    least: Any
    most: Any


def uniform(rows: int, draws: Int[Any, " lanes"]) -> Float[Any, "rows lanes"]:
    """Pseudo-random numbers in (0, 1) that depend on the row and the draw alone."""
    xp = draws.__array_namespace__()
    row = xp.arange(1, rows + 1, dtype="uint32")[:, None]
    bits = row * xp.uint32(0x9E3779B9) + draws.astype("uint32") * xp.uint32(0x85EBCA6B)
    for multiplier in (0x7FEB352D, 0x846CA68B):
        bits = (bits ^ (bits >> 15)) * xp.uint32(multiplier)
    return ((bits >> 16).astype("int32").astype("float32") + 0.5) / 65536


def scattered(low: Any, high: Any, draws: Int[Any, " lanes"]) -> Float[Any, "rows lanes"]:
    """A point in each box: more often near an end, but never at one.

    Each even draw is the mirror image of the one before it.
    """
    xp = draws.__array_namespace__()
    even = uniform(len(low), (draws + 1) // 2)
    even = xp.where(draws % 2 == 0, 1 - even, even)
    fraction = xp.clip(even * even * (3 - 2 * even), 0.002, 0.998)
    return low[:, None] + (high - low)[:, None] * fraction
