"""The short answer inside a sentence: "Rooney first scored against Arsenal" gives "arsenal"."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import groupby, islice
from typing import NamedTuple

from credax.answers.equality.keys import Asked, Words, asked_for, name_words
from credax.answers.phrases.values import DATE, Answer, read_value
from credax.answers.replies.conclusions import IS_DATA, breaks_off
from credax.answers.replies.refusals import REFUSES
from credax.answers.words import comparable_words, content_words, is_negated, sentences, vocabulary

_CAPITALISED = r"(?:[A-Z]\.|[A-ZÀ-Þ][\w'’-]*+(?:\.(?=[ ,]))?)"  # Bros. is no sentence's end
_SPAN = re.compile(
    rf"""
      \*\*(?P<bold>[^*\n]{{1,80}})\*\*
    | ["“](?P<quoted>[^"“”\n]{{1,80}})["”]
    | (?P<number> (?i:{DATE.pattern})
        | (?<![\w.]) -?[0-9] (?:[0-9]|[.,/:](?=[0-9]))*+ (?:st|nd|rd|th|s)?\b
          (?: \ (?:to\ [0-9]++|BCE?|[ap]m)\b )? )
    | (?P<name> \b{_CAPITALISED}                                 # Joan of Arc, Apollo 11
        (?: \ (?:(?:of|the|de|da|del|di|du|la|le|van|von|der|and|&)\ ){{0,2}} {_CAPITALISED} )*+
        (?: \ [0-9]{{1,2}}(?![\w,]) )? )
    """,
    re.VERBOSE,
)
_REST_OF_LIST = re.compile(rf"(?:,(?: {_CAPITALISED})++){{1,9}},? and(?: {_CAPITALISED})++")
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
            | whereas | (?<=,\ )while | despite | except
            | Unlike | Although | Though | While | Despite
            | Not\ (?=[A-Z]\w++,) | (?:people|[Mm]any|[Ss]ome)
              \ (?:\w++\ )?(?:think|believe|assume|say) )\b
      | n['’]t\b )
    (?:(?!\b(?:but|it\ is|it\ was)\b)[^,;])*+
    """,
    re.VERBOSE,
)
_DENIED_SUBJECT = re.compile(r"(?:^|(?<=[,;]))[^,;]*? (?:is|was|are|were)(?= not\b|n['’]t\b)")
_AROUND_NAME = re.compile(r"^(?:In|On|At|By|From|During|After|As|For|With) (?=[A-Z0-9])|['’]s$")
_ABBREVIATION = re.compile(r"\b[A-Z][A-Z0-9-]++ ")  # the RMS of RMS Titanic makes no other name
_CITATION = re.compile(r"\[\^?[0-9]{1,2}\^?\]|(?<=[a-z]{2})[0-9]{1,3}\b")  # Paris[1], Paris1
_CONCLUDES = re.compile(r"\W*+(?:So|Therefore|Thus|Hence|In conclusion)\b")
_SETS_OUT = re.compile(r"\b(?:[Ll]et(?:['’]s| me| us)|[Ww]e (?:must|need|will|can)|step by step)\b")
_OFFERS_SEVERAL = re.compile(r"\b(?:either|(?:could|might|may) be|maybe|perhaps)\b.* or ")
_ASKS_FOR_NUMBER = re.compile(
    r"\bhow (?:many|much|old|long|far|high)|\b(?:what|which) (?:year|number|age|century)|^when\b",
    re.I,
)
# The options that end a question are still news in its answer: "...? Poland, Peru or Chad?"
_OFFERED = re.compile(r"(?<=[?:,-]) [^?:]{1,80} or [^?:,]{1,30}\?\s*$")
_OPENERS = vocabulary(
    "according based during after before sure hello hi yes no well actually im however many "
    "some unlike although while today"
)
_ENDINGS = ("", "e", "n", "an", "ing", "ity")  # that a name of five letters or more may take
_SAME_WORD = 0.85  # how alike two spellings must be to count as one word with a slip
_LONGEST_SPAN = 100  # characters
_WORDS_BETWEEN = 3  # that a paraphrase may add to a name
_LOOKED_AT = 2000  # characters at either end of a passage
_SENTENCES_TRIED = 3  # at its start


