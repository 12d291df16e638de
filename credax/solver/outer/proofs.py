"""The proofs about a network: outer bounds, inconsistency and impossible evidence."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from math import inf, nan
from time import monotonic

import numpy as np

from credax.lcn import Formula, Network
from credax.solver.compiler.structure import Scope
from credax.solver.compiler.variables import FormulaEvent
from credax.solver.outer.branch_and_bound import BranchAndBound, LinearProgram
from credax.solver.outer.relaxation import Relaxation, Relevance
from credax.solver.outer.vertex_search import SIGNS, Tables, VertexSearch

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
_SURE = FormulaEvent((), [], [0])
# A trial on consistent sentences seldom ends by itself. It gets this many linear programs, and this
# many more for each that the first proof took.
_TRIAL_SOLVES, _TRIAL_FACTOR = 20, 3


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
        relaxation = Relaxation(graph, atoms[: len(goal.scope) + size], goal)
        if relaxation.partition.sum() > _MANY_PRODUCTS:
            yield LinearProgram(relaxation.pairwise(), (monotonic() + deadline) / 2)
        stop = deadline if size == len(atoms) else (monotonic() + deadline) / 2
        yield LinearProgram(relaxation, stop)


def _tighten(
    program: LinearProgram, proved: np.ndarray, reached: np.ndarray, improve: Improve | None
) -> None:
    """Raise `proved` and lower `reached`, always at the end that is further from its target."""
    ends = zip((1, -1), reached - GAP, proved, strict=True)
    searches = [BranchAndBound(program, sign, target, known) for sign, target, known in ends]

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


def find_conflict(network: Network, time_limit: float) -> tuple[int, ...] | None:
    """The positions of a few sentences that cannot hold together, or None if that is not proved.

    They conflict under the network's Markov condition, whatever the other sentences' intervals.
    """
    deadline = monotonic() + time_limit

    def refuted(sentences: Iterable[int], allowance: float) -> tuple[list[int], int]:
        graph = Relevance(network, sentences)
        if not graph.constrained:
            return [], 0
        used, solves = _refute(graph, graph.constrained, _SURE, deadline, allowance)
        return used or [], solves

    conflict, solves = refuted(range(len(network.sentences)), inf)
    size, allowance = len(conflict), _TRIAL_SOLVES + _TRIAL_FACTOR * solves
    while size > 1:
        size = max(size // 4, 1)
        for chunk in [conflict[start : start + size] for start in range(0, len(conflict), size)]:
            rest = sorted(set(conflict).difference(chunk))
            if len(rest) < len(conflict) and monotonic() < deadline:
                conflict = refuted(rest, allowance)[0] or conflict
    return tuple(conflict) or None


def proves_impossible(network: Network, given: Formula, time_limit: float) -> bool:
    """Whether `given` is proved to have probability 0 in every distribution of the network."""
    deadline = monotonic() + time_limit
    if outer_bounds(network, given, None, (nan, nan), time_limit=0)[1] == 0:
        return True
    graph = Relevance(network)
    event = graph.event(given)
    goal = FormulaEvent(event.scope, [], event.holds)
    return _refute(graph, graph.bearing_on(event.scope), goal, deadline, inf)[0] is not None


def _refute(
    graph: Relevance, atoms: Collection[int], goal: FormulaEvent, deadline: float, allowance: float
) -> tuple[list[int] | None, int]:
    """Show that the condition of `goal`, a ratio that is 1 wherever it is defined, never holds.

    Returns the sentences that a proof rests on, if it finds one, and the linear programs solved.
    """
    relaxation = Relaxation(graph, atoms, goal)
    program = LinearProgram(relaxation, deadline)
    search = BranchAndBound(program, sign=1, target=2.0, known=1.0)
    while not (search.done or program.expired or program.solves > allowance):
        search.step()
    if search.bound < 2:
        return None, program.solves
    # Sentences that rule out cells act without a multiplier.
    lower, upper = relaxation.box
    used = program.used | (lower == 1) | (upper == 0) | (lower > upper)
    return [number for number, ratio in relaxation.sources if used[ratio]], program.solves
