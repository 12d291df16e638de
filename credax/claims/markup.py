"""Where a reply's formulas, code and bold phrases stand, so that no claim ends inside one."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_BRACES = r"\{(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+\}"
_MARKUP = re.compile(
    rf"""
    (?=[`\\$\[])
    (?: (?P<code> ```.*?(?:```|\Z) | `[^`\n]++` ) | \\\\         # \\ opens nothing
      | (?P<drawing> \[asy\] .*? (?:\[/asy\]|\Z) )               # code in Asymptote
      | \$\$ (?P<block> (?:[^$\\]|\\.)++ ) \$\$                  # $$x$$
      | \\\[ (?P<brackets> (?:[^\\]|\\[^\[\]])++ ) \\\]          # \[x\]
      | \\\( (?P<parentheses> (?:[^\\]|\\[^()])++ ) \\\)         # \(x\)
      | \$ (?P<dollars> (?:[^$\\\n]|\\.|\n(?!\n))++ ) \$ (?!\d)  # $x$, but not "$5 or $6"
      | (?P<environment> \\begin\{{ (?P<name>[a-zA-Z]++\*?) \}} .{{0,3000}}?
          \\end\{{ (?P=name) \}} )
      | (?P<command> \\[a-zA-Z]{{2,}}+ (?:\[[\w^{{}}]{{1,9}}\])? (?:{_BRACES})*+
          | \\[$%] )                                             # \boxed{{3}}, with no delimiters
    )
    """,
    re.VERBOSE | re.DOTALL,
)
COMMAND = re.compile(
    r"\\(?:text[a-z]*|mathrm|mbox|operatorname|begin|end)\s*\{[^{}]*\}|\\[a-zA-Z]+"
)
"""A LaTeX command, with its argument if that is text."""

_WORDS = re.compile(r"[a-z]{4}|[a-zA-Z]{2} [a-zA-Z]{2}|\b(?:and|or|is|of|to|for|per|the)\b")
_NUMBER_THEN_OPERATOR = re.compile(r"\s*[0-9.].*[-+*/=(×]\s*", re.DOTALL)
_BOLD = re.compile(r"(?<![\w)])\*\*[^\s*][^\n]{0,400}?(?<!\s)\*\*(?![0-9(])")  # but not 2**3


class Marked(NamedTuple):
    """Code or a formula at characters `start` to `end`. Its `content` has no LaTeX delimiters.

    `kind` is "code", "drawing", or how the formula is delimited: "block", "brackets",
    "parentheses", "dollars", "environment" or "command".
    """

    start: int
    end: int
    kind: str
    content: str


def marked_parts(text: str) -> Iterator[Marked]:
    """The code and the formulas of `text`, in order."""
    position = 0
    while found := _MARKUP.search(text, position):
        position, kind = found.end(), found.lastgroup
        if kind == "dollars" and _is_money(found[kind]):
            position = found.start() + 1
        elif kind is not None:
            yield Marked(found.start(), found.end(), kind, found[kind])


def unbroken_spans(text: str) -> list[tuple[int, int]]:
    """The stretches of `text` that lose their meaning if they are cut, in order and apart."""
    marked = [(part.start, part.end) for part in marked_parts(text)]
    spans: list[tuple[int, int]] = []
    for start, end in sorted([*marked, *(bold.span() for bold in _BOLD.finditer(text))]):
        if spans and start < spans[-1][1]:
            spans[-1] = spans[-1][0], max(end, spans[-1][1])
        else:
            spans.append((start, end))
    return spans


def has_words(latex: str) -> bool:
    """Whether there is prose outside the commands, which a formula would not hold."""
    return bool(_WORDS.search(COMMAND.sub("#", latex)))


def _is_money(between: str) -> bool:
    """Whether two dollar signs around this are prices, as in "$5 each, or 6$" and "$2*3=$"."""
    is_prose = between[0].isspace() != between[-1].isspace() or has_words(between)
    if "\\" in between.replace("\\$", "") or "^" in between:
        return is_prose and between[0].isdigit() and between[-1].isspace()
    return is_prose or bool(_NUMBER_THEN_OPERATOR.fullmatch(between))
