"""From a batch of cases to their decisions, and what a user should know about those."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credax.errors import notify
from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.decision import SOLVED, TIE, AnswerInterval, Decision, pick
from credax.selection.evidence.judges import SCORER, judge_key
from credax.selection.evidence.survey import Survey
from credax.selection.network.method import (
    AnswerBounds,
    Prepared,
    pairwise_bounds,
    prepare,
    prepare_pairwise,
)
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
        questions = [prepare_pairwise(case, calibration) for case in answered]
        found = picks(questions, pairwise_bounds(questions, calibration), calibration)
    else:
        questions = prepare(answered, calibration, options)
        found = picks(questions, AnswerBounds(questions, calibration)(calibration), calibration)
    picked = iter(found)
    return [
        next(picked)
        if case.graph.answers
        else Decision.without_pick(case.id, "no_answer", **_heard(case))
        for case in cases
    ]


def picks(
    questions: Sequence[Prepared], bounds: Bounds, calibration: Calibration
) -> list[Decision]:
    """The decisions that follow from `bounds`, which has the questions' answers end to end."""
    ends = zip(_rounded(bounds.lower), _rounded(bounds.upper), bounds.status.tolist(), strict=True)
    beta, decisions = float(np.asarray(calibration.beta)), []
    for question in questions:
        case = question.evidence.case
        readings, givers = case.graph.readings, defaultdict(list)
        for position, reading in zip(case.heard or range(len(readings)), readings, strict=True):
            givers[reading.answer].append(position)
        own = [(answer, *next(ends)) for answer in case.graph.answers]
        faults = [status for *_, status in own if status not in SOLVED]
        decision = pick(
            id=question.id,
            answers=[AnswerInterval(a, low, high, tuple(givers[a])) for a, low, high, _ in own],
            status=faults[0] if faults else own[0][-1],
            beta=beta,
            review=calibration.review,
            method=question.method,
            notes=question.notes,
            pruned=question.pruned,
            **_heard(case),
        )
        if None in givers and _unread_could_overturn(decision.answer, case, calibration):
            decision = replace(decision, review=True, reasons=(*decision.reasons, "unread"))
        decisions.append(decision)
    return decisions


def _heard(case: Case) -> dict[str, Any]:
    return {"used": len(case.graph.readings), "heard": case.heard or ()}


def _unread_could_overturn(picked: str | None, case: Case, calibration: Calibration) -> bool:
    """Whether the unread replies, all behind one rival, would weigh as much as the pick's lead."""
    readings, unread = case.graph.readings, 0.0
    support: dict[str | None, float] = defaultdict(float)
    for reading, counts in zip(
        readings, (calibration.survey or Survey()).counted(readings), strict=True
    ):
        weight = counts * math.exp(calibration.trust(reading.agent))
        if reading.answer is not None:
            support[reading.answer] += weight
        elif reading.source == "unread":
            unread += weight
    lead = support.pop(picked, 0.0) - max(support.values(), default=0.0)
    return picked is not None and unread > 0 and unread >= lead - TIE


def _rounded(ends: Any) -> list[float | None]:
    return [None if math.isnan(end) else end for end in np.asarray(ends, float).round(6).tolist()]


def give_notices(
    cases: Sequence[Case], calibration: Calibration, options: Options, told: set[str]
) -> None:
    """Warn of each thing that is not yet in `told`, and add it there."""
    answered = [case for case in cases if case.graph.answers]
    for message in _notices(answered, calibration, options) if answered else ():
        if message not in told:
            told.add(message)
            notify(message)


def _notices(cases: Sequence[Case], calibration: Calibration, options: Options) -> Iterator[str]:
    # A calibration that names no agent, or that is yet to survey its panel, is meant for any.
    if calibration.reliability and not calibration.learns:
        known = set(calibration.agents)
        agents = (reading.agent for case in cases for reading in case.graph.readings)
        for name in dict.fromkeys(agent for agent in agents if agent not in known):
            yield f"the calibration has not seen the agent {name!r}; it counts as an average one"
    rows = (row for case in cases for row in case.scores.items())
    scorers = dict.fromkeys(name for name, row in rows if any(each is not None for each in row))
    for name in scorers:
        if judge_key(SCORER, name) not in calibration.candidate.slopes:
            yield (
                f"the calibration has not seen the scorer {name!r}; its scores get a neutral "
                "weight until you fit one with `credax fit`"
            )
    in_another_unit = bool(scorers) and options.per not in (None, calibration.per)
    if in_another_unit:
        yield f"the calibration was fitted on scores per {calibration.per}, not per {options.per}"

    review = calibration.review
    as_tested = replace(options, per=None) == Options(method=review.method, prune=review.prune)
    if review.risk is not None and (in_another_unit or not as_tested):
        yield f"the {review.risk:.1%} risk holds only for the calibration's own settings, not these"
