"""Separately specified credal networks, given as tables: the fast entry for claim graphs."""

from dataclasses import dataclass, replace

from credax.lcn.graph import ancestors
from credax.solver.compiler.circuit import ONE, ZERO, Builder
from credax.solver.compiler.elimination import Factor, marginals
from credax.solver.compiler.problem import Problem
from credax.solver.compiler.treewidth import (
    MAX_CELLS,
    MAX_WIDTH,
    Order,
    check_size,
    elimination_order,
    width,
)

NEVER, ALWAYS = -1, -2


@dataclass(frozen=True)
class Tables:
    """Atoms are numbered in topological order, and each has a row per assignment to its parents.

    Parent k is bit k of a row's position. A row is `NEVER`, `ALWAYS`, or the slot that holds its
    interval in this network's lower and upper vectors; no slot is used twice.
    """

    parents: tuple[tuple[int, ...], ...]
    rows: tuple[tuple[int, ...], ...]
    slots: int
    queries: tuple[int, ...]
    evidence: tuple[tuple[int, bool], ...] = ()


@dataclass(frozen=True, eq=False)
class TableCircuit:
    """A problem for each query. They share their gates, and a slot stands for a sentence."""

    problems: tuple[Problem, ...]
    slots: int
    width: int


def table_width(tables: Tables) -> int:
    """An upper estimate of the treewidth of the part of the network that the queries need."""
    return width(_order(tables, _ancestors(tables)))


def compile_tables(
    tables: Tables, max_width: int = MAX_WIDTH, max_cells: int = MAX_CELLS
) -> TableCircuit:
    """Compile P(query, evidence) and P(not query, evidence) for all queries.

    Raises `TooWide` before building anything if the network is past either limit.
    """
    atoms = _ancestors(tables)
    order = _order(tables, atoms)
    check_size(order, max_width, max_cells)
    slots = [slot for atom in atoms for slot in tables.rows[atom] if slot >= 0]
    builder = Builder(len(slots))
    nodes = {slot: builder.row(index) for index, slot in enumerate(slots)}
    nodes |= {NEVER: (ONE, ZERO), ALWAYS: (ZERO, ONE)}
    factors = [
        Factor(
            (*tables.parents[atom], atom),
            [nodes[slot][value] for value in (False, True) for slot in tables.rows[atom]],
        )
        for atom in atoms
    ]
    factors += [
        Factor((atom,), nodes[ALWAYS if value else NEVER], conditional=False)
        for atom, value in tables.evidence
    ]
    masses = marginals(builder, factors, [(query,) for query in tables.queries], order)
    shared = builder.finish([node for pair in masses for node in pair])
    pairs = zip(shared.outputs.reshape(-1, 2), shared.seeds.reshape(-1, 2), strict=True)
    circuits = (replace(shared, outputs=outputs, seeds=seeds) for outputs, seeds in pairs)
    sources = [2 * slot for slot in slots]
    problems = tuple(Problem(each, sources, (), tables={}, first_row={}) for each in circuits)
    return TableCircuit(problems, tables.slots, width(order))


def _ancestors(tables: Tables) -> list[int]:
    asked = [*tables.queries, *(atom for atom, _ in tables.evidence)]
    return sorted(ancestors(asked, tables.parents))


def _order(tables: Tables, atoms: list[int]) -> Order:
    return elimination_order((*tables.parents[atom], atom) for atom in atoms)
