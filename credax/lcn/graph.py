"""Walks over a graph that is given as each atom's parents. Atoms are names or numbers."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Protocol, TypeVar

Atom = TypeVar("Atom", bound=Hashable)


class Links(Protocol[Atom]):
    """Each atom's parents, or its children: a list over numbered atoms, or a mapping."""

    def __getitem__(self, atom: Atom, /) -> Sequence[Atom]: ...


def ancestors(atoms: Iterable[Atom], parents: Links[Atom]) -> set[Atom]:
    """`atoms` and everything above them."""
    found = set(atoms)
    queue = list(found)
    for atom in queue:
        for parent in parents[atom]:
            if parent not in found:
                found.add(parent)
                queue.append(parent)
    return found


def children_of(parents: Mapping[Atom, Sequence[Atom]]) -> dict[Atom, list[Atom]]:
    children: dict[Atom, list[Atom]] = {atom: [] for atom in parents}
    for atom, given in parents.items():
        for parent in given:
            children[parent].append(atom)
    return children


def descendants(
    atom: Atom, parents: Links[Atom], children: Links[Atom], inside: Collection[Atom] | None = None
) -> set[Atom]:
    """The atoms reached from `atom` without passing through a parent of it, or leaving `inside`."""
    seen, queue = {atom, *parents[atom]}, [atom]
    for current in queue:
        for child in children[current]:
            if child not in seen and (inside is None or child in inside):
                seen.add(child)
                queue.append(child)
    return set(queue[1:])


def components(parents: Sequence[Sequence[int]]) -> list[list[int]]:
    """The strongly connected components in topological order (Kosaraju)."""
    if all(parent < atom for atom, given in enumerate(parents) for parent in given):
        return [[atom] for atom in range(len(parents))]
    placed: set[int] = set()
    blocks = []
    for root in reversed(_finishing_order(children_of(dict(enumerate(parents))))):
        if root in placed:
            continue
        placed.add(root)
        block = [root]
        for atom in block:
            fresh = [parent for parent in parents[atom] if parent not in placed]
            placed.update(fresh)
            block += fresh
        blocks.append(sorted(block))
    return blocks


def cycle(parents: Mapping[Atom, Sequence[Atom]]) -> list[Atom]:
    """The atoms along some directed cycle, or none if the graph has no such cycle."""
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return list(error.args[1][:-1])
    return []


def _finishing_order(children: dict[int, list[int]]) -> list[int]:
    """The atoms in the order in which a depth-first search leaves them."""
    finished, visited = [], set()
    stack = [(root, False) for root in children]
    while stack:
        atom, is_leaving = stack.pop()
        if is_leaving:
            finished.append(atom)
        elif atom not in visited:
            visited.add(atom)
            stack += [(atom, True), *((child, False) for child in reversed(children[atom]))]
    return finished


def islands(
    seeds: Iterable[Iterable[Atom]], scopes: Iterable[Sequence[Atom]]
) -> Iterator[list[Atom]]:
    """For each group of `seeds`, its atoms and all that overlapping `scopes` join to them.

    Nearer atoms come first. An atom that an earlier group reached does not come again.
    """
    touching = defaultdict(list)
    for scope in scopes:
        for atom in scope:
            touching[atom].append(scope)
    seen: set[Atom] = set()
    for group in seeds:
        queue = [atom for atom in dict.fromkeys(group) if atom not in seen]
        seen.update(queue)
        for atom in queue:
            neighbours = dict.fromkeys(chain.from_iterable(touching[atom]))
            fresh = [other for other in neighbours if other not in seen]
            seen.update(fresh)
            queue += fresh
        yield queue


def connected(atoms: Iterable[Atom], scopes: Iterable[Sequence[Atom]]) -> list[Atom]:
    """`atoms` and all that a path of overlapping scopes joins to them, nearest first."""
    return next(islands([atoms], scopes))


def has_loop(parents: Sequence[Sequence[int]]) -> bool:
    """Whether the graph has a cycle once its edges' directions are ignored."""
    edges = [(parent, atom) for atom, given in enumerate(parents) for parent in given]
    trees = sum(bool(island) for island in islands(([x] for x in range(len(parents))), edges))
    return len(edges) > len(parents) - trees
