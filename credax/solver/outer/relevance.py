"""The part of a network that bears on a question, over numbered atoms."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from credax.lcn import Formula, Network
from credax.lcn.graph import ancestors, children_of, connected, descendants
from credax.solver.compiler.circuit import ONE
from credax.solver.compiler.formulas import Events, FormulaEvent
from credax.solver.compiler.structure.rows import Numbered, Scope

EPSILON = float(np.finfo(float).eps)


class Statement(NamedTuple):
    """`lower <= P(holds | holds or fails) <= upper`, from the sentence numbered `sentence`."""

    event: FormulaEvent
    lower: float
    upper: float
    sentence: int


class Relevance:
    """The whole network's parents, with the sentences numbered in `active` (by default all).

    Long formulas become helper atoms, numbered after the network's own. `excluded` has the worlds
    over a helper's parents and itself that break its definition. An atom is `constrained` if it
    lies at or above a cycle, or a sentence that is not alone on one row of a table.
    """

    def __init__(self, network: Network, active: Iterable[int] | None = None) -> None:
        numbered = Numbered(network)
        self.parents: list[Scope] = numbered.parents
        self.own, self._index, self._blocks = len(self.parents), numbered.index, numbered.blocks
        self._events = Events(self._index, {x: () for block in self._blocks for x in block})
        self.excluded: dict[int, list[int]] = {}
        self.statements: list[Statement] = []
        bounded: set[Scope] = set()
        tied = {atom for block in self._blocks if len(block) > 1 for atom in block}
        for number in range(len(network.sentences)) if active is None else active:
            sentence = network.sentences[number]
            ends = sentence.lower, sentence.upper
            if ends == (0, 1):
                continue
            event = self.event(sentence.formula, sentence.given)
            self.statements.append(Statement(event, *ends, number))
            row = numbered.row(number)
            if row is None or row[:2] in bounded:
                tied.update(event.scope)
            else:
                bounded.add(row[:2])
        self.constrained = ancestors(tied, self.parents)

    def event(self, formula: Formula, given: Formula | None = None) -> FormulaEvent:
        event = self._events.conditional(formula, given)
        for atom in range(len(self.parents), self.own + len(self._events.helpers)):
            helper = self._events.helpers[atom]
            self.parents.append(helper.scope[:-1])
            self._blocks.append([atom])
            self.excluded[atom] = [world for world, node in enumerate(helper.nodes) if node != ONE]
        return event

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
