"""The Python or JSON value that a reply gives as its answer."""

import re

from credax.answers.phrases.literals import (
    is_code,
    is_ordinary,
    leading_value,
    opening_literal,
    spell_literal,
)
from credax.answers.phrases.values import declines, is_comment
from credax.answers.replies.cleaning import Cleaned
from credax.answers.replies.conclusions import CLOSING_LENGTH, is_sentence
from credax.answers.replies.markers import Marker, markers
from credax.answers.replies.turns import spoken_part
from credax.plumbing.limits import MAX_LITERAL_CHARACTERS

_MAY_HOLD_CODE = re.compile(
    r"""
    ['"\[{(] (?<![\w\\].) (?: (?<=['"\[]) | [)}] | [^(){}]{0,200}?[,:] ) | b['"] | set\( | assert
    """,
    re.VERBOSE,
)
_GIVES_VALUE = re.compile(
    r"(?:\b(?:is|be|returns?|outputs?|prints?|gives|get)\b:?|==|:|->|\n)(?:```\w*+\n|[\s`*])*+"
)
_ENDS_REPLY = re.compile(r"[\s`*.]*+|[`*]*+,? (?:as|because|since|which)\b[^\n]*+")
_LEAD = re.compile(r"(?:[\s:]|\*\*(?=[\s:]))*+")
_LATEX_TEXT = re.compile(r"\\(?:text\w*+|mathtt)\{([^{}]*+)\}")
_PROGRAM = re.compile(r"\bdef \w++\(|\bassert \w++\(|\bprint\(|\bconsole\.log\(|```python|>>> ")
_BARE_LENGTH = 300


def read_literal(reply: Cleaned) -> str | None:
    """The value that a reply gives. An announced answer that is no value is a string."""
    text = spoken_part(reply.text)
    if reply.field is not None and "Final answer:" in text:
        return spell_literal(reply.field)
    marker = _last_marker(text)
    if marker is None:
        concluded = _concluded(text)
        is_bare = 0 < len(text) < _BARE_LENGTH and "\n" not in text and not is_sentence(text)
        answer = concluded or (text if is_bare and not declines(text) else None)
    else:
        tail = _tail(text, marker)
        line = tail if marker.delimited else tail.partition("\n")[0].strip().removesuffix(".")
        answer = leading_value(tail) or (is_sentence(line) and _concluded(line)) or line
    return spell_literal(answer) if answer else None


def is_about_code(question: str) -> bool:
    """Whether a question shows a program."""
    return _PROGRAM.search(question) is not None


def announced_code(reply: Cleaned, quoted_words: bool = False) -> str | None:
    """The value that a reply gives, if it is written as only code is: `'aB '` or `{'k': 4}`.

    Prose quotes a name or a number too, as in "The answer is 'Paris'", so that counts only with
    `quoted_words`.
    """
    written = reply.text[-CLOSING_LENGTH:] if reply.field is None else reply.field
    if not _MAY_HOLD_CODE.search(written):
        return None
    text = spoken_part(reply.text)
    marker = _last_marker(text)
    tail = _tail(text, marker) if marker else ""
    value = leading_value(tail) if marker else _concluded(text)
    if not value or not (is_code(value) or "assert " in tail[:30]):
        return None
    if value[0] == "'" and is_ordinary(value[1:-1]) and not quoted_words:
        in_prose = marker is None or not marker.labelled or tail.startswith(f"{value}.")
        if in_prose or not any(map(str.isalpha, value)):
            return None
    return spell_literal(value)


def _last_marker(text: str) -> Marker | None:
    for marker in markers(text):
        # A "?" inside a string does not put the answer in doubt.
        is_own = marker.own or (marker.labelled and is_code(marker.tail.removesuffix(".")))
        if is_own and (marker.labelled or not (is_comment(marker.tail) or declines(marker.tail))):
            return marker
    return None


def _tail(text: str, marker: Marker) -> str:
    """What follows a marker. A value may be longer than a marker's own tail, and span lines."""
    if marker.delimited:
        unboxed = _LATEX_TEXT.sub(r"\1", marker.tail)
        return re.sub(r"\\([{}])", r"\1", unboxed)
    return _LEAD.sub("", text[marker.end : marker.end + MAX_LITERAL_CHARACTERS], count=1)


def _concluded(text: str) -> str | None:
    """The text of the value that is all of a reply, or with which it ends."""
    closing = "\n" + text[-CLOSING_LENGTH:]
    for gives in _GIVES_VALUE.finditer(closing):
        found = opening_literal(closing[gives.end() :])
        if found and _ENDS_REPLY.fullmatch(found[1]):
            return closing[gives.end() : len(closing) - len(found[1])]
    return None
