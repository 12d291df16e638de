"""The option that a phrase names, by its letter or by its text."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, lru_cache
from string import ascii_uppercase

from credax.answers.numbers.numerals import is_number, numbers_in
from credax.answers.phrases.classes import ENDS_ITEM, LONGEST_NAME, Classes, Place
from credax.answers.phrases.decoration import first_clause, plain
from credax.answers.phrases.values import read_value, spell_text
from credax.answers.words import content_words
from credax.errors import CredaxError
from credax.plumbing.limits import MAX_CHOICES, refuse_past

LONGEST_OPTION = LONGEST_NAME

_LETTER = re.compile(
    r"""
    (?i: (?:the\ )? (?P<word>option|choice|letter|answer)s?\ )?
    (?: [(\[{]{1,2}\ ? (?P<bracketed>[A-Za-z]) \ ?(?:[)\]}]{1,2}|$)     # (B), [[b]]
      | (?P<bare>[A-Za-z]) (?![\w'’]|-\w|\.\w|\ ?[<>=]) )               # B, but not X-ray or A>B
    """,
    re.VERBOSE,
)
_LETTERED = re.compile(
    r"(?i:option |choice )?[(\[]?(?P<letter>[A-Za-z])(?:[)\].:]{0,2}|[).:] (?P<text>.++))"
)
_BEFORE_ITS_TEXT = re.compile(r"[.):,]?[-–— *\"(]*+")
_MENTION = re.compile(
    r"""
      (?<![\w)]) [(\[] ([A-Z]) [)\]]                        # (B), but not P(B)
    | \b(?i:option|choice)\ \(? ([A-Z])\b \)?               # option B
    | ^([A-Z]) [.):] (?=\ |$)                               # B. Venus
    | (?<![\w'’-]) (?<![Aa]gent\ ) (?<![Mm]odel\ )          # B on its own
      (?: ([B-HJ-Z]) (?![\w'’(-])
        | ([AI]) (?= [.,]?$ | [.,]\  | \ (?:is|or|and)\b ) )    # A and I are words too
    """,
    re.VERBOSE,
)
_MATHS = re.compile(r"[=<>\\^∨∧⊃]|\$[^0-9]")
_QUANTITY = re.compile(r"(?!.*, )[^a-zA-Z]*+(?:frac[^a-zA-Z]*+)?[a-zA-Z ./²³]{0,30}")
_LONGEST_QUANTITY = 200  # characters


class LetteredOptions(Classes):
    """The choices of one question: classes whose answers are letters from A."""

    def __init__(self, choices: Sequence[str]) -> None:
        refuse_past(MAX_CHOICES, len(choices), "choices", "declare them as classes")
        super().__init__(dict(zip(ascii_uppercase, choices, strict=False)))

    @cached_property
    def numbers(self) -> dict[str, str]:
        """The value of each option that is one number, with or without a unit."""
        values = {letter: _quantity(text) for letter, text in self.texts.items()}
        return {letter: value for letter, value in values.items() if value is not None}

    @cached_property
    def _terms(self) -> dict[str, dict[str | float, float]]:
        """Each option's words and numbers, weighted by how few options have them."""
        keys = {letter: spell_text(text[:LONGEST_NAME]) for letter, text in self.texts.items()}
        terms: dict[str, list[str | float]] = {
            letter: [*sorted(content_words(key)), *numbers_in(key)] for letter, key in keys.items()
        }
        counts = Counter(term for own in terms.values() for term in set(own))
        return {letter: {term: 1 / counts[term] for term in own} for letter, own in terms.items()}

    def coverage(self, terms: set[str | float]) -> dict[str, float]:
        """The weighted share of each option's words and numbers that is among `terms`."""
        return {
            letter: sum(weight for term, weight in own.items() if term in terms)
            / (sum(own.values()) or 1)
            for letter, own in self._terms.items()
        }

    def with_text(self, phrase: str) -> list[str]:
        """The option that a lone letter stands for, or those with this text or else this value."""
        lettered = _LETTERED.fullmatch(phrase)
        if lettered and (letter := lettered["letter"].upper()) in self.texts:
            fits = not lettered["text"] or letter in super().with_text(lettered["text"])
            if fits or spell_text(phrase) not in self._index(spell_text):
                return [letter] * fits
        found = super().with_text(phrase)
        if found or len(phrase) > _LONGEST_QUANTITY or (value := _quantity(phrase)) is None:
            return found
        return [letter for letter, other in self.numbers.items() if other == value]

    def _item(self, phrase: str) -> Place | None:
        match = _LETTER.match(phrase)
        letter = match and (match["bracketed"] or match["bare"]).upper()
        if not match or letter not in self.texts:
            named = self.with_text(clause := first_clause(phrase))
            return Place(named[0], 0, len(clause)) if len(named) == 1 else super()._item(phrase)
        if match["bare"] and not match["word"] and re.match(r" \w", phrase[match.end() :]):
            # An option's text may open with a lone letter, and "A" and "I" are also words.
            is_word = match["bare"].islower() or letter in "AI"
            by_text = super()._item(phrase)
            if by_text or (is_word and not ENDS_ITEM.match(phrase, match.end())):
                return by_text
        gap = _BEFORE_ITS_TEXT.match(phrase, match.end())
        start, text = gap.end() if gap else match.end(), self.texts[letter]
        has_text = phrase[start:].lower().startswith(text.lower())
        return Place(letter, 0, start + len(text) if has_text else match.end())

    def _mentions(self, sentence: str) -> list[list[Place]]:
        (texts,) = super()._mentions(sentence)
        # In mathematics a bare capital is a variable, and the C of "vitamin C" is no letter.
        is_maths = _MATHS.search(sentence) is not None
        letters = [
            Place(match[match.lastindex or 0], match.start(), match.end())
            for match in _MENTION.finditer(plain(sentence))
            if not (is_maths and len(match[0]) == 1)
            and not any(text.start <= match.start() < text.end for text in texts)
        ]
        return [[place for place in letters if place.answer in self.texts], texts]


def _quantity(text: str) -> str | None:
    """The value of a text that is one number and at most a unit."""
    text = plain(text[:_LONGEST_QUANTITY])
    answer = read_value(text, "maths", delimited=False) if _QUANTITY.fullmatch(text) else None
    return answer.value if answer and is_number(answer.value) else None


def as_options(choices: Sequence[str] | None) -> LetteredOptions | None:
    """No choices and an empty list both mean an open question."""
    if isinstance(choices, str):
        raise CredaxError("choices must be a list of the options' texts, not one text")
    return _options(tuple(map(str, choices))) if choices is not None and len(choices) else None


# Questions that share their choices share what was read of them.
_options = lru_cache(maxsize=64)(LetteredOptions)
