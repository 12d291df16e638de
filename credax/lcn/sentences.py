"""What a network states: values, intervals and lists of vertices, one by one or as tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import fsum, prod
from typing import Any

import numpy as np

from credax.errors import CredaxError
from credax.lcn.formula import (
    Formula,
    Values,
    conjunction,
    listed,
    split_atom,
    value_atom,
    value_formulas,
    written_name,
    written_value,
)
from credax.plumbing.printing import counted

MAX_VALUES = 256
# The arrows that one sentence may draw. A coupled formula draws one between each two of its atoms.
MAX_ARROWS = 250_000
# A distribution whose sum is this near 1 was rounded, as in 0.333, 0.333, 0.333, and is rescaled.
ROUNDING = 0.005
_EXACT = 1e-12

Declared = tuple[tuple[str, tuple[str, ...]], ...]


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
        own = len(self.formula.atoms)
        parents = (len(self.given.atoms) if self.given else 0) + (own - 1) * self.coupled
        if own * parents > MAX_ARROWS:
            raise CredaxError(
                f"sentence {self.label} gives {own:,} atoms {parents:,} parents each, "
                f"and a sentence may draw at most {MAX_ARROWS:,} arrows"
            )

    @property
    def atoms(self) -> tuple[str, ...]:
        given = self.given.atoms if self.given else ()
        return tuple(dict.fromkeys(self.formula.atoms + given))

    def __str__(self) -> str:
        given = f" | {self.given}" if self.given else ""
        flag = "" if self.coupled else " ; False"
        lower, upper = _number_text(self.lower), _number_text(self.upper)
        return f"{self.label}: {lower} <= P({self.formula}{given}) <= {upper}{flag}"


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
        vertices = ", ".join(f"({', '.join(map(_number_text, each))})" for each in self.vertices)
        return f"{self.label}: P({written_name(self.variable)}{given}) in {{{vertices}}}"


def distribution(numbers: Sequence[float], rounding: float = ROUNDING) -> tuple[float, ...]:
    """`numbers`, which must sum to 1 but for `rounding`, rescaled so that they do."""
    if outside := [number for number in numbers if not 0 <= number <= 1]:
        raise CredaxError(f"{outside[0]:g} is not between 0 and 1")
    total = fsum(numbers)
    if abs(total - 1) > rounding:
        raise CredaxError(f"the probabilities sum to {total:g}, not to 1")
    scale = 1.0 if abs(total - 1) < _EXACT else total
    return tuple(abs(float(number)) / scale for number in numbers)


def _number_text(number: float) -> str:
    """The shortest text that reads back as `number`."""
    return repr(float(number)).removesuffix(".0")


def declarations(values: Mapping[str, Iterable[Any]]) -> Declared:
    """Each variable with its values as text."""
    if not isinstance(values, Mapping) or not all(
        isinstance(each, Iterable) and not isinstance(each, str) for each in values.values()
    ):
        raise CredaxError("`values` must map each variable to a list of its values")
    declared = tuple((name, tuple(map(str, each))) for name, each in values.items())
    for name, each in declared:
        check_declaration(name, each)
    return declared


def check_declaration(name: str, values: Sequence[str]) -> None:
    for word in (name, *values):
        if not (isinstance(word, str) and word and word.isprintable()) or '"' in word:
            raise CredaxError(
                f"{word!r} cannot name a variable or a value: "
                "use printable text without double quotes"
            )
    if not 1 <= len(values) <= MAX_VALUES:
        raise CredaxError(f"{name} has {len(values):,} values, and may have 1 to {MAX_VALUES}")
    if repeated := [value for value in values if values.count(value) > 1]:
        raise CredaxError(f"{name} has the value {repeated[0]!r} twice")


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


def statements(
    tables: Mapping[str, Sequence[Any]], declared: Mapping[str, Values]
) -> tuple[tuple[Sentence, ...], tuple[VertexList, ...]]:
    """What the tables of `Network.from_tables` say. A variable that is not declared is Boolean."""
    sentences: list[Sentence] = []
    vertex_lists: list[VertexList] = []

    def formulas(name: str) -> tuple[Formula, ...]:
        return value_formulas(name, declared.get(name, (False, True)))

    for name, table in tables.items():
        parents, numbers = _parts(name, table)
        settings = list(map(formulas, parents))
        rows, conditions = prod(map(len, settings)), map(conjunction, product(*settings))
        if len(numbers) == 1:
            for given, vertices in zip(conditions, _vertices(name, numbers[0], rows), strict=True):
                vertex_lists.append(VertexList(f"v{len(vertex_lists) + 1}", name, given, vertices))
            continue
        atoms = formulas(name) if name in declared else formulas(name)[1:]
        lower, upper = (_ends(name, each, rows, len(atoms)) for each in numbers)
        for (given, atom), low, high in zip(product(conditions, atoms), lower, upper, strict=True):
            sentences.append(Sentence(f"s{len(sentences) + 1}", atom, given, low, high))
    if not (sentences or vertex_lists):
        raise CredaxError("a network needs at least one table")
    return tuple(sentences), tuple(vertex_lists)


def _parts(name: str, table: Any) -> tuple[list[str], list[Any]]:
    well_formed = isinstance(table, Sequence) and len(table) in (2, 3)
    if not (well_formed and isinstance(table[0], Iterable)):
        raise CredaxError(
            f"the table of {name} must be (parents, lower, upper) or (parents, vertices)"
        )
    given, *numbers = table
    parents = [given] if isinstance(given, str) else list(given)
    if len({name, *parents}) <= len(parents):
        raise CredaxError(f"the parents of {name} must be other variables, each named once")
    return parents, numbers


def _ends(name: str, numbers: Any, rows: int, width: int) -> list[float]:
    try:
        ends = np.asarray(numbers, float)
    except (TypeError, ValueError):
        raise CredaxError(f"the ends in the table of {name} must be arrays of numbers") from None
    if ends.size != rows * width or (width > 1 and ends.shape[-1] not in (width, ends.size)):
        raise CredaxError(
            f"the table of {name} needs {counted(rows, 'row')} of {counted(width, 'number')} "
            f"for each end; got the shape {ends.shape}"
        )
    flat: list[float] = ends.ravel().tolist()
    return flat


def _vertices(name: str, lists: Any, rows: int) -> list[tuple[tuple[float, ...], ...]]:
    try:
        found = [tuple(tuple(map(float, vertex)) for vertex in row) for row in lists]
    except (TypeError, ValueError):
        found = []
    if len(found) != rows:
        raise CredaxError(
            f"the table of {name} needs {counted(rows, 'row')}, each a list of vertices"
        )
    return found
