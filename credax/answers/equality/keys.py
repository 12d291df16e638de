"""What is compared in place of a spelling: a number's digits, a list's items, a name's words."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from credax.answers.words import comparable_words, vocabulary
from credax.plumbing.limits import MAX_FORMULA_DIGITS

PLACES = MAX_FORMULA_DIGITS + 20

Words = tuple[str, ...]

_ASKS_WHO = re.compile(
    r"""
      \bwho(?:m|se)?\b
    | \b(?:which|what|name\ (?:of\ )?the)\ (?:\S++\ ){0,4}?
      (?: person | \w*man | act(?:or|ress) | author | writer | poet | playwright | composer | singer
        | painter | director | player | star | \w+baller | golfer | general | explorer | leader
        | inventor | philosopher | president | minister | character | \w{3,}ist | \w+[cd]ian )\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_CATEGORY = re.compile(
    r"\b(?:which|what|name (?:of )?the)((?: [^\W\d][\w-]*+){1,4})", re.IGNORECASE
)
# A place may come with its country, and a work with its maker: "Oslo, Norway", "Emma by Austen".
_PLACES_AND_WORKS = vocabulary(
    "where place city town capital book novel song film play opera painting"
)
_PLACED = re.compile(r"([^,]+?)(?:, [^,]++| (?:by|in) .++)")
_KIND_OF = re.compile(
    r"(?:the )?(\w++) of (.++)"
)  # the Battle of Waterloo, if battles are spoken of
_TITLES = vocabulary("sir dame dr mr mrs lord president")
# After these, the last word of a name is no surname: "Romeo and Juliet", "Joan of Arc".
_JOINING = vocabulary("and or not no non of")
_LOOKED_AT = 2000


class Meaning(NamedTuple):
    """Answers with one `key` are the same.

    `abridged` are the keys of answers that leave something out, and may be meant for this one:
    4210 for 4210_5.
    """

    key: Hashable
    abridged: frozenset[Hashable] = frozenset()


def number_key(value: Fraction) -> Hashable:
    """The key that any formula with this value has too: its real and imaginary part, rounded."""
    if 0 < abs(value) * 10**MAX_FORMULA_DIGITS < 1:
        return value
    return round(value * 10**PLACES), 0


def list_key(keys: list[Hashable]) -> Hashable:
    """The key of several values in no order, such as the roots of an equation."""
    if len(keys) == 1:
        return keys[0]
    return "list", frozenset(Counter(keys).items())


class Asked(NamedTuple):
    """What a question with these `words` asks for: a person, or a thing of some `category`."""

    person: bool
    category: frozenset[str]
    words: frozenset[str]


@lru_cache(maxsize=256)
def asked_for(question: str) -> Asked:
    """What a question asks for: "Which lake is deepest?" asks for a lake, and no person."""
    question = question[-_LOOKED_AT:]
    category = frozenset(name_words(" ".join(_CATEGORY.findall(question))))
    person = _ASKS_WHO.search(question) is not None
    return Asked(person, category - _JOINING, frozenset(name_words(question)) - _JOINING)


@lru_cache(maxsize=2**10)
def name_words(text: str) -> Words:
    """The words of a name or a sentence, without plural endings."""
    return tuple(word.removesuffix("s") or word for word in comparable_words(text[:_LOOKED_AT]))


def shorter_names(name: str, asked: Asked) -> Iterator[Words]:
    """What may be meant for a name: "Baikal" if a lake is asked for, or a person's surname."""
    words = tuple(comparable_words(name))
    stems = list(enumerate(name_words(name)))
    first = min((n for n, stem in stems if stem not in asked.category), default=0)
    last = max((n for n, stem in stems if stem not in asked.words), default=-1)
    if 0 < last + 1 - first < len(words):
        yield words[first : last + 1]
    if (placed := _PLACED.fullmatch(name)) and not asked.words.isdisjoint(_PLACES_AND_WORKS):
        yield tuple(comparable_words(placed[1]))
    if (kind_of := _KIND_OF.fullmatch(name)) and kind_of[1] in asked.words:
        yield tuple(comparable_words(kind_of[2]))
    is_one_person = all(map(str.isalpha, words)) and _JOINING.isdisjoint(words) and "," not in name
    if asked.person and is_one_person and 1 < len(words) <= 5:
        yield from (words[start:] for start in range(1, len(words)))
        untitled = words[words[0] in _TITLES :]
        if len(untitled) > 2:
            yield untitled[0], untitled[-1]
