"""One reply's answer, from the first source that applies."""

import re
from functools import lru_cache
from typing import NamedTuple

from credax.answers.form import AnswerForm, Source
from credax.answers.numbers.numerals import numbers_in
from credax.answers.phrases.decoration import asserted, first_clause, plain
from credax.answers.phrases.programs import is_program
from credax.answers.phrases.values import Answer, read_value
from credax.answers.readers import Reader
from credax.answers.replies.cleaning import Cleaned
from credax.answers.replies.conclusions import breaks_off, dangles, is_prose
from credax.answers.replies.declared import span_at, span_by_pattern
from credax.answers.replies.languages import misleads, with_ascii_digits, with_decimal_point
from credax.answers.replies.markers import markers
from credax.answers.replies.refusals import declines, is_comment, is_missing, is_refusal, refuses
from credax.answers.replies.spans import CLOSING_LENGTH, Span, announced_spans
from credax.answers.replies.turns import spoken_part
from credax.answers.words import first_sentence, sentences
from credax.plumbing.limits import MAX_LITERAL_CHARACTERS


class Finding(NamedTuple):
    """A reply's answer, or None, and its source.

    `prose` is the passage in which the reply answers, if it does so in sentences.
    """

    answer: Answer | None
    source: Source
    prose: str | None = None


DECLINED = Finding(None, "declined")
UNREAD = Finding(None, "unread")

