"""Fit a calibration to labelled questions."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import numpy as np

from credax.errors import CredaxError, CredaxWarning
from credax.selection.calibration.loss import Loss
from credax.selection.calibration.optimiser import Progress, descend
from credax.selection.calibration.parameters import (
    AGENT,
    Calibration,
    Provenance,
    Review,
    Sigmoid,
    Standard,
    question_hash,
)
from credax.selection.calibration.risk import choose_threshold, labels_needed
from credax.selection.case import Case
from credax.selection.deciding import picks
from credax.selection.decision import Decision
from credax.selection.evidence import Judged
from credax.selection.network.method import AnswerBounds, Problem, prepare
from credax.selection.options import Options

MIN_LABELS = 20
BATCH = 256
STOPPING_SHARE = 0.2


class Example(NamedTuple):
    """A labelled question with its structure compiled. `key` is the hash of its text."""

    key: str
    problem: Problem
    gold: str


def examples(cases: Sequence[Case], golds: Sequence[str], options: Options) -> list[Example]:
    """Compile the questions that have an answer to learn from."""
    if options.semantics != "noisy-or":
        raise CredaxError(
            "a fit needs noisy-or semantics; its calibration also serves pairwise runs"
        )
    answered = [(case, gold) for case, gold in zip(cases, golds, strict=True) if case.graph.answers]
    problems = prepare([c for c, _ in answered], options.applied_to(Calibration.initial()), options)
    return [
        Example(question_hash(case.question), problem, gold)
        for (case, gold), problem in zip(answered, problems, strict=True)
    ]


def fit_examples(
    labelled: Sequence[Example],
    options: Options | None = None,
    *,
    risk: float | None = None,
    seed: int = 0,
    named: bool = True,
    beta_for: Calibration | None = None,
    description: str = "",
    progress: Progress | None = None,
) -> Calibration:
    """Fit every parameter and, given a `risk`, choose the review threshold on half the questions.

    With `named` off, the calibration knows no agent by name and suits any panel. Given
    `beta_for`, only β is fitted, and the rest is that calibration's.
    """
    check_request(risk, seed)
    _check_labels(labelled, MIN_LABELS * (1 if risk is None else 2))
    options, rng = options or Options(), np.random.default_rng(seed)
    tested, learnt = ([], list(labelled)) if risk is None else _split(labelled, 0.5, rng)
    if beta_for and (seen := sum(e.key in beta_for.fitted_on.questions for e in tested)):
        raise CredaxError(
            f"a risk must be tested on new questions, but the given calibration was fitted on "
            f"{seen} of those held back"
        )
    start = beta_for or _starting_point(learnt, options.applied_to(Calibration.initial()), named)
    stopping, fitted = _split(learnt, STOPPING_SHARE, rng)
    losses = _losses(fitted, start), _losses(stopping, start)
    found, history = descend(start, *losses, rng, progress, beta_only=beta_for is not None)

    leaves = [round(float(leaf), 4) for leaf in jax.tree.leaves(found)]
    keys = start.fitted_on.questions | {example.key for example in labelled}
    calibration = replace(
        jax.tree.unflatten(jax.tree.structure(start), leaves),
        review=Review(),
        fitted_on=Provenance(description, seed, tuple(history), keys),
    )
    if risk is not None:
        calibration = replace(calibration, review=_review(calibration, learnt, tested, risk))
    return calibration


def check_request(risk: float | None, seed: int) -> None:
    """Refuse a bad risk or seed, which a caller can do before any slow work."""
    if risk is not None and not 0 < risk < 1:
        raise CredaxError(f"risk is a share between 0 and 1, such as 0.05, not {risk}")
    if seed < 0:
        raise CredaxError(f"seed must not be negative, not {seed}")


def _check_labels(labelled: Sequence[Example], least: int) -> None:
    if (count := len({example.key for example in labelled})) < least:
        raise CredaxError(
            f"too few labels: this fit needs at least {least} different questions that have a "
            f"`gold` and a readable answer, and got {count}"
        )
    if not any(gold in problem.scored.graph.answers for _, problem, gold in labelled):
        raise CredaxError(
            "no candidate's answer equals its question's `gold`, so there is nothing to fit; check "
            "that `gold` holds the value or the option's letter"
        )


def _split(
    labelled: Sequence[Example], share: float, rng: np.random.Generator
) -> tuple[list[Example], list[Example]]:
    """A random share and the rest, shuffled. Copies of one question stay on one side."""
    keys = sorted({example.key for example in labelled})
    chosen = {keys[index] for index in rng.permutation(len(keys))[: round(share * len(keys))]}
    shuffled = [labelled[index] for index in rng.permutation(len(labelled))]
    return [e for e in shuffled if e.key in chosen], [e for e in shuffled if e.key not in chosen]


def _batches(labelled: Sequence[Example]) -> list[Sequence[Example]]:
    count = -(-len(labelled) // BATCH)
    return [labelled[index::count] for index in range(count)]


def _losses(labelled: Sequence[Example], calibration: Calibration) -> list[Loss]:
    return [
        Loss([e.problem for e in batch], [e.gold for e in batch], calibration)
        for batch in _batches(labelled)
    ]


def _starting_point(labelled: Sequence[Example], initial: Calibration, named: bool) -> Calibration:
    """The initial values, with an entry for each agent and judge and the judges' standards."""

    def level(sigmoid: Sigmoid, questions: Sequence[Judged]) -> Sigmoid:
        seen: dict[str, list[float]] = defaultdict(list)
        for question in questions:
            for key, scores in zip(question.judges, question.scores.T, strict=True):
                if named or not key.startswith(AGENT):
                    seen[key] += scores[np.isfinite(scores)].tolist()
        added = [
            Standard(
                key, round(float(np.mean(scores)), 4), round(max(float(np.std(scores)), 0.01), 4)
            )
            for key, scores in seen.items()
            if scores
        ]
        standards = tuple(sorted([*sigmoid.standards, *added], key=lambda standard: standard.judge))
        slopes = {s.judge: sigmoid.slopes[s.judge.partition(":")[0]] for s in standards}
        return replace(sigmoid, slopes=slopes, standards=standards)

    scored = [example.problem.scored for example in labelled]
    agents = {reading.agent for each in scored for reading in each.graph.readings if named}
    return replace(
        initial,
        candidate=level(initial.candidate, [each.candidates for each in scored]),
        claim=level(initial.claim, [each.claims for each in scored]),
        reliability=dict.fromkeys(sorted(agents), 0.0),
    )


def decide_examples(labelled: Sequence[Example], calibration: Calibration) -> list[Decision]:
    """The decisions that a run would make on these questions, in their order."""
    decisions = []
    for first in range(0, len(labelled), BATCH):
        problems = [example.problem for example in labelled[first : first + BATCH]]
        decisions += picks(problems, AnswerBounds(problems, calibration)(calibration), calibration)
    return decisions


def _review(
    calibration: Calibration, learnt: Sequence[Example], tested: Sequence[Example], risk: float
) -> Review:
    # The tests count independent trials, so a question that was given twice counts once.
    tested = list({example.key: example for example in tested}.values())
    decisions = decide_examples(tested, calibration)
    right = [decision.answer == e.gold for decision, e in zip(decisions, tested, strict=True)]
    found = choose_threshold(decide_examples(learnt, calibration), decisions, right, risk)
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
