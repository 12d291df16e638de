"""The part of a network that bears on a question, over numbered atoms."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.lcn import Formula, Network
from credax.lcn.graph import ancestors, children_of, connected, descendants
from credax.solver.compiler.circuit import ONE
from credax.solver.compiler.formulas import Events, FormulaEvent
from credax.solver.compiler.structure.rows import Numbered, Scope, TableRow, literal
from credax.solver.compiler.treewidth import MAX_WIDTH

EPSILON = float(np.finfo(float).eps)


class Statement(NamedTuple):
    """`lower <= P(holds | holds or fails) <= upper`, from the sentence numbered `sentence`."""

    event: FormulaEvent
    lower: float
    upper: float
    sentence: int


def complement(lower: float, upper: float) -> tuple[float, float]:
    """The interval of the opposite event, rounded outwards. 0 and 1 stay exact."""
    return (
        max(1 - upper - EPSILON * (0 < upper < 1), 0.0),
        min(1 - lower + EPSILON * (0 < lower < 1), 1.0),
    )


class Relevance:
    """The whole network's parents, with the sentences numbered in `active` (by default all).

    Long formulas become helper atoms, numbered after the network's own, whose boxes are 0 or 1.
    An atom is `constrained` if it lies at or above a cycle or a sentence that is not a box.
    """

    def __init__(self, network: Network, active: Iterable[int] | None = None) -> None:
        numbered = Numbered(network)
        self.parents: list[Scope] = numbered.parents
        self.own, self._index, self._blocks = len(self.parents), numbered.index, numbered.blocks
        self._events = Events(self._index, {x: () for block in self._blocks for x in block})
        self._boxes: dict[int, dict[int, tuple[float, float]]] = {}
        self.statements: list[Statement] = []
        tied = {atom for block in self._blocks if len(block) > 1 for atom in block}
        for number in range(len(network.sentences)) if active is None else active:
            sentence = network.sentences[number]
            ends = sentence.lower, sentence.upper
            if ends == (0, 1):
                continue
            event = self.event(sentence.formula, sentence.given)
            self.statements.append(Statement(event, *ends, number))
            row = numbered.row(number)
            if (
                row is None
                or len(self.parents[row.atom]) > MAX_WIDTH
                or not self._narrow(row, ends)
            ):
                tied.update(event.scope)
        self.constrained = ancestors(tied, self.parents)

    def event(self, formula: Formula, given: Formula | None = None) -> FormulaEvent:
        event = self._events.conditional(formula, given)
        for atom in range(len(self.parents), self.own + len(self._events.helpers)):
            helper = self._events.helpers[atom]
            truth = [float(node == ONE) for node in helper.nodes[len(helper.nodes) // 2 :]]
            self.parents.append(helper.scope[:-1])
            self._blocks.append([atom])
            self._boxes[atom] = {row: (value, value) for row, value in enumerate(truth)}
        return event

    def box(self, atom: int) -> Float[np.ndarray, "2 rows"]:
        """Bounds on P(atom | row of its parents), where the row has any probability."""
        box = np.tile([[0.0], [1.0]], 1 << len(self.parents[atom]))
        for row, ends in self._boxes.get(atom, {}).items():
            box[:, row] = ends
        return box

    def blocks(self, atoms: Collection[int]) -> list[list[int]]:
        """The strongly connected components at or above `atoms`, in topological order."""
        kept = ancestors(atoms, self.parents)
        return [block for block in self._blocks if block[0] in kept]

    def bearing_on(self, asked: Collection[int]) -> list[int]:
        """The atoms that can move the probabilities of `asked`, nearest first."""
        kept = ancestors(asked, self.parents) | self.constrained
        scopes = [(*self.parents[atom], atom) for atom in kept]
        scopes += [s.event.scope for s in self.statements if kept.issuperset(s.event.scope)]
        return connected(asked, scopes)

    def requisite(self, query: Formula, given: Formula | None) -> list[Formula]:
        """The conjuncts of `given`, less those that the others screen off from `query`."""
        parts = [part if holds else ~part for part, holds in given.conjuncts()] if given else []
        asked, *scopes = ([self._index[name] for name in f.atoms] for f in (query, *parts))
        blocks = self.blocks([*asked, *(atom for scope in scopes for atom in scope)])
        if any(len(block) > 1 for block in blocks):
            return parts
        observed = {
            scope[0] for part, scope in zip(parts, scopes, strict=True) if literal(part) is not None
        }
        links = [asked, *scopes, *([*self.parents[atom], atom] for (atom,) in blocks)]
        free = [tuple(atom for atom in link if atom not in observed) for link in links]
        near = set(connected(free[0], free))
        near = near.union(asked, *(link for link in links if not near.isdisjoint(link)))
        return [part for part, scope in zip(parts, scopes, strict=True) if near.issuperset(scope)]

    def descendants(self) -> list[int]:
        """For each atom, a bit set of the atoms it reaches without passing through a parent."""
        children = children_of(self.parents)
        below, result = [0] * len(children), [0] * len(children)
        for block in reversed(self._blocks):
            inside, everything = set(block), 0
            for atom in block:
                for member in (atom, *descendants(atom, self.parents, children, inside)):
                    result[atom] |= 1 << member
                    for child in children[member]:
                        result[atom] |= 0 if child in inside else below[child]
                everything |= result[atom]
            for atom in block:
                below[atom] = everything
        return result

    def _narrow(self, row: TableRow, ends: tuple[float, float]) -> bool:
        """Intersect a row's box with `ends`, unless that would leave nothing."""
        lower, upper = complement(*ends) if row.negated else ends
        box = self._boxes.setdefault(row.atom, {})
        low, high = box.get(row.position, (0.0, 1.0))
        low, high = max(low, lower), min(high, upper)
        if low <= high:
            box[row.position] = low, high
        return low <= high
