"""Where a fit starts, how far its labels may move each number, and the doubt that they leave."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Float

from credax.selection.calibration.parameters import (
    UNSEEN_AGENT_DOUBT,
    Calibration,
    Doubt,
    Sigmoid,
    Standard,
)
from credax.selection.encoding import Evidence
from credax.selection.evidence.judges import AGENT, SCORER, Judged, kind_of
from credax.selection.evidence.traits import PANEL_TRAITS

# The prior standard deviation of the numbers that are fitted, but add nothing to an interval's
# width, by the start of their name. More lets a few labels mislead; less wastes many.
_LEEWAY = {
    "candidate.weights.": 0.25,
    "candidate.slopes.": 0.2,
    "claim.": 0.5,
    "strengths.": 0.1,
    "repeat": 0.15,
}
# How far one judge's say may lie from that of the others of its kind.
_JUDGE_DOUBT = 0.25
# Labels remove only this share of the doubt that they would if the model were exact. At 1, the
# bounds of fitted panels are too narrow to hold.
_LABELS_WORTH = 0.5


def with_names(prior: Calibration, questions: Sequence[Evidence], agents: bool) -> Calibration:
    """`prior` with a slope for each scorer of the questions and, if asked, each agent's entry."""
    authors = {reading.agent for question in questions for reading in question.graph.readings}
    return replace(
        prior,
        candidate=_with_judges(prior.candidate, [question.candidates for question in questions]),
        claim=_with_judges(prior.claim, [question.claims for question in questions]),
        reliability=dict.fromkeys(sorted(authors) if agents else (), 0.0),
    )


def _with_judges(sigmoid: Sigmoid, questions: Sequence[Judged]) -> Sigmoid:
    seen: dict[str, list[float]] = defaultdict(list)
    for question in questions:
        for judge, column in question.columns.items():
            if kind_of(judge) != AGENT and np.isfinite(column).any():
                seen[judge] += column[np.isfinite(column)].tolist()

    standards = {standard.judge: standard for standard in sigmoid.standards}
    for judge, scores in seen.items():
        if kind_of(judge) == SCORER:
            mean, scale = float(np.mean(scores)), max(float(np.std(scores)), 0.01)
            standards[judge] = Standard(judge, round(mean, 4), round(scale, 4))
        else:
            # A given score is standardised by its rank, which the survey knows.
            standards[judge] = Standard(judge, None, 1.0)
    return replace(
        sigmoid,
        slopes={judge: sigmoid.slopes[kind_of(judge)] for judge in sorted(standards)},
        standards=tuple(standards[judge] for judge in sorted(standards)),
    )


def leeway(start: Calibration) -> Doubt:
    """The prior covariance of all the numbers that a panel's labels may move."""
    assert start.doubt is not None
    given = start.doubt.names
    names = [name for name in start.names() if name in given or _deviation(name)]
    covariance = np.diag([_deviation(name) ** 2 for name in names])
    at = [names.index(name) for name in given]
    covariance[np.ix_(at, at)] = start.doubt.covariance

    # A named judge's slope is that of its kind, plus an offset of its own. Slopes are averaged
    # over a kind, so one judge among many needs a larger offset for the same say.
    mixing = np.eye(len(names))
    for level in ("candidate", "claim"):
        judges = [judge for judge in getattr(start, level).slopes if judge != kind_of(judge)]
        for judge in judges:
            own = names.index(f"{level}.slopes.{judge}")
            peers = sum(kind_of(other) == kind_of(judge) for other in judges)
            covariance[own, own] = (peers * _JUDGE_DOUBT) ** 2
            mixing[own, names.index(f"{level}.slopes.{kind_of(judge)}")] = 1
    return _as_doubt(names, mixing @ covariance @ mixing.T)


def _deviation(name: str) -> float:
    if name.startswith("reliability."):
        return UNSEEN_AGENT_DOUBT
    # What is the same throughout a panel cannot be told from its bias.
    if name.removeprefix("candidate.weights.") in PANEL_TRAITS:
        return 0.0
    return next((value for start, value in _LEEWAY.items() if name.startswith(start)), 0.0)


def doubt_left(
    start: Calibration, prior: Doubt, information: Float[np.ndarray, "free free"]
) -> Doubt:
    """The doubt about the panel, its agents and its judges, once the labels have been seen."""
    assert start.doubt is not None
    names = [
        name
        for name in prior.names
        if name in start.doubt.names
        or name.startswith("reliability.")
        or (name.startswith("candidate.slopes.") and ":" in name)
    ]
    at = [prior.names.index(name) for name in names]
    precision = np.linalg.inv(prior.covariance) + _LABELS_WORTH * information
    return _as_doubt(names, np.linalg.inv(precision[np.ix_(at, at)]).round(6))


def _as_doubt(names: Sequence[str], covariance: np.ndarray) -> Doubt:
    symmetric = np.tril(covariance) + np.tril(covariance, -1).T
    return Doubt(tuple(names), tuple(map(tuple, symmetric.tolist())))
