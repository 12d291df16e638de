"""Fit a calibration to a panel's questions, of which any number may be labelled."""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credax.errors import CredaxError, CredaxWarning
from credax.selection.calibration.beta import fit_beta
from credax.selection.calibration.likelihood import Likelihood
from credax.selection.calibration.optimiser import Posterior, Progress
from credax.selection.calibration.parameters import (
    Calibration,
    Provenance,
    Review,
    question_hash,
)
from credax.selection.calibration.prior import doubt_left, leeway, with_names
from credax.selection.calibration.risk import choose_threshold, labels_needed
from credax.selection.case import Case
from credax.selection.deciding import picks
from credax.selection.decision import Decision
from credax.selection.evidence.survey import Ballot, Survey
from credax.selection.network.answer_bounds import AnswerBounds
from credax.selection.network.method import Prepared, prepare
from credax.selection.options import Options

BATCH = 256
MIN_LABELS_FOR_RISK = 40
# So many labels that match no answer point to a wrong column rather than to a weak panel.
_SUSPICIOUS_MISSES = 20


class Example(NamedTuple):
    """A labelled question with its structure compiled.

    `key` is the hash of its text, and `right` tells which of its answers are right.
    """

    key: str
    question: Prepared
    right: tuple[bool, ...]
    ballot: Ballot

    def is_right(self, answer: str | None) -> bool:
        return answer is not None and self.right[self.question.evidence.graph.answers.index(answer)]


def examples(
    cases: Sequence[Case], right: Sequence[Collection[str]], start: Calibration, options: Options
) -> list[Example]:
    """Compile the questions that have an answer to learn from. `right` has their right answers."""
    if options.semantics != "noisy-or":
        raise CredaxError(
            "a fit needs noisy-or semantics; its calibration also serves pairwise runs"
        )
    answered = [pair for pair in zip(cases, right, strict=True) if pair[0].graph.answers]
    prepared = prepare([case for case, _ in answered], options.applied_to(start), options)
    return [
        Example(
            key=question_hash(case.question),
            question=question,
            right=tuple(answer in good for answer in case.graph.answers),
            ballot=case.ballot(),
        )
        for (case, good), question in zip(answered, prepared, strict=True)
    ]


def fit_examples(
    labelled: Sequence[Example],
    start: Calibration,
    options: Options | None = None,
    *,
    unlabelled: Sequence[Ballot] = (),
    risk: float | None = None,
    seed: int = 0,
    named: bool = True,
    beta_only: bool = False,
    description: str = "",
    progress: Progress | None = None,
) -> Calibration:
    """Move `start` towards the labels and, given a `risk`, choose a threshold on half of them.

    The `unlabelled` questions join the survey. With `named` off, the calibration knows no agent
    by name and suits any panel.
    """
    check_request(risk, seed)
    _check_labels(labelled, risk)
    options = options or Options()
    tested, fitted = ([], list(labelled)) if risk is None else _halves(labelled, seed)
    calibration, history = options.applied_to(start), start.fitted_on.history
    keys = frozenset(example.key for example in labelled)
    if beta_only:
        _check_unseen(tested, start)
        keys |= start.fitted_on.questions
    else:
        # A threshold holds only for the bounds that it was tested on, so one that comes without
        # names must do without a survey.
        if named or risk is None:
            survey = Survey.of([*(example.ballot for example in fitted), *unlabelled])
            calibration = replace(calibration, survey=survey)
        calibration, history = _fit_numbers(calibration, fitted, named, progress)

    decisions = decide_examples(fitted, calibration)
    calibration = replace(
        fit_beta(calibration, decisions, [example.right for example in fitted]),
        review=Calibration.default().review if calibration.doubt else Review(),
        fitted_on=Provenance(description, seed, history, keys),
    )
    if not (named or beta_only):
        calibration = replace(calibration, survey=None)
    if risk is not None:
        review = _review(calibration, fitted, tested, risk)
        review = replace(review, method=options.method, prune=options.prune)
        calibration = replace(calibration, review=review)
    return calibration


def likelihoods(labelled: Sequence[Example], calibration: Calibration) -> list[Likelihood]:
    """The labels in batches."""
    batches = [labelled[first : first + BATCH] for first in range(0, len(labelled), BATCH)]
    return [
        Likelihood([e.question for e in batch], [e.right for e in batch], calibration)
        for batch in batches
    ]


