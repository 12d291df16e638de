"""From a batch of cases to their decisions."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.decision import SOLVED, AnswerInterval, Decision, pick
from credax.selection.network.answer_bounds import AnswerBounds
from credax.selection.network.method import Prepared, prepare
from credax.selection.network.pairwise import pairwise_bounds, prepare_pairwise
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
    if told is not None:
        give_notices(cases, calibration, options, told)
    calibration = options.applied_to(calibration)
    answered = [case for case in cases if case.graph.answers]
    if not answered:
        found = []
    elif options.semantics == "pairwise":
        questions = [prepare_pairwise(case, calibration) for case in answered]
        found = picks(questions, pairwise_bounds(questions, calibration), calibration)
    else:
        questions = prepare(answered, calibration, options)
        found = picks(questions, AnswerBounds(questions, calibration)(calibration), calibration)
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


def picks(
    questions: Sequence[Prepared], bounds: Bounds, calibration: Calibration
) -> list[Decision]:
    """The decisions that follow from `bounds`, which has the questions' answers end to end."""
    lowers, uppers = _rounded(bounds.lower), _rounded(bounds.upper)
    statuses, beta = bounds.status.tolist(), float(np.asarray(calibration.beta))
    decisions, first = [], 0
    for question in questions:
        answers = question.evidence.graph.answers
        own = slice(first, first + len(answers))
        first = own.stop
        faults = [status for status in statuses[own] if status not in SOLVED]
        is_point = calibration.doubt is None and not question.evidence.candidates.has_spread
        decisions.append(
            pick(
                id=question.id,
                answers=list(map(AnswerInterval, answers, lowers[own], uppers[own])),
                status=faults[0] if faults else statuses[own.start],
                beta=beta,
                review=calibration.review,
                method=question.method,
                notes=question.notes + (("point",) if is_point else ()),
                pruned=question.pruned,
            )
        )
    return decisions


def _rounded(ends: Any) -> list[float | None]:
    return [None if math.isnan(end) else round(end, 6) for end in np.asarray(ends).tolist()]
