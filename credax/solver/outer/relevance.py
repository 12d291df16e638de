"""The part of a network that bears on a question, over numbered atoms."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from credax.lcn import Network
from credax.lcn.graph import ancestors, children_of, connected, descendants
from credax.solver.compiler.formulas import FormulaEvent, Gates
from credax.solver.compiler.structure.rows import Numbered

EPSILON = float(np.finfo(float).eps)


class Statement(NamedTuple):
    """`lower <= P(holds | holds or fails) <= upper`, from the sentence numbered `sentence`."""

    event: FormulaEvent
    lower: float
    upper: float
    sentence: int


class Relevance(Gates):
    """The whole network's parents, with the sentences numbered in `active` (by default all).

    An atom is `constrained` if it lies at or above a cycle, or above a sentence that is not alone
    on one row of a table.
    """

    def __init__(self, network: Network, active: Iterable[int] | None = None) -> None:
        numbered = Numbered(network)
        super().__init__(network, numbered.parents)
        self._blocks = numbered.blocks
        self.statements: list[Statement] = []
        tied = {atom for cycle in numbered.cycles for atom in cycle}
        for number in range(len(network.sentences)) if active is None else active:
            sentence = network.sentences[number]
            ends = sentence.lower, sentence.upper
            if ends == (0, 1):
                continue
            event = self.event(sentence.formula, sentence.given)
            self.statements.append(Statement(event, *ends, number))
            if number in numbered.others:
                tied.update(event.scope)
        self.constrained = ancestors(tied, self.parents)

    def blocks(self, atoms: Collection[int]) -> list[list[int]]:
        """The strongly connected components at or above `atoms`, in topological order."""
        kept = ancestors(atoms, self.parents)
        blocks = self._blocks + [[gate] for gate in self.gates]
        return [block for block in blocks if block[0] in kept]

    def bearing_on(self, asked: Collection[int]) -> list[int]:
        """The atoms that can move the probabilities of `asked`, nearest first."""
        kept = ancestors(asked, self.parents) | self.constrained
        scopes = list(map(self.family, kept))
        scopes += [s.event.scope for s in self.statements if kept.issuperset(s.event.scope)]
        return connected(asked, scopes)

    def descendants(self) -> list[int]:
        """For each atom, a bit set of the atoms it reaches without passing through a parent."""
        children = children_of(self.parents)
        below, result = [0] * len(children), [0] * len(children)
        for block in reversed(self.blocks(range(len(children)))):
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
