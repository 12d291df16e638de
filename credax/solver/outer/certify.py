"""Outer bounds on a query: the truth lies between them and the inner bounds."""

from collections.abc import Callable, Iterator
from functools import partial
from math import isnan
from time import monotonic

import numpy as np

from credax.lcn import Formula, Network
from credax.lcn.formula import conjunction
from credax.solver.compiler.structure.rows import Scope
from credax.solver.outer.branch_and_bound import BranchAndBound
from credax.solver.outer.induction import induct
from credax.solver.outer.linear_program import LinearProgram
from credax.solver.outer.relaxation import Relaxation, relax
from credax.solver.outer.relevance import Relevance
from credax.solver.queries import TIME_LIMIT

# The search stops once an outer bound is this close to the inner one.
GAP = 5e-5
# The atoms nearest the query that the first relaxations of a large network keep.
_NEAREST = (48, 192)
# With more products than this, a relaxation is first tried with the pairwise ones alone.
_MANY_PRODUCTS = 1000

# Takes 0 for the lower bound or 1 for the upper, and a promising point as a function from an atom
# and a scope to rows. Returns the best value that a member is then known to attain.
Improve = Callable[[int, Callable[[int, Scope], np.ndarray]], float]


def outer_bounds(
    network: Network,
    query: Formula,
    given: Formula | None,
    inner: tuple[float, float],
    time_limit: float = TIME_LIMIT,
    improve: Improve | None = None,
) -> tuple[float, float]:
    """Bounds that hold for every distribution of the network that makes `given` possible.

    `inner` tells the search where it may stop. It can be NaN, and the result holds even if it is
    wrong. After `time_limit` seconds the best bounds so far are returned. Now and then the
    search offers its best point to `improve`.
    """
    deadline = monotonic() + time_limit
    graph = Relevance(network)
    # Both ends are found as minima: of the query, and of minus the query.
    reached = [1.0 if isnan(inner[0]) else inner[0], 0.0 if isnan(inner[1]) else -inner[1]]
    parts = graph.requisite(query, given)
    proved = induct(graph, graph.event(query), [graph.event(part) for part in parts], deadline)
    given = conjunction(parts)
    stages = _stages(graph, query, given)
    while monotonic() < deadline and any(p < r - GAP for p, r in zip(proved, reached, strict=True)):
        relaxation, last = next(stages)
        stop = deadline if last else (monotonic() + deadline) / 2
        proved, reached = _tighten(LinearProgram(relaxation, stop), proved, reached, improve)
        if last:
            break
    lower, upper = map(min, proved, reached)
    return max(0.0, float(lower)), min(1.0, 0.0 - float(upper))


def _stages(
    graph: Relevance, query: Formula, given: Formula | None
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


def _tighten(
    program: LinearProgram, proved: list[float], reached: list[float], improve: Improve | None
) -> tuple[list[float], list[float]]:
    """Search at both ends, always at the one that is further from its target."""
    reached = list(reached)
    searches = [
        BranchAndBound(program, sign, reached[k] - GAP, proved[k]) for k, sign in enumerate((1, -1))
    ]

    def offer(sense: int) -> None:
        search = searches[sense]
        if improve and search.point is not None:
            value = search.sign * improve(
                sense, partial(program.relaxation.conditional, search.point)
            )
            if value < reached[sense]:
                reached[sense], search.target = value, min(search.target, value - GAP)
        search.point = None

    while not program.expired and (unfinished := [s for s in searches if not s.done]):
        search = max(unfinished, key=lambda s: (s.steps == 0, s.target - s.bound))
        search.step()
        # Offers grow rare as the steps go on, so that the proof keeps most of the time.
        if search.attained or (not search.done and search.steps.bit_count() == 1):
            offer(searches.index(search))
    for sense, search in enumerate(searches):
        if not search.done:
            offer(sense)
    return [
        max(known, search.bound) for known, search in zip(proved, searches, strict=True)
    ], reached
