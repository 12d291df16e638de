"""Where a fit starts, how far its labels may move each number, and the doubt that they leave."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from credax.selection.calibration.parameters import UNSEEN_DOUBT, Calibration
from credax.selection.calibration.parts import Doubt, Sigmoid, Standard
from credax.selection.encoding import Evidence, Layout, places
from credax.selection.evidence.judges import SCORER, Column, kind_of
from credax.selection.evidence.traits import PANEL_TRAITS
from credax.selection.intervals import Numbers, as_vector

# The prior standard deviation of the numbers that are fitted, by the start of their name. More
# lets a few labels mislead; less wastes many.
_LEEWAY = {
    **UNSEEN_DOUBT,
    # What is the same throughout a panel cannot be told from its bias.
    **{f"candidate.weights.{name}": 0.0 for name in PANEL_TRAITS},
    "candidate.weights.": 0.25,
    "candidate.slopes.": 0.2,
    "claim.": 0.5,
    "habits.vote ": 0.3,
    "habits.": 0.25,
    "strengths.": 0.1,
    "repeat": 0.15,
    "beta": 0.5,
    "temperature": 0.1,
}
# How far one judge's say may lie from that of the others of its kind.
_JUDGE_DOUBT = 0.25
# Labels remove only this share of the doubt that they would if the model were exact. At 1, the
# bounds of fitted panels are too narrow to hold.
_LABELS_WORTH = 0.5
# A fit's time grows with the cube of its numbers, and its file with the square of the doubted ones.
# So it keeps the votes and the doubts of which the labels tell most.
_MOST_VOTES, _MOST_DOUBTED = 500, 150

Matrix = Float[np.ndarray, "names names"]


class Prior(NamedTuple):
    """A Gaussian on the numbers with these `names`, which lie at `places`. The others stay."""

    names: Sequence[str]
    places: Int[np.ndarray, " names"]
    centre: Float[np.ndarray, " names"]
    precision: Matrix

    @classmethod
    def of(cls, centre: Calibration, names: Sequence[str], covariance: Matrix) -> "Prior":
        at = places(centre, names)
        return cls(names, at, np.asarray(as_vector(centre))[at], np.linalg.inv(covariance))

    def penalty(self, numbers: Numbers) -> tuple[Any, Any]:
        """Minus the log of the density, but for a constant; and its slope in each named number."""
        moved = numbers[self.places] - self.centre
        slope = moved @ self.precision
        return moved @ slope / 2, slope


def with_names(start: Calibration, questions: Sequence[Evidence], named: bool) -> Calibration:
    """`start` with a slope for each scorer and, if `named`, numbers for agents and classes."""
    start = replace(
        start,
        candidate=_with_judges(start.candidate, [question.scores[0] for question in questions]),
        claim=_with_judges(start.claim, [question.scores[1] for question in questions]),
    )
    if not named:
        return start
    surveyed = start.survey.habits if start.survey else ()
    habits = {f"class {name}": 0.0 for each in surveyed for name in each.classes} | start.habits
    terms = Layout(questions, replace(start, habits=habits)).terms
    _, name, value = terms.columns()
    say = dict(zip(terms.names, np.bincount(name, value**2, len(terms.names)), strict=True))

    def new(group: str, kind: str = "") -> list[str]:
        names = sorted((-say[name], name) for name in say if name.startswith(group + kind))
        return [name.removeprefix(group) for _, name in names]

    return replace(
        start,
        reliability=dict.fromkeys(new("reliability."), 0.0) | start.reliability,
        habits=dict.fromkeys(new("habits.", "vote ")[:_MOST_VOTES], 0.0) | habits,
    )


def _with_judges(sigmoid: Sigmoid, questions: Sequence[Mapping[str, Column]]) -> Sigmoid:
    seen: dict[str, list[float]] = defaultdict(list)
    for columns in questions:
        for judge, column in columns.items():
            if judge not in sigmoid.slopes and np.isfinite(column).any():
                seen[judge] += column[np.isfinite(column)].tolist()

    standards = list(sigmoid.standards)
    for judge, scores in seen.items():
        if kind_of(judge) == SCORER:
            mean, scale = float(np.mean(scores)), max(float(np.std(scores)), 0.01)
            standards.append(Standard(judge, round(mean, 4), round(scale, 4)))
        else:
            # A given score is standardised by its rank, which the survey knows.
            standards.append(Standard(judge, None, 1.0))
    slopes = {judge: sigmoid.slopes[kind_of(judge)] for judge in seen} | sigmoid.slopes
    return replace(sigmoid, slopes=slopes, standards=tuple(sorted(standards)))


def prior_for(calibration: Calibration, start: Calibration) -> Prior:
    """The prior on the numbers of `calibration` that labels may move, about those of `start`."""
    known = dict(zip(start.names(), jax.tree.leaves(start), strict=True))
    # A judge that is new starts as its kind does, and any other new number at 0.
    centre = [
        known.get(name, known.get(kind_of(name), 0.0) if ".slopes." in name else 0.0)
        for name in calibration.names()
    ]
    doubted = [name for name in start.doubt.names if name in calibration.names()]
    names = [name for name in calibration.names() if name in doubted or _deviation(name)]
    covariance = np.diag([_deviation(name) ** 2 for name in names])
    given, at = ([each.index(name) for name in doubted] for each in (start.doubt.names, names))
    covariance[np.ix_(at, at)] = start.doubt.matrix[np.ix_(given, given)]

    # A new judge's slope is that of its kind, plus an offset of its own. Slopes are averaged over
    # a kind, so one judge among many needs a larger offset for the same say.
    mixing = np.eye(len(names))
    judges = [
        name for name in names if name.partition(".")[2].startswith("slopes.") and ":" in name
    ]
    for judge in set(judges) - set(doubted):
        own, peers = names.index(judge), sum(kind_of(other) == kind_of(judge) for other in judges)
        covariance[own, own] = (peers * _JUDGE_DOUBT) ** 2
        mixing[own, names.index(kind_of(judge))] = 1
    return Prior.of(
        calibration.with_leaves(np.array(centre)), names, mixing @ covariance @ mixing.T
    )


def prior_on_beta(start: Calibration) -> Prior:
    """The prior under which only β and its temperature move."""
    names = ["beta", "temperature"]
    return Prior.of(start, names, np.diag([_deviation(name) ** 2 for name in names]))


def _deviation(name: str) -> float:
    return next((value for start, value in _LEEWAY.items() if name.startswith(start)), 0.0)


def doubt_left(start: Calibration, prior: Prior, information: Matrix) -> Doubt:
    """The doubt about the panel, its agents, judges and classes, once the labels have been seen."""
    told = dict(zip(prior.names, information.diagonal(), strict=True))
    own = [name for name in prior.names if name.startswith(tuple(UNSEEN_DOUBT))]
    kept = {*sorted(own, key=lambda name: -told[name])[:_MOST_DOUBTED], *start.doubt.names}
    kept |= {name for name in prior.names if name.startswith("candidate.slopes.") and ":" in name}
    at = [at for at, name in enumerate(prior.names) if name in kept]
    precision = (prior.precision + _LABELS_WORTH * information)[np.ix_(at, at)]
    return Doubt.of([prior.names[each] for each in at], np.linalg.inv(precision))
