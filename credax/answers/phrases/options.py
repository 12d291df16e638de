"""The option that a phrase names, by its letter or by its text."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from string import ascii_uppercase

from credax.answers.numbers.numerals import numbers_in, write_number
from credax.answers.numbers.quantities import leading_number
from credax.answers.phrases.values import plain, text_key
from credax.answers.words import content_words, first_sentence
from credax.errors import CredaxError
from credax.plumbing.limits import MAX_CHOICES, refuse_past

LONGEST_OPTION = 1000  # characters of an option's text that are compared

_LETTER = re.compile(
    r"""
    (?i: (?:the\ )? (option|choice|letter|answer)\ )?
    (?: [(\[{]{1,2}\ ? ([A-Za-z]) \ ?(?:[)\]}]{1,2}|$)      # (B), [[b]]
      | ([A-Za-z]) (?![\w'’]|-\w|\.\w) )                    # B, but not X-ray or e.g.
    """,
    re.VERBOSE,
)
# The rest of "(A) or (B)" or "A, C".
_SECOND_LETTER = re.compile(
    r"(?:,? (?:or|and)|,| ?/| &) ?(?:option )?\(?([A-Z])\)?(?:$|[.,]| (?!is))"
)
_AFTER_LETTER = re.compile(r"$|[^\w ]| [^\w]| (?:is|because|since|as|and|or|with|seems|here)\b")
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
_REJECTED_BEFORE = re.compile(
    r"""
    (?: \bnot | n['’]t | \bnor | neither | than | unlike | eliminate | rules?\ out | exclude
      | except | instead\ of )
    (?: \ be | \ the | \ an? | \ option | \ choice ){0,2} \ ?$      # "It can't be option [B]"
    """,
    re.VERBOSE | re.IGNORECASE,
)
_REJECTED_AFTER = re.compile(
    r"""
    [^.,;()]{0,25}?                                                 # "[B] is too small"
    (?: \b(?:not|cannot|too|wrong|incorrect|false|fails?|ruled\ out|eliminated)\b | n['’]t\b )
    """,
    re.VERBOSE,
)
_ENDORSED_AFTER = re.compile(
    r"""
      [^.;()]{0,40}? \b(?:is|seems|must\ be|looks) (?:\ the)?       # "[B] seems the best"
      \ (?:correct|right|best|answer|closest|most)
    | ,?\ (?:fits|matches|remains)\b
    | [^.;()]{0,80}? (?::|\ [-–—]) \ [Cc]orrect\b                   # "[B.] Venus: correct"
    """,
    re.VERBOSE,
)
_ENDORSED_BEFORE = re.compile(
    r"""
    (?: \b(?: is | be | it['’]s | leaves | leaving | so | therefore | thus | hence | matches | to
            | with | say | choose | prefer )
        [,:]? (?:\ the)? (?:\ option|\ choice)? \ ?                 # "That leaves option [B]"
      | ^ )
    $
    """,
    re.VERBOSE | re.IGNORECASE,
)
_UNDECIDED = re.compile(r"\b(?:be|is|either) \(?[A-Z]\)? or \(?[A-Z]\)?\.?$")
_MATH = re.compile(r"[=\\^∨∧⊃]|\$[^0-9]")
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_ORDINAL = re.compile(rf"(?:the )?({'|'.join(_ORDINALS)}|last) (?:option|choice|one)\b", re.I)


class LetteredOptions:
    """The choices of one question, lettered from A."""

    def __init__(self, choices: Sequence[str]) -> None:
        if isinstance(choices, str):
            raise CredaxError("choices must be a list of the options' texts, not one text")
        refuse_past(MAX_CHOICES, len(choices), "choices", "options are lettered A to Z")
        self.texts = dict(zip(ascii_uppercase, map(str, choices), strict=False))

    @cached_property
    def keys(self) -> dict[str, str]:
        """Each option's text in the spelling of `text_key`."""
        return {letter: text_key(text[:LONGEST_OPTION]) for letter, text in self.texts.items()}

    @cached_property
    def numbers(self) -> dict[str, str]:
        """The value of each option that is one number, with or without a unit."""
        values = {letter: _quantity(text) for letter, text in self.texts.items()}
        return {letter: value for letter, value in values.items() if value is not None}

    @cached_property
    def _terms(self) -> dict[str, dict[str | float, float]]:
        """Each option's words and numbers, weighted by how few options have them."""
        terms: dict[str, list[str | float]] = {
            letter: [*sorted(content_words(key)), *numbers_in(key)]
            for letter, key in self.keys.items()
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
        """The options whose whole text, or else whose value, is the phrase."""
        exact = [letter for letter, text in self.texts.items() if text.strip() == phrase.strip()]
        key = text_key(phrase)
        same = exact or [letter for letter, other in self.keys.items() if key and other == key]
        value = None if same else _quantity(phrase)
        return same or [letter for letter, other in self.numbers.items() if other == value]

    def opening(self, phrase: str) -> list[str]:
        """The options with which a phrase opens. More than one means that it does not choose."""
        match = _LETTER.match(phrase)
        letter = match and (match[2] or match[3]).upper()
        if not match or letter not in self.texts:
            return self._opening_text(phrase)
        rest = phrase[match.end() :]
        if match[3] and not match[1] and rest.strip(". ") and not rest.startswith((". ", ")", ":")):
            # "A" and "I" are also words, and an option's text may open with a lone letter.
            if by_text := self._opening_text(phrase):
                return by_text
            is_word = match[3].islower() or letter in "AI"
            if is_word and not _AFTER_LETTER.match(rest):
                return [letter] if letter in self._opening_text(rest) else []
        second = _SECOND_LETTER.match(rest)
        if second and second[1] != letter and second[1] in self.texts:
            return [letter, second[1]]
        return [letter]

    def _opening_text(self, phrase: str) -> list[str]:
        sentence = first_sentence(phrase)
        if whole := self.with_text(sentence):
            # Some questions list one text twice.
            return whole[:1] if len({self.keys[letter] for letter in whole}) == 1 else whole
        key = text_key(phrase)
        found = [
            letter
            for letter, text in self.keys.items()
            if text and key.startswith(text) and not re.match(r"\w|[.,/][0-9]", key[len(text) :])
        ]
        if found:
            best = max(found, key=lambda letter: len(self.keys[letter]))
            rest = key[len(self.keys[best]) :]
            others = self.with_text(first_sentence(rest[4:])) if rest.startswith(" or ") else []
            return [best, *others]
        if ordinal := _ORDINAL.match(phrase):
            name = ordinal[1].lower()
            index = len(self.texts) - 1 if name == "last" else _ORDINALS.index(name)
            return list(self.texts)[index : index + 1]
        number = leading_number(sentence)
        value = None if number is None else write_number(number)
        return [letter for letter, other in self.numbers.items() if other == value]

    def mentioned(self, sentence: str, endorsed_only: bool = False) -> str | None:
        """The one option that a sentence puts forward, leaving aside those it rejects."""
        # In mathematics a bare capital is a variable.
        is_math = _MATH.search(sentence) is not None
        sentence = plain(sentence)
        if _UNDECIDED.search(sentence):
            return None
        letters = [
            (match[match.lastindex or 0], match.start(), match.end())
            for match in _MENTION.finditer(sentence)
            if not (is_math and len(match[0]) == 1)
        ]
        texts = self._occurrences(sentence.casefold())
        # The C of "vitamin C" is no letter of an option.
        letters = [
            (letter, start, end)
            for letter, start, end in letters
            if letter in self.texts and not _is_inside(start, end, texts)
        ]
        for mentions in (letters, texts):
            kept, endorsed = set(), set()
            for letter, start, end in mentions:
                before = sentence[max(0, start - 30) : start]
                if _REJECTED_BEFORE.search(before) or _REJECTED_AFTER.match(sentence, end):
                    continue
                kept.add(letter)
                concludes = start > 0 or mentions is letters or not sentence[end:].strip(". ")
                if _ENDORSED_AFTER.match(sentence, end) or (
                    concludes and _ENDORSED_BEFORE.search(before) and not endorsed_only
                ):
                    endorsed.add(letter)
            chosen = endorsed if endorsed or endorsed_only else kept
            if len(chosen) == 1:
                return chosen.pop()
        return None

    def _occurrences(self, sentence: str) -> list[tuple[str, int, int]]:
        """Where options' texts stand in a sentence, except inside a longer option's text."""
        found = []
        for letter, key in self.keys.items():
            start = sentence.rfind(key) if len(key) > 1 or key.isdigit() else -1
            end = start + len(key)
            if start >= 0 and not (
                re.search(r"[\w/^-]$|[0-9][.,]$", sentence[max(0, start - 2) : start])
                or re.match(r"[\w/^\\]|[.,][0-9]", sentence[end : end + 2])
            ):
                found.append((letter, start, end))
        return [
            (letter, start, end)
            for letter, start, end in found
            if not _is_inside(start, end, found)
        ]


def _is_inside(start: int, end: int, places: list[tuple[str, int, int]]) -> bool:
    """Whether the characters from `start` to `end` are part of a longer one of `places`."""
    return any(
        left <= start and end <= right and right - left > end - start for _, left, right in places
    )


def _quantity(text: str) -> str | None:
    """The value of a text that is one number and at most a unit."""
    text = plain(text[:200])
    if (
        not re.fullmatch(r"[^a-zA-Z]*+(?:frac[^a-zA-Z]*+)?[a-zA-Z ./²³]{0,30}", text)
        or ", " in text
    ):
        return None
    value = leading_number(text)
    return None if value is None else write_number(value)


def as_options(choices: Sequence[str] | None) -> LetteredOptions | None:
    """No choices and an empty list both mean an open question."""
    return LetteredOptions(choices) if choices is not None and len(choices) else None
