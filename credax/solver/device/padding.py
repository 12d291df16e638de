"""Padding, by which work of different sizes shares one XLA program."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np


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
