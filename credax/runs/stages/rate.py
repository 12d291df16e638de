"""Verdicts and rewards: a number for each whole reply, which joins its given scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from credax.answers import clean_text
from credax.inputs import Question
from credax.lm import Agent, Failure, Rating, RewardRequest, VerdictRequest
from credax.runs.stages.prompts import Prompts
from credax.runs.stages.together import together
from credax.runs.store.calls import Calls
from credax.runs.store.stored_agent import StoredAgent


class _Text(NamedTuple):
    """A reply to the question at `position`, and the places of the candidates that give it."""

    position: int
    question: Question
    text: str
    places: list[int]


def rate_candidates(
    questions: Mapping[int, Question],
    heard: Mapping[int, Sequence[int] | None],
    verifiers: Sequence[Agent],
    reward_models: Sequence[Agent],
    prompts: Prompts,
    calls: Calls,
) -> dict[int, Question]:
    """`questions`, with the scores "NAME verdict" and "NAME reward" on each candidate `heard`.

    None stands for all of a question's candidates. A rating that fails leaves a gap, and `calls`
    says why.
    """
    raters = [(agent, "verdict") for agent in verifiers]
    raters += [(agent, "reward") for agent in reward_models]
    if not raters:
        return dict(questions)
    texts = [
        text
        for position, question in questions.items()
        for text in _distinct_texts(position, question, heard[position])
    ]
    jobs = [(agent, partial(_rate, agent, way, texts, prompts, calls)) for agent, way in raters]

    candidates = {position: list(question.candidates) for position, question in questions.items()}
    for (agent, way), ratings in zip(raters, together(jobs, calls), strict=True):
        for text, rating in zip(texts, ratings, strict=True):
            if isinstance(rating, Failure):
                reason = f"{agent.name} gave no {way}: {rating.reason}"
                calls.fail(text.position, replace(rating, reason=reason))
                continue
            for place in text.places:
                candidate = candidates[text.position][place]
                scores = {**candidate.scores, f"{agent.name} {way}": rating.value}
                candidates[text.position][place] = replace(candidate, scores=scores)
    return {
        position: replace(question, candidates=tuple(candidates[position]))
        for position, question in questions.items()
    }


def _distinct_texts(position: int, question: Question, heard: Sequence[int] | None) -> list[_Text]:
    places: dict[str, list[int]] = {}
    for place in range(len(question.candidates)) if heard is None else heard:
        places.setdefault(clean_text(question.candidates[place].text), []).append(place)
    return [_Text(position, question, text, places[text]) for text in places if text.strip()]


def _rate(
    agent: Agent, way: str, texts: Sequence[_Text], prompts: Prompts, calls: Calls
) -> list[Rating | Failure]:
    stored = StoredAgent(agent, calls, [text.position for text in texts], way)
    replies = [(text.question, text.text) for text in texts]
    if way == "verdict":
        return stored.verdicts(
            [VerdictRequest(prompts.verdict_chat(q, reply), q.images) for q, reply in replies]
        )
    return stored.rewards(
        [RewardRequest(prompts.opening(q), reply, q.images) for q, reply in replies]
    )
