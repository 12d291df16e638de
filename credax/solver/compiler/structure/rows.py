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
        names_above = list(network.parents.values())
        self.index = index = {name: atom for atom, name in enumerate(network.parents)}
        self.parents = [tuple(map(index.__getitem__, given)) for given in names_above]
        self.blocks = graph.components(self.parents)
        self.acyclic = len(self.blocks) == len(self.parents)
        self.boxes: list[dict[int, int]] = [{} for _ in index]
        self.others: list[int] = []
        self.other_atoms: list[list[int]] = []
        for number, sentence in enumerate(network.sentences):
            formula, given = sentence.formula, sentence.given
            atom = index[formula.atoms[0]]
            boxes, found = self.boxes[atom], _addressed(formula, given, names_above[atom])
            if found is None or found[0] in boxes:
                self.others.append(number)
                self.other_atoms.append(self.atoms_of(formula, given))
            else:
                boxes[found[0]] = 2 * number + found[1]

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


def same_structure(first: Network, second: Network) -> bool:
    """Whether two networks differ in nothing but their intervals and labels."""
    pairs = zip(first.sentences, second.sentences, strict=False)
    return len(first.sentences) == len(second.sentences) and all(
        (a.formula, a.given, a.coupled) == (b.formula, b.given, b.coupled) for a, b in pairs
    )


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


def _addressed(
    formula: Formula, given: Formula | None, parents: tuple[str, ...]
) -> tuple[int, bool] | None:
    """The row that a sentence on one literal addresses, and whether the literal is negated."""
    names = given.atoms if given else ()
    if len(names) != len(parents) or len(formula.atoms) > 1 or formula.atoms[0] in names:
        return None
    true, position = literal(formula), _position(given, parents) if given else 0
    return None if true is None or position is None else (position, not true)


@lru_cache(maxsize=8192)
def _position(given: Formula, parents: tuple[str, ...]) -> int | None:
    """The one world over `parents`, which are its atoms, in which `given` is true."""
    parts = given.conjuncts()
    if not any(part.operands for part, _ in parts):
        values = {part.symbol: value for part, value in parts}
        if len(values) < len(parts) and any(values[part.symbol] != value for part, value in parts):
            return None
        return sum([values[parent] << bit for bit, parent in enumerate(parents)])
    worlds = (
        np.flatnonzero(given.truth(parents)) if len(parents) <= _MOST_ENUMERATED else np.zeros(0)
    )
    return int(worlds[0]) if len(worlds) == 1 else None


def literal(formula: Formula) -> bool | None:
    """The value of its only atom that makes `formula` true, if there is just one."""
    if not formula.operands:
        return True
    if len(formula.atoms) > 1:
        return None
    # The two low bits are the formula's values where its atom is false, and where it is true.
    return {0b10: True, 0b01: False}.get(formula.evaluate({formula.atoms[0]: 0b10}) & 0b11)
