"""Logical Credal Networks (Marinescu et al. 2022) and their Markov condition."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax.errors import CredaxError
from credax.lcn import graph
from credax.lcn.formula import Formula
from credax.lcn.formula_text import as_formula
from credax.lcn.values import listed, value_atom
from credax.plumbing.display import Displayed

# A variable's named values, or (False, True).
Values = tuple[str, ...] | tuple[bool, bool]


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
        lower, upper = number_text(self.lower), number_text(self.upper)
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

    @classmethod
    def from_sentences(
        cls,
        sentences: Iterable[Sentence | Sequence[Any]],
        values: Mapping[str, Iterable[Any]] | None = None,
    ) -> "Network":
        """Build a network without `.lcn` text.

        Args:
            sentences: Each is a `Sentence`, or `(formula, given, lower, upper)` with `given` None
                for no condition. A formula is a `Formula` or its text. The nth tuple gets the
                label `sn`.
            values: The values of each variable that is not Boolean.

        Example:
            rain, wet = Formula.atom("rain"), Formula.atom("wet")
            Network.from_sentences([(rain, None, 0.2, 0.4), (wet, ~rain, 0.0, 0.1)])
        """
        built = tuple(_as_sentence(each, f"s{n}") for n, each in enumerate(sentences, 1))
        if not built:
            raise CredaxError("a network needs at least one sentence")
        if values:
            from credax.lcn.many_valued import ManyValuedNetwork
            from credax.lcn.tables import declarations

            return ManyValuedNetwork(built, declarations(values))
        return Network(built)

    @classmethod
    def from_tables(
        cls, tables: Mapping[str, Sequence[Any]], values: Mapping[str, Iterable[Any]] | None = None
    ) -> "Network":
        """Build a network from an interval for each row of each atom's conditional table.

        Args:
            tables: For each atom, `(parents, lower, upper)`. The two arrays bound the probability
                that the atom is true. They have an axis of length 2 for each parent, indexed by
                its truth, or are the same values flattened. Sentences come in that order.
            values: The values of each variable that is not Boolean. Its arrays have a last axis
                for them, and as a parent it has an axis of their length. Its table may also be
                `(parents, vertices)`, with a list of vertices for each row.

        Example:
            Network.from_tables({"rain": ([], 0.2, 0.4), "wet": (["rain"], [0, 0.8], [0.1, 0.9])})
            Network.from_tables({"sky": ([], [0.5, 0.1, 0], [0.8, 0.4, 0.2])}, {"sky": range(3)})
        """
        from credax.lcn.tables import from_tables

        return from_tables(tables, values or {})

    @cached_property
    def atoms(self) -> tuple[str, ...]:
        """In order of first appearance."""
        return tuple(self.parents)

    @cached_property
    def parents(self) -> Mapping[str, tuple[str, ...]]:
        found: dict[str, tuple[str, ...]] = {}
        for sentence in self.sentences:
            own, given = sentence.formula.atoms, sentence.given.atoms if sentence.given else ()
            for atom in own + given:
                if atom not in found:
                    found[atom] = ()
            linked = given + own if sentence.coupled and len(own) > 1 else given
            for atom in own:
                # Most sentences are a further row of a table, and name no new parent.
                if found[atom] != linked:
                    merged = dict.fromkeys(found[atom] + linked)
                    merged.pop(atom, None)
                    found[atom] = tuple(merged)
        return MappingProxyType(found)

    @cached_property
    def values(self) -> Mapping[str, Values]:
        """The values of each variable. Those of a Boolean one are False and True."""
        return MappingProxyType(dict.fromkeys(self.parents, (False, True)))

    @cached_property
    def children(self) -> Mapping[str, tuple[str, ...]]:
        found: dict[str, list[str]] = {atom: [] for atom in self.parents}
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
        moved = tuple(replace(each, lower=low, upper=high) for each, low, high in ends)
        return replace(self, sentences=moved)

    def check_atoms(self, formula: Formula) -> None:
        """Raise `CredaxError` if `formula` has an atom that the network lacks."""
        for atom in formula.atoms:
            if atom not in self.parents:
                known = listed(self.atoms)
                raise CredaxError(f"the network has no atom {atom!r}; its atoms are {known}")

    def descendants(self, atom: str) -> set[str]:
        """The atoms reached from `atom` without passing through one of its parents."""
        return graph.descendants(atom, self.parents, self.children)

    def independences(self) -> list[Independence]:
        """The Markov condition, for each atom that is independent of something."""
        found = []
        for atom, parents in self.parents.items():
            tied = {atom, *parents, *self.descendants(atom)}
            if others := tuple(other for other in self.parents if other not in tied):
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


def number_text(number: float) -> str:
    """The shortest text that reads back as `number`."""
    return repr(float(number)).removesuffix(".0")


def value_formulas(name: str, values: Values) -> tuple[Formula, ...]:
    """For each of a variable's `values`, the formula which says that it has that value."""
    if isinstance(values[0], bool):
        atom = Formula.atom(name)
        return ~atom, atom
    return tuple(Formula(value_atom(name, str(value))) for value in values)


def _as_sentence(sentence: Sentence | Sequence[Any], label: str) -> Sentence:
    if isinstance(sentence, Sentence):
        return sentence
    try:
        formula, given, lower, upper = sentence
        lower, upper = float(lower), float(upper)
    except (TypeError, ValueError):
        raise CredaxError(
            f"sentence {label} must be (formula, given, lower, upper), with two numbers at the end"
        ) from None
    condition = None if given is None else as_formula(given)
    return Sentence(label, as_formula(formula), condition, lower, upper)
