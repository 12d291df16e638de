"""Networks whose variables have several named values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import fsum
from types import MappingProxyType

from credax.errors import CredaxError
from credax.lcn import graph
from credax.lcn.formula import Formula
from credax.lcn.network import Network, Values, number_text
from credax.lcn.values import (
    check_declaration,
    listed,
    split_atom,
    value_atom,
    variables_of,
    written_name,
    written_value,
)
from credax.plumbing.printing import counted

# A distribution whose sum is this near 1 was rounded, as in 0.333, 0.333, 0.333, and is rescaled.
ROUNDING = 0.005
_EXACT = 1e-12


def distribution(numbers: Sequence[float]) -> tuple[float, ...]:
    """`numbers`, which must sum to 1 but for rounding, rescaled so that they do."""
    if outside := [number for number in numbers if not 0 <= number <= 1]:
        raise CredaxError(f"{outside[0]:g} is not between 0 and 1")
    total = fsum(numbers)
    if abs(total - 1) > ROUNDING:
        raise CredaxError(f"the probabilities sum to {total:g}, not to 1")
    scale = 1.0 if abs(total - 1) < _EXACT else total
    return tuple(abs(float(number)) / scale for number in numbers)


@dataclass(frozen=True)
class VertexList:
    """The distribution of `variable`, where `given` holds, is a mixture of `vertices`.

    A vertex has a probability for each value. `given` gives a value to each parent.
    """

    label: str
    variable: str
    given: Formula | None
    vertices: tuple[tuple[float, ...], ...]

    def __post_init__(self) -> None:
        if not self.vertices:
            raise CredaxError(f"the list of vertices of {self.variable} is empty")
        object.__setattr__(self, "vertices", tuple(map(distribution, self.vertices)))

    def __str__(self) -> str:
        given = f" | {self.given}" if self.given else ""
        vertices = ", ".join(f"({', '.join(map(number_text, each))})" for each in self.vertices)
        return f"{self.label}: P({written_name(self.variable)}{given}) in {{{vertices}}}"


class VertexListError(CredaxError):
    """A fault in the vertex list at `position`, so that a reader can name its line."""

    def __init__(self, cause: str, position: int = 0) -> None:
        super().__init__(cause)
        self.position = position


@dataclass(frozen=True, repr=False)
class ManyValuedNetwork(Network):
    """A network in which the `declared` variables have named values, and the others are Boolean.

    Its atoms are the Boolean variables, and `variable=value` for each declared value. `parents`,
    `children` and the Markov condition speak of variables.
    """

    declared: tuple[tuple[str, tuple[str, ...]], ...]
    vertex_lists: tuple[VertexList, ...] = ()

    def __post_init__(self) -> None:
        for name, values in self.declared:
            check_declaration(name, values)
        declared = dict(self.declared)
        if len(declared) < len(self.declared):
            raise CredaxError("a variable is declared twice")
        conditions = [atom for row in self.vertex_lists if row.given for atom in row.given.atoms]
        for atom in dict.fromkeys([a for each in self.sentences for a in each.atoms] + conditions):
            check_declared(atom, declared)
        self._check_vertex_lists(declared)

    @cached_property
    def parents(self) -> Mapping[str, tuple[str, ...]]:
        found: dict[str, dict[str, None]] = {name: {} for name, _ in self.declared}
        links = [(variables_of(s.formula.atoms), s.given, s.coupled) for s in self.sentences]
        links += [((row.variable,), row.given, False) for row in self.vertex_lists]
        for own, condition, coupled in links:
            given = variables_of(condition.atoms) if condition else ()
            for name in own + given:
                found.setdefault(name, {})
            linked = given + own if coupled else given
            for name in own:
                found[name].update((other, None) for other in linked if other != name)
        return MappingProxyType({name: tuple(parents) for name, parents in found.items()})

    @cached_property
    def values(self) -> Mapping[str, Values]:
        return MappingProxyType(dict.fromkeys(self.parents, (False, True)) | dict(self.declared))

    @cached_property
    def atoms(self) -> tuple[str, ...]:
        """Each value of each declared variable, and then the Boolean variables."""
        return tuple(self.places)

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

    @cached_property
    def acyclic(self) -> bool:
        return not graph.cycle(self.parents)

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
        for atom in (atom for atom in formula.atoms if atom not in self.places):
            name = split_atom(atom)[0]
            if name not in self.parents:
                known = listed(map(written_name, self.parents))
                raise CredaxError(
                    f"the network has no variable {name!r}; its variables are {known}"
                )
            check_declared(atom, dict(self.declared))

    def to_text(self) -> str:
        declarations = [
            f"{written_name(name)} in {{{', '.join(map(written_value, values))}}}"
            for name, values in self.declared
        ]
        return "".join(f"{line}\n" for line in (*declarations, *self.sentences, *self.vertex_lists))

    def _check_vertex_lists(self, declared: Mapping[str, tuple[str, ...]]) -> None:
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

    def __reduce__(self) -> tuple:
        return ManyValuedNetwork, (self.sentences, self.declared, self.vertex_lists)

    def __repr__(self) -> str:
        parts = [counted(len(self.parents), "variable"), counted(len(self.sentences), "sentence")]
        if self.vertex_lists:
            parts.append(counted(len(self.vertex_lists), "vertex list"))
        return f"<Network: {', '.join(parts)}>"


def check_declared(atom: str, declared: Mapping[str, Sequence[str]]) -> None:
    """An atom must be an undeclared name, or give a declared variable one of its values."""
    name, value = split_atom(atom)
    if name not in declared:
        if value is not None:
            raise CredaxError(
                f"{name} has no declared values. If it is Boolean, write {name} or !{name}; "
                f"otherwise declare them as {written_name(name)} in {{{written_value(value)}, ...}}"
            )
    elif value not in declared[name]:
        fault = f"has no value {value!r}"
        if value is None:
            fault = f"needs a value, as in {value_atom(name, declared[name][0])}"
        raise CredaxError(
            f"{name} {fault}; its values are {listed(map(written_value, declared[name]))}"
        )
