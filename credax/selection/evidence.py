"""What the judges say about each candidate and claim of a question, before any calibration."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from credax.claims.graph import ClaimGraph
from credax.lm import TokenScores
from credax.selection.calibration.parameters import AGENT, SCORER, judge_key


@dataclass(frozen=True, eq=False)
class Judged:
    """Raw scores, NaN where a judge has no view, and the features of the same items."""

    judges: tuple[str, ...]
    scores: Float[np.ndarray, "items judges"]
    features: tuple[Mapping[str, float], ...]

    @property
    def has_spread(self) -> bool:
        """Whether some item has two judges, and so an interval rather than a point."""
        return bool((np.isfinite(self.scores).sum(axis=1) > 1).any())


def judge(
    graph: ClaimGraph, scores: Mapping[str, Sequence[TokenScores | None]], per: str
) -> tuple[Judged, Judged]:
    """Candidates and claims as the scorers see them or, with no scorer, the other agents."""
    authors: list[set[str]] = [set() for _ in graph.claims]
    for reading in graph.readings:
        for mention in reading.mentions:
            authors[mention.claim].add(reading.agent)
    agents = list(dict.fromkeys(reading.agent for reading in graph.readings))
    agreement = (
        _agreement([(r.agreement, {r.agent}) for r in graph.readings], agents),
        _agreement(
            [(c.agreement, by) for c, by in zip(graph.claims, authors, strict=True)], agents
        ),
    )
    features = (
        _with_mean_agreement([r.features for r in graph.readings], agreement[0]),
        _with_mean_agreement([c.features for c in graph.claims], agreement[1]),
    )
    scorers = {name: each for name, each in scores.items() if any(s is not None for s in each)}
    if scorers:
        judges = tuple(judge_key(SCORER, name) for name in scorers)
        columns = [_likelihoods(graph, each, per) for each in scorers.values()]
        views = tuple(np.stack(level, axis=1) for level in zip(*columns, strict=True))
    else:
        judges, views = tuple(judge_key(AGENT, name) for name in agents), agreement
    return Judged(judges, views[0], features[0]), Judged(judges, views[1], features[1])


def _agreement(
    items: Sequence[tuple[Mapping[str, float], set[str]]], agents: Sequence[str]
) -> Float[np.ndarray, "items agents"]:
    """An agent judges an item only if someone else is among its authors."""
    rows = [
        [agreement.get(agent, np.nan) if authors != {agent} else np.nan for agent in agents]
        for agreement, authors in items
    ]
    return np.array(rows, float).reshape(len(items), len(agents))


def _with_mean_agreement(
    features: Sequence[Mapping[str, float]], agreement: Float[np.ndarray, "items agents"]
) -> tuple[Mapping[str, float], ...]:
    """An interval sees only the extreme judges, and scorers see no agreement at all."""
    counts = np.maximum(np.isfinite(agreement).sum(axis=1), 1)
    means = (np.nansum(2 * agreement - 1, axis=1) / counts).tolist()
    return tuple({**each, "agreement": mean} for each, mean in zip(features, means, strict=True))


def _likelihoods(
    graph: ClaimGraph, scores: Sequence[TokenScores | None], per: str
) -> tuple[Float[np.ndarray, " candidates"], Float[np.ndarray, " claims"]]:
    """One scorer's mean log-probabilities. A claim made several times has the mean of them."""
    candidates = np.full(len(graph.readings), np.nan)
    spans: list[list[float]] = [[] for _ in graph.claims]
    for index, (reading, tokens) in enumerate(zip(graph.readings, scores, strict=True)):
        if tokens is not None:
            candidates[index] = tokens.mean(per=per)
            for claim, start, end in reading.mentions:
                if np.isfinite(mean := tokens.mean(start, end, per=per)):
                    spans[claim].append(mean)
    claims = np.array([sum(means) / len(means) if means else np.nan for means in spans])
    return np.where(np.isfinite(candidates), candidates, np.nan), claims
