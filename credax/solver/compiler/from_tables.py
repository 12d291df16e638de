"""Separately specified credal networks, as tables or noisy-OR graphs: the fast entry for claims."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from credax.lcn import Formula, Sentence
from credax.lcn.formula import conjunction, signed
from credax.lcn.graph import ancestors
from credax.solver.compiler.elimination import MAX_CELLS, MAX_WIDTH, Factor, Order, marginals
from credax.solver.compiler.problem import ONE, ZERO, Builder, Problem

NEVER, ALWAYS = -1, -2

# Truth tables over two literals.
_BOTH = [NEVER, NEVER, NEVER, ALWAYS]
_EITHER = [NEVER, ALWAYS, ALWAYS, ALWAYS]
_EITHER_ALONE = [NEVER, ALWAYS, ALWAYS, NEVER]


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
    families = [(*tables.parents[atom], atom) for atom in atoms]
    order = Order.of(families).checked(max_width, max_cells)
    slots = [slot for atom in atoms for slot in tables.rows[atom] if slot >= 0]
    builder = Builder(len(slots))
    nodes = {slot: builder.row(index) for index, slot in enumerate(slots)}
    nodes |= {NEVER: (ONE, ZERO), ALWAYS: (ZERO, ONE)}
    factors = [
        Factor(family, [nodes[slot][value] for value in (0, 1) for slot in tables.rows[atom]])
        for atom, family in zip(atoms, families, strict=True)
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
    return TableCircuit(problems, tables.slots, order.width)


_FIXED = {NEVER: (0.0, 0.0), ALWAYS: (1.0, 1.0)}


def as_sentences(
    tables: Tables, names: Sequence[tuple[str, bool]], slots: Float[np.ndarray, "2 slots"]
) -> Iterator[Sentence]:
    """A sentence for each row of the first atoms, labelled with the atom's name and the row.

    `names` has, for each of those atoms, a name and the value of the atom that it stands for.
    """

    def literal(atom: int, value: bool) -> Formula:
        name, stands_for = names[atom]
        return signed(name, value == stands_for)

    for atom, (name, _) in enumerate(names):
        for row, slot in enumerate(tables.rows[atom]):
            parents = enumerate(tables.parents[atom])
            given = [literal(parent, bool(row >> bit & 1)) for bit, parent in parents]
            lower, upper = _FIXED.get(slot) or slots[:, slot].tolist()
            label = f"{name.lower()}{'_' * name[-1].isdigit()}{row}"
            yield Sentence(label, literal(atom, True), conjunction(given), lower, upper)


@dataclass(frozen=True, eq=False)
class NoisyOr:
    """A node holds if its leak or a true supporter fires, and no true inhibitor fires.

    Edges run from lower to higher nodes, one per pair at most. The last `answers` nodes have
    neither children nor inhibitors, and are conditioned on "exactly one of them holds".
    There are at least two, and the last stands for "none of these".
    Slot `i` of a bound vector is node i's leak, and slot `nodes + e` is edge e's strength.
    """

    nodes: int
    answers: int
    source: Int[np.ndarray, " edges"]
    target: Int[np.ndarray, " edges"]
    inhibits: Bool[np.ndarray, " edges"]

    @property
    def slots(self) -> int:
        return self.nodes + len(self.source)

    @cached_property
    def depth(self) -> int:
        """The edges of the longest path."""
        depths = [0] * self.nodes
        for target, source in sorted(zip(self.target.tolist(), self.source.tolist(), strict=True)):
            depths[target] = max(depths[target], depths[source] + 1)
        return max(depths)

    @cached_property
    def is_votes(self) -> bool:
        """Whether each claim only backs a single answer. Propagation is then exact."""
        sources = self.source.tolist()
        backs_answers = (self.target >= self.nodes - self.answers).all()
        return len(set(sources)) == len(sources) and bool(backs_answers)

    def keeping(self, kept: Bool[np.ndarray, " edges"]) -> "NoisyOr":
        """The same nodes with fewer edges; the edges' slots close up."""
        edges = self.source[kept], self.target[kept], self.inhibits[kept]
        return NoisyOr(self.nodes, self.answers, *edges)


class Literal(NamedTuple):
    """An atom of the tables, and the value that it takes where a node holds."""

    atom: int
    value: bool


def as_tables(graph: NoisyOr) -> tuple[Tables, list[Literal]]:
    """Tables of linear size, with a helper atom per edge, and each node's literal in them."""
    parents: list[tuple[int, ...]] = []
    rows: list[tuple[int, ...]] = []

    def add(table: list[int], *given: Literal) -> Literal:
        """Append an atom whose `table` is indexed by the truth of the literals `given`."""
        flip = sum(1 << bit for bit, literal in enumerate(given) if not literal.value)
        parents.append(tuple(literal.atom for literal in given))
        rows.append(tuple(table[row ^ flip] for row in range(len(table))))
        return Literal(len(rows) - 1, True)

    def negated(literal: Literal) -> Literal:
        return Literal(literal.atom, not literal.value)

    incoming: list[list[int]] = [[] for _ in range(graph.nodes)]
    for edge in np.lexsort((graph.source, graph.inhibits)).tolist():
        incoming[graph.target[edge]].append(edge)

    literals: list[Literal] = []
    for node, edges in enumerate(incoming):
        holds = add([node])
        for edge in edges:
            fired, cause = [NEVER, ALWAYS, graph.nodes + edge, ALWAYS], literals[graph.source[edge]]
            # An inhibitor supports the negation, so its slot too holds a plain strength.
            if graph.inhibits[edge]:
                holds = negated(add(fired, negated(holds), cause))
            else:
                holds = add(fired, holds, cause)
        literals.append(holds)

    answers = literals[graph.nodes - graph.answers :]
    evidence, some = [], answers[0]
    for answer in answers[1:-1]:
        evidence.append(negated(add(_BOTH, some, answer)))
        some = add(_EITHER, some, answer)
    evidence.append(add(_EITHER_ALONE, some, answers[-1]))
    tables = Tables(
        parents=tuple(parents),
        rows=tuple(rows),
        slots=graph.slots,
        queries=tuple(answer.atom for answer in answers),
        evidence=tuple(evidence),
    )
    return tables, literals
