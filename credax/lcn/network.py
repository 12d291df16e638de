"""Logical Credal Networks (Marinescu et al. 2022) and their Markov condition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax._display import Displayed
from credax.errors import CredaxError
from credax.lcn.formula import Formula


@dataclass(frozen=True)
class Sentence:
    """`lower <= P(formula | given) <= upper`, read as linear bounds on P(formula and given).

    If `coupled`, the atoms of `formula` are parents of one another.
    """

    label: str
    formula: Formula
    given: Formula | None
    lower: float
    upper: float
    coupled: bool = True

    def __post_init__(self) -> None:
        if not 0 <= self.lower <= self.upper <= 1:
            raise CredaxError(
                f"sentence {self.label} needs 0 <= lower <= upper <= 1, "
                f"but has {self.lower} and {self.upper}"
            )

    @property
    def atoms(self) -> tuple[str, ...]:
        given = self.given.atoms if self.given else ()
        return tuple(dict.fromkeys(self.formula.atoms + given))

    def __str__(self) -> str:
        given = f" | {self.given}" if self.given else ""
        flag = "" if self.coupled else " ; False"
        lower, upper = (repr(float(end)).removesuffix(".0") for end in (self.lower, self.upper))
        return f"{self.label}: {lower} <= P({self.formula}{given}) <= {upper}{flag}"


class Independence(NamedTuple):
    """Given `parents`, `atom` is independent of all of `others` jointly."""

    atom: str
    others: tuple[str, ...]
    parents: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Network(Displayed):
    """Every distribution that meets the sentences and the Markov condition."""

    sentences: tuple[Sentence, ...]

    @cached_property
    def atoms(self) -> tuple[str, ...]:
        """In order of first appearance."""
        return tuple(dict.fromkeys(atom for sentence in self.sentences for atom in sentence.atoms))

    @cached_property
    def parents(self) -> Mapping[str, tuple[str, ...]]:
        found: dict[str, dict[str, None]] = {atom: {} for atom in self.atoms}
        for sentence in self.sentences:
            given = sentence.given.atoms if sentence.given else ()
            linked = dict.fromkeys(given + sentence.formula.atoms if sentence.coupled else given)
            for atom in sentence.formula.atoms:
                found[atom].update(linked)
        return MappingProxyType({x: tuple(a for a in found[x] if a != x) for x in found})

    @cached_property
    def children(self) -> Mapping[str, tuple[str, ...]]:
        found: dict[str, list[str]] = {atom: [] for atom in self.atoms}
        for atom, parents in self.parents.items():
            for parent in parents:
                found[parent].append(atom)
        return MappingProxyType({atom: tuple(children) for atom, children in found.items()})

    @property
    def lower(self) -> Float[np.ndarray, " sentences"]:
        return np.array([sentence.lower for sentence in self.sentences], float)

    @property
    def upper(self) -> Float[np.ndarray, " sentences"]:
        return np.array([sentence.upper for sentence in self.sentences], float)

    def with_bounds(self, lower: Sequence[float], upper: Sequence[float]) -> "Network":
        """The same sentences with other intervals."""
        if not len(lower) == len(upper) == len(self.sentences):
            raise CredaxError(
                f"expected {len(self.sentences)} lower and upper bounds, one for each sentence; "
                f"got {len(lower)} and {len(upper)}"
            )
        ends = zip(self.sentences, map(float, lower), map(float, upper), strict=True)
        return Network(tuple(replace(s, lower=low, upper=high) for s, low, high in ends))

    def descendants(self, atom: str) -> set[str]:
        """The atoms reached from `atom` without passing through one of its parents."""
        closed = {atom, *self.parents[atom]}
        seen, reached = set(closed), [atom]
        for current in reached:
            fresh = [child for child in self.children[current] if child not in seen]
            seen.update(fresh)
            reached += fresh
        return seen - closed

    def independences(self) -> list[Independence]:
        """The Markov condition, for each atom that is independent of something."""
        found = []
        for atom, parents in self.parents.items():
            tied = {atom, *parents, *self.descendants(atom)}
            if others := tuple(other for other in self.atoms if other not in tied):
                found.append(Independence(atom, others, parents))
        return found

    def to_text(self) -> str:
        return "".join(f"{sentence}\n" for sentence in self.sentences)

    def save(self, path: str | PathLike[str]) -> None:
        Path(path).write_text(self.to_text(), encoding="utf-8")

    def __reduce__(self) -> tuple:
        return Network, (self.sentences,)

    def __repr__(self) -> str:
        return f"<Network: {len(self.atoms)} atoms, {len(self.sentences)} sentences>"
