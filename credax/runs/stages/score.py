"""Teacher-forced scores for every candidate, each round after the history that it shares."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from credax.claims.graph import ClaimGraph
from credax.inputs import Question
from credax.lm import Agent, Failure, ScoreRequest, TokenScores
from credax.runs.stages.prompts import Prompts
from credax.runs.stages.together import together
from credax.runs.store.calls import Calls
from credax.runs.store.journal import Journal
from credax.runs.store.jsonl import digest
from credax.runs.store.schema import Identity
from credax.runs.store.stored_agent import StoredAgent

Scores = dict[str, list[TokenScores | None]]
"""By scorer, one item for each of a graph's readings."""


def score_candidates(
    questions: Mapping[int, Question],
    graphs: Mapping[int, ClaimGraph],
    scorers: Sequence[Agent],
    prompts: Prompts,
    calls: Calls,
) -> dict[int, Scores]:
    """The scores of each graph. Where a scorer fails, the score is None and `calls` says why."""
    rounds = [
        (index, *round)
        for index, graph in graphs.items()
        for round in (_rounds(questions[index], graph, prompts) if scorers else ())
    ]
    scores: dict[int, Scores] = {
        index: {scorer.name: [None] * len(graph.readings) for scorer in scorers}
        for index, graph in graphs.items()
    }
    indexes = [index for index, *_ in rounds]
    labels = [{"round": round} for _, round, *_ in rounds]
    requests = [request for *_, request in rounds]
    jobs = [
        (scorer, partial(StoredAgent(scorer, calls, indexes, "score", labels).score, requests))
        for scorer in scorers
    ]
    for scorer, results in zip(scorers, together(jobs, calls), strict=True):
        for (index, _, places, _), scored in zip(rounds, results, strict=True):
            for place, result in zip(places, scored, strict=True):
                if isinstance(result, Failure):
                    reason = f"{scorer.name} could not score: {result.reason}"
                    calls.fail(index, replace(result, reason=reason))
                else:
                    scores[index][scorer.name][place] = result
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
    question: Question, graph: ClaimGraph, prompts: Prompts
) -> Iterator[tuple[int, list[int], ScoreRequest]]:
    """Each round's number, the places of its readings in the graph, and the request for them."""
    places: dict[int, list[int]] = {}
    for place, reading in enumerate(graph.readings):
        if reading.text.strip():
            places.setdefault(reading.round, []).append(place)
    earlier: list[list[str]] = []
    for round in sorted(places):
        texts = [graph.readings[place].text for place in places[round]]
        history = prompts.history(question, earlier)
        yield round, places[round], ScoreRequest(history, texts, question.images)
        earlier.append(texts)
