"""Separately specified credal networks, given as tables: the fast entry for claim graphs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Float

from credax.lcn import Formula, Sentence
from credax.lcn.formula import conjunction
from credax.lcn.graph import ancestors
from credax.solver.compiler.circuit import ONE, ZERO, Builder
from credax.solver.compiler.elimination import Factor, marginals
from credax.solver.compiler.problem import Problem
from credax.solver.compiler.treewidth import (
    MAX_CELLS,
    MAX_WIDTH,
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


def compile_tables(
    tables: Tables, max_width: int = MAX_WIDTH, max_cells: int = MAX_CELLS
) -> TableCircuit:
    """Compile P(query, evidence) and P(not query, evidence) for all queries.

    Raises `TooWide` before building anything if the network is past either limit.
    """
    asked = [*tables.queries, *(atom for atom, _ in tables.evidence)]
    atoms = sorted(ancestors(asked, tables.parents))
    order = elimination_order((*tables.parents[atom], atom) for atom in atoms)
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


_FIXED = {NEVER: (0.0, 0.0), ALWAYS: (1.0, 1.0)}


def as_sentences(
    tables: Tables, names: Sequence[tuple[str, bool]], slots: Float[np.ndarray, "2 slots"]
) -> Iterator[Sentence]:
    """A sentence for each row of the first atoms, labelled with the atom's name and the row.

    `names` has, for each of those atoms, a name and the value of the atom that it stands for.
    """

    def literal(atom: int, value: bool) -> Formula:
        name, stands_for = names[atom]
        return Formula.atom(name) if value == stands_for else ~Formula.atom(name)

    for atom, (name, _) in enumerate(names):
        for row, slot in enumerate(tables.rows[atom]):
            parents = enumerate(tables.parents[atom])
            given = [literal(parent, bool(row >> bit & 1)) for bit, parent in parents]
            lower, upper = _FIXED.get(slot) or slots[:, slot].tolist()
            label = f"{name.lower()}{'_' * name[-1].isdigit()}{row}"
            yield Sentence(label, literal(atom, True), conjunction(given), lower, upper)
