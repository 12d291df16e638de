"""One reply's answer, from the first source that applies: given, bare, announced or guessed.

Each form of question has a `Reader`, which turns the span that a source offers into an answer.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from credax.answers.form import AnswerForm, Source
from credax.answers.numbers.numerals import is_number, numbers_in
from credax.answers.phrases.decoration import REMARK_IN_LIST, asserted, first_clause, plain
from credax.answers.phrases.literals import (
    closing_literal,
    is_code,
    is_ordinary,
    is_program,
    leading_literal,
    listed_literals,
)
from credax.answers.phrases.options import Classes, LetteredOptions
from credax.answers.phrases.values import Answer, opening_letter, read_value, with_currency
from credax.answers.replies.announcements import (
    announced_spans,
    bracketed_verdict,
    polar_value,
    winner,
)
from credax.answers.replies.cleaning import Cleaned, encodable, spoken_part
from credax.answers.replies.conclusions import (
    breaks_off,
    concluded_class,
    concluded_value,
    dangles,
    is_bare,
    is_prose,
)
from credax.answers.replies.languages import misleads, with_ascii_digits, with_decimal_point
from credax.answers.replies.markers import CLOSING_LENGTH, Span, marked_spans
from credax.answers.replies.refusals import (
    COMMENT,
    MISSING,
    NO_ANSWER,
    REFUSES,
    is_failed_call,
    is_refusal,
)
from credax.answers.words import first_sentence, is_list

EMPTY_SET = "none"

_TIE = re.compile(r"\b(?:tied?|equal(?:ly)?|same|draw|both|neither)\b", re.IGNORECASE)
_EXCLAIMED = re.compile(r"^(\W*+[0-9][0-9,.]*+\**+)!++(?=$| [A-Z])")  # "42!" in prose is joy
_TERM_IN_MATHS = re.compile(r"(?:\$|\\\() ?(-?[0-9]++[a-zA-Z]) ?(?:\$|\\\))")  # $2m$ is no length
_BETWEEN_MEMBERS = re.compile(r"(?:;|,(?![0-9]{3}\b))\s*+(?:and )?| (?:and|&) ")
_NEXT_LINE = re.compile(r"(?:^|,?\n)\s*+(?:[-*•] |[0-9]++[.)] )?")
_NO_MEMBERS = re.compile(r"none(?: of (?:them|these|the \w++))?\.?|\[\]|\{\}|∅", re.IGNORECASE)
_LONGEST_MARK = 200  # characters of a reply that abstains
_TAKES_BACK = re.compile(
    r"""
      \b(?: wait | oops | actually | hold\ on | on\ second\ thought )\b [^.\n]{0,60}?
      \b(?: no(?=,) | I\ (?:forgot|missed|misread|overlooked|made\ a) | wrong | should\ be )\b
    | \bno,?\ wait\b | \bthe\ correct\ (?:total|result|value|number|amount)\b
    """,
    re.VERBOSE | re.IGNORECASE,
)
_ADOPTS = re.compile(r"\bI agree|\b(?:his|her|your) answer|\bif\b[^.\n]{1,120}, the answer", re.I)
_EXPLAINS = re.compile(r"\b(?:explanation|reasoning|because|check|verif)", re.I)
_GOES_ON = re.compile(r"=|(?:\. |\n)(?:So|Therefore|Thus|Hence)\b[^.\n]{0,200}(?:\d|\([A-Z]\))")
_IS_COMPLETE = re.compile(r"\S(?:[.!]\s|\n|\)|\*\*)")
_PLACEHOLDER = re.compile(r"[<\[{][\w ]{0,20}(?:answer|here)[\w ]{0,20}[>\]}]")  # <your answer>
_WORDS_OF_AN_ANSWER = 4  # a longer span that gives none is a remark, and the search goes on
_CACHED_LENGTH = 200  # characters; longer replies seldom repeat, and would fill the cache


class Finding(NamedTuple):
    """A reply's answer, its source, and the `prose` in which it answers if it uses sentences."""

    answer: Answer | None
    source: Source
    prose: str | None = None


DECLINED = Finding(None, "declined")
UNREAD = Finding(None, "unread")


