"""What a solve returns: two bounds and a status, and for a query the reasons for them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from math import nan, prod
from typing import Any, Final, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import ArrayLike, Bool, Float

from credax.errors import CredaxError
from credax.lcn import Network, Sentence, VertexList
from credax.plumbing.display import Displayed

_MAX_JOINT_ATOMS = 22
_STATIC = {"static": True}
_ENDS: Final = "lower", "upper"
# Slopes below the solver's own tolerance are noise.
_NEGLIGIBLE = 1e-4


class WitnessTable(NamedTuple):
    """P(atom) for each assignment to `given`, whose atom k is bit k of the row."""

    given: tuple[str, ...]
    rows: Float[np.ndarray, " rows"]


@dataclass(frozen=True, eq=False)
class Witness:
    """A member of the network that attains a bound: the product of one table per atom.

    `violation` is its largest residual, computed from the tables in float64.
    """

    tables: Mapping[str, WitnessTable]
    violation: float

    def joint(self) -> Float[np.ndarray, " worlds"]:
        """The probability of each world. Atom k of the network is bit k of the world's index."""
        tables = {}
        for atom, (given, rows) in self.tables.items():
            by_value = np.stack([1 - rows, rows]).reshape([2] * (1 + len(given)))
            tables[atom] = WitnessTable(given, by_value.T)
        return ManyValuedWitness(tables, self.violation).joint().ravel(order="F")


class ManyValuedWitness(Witness):
    """A member of the network that attains a bound: the product of one table per variable.

    A table's `rows` have an axis for each variable of `given`, and a last one for its own values,
    all in the order of `network.values`.
    """

    def joint(self) -> Float[np.ndarray, "*variables"]:
        """The probability of each world, with an axis for each variable of the network."""
        sizes = {name: table.rows.shape[-1] for name, table in self.tables.items()}
        if prod(max(size, 2) for size in sizes.values()) > 2**_MAX_JOINT_ATOMS:
            raise CredaxError(
                f"a joint table takes at most {2**_MAX_JOINT_ATOMS:,} worlds; read `tables` instead"
            )
        grid = dict(zip(sizes, np.indices(tuple(sizes.values()), sparse=True), strict=True))
        joint = np.ones(tuple(sizes.values()))
        for name, (given, rows) in self.tables.items():
            joint *= rows[tuple(grid[each] for each in (*given, name))]
        return joint


class Finding:
    """A *sense* is 0 for the lower bound and 1 for the upper. A bound with no witness is NaN.

    A finding is `constrained` if it heeds sentences that are no rows of a table, which can clash.
    It is `late` if the time limit cut it short.
    """

    bounds = nan, nan
    proved = False, False
    converged, constrained, late = True, False, False

    def witness(self, sense: int) -> Witness:
        """The tables that attain a bound, for the variables that bear on it."""
        raise NotImplementedError

    def slopes(self, sense: int) -> Float[np.ndarray, "end=2 sentences"]:
        """The derivatives of a bound by each end of the network's sentences."""
        raise NotImplementedError

    def has_support(self) -> bool:
        """Whether the rows leave the evidence any world at all. Logic cannot underflow."""
        return True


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
    message: Any = field(default=None, metadata=_STATIC)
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


class Sensitivity(NamedTuple):
    """The query's `bound` moves by `slope` per unit that the sentence's `end` rises."""

    sentence: Sentence
    bound: Literal["lower", "upper"]
    end: Literal["lower", "upper"]
    slope: float


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Solution(Bounds):
    """The answer to one query.

    A bound is a local optimum, unless `lower_proved` or `upper_proved` says that it is the true
    one, to within 1e-4. The outer bounds are NaN where `certify` left them out. `conflict` holds
    sentences, or lists of vertices, that cannot be met together, if the status is `inconsistent`.
    """

    outer_lower: float = np.nan
    outer_upper: float = np.nan
    network: Network | None = field(default=None, metadata=_STATIC)
    query: str | None = field(default=None, metadata=_STATIC)
    given: str | None = field(default=None, metadata=_STATIC)
    conflict: tuple[Sentence | VertexList, ...] = field(default=(), metadata=_STATIC)
    lower_proved: bool = field(default=False, metadata=_STATIC)
    upper_proved: bool = field(default=False, metadata=_STATIC)
    _reasons: Finding | None = field(default=None, metadata=_STATIC)

    @property
    def proved(self) -> bool:
        """Whether both bounds are known to be the true ones."""
        return self.lower_proved and self.upper_proved

    @property
    def gap(self) -> float:
        """The most by which either bound may fall short of the truth. NaN without outer bounds."""
        return float(np.maximum(self.lower - self.outer_lower, self.outer_upper - self.upper))

    @cached_property
    def witnesses(self) -> tuple[Witness | None, Witness | None]:
        """The distributions that attain the lower and the upper bound."""
        lower, upper = (
            self._reasons.witness(sense) if self._reasons and not np.isnan(bound) else None
            for sense, bound in enumerate((self.lower, self.upper))
        )
        return lower, upper

    def sensitivities(self, top: int | None = None) -> list[Sensitivity]:
        """The sentence ends that the bounds depend on, steepest first, and at most `top`."""
        found = []
        for sense, bound in enumerate((self.lower, self.upper)):
            if self._reasons and self.network and not np.isnan(bound):
                slopes = self._reasons.slopes(sense)
                for end, number in np.argwhere(np.abs(slopes) > _NEGLIGIBLE):
                    sentence, slope = self.network.sentences[number], float(slopes[end, number])
                    found.append(Sensitivity(sentence, _ENDS[sense], _ENDS[end], slope))
        return sorted(found, key=lambda each: -abs(each.slope))[:top]

    def __repr__(self) -> str:
        fields = [f"lower={self.lower:.6g}", f"upper={self.upper:.6g}", f"status={self.status!r}"]
        fields.append(f"proved={self.proved}")
        if not np.isnan(self.outer_lower):
            fields.append(f"outer_lower={self.outer_lower:.6g}, outer_upper={self.outer_upper:.6g}")
        if self.message:
            fields.append(f"message={self.message!r}")
        return f"Solution({', '.join(fields)})"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Solutions(Bounds):
    """The answers to a batch: each field is an array, and indexing gives one `Solution`."""

    outer_lower: Any = None
    outer_upper: Any = None
    _items: tuple[Solution, ...] = field(default=(), metadata=_STATIC)

    @classmethod
    def of(cls, items: list[Solution]) -> "Solutions":
        def column(name: str, dtype: type = float) -> np.ndarray:
            return np.array([getattr(item, name) for item in items], dtype)

        return cls(
            lower=column("lower"),
            upper=column("upper"),
            code=column("code", np.int32),
            message=tuple(item.message for item in items),
            outer_lower=column("outer_lower"),
            outer_upper=column("outer_upper"),
            _items=tuple(items),
        )

    @property
    def proved(self) -> Bool[np.ndarray, " items"]:
        """For each item, whether both bounds are known to be the true ones."""
        return np.array([item.proved for item in self._items], bool)

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Solution:
        return self._items[index]

    def __iter__(self) -> Iterator[Solution]:
        return iter(self._items)
