"""The steps from a question with replies to its decision. They need no model and no folder.

question → the replies heard → case → (survey of many questions) → decision
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

from credax.claims import build_graph
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import Failure
from credax.runs.store.jsonl import digest
from credax.selection import Calibration, Case, Decision, Options, decide
from credax.selection.case import Ballot, class_names
from credax.selection.evidence.survey import Survey
from credax.selection.stopping import Stopping, Vote, warm_up_for

SURVEYED = 2000
"""About how many questions a survey reads. More would cost time and tell little more."""


def only(question: Question, positions: Iterable[int] | None) -> Question:
    """The question with the candidates at `positions` alone; with all, given None."""
    if positions is None:
        return question
    return replace(question, candidates=tuple(question.candidates[at] for at in positions))


def by_agents(question: Question, agents: Collection[str]) -> list[int]:
    """The positions of the candidates that `agents` wrote."""
    return [at for at, candidate in enumerate(question.candidates) if candidate.agent in agents]


def heard_from(
    question: Question, decision: Decision, agents: Collection[str] | None
) -> Sequence[int] | None:
    """The positions of the replies behind `decision` that `agents` wrote; None for all."""
    if agents is None:
        return decision.heard or None
    return [at for at in by_agents(question, agents) if not decision.heard or at in decision.heard]


def votes(question: Question, positions: Iterable[int] | None = None) -> list[Vote]:
    """Each candidate's agent and answer. Replies past a limit settle nothing, and fail later."""
    asked = only(question, positions)
    try:
        answers = [found.answer for found in asked.found]
    except CredaxError:
        return []
    return [(c.agent, answer) for c, answer in zip(asked.candidates, answers, strict=True)]


def replay(question: Question, stopping: Stopping) -> tuple[int, ...] | None:
    """The positions of the recorded replies that `stopping` would have asked for; None for all."""
    heard: list[int] = []
    for agents, later in _rounds(question):
        now: list[int] = []
        for wave in stopping.waves(agents, later, partial(votes, question, now)):
            now += wave
        heard += now
        if len(now) < len(agents) or stopping.ends_debate(votes(question, now), later):
            break
    return tuple(sorted(heard)) if len(heard) < len(question.candidates) else None


def _rounds(question: Question) -> Iterator[tuple[dict[int, str], list[str]]]:
    """For each round, the agents of its replies by position, and those of the later replies."""
    candidates = question.candidates
    by_agent = sorted(enumerate(candidates), key=lambda placed: placed[1].agent)
    for round in sorted({candidate.round for candidate in candidates}):
        agents = {at: candidate.agent for at, candidate in by_agent if candidate.round == round}
        yield agents, [candidate.agent for candidate in candidates if candidate.round > round]


def _first_wave(question: Question, stopping: Stopping, size: int | None) -> Question:
    agents, later = next(_rounds(question), ({}, []))
    first = next(stopping.waves(agents, later, votes=list), [])
    return only(question, stopping.order(agents)[:size] if size else first)


def ballot(question: Question) -> Ballot:
    """The question's part in a survey, which needs its answers and no claims."""
    answers, shape = [found.answer for found in question.found], _possible_answers(question)
    classes = class_names(shape["choices"], shape["classes"])
    return Ballot.of(question.candidates, answers, shape["options"], classes)


def _possible_answers(question: Question) -> dict[str, Any]:
    """The fields of a `Case` that tell of them. A set of options is an open answer."""
    is_open = question.kind == "set"
    choices, classes = (
        () if is_open else tuple(each or ()) for each in (question.choices, question.classes)
    )
    return {"choices": choices, "classes": classes, "options": len(choices or classes)}


def survey(
    questions: Iterable[Question], count: int, stopping: Stopping | None, size: int | None = None
) -> Survey | None:
    """The survey of `count` questions, or of a sample that their replies play no part in.

    With `stopping` it reads only the warm-up's first waves, of `size` replies if that is known.
    The later replies come on hard questions alone, and would seem poor.
    """
    if stopping:
        count, rule = stopping.warm_up or count, stopping.at(0)
        questions = (_first_wave(question, rule, size) for question in islice(questions, count))
    ballots, seen = [], set()
    for question in questions:
        # An id may be a mere position, so it only tells apart questions with the same text.
        text = digest(question.question)
        lot = int(digest(question.id) if text in seen else text, 16) % max(count, 1)
        seen.add(text)
        if lot < SURVEYED:
            # A question past a limit fails when its turn comes to be decided.
            with suppress(CredaxError):
                ballots.append(ballot(question))
    return Survey.of(ballots)


def learnt(
    questions: Sequence[Question], calibration: Calibration, margin: float | None, learn: bool
) -> tuple[Calibration, Stopping | None]:
    """The calibration with what it learns from recorded replies, and any rule for stopping."""
    learns = learn and calibration.learns
    warm_up = warm_up_for(len(questions)) if learns else 0
    stopping = None if margin is None else Stopping(calibration, margin, warm_up=warm_up)
    if learns:
        calibration = replace(calibration, survey=survey(questions, len(questions), stopping))
    return calibration, stopping and replace(stopping, calibration=calibration)


def read_case(
    question: Question,
    heard: Sequence[int] | None = None,
    extractions: Sequence[str | None] | None = None,
) -> Case:
    """The claim graph of the replies at the positions `heard`, or of all. It has no scores yet."""
    asked = only(question, heard)
    graph = build_graph(
        asked.question,
        asked.choices,
        asked.candidates,
        answers=asked.found,
        extractions=extractions,
    )
    return Case(
        id=question.id,
        question=question.question,
        graph=graph,
        candidates=asked.candidates,
        **_possible_answers(question),
        heard=None if heard is None else tuple(heard),
    )


def decide_each(
    cases: Sequence[Case], calibration: Calibration, options: Options
) -> list[Decision | Failure]:
    """Decide all at once. If that raises, halve the batch until the cause stands alone."""
    try:
        return list(decide(cases, calibration, options))
    except Exception as error:
        if len(cases) <= 1:
            return [as_failure(error)] * len(cases)
    halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
    return [result for half in halves for result in decide_each(half, calibration, options)]


def decisions(
    cases: Sequence[Case], calibration: Calibration, options: Options
) -> dict[str, Decision]:
    """By id, `decide_each` for a caller that tries nothing again."""
    results = zip(cases, decide_each(cases, calibration, options), strict=True)
    return {
        case.id: result if isinstance(result, Decision) else Decision.failed(case.id, result.reason)
        for case, result in results
    }


def as_failure(error: Exception) -> Failure:
    """A refusal is final. Anything else, such as a device out of memory, is tried again."""
    if isinstance(error, CredaxError):
        return Failure(str(error))
    return Failure(f"{type(error).__name__}: {error}", transient=True)