def decide_examples(labelled: Sequence[Example], calibration: Calibration) -> list[Decision]:
    """The decisions that a run would make on these questions, in their order."""
    decisions = []
    for first in range(0, len(labelled), BATCH):
        batch = [example.question for example in labelled[first : first + BATCH]]
        decisions += picks(batch, AnswerBounds(batch, calibration)(calibration), calibration)
    return decisions


def check_request(risk: float | None, seed: int) -> None:
    """Refuse a bad risk or seed, which a caller can do before any slow work."""
    if risk is not None and not 0 < risk < 1:
        raise CredaxError(f"risk is a share between 0 and 1, such as 0.05, not {risk}")
    if seed < 0:
        raise CredaxError(f"seed must not be negative, not {seed}")


def _fit_numbers(
    start: Calibration, labelled: Sequence[Example], named: bool, progress: Progress | None
) -> tuple[Calibration, tuple[tuple[float, float], ...]]:
    if not labelled:
        return start, ()
    start = with_names(start, [example.question.evidence for example in labelled], named)
    prior, batches = leeway(start), likelihoods(labelled, start)
    posterior = Posterior(start, prior, batches)
    if named:
        # Width moves the midpoints, so the fit needs about the width that it will end with.
        narrowed = replace(start, doubt=doubt_left(start, prior, posterior.information_at_start()))
        for batch in batches:
            batch.bounds.encode_for(narrowed)
    calibration, information, history = posterior.maximise(progress)
    # A calibration for any panel keeps all its doubt: the labels were about another one.
    if named:
        calibration = replace(calibration, doubt=doubt_left(start, prior, information))
    return calibration, tuple(history)


def _check_labels(labelled: Sequence[Example], risk: float | None) -> None:
    count = len({example.key for example in labelled})
    if risk is not None and count < MIN_LABELS_FOR_RISK:
        raise CredaxError(
            f"too few labels: a risk needs at least {MIN_LABELS_FOR_RISK} different questions "
            f"that have a `gold` and a readable answer, and got {count}"
        )
    if count >= _SUSPICIOUS_MISSES and not any(any(example.right) for example in labelled):
        raise CredaxError(
            "no candidate's answer equals its question's `gold`, so there is nothing to fit; check "
            "that `gold` holds the value or the option's letter"
        )


def _check_unseen(tested: Sequence[Example], calibration: Calibration) -> None:
    if seen := sum(example.key in calibration.fitted_on.questions for example in tested):
        raise CredaxError(
            f"a risk must be tested on new questions, but the given calibration was fitted on "
            f"{seen} of those held back"
        )


def _halves(labelled: Sequence[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """A random half and the rest. Copies of one question stay on one side."""
    keys = sorted({example.key for example in labelled})
    order = np.random.default_rng(seed).permutation(len(keys))
    chosen = {keys[index] for index in order[: round(len(keys) / 2)]}
    return [e for e in labelled if e.key in chosen], [e for e in labelled if e.key not in chosen]


def _review(
    calibration: Calibration, fitted: Sequence[Example], tested: Sequence[Example], risk: float
) -> Review:
    # The tests count independent trials, so a question that was given twice counts once.
    tested = list({example.key: example for example in tested}.values())
    decisions = decide_examples(tested, calibration)
    right = [e.is_right(decision.answer) for decision, e in zip(decisions, tested, strict=True)]
    found = choose_threshold(decide_examples(fitted, calibration), decisions, right, risk)
    if found.min_confidence is not None:
        return replace(calibration.review, min_confidence=found.min_confidence, risk=risk)
    needed = labels_needed(found, risk)
    advice = (
        f"At that rate it would take about {needed:,} labelled questions"
        if needed
        else "At that rate no number of labels would do: allow more risk, or use better agents"
    )
    warnings.warn(
        f"no threshold keeps the risk below {risk:.1%} with 90% confidence: {found.wrong} of the "
        f"{found.accepted} most confident held-back picks are wrong. {advice}. This calibration "
        "sends every question to review.",
        CredaxWarning,
        stacklevel=4,
    )
    return replace(calibration.review, min_confidence=2.0, risk=risk)