class Reader:
    """Reads the answers of an open question: numbers, formulas, texts or Python values.

    Each method gives None where it finds no answer.
    """

    def __init__(self, form: AnswerForm) -> None:
        self.form = form
        self._marks = {read_value(mark) or mark for mark in form.abstain}

    def abstains(self, text: str) -> bool:
        """Whether a text is one that the user said means "no answer"."""
        may_be_mark = bool(self._marks) and len(text) <= _LONGEST_MARK
        return may_be_mark and (read_value(text) or text) in self._marks

    def known(self, text: str) -> Answer | None:
        """The number, class or option that is all of a text, whatever it would mean elsewhere."""
        return self.whole(text) if is_number(text) else None

    def whole(self, text: str) -> Answer | None:
        """The answer that is all of a text, such as a gold."""
        side = winner(text) if self.form.kind in ("auto", "text") else None
        return Answer(side) if side else read_value(text, self.form.kind)

    def announced(self, span: Span) -> Answer | None:
        """The answer with which a span opens. An explanation may follow it."""
        text, kind = span.text, self.form.kind
        if number := self.known(text):
            return number
        lines = text if span.delimited else span.rest.lstrip(": ")  # a value may run over several
        written = leading_literal(text, span.delimited) or leading_literal(lines, delimited=False)
        if literal := self._literal(written, text if span.labelled else ""):
            return literal
        if kind in ("literal", "exact") and not span.delimited:
            is_said = is_prose(text) and text[0] not in "'\""
            return self.concluded(text) if is_said else self.whole(first_sentence(plain(text)))
        if kind in ("auto", "maths", "text") and (polar := polar_value(plain(text))):
            return Answer(polar)
        if term := _TERM_IN_MATHS.match(text):
            return self.whole(term[1])
        is_block = "\n" in text and not span.is_field
        if is_program(text):
            return self.whole(text.removesuffix("."))
        if span.delimited or is_block or winner(text) or not re.search(r"\w", text):
            return self.whole(text)
        return self._in_phrase(text if span.labelled else _EXCLAIMED.sub(r"\1.", text))

    def concluded(self, text: str) -> Answer | None:
        """A guess at the answer of finished prose."""
        literal = self._literal(closing_literal(text[-CLOSING_LENGTH:]))
        return literal or (None if self.form.kind == "literal" else concluded_value(text))

    def listed(self, phrase: str) -> list[str]:
        """The classes or options that a phrase opens by listing."""
        return []

    def _in_phrase(self, text: str) -> Answer | None:
        """The first clause of a phrase, or the amount that it is about if it is a sentence."""
        phrase = asserted(text)
        clause = first_clause(phrase)
        if letter := opening_letter(clause):
            return letter
        sentence = clause + "." * (phrase.startswith(f"{clause}.") and not clause.istitle())
        if text.startswith("that "):
            sentence = sentence[:1].upper() + sentence[1:]
        if is_prose(sentence) and not re.match(r"[-\\$€£(]*+[0-9]", clause):
            stated = self.concluded(first_sentence(text) + ".")
            if stated or clause[0].isupper():
                return stated
        answer = read_value(clause, self.form.kind, delimited=False)
        return answer and with_currency(answer, text)

    def _literal(self, written: str | None, labelled: str = "") -> Answer | None:
        """Prose quotes names too, so under "auto" 'Paris' is code only if it is all `labelled`."""
        if written is None or self.form.kind not in ("auto", "literal"):
            return None
        is_name = written[0] == "'" and is_ordinary(written[1:-1])
        is_string = written == labelled and any(map(str.isalpha, written))
        if self.form.kind == "literal" or (is_code(written) and (is_string or not is_name)):
            return read_value(written, "literal")
        return None


class _OpenSetReader(Reader):
    """For an open question whose answer is a list in no order."""

    def whole(self, text: str) -> Answer | None:
        if _NO_MEMBERS.fullmatch(text.strip()):
            return Answer(EMPTY_SET)
        line = _on_one_line(plain(text)).strip("\\{}[]. ")
        items = listed_literals(text) or _BETWEEN_MEMBERS.split(line)
        members = {member.whole for item in items if (member := read_value(item))}
        return Answer(", ".join(sorted(members))) if members else None

    def announced(self, span: Span) -> Answer | None:
        if span.delimited or "\n" in span.text or listed_literals(span.text) is not None:
            return self.whole(span.text)
        clause = first_clause(asserted(span.text))
        return None if is_prose(clause) else self.whole(clause)

    def concluded(self, text: str) -> Answer | None:
        return None  # prose does not show where its list is complete


