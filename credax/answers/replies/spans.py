"""The spans in which a reply announces its answer, by each source in order."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from credax.answers.phrases.decoration import first_clause
from credax.answers.replies.markers import CODE_BLOCK, listed_items, markers
from credax.answers.replies.verdicts import goes_on_to_judge, stated_verdict
from credax.answers.words import first_sentence, has_verb, is_list, sentences


class Span(NamedTuple):
    """The `text` that a reply marks as its answer, and the `rest` of the reply from there on.

    A `delimited` text has a marked end, as in a box. A `labelled` one follows no verb, so
    "Answer: unknown" names a class where "the answer is unknown" gives up. A JSON answer
    `is_field`, and every space in it counts.
    """

    text: str
    rest: str = ""
    delimited: bool = True
    labelled: bool = True
    is_field: bool = False


_BOLD = re.compile(r"\*{2,3}([^*\n]{1,300})(?<!:)\*{2,3}(?!:)")
_CONCLUDES = re.compile(r"\b(?:So|Therefore|Thus|Hence)\b|\b(?:output|result) is\b")
_POLAR = re.compile(
    r"""
    [*_"“\ ]*+ (yes|no|true|false)\b [*_"”']{0,3}
    (?! ,\ (?:(?:it\ is\ |it's\ )?[-$0-9.]++$|(?:yes|no|true|false)\b) )   # "No, 14." gives 14
    (?: $ | [.,;:!\n] | \ [-–—(] | \ because )                             # "No one" is no verdict
    """,
    re.VERBOSE | re.IGNORECASE,
)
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
CLOSING_LENGTH = 1500  # characters at the end of a reply, within which it concludes


def announced_spans(text: str, field: str | None) -> Iterator[Span]:
    """Each span that a reply announces as its own answer, the surest first.

    Args:
        text: The spoken part of the reply.
        field: Its JSON answer.
    """
    for marker in markers(text):
        rest = text[marker.end : marker.end + len(marker.tail) + CLOSING_LENGTH]
        if field is not None and text.startswith(f": {field.strip()}".strip(), marker.end - 1):
            yield Span(field, rest, delimited="\n" in field and not has_verb(field), is_field=True)
        elif marker.own and (marker.labelled or not goes_on_to_judge(text, marker.end)):
            yield Span(marker.tail, rest, marker.delimited, marker.labelled)
    for source in (_verdict, _closing_bold, _lone_code, _opening_label):
        if span := source(text):
            yield span


def polar_value(text: str) -> str | None:
    """The yes, no, true or false with which a text opens."""
    match = _POLAR.match(text)
    return match[1] if match and not is_list(first_sentence(text), longest=1) else None


def _verdict(text: str) -> Span | None:
    verdict = stated_verdict(text)
    return verdict and Span(verdict.text, text[verdict.start :][:CLOSING_LENGTH], delimited=False)


def _closing_bold(text: str) -> Span | None:
    """The one bold phrase of the last line, if the reply ends on it or on a remark about it."""
    line = text[-CLOSING_LENGTH:].rpartition("\n")[2]
    start = max((start for start, _ in sentences(_BOLD.sub(_masked, line))), default=0)
    bold = list(_BOLD.finditer(line, max(0, start - 1)))
    if len(bold) != 1 or bold[0][1].startswith("Step"):
        return None
    if first_clause(line[bold[0].end() - 1 :]).strip("* .!"):
        return None
    is_denied = re.search(r"(?:\bnot|n['’]t|\bthan|\bor) (?:\w++ )?$", line[: bold[0].start()])
    return None if is_denied else Span(bold[0][1], line[bold[0].start() :], delimited=False)


def _masked(match: re.Match[str]) -> str:
    return "X" * len(match[0])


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
        return Span(polar, text[:CLOSING_LENGTH])
    if (option := _OPTION.match(text)) and not _OPTION.search(text, option.end()):
        return Span(option[1], text[:CLOSING_LENGTH])
    opening = first_sentence(text[:CLOSING_LENGTH])
    label = _OPENING_LABEL.fullmatch(opening)
    explanation = text[len(opening) :][:CLOSING_LENGTH]
    if not label or _NO_LABEL.fullmatch(label[1]) or _CONCLUDES.search(explanation):
        return None
    is_heading = "=" in explanation and not label[1][-1].isdigit()
    is_explained = has_verb(explanation) or explanation.rstrip().endswith(".")
    return Span(label[1], text[:CLOSING_LENGTH]) if is_explained and not is_heading else None
