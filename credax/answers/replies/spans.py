"""The spans in which a reply announces its answer, by each source in order."""

import re
from collections.abc import Iterator

from credax.answers.phrases.decoration import first_clause
from credax.answers.replies.markers import (
    CLOSING_LENGTH,
    CODE_BLOCK,
    Span,
    listed_items,
    marked_spans,
)
from credax.answers.replies.verdicts import goes_on_to_judge, polar_value, stated_verdict
from credax.answers.words import first_sentence, has_verb, sentences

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


def announced_spans(text: str, field: str | None) -> Iterator[Span]:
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
    if (items := listed_items(text)) and items.count(", ") >= text.count("\n"):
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
