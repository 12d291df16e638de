"""The class or option that a phrase names, out of a fixed set. The longest name that fits wins."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from string import ascii_uppercase
from typing import NamedTuple

from credax.answers.numbers.numerals import is_number
from credax.answers.numbers.units import unit_parts
from credax.answers.phrases.decoration import first_clause, folded, plain
from credax.answers.phrases.values import Answer, read_value, spell_text
from credax.answers.words import content_words
from credax.errors import CredaxError
from credax.plumbing.limits import MAX_CHOICES, refuse_past

LONGEST_NAME = 1000  # characters of a name or an option's text that are compared
_ROOM_FOR_MARKUP = 30  # characters

# A sign is a token, as in C++ and -1. Quotes, commas and the hyphen of "off-topic" are none.
_TOKEN = re.compile(
    r"-?[0-9]++(?:[.,/][0-9]++)*+|[^\W\d_]++(?:['’][a-z]++)?|(?<=\w)-(?!\w)|[^\w\s.,:;!?*'\"“”‘’`-]"
)
_ARTICLES = ("the", "a", "an")
_BETWEEN_ITEMS = re.compile(r"""[.*'"”\ ]*+ (?:,?\ ?(?:and|or)\ |[,;/&+]) [*'"“\ ]*+""", re.VERBOSE)
_ENDS_ITEM = re.compile(r"$|[^\w ]| [^\w]| (?:is|because|since|as|and|or|with|seems|here)\b")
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
# "no" is not named by "no doubt", nor 2 by x^2.
_STANDS_OUT = re.compile(r"""(?:[.,;:!"”')*]|$| (?:because|since|as|or)\b|(?<=[0-9]) \w)""")
_QUANTITY = re.compile(r"(?!.*, )[^a-zA-Z]*+(?:frac[^a-zA-Z]*+)?[a-zA-Z ./²³]{0,30}")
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
        self._indexes: dict[object, dict[object, list[str]]] = {}

    def _index(self, spell: Callable[[str], object]) -> dict[object, list[str]]:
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

    @cached_property
    def numbers(self) -> dict[str, str]:
        """The value of each answer whose text is one number, with or without a unit."""
        amounts = {answer: _amount(text) for answer, text in self.texts.items()}
        return {answer: amount.value for answer, amount in amounts.items() if amount}

    def with_text(self, phrase: str) -> list[str]:
        """The answers whose whole text is the phrase, in the strictest spelling that any fits."""
        if len(phrase) > self._longest:
            return []
        for spell in (str.strip, spell_text, _words):
            if (key := spell(phrase)) and (found := self._index(spell).get(key)):
                return found
        if (amount := _amount(phrase)) is None:
            return []
        equal = [each for each, value in self.numbers.items() if value == amount.value]
        # A unit may be missing on either side, but two different ones never meet.
        own, units = _unit(phrase), {each: _unit(self.texts[each]) for each in equal}
        same = [each for each in equal if units[each] == own]
        return same or [each for each in equal if units[each] <= own or own <= units[each]]

    def opening(self, phrase: str) -> list[str]:
        """The answers that a phrase opens by listing. Most often there is one."""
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
        return place if place and opens and _ENDS_ITEM.match(phrase, place.end) else None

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
        chosen = (_put_forward(text, places, endorsed_only) for places in self._mentions(sentence))
        return next(filter(None, chosen), None)

    def _mentions(self, sentence: str) -> list[list[Place]]:
        """The places that may name an answer, by each way of naming one, the surest way first."""
        text = plain(sentence)
        named = [
            place
            for place in self.places(text)
            if not re.match(r"[\w/^_\\]", text[place.start - 1 : place.start])
            if content_words(text[place.start : place.end]) or _STANDS_OUT.match(text, place.end)
        ]
        return [named]


class LetteredOptions(Classes):
    """The choices of one question: classes whose answers are letters from A."""

    def __init__(self, choices: Sequence[str]) -> None:
        refuse_past(MAX_CHOICES, len(choices), "choices", "declare them as classes")
        super().__init__(dict(zip(ascii_uppercase, choices, strict=False)))

    def with_text(self, phrase: str) -> list[str]:
        """The option that a lone letter stands for, or else those with this text."""
        lettered = _LETTERED.fullmatch(phrase)
        letter, text = (lettered["letter"].upper(), lettered["text"]) if lettered else ("", "")
        if letter not in self.texts or (text and spell_text(phrase) in self._index(spell_text)):
            return super().with_text(phrase)
        return [letter] if not text or letter in super().with_text(text) else []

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
            if by_text or (is_word and not _ENDS_ITEM.match(phrase, match.end())):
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


@lru_cache(maxsize=2**10)
def _amount(text: str) -> Answer | None:
    """A text that is one number and at most a unit, as $1,200.00 is."""
    answer = _QUANTITY.fullmatch(plain(text)) and read_value(text, "maths", delimited=False)
    return answer if answer and is_number(answer.value) else None


def _unit(text: str) -> frozenset[object]:
    amount = _amount(text)
    return unit_parts(f"{amount.currency} {amount.unit}" if amount else "")


def as_options(choices: Sequence[str] | None) -> LetteredOptions | None:
    """No choices and an empty list both mean an open question."""
    if isinstance(choices, str):
        raise CredaxError("choices must be a list of the options' texts, not one text")
    return _options(tuple(map(str, choices))) if choices is not None and len(choices) else None


# Questions that share their choices share what was read of them.
_options = lru_cache(maxsize=64)(LetteredOptions)
