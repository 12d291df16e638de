"""The class that a phrase names, out of a fixed set. The longest name that fits wins."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from credax.answers.phrases.decoration import folded, plain
from credax.answers.phrases.values import read_value, spell_text
from credax.answers.words import content_words, first_sentence

LONGEST_NAME = 1000  # characters of a name or an option's text that are compared
_ROOM_FOR_MARKUP = 30  # characters

Spelling = Callable[[str], object]

# A sign is a token, as in C++ and -1. Quotes, commas and the hyphen of "off-topic" are none.
_TOKEN = re.compile(
    r"-?[0-9]++(?:[.,/][0-9]++)*+|[^\W\d_]++(?:['’][a-z]++)?|(?<=\w)-(?!\w)|[^\w\s.,:;!?*'\"“”‘’`-]"
)
_ARTICLES = ("the", "a", "an")
_BETWEEN_ITEMS = re.compile(r"""[.*'"”\ ]*+ (?:,?\ ?(?:and|or)\ |[,;/&+]) [*'"“\ ]*+""", re.VERBOSE)
ENDS_ITEM = re.compile(r"$|[^\w ]| [^\w]| (?:is|because|since|as|and|or|with|seems|here)\b")
_REJECTED_BEFORE = re.compile(
    r"""
    (?: \bnot | \bnon | \bno | n['’]t | \bnor | neither | than | unlike | eliminate | rules?\ out
      | exclude | except | instead\ of | \bover )
    (?: \ be | \ the | \ an? | \ option | \ choice | \ \w+ly | \ very ){0,2}
    [-\ *'"“]*+ $                                                   # "It can't be option [B]"
    | \bnone\ of\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_REJECTED_AFTER = re.compile(
    r"""
    [^.,;()]{0,25}?                                                 # "[B] is too small"
    (?: \b(?:not|cannot|too|wrong|incorrect|false|fails?|worse|ruled\ out|eliminated)\b | n['’]t\b )
    """,
    re.VERBOSE,
)
_ENDORSED_AFTER = re.compile(
    r"""
      [^.;()]{0,40}? \b(?:is|seems|must\ be|looks) (?:\ the|\ \w+ly)?  # "[B] seems the best"
      \ (?:correct|right|best|better|answer|closest|most)
    | ,?\ (?:fits|matches|remains)\b
    | [^.;()]{0,80}? (?::|\ [-–—]) \ [Cc]orrect\b                       # "[B.] Venus: correct"
    """,
    re.VERBOSE,
)
_ENDORSED_BEFORE = re.compile(
    r"""
    \b(?: is | be | it['’]s | leaves | leaving | so | therefore | thus | hence | matches | to
        | with | say | choose | prefer )
    [,:]? (?:\ the)? (?:\ option|\ choice)? \ ? $                   # "That leaves option [B]"
    """,
    re.VERBOSE | re.IGNORECASE,
)
_OFFERED = re.compile(r"[\"'”)]? or ")


class Place(NamedTuple):
    """A text names `answer` from character `start` to `end`."""

    answer: str
    start: int
    end: int


class Classes:
    """A fixed set of answers, each with the text by which a reply names it."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = dict(texts)
        self.positions = {answer: position for position, answer in enumerate(texts)}
        self._longest = min(2 * max(map(len, texts.values())) + _ROOM_FOR_MARKUP, LONGEST_NAME)
        self._indexes: dict[Spelling, dict[object, list[str]]] = {}

    def _index(self, spell: Spelling) -> dict[object, list[str]]:
        """The answers under one spelling of their texts, worked out when it is first needed."""
        if spell not in self._indexes:
            index = defaultdict(list)
            for answer, text in self.texts.items():
                index[spell(text[:LONGEST_NAME])].append(answer)
            self._indexes[spell] = index
        return self._indexes[spell]

    @cached_property
    def _lengths(self) -> dict[str, list[int]]:
        """For each word that opens a name, the numbers of words in such names, longest first."""
        lengths = defaultdict(set)
        for words in filter(None, map(_words, self.texts.values())):
            lengths[words[0]].add(len(words))
        return {word: sorted(each, reverse=True) for word, each in lengths.items()}

    def with_text(self, phrase: str) -> list[str]:
        """The answers whose whole text is the phrase, in the strictest spelling that any fits."""
        for spell in (
            (str.strip, spell_text, _words, _value) if len(phrase) <= self._longest else ()
        ):
            if (key := spell(phrase)) and (found := self._index(spell).get(key)):
                return found
        return []

    def opening(self, phrase: str) -> list[str]:
        """The answers that a phrase opens by listing. Most often there is one."""
        if whole := self.with_text(first_sentence(phrase)):
            # Some questions list one text twice.
            return whole[:1] if len({self.texts[each] for each in whole}) == 1 else whole
        listed: list[str] = []
        while item := self._item(phrase):
            phrase = phrase[item.end :]
            if listed and phrase.startswith(" is "):  # "B, and C is wrong"
                break
            listed.append(item.answer)
            gap = _BETWEEN_ITEMS.match(phrase)
            phrase = phrase[gap.end() :] if gap else ""
        return list(dict.fromkeys(listed))

    def _item(self, phrase: str) -> Place | None:
        """The name with which a phrase opens, if no further word makes it another name."""
        place = next(self.places(phrase[:LONGEST_NAME]), None)
        opens = place and phrase[: place.start].strip("\"'“‘*([ ").lower() in ("", *_ARTICLES)
        return place if place and opens and ENDS_ITEM.match(phrase, place.end) else None

    def places(self, text: str) -> Iterator[Place]:
        """Where names stand in a text, from left to right, and none inside a longer one."""
        tokens = list(_TOKEN.finditer(text))
        words = tuple(folded(token[0]) for token in tokens)
        by_words, index = self._index(_words), 0
        while index < len(words):
            names = (words[index : index + n] for n in self._lengths.get(words[index], ()))
            name = next((each for each in names if each in by_words), words[index : index + 1])
            start, end = tokens[index].start(), tokens[index + len(name) - 1].end()
            if len({self.texts[answer] for answer in by_words.get(name, ())}) == 1:
                yield Place(by_words[name][0], start, end)
            index += len(name)

    def mentioned(self, sentence: str, endorsed_only: bool = False) -> str | None:
        """The one answer that a sentence puts forward, leaving aside those that it rejects."""
        text = plain(sentence)
        if endorsed_only and not _ENDORSED_AFTER.search(text):
            return None
        for places in self._mentions(sentence):
            if chosen := _put_forward(text, places, endorsed_only):
                return chosen
        return None

    def _mentions(self, sentence: str) -> list[list[Place]]:
        """The places that may name an answer, by each way of naming one, the surest way first."""
        text = plain(sentence)
        # The class "no" is not named by "no doubt", nor the class 2 by x^2.
        return [
            [
                place
                for place in self.places(text)
                if not re.search(r"[\w/^_\\]$", text[place.start - 1 : place.start])
                and (content_words(text[place.start : place.end]) or _stands_out(text, place))
            ]
        ]


def _stands_out(text: str, place: Place) -> bool:
    is_amount = re.search("[0-9]", text[place.start : place.end])
    follows = re.compile(
        r"$|[.,;:!\"”')*]| (?:because|since|as|or)\b" + (r"| \w" * bool(is_amount))
    )
    return follows.match(text, place.end) is not None


def _put_forward(sentence: str, places: list[Place], endorsed_only: bool) -> str | None:
    kept, endorsed = set(), set()
    for answer, start, end in places:
        before = sentence[max(0, start - 50) : start]
        is_offered = _OFFERED.match(sentence, end)
        is_rejected = _REJECTED_AFTER.match(sentence, end) and not is_offered
        if is_rejected or _REJECTED_BEFORE.search(before):
            continue
        kept.add(answer)
        concludes = _ENDORSED_BEFORE.search(before) and not is_offered
        if _ENDORSED_AFTER.match(sentence, end) or (concludes and not endorsed_only):
            endorsed.add(answer)
    chosen = endorsed if endorsed or endorsed_only else kept
    return chosen.pop() if len(chosen) == 1 else None


def _words(text: str) -> tuple[str, ...]:
    words = tuple(folded(token) for token in _TOKEN.findall(plain(text[:LONGEST_NAME])))
    return words[1:] if len(words) > 1 and words[0] in _ARTICLES else words


def _value(text: str) -> object:
    """Equal for 1200 and $1,200.00."""
    value = read_value(text) if re.match(r"\W*+(?:d?frac\W)?[0-9]", text) else None
    return value and (value.value, value.unit)
