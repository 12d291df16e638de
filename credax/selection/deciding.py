"""From a batch of cases to their decisions."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from credax.selection.calibration import Calibration
from credax.selection.case import Case
from credax.selection.decision import AnswerInterval, Decision, pick
from credax.selection.notices import give_notices
from credax.selection.options import Options
from credax.selection.problems import AnswerBounds, Problem, prepare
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
    give_notices(answered, calibration, options, set() if told is None else told)
    calibration = options.applied_to(calibration)
    decisions = iter(
        decide_problems(
            [c.id for c in answered], prepare(answered, calibration, options), calibration
        )
    )
    return [
        next(decisions) if case.graph.answers else Decision.without_pick(case.id, "no_answer")
        for case in cases
    ]


def decide_problems(
    ids: Sequence[str], problems: Sequence[Problem], calibration: Calibration
) -> list[Decision]:
    """Decide questions whose structure is already compiled."""
    if not problems:
        return []
    return _picks(ids, problems, AnswerBounds(problems, calibration)(calibration), calibration)


def _picks(
    ids: Sequence[str], problems: Sequence[Problem], bounds: Bounds, calibration: Calibration
) -> list[Decision]:
    def numbers(values: Any) -> list[float | None]:
        return [None if math.isnan(x) else round(x, 6) for x in np.asarray(values).tolist()]

    rows = zip(numbers(bounds.lower), numbers(bounds.upper), bounds.status.tolist(), strict=True)
    beta, decisions = float(np.asarray(calibration.beta)), []
    for id, problem in zip(ids, problems, strict=True):
        found = list(zip(problem.scored.graph.answers, rows, strict=False))
        statuses = [status for _, (_, _, status) in found]
        notes = problem.notes if problem.scored.candidates.has_spread else (*problem.notes, "point")
        decisions.append(
            pick(
                id,
                [AnswerInterval(answer, lower, upper) for answer, (lower, upper, _) in found],
                next((s for s in statuses if s not in ("converged", "approximate")), statuses[0]),
                beta,
                calibration.review,
                method=problem.method,
                notes=notes,
            )
        )
    return decisions
