"""What the judges say about each candidate and claim of a question.

There are three kinds of judge: an agent, by how far its own reasoning agrees; a scorer, by the
likelihood of the text; and a given score, such as a reward model's or a verdict. The claim graph
holds the first kind. The others are columns, in which higher is better and NaN is no view.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Annotated

import numpy as np
from jaxtyping import Float
from pydantic import BeforeValidator, PlainSerializer

from credax.claims.graph import Candidate, Claim, ClaimGraph, Reading
from credax.lm import TokenScores

AGENT, SCORER, SCORE = "agent", "scorer", "score"

Column = Float[np.ndarray, " items"]

Row = Annotated[
    tuple[float, ...],
    BeforeValidator(lambda row: row.split() if isinstance(row, str) else row),
    PlainSerializer(lambda row: " ".join(map(str, row))),
]
"""Numbers that a file holds as one string, which keeps it short to read."""

_KNOTS = 33
# Ranks spread evenly from -√3 to √3 have a standard deviation of 1.
_RANK_RANGE = 12**0.5


def judge_key(kind: str, name: str) -> str:
    """A judge's name in a calibration. The bare kind stands for judges that were never seen."""
    return f"{kind}:{name}"


def kind_of(judge: str) -> str:
    return judge.partition(":")[0]


@dataclass(frozen=True)
class Scale:
    """Some of a judge's scores in rising order, and the standardised rank of each."""

    scores: Row
    ranks: Row

    def __post_init__(self) -> None:
        if not 0 < len(self.scores) == len(self.ranks) or (np.diff(self.scores) <= 0).any():
            raise ValueError("the scores must rise, and each needs a rank")

    @classmethod
    def of(cls, scores: Sequence[float] | Column) -> "Scale":
        ordered = np.sort(scores)
        knots = np.unique(np.quantile(ordered, np.linspace(0, 1, _KNOTS), method="nearest"))
        # Equal scores, such as verdicts, share the middle of their ranks.
        middle = (ordered.searchsorted(knots, "left") + ordered.searchsorted(knots, "right")) / 2
        ranks = (middle / len(ordered) - 0.5) * _RANK_RANGE
        return cls(tuple(knots.tolist()), tuple(ranks.round(4).tolist()))

    def standardise(self, scores: Column) -> Column:
        ranks = np.interp(scores, self.scores, self.ranks)
        return np.where(np.isnan(scores), np.nan, ranks)


def scored(
    graph: ClaimGraph,
    token_scores: Mapping[str, Sequence[TokenScores | None]],
    replies: Sequence[Candidate],
    per: str,
) -> tuple[dict[str, Column], dict[str, Column]]:
    """By judge, the scores of the candidates and of the claims. `replies` carry the given ones."""
    candidates, claims = given_scores(replies), _step_scores(graph, replies)
    for name, scores in token_scores.items():
        if any(each is not None for each in scores):
            key = judge_key(SCORER, name)
            candidates[key], claims[key] = _likelihoods(graph, scores, per)
    return candidates, claims


def agreement(
    graph: ClaimGraph, counted: Sequence[bool]
) -> tuple[int, list[list[tuple[int, float]]]]:
    """How many agents judge; and their views of the candidates and of the claims, by position.

    A copy is no judge, and an agent judges an item only if someone else is among its authors.
    """
    readings = list(compress(graph.readings, counted))
    judges = {reading.agent for reading in readings}
    sole_author: dict[int, str | None] = {}
    for reading in readings:
        for claim, _, _ in reading.mentions:
            is_sole = sole_author.get(claim, reading.agent) == reading.agent
            sole_author[claim] = reading.agent if is_sole else None

    def views(items: Sequence[Reading | Claim], authors: Mapping[int, str | None]) -> list:
        return [
            (at, score)
            for at, item in enumerate(items)
            for agent, score in item.agreement.items()
            if agent in judges and agent != authors.get(at)
        ]

    return len(judges), [views(graph.readings, {}), views(graph.claims, sole_author)]


def given_scores(candidates: Sequence[Candidate]) -> dict[str, Column]:
    """The scores that candidates carry. A scorer of steps rates a reply by its weakest step."""
    columns: dict[str, Column] = {}
    for index, candidate in enumerate(candidates):
        if not (candidate.scores or candidate.step_scores):
            continue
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
        for name, scores in candidate.step_scores.items():
            spans = _step_spans(reading, candidate.steps)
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
