"""A Boolean network over numbered atoms: its table rows, and the part that can move a query.

A *source* names the interval that bounds a row or a constraint: twice a sentence's position, plus
1 if the sentence speaks of the complement, or one of the negative constants below.
"""

from collections.abc import Iterable, Set
from copy import copy
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from credax.lcn import Formula, Network, graph
from credax.lcn.formula import conjunction, signed
from credax.lcn.graph import ancestors, connected, islands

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
        part.parents = {atom: self.parents[atom] for atom in sorted(atoms)}
        part.boxes = {atom: self.boxes[atom] for atom in part.parents}
        for coin in coins:
            part.parents[coin], part.boxes[coin] = (), {0: HALF}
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
    alike = ((a.formula, a.given, a.coupled) == (b.formula, b.given, b.coupled) for a, b in pairs)
    return len(first.sentences) == len(second.sentences) and all(alike)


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


class Part(NamedTuple):
    """A query on a network, or on the part of it that is about these `atoms`.

    The `coins` are observed atoms whose own tables cannot matter.
    """

    numbered: Numbered
    query: Formula
    given: Formula | None
    atoms: frozenset[int] | None = None
    coins: frozenset[int] = frozenset()


def split(
    whole: Numbered, query: Formula, given: Formula | None, *, intervals_fixed: bool
) -> tuple[Part, list[frozenset[int]]]:
    """The query's part, and the atoms of each other part whose sentences might conflict.

    Args:
        intervals_fixed: Whether the sentences will keep their intervals. Only then can evidence
            be left out where other evidence screens it off, since it must be known to be possible.
    """
    asked = whole.atoms_of(query, given)
    tied = [*whole.others.values(), *whole.cycles]
    kept = ancestors(asked, whole.parents)
    apart: list[frozenset[int]] = []
    if not all(map(kept.issuperset, tied)):
        reached = ancestors([*kept, *(atom for scope in tied for atom in scope)], whole.parents)
        families = [[*whole.parents[atom], atom] for atom in reached]
        own, *others = islands([asked, *tied], families + tied)
        kept = set(own)
        apart = [frozenset(atoms) for atoms in others if atoms]
    only_boxes = all(map(kept.isdisjoint, tied))
    if given and intervals_fixed and only_boxes and (part := _screened(whole, kept, query, given)):
        return part, apart
    if apart:
        return Part(whole.within(kept), query, given, frozenset(kept)), apart
    return Part(whole, query, given), apart


def observations(
    numbered: Numbered, given: Formula | None
) -> tuple[dict[int, bool], list[Formula]]:
    """The values that evidence gives to single atoms, and its other conjuncts."""
    observed: dict[int, bool] = {}
    others = []
    for conjunct, holds in given.conjuncts() if given else ():
        true, atom = literal(conjunct), numbered.index[conjunct.atoms[0]]
        if true is None or observed.setdefault(atom, true == holds) != (true == holds):
            others.append(conjunct if holds else ~conjunct)
    return observed, others


def _screened(whole: Numbered, kept: set[int], query: Formula, given: Formula) -> Part | None:
    """The part without the tables that observed atoms separate from the query, if there are any."""
    observed, compound = observations(whole, given)
    asked = [atom for formula in (query, *compound) for atom in whole.atoms_of(formula)]
    # Evidence that one of its rows rules out might be impossible, which the search must find out.
    needed = {atom for atom, value in observed.items() if _ruled_out_somewhere(whole, atom, value)}
    hidden = {x: [y for y in (*whole.parents[x], x) if y not in observed] for x in kept}
    seeds = [x for x in asked if x not in observed] + [y for x in needed for y in hidden[x]]
    near = set(connected(seeds, hidden.values()))
    needed |= {atom for atom in kept if not near.isdisjoint(hidden[atom])}
    if needed == kept:
        return None
    coins = frozenset(asked).union(*(whole.parents[atom] for atom in needed)) - needed
    names, remaining = whole.network.atoms, needed | coins
    seen = [signed(names[atom], value) for atom, value in observed.items() if atom in remaining]
    evidence = conjunction([*seen, *compound])
    return Part(whole.within(needed, coins), query, evidence, frozenset(needed), coins)


def _ruled_out_somewhere(whole: Numbered, atom: int, value: bool) -> bool:
    for source in whole.boxes[atom].values():
        sentence, negated = whole.network.sentences[source // 2], source % 2 == 1
        if sentence.upper == 0 if value != negated else sentence.lower == 1:
            return True
    return False
