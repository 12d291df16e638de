"""What `evaluate` finds. Accuracies are shares from 0 to 1; an undefined figure is NaN."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from credax.plumbing.display import Displayed
from credax.plumbing.statistics import Band
from credax.runs.evaluation.printers import as_text
from credax.runs.evaluation.tables import evaluation_tables

FORMAT_VERSION = 1


class Accuracy(NamedTuple):
    """One method's accuracy, and credax's `lead` over it with a paired 95% interval."""

    accuracy: float
    error: float
    lead: float
    lead_low: float
    lead_high: float

    @property
    def paired(self) -> tuple[float, float, float]:
        return self.lead, self.lead_low, self.lead_high


class Comparison(NamedTuple):
    """Credax, the baselines and each agent on one set of questions."""

    questions: int
    methods: Mapping[str, Accuracy]
    agents: Mapping[str, Accuracy]


class Ranking(NamedTuple):
    """How well one signal puts wrong picks last: `risk[i]` is the error rate at `coverage[i]`."""

    auroc: float
    accuracy_at_80: float
    coverage: tuple[float, ...]
    risk: tuple[float, ...]


class BoundsCheck(NamedTuple):
    """The picks' bounds against the outcomes, from the lowest midpoints up.

    `bins` are of equal width, and `calibration_error` is their mean gap between midpoint and
    accuracy. `thirds` hold equal numbers of picks. `bands` hold all answers, picked or not.
    """

    mean_width: float
    calibration_error: float
    brier: float
    bins: tuple[Band, ...]
    thirds: tuple[Band, ...]
    bands: tuple[Band, ...]


class SweepPoint(NamedTuple):
    """The picks that the stored bounds give at one β."""

    beta: float
    accuracy: float
    auroc: float
    accuracy_at_80: float


class Reviews(NamedTuple):
    """What was accepted and what went to review. A question may have several reasons."""

    accepted: int
    accepted_accuracy: float
    reviewed: int
    reviewed_accuracy: float
    reasons: Mapping[str, int]


class Savings(NamedTuple):
    """The replies that a run which stops early heard and did without, on all its questions.

    If it `replayed` recorded replies, the baselines see the saved ones too.
    """

    used: int
    saved: int
    replayed: bool


class JudgeEffect(NamedTuple):
    """Of the questions put to the judge: how many picks it changed, and to what end.

    `defiance` is the share of the right picks put to it that it overrode.
    """

    asked: int
    changed: int
    mended: int
    spoiled: int
    defiance: float
    before: Accuracy


class Estimate(NamedTuple):
    """The accuracy on so many `questions`, with its 95% interval, from `checked` random labels."""

    accuracy: float
    low: float
    high: float
    questions: int
    checked: int


class Threshold(NamedTuple):
    """The `share` of a group's unlabelled questions that a threshold accepts. None is all."""

    min_confidence: float
    group: str | None
    share: float
    estimate: Estimate


class Estimates(NamedTuple):
    """How good the whole run is. With no label `checked`, this rests on agreement alone.

    Attributes:
        checked: The labels that are a random sample of the run's first `covered` questions.
        other_labels: Those that were not drawn at random, and only serve the fit.
        copies: Lists of agents who nearly always agree.
        accepted: Of the accepted picks that have no label.
        agents: Each on the questions that it replied to.
    """

    checked: int
    covered: int
    other_labels: int
    copies: tuple[tuple[str, ...], ...]
    picks: Estimate
    accepted: Estimate
    agents: Mapping[str, Estimate]
    groups: Mapping[str, Estimate]
    thresholds: tuple[Threshold, ...]


@dataclass(frozen=True, repr=False)
class Evaluation(Displayed):
    """How good a run is. `print` shows the tables.

    `estimates` and the unread replies are about the whole run. All else is counted on the
    questions that came with a gold or were labelled at random, and leaves out the `unlabelled`.

    Attributes:
        ranking: By signal: "confidence", "midpoint", "width" and "vote_share".
        unread: By agent, the replies that could not be read. `unread_share` has their shares, and
            `unread_advice` says what would read them, if they are many.
        no_answer: The questions without a pick.
        scored: The questions with a scorer's scores.
        seen: The questions that the calibration was fitted on.
        best_agent: The agent that is most often right on these same questions.
        absent: By agent, the questions to which it gave no reply.
    """

    estimates: Estimates
    overall: Comparison
    groups: Mapping[str, Comparison]
    ranking: Mapping[str, Ranking]
    intervals: BoundsCheck
    beta: float
    sweep: tuple[SweepPoint, ...]
    review: Reviews
    judge: JudgeEffect | None
    unread: Mapping[str, int]
    unread_share: Mapping[str, float]
    unread_advice: str
    no_answer: int
    scored: int
    seen: int
    unlabelled: int
    complete: bool
    calls: Savings | None
    best_agent: str | None
    absent: Mapping[str, int]

    @property
    def questions(self) -> int:
        return self.overall.questions

    @property
    def accuracy(self) -> float:
        """The accuracy of credax's picks, whether accepted or sent to review."""
        return self.overall.methods["credax"].accuracy

    @property
    def auroc(self) -> float:
        """How well the confidence tells credax's right picks from its wrong ones."""
        return self.ranking["confidence"].auroc

    def to_json(self) -> dict[str, Any]:
        """What `credax eval --json` prints. NaN becomes None."""
        headline = {"questions": self.questions, "accuracy": self.accuracy, "auroc": self.auroc}
        return dict(as_json({"version": FORMAT_VERSION, **headline, **vars(self)}))

    def __repr__(self) -> str:
        return (
            f"Evaluation(questions={self.questions}, accuracy={self.accuracy:.3f}, "
            f"auroc={self.auroc:.3f})"
        )

    def __str__(self) -> str:
        return as_text(evaluation_tables(self))


def as_json(value: Any) -> Any:
    """`value` with dicts for records, lists for tuples, and None for each undefined figure."""
    if hasattr(value, "_asdict"):
        return as_json(value._asdict())
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
