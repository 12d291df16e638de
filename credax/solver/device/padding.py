"""Work of different sizes in one array: its padding, and the sums and maxima over its groups."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int


def round_up(count: int, least: int = 1, factor: int = 2) -> int:
    """The first of `least`, `least * factor`, ... that is at least `count`."""
    while least < count:
        least *= factor
    return least


def padded(values: Any, size: int, fill: float = 0) -> np.ndarray:
    values = np.asarray(values)
    result = np.full((size, *values.shape[1:]), fill, values.dtype)
    result[: len(values)] = values
    return result


def ragged(lists: Sequence[Sequence[int]], width: int, fill: int) -> np.ndarray:
    """Lists of whole numbers as the rows of one array."""
    lengths = np.fromiter(map(len, lists), int, len(lists))
    result = np.full((len(lists), width), fill)
    result[np.arange(width) < lengths[:, None]] = np.fromiter(chain.from_iterable(lists), int)
    return result


def ranges(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For ranges of these lengths laid end to end, each element's range and its place in it."""
    owner = np.repeat(np.arange(len(lengths)), lengths)
    return owner, np.arange(len(owner)) - (np.cumsum(lengths) - lengths)[owner]


def sums(terms: Float[Any, "items columns"], groups: Int[Any, " items"], count: int) -> Any:
    """The sum of each group's terms, in NumPy or in JAX."""
    if isinstance(terms, np.ndarray):
        return np.stack([np.bincount(groups, column, count) for column in terms.T], 1)
    return jax.ops.segment_sum(terms, groups, count, mode="promise_in_bounds")


def greatest(terms: Float[Any, "items columns"], groups: Int[Any, " items"], count: int) -> Any:
    """The greatest of each group's terms, and at least 0. It has no gradient."""
    result = np.zeros((count, terms.shape[1]), terms.dtype)
    if not isinstance(terms, np.ndarray):
        return jax.numpy.asarray(result).at[groups].max(jax.lax.stop_gradient(terms))
    for column, values in zip(result.T, terms.T, strict=True):
        np.maximum.at(column, groups, values)
    return result
