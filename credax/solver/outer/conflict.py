"""Proofs that a network has no distribution, or none that makes some evidence possible."""

from collections.abc import Collection, Sequence
from math import inf, nan
from time import monotonic
from typing import NamedTuple

from credax.lcn import Formula, Network
from credax.solver.compiler.formulas import FormulaEvent
from credax.solver.outer.branch_and_bound import BranchAndBound
from credax.solver.outer.certify import outer_bounds
from credax.solver.outer.linear_program import LinearProgram
from credax.solver.outer.relaxation import relax
from credax.solver.outer.relevance import Relevance

_SURE = FormulaEvent((), [], [0])
# A trial on consistent sentences seldom ends by itself. It gets this many linear programs, and this
# many more for each that the first proof took.
_TRIAL_SOLVES, _TRIAL_FACTOR = 20, 3


class _Proof(NamedTuple):
    """The sentences that a refutation rests on, and the linear programs that it took."""

    sentences: list[int]
    solves: int


def find_conflict(network: Network, time_limit: float) -> tuple[int, ...] | None:
    """The positions of a few sentences that cannot hold together, or None if that is not proved.

    They conflict under the network's Markov condition, whatever the other sentences' intervals.
    """
    deadline = monotonic() + time_limit
    proof = _contradict(network, range(len(network.sentences)), deadline, inf)
    if proof is None:
        return None
    allowance = _TRIAL_SOLVES + _TRIAL_FACTOR * proof.solves
    conflict, size = proof.sentences, len(proof.sentences)
    while size > 1:
        size = max(size // 4, 1)
        for chunk in [conflict[start : start + size] for start in range(0, len(conflict), size)]:
            rest = sorted(set(conflict).difference(chunk))
            if len(rest) < len(conflict) and monotonic() < deadline:
                smaller = _contradict(network, rest, deadline, allowance)
                conflict = smaller.sentences if smaller else conflict
    return tuple(conflict)


def proves_impossible(network: Network, given: Formula, time_limit: float) -> bool:
    """Whether `given` is proved to have probability 0 in every distribution of the network."""
    deadline = monotonic() + time_limit
    if outer_bounds(network, given, None, (nan, nan), time_limit=0)[1] == 0:
        return True
    graph = Relevance(network)
    event = graph.event(given)
    goal = FormulaEvent(event.scope, [], event.holds)
    return _refute(graph, graph.bearing_on(event.scope), goal, deadline, inf) is not None


def _contradict(
    network: Network, sentences: Sequence[int], deadline: float, allowance: float
) -> _Proof | None:
    graph = Relevance(network, sentences)
    if not graph.constrained:
        return None
    return _refute(graph, graph.constrained, _SURE, deadline, allowance)


def _refute(
    graph: Relevance, atoms: Collection[int], goal: FormulaEvent, deadline: float, allowance: float
) -> _Proof | None:
    """Show that the condition of `goal`, a ratio that is 1 wherever it is defined, never holds."""
    relaxation = relax(graph, atoms, goal)
    program = LinearProgram(relaxation, deadline)
    search = BranchAndBound(program, sign=1, target=2.0, known=1.0)
    while not (search.done or program.expired or program.solves > allowance):
        search.step()
    if search.bound < 2:
        return None
    # Sentences that rule out cells act without a multiplier.
    lower, upper = relaxation.box
    used = program.used | (lower == 1) | (upper == 0) | (lower > upper)
    return _Proof([number for number, ratio in relaxation.sources if used[ratio]], program.solves)
