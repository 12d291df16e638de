"""How often the picks and the agents are right on a whole run, from any number of random labels.

The bounds predict each answer's grade, and the labels measure how far off those predictions are
on average. So labels go further than in a plain count, and none are needed for a first figure.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from credax.inputs import Question
from credax.plumbing import statistics
from credax.runs.evaluation.polls import last_round
from credax.runs.evaluation.result import Estimate, Estimates, Threshold
from credax.runs.review.sample import Sample
from credax.selection import Calibration, Decision
from credax.selection.calibration.risk import acceptable_at

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
NO_GROUP = "(no group)"


class Prediction(NamedTuple):
    """The bounds on one answer to the question `id`, and its grade, or NaN without a gold."""

    id: str
    lower: float
    upper: float
    grade: float


class Predictions(NamedTuple):
    """A question's pick and each agent's answer. Thresholds up to `acceptable_at` accept it."""

    pick: Prediction
    agents: dict[str, Prediction]
    accepted: bool
    acceptable_at: float


def predictions(
    question: Question,
    decision: Decision,
    answers: Sequence[str | None],
    grades: Sequence[bool] | None,
) -> Predictions:
    """What the bounds say of a question whose replies give `answers`, and earn `grades`."""
    bounds = {each.answer: (each.lower or 0.0, each.upper or 1.0) for each in decision.answers}
    # An answer that was not heard has at most the chance that the others leave.
    unheard = 0.0, max(1 - sum(lower for lower, _ in bounds.values()), 0.0)
    samples = defaultdict(list)
    for at in last_round(question.candidates):
        answer = answers[at]
        lower, upper = (0.0, 0.0) if answer is None else bounds.get(answer, unheard)
        samples[question.candidates[at].agent].append(
            (lower, upper, grades[at] if grades else math.nan)
        )
    agents = {
        agent: Prediction(
            question.id, *(sum(column) / len(own) for column in zip(*own, strict=True))
        )
        for agent, own in samples.items()
    }
    grade = math.nan if grades is None else question.is_right(decision.answer)
    pick = Prediction(question.id, decision.lower, decision.upper, grade)
    return Predictions(pick, agents, not decision.review, acceptable_at(decision))


def estimate_all(
    questions: Sequence[Predictions], sample: Sample, seen: set[str], calibration: Calibration
) -> Estimates:
    """The estimates of a run. The questions that its calibration has `seen` check nothing."""
    estimator = _Estimator(sample, seen)
    agents, groups = defaultdict(list), defaultdict(list)
    for question in questions:
        groups[sample.groups[question.pick.id] or NO_GROUP].append(question)
        for agent, prediction in question.agents.items():
            agents[agent].append(prediction)
    named = {} if set(groups) == {NO_GROUP} else dict(sorted(groups.items()))
    return Estimates(
        checked=len(sample.checked - seen),
        covered=sample.check.covered,
        other_labels=sum(
            bool(gold) and id not in sample.checked for id, gold in sample.labels.items()
        ),
        copies=tuple(calibration.copies),
        picks=estimator.of(question.pick for question in questions),
        accepted=estimator.of((q.pick for q in questions if q.accepted), unlabelled=True),
        agents={agent: estimator.of(own) for agent, own in agents.items()},
        groups={name: estimator.of(q.pick for q in own) for name, own in named.items()},
        thresholds=tuple(
            estimator.at_threshold(threshold, name, own)
            for name, own in [(None, questions), *named.items()]
            for threshold in THRESHOLDS
        ),
    )


class _Estimator:
    def __init__(self, sample: Sample, seen: set[str]) -> None:
        self._labelled = {id for id, gold in sample.labels.items() if gold}
        self._checked = set(sample.check.ids) - seen
        self._added_later = set(list(sample.groups)[sample.check.covered :])

    def at_threshold(
        self, threshold: float, group: str | None, questions: Sequence[Predictions]
    ) -> Threshold:
        accepted = [each.pick for each in questions if each.acceptable_at >= threshold]
        estimate = self.of(accepted, unlabelled=True)
        unlabelled = sum(each.pick.id not in self._labelled for each in questions)
        return Threshold(threshold, group, estimate.questions / max(unlabelled, 1), estimate)

    def of(self, predictions: Iterable[Prediction], unlabelled: bool = False) -> Estimate:
        """The accuracy of some answers, or of those among them whose question is `unlabelled`."""
        answers = list(predictions)
        checked = [each for each in answers if each.id in self._checked]
        apart = unlabelled and any(each.id in self._labelled for each in checked)
        if unlabelled:
            answers = [each for each in answers if each.id not in self._labelled]
        graded = sum(not math.isnan(each.grade) for each in checked)
        if not answers:
            return Estimate(math.nan, math.nan, math.nan, questions=0, checked=graded)

        # The check says nothing of the questions that were added after it.
        covered = [each for each in answers if graded and each.id not in self._added_later]
        others = [each for each in answers if not graded or each.id in self._added_later]
        total = np.zeros(3)
        if covered:
            misses = [each.grade - (each.lower + each.upper) / 2 for each in checked]
            centres = [(each.lower + each.upper) / 2 for each in covered]
            total += len(covered) * np.array(statistics.checked_accuracy(centres, misses, apart))
        if others:
            lower, upper = [each.lower for each in others], [each.upper for each in others]
            total += len(others) * np.array(statistics.bounded_accuracy(lower, upper))
        accuracy, low, high = (total / len(answers)).tolist()
        return Estimate(accuracy, low, high, questions=len(answers), checked=graded)
