"""One question and one reply, each read on its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from credax.claims.answers import as_options, read_answer
from credax.claims.graph import Candidate
from credax.claims.numerals import numbers_in
from credax.claims.options import Options
from credax.claims.statements import Statement
from credax.claims.words import content_words

# Agreement and features look at this much of a question, and of the end of a reply.
_COMPARED_LENGTH = 50_000


@dataclass(frozen=True)
class Problem:
    """What a question gives."""

    text: str
    options: Options | None
    numbers: frozenset[Fraction]
    words: frozenset[str]

    @classmethod
    def read(cls, question: str, choices: Sequence[str] | None) -> "Problem":
        text = question[-_COMPARED_LENGTH:]
        return cls(text, as_options(choices), frozenset(numbers_in(text)), content_words(text))


@dataclass(frozen=True)
class Reply:
    """What a candidate says. `results` are the numbers that it derives."""

    candidate: Candidate
    text: str
    answer: str | None
    statements: Sequence[Statement]
    numbers: frozenset[Fraction]
    results: frozenset[Fraction]
    words: frozenset[str]

    @classmethod
    def read(
        cls, problem: Problem, candidate: Candidate, text: str, statements: Sequence[Statement]
    ) -> "Reply":
        closing = text[-_COMPARED_LENGTH:]
        return cls(
            candidate,
            text,
            read_answer(text, problem.options),
            statements,
            frozenset(numbers_in(closing)),
            frozenset(s.result for s in statements if s.result is not None),
            content_words(closing),
        )
