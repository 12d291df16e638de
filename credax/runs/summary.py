"""The counts that close a run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from credax.inputs import Question
from credax.runs.review.sample import Sample
from credax.runs.store.schema import Manifest, Usage
from credax.runs.unread import Unread
from credax.selection import Calibration, Decision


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

    reasons: Mapping[str, int]
    usage: Usage
    unread: Unread = field(compare=False, repr=False)
    copies: tuple[tuple[str, ...], ...]
    new_calls: int
    learnt_from: int
    earlier: int
    changed: int
    questions: int = 0
    accepted: int = 0
    review: int = 0
    by_label: int = 0
    failed: int = 0
    labelled: int = 0
    correct: int = 0
    accepted_labelled: int = 0
    accepted_correct: int = 0
    used: int = 0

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
        if question.id in sample.labelled:
            counts["by_label"] += 1
        else:
            counts["accepted" if accepted else "review"] += 1
            reasons.update(sorted(decision.codes))
    survey = calibration.survey if manifest.learnt else None
    return Summary(
        reasons=dict(reasons.most_common()),
        usage=manifest.usage,
        unread=unread,
        copies=calibration.copies,
        new_calls=manifest.new_calls,
        learnt_from=survey.questions if survey else 0,
        earlier=manifest.earlier,
        changed=manifest.changed,
        **counts,
    )
