"""What a user declares about a question's answers, and what is found in one reply."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real
from typing import Literal, NamedTuple

import regex

from credax.answers.replies.cleaning import without_template, without_thinking
from credax.answers.replies.objects import text_at
from credax.errors import CredaxError
from credax.plumbing.limits import refuse_past

# Under "exact", answers are the same only if they are spelled the same.
KINDS = ("auto", "maths", "literal", "text", "exact", "set")

MAX_CLASSES = 10_000
MAX_CLASS_CHARACTERS = 1_000
MAX_PATTERN_CHARACTERS = 2_000
MAX_PATTERN_SECONDS = 2  # for one reply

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

    @classmethod
    def checked(
        cls,
        kind: str = "auto",
        classes: Iterable[object] | None = None,
        answer_at: str | None = None,
        answer_pattern: str | None = None,
        abstain: Iterable[object] | str | float | None = None,
    ) -> "AnswerForm":
        """The form that a user declares. Numbers among the classes or in `abstain` become text.

        Raises:
            CredaxError: With the cause, if a field cannot be used.
        """
        check_kind(kind)
        if answer_at is not None and not (isinstance(answer_at, str) and all(answer_at.split("."))):
            raise CredaxError(
                f"answer_at must be a dotted path such as out.tag, not {answer_at!r:.60}"
            )
        if answer_pattern is not None:
            _check_pattern(answer_pattern)
        if answer_at is not None and answer_pattern is not None:
            raise CredaxError("give either answer_at or answer_pattern, not both")
        if isinstance(abstain, str | int | float):
            abstain = [abstain]
        return cls(
            kind=kind,
            classes=_checked_classes(classes),
            answer_at=answer_at,
            answer_pattern=answer_pattern,
            abstain=_texts(abstain, "abstain"),
        )

    def span_in(self, reply: str) -> str | None:
        """What the path or the pattern finds in a reply as it was written, outside its thinking."""
        if self.answer_at:
            return text_at(without_thinking(without_template(reply)), self.answer_at)
        pattern, text = self.answer_pattern or "", without_thinking(reply.replace("\r\n", "\n"))
        try:
            matches = list(regex.finditer(pattern, text, timeout=MAX_PATTERN_SECONDS))
        except TimeoutError:
            raise CredaxError(
                f"the answer pattern {pattern!r:.80} took more than {MAX_PATTERN_SECONDS} seconds "
                "on one reply: a repeat inside a repeat, as in (a+)+, is the usual cause"
            ) from None
        # Of alternatives such as `A: (.*)|B: (.*)`, only one takes part in a match.
        groups = matches[-1].groups() if matches else ()
        return next((group for group in groups if group is not None), None)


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


def _texts(values: Iterable[object] | None, field: str) -> tuple[str, ...]:
    """The distinct items of a list, as text."""
    if values is None:
        return ()
    if isinstance(values, str | bytes | dict) or not isinstance(values, Iterable):
        raise CredaxError(f"{field} must be a list, not {values!r:.60}")
    items = list(values)
    for item in items:
        if not isinstance(item, str | Real):
            raise CredaxError(f"{field} must hold texts or numbers, not {item!r:.60}")
    return tuple(dict.fromkeys(str(item).strip() for item in items))


def _checked_classes(classes: Iterable[object] | None) -> tuple[str, ...]:
    names = _texts(classes, "classes")
    refuse_past(MAX_CLASSES, len(names), "classes", "use fewer, or leave the answers open")
    longest = max(map(len, names), default=0)
    refuse_past(MAX_CLASS_CHARACTERS, longest, "characters in a class's name", "shorten it")
    if "" in names:
        raise CredaxError("one of the classes has an empty name")
    return names


def _check_pattern(pattern: str) -> None:
    if not isinstance(pattern, str) or not pattern:
        raise CredaxError(f"answer_pattern must be a regular expression, not {pattern!r:.60}")
    refuse_past(MAX_PATTERN_CHARACTERS, len(pattern), "characters in answer_pattern", "shorten it")
    try:
        groups = regex.compile(pattern).groups
    except (regex.error, RecursionError) as error:
        raise CredaxError(f"the answer pattern {pattern!r:.80} is not valid: {error}") from None
    if not groups:
        raise CredaxError(
            f"the answer pattern {pattern!r:.80} has no group: put brackets around the answer, "
            "as in 'Verdict: (.*)'"
        )
