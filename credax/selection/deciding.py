"""From a batch of cases to their decisions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.decision import AnswerInterval, Decision, pick
from credax.selection.network.method import AnswerBounds, Problem, prepare
from credax.selection.network.pairwise import pairwise_bounds, pairwise_problem
from credax.selection.notices import give_notices
from credax.selection.options import Options
from credax.solver import Bounds


def decide(
    cases: Sequence[Case],
    calibration: Calibration,
    options: Options | None = None,
    told: set[str] | None = None,
) -> list[Decision]:
    """Decide `cases` in one batch. Pass the same `told` with each batch to get each notice once."""
    options = options or Options()
    answered = [case for case in cases if case.graph.answers]
    if not answered:
        return [_unanswered(case) for case in cases]
    give_notices(answered, calibration, options, set() if told is None else told)
    calibration = options.applied_to(calibration)
    if options.semantics == "pairwise":
        problems = [pairwise_problem(case, calibration.per) for case in answered]
        bounds = pairwise_bounds(problems, calibration)
    else:
        problems = prepare(answered, calibration, options)
        bounds = AnswerBounds(problems, calibration)(calibration)
    decisions = iter(picks(problems, bounds, calibration))
    return [next(decisions) if case.graph.answers else _unanswered(case) for case in cases]


def _unanswered(case: Case) -> Decision:
    return Decision.without_pick(case.id, "no_answer")


def picks(problems: Sequence[Problem], bounds: Bounds, calibration: Calibration) -> list[Decision]:
    """The decisions that follow from the bounds of all the problems' answers."""

    def numbers(values: Any) -> list[float | None]:
        return [None if math.isnan(x) else round(x, 6) for x in np.asarray(values).tolist()]

    rows = zip(numbers(bounds.lower), numbers(bounds.upper), bounds.status.tolist(), strict=True)
    beta, decisions = float(np.asarray(calibration.beta)), []
    for problem in problems:
        found = list(zip(problem.scored.graph.answers, rows, strict=False))
        statuses = [status for _, (_, _, status) in found]
        decisions.append(
            pick(
                problem.id,
                [AnswerInterval(answer, lower, upper) for answer, (lower, upper, _) in found],
                next((s for s in statuses if s not in ("converged", "approximate")), statuses[0]),
                beta,
                calibration.review,
                method=problem.method,
                notes=problem.notes + (() if problem.scored.candidates.has_spread else ("point",)),
                pruned=problem.pruned,
            )
        )
    return decisions
