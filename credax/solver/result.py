"""What a solve returns: two bounds and a status."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import jax
import numpy as np
from jaxtyping import ArrayLike

from credax.plumbing.display import Displayed


class Status(IntEnum):
    """How a solve ended. A member equals a result's `code`, and prints as its `status`."""

    CONVERGED = 0
    APPROXIMATE = 1
    NOT_CONVERGED = 2
    INCONSISTENT = 3
    NO_FEASIBLE_POINT = 4
    IMPOSSIBLE_EVIDENCE = 5
    ERROR = 6

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    @staticmethod
    def decode(codes: ArrayLike) -> Any:
        """The word for a code, or an array of words for an array of codes."""
        words = np.array([str(status) for status in Status])[np.asarray(codes)]
        return words if words.ndim else str(words)


def are_intervals(lower: Any, upper: Any) -> Any:
    """Where 0 <= lower <= upper <= 1 holds, which it does not for NaN."""
    return (lower >= 0) & (lower <= upper) & (upper <= 1)


def status_code(valid: Any, found: Any, converged: Any, otherwise: Status, xp: Any) -> Any:
    """The status of searches, whose last axis has the lower and the upper bound.

    `valid` says whether the intervals were. If neither bound was `found`, it is `otherwise`.
    """
    code = xp.where(found.any(-1), Status.NOT_CONVERGED.value, otherwise.value)
    code = xp.where((found & converged).all(-1), Status.CONVERGED.value, code)
    return xp.where(valid, code, Status.ERROR.value).astype(np.int32)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Bounds(Displayed):
    """Lower and upper probability of one query or of an array of them. NaN means not found.

    `code` holds `Status` values as integers, so that a result passes through `jit` and `vmap`.
    `state` is where the search of a compiled query ended, for a later call to start from.
    """

    lower: Any
    upper: Any
    code: Any
    message: Any = field(default=None, metadata={"static": True})
    state: Any = field(default=None, kw_only=True)

    @property
    def status(self) -> Any:
        """The status as a word or an array of words; the integer code while JAX is tracing."""
        return self.code if isinstance(self.code, jax.core.Tracer) else Status.decode(self.code)

    @property
    def midpoint(self) -> Any:
        return (self.lower + self.upper) / 2

    @property
    def width(self) -> Any:
        return self.upper - self.lower

    def __repr__(self) -> str:
        return f"Bounds(lower={self.lower}, upper={self.upper}, status={self.status!r})"
