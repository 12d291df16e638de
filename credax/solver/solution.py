"""Bounds with their reasons: witnesses, sensitivities and conflicts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from credax.errors import CredaxError
from credax.lcn import Network, Sentence
from credax.solver.inner.host_driver import Job, leader
from credax.solver.inner.state import interval_slopes
from credax.solver.result import Bounds

_MAX_JOINT_ATOMS = 22

# Slopes below the solver's own tolerance are noise.
_NEGLIGIBLE = 1e-4

_STATIC = {"static": True}

End = Literal["lower", "upper"]


class Table(NamedTuple):
    """P(atom) for each assignment to `given`, whose atom k is bit k of the row."""

    given: tuple[str, ...]
    rows: Float[np.ndarray, " rows"]


@dataclass(frozen=True, eq=False)
class Witness:
    """A member of the network that attains a bound: the product of one table per atom.

    `violation` is its largest residual, computed from the tables in float64.
    """

    tables: Mapping[str, Table]
    violation: float

    def joint(self) -> Float[np.ndarray, " worlds"]:
        """The probability of each world. Atom k of the network is bit k of the world's index."""
        if len(self.tables) > _MAX_JOINT_ATOMS:
            raise CredaxError(
                f"a joint table takes at most {_MAX_JOINT_ATOMS} atoms, not {len(self.tables)}; "
                "read `tables` instead"
            )
        worlds = np.arange(1 << len(self.tables))
        bit = {atom: position for position, atom in enumerate(self.tables)}
        joint = np.ones(len(worlds))
        for atom, (given, rows) in self.tables.items():
            row = sum((worlds >> bit[other] & 1) << k for k, other in enumerate(given))
            joint *= np.where(worlds >> bit[atom] & 1, rows[row], 1 - rows[row])
        return joint


class Sensitivity(NamedTuple):
    """The query's `bound` moves by `slope` per unit that the sentence's `end` rises."""

    sentence: Sentence
    bound: End
    end: End
    slope: float


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Solution(Bounds):
    """The answer to one query. The outer bounds are NaN unless they were asked for.

    `conflict` holds sentences that cannot be met together, when the status is `inconsistent`.
    """

    outer_lower: float = np.nan
    outer_upper: float = np.nan
    network: Network | None = field(default=None, metadata=_STATIC)
    query: str | None = field(default=None, metadata=_STATIC)
    given: str | None = field(default=None, metadata=_STATIC)
    conflict: tuple[Sentence, ...] = field(default=(), metadata=_STATIC)
    _jobs: tuple[Job, ...] = field(default=(), metadata=_STATIC)

    @cached_property
    def witnesses(self) -> tuple[Witness | None, Witness | None]:
        """The distributions that attain the lower and the upper bound."""
        return self._witness(0, self.lower), self._witness(1, self.upper)

    def sensitivities(self, top: int | None = None) -> list[Sensitivity]:
        """The sentence ends that the bounds depend on, steepest first."""
        if not (self._jobs and self.network):
            return []
        sentences = self.network.sentences
        ends: tuple[End, End] = ("lower", "upper")
        found = []
        for sense in np.flatnonzero(~np.isnan([self.lower, self.upper])).tolist():
            job = leader(self._jobs, sense)
            problem, best = job.problem, job.best
            slopes = interval_slopes(problem, best.row_slopes[:, sense], best.slopes[:, sense])
            by_end = (2 * sense - 1) * problem.sentence_slopes(slopes, len(sentences))
            found += [
                Sensitivity(sentences[number], ends[sense], ends[end], float(by_end[end, number]))
                for end, number in np.argwhere(np.abs(by_end) > _NEGLIGIBLE)
            ]
        return sorted(found, key=lambda each: -abs(each.slope))[:top]

    def _witness(self, sense: int, bound: float) -> Witness | None:
        if np.isnan(bound) or not (self._jobs and self.network):
            return None
        job = leader(self._jobs, sense)
        problem, checked, names = job.problem, job.checked, self.network.atoms
        tables = {}
        for atom, name in enumerate(names):
            given = problem.tables[atom]
            rows = np.full(1 << len(given), 0.5)
            if atom in problem.first_row:
                rows[:] = checked.rows[problem.first_row[atom] :, sense][: len(rows)]
            tables[name] = Table(tuple(names[other] for other in given), rows)
        # Atoms that the query does not reach may take any value within their sentences.
        for (atom, row), (number, negated) in problem.all_boxes.items():
            if atom not in problem.first_row:
                value = self.network.sentences[number].lower
                tables[names[atom]].rows[row] = 1 - value if negated else value
        return Witness(tables, float(checked.violation[sense]))

    def __repr__(self) -> str:
        fields = [f"lower={self.lower:.6g}", f"upper={self.upper:.6g}", f"status={self.status!r}"]
        if not np.isnan(self.outer_lower):
            fields.append(f"outer_lower={self.outer_lower:.6g}, outer_upper={self.outer_upper:.6g}")
        if self.message:
            fields.append(f"message={self.message!r}")
        return f"Bounds({', '.join(fields)})"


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
            column("lower"),
            column("upper"),
            column("code", np.int32),
            tuple(item.message for item in items),
            outer_lower=column("outer_lower"),
            outer_upper=column("outer_upper"),
            _items=tuple(items),
        )

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> Solution:
        return self._items[index]

    def __iter__(self) -> Iterator[Solution]:
        return iter(self._items)
