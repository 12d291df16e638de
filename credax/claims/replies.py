"""One question and one reply, each read on its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from credax.answers import Found, Source
from credax.answers.numbers.numerals import numbers_in, spelled_numbers_in
from credax.answers.phrases.options import LetteredOptions, as_options
from credax.answers.words import content_words
from credax.claims.graph import Candidate, Edge
from credax.claims.statements import REMEMBERED, StatedClaim

# Agreement and features look at this much of a question, and of the end of a reply.
_COMPARED_LENGTH = 50_000


@dataclass(frozen=True)
class Givens:
    """What a question gives. `digits` are those of its `numbers` that it does not spell out."""

    text: str
    options: LetteredOptions | None
    numbers: frozenset[float]
    digits: frozenset[float]
    words: frozenset[str]

    @classmethod
    def read(cls, question: str, choices: Sequence[str] | None) -> "Givens":
        text = question[-_COMPARED_LENGTH:]
        digits = frozenset(numbers_in(text))
        numbers = digits.union(spelled_numbers_in(text))
        return cls(
            text=text,
            options=as_options(choices),
            numbers=numbers,
            digits=digits,
            words=content_words(text),
        )


class ParsedReply(NamedTuple):
    """What a candidate says. `results` are the numbers that it derives.

    `edges` relate its statements if a model found those, and are None if the rules did.
    """

    candidate: Candidate
    text: str
    answer: str | None
    source: Source
    statements: Sequence[StatedClaim]
    edges: Sequence[Edge] | None
    numbers: frozenset[float]
    results: frozenset[float]
    words: frozenset[str]

    @classmethod
    def read(
        cls,
        candidate: Candidate,
        text: str,
        found: Found,
        statements: Sequence[StatedClaim],
        edges: Sequence[Edge] | None,
    ) -> "ParsedReply":
        numbers, words = _numbers_and_words(text[-_COMPARED_LENGTH:])
        return cls(
            candidate=candidate,
            text=text,
            answer=found.answer,
            source=found.source,
            statements=statements,
            edges=edges,
            numbers=numbers,
            results=frozenset(s.result for s in statements if s.result is not None),
            words=words,
        )


@lru_cache(maxsize=REMEMBERED)
def _numbers_and_words(text: str) -> tuple[frozenset[float], frozenset[str]]:
    return frozenset(numbers_in(text)), content_words(text)
