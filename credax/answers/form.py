"""What a user declares about a question's answers, and what is found in one reply."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from credax.errors import CredaxError

# Under "exact", answers are the same only if they are spelled the same.
KINDS = ("auto", "maths", "literal", "text", "exact", "set")

Source = Literal["given", "bare", "announced", "guess", "declined", "unread"]
"""Where a reply's answer came from. The last two have none.

A reply is "declined" if it says that it has no answer, or if the user says so. It is "unread" if
it may hold an answer that credax could not find.
"""


@dataclass(frozen=True)
class AnswerForm:
    """How the answers to one question are found and compared.

    Attributes:
        kind: One of `KINDS`, which chooses the test of equal answers.
        classes: The names of all possible answers, if they are a fixed set.
        answer_at: A dotted path to the answer in a JSON reply.
        answer_pattern: A pattern whose first group, in its last match, is the answer.
        abstain: The replies that mean "no answer".
    """

    kind: str = "auto"
    classes: tuple[str, ...] = ()
    answer_at: str | None = None
    answer_pattern: str | None = None
    abstain: tuple[str, ...] = ()


UNDECLARED = AnswerForm()
"""The form of a question that says nothing about its answers."""


class Found(NamedTuple):
    """A reply's answer, or None, and where it came from."""

    answer: str | None
    source: Source


def check_kind(kind: str) -> None:
    """Raise if `kind` is none of the kinds."""
    if kind not in KINDS:
        raise CredaxError(f"the kind must be one of {', '.join(KINDS)}, not {kind!r:.60}")