class Sentence(NamedTuple):
    """The sentence in which a reply answers, without its side remarks.

    `span` is the part of it that looks most like the answer, and `is_stated` tells whether the
    sentence itself marks it so, as "The capital is Canberra" does.
    """

    text: str
    span: str
    is_stated: bool


def answers_in_sentences(
    passages: Sequence[str], short: Sequence[Answer], question: str
) -> list[Answer | None]:
    """A guess at the answer of each passage, given the `short` answers of the other replies.

    A sentence gives one of those if it names it and states no other. Failing that, it gives the
    span that most sentences name, among those that it may be giving.
    """
    asked = _stems(question) if " or " not in question[-80:] else frozenset()
    given = [answer for answer in short if not (asked and _stems(answer.value) <= asked)]
    given = [answer for answer in given if len(answer.value) <= _LONGEST_SPAN]
    found = [answering_sentence(passage, question) for passage in passages]
    own = [sentence and read_value(sentence.span, "text") for sentence in found]
    offered = {*given, *filter(None, own)}
    named = [
        [each for each in offered if sentence and _gives(sentence, each, question)]
        for sentence in found
    ]
    support = Counter([*given, *filter(None, own), *(each for row in named for each in row)])

    def best(answers: list[Answer], mine: Answer | None) -> Answer | None:
        ranked = [
            (each in given, support[each], each == mine, len(each.value), each)
            for each in [*answers, *filter(None, [mine])]
        ]
        return max(ranked)[-1] if ranked else None

    return list(map(best, named, own))


def _gives(sentence: Sentence, answer: Answer, question: str) -> bool:
    words, own = name_words(answer.whole), name_words(sentence.span)
    if sentence.is_stated and not (_starts(own, words) or _starts(words, own)):
        return False
    asked, others = asked_for(question), set(own) - set(words)
    if " and " in sentence.span and _starts(own, words) and others - asked.words - {"and"}:
        return False  # it is only one of the names that the sentence lists
    return names(sentence.text, words, asked)


def names(text: str, name: Words, asked: Asked) -> bool:
    """Whether a text holds a name, and not as one of two that it offers.

    Unless a person is asked for, it must not end a longer name, as in "American Samoa".
    """
    words = name_words(text)
    # In "an eyas or nestling" the second word only explains the first.
    is_glossed = re.search(r" [a-z]++ or (?!an? |the )[a-z]++(?! [A-Z])", text) is not None
    free = [
        start
        for start in _starts(words, name)
        if is_glossed or "or" not in words[max(start - 2, 0) : start + len(name) + 1]
    ]
    if not free or asked.person:
        return bool(free)
    spans = _SPAN.finditer(_ABBREVIATION.sub("", text))
    longer = [name_words(_AROUND_NAME.sub("", span["name"] or "")) for span in spans]
    before = [each[start - 1] for each in longer for start in _starts(each, name) if start]
    return len(free) > sum(word not in asked.words | {"of", "and"} for word in before)


def paraphrases(text: str, name: Words) -> bool:
    """Whether a text has a name's words close together, in another order or with a slip."""
    words, wanted = name_words(text), set(name) - {"of", "and"}
    if len(wanted) < 2 or _starts(words, name) or wanted.isdisjoint(words):
        return False
    slips = {word: get_close_matches(word, words, 1, _SAME_WORD) for word in wanted if word[4:]}
    wanted = {(slips.get(word) or [word])[0] for word in wanted}
    windows = (set(words[n : n + len(name) + _WORDS_BETWEEN]) for n in range(len(words)))
    return any(wanted <= window and "or" not in window for window in windows)


def _starts(words: Words, part: Words) -> list[int]:
    """Where a name stands among words, however it is split or ends: "sang froid", "Colombian"."""
    joined = "".join(part)
    spellings = {joined + ending for ending in _ENDINGS if not ending or len(joined) > 4}
    return [
        start
        for start, word in enumerate(words)
        if word[0] == joined[:1]
        and any("".join(words[start : start + n + 1]) in spellings for n in range(len(part) + 1))
    ]


def _stems(text: str) -> frozenset[str]:
    return frozenset(name_words(text[-_LOOKED_AT:]))


