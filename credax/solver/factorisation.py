"""A network's distributions as a product of conditional tables, cycles included.

Outside cycles an atom's table is conditioned on its parents, and the Markov condition holds by
construction. The atoms of a cycle get chain-rule tables, and whatever independences those do not
imply are listed, to be imposed as constraints.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from credax.solver.elimination import Scope
from credax.solver.ordering import check_size, elimination_order

# A directed cycle of up to this many atoms, its outside parents included, gets a full joint table.
FULL_JOINT = 8


class Factorisation(NamedTuple):
    """`tables` gives each atom's conditioning atoms, in topological order. `independent` gives
    the atoms that an atom must still be made independent of, given its parents in the network.
    """

    tables: dict[int, Scope]
    independent: dict[int, Scope]


def factorise(
    parents: Sequence[Scope], blocks: Iterable[list[int]], seen: Collection[int] = ()
) -> Factorisation:
    """Factorise over `blocks`, which are in topological order and split no cycle.

    `seen` are the atoms that the query and the evidence mention.
    """
    children = _children(parents)
    result = Factorisation({}, {})
    for block in blocks:
        if len(block) == 1:
            result.tables[block[0]] = parents[block[0]]
            continue
        inside = set(block)
        reach = {atom: _descendants(atom, parents, children, inside) for atom in block}
        exposed = [a for a in block if a in seen or not inside.issuperset(children[a])]
        tables = _chain_rule(block, parents, reach, exposed)
        result.tables.update(tables)
        heirs: dict[int, list[int]] = {atom: [] for atom in block}
        for atom, given in tables.items():
            for other in inside.intersection(given):
                heirs[other].append(atom)
        for atom in block:
            if others := _blanket(atom, tables, heirs, reach[atom]).difference(parents[atom]):
                result.independent[atom] = tuple(sorted(others))
    return result


def components(parents: Sequence[Scope]) -> list[list[int]]:
    """The strongly connected components in topological order (Kosaraju)."""
    children = _children(parents)
    finished, visited = [], [False] * len(parents)
    for root in reversed(range(len(parents))):
        stack = [] if visited[root] else [(root, iter(children[root]))]
        visited[root] = True
        while stack:
            for child in stack[-1][1]:
                if not visited[child]:
                    visited[child] = True
                    stack.append((child, iter(children[child])))
                    break
            else:
                finished.append(stack.pop()[0])
    blocks = []
    for root in reversed(finished):
        if visited[root]:
            visited[root], block = False, [root]
            for atom in block:
                for parent in parents[atom]:
                    if visited[parent]:
                        visited[parent] = False
                        block.append(parent)
            blocks.append(sorted(block))
    return blocks


def ancestors(atoms: Iterable[int], parents: Sequence[Scope] | dict[int, Scope]) -> set[int]:
    """`atoms` and everything above them."""
    found = set(atoms)
    queue = list(found)
    for atom in queue:
        for parent in parents[atom]:
            if parent not in found:
                found.add(parent)
                queue.append(parent)
    return found


def _children(parents: Sequence[Scope]) -> list[list[int]]:
    children: list[list[int]] = [[] for _ in parents]
    for atom, given in enumerate(parents):
        for parent in given:
            children[parent].append(atom)
    return children


def _descendants(
    atom: int, parents: Sequence[Scope], children: list[list[int]], inside: set[int]
) -> set[int]:
    reached, queue = {atom, *parents[atom]}, [atom]
    for current in queue:
        fresh = [child for child in children[current] if child in inside and child not in reached]
        reached.update(fresh)
        queue += fresh
    return set(queue[1:])


def _chain_rule(
    block: list[int], parents: Sequence[Scope], reach: dict[int, set[int]], exposed: list[int]
) -> dict[int, Scope]:
    context = sorted({parent for atom in block for parent in parents[atom]}.difference(block))
    directed = any(reach.values())
    if directed and len(block) + len(context) <= FULL_JOINT:
        tables: dict[int, Scope] = {}
        while waiting := [atom for atom in block if atom not in tables]:
            atom = min(waiting, key=lambda a: sum(parent in waiting for parent in parents[a]))
            tables[atom] = (*context, *tables)
    else:
        if directed:
            scopes = [(*parents[atom], atom, *context) for atom in block]
            scopes += [(*exposed, *context)] if len(exposed) + len(context) <= FULL_JOINT else []
        else:
            # Coupled atoms form a Markov random field, whose cliques are joined by edges alone.
            scopes = [(parent, atom) for atom in block for parent in parents[atom]]
        order = elimination_order([*scopes, context], keep=set(context))
        check_size(order)
        tables = {atom: tuple(sorted(order[atom])) for atom in reversed(order)}
    for atom, given in tables.items():
        if set(parents[atom]) <= set(given) and reach[atom].isdisjoint(given):
            tables[atom] = parents[atom]
    return tables


def _blanket(
    atom: int, tables: dict[int, Scope], heirs: dict[int, list[int]], hidden: set[int]
) -> set[int]:
    """The atoms outside `hidden` that `atom` depends on once `hidden` is summed out."""
    barren: set[int] = set()
    for other in reversed(tables) if hidden else ():
        if other in hidden and barren.issuperset(heirs[other]):
            barren.add(other)
    reached, queue = {atom}, [atom]
    for current in queue:
        for head in (current, *(heir for heir in heirs[current] if heir not in barren)):
            fresh = {head, *tables[head]} - reached
            reached |= fresh
            queue += fresh & hidden
    return reached - hidden - {atom}
