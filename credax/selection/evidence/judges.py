"""What the judges say about each candidate and claim of a question.

There are three kinds of judge: an agent, by how far its own reasoning agrees; a scorer, by the
likelihood of the text; and a given score, such as a reward model's or a verdict. Each is a named
column of numbers, in which higher is better and NaN is no view.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from credax.claims.graph import Candidate, ClaimGraph, Reading
from credax.lm import TokenScores

AGENT, SCORER, SCORE = "agent", "scorer", "score"

Column = Float[np.ndarray, " items"]


def judge_key(kind: str, name: str) -> str:
    """A judge's name in a calibration. The bare kind stands for judges that were never seen."""
    return f"{kind}:{name}"


def kind_of(judge: str) -> str:
    return judge.partition(":")[0]


@dataclass(frozen=True, eq=False)
class Judged:
    """The judges' raw scores of some items, and the features of the same items."""

    columns: Mapping[str, Column]
    features: tuple[Mapping[str, float], ...]

    @property
    def has_spread(self) -> bool:
        """Whether some item has two judges."""
        views = np.sum([np.isfinite(column) for column in self.columns.values()], axis=0)
        return bool(np.any(views > 1))


def judge(
    graph: ClaimGraph,
    token_scores: Mapping[str, Sequence[TokenScores | None]],
    replies: Sequence[Candidate],
    per: str,
    together: bool,
) -> tuple[Judged, Judged]:
    """The candidates and the claims of `graph`, as its judges see them.

    `replies` carry the given scores. Unless all kinds are heard `together`, the scorers replace
    the agents and given scores are left out, which is how a calibration of version 1 decides.
    """
    candidates, claims = _agreement(graph)
    candidate_features = _with_mean_agreement([r.features for r in graph.readings], candidates)
    claim_features = _with_mean_agreement([claim.features for claim in graph.claims], claims)

    scorers = {
        name: each for name, each in token_scores.items() if any(s is not None for s in each)
    }
    if scorers and not together:
        candidates, claims = {}, {}
    for name, scores in scorers.items():
        key = judge_key(SCORER, name)
        candidates[key], claims[key] = _likelihoods(graph, scores, per)
    if together:
        candidates |= given_scores(replies)
        claims |= _step_scores(graph, replies)
    return Judged(candidates, candidate_features), Judged(claims, claim_features)


def given_scores(candidates: Sequence[Candidate]) -> dict[str, Column]:
    """The scores that candidates carry. A scorer of steps rates a reply by its weakest step."""
    columns: dict[str, Column] = {}
    for index, candidate in enumerate(candidates):
        scores = {judge_key(SCORE, name): value for name, value in candidate.scores.items()}
        for name, values in rated_steps(candidate).items():
            scores[f"{name}, the weakest"] = min(values)
        for key, value in scores.items():
            columns.setdefault(key, np.full(len(candidates), np.nan))[index] = value
    return columns


def rated_steps(candidate: Candidate) -> dict[str, list[float]]:
    """By judge, the scores of a candidate's steps, without the gaps."""
    rated = {
        _step_judge(name): [value for value in values if value is not None]
        for name, values in candidate.step_scores.items()
    }
    return {key: values for key, values in rated.items() if values}


def _step_judge(name: str) -> str:
    return judge_key(SCORE, f"{name} on steps")


def _agreement(graph: ClaimGraph) -> tuple[dict[str, Column], dict[str, Column]]:
    """An agent judges an item only if someone else is among its authors."""
    claim_authors: list[set[str]] = [set() for _ in graph.claims]
    for reading in graph.readings:
        for mention in reading.mentions:
            claim_authors[mention.claim].add(reading.agent)

    candidates, claims = {}, {}
    for agent in dict.fromkeys(reading.agent for reading in graph.readings):
        on_readings = [
            np.nan if reading.agent == agent else reading.agreement.get(agent, np.nan)
            for reading in graph.readings
        ]
        on_claims = [
            np.nan if authors == {agent} else claim.agreement.get(agent, np.nan)
            for claim, authors in zip(graph.claims, claim_authors, strict=True)
        ]
        candidates[judge_key(AGENT, agent)] = np.array(on_readings, float)
        claims[judge_key(AGENT, agent)] = np.array(on_claims, float)
    return candidates, claims


def _with_mean_agreement(
    features: Sequence[Mapping[str, float]], agreement: Mapping[str, Column]
) -> tuple[Mapping[str, float], ...]:
    """Add the agents' mean view, from -1 to 1, for a calibration that hears only the extremes."""
    views = 2 * np.array(list(agreement.values())).reshape(len(agreement), len(features)) - 1
    means = np.nansum(views, axis=0) / np.maximum(np.isfinite(views).sum(axis=0), 1)
    return tuple(
        {**own, "agreement": mean} for own, mean in zip(features, means.tolist(), strict=True)
    )


def _likelihoods(
    graph: ClaimGraph, scores: Sequence[TokenScores | None], per: str
) -> tuple[Column, Column]:
    """One scorer's mean log-probabilities, of the candidates and of the claims."""
    candidates = np.full(len(graph.readings), np.nan)
    views: list[list[float]] = [[] for _ in graph.claims]
    for index, (reading, tokens) in enumerate(zip(graph.readings, scores, strict=True)):
        if tokens is None:
            continue
        candidates[index] = tokens.mean(per=per)
        for claim, start, end in reading.mentions:
            mean = tokens.mean(start, end, per=per)
            if np.isfinite(mean):
                views[claim].append(mean)
    return np.where(np.isfinite(candidates), candidates, np.nan), _means(views)


def _step_scores(graph: ClaimGraph, candidates: Sequence[Candidate]) -> dict[str, Column]:
    """A claim gets the score of the step that makes it, or of the weakest if it spans several."""
    views: dict[str, list[list[float]]] = {}
    for reading, candidate in zip(graph.readings, candidates, strict=False):
        spans = _step_spans(reading, candidate.steps)
        for name, scores in candidate.step_scores.items():
            by_claim = views.setdefault(_step_judge(name), [[] for _ in graph.claims])
            for claim, start, end in reading.mentions:
                within = [
                    score
                    for score, (first, last) in zip(scores, spans, strict=False)
                    if score is not None and first < end and start < last
                ]
                if within:
                    by_claim[claim].append(min(within))
    return {key: _means(by_claim) for key, by_claim in views.items()}


def _step_spans(reading: Reading, steps: Sequence[str]) -> list[tuple[int, int]]:
    """Where each step stands in the reply. One that is not there gets an empty span."""
    spans, position = [], 0
    for step in map(str.strip, steps):
        start = reading.text.find(step, position)
        if start < 0:
            spans.append((0, 0))
        else:
            position = start + len(step)
            spans.append((start, position))
    return spans


def _means(views: Sequence[Sequence[float]]) -> Column:
    """A claim that is made several times has the mean of its scores."""
    return np.array([sum(each) / len(each) if each else np.nan for each in views], float)
