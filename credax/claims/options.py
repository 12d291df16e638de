"""How far a reply's reasoning bears out the option that the reply then names.

A model whose result is not on offer still names a letter, and that letter is a guess.
"""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

from credax.answers.numbers.expressions import tokenize
from credax.answers.numbers.numerals import as_float, numbers_in
from credax.answers.phrases.options import LONGEST_NAME, LetteredOptions
from credax.answers.replies.conclusions import concluding_number
from credax.answers.replies.markers import find_marker
from credax.answers.replies.turns import spoken_part
from credax.answers.words import content_words, sentences
from credax.claims.graph import StatedClaim
from credax.claims.statements import REMEMBERED

REASONING_LENGTH = 5000  # characters at the end of a reply in which its reasoning is looked at
_SENTENCES = 2  # on which a reasoning ends
_UNITS = [Fraction(10) ** power for power in range(-6, 7)]
# 0.4 rounds to 0 and 14 to 10, but a reply that ends on the one does not mean the other.
_MOST_ROUNDING = Fraction(1, 10)


def option_features(
    options: LetteredOptions, letter: str, text: str, statements: Sequence[StatedClaim]
) -> dict[str, float]:
    """The features of a reply that chooses the option `letter`."""
    reasoning, closing = _reasoning(spoken_part(text)[-REASONING_LENGTH:])
    results = [abs(each.result) for each in statements if each.result is not None]
    if not (reasoning or closing or results):
        return {}
    numbers = numbers_in(reasoning)
    value = abs(as_float(Fraction(options.numbers[letter]))) if letter in options.numbers else None
    covered = _coverage(options, {*content_words(reasoning), *numbers})
    own = covered.pop(letter)
    reached = _reached(options, letter, closing)
    return {
        "option_matches_result": value is not None
        and any(math.isclose(value, last, rel_tol=1e-3) for last in numbers[-1:] + results[-1:]),
        "option_matches_words": own - max(covered.values(), default=0.0),
        "ends_on_option": 0 if reached is None else 1 if letter in reached else -1,
    }


@lru_cache(maxsize=REMEMBERED)
def _reasoning(text: str) -> tuple[str, list[str]]:
    """The sentences that announce no answer, and the last few before the last announcement."""
    unmarked, said, closing = [], [], None
    for start, end in sentences(text):
        marker = find_marker(sentence := text[start:end])
        part = sentence[: marker.start()] if marker else sentence
        # An announcement leaves a few words behind, such as "So the".
        if len(part.split()) > 2 or any(map(str.isdigit, part)):
            said.append(part)
        if marker:
            closing = said[-_SENTENCES:]
        else:
            unmarked.append(sentence)
    return " ".join(unmarked), said[-_SENTENCES:] if closing is None else closing


def _coverage(options: LetteredOptions, said: set[str | float]) -> dict[str, float]:
    """The share of each option's words and numbers that is said, rare ones weighing more."""
    terms = {letter: _terms(text) for letter, text in options.texts.items()}
    counts = Counter(term for own in terms.values() for term in own)

    def weight(own: set[str | float]) -> float:
        return math.fsum(1 / counts[term] for term in own)

    return {letter: weight(own & said) / (weight(own) or 1) for letter, own in terms.items()}


@lru_cache(maxsize=REMEMBERED)
def _terms(option: str) -> set[str | float]:
    return {*content_words(option[:LONGEST_NAME]), *numbers_in(option[:LONGEST_NAME])}


def _reached(options: LetteredOptions, letter: str, closing: list[str]) -> list[str] | None:
    """The options on which the closing sentences end, by value if `letter` has one, or by text."""
    phrases = {each: _spelling(text[:LONGEST_NAME]) for each, text in options.texts.items()}
    # An option such as "2 × 5" stands for its form.
    values = {
        each: Fraction(value)
        for each, value in options.numbers.items()
        if set(phrases[each].split()).isdisjoint("+*^")
    }
    if letter in values:
        found = next(filter(None, map(concluding_number, reversed(closing))), None)
        if found is None:
            return None
        misses = {each: abs(found[0] - value) for each, value in values.items()}
        nearest = [each for each in values if misses[each] == min(misses.values())]
        return [each for each in nearest if _rounds_to(found[0], values[each])]
    # Of two options that end together, the shorter is part of the longer.
    said = _spelling(" ".join(closing))
    places = {
        each: (said.rfind(phrase) + len(phrase), len(phrase))
        for each, phrase in phrases.items()
        if phrase.strip() and phrase in said
    }
    return [each for each in places if places[each] == max(places.values())] or None


def _rounds_to(result: Fraction, value: Fraction) -> bool:
    """As 62.35 to 62. An option that no decimal gives, such as 1/3, is also met by 0.33."""
    miss = abs(result - value)
    rounded = result if value % _UNITS[0] else value
    return miss <= _MOST_ROUNDING * abs(value) and (
        not miss or any(2 * miss <= unit and not rounded % unit for unit in _UNITS)
    )


@lru_cache(maxsize=REMEMBERED)
def _spelling(text: str) -> str:
    """One text for all ways to write a phrase, with a space on either side of each token."""
    words = []
    for kind, written, _, _, value in tokenize(text):
        if kind in ("word", "symbol"):
            words.append(written.casefold())
        elif kind != "stop":
            words.append(str(value) if kind == "number" else kind)
    return f" {' '.join(words)} "
