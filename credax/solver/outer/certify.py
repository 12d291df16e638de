"""Outer bounds on a query: the truth lies between them and the inner bounds."""

from collections.abc import Iterator
from math import isnan
from time import monotonic

from credax.lcn import Formula, Network
from credax.solver.outer.branch_and_bound import Search
from credax.solver.outer.induction import induct
from credax.solver.outer.linear_program import LinearProgram
from credax.solver.outer.relaxation import Relaxation, relax
from credax.solver.outer.relevance import Graph
from credax.solver.status import TIME_LIMIT

# The search stops once an outer bound is this close to the inner one.
GAP = 5e-5
_NEAREST = (48, 192)
_MANY_PRODUCTS = 1000


def outer_bounds(
    network: Network,
    query: Formula,
    given: Formula | None,
    inner: tuple[float, float],
    time_limit: float = TIME_LIMIT,
) -> tuple[float, float]:
    """Bounds that hold for every distribution of the network that makes `given` possible.

    `inner` tells the search where it may stop. It can be NaN, and the result holds even if it is
    wrong. After `time_limit` seconds the best bounds so far are returned.
    """
    deadline = monotonic() + time_limit
    graph = Graph(network)
    # Both ends are found as minima: of the query, and of minus the query.
    reached = [1.0 if isnan(inner[0]) else inner[0], 0.0 if isnan(inner[1]) else -inner[1]]
    targets = [value - GAP for value in reached]
    parts = graph.requisite(query, given)
    proved = induct(graph, graph.event(query), [graph.event(part) for part in parts], deadline)
    given = Formula("and", tuple(parts)) if len(parts) > 1 else next(iter(parts), None)
    stages = _stages(graph, query, given)
    while monotonic() < deadline and any(p < t for p, t in zip(proved, targets, strict=True)):
        relaxation, last = next(stages)
        stop = deadline if last else (monotonic() + deadline) / 2
        proved = _tighten(LinearProgram(relaxation, stop), proved, targets)
        if last:
            break
    lower, upper = map(min, proved, reached)
    return max(0.0, float(lower)), min(1.0, 0.0 - float(upper))


def _stages(
    graph: Graph, query: Formula, given: Formula | None
) -> Iterator[tuple[Relaxation, bool]]:
    """Relaxations from cheap to complete, and whether each is the last.

    Distant atoms seldom matter, and a large program may not be solved even once in the time.
    """
    goal = graph.event(query, given)
    atoms = graph.bearing_on(goal.scope)
    for size in (*(size for size in _NEAREST if 2 * size < len(atoms)), len(atoms)):
        relaxation = relax(graph, atoms[: len(goal.scope) + size], goal)
        if relaxation.partition.sum() > _MANY_PRODUCTS:
            yield relaxation.pairwise(), False
        yield relaxation, size == len(atoms)


def _tighten(program: LinearProgram, proved: list[float], targets: list[float]) -> list[float]:
    """Search at both ends, always at the one that is further from its target."""
    searches = [Search(program, *end) for end in zip((1, -1), targets, proved, strict=True)]
    while not program.expired and (unfinished := [s for s in searches if not s.done]):
        max(unfinished, key=lambda s: (s.fresh, s.target - s.bound)).step()
    return [max(known, search.bound) for known, search in zip(proved, searches, strict=True)]