_TAKES_BACK = re.compile(
    r"""
      \b(?: wait | oops | actually | hold\ on | on\ second\ thought )\b [^.\n]{0,60}?
      \b(?: no(?=,) | I\ (?:forgot|missed|misread|overlooked|made\ a) | wrong | should\ be )\b
    | \bno,?\ wait\b | \bthe\ correct\ (?:total|result|value|number|amount)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ADOPTS = re.compile(
    r"\b(?:I agree|(?:his|her|your) answer|if\b[^.\n]{1,120}, (?:then )?the answer)", re.I
)
_EXPLAINS = re.compile(r"\b(?:explanation|reasoning|because|check|verif)", re.I)
_GOES_ON = re.compile(r"(?:\. |\n)(?:So|Therefore|Thus|Hence)\b[^.\n]{0,200}(?:[0-9]|\([A-Z]\))")
_IS_COMPLETE = re.compile(r"\S(?:[.!]\s|\n|\)|\*\*)")
_LABEL_AND_REASON = re.compile(r"(?:[Nn]ot )?[^ ,]++,? (?:because|since|as it|as the) ")
_CACHED_LENGTH = 200  # characters; longer replies seldom repeat, and would fill the cache


def find_answer(reply: Cleaned | str, reader: Reader, form: AnswerForm) -> Finding:
    """The answer of a reply, or of a text that the user gave as its answer."""
    length = len(reply if isinstance(reply, str) else reply.raw)
    find = _find if length <= _CACHED_LENGTH else _find.__wrapped__
    return find(reply, reader, form.kind, form.answer_at, form.answer_pattern, form.abstain)


@lru_cache(maxsize=2**16)
def _find(
    reply: Cleaned | str,
    reader: Reader,
    kind: str,
    path: str | None,
    pattern: str | None,
    abstain: tuple[str, ...],
) -> Finding:
    search = _Search(reader, kind, abstain)
    if isinstance(reply, str):
        return search.given(reply)
    text = with_ascii_digits(spoken_part(reply.text))
    if path or pattern:
        span = span_at(reply.raw, path) if path else span_by_pattern(reply.raw, pattern or "")
        if span is None:
            return DECLINED if search.has_no_answer(text) and text == reply.text else UNREAD
        is_cut = reply.cut_off and reply.raw.rstrip().endswith(span.rstrip())
        return UNREAD if is_cut else search.given(span)
    if not text and (reply.text or reply.cut_off):
        return UNREAD  # it broke off while thinking
    return search.read(text, reply)


class _Search(NamedTuple):
    """Tries the sources of a span in order, for one form of question."""

    reader: Reader
    kind: str
    abstain: tuple[str, ...]

    def given(self, span: str) -> Finding:
        """The user's word. Only a marker inside it is dropped, as from "The answer is 17"."""
        if known := self._known(span.strip()):
            return Finding(known.answer, "given") if known.answer else known
        if is_missing(span.strip()) and self.kind != "literal":
            return DECLINED
        marker = None if self.kind in ("literal", "exact") else next(markers(span), None)
        if marker:
            answer = self.reader.announced(Span(marker.tail, span, marker.delimited))
        else:
            answer = self.reader.whole(span)
        return Finding(answer, "given") if answer else UNREAD

    def read(self, text: str, reply: Cleaned) -> Finding:
        """The answer in the spoken `text` of a reply: announced, bare or guessed."""
        if known := self._known(text):
            return known
        if self.has_no_answer(text):
            return DECLINED
        if is_program(text) and not reply.cut_off and (answer := self.reader.whole(text)):
            return Finding(answer, "bare")
        remarked = None
        for span in announced_spans(text, reply.field):
            if reply.cut_off and not (span.delimited or _IS_COMPLETE.search(span.rest)):
                continue
            if (found := self._announced(span, text)) and found.source == "guess":
                return found
            if found and is_comment(asserted(span.text)) and not span.labelled:
                remarked = remarked or found  # "The answer is valid." may be about an earlier one
            elif found:
                return found
        if remarked or reply.cut_off:
            return remarked or UNREAD
        return self._bare(text) or self._guessed(text)

    def has_no_answer(self, text: str) -> bool:
        """Whether a reply is a refusal, or the mark of a missing value."""
        is_value = self.kind == "literal" and (text == "null" or text[:1] in ("'", '"'))
        return self._abstains(text) or (not is_value and (is_missing(text) or is_refusal(text)))

    def _abstains(self, text: str) -> bool:
        if not self.abstain or len(text) > _CACHED_LENGTH:
            return False
        value = read_value(text) or text
        return any((read_value(mark) or mark) == value for mark in self.abstain)

    def _known(self, text: str) -> Finding | None:
        """What the user declared: a mark of abstaining, a class or an option."""
        if self._abstains(text):
            return DECLINED
        answer = self.reader.known(text)
        return Finding(answer, "bare") if answer else None

    def _announced(self, span: Span, text: str) -> Finding | None:
        """What a span gives, or None if it gives nothing and the next source is to be tried."""
        if not span.delimited:
            span = span._replace(text=with_decimal_point(span.text, text))
        phrase = asserted(span.text)
        clause = first_clause(phrase)
        if taken_back := _TAKES_BACK.search(span.rest):
            correction = self._guessed(span.rest[taken_back.start() :].strip())
            if correction.answer:
                return correction
        if known := self._known(clause):
            return Finding(known.answer, "announced") if known.answer else known
        is_any_string = self.kind == "literal" and span.labelled
        if not is_any_string:
            is_remark = is_comment(phrase) and (
                (" " in clause and not span.labelled) or phrase[0] in "<[{$"
            )
            is_cut = (
                not (span.delimited or span.is_field)
                and text.endswith(span.text)
                and dangles(span.text)
            )
            if not span.text.strip() or is_remark or is_cut:
                return None
            gives_up = self.has_no_answer(clause or "?") and any(map(str.isalpha, clause))
            if gives_up or refuses(clause) or (declines(phrase) and not span.labelled):
                return DECLINED
        if misleads(clause, text):
            return UNREAD
        if span.labelled and not span.delimited and _heads_working(phrase, span.rest):
            return self._guessed(
                span.text.rstrip(". ") + "." if span.is_field else span.rest.strip()
            )
        answer = self.reader.announced(span)
        if is_prose(clause) and clause[0].isupper() and not is_any_string:
            return Finding(
                answer, "announced" if answer else "unread", first_sentence(phrase) + "."
            )
        if answer is None and self.reader.offers_several(phrase):
            return UNREAD
        return Finding(answer, "announced") if answer else None

    def _bare(self, text: str) -> Finding | None:
        """A reply of one line that is no sentence is its own answer."""
        is_line = "\n" not in text and len(text) <= MAX_LITERAL_CHARACTERS
        if self.kind == "literal" and is_line and text[:1] in "'\"[{(":
            return Finding(self.reader.whole(text), "bare")
        if not is_line or len(list(sentences(text))) > 1 or next(markers(text), None):
            return None
        is_sentence = is_prose(plain(text)) and not _LABEL_AND_REASON.match(text)
        if is_sentence or dangles(text) or misleads(text, text):
            return None
        answer = self.reader.announced(Span(text, text, delimited=False))
        return Finding(answer, "bare") if answer else UNREAD

    def _guessed(self, text: str) -> Finding:
        if breaks_off(text):
            return Finding(None, "unread", text)
        answer = self.reader.concluded(text)
        if answer is None and _ADOPTS.search(text[-CLOSING_LENGTH:]):
            borrowed = next((marker for marker in markers(text) if not marker.own), None)
            answer = borrowed and self.reader.announced(Span(borrowed.tail, delimited=False))
        if answer is None and refuses(text[-CLOSING_LENGTH:].rpartition(". ")[2]):
            return DECLINED
        return Finding(answer, "guess" if answer else "unread", text)


def _heads_working(phrase: str, rest: str) -> bool:
    """Whether the phrase after a label is only the first step of a solution."""
    rest = rest.strip() or phrase
    opening = first_sentence(rest)
    later = rest[len(opening) :]
    if _EXPLAINS.search(later):
        return False
    if is_prose(opening + "."):
        return "=" in later or _GOES_ON.search(later) is not None
    result = numbers_in(opening.rpartition("=")[2])[:1] if "=" in opening else []
    return any(number in result for number in numbers_in(later.rpartition("=")[0]))
