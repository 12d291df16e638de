"""What judges make of each candidate: teacher-forced likelihoods, verdicts and rewards."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from credax.answers import clean_text
from credax.claims.graph import ClaimGraph
from credax.inputs import Question
from credax.lm import Agent, Failure, Rating, Request, ScoreRequest, TokenScores
from credax.runs.stages.prompts import Prompts
from credax.runs.stages.together import together
from credax.runs.store.calls import Calls, StoredAgent
from credax.runs.store.journal import Journal
from credax.runs.store.jsonl import digest
from credax.runs.store.schema import Identity

Scores = dict[str, list[TokenScores | None]]
"""By scorer, one item for each of a question's candidates."""


class _Round(NamedTuple):
    """One round of the question at `position`: its candidates' `places`, and their request."""

    position: int
    number: int
    places: list[int]
    request: ScoreRequest


class _Text(NamedTuple):
    """A reply to the question at `position`, and the `places` of the candidates that give it."""

    position: int
    text: str
    places: list[int]


def score_candidates(
    questions: Mapping[int, Question],
    texts: Mapping[int, Sequence[str]],
    scorers: Sequence[Agent],
    prompts: Prompts,
    calls: Calls,
) -> dict[int, Scores]:
    """The scores of `texts`, which are each question's candidates as prose.

    Each round is scored after the history that it shares. Where a scorer fails, the score is None
    and `calls` says why.
    """
    scores: dict[int, Scores] = {
        position: {scorer.name: [None] * len(texts[position]) for scorer in scorers}
        for position in questions
    }
    if not scorers:
        return scores
    rounds = [
        round
        for position, question in questions.items()
        for round in _rounds(position, question, texts[position], prompts)
    ]
    positions = [round.position for round in rounds]
    labels = [{"round": round.number} for round in rounds]
    agents = [StoredAgent(scorer, calls, positions, "score", labels) for scorer in scorers]
    found = together(agents, lambda agent: agent.score([round.request for round in rounds]))
    for agent, results in zip(agents, found, strict=True):
        for i, round in enumerate(rounds):
            for place, result in zip(round.places, results[i], strict=True):
                if isinstance(result, Failure):
                    agent.fail(i, "could not score", result)
                else:
                    scores[round.position][agent.name][place] = result
    return scores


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
    if not (verifiers or reward_models):
        return dict(questions)
    texts = [text for at in questions for text in _distinct_texts(at, questions[at], heard[at])]
    positions = [text.position for text in texts]
    agents = [StoredAgent(agent, calls, positions, "verdict") for agent in verifiers]
    agents += [StoredAgent(agent, calls, positions, "reward") for agent in reward_models]

    def request(kind: str, question: Question, reply: str) -> Request:
        if kind == "verdict":
            chat = prompts.verdict_chat(question, reply)
        else:
            chat = [*prompts.opening(question), {"role": "assistant", "content": reply}]
        return Request(chat, images=question.images)

    def rate(agent: StoredAgent) -> list[Rating | Failure]:
        return agent.rate([request(agent.kind, questions[at], text) for at, text, _ in texts])

    candidates = {position: list(question.candidates) for position, question in questions.items()}
    for agent, ratings in zip(agents, together(agents, rate), strict=True):
        for i, (text, rating) in enumerate(zip(texts, ratings, strict=True)):
            if isinstance(rating, Failure):
                agent.fail(i, f"gave no {agent.kind}", rating)
                continue
            for place in text.places:
                candidate = candidates[text.position][place]
                scores = {**candidate.scores, f"{agent.name} {agent.kind}": rating.value}
                candidates[text.position][place] = replace(candidate, scores=scores)
    return {at: replace(questions[at], candidates=tuple(candidates[at])) for at in questions}


def stored_scores(
    journal: Journal,
    index: int,
    graph: ClaimGraph,
    scorers: Sequence[str],
    models: Mapping[str, Identity] | None = None,
) -> tuple[Scores, int]:
    """The scores that a run took, and how many more it took on texts that now read otherwise.

    Scores that an agent gave under another identity than it has in `models` are passed over.
    """
    revisions = {name: identity.revision for name, identity in (models or {}).items()}
    entries = [
        entry
        for entry in (journal.entries(index, "score") if scorers else [])
        if not revisions or entry.get("revision") in (None, revisions.get(entry["agent"]))
    ]
    stored = {(e["agent"], e["round"], e["text"]): e["result"] for e in entries}
    scored = {(scorer, round) for scorer, round, _ in stored}
    scores: Scores = {scorer: [] for scorer in scorers}
    stale = 0
    for reading in graph.readings:
        for scorer in scorers:
            result = stored.get((scorer, reading.round, digest(reading.text)))
            usable = result is not None and "failure" not in result
            scores[scorer].append(TokenScores.from_json(result) if result and usable else None)
            if result is None and reading.text.strip() and (scorer, reading.round) in scored:
                stale += 1
    return scores, stale


def _rounds(
    position: int, question: Question, texts: Sequence[str], prompts: Prompts
) -> Iterator[_Round]:
    places: dict[int, list[int]] = {}
    for place, (candidate, text) in enumerate(zip(question.candidates, texts, strict=True)):
        if text.strip():
            places.setdefault(candidate.round, []).append(place)
    earlier: list[list[str]] = []
    for number in sorted(places):
        said = [texts[place] for place in places[number]]
        request = ScoreRequest(prompts.history(question, earlier), said, question.images)
        yield _Round(position, number, places[number], request)
        earlier.append(said)


def _distinct_texts(position: int, question: Question, heard: Sequence[int] | None) -> list[_Text]:
    places: dict[str, list[int]] = {}
    for place in range(len(question.candidates)) if heard is None else heard:
        places.setdefault(clean_text(question.candidates[place].text), []).append(place)
    return [_Text(position, text, places[text]) for text in places if text.strip()]
