"""From sentences to table rows: a network over numbered atoms, and the intervals of its rows.

A *source* names the interval that bounds a row or a constraint: twice a sentence's position, plus
1 if the sentence speaks of the complement, or one of the negative constants below.
"""

from collections.abc import Iterable, Set
from copy import copy
from functools import lru_cache
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from credax.lcn import Formula, Network, graph

Scope = tuple[int, ...]

# The intervals [1, 1], [0, 0], [½, ½] and [0, 1].
SURE, PADDING, HALF, FREE = -4, -3, -2, -1
_FIXED_ENDS = np.array([[1, 0, 0.5, 0], [1, 0, 0.5, 1]])
# A condition on more atoms than this is a row only if it is written as a conjunction.
_MOST_ENUMERATED = 16


class Numbered:
    """A network's graph over the positions of its atoms, and which sentences bound single rows.

    `boxes[atom]` has the source for each row that a sentence addresses, by the row's position, in
    which parent k is bit k. `others` has the atoms of each remaining sentence. A second sentence on
    a row is among them: if the two clash, the row's mass must be 0. `blocks` are the strongly
    connected components, in topological order, and `cycles` those of several atoms.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        self.index = index = {name: atom for atom, name in enumerate(network.parents)}
        names_above = list(network.parents.values())
        parents = [tuple(map(index.__getitem__, given)) for given in names_above]
        self.parents, self.blocks = dict(enumerate(parents)), graph.components(parents)
        self.cycles = [block for block in self.blocks if len(block) > 1]
        self.boxes: dict[int, dict[int, int]] = {atom: {} for atom in self.parents}
        self.others: dict[int, list[int]] = {}
        for number, sentence in enumerate(network.sentences):
            formula, given = sentence.formula, sentence.given
            atom = index[formula.atoms[0]]
            boxes = self.boxes[atom]
            row = addressed(formula, given, names_above[atom])
            if row is None or row[0] in boxes:
                self.others[number] = self.atoms_of(formula, given)
            else:
                boxes[row[0]] = 2 * number + row[1]

    def within(self, atoms: Set[int], coins: Set[int] = frozenset()) -> "Numbered":
        """Only the sentences on `atoms`. Their other parents are `coins`, of probability ½."""
        part = copy(self)
        part.parents = {atom: self.parents[atom] for atom in sorted(atoms)} | dict.fromkeys(
            coins, ()
        )
        part.boxes = {
            atom: {0: HALF} if atom in coins else self.boxes[atom] for atom in part.parents
        }
        part.blocks = [block for block in self.blocks if block[0] in part.parents]
        part.cycles = [block for block in self.cycles if block[0] in atoms]
        part.others = {number: own for number, own in self.others.items() if own[0] in atoms}
        return part

    def sources(self, atom: int) -> list[int]:
        """The source of each row of `atom`'s table."""
        boxes = self.boxes[atom]
        return [boxes.get(row, FREE) for row in range(1 << len(self.parents[atom]))]

    def constraints(self, unboxed: Iterable[int]) -> list[int]:
        """The sentences that are no boxes, if those on the rows of `unboxed` atoms are not."""
        on_rows = [source // 2 for atom in unboxed for source in self.boxes[atom].values()]
        return [*self.others, *on_rows]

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
    lower: Float[Any, " sentences"], upper: Float[Any, " sentences"]
) -> Float[Any, "2 sources"]:
    """The lower and upper end of every source, for indexing by sources."""
    xp = lower.__array_namespace__()
    stated = xp.stack([lower, upper])
    both = xp.stack([stated, 1 - stated[::-1]], -1).reshape(2, -1)
    return xp.concatenate([both, _FIXED_ENDS.astype(both.dtype)], 1)


def addressed(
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
    if len(parents) > _MOST_ENUMERATED:
        return None
    worlds = np.flatnonzero(given.truth(parents))
    return int(worlds[0]) if len(worlds) == 1 else None


def literal(formula: Formula) -> bool | None:
    """The value of its only atom that makes `formula` true, if there is just one."""
    if not formula.operands:
        return True
    if len(formula.atoms) > 1:
        return None
    # The two low bits are the formula's values where its atom is false, and where it is true.
    return {0b10: True, 0b01: False}.get(formula.evaluate({formula.atoms[0]: 0b10}) & 0b11)


def project(scope: Scope, subset: Scope) -> Int[np.ndarray, " worlds"]:
    """For each world over `scope`, whose atom k is bit k, its restriction to `subset`."""
    return _project(len(scope), tuple(map(scope.index, subset)))


@lru_cache(maxsize=1024)
def _project(atoms: int, bits: tuple[int, ...]) -> Int[np.ndarray, " worlds"]:
    worlds = np.arange(1 << atoms)
    return sum(((worlds >> bit & 1) << k for k, bit in enumerate(bits)), 0 * worlds)
