"""The counts that close a run."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from credax.inputs import Question
from credax.selection import Decision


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
    """How a run's questions ended. Those that `failed` are among those sent to `review`.

    `labelled` questions have a gold answer, and `new_calls` were made by the last command. `used`
    counts the replies heard, and `learnt_from` the questions from which the run learnt whom to
    trust.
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

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.labelled if self.labelled else None


def summarise(
    questions: Iterable[Question],
    decisions: Iterable[Decision],
    usage: Usage,
    new_calls: int,
    learnt_from: int,
) -> Summary:
    counts: Counter[str] = Counter()
    reasons: Counter[str] = Counter()
    for question, decision in zip(questions, decisions, strict=True):
        labelled, accepted = question.gold is not None, not decision.review
        correct = labelled and question.is_right(decision.answer)
        counts["questions"] += 1
        counts["accepted" if accepted else "review"] += 1
        counts["failed"] += bool(decision.errors)
        counts["used"] += decision.used
        counts["labelled"] += labelled
        counts["correct"] += correct
        counts["accepted_labelled"] += accepted and labelled
        counts["accepted_correct"] += accepted and correct
        reasons.update(sorted(decision.codes))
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
        usage=usage,
        new_calls=new_calls,
        used=counts["used"],
        learnt_from=learnt_from,
    )