class _ClassReader(Reader):
    """For a question with classes or options: one of them, or under the kind "set" several."""

    def __init__(self, form: AnswerForm, classes: Classes) -> None:
        super().__init__(form)
        self._classes, self._is_set = classes, form.kind == "set"

    def known(self, text: str) -> Answer | None:
        found = self._classes.with_text(text)
        if not found and self._is_set and _NO_MEMBERS.fullmatch(text):
            return Answer(EMPTY_SET)
        return Answer(found[0]) if len(found) == 1 else None

    def whole(self, text: str) -> Answer | None:
        return self.known(text) or self._answer(self._preferred(text) or self.listed(text))

    def announced(self, span: Span) -> Answer | None:
        phrase = asserted(span.text)
        answer = self.whole(phrase) or self.whole(span.text)
        if answer or self._is_set or not span.rest or self.listed(phrase):
            return answer
        mentioned = self._classes.mentioned(first_sentence(phrase))
        return Answer(mentioned) if mentioned else None

    def concluded(self, text: str) -> Answer | None:
        answer = None if self._is_set else concluded_class(text, self._classes)
        return Answer(answer) if answer else None

    def listed(self, phrase: str) -> list[str]:
        if (items := listed_literals(phrase)) is not None:
            named = [self._classes.opening(item) for item in items]
            return [answer for each in named for answer in each] if all(named) else []
        if not self._is_set:
            return self._classes.opening(phrase)
        said = first_clause(phrase) if "\n" not in phrase else _on_one_line(phrase)
        if isinstance(self._classes, LetteredOptions) and re.fullmatch("(?:[A-Z] ?){2,26}", said):
            said = ", ".join(said.replace(" ", ""))
        listed = self._classes.opening(said)
        # A member that is no class, or one that is only offered, leaves the set in doubt.
        for place in reversed(list(self._classes.places(said))):
            said = said[: place.start] + said[place.end :]
        is_whole = " or " not in said and len(_BETWEEN_MEMBERS.split(said)) <= len(listed)
        return listed if is_whole else []

    def _answer(self, named: Sequence[str]) -> Answer | None:
        members = sorted(set(named), key=self._classes.positions.__getitem__)
        return Answer(", ".join(members)) if members and (self._is_set or not members[1:]) else None

    def _preferred(self, text: str) -> list[str]:
        """The answers that a judge's `A>B` stands for: "A>B", "Assistant A" or else option A."""
        side = winner(text)
        if side is None:
            return []
        names_side = _TIE if side == "tie" else re.compile(rf"[ _(]{side}\b", re.IGNORECASE)
        texts = self._classes.texts.items()
        found = [answer for answer, own in texts if winner(own) == side or names_side.search(own)]
        return found or self._classes.with_text(side)


def _on_one_line(text: str) -> str:
    return _NEXT_LINE.sub(", ", text).removeprefix(", ")


@lru_cache(maxsize=64)
def reader_for(options: LetteredOptions | None, form: AnswerForm) -> Reader:
    """The reader for a question's options, or else for its classes or its kind."""
    if options or form.classes:
        return _ClassReader(form, options or Classes({name: name for name in form.classes}))
    return _OpenSetReader(form) if form.kind == "set" else Reader(form)


def find_answer(reply: Cleaned | str | None, reader: Reader, question: str) -> Finding:
    """The answer of a reply, or of a text that the user gave as its answer."""
    if not isinstance(reply, Cleaned):
        return DECLINED if reply is None else _given(reply, reader)
    found = (_find if len(reply.raw) <= _CACHED_LENGTH else _find.__wrapped__)(reply, reader)
    if reply.field or found.source == "given":
        return found
    has_failed = is_failed_call(reply.text, question, reader.form.kind == "literal")
    return UNREAD if has_failed and not reader.known(reply.text) else found


@lru_cache(maxsize=2**16)
def _find(reply: Cleaned, reader: Reader) -> Finding:
    text = with_ascii_digits(spoken_part(reply.text))
    is_declared = reader.form.answer_at or reader.form.answer_pattern
    if is_declared and (span := reader.form.span_in(reply.raw)) is not None:
        is_cut = reply.cut_off and reply.raw.rstrip().endswith(span.rstrip())
        return UNREAD if is_cut else _given(encodable(span), reader)
    if not text and (reply.text or reply.cut_off):
        return UNREAD  # it broke off while thinking
    if settled := _settled(text, reader, "bare"):
        is_doubtful = is_declared or (reply.cut_off and text[-1:].isdigit())
        return UNREAD if is_doubtful and settled.answer else settled
    if is_declared:
        return UNREAD
    if reader.form.kind not in ("literal", "exact"):
        text = REMARK_IN_LIST.sub("", text)  # or else the list would end where the remark begins
    may_be_bare = reply.field is None and not reply.cut_off and is_bare(text, reader.form.kind)
    if may_be_bare and (answer := reader.announced(Span(text, delimited=False))):
        return Finding(answer, "bare")
    return _announced(text, reply, reader) or (UNREAD if reply.cut_off else _guessed(text, reader))


def _settled(text: str, reader: Reader, source: Source) -> Finding | None:
    """What a text gives if it is a mark of abstaining, a known answer, a gap or a refusal."""
    if reader.abstains(text):
        return DECLINED
    if answer := reader.known(text):
        return Finding(answer, source)
    is_value = reader.form.kind == "literal" and (text == "null" or text[:1] in ("'", '"'))
    gives_up = not text or text in MISSING or (source != "given" and is_refusal(text))
    return DECLINED if gives_up and not is_value else None