def main_clauses(passage: str, question: str) -> Iterator[str]:
    """What each sentence asserts, unless the first is in doubt.

    Of a passage that reasons, only the conclusion counts.
    """
    passage = _CITATION.sub("", passage[:_LOOKED_AT] + passage[_LOOKED_AT:][-_LOOKED_AT:])
    parts = [passage[start:end] for start, end in sentences(passage)]
    if parts and (_CONCLUDES.match(parts[-1]) or _SETS_OUT.search(parts[0])):
        parts = [] if breaks_off(passage) else parts[-1:]
    for position, part in enumerate(parts):
        is_doubtful = REFUSES.search(part) or _OFFERS_SEVERAL.search(part) or IS_DATA.search(part)
        if is_doubtful and position == 0:
            return
        if not is_doubtful and not part.endswith("?"):
            yield _main_clause(part, question)


def answering_sentence(passage: str, question: str) -> Sentence | None:
    """The first of a passage's `main_clauses` that says something new.

    If the passage breaks off, that must be a whole sentence that takes up the question's words.
    """
    asked = _stems(_OFFERED.sub("", question[-_LOOKED_AT:]))
    topic = content_words(question[-_LOOKED_AT:])
    for clause in islice(main_clauses(passage, question), _SENTENCES_TRIED):
        takes_up = clause.endswith(".") and len(content_words(clause) & topic) > len(topic) / 3
        if not takes_up and breaks_off(passage):
            continue
        for span, is_stated in _spans(clause, question):
            if len(span) <= _LONGEST_SPAN and span.lower() != "a" and _is_news(span, asked):
                before, _, after = clause.partition(span)
                rest = not _AROUND_NAME.match(before + span) and _REST_OF_LIST.match(after)
                return Sentence(clause, span + rest[0] if rest else span, is_stated)
    return None


def _main_clause(sentence: str, question: str) -> str:
    """Without what the sentence denies or says in passing, unless the question says it too."""
    if is_negated(question) and is_negated(sentence):
        return sentence

    def unless_asked(remark: re.Match[str]) -> str:
        return remark[0] if " ".join(remark[0].split()[:2]) in question else ""

    return _SIDE_REMARK.sub(unless_asked, _DENIED_SUBJECT.sub("", sentence))


def _is_news(text: str, asked: frozenset[str]) -> bool:
    """Whether a text says something that the question does not, even with a slip in it."""
    said = set(comparable_words(text)) - _OPENERS
    words = [word for word in said if re.match(r"\w$|\d", word) or content_words(word)]
    new = {word.removesuffix("s") for word in words} - asked
    return any(len(word) < 6 or not get_close_matches(word, asked, 1, _SAME_WORD) for word in new)


def predicate(sentence: str) -> str:
    """The words with which a sentence ends by equating something, if it does."""
    found = _PREDICATE.match(sentence)
    return found[1].strip(" .\"“”'‘’") if found else ""


def _spans(sentence: str, question: str) -> Iterator[tuple[str, bool]]:
    """What may be a sentence's answer, likeliest first, and whether it is marked as the answer."""
    by_look: dict[str | None, list[str]] = {"bold": [], "quoted": [], "name": [], "number": []}
    sentence = re.sub(r" \([^()]*+\)", "", sentence)
    for span in _SPAN.finditer(sentence):
        if span[0] != "I":
            by_look[span.lastgroup].append(_AROUND_NAME.sub("", span[span.lastgroup or 0]))
    yield from ((span, True) for span in by_look["bold"])
    if _ASKS_FOR_NUMBER.search(question):
        yield from ((span, False) for span in reversed(by_look["number"]))
    stated = predicate(sentence)
    marked = [*by_look["name"], *(span.strip(".,") for span in by_look["quoted"])]
    if stated in marked and not re.search(r", (?:also|commonly|who) ", sentence):
        yield stated, True
    subject = by_look["name"][:1]
    is_new = subject and _stems(subject[0]).isdisjoint(_stems(question))
    if is_new and re.match(rf"(?:The )?{re.escape(subject[0])} (?:is|was) the ", sentence):
        yield subject[0], True
    yield from ((span, False) for span in by_look["quoted"] + by_look["name"])
    yield from ((span, False) for span in filter(None, [stated, *by_look["number"]]))
    # Failing all these, the longest run of words that the question lacks.
    asked = _stems(question)
    words = re.findall(r"[\w'’-]++|\S", sentence)
    runs = [list(run) for is_new, run in groupby(words, lambda w: _is_news(w, asked)) if is_new]
    if runs:
        yield " ".join(max(reversed(runs), key=len)), False
