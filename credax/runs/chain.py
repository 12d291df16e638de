"""The steps from a question with replies to its decision. They need no model and no folder.

question → the replies heard → case → (survey of many questions) → decision
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from credax.claims import build_graph
from credax.errors import CredaxError
from credax.inputs import Question
from credax.lm import Failure
from credax.runs.store.jsonl import digest
from credax.selection import Calibration, Case, Decision, Options, decide
from credax.selection.evidence.ballot import Ballot, class_names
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


def votes(question: Question) -> list[Vote]:
    """Each candidate's agent and answer."""
    answers = [found.answer for found in question.found]
    return [(c.agent, answer) for c, answer in zip(question.candidates, answers, strict=True)]


def votes_so_far(question: Question) -> list[Vote]:
    """As `votes`, but replies past a limit settle nothing. They are refused later."""
    try:
        return votes(question)
    except CredaxError:
        return []


def replay(question: Question, stopping: Stopping) -> tuple[int, ...] | None:
    """The positions of the recorded replies that `stopping` would have asked for; None for all."""
    candidates, heard = question.candidates, []
    for round in sorted({candidate.round for candidate in candidates}):
        waiting = _in_order(question, round, stopping)
        later = [candidate.agent for candidate in candidates if candidate.round > round]
        now: list[int] = []
        said: list[Vote] = []
        while count := stopping.wave(said, [candidates[at].agent for at in waiting], later):
            now, waiting = now + waiting[:count], waiting[count:]
            said = votes_so_far(only(question, now))
        heard += now
        if waiting or stopping.ends_debate(said, later):
            break
    return tuple(sorted(heard)) if len(heard) < len(candidates) else None


def _in_order(question: Question, round: int, stopping: Stopping) -> list[int]:
    positions = [at for at, candidate in enumerate(question.candidates) if candidate.round == round]
    positions.sort(key=lambda at: question.candidates[at].agent)
    order = stopping.order([question.candidates[at].agent for at in positions])
    return [positions[index] for index in order]


def first_wave(question: Question, stopping: Stopping, size: int | None = None) -> Question:
    """The question with the replies that are asked for whatever they say; `size`, if it is known.

    A survey reads only these. The later ones come on hard questions alone, and would seem poor.
    """
    candidates = question.candidates
    round = min((candidate.round for candidate in candidates), default=0)
    waiting = _in_order(question, round, stopping)
    later = [candidate.agent for candidate in candidates if candidate.round > round]
    size = size or stopping.wave([], [candidates[at].agent for at in waiting], later)
    return only(question, waiting[:size])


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


def survey(questions: Iterable[Question], count: int) -> Survey | None:
    """The survey of `count` questions, or of a sample that their replies play no part in."""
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
    if learns and margin is not None:
        rule = Stopping(calibration, margin, warm_up=warm_up).at(0)
        questions = [first_wave(question, rule) for question in questions[:warm_up]]
    if learns:
        calibration = replace(calibration, survey=survey(questions, len(questions)))
    return calibration, None if margin is None else Stopping(calibration, margin, warm_up=warm_up)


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
    cases: Mapping[int, Case], calibration: Calibration, options: Options
) -> dict[int, Decision | Failure]:
    """Decide all at once. If that raises, halve the batch until the cause stands alone."""
    try:
        decisions = decide(list(cases.values()), calibration, options)
        return dict(zip(cases, decisions, strict=True))
    except Exception as error:
        if len(cases) == 1:
            return dict.fromkeys(cases, as_failure(error))
    items = list(cases.items())
    first, second = dict(items[: len(items) // 2]), dict(items[len(items) // 2 :])
    return decide_each(first, calibration, options) | decide_each(second, calibration, options)


def as_failure(error: Exception) -> Failure:
    """A refusal is final. Anything else, such as a device out of memory, is tried again."""
    if isinstance(error, CredaxError):
        return Failure(str(error))
    return Failure(f"{type(error).__name__}: {error}", transient=True)
