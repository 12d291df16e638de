"""Elimination orders, and the refusal of networks whose treewidth is too large."""

import heapq
from collections.abc import Callable, Collection, Iterable, Sequence

from credax.errors import CredaxError

MAX_WIDTH = 16
MAX_CELLS = 2**21

# Up to this width a better order saves less than the search for it costs.
_NARROW = 4

# Each atom, in the order of elimination, with the neighbours it has when its turn comes.
Order = dict[int, set[int]]


class TooWide(CredaxError):
    """The network needs larger tables than the solver will build. `width` is its treewidth."""

    def __init__(self, message: str, width: int = 0, advice: str = "") -> None:
        super().__init__(f"{message}. {advice}" if advice else message)
        self.cause, self.width = message, width


def elimination_order(scopes: Iterable[Sequence[int]], keep: Collection[int] = ()) -> Order:
    """A greedy order for all atoms but `keep`, where the atoms of each scope are neighbours."""
    graph: Order = {}
    for scope in scopes:
        for atom in scope:
            graph.setdefault(atom, set()).update(scope)
    for atom, neighbours in graph.items():
        neighbours.discard(atom)
    order = _greedy(graph, _degree, keep)
    if _NARROW < width(order) <= 2 * MAX_WIDTH:
        return min(order, _greedy(graph, _fill, keep), key=cells)
    return order


def width(order: Order) -> int:
    return max(map(len, order.values()), default=0)


def cells(order: Order) -> int:
    return sum(2 << len(neighbours) for neighbours in order.values())


def check_size(
    order: Order, max_width: int = MAX_WIDTH, max_cells: int = MAX_CELLS, culprit: str = ""
) -> None:
    """Raise `TooWide` unless exact elimination in this order is affordable."""
    found = width(order)
    if found > max_width:
        size = f"treewidth about {found}, and the limit is {max_width}"
        size += f" ({culprit} alone has that many parents)" if culprit else ""
    elif cells(order) > max_cells:
        size = f"treewidth {found} and {cells(order):,} table cells, and the limit is {max_cells:,}"
    else:
        return
    raise TooWide(
        f"the network is too large to solve exactly: it has {size}",
        found,
        'Remove sentences that link distant atoms, or approximate with the method "propagate".',
    )


def _degree(graph: Order, atom: int) -> int:
    return len(graph[atom])


def _fill(graph: Order, atom: int) -> int:
    neighbours = graph[atom]
    if len(neighbours) > 4 * MAX_WIDTH:
        return len(neighbours) ** 2
    return sum(len(neighbours - graph[other]) - 1 for other in neighbours)


def _greedy(original: Order, cost: Callable[[Order, int], int], keep: Collection[int]) -> Order:
    graph = {atom: set(neighbours) for atom, neighbours in original.items()}
    costs = {atom: cost(graph, atom) for atom in graph if atom not in keep}
    heap = [(value, atom) for atom, value in costs.items()]
    heapq.heapify(heap)
    order: Order = {}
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
