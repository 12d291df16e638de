"""From finished searches to a solution. What it calls proved, inconsistent or impossible, is."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from credax.lcn import Formula, Network
from credax.solver.compiler.circuit import CONSTANTS, ONE, Circuit
from credax.solver.inner.host_driver import Inquiry
from credax.solver.inner.optimum import SAME
from credax.solver.result import Status, status_code
from credax.solver.solution import Solution

# Evidence this rare at a witness may owe all its mass to the tolerance on the constraints.
_SUSPECT_MASS = 1e-4
_SUSPECT_SECONDS = 1.0

# The positions of some sentences that a network's members cannot meet together, if that is proved.
Conflicts = Callable[[Network], tuple[int, ...] | None]


class Query(NamedTuple):
    network: Network
    query: Formula
    given: Formula | None

    def answered(self, lower: float, upper: float, code: int, **fields: Any) -> Solution:
        query, given = str(self.query), str(self.given) if self.given else None
        return Solution(
            lower, upper, code, network=self.network, query=query, given=given, **fields
        )

    def unanswered(self, status: Status, message: str, **fields: Any) -> Solution:
        return self.answered(np.nan, np.nan, status.value, message=message, **fields)


def codes(inquiries: Sequence[Inquiry]) -> list[int]:
    """The status that each inquiry's own search earns."""
    endings = [[(each.found, each.converged) for each in inquiry.best] for inquiry in inquiries]
    found, converged = np.array(endings, bool).reshape(-1, 2, 2).transpose(2, 0, 1)
    result: list[int] = status_code(True, found, converged, Status.NO_FEASIBLE_POINT).tolist()
    return result


def conclude(
    asked: Query, inquiries: tuple[Inquiry, ...], code: int, conflicts: Conflicts
) -> Solution:
    """The solution from the search of the query's part, with the status `code`, and the others'."""
    own, *others = inquiries
    if code == Status.NO_FEASIBLE_POINT.value or not all(other.any_found for other in others):
        return _without_witness(asked, inquiries, conflicts)
    if asked.given and own.plan.first.constraints:
        mass = max(extreme.mass for extreme in own.best if extreme.found)
        if mass < _SUSPECT_MASS and _proves_impossible(asked, min(own.seconds, _SUSPECT_SECONDS)):
            return _inconsistent(asked, conflicts) or _impossible(asked)

    lower, upper = own.best[0].value, own.best[1].value
    if lower > upper:  # The ends of a point, a tolerance apart.
        lower = upper = (lower + upper) / 2
    message = None
    if own.out_of_time and not (own.attains(0) and own.attains(1)):
        message = "the time limit ended the search, so the true range may be wider"
    elif code != Status.CONVERGED.value:
        message = "the search stopped short of an optimum, so the true range may be wider"
    proved = {"lower_proved": own.attains(0), "upper_proved": own.attains(1)}
    return asked.answered(lower, upper, code, message=message, **proved, _inquiries=inquiries)


def certified(
    asked: Query,
    inquiries: tuple[Inquiry, ...],
    solution: Solution,
    conflicts: Conflicts,
    seconds: float,
) -> Solution:
    """`solution` with outer bounds. The points at which their search ends may better its own."""
    if solution.code in (Status.INCONSISTENT, Status.IMPOSSIBLE_EVIDENCE):
        return solution
    from credax.solver.outer import outer_bounds

    if not inquiries:
        # Propagation's values have no witness, so they cannot tell the proof where to stop.
        lower, upper = outer_bounds(*asked, (np.nan, np.nan), seconds)
        return replace(solution, outer_lower=lower, outer_upper=upper)
    own = inquiries[0]
    if own.exact and solution.proved:
        lower, upper = own.exact_enclosure()
    else:
        part, searched = own.part, len(own.results)
        inner = own.best[0].value, own.best[1].value
        lower, upper = outer_bounds(
            part.numbered.network, part.query, part.given, inner, seconds, own.improve
        )
        if len(own.results) > searched:
            solution = conclude(asked, inquiries, codes([own])[0], conflicts)
    return with_outer(solution, lower, upper)


def with_outer(solution: Solution, lower: float, upper: float) -> Solution:
    lower, upper = float(np.fmin(lower, solution.lower)), float(np.fmax(upper, solution.upper))
    solution = replace(
        solution,
        outer_lower=lower,
        outer_upper=upper,
        lower_proved=solution.lower_proved or solution.lower - lower <= SAME,
        upper_proved=solution.upper_proved or upper - solution.upper <= SAME,
    )
    if solution.proved:
        return replace(solution, message=None) if solution.code == Status.CONVERGED else solution
    if np.isnan(solution.gap):
        return solution
    message = f"a gap of {solution.gap:.2g} is left between the inner and the outer bounds"
    return replace(solution, message="; ".join(filter(None, (solution.message, message))))


def _without_witness(
    asked: Query, inquiries: tuple[Inquiry, ...], conflicts: Conflicts
) -> Solution:
    own, failed = inquiries[0], [inquiry for inquiry in inquiries if not inquiry.any_found]
    constrained = any(inquiry.plan.first.constraints for inquiry in failed)
    if constrained and (conflict := _inconsistent(asked, conflicts)):
        return conflict
    if asked.given and own in failed and not _has_support(own):
        return _impossible(asked)
    if not constrained:
        message = "the evidence is less likely than floating point can hold, about 1e-308"
        return asked.unanswered(Status.NOT_CONVERGED, message)
    if asked.given and _proves_impossible(asked, own.seconds):
        return _impossible(asked)
    message = "no distribution was found that meets the sentences, and no proof that none does"
    late = any(inquiry.out_of_time for inquiry in failed)
    return asked.unanswered(Status.NO_FEASIBLE_POINT, message + ", within the time limit" * late)


def conflict_finder(seconds: float) -> Conflicts:
    """Looks for each network's conflict once, however many queries it has."""

    @cache
    def find(network: Network) -> tuple[int, ...] | None:
        from credax.solver.outer import find_conflict

        return find_conflict(network, seconds)

    return find


def _inconsistent(asked: Query, conflicts: Conflicts) -> Solution | None:
    if not (numbers := conflicts(asked.network)):
        return None
    conflict = tuple(asked.network.sentences[number] for number in numbers)
    message = f"no distribution meets these sentences: {', '.join(s.label for s in conflict)}"
    return asked.unanswered(Status.INCONSISTENT, message, conflict=conflict)


def _proves_impossible(asked: Query, seconds: float) -> bool:
    from credax.solver.outer import proves_impossible

    return asked.given is not None and proves_impossible(asked.network, asked.given, seconds)


def _impossible(asked: Query) -> Solution:
    message = f"the evidence {asked.given} has probability 0 in every distribution of the network"
    return asked.unanswered(Status.IMPOSSIBLE_EVIDENCE, message)


def _has_support(inquiry: Inquiry) -> bool:
    """Whether the boxes may leave the evidence any world at all. Logic cannot underflow."""
    problem = inquiry.results[-1][0].problem
    circuit, ends = problem.circuit, inquiry.job(problem).intervals()
    if not isinstance(circuit, Circuit):
        return True
    positive = [False] * circuit.size
    positive[ONE] = True
    positive[CONSTANTS : CONSTANTS + 2 * circuit.rows] = [
        *(ends.row_upper > 0),
        *(ends.row_lower < 1),
    ]
    for node, (a, b, c, d) in zip(circuit.nodes.tolist(), circuit.operands.tolist(), strict=True):
        positive[node] = (positive[a] and positive[b]) or (positive[c] and positive[d])
    return any(positive[node] for node in circuit.outputs[:2])
