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
from credax.lcn.formula import (
    Formula,
    Values,
    as_formula,
    listed,
    split_atom,
    value_atom,
    variables_of,
    written_name,
    written_value,
)
from credax.lcn.sentences import (
    Declared,
    Sentence,
    VertexList,
    check_declared,
    declarations,
    statements,
)
from credax.plumbing.display import Displayed
from credax.plumbing.files import replace_file
from credax.plumbing.printing import counted


class Independence(NamedTuple):
    """Given `parents`, `atom` is independent of all of `others` jointly."""

    atom: str
    others: tuple[str, ...]
    parents: tuple[str, ...]


class VertexListError(CredaxError):
    """A fault in the vertex list at `position`, so that a reader can name its line."""

    def __init__(self, cause: str, position: int = 0) -> None:
        super().__init__(cause)
        self.position = position


@dataclass(frozen=True, repr=False)
class Network(Displayed):
    """Every distribution that meets the sentences and the Markov condition.

    The `declared` variables have named values, and the others are Boolean. The atoms are the
    Boolean variables, and `variable=value` for each declared value. `parents` and the Markov
    condition speak of variables.
    """

    sentences: tuple[Sentence, ...]
    declared: Declared = ()
    vertex_lists: tuple[VertexList, ...] = ()

    def __post_init__(self) -> None:
        declared = dict(self.declared)
        if not (declared or self.vertex_lists):
            return
        conditions = [atom for row in self.vertex_lists if row.given for atom in row.given.atoms]
        for atom in dict.fromkeys([a for each in self.sentences for a in each.atoms] + conditions):
            check_declared(atom, declared)
        seen = set()
        for position, row in enumerate(self.vertex_lists):
            name, setting = row.variable, self.setting(row.given)
            place = name, frozenset((setting or {}).items())
            if name not in declared:
                cause = f"vertices need the values of {name}: declare them as {name} in {{a, b}}"
            elif any(len(vertex) != len(declared[name]) for vertex in row.vertices):
                cause = f"each vertex needs {len(declared[name])} numbers, for the values of {name}"
            elif setting is None or setting.keys() != set(self.parents[name]):
                parents = listed(self.parents[name]) or "it has none"
                cause = f"vertices need one value of each parent of {name} ({parents}) as condition"
            elif place in seen:
                cause = f"this row of {name} has two lists of vertices"
            else:
                seen.add(place)
                continue
            raise VertexListError(f"{row.label}: {cause}", position)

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
        return cls(built, declarations(values or {}))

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
        declared = declarations(values or {})
        sentences, vertex_lists = statements(tables, dict(declared))
        return cls(sentences, declared, vertex_lists)

    @cached_property
    def atoms(self) -> tuple[str, ...]:
        """Each value of each declared variable, and then the Boolean ones as they first appear."""
        return tuple(self.places if self.declared else self.parents)

    @cached_property
    def parents(self) -> Mapping[str, tuple[str, ...]]:
        found: dict[str, tuple[str, ...]] = {name: () for name, _ in self.declared}
        links = [(each.formula.atoms, each.given, each.coupled) for each in self.sentences]
        links += [((row.variable,), row.given, False) for row in self.vertex_lists]
        for own, condition, coupled in links:
            given = condition.atoms if condition else ()
            if len(own) == 1 and found.get(own[0]) == given:
                continue  # Most sentences are a further row of a table, and name no new parent.
            if self.declared:
                own, given = variables_of(own), variables_of(given)
            for atom in own + given:
                if atom not in found:
                    found[atom] = ()
            linked = given + own if coupled and len(own) > 1 else given
            for atom in own:
                if found[atom] != linked:
                    merged = dict.fromkeys(found[atom] + linked)
                    merged.pop(atom, None)
                    found[atom] = tuple(merged)
        return MappingProxyType(found)

    @cached_property
    def values(self) -> Mapping[str, Values]:
        """The values of each variable. Those of a Boolean one are False and True."""
        return MappingProxyType(dict.fromkeys(self.parents, (False, True)) | dict(self.declared))

    @cached_property
    def places(self) -> Mapping[str, tuple[str, int]]:
        """Each atom's variable, and the position of the value at which the atom is true."""
        found = {
            value_atom(name, value): (name, position)
            for name, values in self.declared
            for position, value in enumerate(values)
        }
        declared = dict(self.declared)
        return MappingProxyType(found | {x: (x, 1) for x in self.parents if x not in declared})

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

    def setting(self, formula: Formula | None) -> dict[str, int] | None:
        """If `formula` only gives values to variables, each once: the positions of those values."""
        found: dict[str, int] = {}
        for part, holds in formula.conjuncts() if formula else ():
            if part.operands:
                return None
            name, position = self.places[part.symbol]
            if name in found or not (holds or len(self.values[name]) == 2):
                return None
            found[name] = position if holds else 1 - position
        return found

    def check_atoms(self, formula: Formula) -> None:
        """Raise `CredaxError` if `formula` has an atom that the network lacks."""
        known = self.places if self.declared else self.parents
        for atom in (atom for atom in formula.atoms if atom not in known):
            name = split_atom(atom)[0]
            if name not in self.parents:
                kind, names = self._kind, listed(map(written_name, self.parents))
                raise CredaxError(f"the network has no {kind} {name!r}; its {kind}s are {names}")
            check_declared(atom, dict(self.declared))

    def independences(self) -> list[Independence]:
        """The Markov condition, for each atom that is independent of something."""
        found, children = [], graph.children_of(self.parents)
        for atom, parents in self.parents.items():
            tied = {atom, *parents, *graph.descendants(atom, self.parents, children)}
            if others := tuple(other for other in self.parents if other not in tied):
                found.append(Independence(atom, others, parents))
        return found

    def to_text(self) -> str:
        lines = [
            f"{written_name(name)} in {{{', '.join(map(written_value, values))}}}"
            for name, values in self.declared
        ]
        return "".join(f"{line}\n" for line in (*lines, *self.sentences, *self.vertex_lists))

    def save(self, path: str | PathLike[str]) -> None:
        replace_file(Path(path), [self.to_text().encode()])

    @property
    def _kind(self) -> str:
        return "variable" if self.declared else "atom"

    def __reduce__(self) -> tuple:
        return type(self), (self.sentences, self.declared, self.vertex_lists)

    def __repr__(self) -> str:
        parts = [counted(len(self.parents), self._kind), counted(len(self.sentences), "sentence")]
        if self.vertex_lists:
            parts.append(counted(len(self.vertex_lists), "vertex list"))
        return f"<Network: {', '.join(parts)}>"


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
