"""From finished searches to a solution. What it calls proved, inconsistent or impossible, is."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from credax.lcn import Network, Sentence, VertexList
from credax.solver.compiler.circuit import CONSTANTS, ONE, Circuit
from credax.solver.inner.host_driver import Inquiry
from credax.solver.inner.optimum import FAINTEST, SAME
from credax.solver.queries import Query
from credax.solver.reasons import BooleanReasons
from credax.solver.result import Status, status_code
from credax.solver.solution import Solution

# Evidence this rare at a witness may owe all its mass to the tolerance on the constraints.
_SUSPECT_MASS = 1e-4
_SUSPECT_SECONDS = 1.0

# The positions of some sentences that a network's members cannot meet together, if that is proved.
Conflicts = Callable[[Network], tuple[int, ...] | None]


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
            return _refuted(asked, conflicts) or impossible(asked)

    lower, upper = own.best[0].value, own.best[1].value
    if lower > upper:  # The ends of a point, a tolerance apart.
        lower = upper = (lower + upper) / 2
    lower_proved, upper_proved = own.attains(0), own.attains(1)
    late = own.out_of_time and not (lower_proved and upper_proved)
    return asked.answered(
        lower,
        upper,
        code,
        message=why_short(late=late, converged=code == Status.CONVERGED.value),
        lower_proved=lower_proved,
        upper_proved=upper_proved,
        _reasons=BooleanReasons(asked.network, inquiries),
    )


def why_short(*, late: bool, converged: bool) -> str | None:
    """The message for a search that ran out of time or of steps."""
    if late:
        return "the time limit ended the search, so the true range may be wider"
    if not converged:
        return "the search stopped short of an optimum, so the true range may be wider"
    return None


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
    """`solution` with these outer bounds, and with what they prove or leave open."""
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
    if constrained and (conflict := _refuted(asked, conflicts)):
        return conflict
    if asked.given and own in failed and not _has_support(own):
        return impossible(asked)
    if not constrained:
        return too_faint(asked)
    if asked.given and _proves_impossible(asked, own.seconds):
        return impossible(asked)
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


def _refuted(asked: Query, conflicts: Conflicts) -> Solution | None:
    if not (numbers := conflicts(asked.network)):
        return None
    return inconsistent(asked, tuple(asked.network.sentences[number] for number in numbers))


def inconsistent(asked: Query, conflict: tuple[Sentence | VertexList, ...]) -> Solution:
    message = f"no distribution meets these sentences: {', '.join(s.label for s in conflict)}"
    return asked.unanswered(Status.INCONSISTENT, message, conflict=conflict)


def _proves_impossible(asked: Query, seconds: float) -> bool:
    from credax.solver.outer import proves_impossible

    return asked.given is not None and proves_impossible(asked.network, asked.given, seconds)


def impossible(asked: Query) -> Solution:
    message = f"the evidence {asked.given} has probability 0 in every distribution of the network"
    return asked.unanswered(Status.IMPOSSIBLE_EVIDENCE, message)


def too_faint(asked: Query) -> Solution:
    message = f"the evidence is less likely than floating point can hold, about {FAINTEST:g}"
    return asked.unanswered(Status.NOT_CONVERGED, message)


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
