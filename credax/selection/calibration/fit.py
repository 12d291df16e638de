"""Fit a calibration to a panel's questions, of which any number may be labelled."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credax.errors import CredaxError, notify
from credax.selection.calibration.loss import History, Loss, Progress, minimise
from credax.selection.calibration.parameters import Calibration, question_hash
from credax.selection.calibration.parts import Provenance, Review
from credax.selection.calibration.prior import doubt_left, prior_for, prior_on_beta, with_names
from credax.selection.calibration.risk import choose_threshold, labels_needed
from credax.selection.case import Ballot, Case
from credax.selection.deciding import picks
from credax.selection.decision import Decision
from credax.selection.encoding import with_doubt
from credax.selection.evidence.survey import Survey
from credax.selection.intervals import as_vector, ceiling_gap, lowered
from credax.selection.network.method import AnswerBounds, Prepared, prepare
from credax.selection.options import Options

BATCH = 256
MIN_LABELS_FOR_RISK = 40
FOLDS = 5
# The ceiling starts as if so many sure picks had been wrong, at the rate that it allows for. More
# makes labels lift it more slowly.
_TAIL_ERRORS = 2
# A label that was not drawn at random tells less of the other questions, so it removes only this
# share of the doubt that a random one does.
_CHOSEN_WORTH = 0.4
# So many labels that match no answer point to a wrong column rather than to a weak panel.
_SUSPICIOUS_MISSES = 20


class Example(NamedTuple):
    """A labelled question with its structure compiled.

    `key` is the hash of its text, and `right` tells which of its answers are right. Only a label
    that was drawn at `random` tells how good the other picks are.
    """

    key: str
    question: Prepared
    right: tuple[bool, ...]
    ballot: Ballot
    random: bool = True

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
    """Move `start` towards the labels, less half of the random ones if they are to test a `risk`.

    The `unlabelled` questions join the survey, unless `start` has one, on which its numbers rest.
    With `named` off, the calibration knows no agent by name and suits any panel.
    """
    check_request(risk, seed)
    _check_labels(labelled, risk)
    options = options or Options()
    tested, fitted = ([], list(labelled)) if risk is None else _halves(labelled, seed)
    calibration = options.applied_to(start)
    keys = frozenset(example.key for example in labelled)
    if beta_only:
        _check_unseen(tested, start)
        calibration, history = _fit_beta(calibration, fitted), start.fitted_on.history
        keys |= start.fitted_on.questions
    else:
        # A threshold holds only for the bounds that it was tested on, so one that comes without
        # names must do without a survey.
        if not start.survey and (named or risk is None):
            survey = Survey.of([*(example.ballot for example in fitted), *unlabelled])
            calibration = replace(calibration, survey=survey)
        calibration, history = _fit_numbers(calibration, fitted, named, progress)
        if not named:
            calibration = replace(calibration, survey=None)

    provenance = Provenance(description, seed, history, keys)
    calibration = replace(calibration, review=Calibration.default().review, fitted_on=provenance)
    if risk is not None:
        review = _review(calibration, fitted, tested, risk)
        review = replace(review, method=options.method, prune=options.prune)
        calibration = replace(calibration, review=review).as_tested()
    return calibration


def decide_held_out(
    labelled: Sequence[Example], start: Calibration, options: Options, fitted: Calibration
) -> list[Decision]:
    """Each question's decision under a fit on the other `FOLDS`, with `fitted`'s thresholds."""
    start = replace(start, survey=fitted.survey)
    fold_of = {key: at % FOLDS for at, key in enumerate(sorted({e.key for e in labelled}))}
    decisions = []
    for fold in sorted(set(fold_of.values())):
        rest = [example for example in labelled if fold_of[example.key] != fold]
        blind = replace(_fit_numbers(start, rest, named=True)[0], review=fitted.review)
        own = [example for example in labelled if fold_of[example.key] == fold]
        decisions += decide_examples(own, options.applied_to(blind))
    return decisions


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
    start: Calibration, labelled: Sequence[Example], named: bool, progress: Progress | None = None
) -> tuple[Calibration, History]:
    if not labelled:
        return start, ()
    questions, random = [e.question for e in labelled], np.array([e.random for e in labelled])
    start = with_names(start, [question.evidence for question in questions], named)
    prior = prior_for(start, start)
    loss = Loss(questions, [example.right for example in labelled], start, prior)
    worth = np.where(random, 1, _CHOSEN_WORTH)
    of_all, telling = loss.information(as_vector(start), np.ones_like(worth), worth)
    # A calibration for any panel keeps all its doubt: the labels were about another one.
    if not named:
        return minimise(loss, start, of_all, progress)

    # Width moves the midpoints, so the fit needs about the width that it will end with.
    bounds = loss.bounds
    bounds.inputs = with_doubt(
        bounds.inputs, replace(start, doubt=doubt_left(start, prior, telling))
    )
    fitted, history = minimise(loss, start, of_all, progress)
    (telling,) = loss.information(as_vector(fitted), worth)
    fitted = replace(fitted, doubt=doubt_left(start, prior, telling))
    bounds.inputs = with_doubt(bounds.inputs, fitted)
    return replace(fitted, tail=_tail(fitted, labelled, bounds)), history


def _fit_beta(start: Calibration, labelled: Sequence[Example]) -> Calibration:
    prior = prior_on_beta(start)
    loss = Loss([e.question for e in labelled], [e.right for e in labelled], start, prior)
    return minimise(loss, start, np.zeros_like(prior.precision))[0]


def _tail(calibration: Calibration, labelled: Sequence[Example], bounds: AnswerBounds) -> float:
    """The errors among the random picks that reach the ceiling, as a multiple of what it allows.

    `bounds` has no ceiling.
    """
    decisions = picks([each.question for each in labelled], bounds(calibration), calibration)
    gaps = ceiling_gap(bounds.inputs.outcomes.options[bounds.first_outcome[:-1]])
    wrong, allowed = _TAIL_ERRORS * calibration.tail, float(_TAIL_ERRORS)
    for example, decision, gap in zip(labelled, decisions, gaps, strict=True):
        if example.random and lowered(decision.lower, gap, np) < decision.lower:
            wrong, allowed = wrong + (not example.is_right(decision.answer)), allowed + gap
    return round(float(wrong / allowed), 4)


def _check_labels(labelled: Sequence[Example], risk: float | None) -> None:
    count = len({example.key for example in labelled})
    random = len({example.key for example in labelled if example.random})
    if risk is not None and random < MIN_LABELS_FOR_RISK:
        raise CredaxError(
            f"too few labels: a risk needs at least {MIN_LABELS_FOR_RISK} different questions, "
            f"drawn at random, that have a `gold` and a readable answer, and got {random}"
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
    """Half of the random labels, and all the rest. Copies of one question stay on one side."""
    keys = sorted({example.key for example in labelled if example.random})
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
    typical = decide_examples([example for example in fitted if example.random], calibration)
    found = choose_threshold(typical, decisions, right, risk)
    if found.min_confidence is not None:
        return replace(calibration.review, min_confidence=found.min_confidence, risk=risk)
    needed = labels_needed(found, risk)
    advice = (
        f"At that rate it would take about {needed:,} labelled questions"
        if needed
        else "At that rate no number of labels would do: allow more risk, or use better agents"
    )
    notify(
        f"no threshold keeps the risk below {risk:.1%} with 90% confidence: {found.wrong} of the "
        f"{found.accepted} most confident held-back picks are wrong. {advice}. This calibration "
        "sends every question to review."
    )
    return replace(calibration.review, min_confidence=2.0, risk=risk)
