"""The short answer inside a sentence: "Rooney first scored against Arsenal" gives "arsenal"."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import groupby, islice

from credax.answers.numbers.numerals import is_number
from credax.answers.phrases.names import (
    Words,
    asks_who,
    is_abridged,
    is_head,
    key_words,
    name_words,
    position,
)
from credax.answers.phrases.spelling import spell_answer
from credax.answers.phrases.values import declines, first_clause, plain, polar_value
from credax.answers.replies.conclusions import is_sentence
from credax.answers.replies.markers import markers
from credax.answers.replies.refusals import refuses
from credax.answers.replies.turns import spoken_part
from credax.answers.words import comparable_words, content_words, is_negated, sentences, vocabulary

_CAPITALISED = r"(?:[A-Z]\.|(?:St|Mr|Mrs|Dr|Mt|Jr)\.|[A-ZÀ-Þ][\w'’-]*+)"
_SPAN = re.compile(
    rf"""
      \*\*(?P<bold>[^*\n]{{1,80}})\*\*
    | ["“](?P<quoted>[^"“”\n]{{1,80}})["”]
    | (?P<name> \b{_CAPITALISED}                                 # Joan of Arc, Apollo 11
        (?: \ (?:(?:of|the|de|da|del|di|du|la|le|van|von|der|and|&)\ ){{0,2}} {_CAPITALISED} )*+
        (?: \ [0-9]{{1,2}}(?![\w,]) )? )
    | (?P<number> (?<![\w.]) -?[0-9] (?:[0-9]|[.,/:](?=[0-9]))*+ (?:st|nd|rd|th|s)?\b )
    """,
    re.VERBOSE,
)
# The words after the last verb that equates: "... is called a corset."
_PREDICATE = re.compile(
    r"""
    .* (?: \b(?:is|was|are|were|be|called|as|means|it's) | : )
    \ (?:(?:an?|the)\ )? ( (?:[^\ ,;:()]++\ ?){1,5}? ) (?: [.!]["”]?$ | $ | [,;(] )
    """,
    re.VERBOSE,
)
# Clauses that name something other than the answer, up to the next comma or turn.
_SIDE_REMARK = re.compile(
    r"""
    (?: \b(?: not | never | neither | nor | unlike | than | instead\ of | although | though
            | whereas | while | despite | except | Unlike | Although | Though | While | Despite
            | Not\ (?=[A-Z]\w++,) | (?:people|[Mm]any|[Ss]ome)
              \ (?:\w++\ )?(?:think|believe|assume|say) )\b
      | n['’]t\b )
    (?:(?!\b(?:but|it\ is|it\ was)\b)[^,;])*+
    """,
    re.VERBOSE,
)
_DENIED_SUBJECT = re.compile(r"(?:^|(?<=[,;]))[^,;]*? (?:is|was|are|were)(?= not\b|n['’]t\b)")
_AROUND_NAME = re.compile(r"^(?:In|On|At|By|From|During|After|As|For|With) (?=[A-Z0-9])|['’]s$")
_PLAIN_NAME = re.compile(r"(?=.*[^\W\d_]{3})[\w .'’&-]{1,80}")
_CITATION = re.compile(r"\[\^?[0-9]{1,2}\^?\]")
_CONCLUDES = re.compile(r"\W*+(?:So|Therefore|Thus|Hence|In conclusion)\b")
_OFFERS_SEVERAL = re.compile(r"\b(?:either|(?:could|might|may) be|maybe|perhaps)\b.* or ")
_ASKS_FOR_NUMBER = re.compile(
    r"\bhow (?:many|much|old|long|far|high)|\b(?:what|which) (?:year|number|age|century)|^when\b",
    re.I,
)
# The options that end a question are still news in its answer: "...? Poland, Peru or Chad?"
_OFFERED = re.compile(r"(?<=[?:,-]) [^?:]{1,80} or [^?:,]{1,30}\?\s*$")
_OPENERS = vocabulary(
    "according based during after before sure hello hi yes no well actually i im however many "
    "some unlike although while today"
)
_SAME_WORD = 0.85  # how alike two spellings must be to count as one word with a slip
_SHORT_WORDS = 8  # a longer passage is no answer by itself
_LOOKED_AT = 2000  # characters at either end of a passage
_SENTENCES_TRIED = 3  # at its start


@dataclass(frozen=True)
class _Sentence:
    """The sentence in which a reply answers, without its side remarks.

    `span` is the part of it that looks most like the answer, and `is_stated` tells whether the
    sentence itself marks it so, as "The capital is Canberra" does.
    """

    words: Words
    span: str
    is_stated: bool


def short_answers(
    texts: Sequence[str | None], answers: Sequence[str | None], question: str
) -> list[str | None]:
    """The `answers` read from the replies `texts`, with each sentence cut down to what it gives.

    A sentence gives another reply's short answer if it names it and states no other. Failing
    that, it gives its own words that are most like an answer and are not in the `question`.
    A text is None where the user gave the answer.
    """
    asked = _stems(question) if " or " not in question[-80:] else frozenset()
    found: list[_Sentence | None] = []
    short = list(answers)
    for index, text in enumerate(texts):
        passage = _passage(text) if text is not None else answers[index]
        is_short = passage is not None and _is_short(passage, question)
        if passage and is_short and text is not None and not declines(passage):
            short[index] = _spelled(passage, answers[index])
        found.append(_sentence(passage, question) if passage and not is_short else None)
    given = Counter(
        answer
        for answer, sentence in zip(short, found, strict=True)
        if answer and sentence is None and not (asked and _stems(answer) <= asked)
    )
    for index, sentence in enumerate(found):
        if sentence is not None and (named := _named(sentence, given)):
            short[index], found[index] = named, None
    spans = Counter(spell_answer(each.span, "text") for each in found if each)
    for index, sentence in enumerate(found):
        if sentence is not None:
            short[index] = _shared_span(sentence, spans + given, found)
    return _with_names_joined(short, question)


def _with_names_joined(answers: list[str | None], question: str) -> list[str | None]:
    """One spelling for names that differ only in words which tell nothing.

    "Corinth" joins "Corinth Canal" if a canal is asked for. "Marcos" joins "Ferdinand Marcos" if a
    person is asked for, and no other Marcos is given.
    """
    asked = frozenset(name_words(question))
    counts = Counter(answer for answer in answers if answer and _PLAIN_NAME.fullmatch(answer))
    keys = {answer: key for answer in counts if (key := key_words(name_words(answer), asked))}
    shown: dict[str | None, str] = {}
    for answer, key in keys.items():
        fuller = {other for other in keys.values() if asks_who(asked) and is_abridged(key, other)}
        (group,) = fuller if len(fuller) == 1 else (key,)
        spellings = (each for each in keys if keys[each] == group)
        shown[answer] = max(spellings, key=lambda each: (counts[each], -len(each), each))
    return [shown.get(answer, answer) for answer in answers]


def gives(sentence: str, answer: str) -> bool:
    """Whether one text is a sentence that gives the short `answer`."""
    if _is_short(sentence, question="") or not _is_short(answer, question=""):
        return False
    read = None if re.search(r"[\\=^]", sentence) else _sentence(sentence, question="")
    return read is not None and name_words(read.span) == name_words(answer)


def _passage(text: str) -> str | None:
    """The prose that holds a reply's answer, or None if it is announced and so already read."""
    text = spoken_part(text)
    marker = next((each for each in markers(text) if each.own), None)
    if marker is None:
        return None if polar_value(plain(text[:40])) else text
    tail = plain(marker.tail)
    is_sentence_itself = marker.labelled and tail[:1].isupper() and is_sentence(first_clause(tail))
    if is_sentence_itself and not polar_value(tail):
        return tail
    # A number was read from it, but it may be a name: Stars on 45.
    is_name = re.match(r"[A-Z0-9]\w*+ ", tail) and re.search("[0-9]", tail)
    return first_clause(tail) if is_name and _is_short(first_clause(tail), "") else None


def _is_short(passage: str, question: str) -> bool:
    words = passage[:_LOOKED_AT].split()
    if len(words) > _SHORT_WORDS or "\n" in passage:
        return False
    is_title = all(word[0].isupper() or len(word) < 4 for word in words[1:]) and (
        not re.search(r"\b(?:is|was|are)\b", passage)
    )
    repeats_question = len(_stems(passage) & _stems(question)) > 1
    is_clause = len(words) > 4 and passage.endswith(".")
    return is_title or not (is_sentence(passage) or repeats_question or is_clause)


def _spelled(passage: str, read: str | None) -> str | None:
    """A short reply as a whole: "Stars on 45" is no number."""
    return spell_answer(passage, "text") if read is None or is_number(read) else read


def _stems(text: str) -> frozenset[str]:
    return frozenset(word.removesuffix("s") for word in comparable_words(text[-_LOOKED_AT:]))


def names_as_answer(text: str, names: Collection[Words], question: str) -> bool:
    """Whether a reply's answering sentence has one of `names`, and offers or states no other."""
    passage = _passage(text)
    is_prose = passage and not _is_short(passage, question)
    sentence = _sentence(passage, question) if passage and is_prose else None
    if sentence is None:
        return False
    own, asked = name_words(sentence.span), frozenset(name_words(question))
    for name in names:
        start = position(name, sentence.words)
        if start is None:
            continue
        around = sentence.words[max(start - 2, 0) : start] + sentence.words[start + len(name) :][:1]
        if position(name, own) is not None:
            is_answer = is_head(name, own, asked)
        else:
            is_answer = position(own, name) is not None or not sentence.is_stated
        if is_answer and "or" not in around:
            return True
    return False


def _sentence(passage: str, question: str) -> _Sentence | None:
    """The conclusion of a passage if it draws one, and else its first sentence with any news."""
    opening, closing = (
        _CITATION.sub("", part).replace("\xa0", " ")
        for part in (passage[:_LOOKED_AT], passage[-_LOOKED_AT:])
    )
    parts = [opening[start:end] for start, end in islice(sentences(opening), _SENTENCES_TRIED)]
    last = [closing[start:end] for start, end in sentences(closing)][-1:]
    asked = _stems(_OFFERED.sub("", question[-_LOOKED_AT:]))
    for part in [each for each in last if _CONCLUDES.match(each)] + parts:
        if refuses(part) or declines(part) or _OFFERS_SEVERAL.search(part):
            return None
        main = _main_clause(part, question)
        news = (each for each in _spans(main, question) if _is_news(each[0], asked))
        if not part.endswith("?") and (best := next(news, None)):
            return _Sentence(words=name_words(main), span=best[0], is_stated=best[1])
    return None


def _main_clause(sentence: str, question: str) -> str:
    """Without what the sentence denies or says in passing, unless the question has the denial."""
    sentence = re.sub(r" \([^()]*+\)", "", sentence)
    if is_negated(question) and is_negated(sentence):
        return sentence
    return _SIDE_REMARK.sub("", _DENIED_SUBJECT.sub("", sentence))


def _is_news(text: str, asked: frozenset[str]) -> bool:
    """Whether a text says something that the question does not, even with a slip in it."""
    words = [word for word in comparable_words(text) if len(word) == 1 or _has_content(word)]
    new = {word.removesuffix("s") for word in words} - asked
    return any(len(word) < 6 or not get_close_matches(word, asked, 1, _SAME_WORD) for word in new)


def _has_content(word: str) -> bool:
    return word[0].isdigit() or (word not in _OPENERS and bool(content_words(word)))


def _spans(sentence: str, question: str) -> Iterator[tuple[str, bool]]:
    """What may be a sentence's answer, likeliest first, and whether it is marked as the answer."""
    by_look: dict[str | None, list[str]] = {"bold": [], "quoted": [], "name": [], "number": []}
    for span in _SPAN.finditer(sentence):
        if span[0] != "I":
            by_look[span.lastgroup].append(_AROUND_NAME.sub("", span[span.lastgroup or 0]))
    yield from ((span, True) for span in by_look["bold"])
    if _ASKS_FOR_NUMBER.search(question):
        yield from ((span, False) for span in reversed(by_look["number"]))
    predicate = _PREDICATE.match(sentence)
    stated = predicate[1].strip(' ."“”') if predicate else ""
    if stated in by_look["name"] or stated in (span.strip(".,") for span in by_look["quoted"]):
        yield stated, True
    subject = by_look["name"][:1]
    if subject and re.match(rf"(?:The )?{re.escape(subject[0])} (?:is|was) the ", sentence):
        yield subject[0], True
    yield from ((span, False) for span in by_look["quoted"] + by_look["name"])
    yield from ((span, False) for span in filter(None, [stated, *by_look["number"]]))
    # Failing all these, the longest run of words that the question lacks.
    asked = _stems(question)
    words = re.findall(r"[\w'’-]++|\S", sentence)
    runs = [list(run) for is_new, run in groupby(words, lambda w: _is_news(w, asked)) if is_new]
    if runs:
        yield " ".join(max(reversed(runs), key=len)), False


def _named(sentence: _Sentence, answers: Counter[str]) -> str | None:
    """The one of `answers` that a sentence gives. Of several, its own span's, or else the first."""
    own = name_words(sentence.span)
    ranked = []
    for answer in answers:
        words = name_words(answer)
        start = position(words, sentence.words) if words else None
        in_span = start is not None and (
            position(words, own) is not None or position(own, words) is not None
        )
        if start is not None and (in_span or not sentence.is_stated):
            ranked.append((not in_span, start, -len(words), answer))
    return min(ranked)[-1] if ranked else None


def _shared_span(
    sentence: _Sentence, spans: Counter[str], others: Sequence[_Sentence | None]
) -> str:
    """The span that most sentences name, among those that this one may be giving."""
    own = spell_answer(sentence.span, "text")

    def support(span: str) -> tuple[int, int, int, str]:
        naming = sum(
            other is not None and _named(other, Counter([span])) is not None for other in others
        )
        return naming + spans[span], span == own, len(span), span

    named = [span for span in spans if span == own or _named(sentence, Counter([span]))]
    return max(named, key=support)
