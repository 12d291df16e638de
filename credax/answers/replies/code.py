"""The Python or JSON value that a reply gives as its answer."""

import re

from credax.answers.phrases.literals import leading_value, opening_literal
from credax.answers.replies.spans import CLOSING_LENGTH, Span

_GIVES_VALUE = re.compile(
    r"(?:\b(?:is|be|returns?|outputs?|prints?|gives|get)\b:?|==|:|->|\n)(?:```\w*+\n|[\s`*])*+"
)
_ENDS_REPLY = re.compile(r"[\s`*.]*+|[`*]*+,? (?:as|because|since|which)\b[^\n]*+")
_LEAD = re.compile(r"(?:[\s:]|\*\*(?=[\s:]))*+")
_LATEX_TEXT = re.compile(r"\\(?:text\w*+|mathtt)\{([^{}]*+)\}")
_PROGRAM = re.compile(r"\bdef \w++\(|\bassert \w++\(|\bprint\(|\bconsole\.log\(|```python|>>> ")


def is_about_code(question: str) -> bool:
    """Whether a question shows a program."""
    return _PROGRAM.search(question) is not None


def announced_literal(span: Span) -> str | None:
    """The text of the value with which a span opens. It may run over several lines."""
    if span.delimited:
        return leading_value(re.sub(r"\\([{}])", r"\1", _LATEX_TEXT.sub(r"\1", span.text)))
    return leading_value(span.text) or leading_value(_LEAD.sub("", span.rest, count=1))


def concluded_literal(text: str) -> str | None:
    """The text of the value with which a reply ends."""
    closing = "\n" + text[-CLOSING_LENGTH:]
    for gives in _GIVES_VALUE.finditer(closing):
        found = opening_literal(closing[gives.end() :])
        if found and _ENDS_REPLY.fullmatch(found[1]):
            return closing[gives.end() : len(closing) - len(found[1])]
    return None
