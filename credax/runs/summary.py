"""The counts that close a run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from credax.inputs import Question
from credax.runs.review.sample import Sample
from credax.runs.store.schema import Manifest
from credax.runs.unread import Unread
from credax.selection import Calibration, Decision


@dataclass(frozen=True)
class Usage:
    """The model calls behind a run's decisions, whichever command made them.

    `cut_off` counts the replies that reached the token limit, `stopped_early` the questions that
    were settled before their last reply, `calls_saved` the replies that they did without, and
    `fallbacks` the `extractions` that were unusable. `rated_tokens` were read for the `verdicts`
    and `rewards`.
    """

    replies: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cut_off: int = 0
    stopped_early: int = 0
    scores: int = 0
    scored_tokens: int = 0
    extractions: int = 0
    fallbacks: int = 0
    calls_saved: int = 0
    verdicts: int = 0
    rewards: int = 0
    rated_tokens: int = 0


@dataclass(frozen=True)
class Summary:
    """How a run's questions ended. Each is `accepted`, sent to `review`, or settled `by_label`.

    Attributes:
        labelled: The questions with a gold from the input or a label that was drawn at random.
        new_calls: Those that the last command made.
        used: The replies heard.
        learnt_from: The questions from which the run learnt whom to trust.
        copies: Lists of agents who nearly always agree, and count as one.
        earlier: The decisions that the last command found, if it added to them or `changed` any.
    """

    questions: int
    accepted: int
    review: int
    failed: int
    labelled: int
    correct: int
    accepted_labelled: int
    accepted_correct: int
    reasons: Mapping[str, int]
    usage: Usage
    new_calls: int
    used: int = 0
    learnt_from: int = 0
    by_label: int = 0
    copies: tuple[tuple[str, ...], ...] = ()
    earlier: int = 0
    changed: int = 0
    unread: Unread = field(default_factory=Unread, compare=False, repr=False)

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.labelled if self.labelled else None


def summarise(
    decided: Iterable[tuple[Question, Decision]],
    sample: Sample,
    manifest: Manifest,
    calibration: Calibration,
) -> Summary:
    """Count a run's questions and decisions in one pass."""
    unread = Unread()
    counts: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    for question, decision in decided:
        labelled, accepted = sample.grades(question.id), not decision.review
        correct = labelled and question.is_right(decision.answer)
        counts["questions"] += 1
        counts["failed"] += bool(decision.errors)
        counts["used"] += decision.used
        counts["labelled"] += labelled
        counts["correct"] += correct
        counts["accepted_labelled"] += accepted and labelled
        counts["accepted_correct"] += accepted and correct
        unread.add(question, decision)
        if sample.labels.get(question.id):
            counts["by_label"] += 1
        else:
            counts["accepted" if accepted else "review"] += 1
            reasons.update(sorted(decision.codes))
    survey = calibration.survey if manifest.learnt else None
    return Summary(
        questions=counts["questions"],
        accepted=counts["accepted"],
        review=counts["review"],
        failed=counts["failed"],
        labelled=counts["labelled"],
        correct=counts["correct"],
        accepted_labelled=counts["accepted_labelled"],
        accepted_correct=counts["accepted_correct"],
        reasons=dict(reasons.most_common()),
        usage=Usage(**manifest.usage.model_dump()),
        new_calls=manifest.new_calls,
        used=counts["used"],
        learnt_from=survey.questions if survey else 0,
        by_label=counts["by_label"],
        copies=calibration.copies,
        earlier=manifest.earlier,
        changed=manifest.changed,
        unread=unread,
    )
