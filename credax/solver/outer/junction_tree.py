"""A tree of small joint tables that stands in for the joint distribution.

Atoms are eliminated children first, so the other atoms of a cluster are never descendants of the
one that leaves there. The Markov condition inside the clusters then implies all of it, unless a
cluster had to be cut down to size.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from credax.solver.compiler.structure import Scope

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


class _Piece(NamedTuple):
    """Atoms that await a cluster: a needed scope, or what the cluster `sender` shares onwards."""

    atoms: frozenset[int]
    sender: int | None = None


def _children_first(parents: Sequence[Scope], blocks: list[list[int]], most: int) -> Any:
    """Hands out groups of atoms, each after all groups below it. A cycle of up to `most` atoms,
    its parents included, is one group; the atoms of a longer one go singly, in any order.
    """
    sorter: TopologicalSorter[Scope] = TopologicalSorter()
    groups_around: dict[int, list[Scope]] = {}
    for block in blocks:
        above = {parent for atom in block for parent in parents[atom]}.difference(block)
        is_whole = len(above) + len(block) <= most
        groups: list[Scope] = [tuple(block)] if is_whole else [(atom,) for atom in block]
        groups_around |= dict.fromkeys(block, groups)
        for group in groups:
            sorter.add(group)
        for later in {group for parent in above for group in groups_around[parent]}:
            sorter.add(later, *groups)
    sorter.prepare()
    return sorter


def _eliminate(
    parents: Sequence[Scope], blocks: list[list[int]], needed: list[frozenset[int]], most: int
) -> list[Cluster]:
    """The next group is always the one whose cluster needs the fewest other atoms."""
    # For each atom, the pieces with it that no cluster has taken yet.
    waiting: dict[int, dict[_Piece, None]] = defaultdict(dict)
    for scope in reversed(needed):
        for atom in scope:
            waiting[atom][_Piece(scope)] = None

    def others(group: Scope) -> set[int]:
        return {x for atom in group for piece in waiting[atom] for x in piece.atoms} - set(group)

    tree: list[Cluster] = []
    ready: dict[Scope, set[int]] = {}
    sorter = _children_first(parents, blocks, most)
    while sorter.is_active():
        ready |= {group: others(group) for group in sorter.get_ready()}
        group = min(reversed(ready), key=lambda group: len(ready[group]))
        sorter.done(group)
        pieces = list(dict.fromkeys(piece for atom in group for piece in waiting[atom]))
        pieces.sort(key=lambda piece: (piece.sender is not None, -len(piece.atoms)))
        scope = _cluster_scope(group, pieces, most)

        senders = [piece.sender for piece in pieces if piece.sender is not None]
        for piece in pieces:
            for atom in piece.atoms:
                del waiting[atom][piece]
            if piece.sender is None and not piece.atoms <= scope:
                # A needed scope that did not fit gets a cluster of its own, below this one.
                senders.append(len(tree))
                tree.append(Cluster(tuple(sorted(piece.atoms))))
        for sender in senders:
            shared = tuple(atom for atom in tree[sender].scope if atom in scope)
            tree[sender] = Cluster(tree[sender].scope, shared, parent=len(tree))
        onwards = _Piece(scope.difference(group), sender=len(tree))
        for atom in onwards.atoms:
            waiting[atom][onwards] = None
        tree.append(Cluster(tuple(sorted(scope))))
        touched = ready.pop(group)
        ready |= {other: others(other) for other in ready if not touched.isdisjoint(other)}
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
