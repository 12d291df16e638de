"""A tree of small joint tables that stands in for the joint distribution.

Atoms are eliminated children first, so the other atoms of a cluster are never descendants of the
one that leaves there. The Markov condition inside the clusters then implies all of it, unless a
cluster had to be cut down to size.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from credax.solver.compiler.elimination import Scope

# Larger tables make a linear program that no time limit of seconds would see solved.
_MOST_ATOMS = 10
_MOST_PARENTS = 9
_MOST_CELLS = 2**13


class Cluster(NamedTuple):
    """A table over `scope` that agrees with the later cluster `parent` on the atoms `shared`."""

    scope: Scope
    shared: Scope = ()
    parent: int = -1


def project(scope: Scope, subset: Scope) -> Int[np.ndarray, " worlds"]:
    """For each world over `scope`, whose atom k is bit k, its restriction to `subset`."""
    return _project(len(scope), tuple(map(scope.index, subset)))


@lru_cache(maxsize=1024)
def _project(atoms: int, bits: tuple[int, ...]) -> Int[np.ndarray, " worlds"]:
    worlds = np.arange(1 << atoms)
    return sum(((worlds >> bit & 1) << k for k, bit in enumerate(bits)), 0 * worlds)


def cluster_tree(
    parents: Sequence[Scope], blocks: list[list[int]], scopes: Iterable[Scope]
) -> list[Cluster]:
    """Clusters, leaves first, that cover each of `scopes` and each atom of `blocks`, together with
    its parents in `blocks` unless they are too many.
    """
    atoms = {atom for block in blocks for atom in block}
    parents = [tuple(filter(atoms.__contains__, given)) for given in parents]
    families = [(*parents[x], x) if len(parents[x]) <= _MOST_PARENTS else (x,) for x in atoms]
    needed = list(dict.fromkeys(map(frozenset, [*families, *scopes])))
    for most in range(_MOST_ATOMS, 2, -1):
        tree = _eliminate(parents, blocks, needed, most)
        if sum(1 << len(cluster.scope) for cluster in tree) <= _MOST_CELLS:
            break
    return tree


class Sinks:
    """Hands out groups of atoms, each after all groups below it. A cycle of up to `most` atoms,
    its parents included, is one group; the atoms of a longer one go singly, in any order.
    """

    def __init__(self, parents: Sequence[Scope], blocks: list[list[int]], most: int) -> None:
        self._block = {atom: number for number, block in enumerate(blocks) for atom in block}
        self._groups: list[list[Scope]] = []
        self._above: dict[Scope, set[int]] = {}
        self._waiting = [0] * len(blocks)
        for number, block in enumerate(blocks):
            around = {parent for atom in block for parent in parents[atom]}
            whole = len(around.union(block)) <= most
            self._groups.append([tuple(block)] if whole else [(atom,) for atom in block])
            for group in self._groups[-1]:
                self._above[group] = {self._block[parent] for parent in around} - {number}
                for other in self._above[group]:
                    self._waiting[other] += 1
        self.ready = [
            group
            for groups, waiting in zip(self._groups, self._waiting, strict=True)
            for group in groups
            if not waiting
        ]

    def take(self, group: Scope) -> None:
        self.ready.remove(group)
        for other in self._above[group]:
            self._waiting[other] -= 1
            if not self._waiting[other]:
                self.ready += self._groups[other]


def _eliminate(
    parents: Sequence[Scope], blocks: list[list[int]], needed: list[frozenset[int]], most: int
) -> list[Cluster]:
    # A piece is a set of atoms awaiting a cluster: a needed scope (numbered from -1 downwards), or
    # what a finished cluster shares with the rest (under that cluster's number).
    pieces = {-1 - number: scope for number, scope in enumerate(needed)}
    touching: dict[int, set[int]] = {}
    for key, piece in pieces.items():
        for atom in piece:
            touching.setdefault(atom, set()).add(key)
    spans: dict[Scope, frozenset[int]] = {}

    def span(group: Scope) -> frozenset[int]:
        if group not in spans:
            spans[group] = frozenset(group).union(*(pieces[k] for a in group for k in touching[a]))
        return spans[group]

    tree: list[Cluster] = []
    sinks = Sinks(parents, blocks, most)
    while sinks.ready:
        group = min(reversed(sinks.ready), key=lambda g: len(span(g)) - len(g))
        sinks.take(group)
        keys = sorted({key for atom in group for key in touching[atom]})
        for stale in [g for g, atoms in spans.items() if not atoms.isdisjoint(group)]:
            del spans[stale]
        scope = frozenset(group)
        for key in sorted(keys, key=lambda key: (key >= 0, -len(pieces[key]))):
            piece = pieces.pop(key)
            for atom in piece:
                touching[atom].discard(key)
            room = max(most - len(scope), 0) if len(scope) > len(group) or key >= 0 else len(piece)
            scope |= frozenset(sorted(piece - scope)[:room])
            if key < 0 and not piece <= scope:
                keys.append(len(tree))
                tree.append(Cluster(tuple(sorted(piece))))
        for key in keys:
            if key >= 0:
                shared = tuple(atom for atom in tree[key].scope if atom in scope)
                tree[key] = Cluster(tree[key].scope, shared, len(tree))
        pieces[len(tree)] = scope.difference(group)
        for atom in pieces[len(tree)]:
            touching[atom].add(len(tree))
        tree.append(Cluster(tuple(sorted(scope))))
    return _without_repeats(tree)


def _without_repeats(tree: list[Cluster]) -> list[Cluster]:
    """Let a cluster take the place of a parent that it contains, and join all trees into one."""
    moved: dict[int, int] = {}
    for number, (scope, _, parent) in enumerate(tree):
        if parent >= 0 and set(tree[parent].scope) <= set(scope):
            tree[parent] = tree[parent]._replace(scope=scope)
            moved[number] = parent
    kept = [number for number in range(len(tree)) if number not in moved]
    place = {old: new for new, old in enumerate(kept)}
    for old in reversed(moved):
        place[old] = place[moved[old]]
    result = [tree[k]._replace(parent=place.get(tree[k].parent, len(kept))) for k in kept]
    return [*result, Cluster(())]
