"""One reply's answer, from the first source that applies: given, bare, announced or guessed."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from credax.answers.form import Source
from credax.answers.numbers.numerals import is_number, numbers_in
from credax.answers.phrases.decoration import REMARK_IN_LIST, asserted, first_clause
from credax.answers.phrases.values import Answer
from credax.answers.readers import Reader
from credax.answers.replies.cleaning import Cleaned, encodable, spoken_part
from credax.answers.replies.conclusions import breaks_off, dangles, is_bare, is_prose
from credax.answers.replies.languages import misleads, with_ascii_digits, with_decimal_point
from credax.answers.replies.markers import (
    CLOSING_LENGTH,
    CODE_BLOCK,
    Span,
    listed_items,
    marked_spans,
)
from credax.answers.replies.refusals import (
    COMMENT,
    MISSING,
    NO_ANSWER,
    REFUSES,
    is_failed_call,
    is_refusal,
)
from credax.answers.replies.verdicts import (
    bracketed_verdict,
    goes_on_to_judge,
    polar_value,
    stated_verdict,
)
from credax.answers.words import first_sentence, has_verb, is_list, sentences


class Finding(NamedTuple):
    """A reply's answer, its source, and the `prose` in which it answers if it uses sentences."""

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
_ADOPTS = re.compile(r"\bI agree|\b(?:his|her|your) answer|\bif\b[^.\n]{1,120}, the answer", re.I)
_EXPLAINS = re.compile(r"\b(?:explanation|reasoning|because|check|verif)", re.I)
_GOES_ON = re.compile(r"=|(?:\. |\n)(?:So|Therefore|Thus|Hence)\b[^.\n]{0,200}(?:\d|\([A-Z]\))")
_IS_COMPLETE = re.compile(r"\S(?:[.!]\s|\n|\)|\*\*)")
_PLACEHOLDER = re.compile(r"[<\[{][\w ]{0,20}(?:answer|here)[\w ]{0,20}[>\]}]")  # <your answer>
_WORDS_OF_AN_ANSWER = 4  # a longer span that gives none is a remark, and the search goes on
_CACHED_LENGTH = 200  # characters; longer replies seldom repeat, and would fill the cache
_BOLD = re.compile(r"\*{2,3}([^*\n]{1,300})(?<!:)\*{2,3}(?!:)")
_CONCLUDES = re.compile(r"\b(?:So|Therefore|Thus|Hence)\b|\b(?:output|result) is\b")
_OPENING_LABEL = re.compile(r"[*_\"]*+((?:[Nn]ot |[Vv]ery )?[\w$%.,/+-]+?)[*_\"]*+[.!]?[*_]*+")
_OPTION = re.compile(r"\**+\(?\b([A-J])\)")
_NO_LABEL = re.compile(
    r"""
      sure | ok(?:ay)? | alright | certainly | absolutely | hello | hi | hey | thanks | great | well
    | hm+ | sorry | wait | solution | analysis | explanation | reasoning | steps? | summary
    | calculations? | given | problem | question | response | evaluation | [0-9]\.
    """,
    re.VERBOSE | re.IGNORECASE,
)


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
    for span in _announced_spans(text, reply.field):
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


def _announced_spans(text: str, field: str | None) -> Iterator[Span]:
    """Each span that a reply, with the JSON answer `field`, announces as its own, surest first."""
    for span in marked_spans(text):
        if field is not None and span.rest.startswith(f" {field.strip()}".rstrip()[:100]):
            yield Span(field, span.rest, "\n" in field and not has_verb(field), is_field=True)
        elif span.own and (span.labelled or not goes_on_to_judge(span.rest)):
            yield span
    for source in (stated_verdict, _closing_bold, _lone_code, _opening_label):
        if found := source(text):
            yield found


def _closing_bold(text: str) -> Span | None:
    """The one bold phrase of the last line, if the reply ends on it or on a remark about it."""
    line = text[-CLOSING_LENGTH:].rpartition("\n")[2]
    masked = _BOLD.sub(lambda bold: "X" * len(bold[0]), line)
    start, _ = max(sentences(masked), default=(0, 0))
    bold = list(_BOLD.finditer(line, max(0, start - 1)))
    if len(bold) != 1 or bold[0][1].startswith("Step"):
        return None
    if first_clause(line[bold[0].end() - 1 :]).strip("* .!"):
        return None
    is_denied = re.search(r"(?:\bnot|n['’]t|\bthan|\bor) (?:\w++ )?$", line[: bold[0].start()])
    return None if is_denied else Span(bold[0][1], line[bold[0].start() :], delimited=False)


def _lone_code(text: str) -> Span | None:
    """The only block of code, unless the reply goes on to draw a conclusion from it."""
    blocks = list(CODE_BLOCK.finditer(text))
    if len(blocks) != 1 or _CONCLUDES.search(text, blocks[0].end()):
        return None
    return Span(blocks[0]["code"])


def _opening_label(text: str) -> Span | None:
    """A word or an option that stands before its explanation: "Negative. The parcel came late." """
    items = "" if text[0].isdigit() else listed_items(text)  # numbers may only order its steps
    if items and items.count(", ") >= text.count("\n"):
        return Span(items)
    if polar := polar_value(text):
        return Span(polar, text)
    if (option := _OPTION.match(text)) and not _OPTION.search(text, option.end()):
        return Span(option[1], text)
    opening = first_sentence(text[:CLOSING_LENGTH])
    label = _OPENING_LABEL.fullmatch(opening)
    explanation = text[len(opening) :][:CLOSING_LENGTH]
    if not label or _NO_LABEL.fullmatch(label[1]) or _CONCLUDES.search(explanation):
        return None
    is_heading = "=" in explanation and not label[1][-1].isdigit()
    is_explained = has_verb(explanation) or explanation.rstrip().endswith(".")
    return Span(label[1], text) if is_explained and not is_heading else None
