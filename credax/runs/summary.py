"""The counts that close a run, among them the replies that could not be read."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from credax.answers import option_to_read
from credax.inputs import Question
from credax.runs.store.schema import Manifest, Usage
from credax.selection import Calibration, Decision

_LARGE = 0.05  # of one agent's replies; from this share on, the user is told what to do
_SAMPLED = 500  # unread replies whose endings are counted
_ENDING, _ENDINGS_SHOWN = 40, 3  # characters, and endings


class Unread:
    """A tally of the replies that may hold an answer, but in which none was found."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._replies: Counter[str] = Counter()
        self._endings: Counter[str] = Counter()
        self._options: Counter[str | None] = Counter()

    def add(self, question: Question, decision: Decision) -> None:
        """Count a question's replies. They are read again only if the decision lacks some."""
        self._replies.update([candidate.agent for candidate in question.candidates])
        if sum(len(answer.candidates) for answer in decision.answers) == len(question.candidates):
            return
        with suppress(Exception):  # replies that cannot be gone through have failed their question
            for candidate, found in zip(question.candidates, question.found, strict=True):
                if found.source != "unread":
                    continue
                self.counts[candidate.agent] += 1
                if self._endings.total() < _SAMPLED:
                    text = candidate.text
                    self._endings[" ".join(text.rstrip()[-_ENDING:].split())] += 1
                    option = option_to_read(text, question.choices, question.form)
                    self._options[None if candidate.cut_off else option] += 1

    @property
    def share(self) -> float:
        """Of all replies."""
        return self.counts.total() / max(self._replies.total(), 1)

    @property
    def shares(self) -> dict[str, float]:
        """Of each agent's replies, from the largest share."""
        shares = {agent: self.counts[agent] / count for agent, count in self._replies.items()}
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    @property
    def advice(self) -> str:
        """The commonest endings and the option that may read them; empty unless there are many."""
        if max(self.shares.values(), default=0) < _LARGE:
            return ""
        endings = self._endings.most_common(_ENDINGS_SHOWN)
        shown = ", ".join(
            f"{ending!r} ({count / self._endings.total():.0%})" for ending, count in endings
        )
        [(option, _)] = self._options.most_common(1)
        remedy = (
            f"`credax run {option}` may read them"
            if option
            else "Most break off or failed; see --max-tokens"
        )
        return f"The commonest endings are {shown}. {remedy}."

    def __str__(self) -> str:
        """The total and the agents' shares, in one line."""
        shares = [f"{agent} {share:.1%}" for agent, share in self.shares.items() if share]
        listed = ", ".join(shares[:8]) + (", ..." if len(shares) > 8 else "")
        return f"{self.counts.total():,} ({self.share:.1%} of replies){listed and ': '}{listed}"


@dataclass
class Summary:
    """How a run's questions ended. Each is `accepted`, sent to `review`, or settled `by_label`.

    Attributes:
        labelled: The questions with a gold from the input or a label that was drawn at random.
        used: The replies heard.
        new_calls: Those that the last command made.
        learnt_from: The questions from which the run learnt whom to trust.
        copies: Lists of agents who nearly always agree, and count as one.
        earlier: The decisions that the last command found, if it added to them or `changed` any.
    """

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
    reasons: Counter[str] = field(default_factory=Counter)
    unread: Unread = field(default_factory=Unread, compare=False, repr=False)
    usage: Usage = field(default_factory=Usage)
    new_calls: int = 0
    learnt_from: int = 0
    copies: tuple[tuple[str, ...], ...] = ()
    earlier: int = 0
    changed: int = 0

    @property
    def accuracy(self) -> float | None:
        return self.correct / self.labelled if self.labelled else None

    def add(
        self, question: Question, decision: Decision, graded: bool, by_label: bool = False
    ) -> None:
        """Count a question, whose gold counts only if it is `graded`."""
        correct, accepted = graded and question.is_right(decision.answer), not decision.review
        self.questions += 1
        self.accepted += accepted and not by_label
        self.review += not (accepted or by_label)
        self.by_label += by_label
        self.failed += bool(decision.errors)
        self.labelled += graded
        self.correct += correct
        self.accepted_labelled += accepted and graded
        self.accepted_correct += accepted and correct
        self.used += decision.used
        self.reasons.update(() if by_label else sorted(decision.codes))
        self.unread.add(question, decision)

    def closed(self, manifest: Manifest, calibration: Calibration) -> "Summary":
        """These counts, with what the folder says of the run as a whole."""
        self.usage, self.new_calls = manifest.usage, manifest.new_calls
        self.earlier, self.changed = manifest.earlier, manifest.changed
        survey, self.copies = calibration.survey, calibration.copies
        self.learnt_from = survey.questions if survey and manifest.learnt else 0
        return self
