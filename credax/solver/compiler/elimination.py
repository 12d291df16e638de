"""Variable elimination: its order, its size limit, and its steps on sparse tables of circuit nodes.

Messages pass both ways along the elimination tree (Shafer and Shenoy), so any number of
marginals costs about two eliminations. A conditional table whose atoms are all summed out
equals one and is skipped.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from credax.errors import CredaxError
from credax.solver.compiler.problem import ONE, ZERO, Builder, Term
from credax.solver.compiler.structure import Scope

MAX_WIDTH = 16
MAX_CELLS = 2**21

# Up to this width a better order saves less than the search for it costs.
_NARROW = 4

_Graph = dict[int, set[int]]


class TooWide(CredaxError):
    """The network needs larger tables than the solver will build. `width` is its treewidth."""

    def __init__(self, message: str, width: int = 0, advice: str = "") -> None:
        super().__init__(f"{message}. {advice}" if advice else message)
        self.cause, self.width = message, width


class Order(dict[int, set[int]]):
    """Each atom, in the order of elimination, with the neighbours it has when its turn comes."""

    @staticmethod
    def of(scopes: Iterable[Sequence[int]], keep: Collection[int] = ()) -> "Order":
        """A greedy order for all atoms but `keep`, where the atoms of each scope are neighbours."""
        graph: _Graph = {}
        for scope in scopes:
            for atom in scope:
                graph.setdefault(atom, set()).update(scope)
        for atom, neighbours in graph.items():
            neighbours.discard(atom)
        by_degree = _greedy(graph, lambda graph, atom: len(graph[atom]), keep)
        if _NARROW < by_degree.width <= 2 * MAX_WIDTH:
            return min(by_degree, _greedy(graph, _fill, keep), key=lambda order: order.cells)
        return by_degree

    @property
    def width(self) -> int:
        return max(map(len, self.values()), default=0)

    @property
    def cells(self) -> int:
        return sum(2 << len(neighbours) for neighbours in self.values())

    def checked(
        self, max_width: int = MAX_WIDTH, max_cells: int = MAX_CELLS, culprit: str = ""
    ) -> "Order":
        """This order, if exact elimination in it is affordable. Else raises `TooWide`."""
        width, cells = self.width, self.cells
        if width > max_width:
            size = f"treewidth about {width}, and the limit is {max_width}"
            size += f" ({culprit} alone has that many parents)" if culprit else ""
        elif cells > max_cells:
            size = f"treewidth {width} and {cells:,} table cells, and the limit is {max_cells:,}"
        else:
            return self
        advice = (
            'Remove sentences that link distant atoms, or approximate with the method "propagate".'
        )
        raise TooWide(f"the network is too large to solve exactly: it has {size}", width, advice)


def _fill(graph: _Graph, atom: int) -> int:
    neighbours = graph[atom]
    if len(neighbours) > 4 * MAX_WIDTH:
        return len(neighbours) ** 2
    return sum(len(neighbours - graph[other]) - 1 for other in neighbours)


def _greedy(original: _Graph, cost: Callable[[_Graph, int], int], keep: Collection[int]) -> Order:
    graph = {atom: set(neighbours) for atom, neighbours in original.items()}
    costs = {atom: cost(graph, atom) for atom in graph if atom not in keep}
    heap = [(value, atom) for atom, value in costs.items()]
    heapq.heapify(heap)
    order = Order()
    while len(order) < len(costs):
        value, atom = heapq.heappop(heap)
        if atom in order or value != costs[atom]:
            continue
        neighbours = order[atom] = graph.pop(atom)
        if len(neighbours) > 4 * MAX_WIDTH:
            break  # Far past any limit: finishing would take cubic time only to be refused.
        for other in neighbours:
            adjacent = graph[other]
            adjacent |= neighbours
            adjacent.discard(other)
            adjacent.discard(atom)
        for other in neighbours:
            value = cost(graph, other)
            if value != costs.get(other, value):
                costs[other] = value
                heapq.heappush(heap, (value, other))
    return order


class Factor(NamedTuple):
    """A circuit node per assignment to `scope`, whose atom k is bit k.

    A `conditional` factor sums to one over the last atom of its scope.
    """

    scope: Scope
    nodes: Sequence[int]
    conditional: bool = True


class _Table(NamedTuple):
    """Non-zero entries over the bits of `mask`. They sum to one over `heads`, unless that is -1."""

    mask: int
    heads: int
    entries: dict[int, int]


_UNIT = _Table(0, 0, {0: ONE})


def marginals(
    builder: Builder, factors: Iterable[Factor], targets: Sequence[Scope], order: Order
) -> list[list[int]]:
    """For each target scope, a node per assignment: the product of `factors` summed over the rest.

    `order` must have been found for the scopes of both the factors and the targets.
    """
    tree = _Tree(order)
    local: list[list[_Table]] = [[] for _ in tree.parent]
    for scope, nodes, conditional in factors:
        keys = _keys(tree.bits(scope))
        entries = {key: node for key, node in zip(keys, nodes, strict=True) if node != ZERO}
        heads = tree.bit[scope[-1]] if conditional else -1
        local[tree.home(scope)].append(_Table(keys[-1], heads, entries))

    homes = [tree.home(scope) for scope in targets]
    below = [0] * len(tree.parent)
    for home in homes:
        below[home] += 1
    up: dict[int, list[_Table]] = {}
    for clique in tree.upward[:-1]:
        below[tree.parent[clique]] += below[clique]
        if below[clique] < len(targets):
            tables = local[clique] + [t for child in tree.children[clique] for t in up[child]]
            up[clique] = _message(builder, tables, tree.separator[clique])
    for clique in reversed(tree.upward[:-1]):
        if below[clique]:
            parent = tree.parent[clique]
            tables = [t for child in tree.children[parent] if child != clique for t in up[child]]
            local[clique] += _message(builder, local[parent] + tables, tree.separator[clique])

    results = []
    for scope, home in zip(targets, homes, strict=True):
        keys = _keys(tree.bits(scope))
        tables = local[home] + [t for child in tree.children[home] for t in up[child]]
        table = _contract(builder, _relevant(tables, keys[-1]), keys[-1])
        results.append([table.entries.get(key & table.mask, ZERO) for key in keys])
    return results


class _Tree:
    """The elimination tree, made binary. Atoms that share a clique get different bits."""

    def __init__(self, order: Order) -> None:
        self.position = position = {atom: index for index, atom in enumerate(order)}
        self.root = len(order)
        self.bit: dict[int, int] = {}
        self.parent = [self.root] * (self.root + 1)
        self.separator = [0] * (self.root + 1)
        self.children: list[list[int]] = [[] for _ in self.parent]
        for atom in reversed(order):
            clique, taken, parent = position[atom], 0, self.root
            for other in order[atom]:
                taken |= self.bit[other]
                parent = min(parent, position[other])
            self.bit[atom] = ~taken & (taken + 1)
            self.separator[clique], self.parent[clique] = taken, parent
            self.children[parent].append(clique)
        for clique in range(self.root + 1):
            self._pair_children(clique)
        self.upward = [self.root]
        for clique in self.upward:
            self.upward += self.children[clique]
        self.upward.reverse()

    def _pair_children(self, clique: int) -> None:
        queue, done = self.children[clique], 0
        while len(queue) - done > 2:
            left, right = queue[done : done + 2]
            self.parent[left] = self.parent[right] = len(self.parent)
            queue.append(len(self.parent))
            self.parent.append(clique)
            self.separator.append(self.separator[left] | self.separator[right])
            self.children.append([left, right])
            done += 2
        del queue[:done]

    def home(self, scope: Scope) -> int:
        return min(map(self.position.__getitem__, scope), default=self.root)

    def bits(self, scope: Scope) -> Scope:
        return tuple(map(self.bit.__getitem__, scope))


@lru_cache(maxsize=1024)
def _keys(bits: Scope) -> list[int]:
    """Each assignment to a scope, rewritten in the bits that its atoms have in the tree."""
    keys = [0]
    for bit in bits:
        keys += [key | bit for key in keys]
    return keys


def _relevant(tables: list[_Table], keep: int) -> list[_Table]:
    """`tables` without those that sum to one because nothing else mentions their heads."""
    while True:
        once, twice = keep, 0
        for table in tables:
            twice |= once & table.mask
            once |= table.mask
        kept = [table for table in tables if table.heads < 0 or table.heads & twice]
        if len(kept) == len(tables):
            return kept
        tables = kept


def _message(builder: Builder, tables: list[_Table], keep: int) -> list[_Table]:
    tables = _relevant(tables, keep)
    return [_contract(builder, tables, keep)] if tables else []


def _contract(builder: Builder, tables: list[_Table], keep: int) -> _Table:
    """The product of `tables`, summed over the bits outside `keep`."""
    if len(tables) < 2:
        table = tables[0] if tables else _UNIT
        return _join(builder, table, _UNIT, keep) if table.mask & ~keep else table
    product, *waiting = sorted(tables, key=lambda table: len(table.entries))
    for index, table in enumerate(waiting, 1):
        needed = keep
        for later in waiting[index:]:
            needed |= later.mask
        product = _join(builder, product, table, needed)
    return product


def _join(builder: Builder, left: _Table, right: _Table, keep: int) -> _Table:
    shared = left.mask & right.mask
    matches: dict[int, list[tuple[int, int]]] = {}
    for key, node in right.entries.items():
        matches.setdefault(key & shared, []).append((key, node))
    sums: dict[int, list[Term]] = {}
    for key, node in left.entries.items():
        for other_key, other in matches.get(key & shared, ()):
            sums.setdefault((key | other_key) & keep, []).append((node, other))
    heads = left.heads | right.heads
    dot = builder.dot
    return _Table(
        (left.mask | right.mask) & keep,
        heads if heads < 0 else heads & keep,
        {key: dot(terms) for key, terms in sums.items()},
    )
