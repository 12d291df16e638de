"""Noisy-OR graphs with rival answers, and their form as conditional tables."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from credax.solver.compiler.from_tables import ALWAYS, NEVER, Tables

# Truth tables over two literals.
_BOTH = [NEVER, NEVER, NEVER, ALWAYS]
_EITHER = [NEVER, ALWAYS, ALWAYS, ALWAYS]
_EITHER_ALONE = [NEVER, ALWAYS, ALWAYS, NEVER]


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
        return replace(
            self, source=self.source[kept], target=self.target[kept], inhibits=self.inhibits[kept]
        )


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
