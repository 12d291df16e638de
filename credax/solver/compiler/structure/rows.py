"""From sentences to table rows: a network over numbered atoms, and the intervals of its rows.

A *source* names the interval that bounds a row or a constraint: twice a sentence's position, plus
1 if the sentence speaks of the complement, or one of the negative constants below.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from credax.lcn import Formula, Network, graph

Scope = tuple[int, ...]

# The intervals [0, 0], [½, ½] and [0, 1].
PADDING, HALF, FREE = -3, -2, -1
_FIXED_ENDS = np.array([[0, 0.5, 0], [0, 0.5, 1]])


class TableRow(NamedTuple):
    """A row of `atom`'s table. Parent k is bit k of its `position`."""

    atom: int
    position: int
    negated: bool


class Numbered:
    """A network's graph over the positions of its atoms, and which sentences bound single rows.

    `boxes[atom]` has the source for each row that a sentence addresses. `others` lists the
    remaining sentences, and `other_atoms` the atoms of each. A second sentence on a row is among
    them: if the two clash, the row's mass must be 0. `blocks` are the strongly connected
    components, in topological order.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        named_parents = network.parents
        self.index = index = {name: atom for atom, name in enumerate(named_parents)}
        self.parents = [tuple(map(index.__getitem__, given)) for given in named_parents.values()]
        self.blocks = graph.components(self.parents)
        self.boxes: list[dict[int, int]] = [{} for _ in index]
        self.others: list[int] = []
        for number, sentence in enumerate(network.sentences):
            name = sentence.formula.atoms[0]
            found = _addressed(sentence.formula, sentence.given, named_parents[name])
            boxes = self.boxes[index[name]]
            if found is None or found[0] in boxes:
                self.others.append(number)
            else:
                boxes[found[0]] = 2 * number + found[1]
        others = (network.sentences[number] for number in self.others)
        self.other_atoms = [self.atoms_of(each.formula, each.given) for each in others]

    @property
    def acyclic(self) -> bool:
        return len(self.blocks) == len(self.parents)

    def row(self, number: int) -> TableRow | None:
        """The one row that a sentence bounds, if there is one."""
        sentence = self.network.sentences[number]
        name = sentence.formula.atoms[0]
        found = _addressed(sentence.formula, sentence.given, self.network.parents[name])
        return found and TableRow(self.index[name], *found)

    def sources(self, atom: int) -> list[int]:
        """The source of each row of `atom`'s table."""
        boxes = self.boxes[atom]
        return [boxes.get(row, FREE) for row in range(1 << len(self.parents[atom]))]

    def atoms_of(self, formula: Formula, given: Formula | None = None) -> list[int]:
        """The numbers of the atoms in a formula and its condition."""
        names = formula.atoms + given.atoms if given else formula.atoms
        return list(map(self.index.__getitem__, names))


def source_ends(
    lower: Float[Any, " sentences"], upper: Float[Any, " sentences"], xp: Any = np
) -> Float[Any, "2 sources"]:
    """The lower and upper end of every source, for indexing by sources."""
    stated = xp.stack([lower, upper])
    both = xp.stack([stated, 1 - stated[::-1]], -1).reshape(2, -1)
    return xp.concatenate([both, _FIXED_ENDS.astype(both.dtype)], 1)


def sentence_ends(
    sources: Int[Any, "..."], slopes: Float[Any, "..."], sentences: int, xp: Any = np
) -> tuple[Int[Any, "..."], Float[Any, "..."]]:
    """Which end holds an optimum back, and the optimum's slope in it.

    A positive slope belongs to a source's upper end, and a negative one to its lower end. The
    result indexes the sentences' lower ends followed by their upper ends.
    """
    negated = sources % 2 == 1
    slopes = xp.where((sources >= 0) & xp.isfinite(slopes), xp.where(negated, -slopes, slopes), 0)
    return xp.maximum(sources // 2, 0) + sentences * (slopes > 0), slopes


# A condition on more atoms than this is a row only if it is written as a conjunction.
_MOST_ENUMERATED = 16


@lru_cache(maxsize=8192)
def _addressed(
    formula: Formula, given: Formula | None, parents: tuple[str, ...]
) -> tuple[int, bool] | None:
    """The row that a sentence on one literal addresses, and whether the literal is negated."""
    names = given.atoms if given else ()
    if len(formula.atoms) > 1 or len(names) != len(parents) or formula.atoms[0] in names:
        return None
    true = literal(formula)
    values = assignment(given) if given else {}
    if true is None or values is None:
        return None
    return sum(values[parent] << bit for bit, parent in enumerate(parents)), not true


def literal(formula: Formula) -> bool | None:
    """The value of its only atom that makes `formula` true, if there is just one."""
    values = assignment(formula) if len(formula.atoms) == 1 else None
    return None if values is None else values[formula.atoms[0]]


@lru_cache(maxsize=8192)
def assignment(formula: Formula) -> dict[str, bool] | None:
    """The values of its atoms that make `formula` true, if only one assignment does."""
    parts = formula.conjuncts()
    if not any(part.operands for part, _ in parts):
        values = {part.symbol: value for part, value in parts}
        return values if all(values[part.symbol] == value for part, value in parts) else None
    if len(formula.atoms) > _MOST_ENUMERATED:
        return None
    worlds = np.flatnonzero(formula.truth(formula.atoms)).tolist()
    if len(worlds) != 1:
        return None
    return {name: bool(worlds[0] >> bit & 1) for bit, name in enumerate(formula.atoms)}
