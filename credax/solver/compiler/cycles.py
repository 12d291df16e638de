"""A network's distributions as a product of conditional tables, cycles included.

Outside cycles an atom's table is conditioned on its parents, and the Markov condition holds by
construction. The atoms of a cycle get chain-rule tables, and whatever independences those do not
imply are listed, to be imposed as constraints.

A component whose every edge runs both ways is also a Markov random *field*: the logarithm of a
positive distribution is a sum of terms on cliques (Hammersley and Clifford). The Markov condition
then holds by construction, and an atom's log-odds given its parents are linear in the weights.
"""

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.lcn.graph import ancestors, children_of, descendants
from credax.solver.compiler.elimination import Order
from credax.solver.compiler.problem import Field
from credax.solver.compiler.structure import Numbered, Scope, project

# A directed cycle of up to this many atoms, its outside parents included, gets a full joint table.
FULL_JOINT = 8

# Limits on the second factorisation: a cycle with all it depends on, and all cycles' ancestors.
WIDENED_JOINT = 6
MAX_UPSTREAM = 64

# A step of the dense search over fields costs the cube of its variables.
MAX_VARIABLES = 500
_MAX_SCOPE = 12


class Factorisation(NamedTuple):
    """`tables` gives each atom's conditioning atoms, in topological order. `independent` gives
    the atoms that an atom must still be made independent of, given its parents in the network.
    """

    tables: dict[int, Scope]
    independent: dict[int, Scope]


def factorisations(numbered: Numbered, seen: Collection[int]) -> list[Factorisation]:
    """One factorisation in which each cycle depends on its parents alone, and perhaps a second.

    The Markov condition speaks of single atoms, and lets a cycle as a whole depend on more: two
    coupled atoms that are always equal may follow a grandparent, or another cycle. The second
    factorisation allows this where the query or a sentence could tell. It contains the first, but
    its search is harder, so both are used. `seen` are the atoms of the query and the evidence.
    """
    parents, blocks = numbered.parents, numbered.blocks
    if not numbered.cycles:
        return [Factorisation({atom: parents[atom] for (atom,) in blocks}, {})]
    graph, plain = _Graph(parents, seen), Factorisation({}, {})
    for block in blocks:
        tables = graph.tables(block)
        plain.tables.update(tables)
        plain.independent.update(graph.unmet(tables) if len(block) > 1 else {})

    upstream = ancestors((atom for block in numbered.cycles for atom in block), parents)
    if len(upstream) > MAX_UPSTREAM:
        return [plain]
    tables, earlier = {}, set[int]()
    for block in blocks:
        extra = graph.telling(block, earlier) if len(block) > 1 else ()
        tables |= graph.tables(block, extra)
        earlier.update(block if len(block) > 1 else ())
    if tables == plain.tables:
        return [plain]
    unmet = graph.unmet({atom: given for atom, given in tables.items() if atom in upstream})
    return [plain, Factorisation(tables, unmet)]


class _Graph:
    def __init__(self, parents: dict[int, Scope], seen: Collection[int]) -> None:
        self.parents, self.children, self.seen = parents, children_of(parents), set(seen)

    def context(self, block: Collection[int]) -> set[int]:
        return {parent for atom in block for parent in self.parents[atom]}.difference(block)

    def tables(self, block: list[int], extra: Iterable[int] = ()) -> dict[int, Scope]:
        """Chain-rule tables for a strongly connected block, given its parents and `extra`."""
        if len(block) == 1:
            return {block[0]: self.parents[block[0]]}
        inside, context = set(block), sorted(self.context(block).union(extra))
        reach = {atom: descendants(atom, self.parents, self.children, inside) for atom in block}
        directed = any(reach.values())
        if extra or (directed and len(block) + len(context) <= FULL_JOINT):
            tables = _full(block, context, self.parents)
        else:
            exposed = [a for a in block if a in self.seen or set(self.children[a]) - inside]
            tables = _triangulated(block, context, self.parents, exposed if directed else None)
        for atom, given in tables.items():
            if set(self.parents[atom]) <= set(given) and reach[atom].isdisjoint(given):
                tables[atom] = self.parents[atom]
        return tables

    def unmet(self, tables: dict[int, Scope]) -> dict[int, Scope]:
        """For each atom, the non-descendants that these tables leave it dependent on."""
        heirs = children_of({x: [y for y in given if y in tables] for x, given in tables.items()})
        found = {}
        for atom in tables:
            below = descendants(atom, self.parents, self.children, tables)
            blanket = _blanket(atom, tables, heirs, below)
            if others := blanket.difference(self.parents[atom]):
                found[atom] = tuple(sorted(others))
        return found

    def telling(self, cycle: list[int], earlier: set[int]) -> set[int]:
        """Ancestors, and atoms of `earlier` cycles, whose link to `cycle` shows further down."""
        below = ancestors(cycle, self.children)
        joined = {p for atom in below.difference(cycle) for p in self.parents[atom]}
        joined |= self.seen if self.seen & below else set()
        linkable = ancestors(cycle, self.parents) | earlier
        upward = self.parents | dict.fromkeys(linkable, ())
        context = self.context(cycle)
        extra = (ancestors(joined - below, upward) & linkable) - context
        return extra if len(cycle) + len(context) + len(extra) <= WIDENED_JOINT else set()


