"""Whether a reply's reasoning ends on the option that the reply then names.

A model whose result is not on offer still names a letter, and that letter is a guess.
"""

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property, lru_cache

from credax.answers.numbers.expressions import Token, tokenize
from credax.answers.numbers.quantities import concluding_number
from credax.answers.phrases.options import LONGEST_OPTION, LetteredOptions
from credax.answers.replies.markers import before_marker, has_marker
from credax.answers.replies.turns import spoken_part
from credax.answers.words import sentences
from credax.claims.statements import REMEMBERED

REASONING_LENGTH = 5000  # characters at the end of a reply in which its reasoning is looked at
_SENTENCES = 2  # on which a reasoning ends
_UNITS = [Fraction(10) ** power for power in range(-6, 7)]
# 0.4 rounds to 0 and 14 to 10, but a reply that ends on the one does not mean the other.
_MOST_ROUNDING = Fraction(1, 10)


class OptionEndings:
    """One question's options, as the numbers or phrases on which a reasoning can end."""

    def __init__(self, options: LetteredOptions) -> None:
        self._options = options

    @cached_property
    def _tokens(self) -> dict[str, list[Token]]:
        texts = self._options.texts
        return {letter: tokenize(text[:LONGEST_OPTION]) for letter, text in texts.items()}

    @cached_property
    def _values(self) -> dict[str, Fraction]:
        return {
            letter: Fraction(value)
            for letter, value in self._options.numbers.items()
            if _is_one_number(self._tokens[letter])
        }

    @cached_property
    def _phrases(self) -> dict[str, str]:
        spellings = {letter: _spelling(own) for letter, own in self._tokens.items()}
        return {letter: phrase for letter, phrase in spellings.items() if phrase.strip()}

    def reaches(self, text: str, letter: str) -> int:
        """1 if a reply's reasoning ends on this option, -1 if elsewhere, 0 if it does not show."""
        closing = _closing(spoken_part(text)[-REASONING_LENGTH:])
        if not closing:
            return 0
        reached = self._by_value(closing) if letter in self._values else self._by_phrase(closing)
        if reached is None:
            return 0
        return 1 if letter in reached else -1

    def _by_value(self, closing: Sequence[str]) -> list[str] | None:
        """The options nearest to the last result, if rounding is all that sets them apart."""
        results = map(concluding_number, reversed(closing))
        result = next((each[0] for each in results if each), None)
        if result is None:
            return None
        least = min(abs(result - value) for value in self._values.values())
        return [
            letter
            for letter, value in self._values.items()
            if abs(result - value) == least and _rounds_to(result, value)
        ]

    def _by_phrase(self, closing: Sequence[str]) -> list[str] | None:
        """The options quoted last. Of two that end together, the shorter is part of the longer."""
        said = _spelling(tokenize(" ".join(closing)))
        places = {
            letter: (said.rfind(phrase) + len(phrase), len(phrase))
            for letter, phrase in self._phrases.items()
            if phrase in said
        }
        last = max(places.values(), default=None)
        return [letter for letter, place in places.items() if place == last] or None


@lru_cache(maxsize=REMEMBERED)
def _closing(text: str) -> list[str]:
    """The last sentences of the reasoning, which stops where the answer is last announced."""
    parts = [text[start:end] for start, end in sentences(text)]
    last = next((i for i in reversed(range(len(parts))) if has_marker(parts[i])), len(parts))
    # An announcement leaves a few words behind, such as "So the".
    reasoning = [
        part
        for part in map(before_marker, parts[: last + 1])
        if len(part.split()) > 2 or any(map(str.isdigit, part))
    ]
    return reasoning[-_SENTENCES:]


def _is_one_number(tokens: Sequence[Token]) -> bool:
    """A number or a fraction in digits. An option such as "2 × 5" stands for its form."""
    kinds = [token.kind for token in tokens]
    return 0 < kinds.count("number") <= 1 + ("/" in kinds or "frac" in kinds)


def _rounds_to(result: Fraction, value: Fraction) -> bool:
    """As 62.35 to 62. An option that no decimal gives, such as 1/3, is also met by 0.33."""
    miss = abs(result - value)
    rounded = result if value % _UNITS[0] else value
    return miss <= _MOST_ROUNDING * abs(value) and (
        not miss or any(2 * miss <= unit and not rounded % unit for unit in _UNITS)
    )


def _spelling(tokens: Sequence[Token]) -> str:
    """One text for all ways to write these tokens, with a space on either side of each."""

    def spelt(token: Token) -> str:
        if token.kind == "number":
            return str(token.value)
        return token.text.casefold() if token.kind in ("word", "symbol") else token.kind

    return f" {' '.join(spelt(token) for token in tokens if token.kind != 'stop')} "
