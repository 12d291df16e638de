"""From a batch of cases to their decisions."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.decision import AnswerInterval, Decision, pick
from credax.selection.network.answer_bounds import AnswerBounds
from credax.selection.network.method import Prepared, prepare
from credax.selection.network.pairwise import pairwise_bounds, prepare_pairwise
from credax.selection.options import Options
from credax.solver import Bounds


def decide(
    cases: Sequence[Case], calibration: Calibration, options: Options | None = None
) -> list[Decision]:
    """Decide `cases` in one batch."""
    options = options or Options()
    calibration = options.applied_to(calibration)
    answered = [case for case in cases if case.graph.answers]
    if not answered:
        found = []
    elif options.semantics == "pairwise":
        problems = [prepare_pairwise(case, calibration) for case in answered]
        found = picks(problems, pairwise_bounds(problems, calibration), calibration)
    else:
        problems = prepare(answered, calibration, options)
        found = picks(problems, AnswerBounds(problems, calibration)(calibration), calibration)
    picked = iter(found)
    return [
        _with_candidates(next(picked) if case.graph.answers else _unanswered(case), case)
        for case in cases
    ]


def _with_candidates(decision: Decision, case: Case) -> Decision:
    """Add which candidates were heard, and which of them give each answer."""
    readings = case.graph.readings
    givers = defaultdict(list)
    for position, reading in zip(case.heard or range(len(readings)), readings, strict=True):
        givers[reading.answer].append(position)
    answers = tuple(AnswerInterval(*each, givers[each.answer]) for each in decision.answers)
    return replace(decision, answers=answers, used=len(readings), heard=case.heard or ())


def _unanswered(case: Case) -> Decision:
    return Decision.without_pick(case.id, "no_answer")


def picks(problems: Sequence[Prepared], bounds: Bounds, calibration: Calibration) -> list[Decision]:
    """The decisions that follow from the bounds of all the problems' answers."""

    def numbers(values: Any) -> list[float | None]:
        return [None if math.isnan(x) else round(x, 6) for x in np.asarray(values).tolist()]

    rows = zip(numbers(bounds.lower), numbers(bounds.upper), bounds.status.tolist(), strict=True)
    beta, decisions = float(np.asarray(calibration.beta)), []
    for problem in problems:
        found = list(zip(problem.evidence.graph.answers, rows, strict=False))
        statuses = [status for _, (_, _, status) in found]
        is_point = calibration.doubt is None and not problem.evidence.candidates.has_spread
        decisions.append(
            pick(
                problem.id,
                [AnswerInterval(answer, lower, upper) for answer, (lower, upper, _) in found],
                next((s for s in statuses if s not in ("converged", "approximate")), statuses[0]),
                beta,
                calibration.review,
                method=problem.method,
                notes=problem.notes + (("point",) if is_point else ()),
                pruned=problem.pruned,
            )
        )
    return decisions
