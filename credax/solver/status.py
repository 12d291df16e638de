"""From finished searches to a solution. What it calls proved, inconsistent or impossible, is."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from math import isnan

import numpy as np

from credax.lcn import Network, Sentence, VertexList
from credax.solver.inner.inquiry import Finding, Inquiry
from credax.solver.optimum import FAINTEST, SAME
from credax.solver.queries import Query, Settings
from credax.solver.reasons import BooleanReasons, Reasons
from credax.solver.result import Status
from credax.solver.solution import Solution

# More than the relative error of a bound that was proved without outer bounds.
_ROUNDING = 1e-10
# Evidence this rare at a witness may owe all its mass to the tolerance on the constraints.
_SUSPECT_MASS = 1e-4
_SUSPECT_SECONDS = 1.0

# The positions of some sentences that a network's members cannot meet together, if that is proved.
Conflicts = Callable[[Network], tuple[int, ...] | None]


def conclude(
    asked: Query, findings: tuple[Finding, ...], conflicts: Conflicts, settings: Settings
) -> Solution:
    """The solution from the finding on the query's part, and those on the other parts."""
    own, seconds = findings[0], settings.time_limit
    reasons = BooleanReasons(asked.network, findings)
    searched = (each for each in findings if isinstance(each, Inquiry))
    failed = [each for each in searched if all(map(isnan, each.bounds))]
    if failed:
        return _without_witness(asked, failed, failed[0] is own, conflicts, seconds)
    if not isinstance(own, Inquiry):
        return attained(asked, own.bounds, True, (True, True), False, reasons)
    is_suspect = own.constrained and max(each.mass for each in own.best) < _SUSPECT_MASS
    if is_suspect and _proves_impossible(asked, min(seconds, _SUSPECT_SECONDS)):
        return _refuted(asked, conflicts) or impossible(asked)
    proved = own.attains(0), own.attains(1)
    converged = all(each.converged or sure for each, sure in zip(own.best, proved, strict=True))
    return attained(asked, own.bounds, converged, proved, own.late, reasons)


def attained(
    asked: Query,
    bounds: tuple[float, float],
    converged: bool,
    proved: tuple[bool, bool],
    late: bool,
    reasons: Reasons,
) -> Solution:
    """The solution for bounds of which at least one has a witness."""
    lower, upper = bounds
    if lower > upper:  # The ends of a point, a tolerance apart.
        lower = upper = (lower + upper) / 2
    message = None
    if late and not all(proved):
        message = "the time limit ended the search, so the true range may be wider"
    elif not converged:
        message = "the search stopped short of an optimum, so the true range may be wider"
    return asked.answered(
        lower,
        upper,
        (Status.CONVERGED if converged else Status.NOT_CONVERGED).value,
        message=message,
        lower_proved=proved[0],
        upper_proved=proved[1],
        _reasons=reasons,
    )


def certified(
    asked: Query,
    findings: tuple[Finding, ...],
    solution: Solution,
    conflicts: Conflicts,
    settings: Settings,
) -> Solution:
    """`solution` with the outer bounds that were asked for. Their search may better its own."""
    is_refuted = solution.code in (Status.INCONSISTENT, Status.IMPOSSIBLE_EVIDENCE)
    if settings.certify is False or is_refuted:
        return solution
    if solution.proved:
        widened = solution.lower * (1 - _ROUNDING), min(solution.upper * (1 + _ROUNDING), 1)
        return _with_outer(solution, *widened)
    from credax.solver.outer import one_pass, outer_bounds

    own, seconds = findings[0] if findings else None, settings.time_limit
    about = (own.part.numbered.network, own.part.query, own.part.given) if own else asked
    # Propagation's values have no witness, so they cannot tell a proof where to stop.
    is_propagated = not (own or solution._reasons)
    inner = (np.nan, np.nan) if is_propagated else (solution.lower, solution.upper)
    if not settings.certify:
        lower, upper = one_pass(*about, inner)
    elif isinstance(own, Inquiry):
        before = own.best
        lower, upper = outer_bounds(*about, inner, seconds, partial(own.improve, seconds))
        if own.best is not before:
            solution = conclude(asked, findings, conflicts, settings)
    else:
        lower, upper = outer_bounds(*about, inner, seconds)
    if is_propagated:
        return replace(solution, outer_lower=lower, outer_upper=upper)

    solution = _with_outer(solution, lower, upper)
    if solution.proved or isnan(solution.gap) or not settings.certify:
        return solution
    message = f"a gap of {solution.gap:.2g} is left between the inner and the outer bounds"
    return replace(solution, message="; ".join(filter(None, (solution.message, message))))


def _with_outer(solution: Solution, lower: float, upper: float) -> Solution:
    """`solution` with these outer bounds, and with what they prove."""
    lower, upper = float(np.fmin(lower, solution.lower)), float(np.fmax(upper, solution.upper))
    solution = replace(
        solution,
        outer_lower=lower,
        outer_upper=upper,
        lower_proved=solution.lower_proved or solution.lower - lower <= SAME,
        upper_proved=solution.upper_proved or upper - solution.upper <= SAME,
    )
    if solution.proved:
        return replace(solution, code=Status.CONVERGED.value, message=None)
    return solution


def _without_witness(
    asked: Query, failed: list[Inquiry], own_failed: bool, conflicts: Conflicts, seconds: float
) -> Solution:
    """Why some parts have no witness. The query's own, if it is among them, comes first."""
    constrained = any(inquiry.constrained for inquiry in failed)
    if constrained and (conflict := _refuted(asked, conflicts)):
        return conflict
    if asked.given and own_failed and not failed[0].has_support():
        return impossible(asked)
    if not constrained:
        return too_faint(asked)
    if _proves_impossible(asked, seconds):
        return impossible(asked)
    message = "no distribution was found that meets the sentences, and no proof that none does"
    late = any(inquiry.late for inquiry in failed)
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
