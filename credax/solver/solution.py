"""Bounds with their reasons: proofs, witnesses, sensitivities and conflicts."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool

from credax.lcn import Network, Sentence
from credax.solver.compiler.rows import sentence_ends
from credax.solver.inner.host_driver import Inquiry
from credax.solver.inner.witness import Witness, witness_for
from credax.solver.result import Bounds

# Slopes below the solver's own tolerance are noise.
_NEGLIGIBLE = 1e-4

_STATIC = {"static": True}

End = Literal["lower", "upper"]


class Sensitivity(NamedTuple):
    """The query's `bound` moves by `slope` per unit that the sentence's `end` rises."""

    sentence: Sentence
    bound: End
    end: End
    slope: float


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Solution(Bounds):
    """The answer to one query.

    A bound is a local optimum, unless `lower_proved` or `upper_proved` says that it is the true
    one, to within 1e-4. The outer bounds are NaN unless they were asked for. `conflict` holds
    sentences that cannot be met together, when the status is `inconsistent`.
    """

    outer_lower: float = np.nan
    outer_upper: float = np.nan
    network: Network | None = field(default=None, metadata=_STATIC)
    query: str | None = field(default=None, metadata=_STATIC)
    given: str | None = field(default=None, metadata=_STATIC)
    conflict: tuple[Sentence, ...] = field(default=(), metadata=_STATIC)
    lower_proved: bool = field(default=False, metadata=_STATIC)
    upper_proved: bool = field(default=False, metadata=_STATIC)
    # The search of the query's own part of the network, and then those of the other parts.
    _inquiries: tuple[Inquiry, ...] = field(default=(), metadata=_STATIC)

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
            witness_for(self.network, self._inquiries, sense)
            if self.network and self._inquiries and not np.isnan(bound)
            else None
            for sense, bound in enumerate((self.lower, self.upper))
        )
        return lower, upper

    def sensitivities(self, top: int | None = None) -> list[Sensitivity]:
        """The sentence ends that the bounds depend on, steepest first, and at most `top`."""
        if not (self._inquiries and self.network):
            return []
        inquiry, names = self._inquiries[0], ("lower", "upper")
        sentences = [self.network.sentences[number] for number in inquiry.part.sentences]
        count = len(inquiry.part.numbered.network.sentences)
        found = []
        for sense, extreme in enumerate(inquiry.best):
            if not extreme.found:
                continue
            ends, slopes = sentence_ends(*extreme.slopes(), count)
            # A lower bound is one less the largest share of the query's negation.
            by_end = (2 * sense - 1) * np.bincount(ends, slopes, 2 * count).reshape(2, -1)
            found += [
                Sensitivity(sentences[number], names[sense], names[end], float(by_end[end, number]))  # type: ignore[arg-type]
                for end, number in np.argwhere(np.abs(by_end[:, : len(sentences)]) > _NEGLIGIBLE)
            ]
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