@lru_cache(maxsize=2**12)
def _given(span: str, reader: Reader) -> Finding:
    """The user's word. Only a marker inside it is dropped, as from "The answer is 17"."""
    kind = reader.form.kind
    is_empty_string = kind == "literal" and not span.strip()
    if not is_empty_string and (settled := _settled(span.strip(), reader, "given")):
        return settled
    marked = None if kind in ("literal", "exact") else next(marked_spans(span), None)
    answer = (marked and reader.announced(marked)) or reader.whole(span)
    return Finding(answer, "given") if answer else UNREAD


def _announced(text: str, reply: Cleaned, reader: Reader) -> Finding | None:
    """What the first span gives that is complete, and more than a remark about the answer."""
    if (verdict := bracketed_verdict(text)) is not None:
        return _read_span(Span(verdict), verdict, text, reader) if verdict else UNREAD
    remark = None
    for span in announced_spans(text, reply.field):
        if span.is_field and reader.form.kind == "literal":
            return Finding(reader.whole(span.text), "announced")
        written = span.text if span.delimited else with_decimal_point(span.text, text)
        span = span._replace(text=written, rest=span.rest[: len(written) + CLOSING_LENGTH])
        phrase = asserted(written)
        is_cut = not (span.delimited or span.is_field) and _is_cut(span, text, reply.cut_off)
        if is_cut or _PLACEHOLDER.match(phrase) or not written.strip(". …"):
            continue
        if span.labelled or not COMMENT.match(phrase) or reader.known(first_clause(phrase)):
            if found := _read_span(span, phrase, text, reader):
                return found
        elif first_clause(phrase).rstrip("\"”'").isalpha():
            # "The answer is valid." gives the answer only where nothing else does.
            remark = remark or _read_span(span, phrase, text, reader)
    return remark


def _is_cut(span: Span, text: str, cut_off: bool) -> bool:
    """Whether the reply `text` stops inside a span."""
    if cut_off and not _IS_COMPLETE.search(span.rest):
        return True
    return text.endswith(span.text) and dangles(span.text) and dangles(first_clause(span.text))


def _read_span(span: Span, phrase: str, text: str, reader: Reader) -> Finding | None:
    """What a span of the reply `text` gives, or None if the next source is to be tried."""
    taken_back = _TAKES_BACK.search(span.rest)
    if taken_back and (correction := _guessed(span.rest[taken_back.start() :], reader)).answer:
        return correction
    clause = first_clause(phrase)
    # A number is left to the reader, which also sees the currency before it.
    has_words = any(map(str.isalnum, clause)) and (reader.abstains(clause) or not is_number(clause))
    if has_words and (settled := _settled(clause, reader, "announced")):
        return settled
    says_none = NO_ANSWER.match(phrase) and not (span.labelled or is_list(clause))
    if says_none or REFUSES.search(clause):
        return DECLINED
    if misleads(clause, text):
        return UNREAD
    if span.labelled and not span.delimited and _heads_working(span.rest.strip()):
        return _guessed(span.rest.strip(), reader)
    prose = f"{first_sentence(phrase)}." if is_prose(clause) and clause[0].isupper() else None
    if answer := reader.announced(span):
        return Finding(answer, "announced", prose)
    if reader.listed(phrase):
        return UNREAD
    if not prose and len(clause.split()) > _WORDS_OF_AN_ANSWER:
        return None
    # In "Incorrect. The right answer is 5." only the first word is one of the classes.
    if (opening := first_sentence(text)).isalpha() and (label := reader.known(opening)):
        return Finding(label, "guess")
    return Finding(None, "unread", prose)


def _heads_working(rest: str) -> bool:
    """Whether the sentence after a label is only the first step of a solution."""
    opening = first_sentence(rest)
    later = rest[len(opening) :]
    if _EXPLAINS.search(later):
        return False
    if is_prose(opening + "."):
        return _GOES_ON.search(later) is not None
    result = numbers_in(opening.rpartition("=")[2])[:1] if "=" in opening else []
    return any(number in result for number in numbers_in(later.rpartition("=")[0]))


def _guessed(text: str, reader: Reader) -> Finding:
    if breaks_off(text):
        return Finding(None, "unread", text)
    answer = reader.concluded(text)
    if answer is None and _ADOPTS.search(text[-CLOSING_LENGTH:]):
        borrowed = next((span for span in marked_spans(text) if not span.own), None)
        answer = borrowed and reader.announced(borrowed)
    if answer is None and REFUSES.search(text[-CLOSING_LENGTH:].rpartition(". ")[2]):
        return DECLINED
    return Finding(answer, "guess" if answer else "unread", text)
