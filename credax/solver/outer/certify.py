"""Outer bounds on a query: the truth lies between them and the inner bounds."""

from collections.abc import Callable, Iterator
from functools import partial
from time import monotonic

import numpy as np

from credax.lcn import Formula, Network
from credax.solver.compiler.structure.rows import Scope
from credax.solver.outer.branch_and_bound import BranchAndBound
from credax.solver.outer.linear_program import LinearProgram
from credax.solver.outer.relaxation import Relaxation, relax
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


def one_pass(
    network: Network, query: Formula, given: Formula | None, inner: tuple[float, float]
) -> tuple[float, float]:
    """Outer bounds from the rows of the tables alone, with no branching. `inner` may be NaN."""
    return _enclosing(inner, VertexSearch(Tables(network, query, given), inner, GAP).proved)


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
    search offers its best point to `improve`.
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
    if not boolean or (search.proved <= known + GAP).all():
        return _enclosing(inner, search.proved)

    # Here both ends are minima: of the query, and of minus the query.
    proved, reached, deadline = list(-search.proved), list(-known), start + time_limit
    graph = Relevance(network)
    stages = _stages(graph, query, given)
    while monotonic() < deadline and any(p < r - GAP for p, r in zip(proved, reached, strict=True)):
        relaxation, last = next(stages)
        stop = deadline if last else (monotonic() + deadline) / 2
        proved, reached = _tighten(LinearProgram(relaxation, stop), proved, reached, improve)
        if last:
            break
    return _enclosing(inner, -np.minimum(proved, reached))


def _enclosing(inner: tuple[float, float], maxima: np.ndarray) -> tuple[float, float]:
    """The interval that holds `inner`, from bounds on minus the query and on the query."""
    lower, upper = np.clip(np.fmax(maxima, inner * SIGNS) * SIGNS, 0, 1).tolist()
    return abs(lower), abs(upper)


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
