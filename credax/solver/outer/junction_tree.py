"""A tree of small joint tables that stands in for the joint distribution.

Atoms are eliminated children first, so the other atoms of a cluster are never descendants of the
one that leaves there. The Markov condition inside the clusters then implies all of it, unless a
cluster had to be cut down to size.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from credax.solver.compiler.structure.rows import Scope

# Larger tables make a linear program that no time limit of seconds would see solved.
_MOST_ATOMS = 10
_MOST_PARENTS = 9
_MOST_CELLS = 2**13


class Cluster(NamedTuple):
    """A table over `scope` that agrees with the later cluster `parent` on the atoms `shared`."""

    scope: Scope
    shared: Scope = ()
    parent: int = -1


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


class _Sinks:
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


@dataclass(eq=False)
class _Piece:
    """Atoms that await a cluster: a needed scope, or what the cluster `sender` shares onwards."""

    atoms: frozenset[int]
    sender: int | None = None


class _Waiting:
    """The pieces that no cluster has taken yet, by the atoms that they hold."""

    def __init__(self) -> None:
        self._touching: dict[int, dict[_Piece, None]] = defaultdict(dict)
        self._spans: dict[Scope, frozenset[int]] = {}

    def add(self, piece: _Piece) -> None:
        for atom in piece.atoms:
            self._touching[atom][piece] = None

    def span(self, group: Scope) -> frozenset[int]:
        """The atoms that a cluster for `group` would need."""
        if group not in self._spans:
            pieces = (piece for atom in group for piece in self._touching[atom])
            self._spans[group] = frozenset(group).union(*(piece.atoms for piece in pieces))
        return self._spans[group]

    def take(self, group: Scope) -> list[_Piece]:
        """Remove the pieces that hold an atom of `group`: needed scopes first, and by size."""
        pieces = list(dict.fromkeys(piece for atom in group for piece in self._touching[atom]))
        for piece in pieces:
            for atom in piece.atoms:
                del self._touching[atom][piece]
        self._spans = {g: span for g, span in self._spans.items() if span.isdisjoint(group)}
        return sorted(pieces, key=lambda piece: (piece.sender is not None, -len(piece.atoms)))


def _eliminate(
    parents: Sequence[Scope], blocks: list[list[int]], needed: list[frozenset[int]], most: int
) -> list[Cluster]:
    waiting = _Waiting()
    for scope in reversed(needed):
        waiting.add(_Piece(scope))
    tree: list[Cluster] = []
    sinks = _Sinks(parents, blocks, most)
    while sinks.ready:
        group = min(reversed(sinks.ready), key=lambda g: len(waiting.span(g)) - len(g))
        sinks.take(group)
        pieces = waiting.take(group)
        scope = _cluster_scope(group, pieces, most)

        senders = [piece.sender for piece in pieces if piece.sender is not None]
        for piece in pieces:
            if piece.sender is None and not piece.atoms <= scope:
                # A needed scope that did not fit gets a cluster of its own, below this one.
                senders.append(len(tree))
                tree.append(Cluster(tuple(sorted(piece.atoms))))
        for sender in senders:
            shared = tuple(atom for atom in tree[sender].scope if atom in scope)
            tree[sender] = Cluster(tree[sender].scope, shared, parent=len(tree))
        waiting.add(_Piece(scope.difference(group), sender=len(tree)))
        tree.append(Cluster(tuple(sorted(scope))))
    return _without_repeats(tree)


def _cluster_scope(group: Scope, pieces: list[_Piece], most: int) -> frozenset[int]:
    """The group with as much of each piece as fits. The first needed scope is taken whole."""
    scope = frozenset(group)
    for piece in pieces:
        fresh = sorted(piece.atoms - scope)
        whole = piece.sender is None and len(scope) == len(group)
        scope = scope.union(fresh if whole else fresh[: max(most - len(scope), 0)])
    return scope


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
