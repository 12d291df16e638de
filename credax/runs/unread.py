"""How many of each agent's replies could not be read, and what would read them."""

from collections import Counter
from contextlib import suppress

from credax.answers import option_to_read
from credax.errors import CredaxError
from credax.inputs import Question
from credax.selection import Decision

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
        with suppress(CredaxError):  # a reply past the limits has failed its question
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