def _full(block: list[int], context: list[int], parents: dict[int, Scope]) -> dict[int, Scope]:
    tables: dict[int, Scope] = {}
    while waiting := [atom for atom in block if atom not in tables]:
        atom = min(waiting, key=lambda a: sum(parent in waiting for parent in parents[a]))
        tables[atom] = (*context, *tables)
    return tables


def _triangulated(
    block: list[int], context: list[int], parents: dict[int, Scope], exposed: list[int] | None
) -> dict[int, Scope]:
    """Tables that follow the block's treewidth. `exposed` is None if every edge runs both ways."""
    scopes: list[Scope]
    if exposed is None:
        # Coupled atoms form a Markov random field, whose cliques are joined by edges alone.
        scopes = [(parent, atom) for atom in block for parent in parents[atom]]
    else:
        scopes = [(*parents[atom], atom, *context) for atom in block]
        if len(exposed) + len(context) <= FULL_JOINT:
            scopes.append((*exposed, *context))
    order = Order.of([*scopes, context], keep=set(context)).checked()
    return {atom: tuple(sorted(order[atom])) for atom in reversed(order)}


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


def find_fields(numbered: Numbered, form: Factorisation) -> tuple[Field, ...]:
    """The undirected components, unless one is too large or a directed cycle needs constraints."""
    parents, fields = numbered.parents, []
    for block in map(set, numbered.cycles):
        if any(x not in parents[other] for x in block for other in block.intersection(parents[x])):
            if not block.isdisjoint(form.independent):
                return ()
            continue
        atoms = tuple(atom for atom in reversed(form.tables) if atom in block)
        if any(max(len(form.tables[x]), len(parents[x])) >= _MAX_SCOPE for x in atoms):
            return ()
        terms = list(islice(_terms(block, parents), MAX_VARIABLES + 1))
        if len(terms) > MAX_VARIABLES:
            return ()
        log_odds = []
        sources: list[int] = []
        for atom in atoms:
            boxes = numbered.boxes[atom]
            false, true = np.split(_features((*parents[atom], atom), terms), 2)
            log_odds.append((true - false)[list(boxes)])
            sources += boxes.values()
        fields.append(Field(atoms, terms, np.concatenate(log_odds), sources))
    return tuple(fields)


def _terms(block: set[int], parents: dict[int, Scope]) -> Iterator[Scope]:
    """Each clique of the block, with each set of outside parents that all its atoms have."""
    cliques: list[tuple[Scope, set[int]]] = [((x,), set(parents[x])) for x in sorted(block)]
    for clique, shared in cliques:
        outside = sorted(shared - block)
        for size in range(len(outside) + 1):
            yield from (clique + extra for extra in combinations(outside, size))
        later = sorted(atom for atom in shared & block if atom > clique[-1])
        cliques += [((*clique, atom), shared.intersection(parents[atom])) for atom in later]


def _features(scope: Scope, terms: list[Scope]) -> Float[np.ndarray, "worlds terms"]:
    """The value in each world of each term that has the scope's last atom and lies within it."""
    features = np.zeros((1 << len(scope), len(terms)))
    for column, term in enumerate(terms):
        if scope[-1] in term and set(term) <= set(scope):
            false_atoms = len(term) - np.bitwise_count(project(scope, term)).astype(int)
            features[:, column] = 0.5 - false_atoms % 2
    return features


class FieldTables:
    """A field's chain-rule `tables` as a function of its weights, by elimination in logarithms."""

    def __init__(self, field: Field, tables: dict[int, Scope]) -> None:
        self._atoms = field.atoms
        self._features = {x: _features((*tables[x], x), field.terms) for x in field.atoms}
        # What is left of an atom's terms goes to the first of its neighbours to be eliminated.
        self._heirs: dict[int, tuple[int, np.ndarray]] = {}
        for position, atom in enumerate(field.atoms):
            for heir in field.atoms[position + 1 :]:
                if heir in tables[atom]:
                    self._heirs[atom] = heir, project((*tables[heir], heir), tables[atom])
                    break

    def __call__(
        self, weights: Float[np.ndarray, " terms"]
    ) -> Iterator[tuple[int, Float[np.ndarray, " rows"], Float[np.ndarray, "rows terms"]]]:
        """Each atom, its rows, and their Jacobian."""
        slopes = dict(self._features)
        logs = {atom: features @ weights for atom, features in slopes.items()}
        for atom in self._atoms:
            false, true = logs[atom].reshape(2, -1)
            by_false, by_true = slopes[atom].reshape(2, len(false), -1)
            total = np.logaddexp(false, true)
            rows, complements = np.exp(true - total), np.exp(false - total)
            yield atom, rows, (rows * complements)[:, None] * (by_true - by_false)
            if atom in self._heirs:
                heir, worlds = self._heirs[atom]
                by_total = complements[:, None] * by_false + rows[:, None] * by_true
                logs[heir] = logs[heir] + total[worlds]
                slopes[heir] = slopes[heir] + by_total[worlds]
