"""Outer bounds on a query: the truth lies between them and the inner bounds."""

from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic

import numpy as np

from credax.lcn import Formula, Network
from credax.solver.compiler.structure.rows import Scope
from credax.solver.outer.branch_and_bound import BranchAndBound
from credax.solver.outer.linear_program import LinearProgram
from credax.solver.outer.relaxation import relax
from credax.solver.outer.relevance import Relevance
from credax.solver.outer.tables import Tables
from credax.solver.outer.vertex_search import SIGNS, VertexSearch

# The search stops once an outer bound is this close to the inner one.
GAP = 5e-5
# The share of the time for the search of vertices, once it is clear that it cannot close the gap.
_VERTEX_SHARE = 0.25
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
    time_limit: float,
    improve: Improve | None = None,
) -> tuple[float, float]:
    """Bounds that hold for every distribution of the network that makes `given` possible.

    `inner` tells the search where it may stop. It can be NaN, and the result holds even if it is
    wrong. After `time_limit` seconds the best bounds so far are returned. Now and then the
    search offers its best point to `improve`. With no time, there is one pass over the tables.
    """
    start = monotonic()
    search = VertexSearch(Tables(network, query, given), inner, GAP)
    known = np.fmax(inner * SIGNS, [-1, 0])
    # The linear programs heed every sentence, and offer better witnesses, but need Boolean atoms.
    boolean = not network.declared
    while not search.done:
        in_vain = boolean and (search.reached > known + GAP).any()
        if monotonic() - start >= time_limit * (_VERTEX_SHARE if in_vain else 1):
            break
        search.step()

    # From here on both ends are minima: of the query, and of minus the query.
    proved, reached, deadline = -search.proved, -known, start + time_limit
    stages = _stages(network, query, given, deadline)
    while boolean and monotonic() < deadline and (proved < reached - GAP).any():
        if not (program := next(stages, None)):
            break
        _tighten(program, proved, reached, improve)
    lower, upper = np.clip(-np.minimum(proved, reached) * SIGNS, 0, 1).tolist()
    return abs(lower), abs(upper)


def _stages(
    network: Network, query: Formula, given: Formula | None, deadline: float
) -> Iterator[LinearProgram]:
    """Relaxations from cheap to complete. All but the last get half of the time that is left.

    Distant atoms seldom matter, and a large program may not be solved even once in the time.
    """
    graph = Relevance(network)
    goal = graph.event(query, given)
    atoms = graph.bearing_on(goal.scope)
    for size in (*(size for size in _NEAREST if 2 * size < len(atoms)), len(atoms)):
        relaxation = relax(graph, atoms[: len(goal.scope) + size], goal)
        if relaxation.partition.sum() > _MANY_PRODUCTS:
            yield LinearProgram(relaxation.pairwise(), (monotonic() + deadline) / 2)
        yield LinearProgram(
            relaxation, deadline if size == len(atoms) else (monotonic() + deadline) / 2
        )


def _tighten(
    program: LinearProgram, proved: np.ndarray, reached: np.ndarray, improve: Improve | None
) -> None:
    """Raise `proved` and lower `reached`, always at the end that is further from its target."""
    searches = [
        BranchAndBound(program, sign, reached[k] - GAP, proved[k]) for k, sign in enumerate((1, -1))
    ]

    def offer(sense: int, search: BranchAndBound) -> None:
        if improve and search.point is not None:
            hint = partial(program.relaxation.conditional, search.point)
            if (value := search.sign * improve(sense, hint)) < reached[sense]:
                reached[sense], search.target = value, min(search.target, value - GAP)
        search.point = None

    while not program.expired and (unfinished := [s for s in searches if not s.done]):
        search = max(unfinished, key=lambda s: (s.steps == 0, s.target - s.bound))
        search.step()
        # Offers grow rare as the steps go on, so that the proof keeps most of the time.
        if search.attained or (not search.done and search.steps.bit_count() == 1):
            offer(searches.index(search), search)
    for sense, search in enumerate(searches):
        if not search.done:
            offer(sense, search)
        proved[sense] = max(proved[sense], search.bound)
