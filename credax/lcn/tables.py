"""Conditional tables as sentences and lists of vertices."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from credax.errors import CredaxError
from credax.lcn.formula import Formula, conjunction
from credax.lcn.sentences import Sentence, VertexList
from credax.lcn.values import Values, check_declaration, value_formulas
from credax.plumbing.printing import counted

Declared = tuple[tuple[str, tuple[str, ...]], ...]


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
