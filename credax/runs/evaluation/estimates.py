"""How often the picks and the agents are right on a whole run, from any number of random labels.

The bounds predict each answer's grade, and the labels measure how far off those predictions are
on average. So labels go further than in a plain count, and none are needed for a first figure.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from credax.plumbing import statistics
from credax.runs.evaluation.polls import Poll, group_rows
from credax.runs.evaluation.result import Estimate, Estimates, Threshold
from credax.runs.review.sample import Sample
from credax.selection import Calibration, Decision
from credax.selection.calibration.risk import acceptable_at

THRESHOLDS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
# Each fold's fit accepts other picks, and those of a few labels err more than the run's own do.
# So the next surest labels fill the sample up to this size. More are less like the accepted picks.
_FEWEST_FOR_ACCEPTED = 15


class Prediction(NamedTuple):
    """The bounds on one answer to the question `id`, and its grade, or NaN without a gold."""

    id: str
    lower: float
    upper: float
    grade: float


def estimate_all(
    polls: Sequence[Poll], sample: Sample, seen: set[str], calibration: Calibration
) -> Estimates:
    """The estimates of a run. The questions that its calibration has `seen` check nothing."""
    estimator = _Estimator(sample, seen)
    agents = defaultdict(list)
    for poll in polls:
        for agent, prediction in of_agents(poll).items():
            agents[agent].append(prediction)
    groups = {name: [polls[row] for row in rows] for name, rows in group_rows(polls).items()}
    return Estimates(
        checked=len(sample.checked - seen),
        covered=sample.check.covered,
        other_labels=len(sample.labelled - sample.checked),
        copies=calibration.copies,
        picks=estimator.of([of_pick(poll) for poll in polls]),
        accepted=estimator.of_accepted(polls, lambda decision: not decision.review),
        agents={agent: estimator.of(own) for agent, own in agents.items()},
        groups={name: estimator.of(list(map(of_pick, own))) for name, own in groups.items()},
        thresholds=tuple(
            estimator.at_threshold(threshold, name, own)
            for name, own in [(None, polls), *groups.items()]
            for threshold in THRESHOLDS
        ),
    )


def of_pick(poll: Poll) -> Prediction:
    """What the bounds say of the pick."""
    decision = poll.decision
    grade = decision.answer in poll.right if poll.graded else math.nan
    return Prediction(decision.id, decision.lower, decision.upper, grade)


def of_agents(poll: Poll) -> dict[str, Prediction]:
    """What they say of each agent's answer, as a mean over its samples."""
    bounds = {
        a.answer: (a.lower or 0, 1 if a.upper is None else a.upper) for a in poll.decision.answers
    }
    # An answer that was not heard has at most the chance that the others leave.
    unheard = 0, max(1 - sum(lower for lower, _ in bounds.values()), 0)
    samples = defaultdict(list)
    for reply in poll.replies:
        lower, upper = (0, 0) if reply.answer is None else bounds.get(reply.answer, unheard)
        samples[reply.agent].append((lower, upper, reply.is_right if poll.graded else math.nan))
    return {
        agent: Prediction(poll.decision.id, *map(fmean, zip(*own, strict=True)))
        for agent, own in samples.items()
    }


class _Estimator:
    def __init__(self, sample: Sample, seen: set[str]) -> None:
        self._labelled = sample.labelled
        self._checked = set(sample.check.ids) - seen
        self._added_later = set(list(sample.groups)[sample.check.covered :])

    def at_threshold(self, threshold: float, group: str | None, polls: Sequence[Poll]) -> Threshold:
        estimate = self.of_accepted(polls, lambda decision: acceptable_at(decision) >= threshold)
        unlabelled = sum(poll.decision.id not in self._labelled for poll in polls)
        return Threshold(threshold, group, estimate.questions / max(unlabelled, 1), estimate)

    def of_accepted(self, polls: Sequence[Poll], accepts: Callable[[Decision], bool]) -> Estimate:
        """The accuracy of the picks that a rule `accepts`, on the questions without a label."""
        accepted = [of_pick(poll) for poll in polls if accepts(poll.decision)]
        checked = [each for each in accepted if each.id in self._checked]
        held_out = self._checked & self._labelled
        spare = [
            poll
            for poll in polls
            if poll.decision.id in held_out and poll.decision.answer and not accepts(poll.decision)
        ]
        spare.sort(key=lambda poll: -poll.decision.confidence)
        filled = [*checked, *map(of_pick, spare[: max(_FEWEST_FOR_ACCEPTED - len(checked), 0)])]
        unlabelled = [each for each in accepted if each.id not in self._labelled]
        apart = any(each.id in held_out for each in filled)
        estimate = self._estimate(unlabelled, filled, apart)
        # Labels on other picks never promise more than those on accepted ones do.
        unfilled = self._estimate(unlabelled, checked, apart)
        return estimate._replace(low=min(estimate.low, unfilled.low))

    def of(self, answers: Sequence[Prediction]) -> Estimate:
        """The accuracy of some answers, labelled or not."""
        return self._estimate(answers, [each for each in answers if each.id in self._checked])

    def _estimate(
        self, answers: Sequence[Prediction], checked: Sequence[Prediction], apart: bool = False
    ) -> Estimate:
        """The accuracy of `answers`, from a `checked` sample that is among them or `apart`."""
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
