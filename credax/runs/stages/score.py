"""Teacher-forced scores for every candidate, each round after the history that it shares."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from credax.claims.graph import ClaimGraph
from credax.inputs import Question
from credax.lm import Agent, Failure, ScoreRequest, TokenScores
from credax.lm.agent import Scored
from credax.runs.stages.prompts import Prompts
from credax.runs.stages.together import together
from credax.runs.store.calls import Calls
from credax.runs.store.journal import Journal
from credax.runs.store.jsonl import digest
from credax.runs.store.schema import Identity
from credax.runs.store.stored_agent import StoredAgent

Scores = dict[str, list[TokenScores | None]]
"""By scorer, one item for each of a question's candidates."""


class _Round(NamedTuple):
    """One round of the question at `position`: its candidates' `places`, and their request."""

    position: int
    number: int
    places: list[int]
    request: ScoreRequest


def score_candidates(
    questions: Mapping[int, Question],
    texts: Mapping[int, Sequence[str]],
    scorers: Sequence[Agent],
    prompts: Prompts,
    calls: Calls,
) -> dict[int, Scores]:
    """The scores of `texts`, which are each question's candidates as prose.

    Where a scorer fails, the score is None and `calls` says why.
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
    jobs = [(scorer, partial(_score, scorer, rounds, calls)) for scorer in scorers]
    for scorer, results in zip(scorers, together(jobs, calls), strict=True):
        for round, scored in zip(rounds, results, strict=True):
            for place, result in zip(round.places, scored, strict=True):
                if isinstance(result, Failure):
                    reason = f"{scorer.name} could not score: {result.reason}"
                    calls.fail(round.position, replace(result, reason=reason))
                else:
                    scores[round.position][scorer.name][place] = result
    return scores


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


def _score(scorer: Agent, rounds: Sequence[_Round], calls: Calls) -> list[Scored]:
    positions = [round.position for round in rounds]
    labels = [{"round": round.number} for round in rounds]
    stored = StoredAgent(scorer, calls, positions, "score", labels)
    return stored.score([round.request for round in rounds])
