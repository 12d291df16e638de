"""Turning the LaTeX in a text into MathML, which browsers show by themselves.

A formula that cannot be shown faithfully is left as it was written.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from xml.etree import ElementTree

import nh3
from markupsafe import Markup
from math_core import LatexError, LatexToMathML

from credax.claims.markup import COMMAND, has_words, marked_parts
from credax.plumbing.printing import showable

# The converter recurses in native code, a level for each brace or command at most, and a browser
# is slow to lay out deep nests. Real formulas stay far below all three limits.
MAX_CHARACTERS, MAX_OPENINGS, MAX_DEPTH = 3_000, 400, 30

# Definitions can blow a formula up, and `\\frac` is a formula that was escaped twice.
_REFUSED = re.compile(
    r"\\(?:[gex]?def|let|(?:re)?newcommand|providecommand|DeclareMathOperator)(?![a-zA-Z])"
    r"|(?<!\\)\\\\(?:frac|sqrt|text|times|cdot|left|begin|boxed|pi)"
)
_OPENING = re.compile(r"[{\\]|[^\x00-\x7f]")  # a sign such as √ may stand for a command
_PERCENT = re.compile(r"(?<!\\)%")  # to LaTeX, the rest of the line would be a comment

_TEXT = re.compile(r"\\text[a-z]*\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\}")
_MATHS_IN_TEXT = re.compile(r"\\\((.+?)\\\)|(?<!\\)\$(.+?)(?<!\\)\$")
_TABULAR = re.compile(r"\\begin\{tabular\}(?:\[\w\])?(\{[^{}]*\})(.*)\\end\{tabular\}", re.DOTALL)
_BETWEEN_CELLS = re.compile(r"((?<!\\)&|\\\\|\\hline)")
_MULTICOLUMN = re.compile(r"\\multicolumn\{(\d)\}\{[^{}]*\}(.*)", re.DOTALL)

_CONVERTER = LatexToMathML(
    macros={
        **dict.fromkeys(("mbox", "textnormal"), r"\text{#1}"),
        **dict.fromkeys(("dotsb", "dotsi", "dotsm"), r"\cdots"),
    },
    allow_unreliable_rendering=True,
    fancy_error=False,
)
# No link, id or colour is kept, and of styles only those that line up a table.
_CLEANER = nh3.Cleaner(
    tags={
        *("math", "mrow", "mi", "mn", "mo", "mtext", "mspace", "mstyle", "mpadded", "mphantom"),
        *("mfrac", "msqrt", "mroot", "msub", "msup", "msubsup", "munder", "mover", "munderover"),
        *("mmultiscripts", "mprescripts", "menclose", "mtable", "mtr", "mtd"),
    },
    attributes={
        "*": {
            *("display", "displaystyle", "scriptlevel", "mathvariant", "notation", "width"),
            *("accent", "accentunder", "form", "stretchy", "symmetric", "largeop", "style"),
            *("movablelimits", "lspace", "rspace", "minsize", "maxsize", "linethickness"),
        }
    },
    filter_style_properties={
        *("text-align", "justify-items", "padding-left", "padding-right"),
        *("border-top", "border-right", "border-bottom", "border-left"),
    },
)
_ON_A_LINE = {
    "mfrac": "{}/{}",
    "msub": "{}_{}",
    "munder": "{}_{}",
    "msup": "{}^{}",
    "mover": "{}^{}",
    "msubsup": "{}_{}^{}",
    "munderover": "{}_{}^{}",
    "mroot": "{}^(1/{})",
}
_RELATIONS = frozenset("=≈≡<>≤≥≠⇒⟹→")
_BREAKS = _RELATIONS | frozenset("+−,×⋅·")
_PART_SIZE = 8  # elements, past which a formula may go on in the next line
_ONE_TERM = re.compile(r"[0-9.]+|.|√[0-9]+|\([^()]*\)")


class Typeset(NamedTuple):
    """Characters `start` to `end` of a text, delimiters included."""

    start: int
    end: int
    mathml: Markup


def formulas(text: str) -> Iterator[Typeset]:
    """The formulas of `text` that can be shown, in order. A drawing is shown as its code."""
    for start, end, kind, latex in marked_parts(text):
        is_display = kind in ("block", "brackets", "environment")
        if kind == "drawing":
            yield Typeset(start, end, Markup('<code class="drawing">{}</code>').format(latex))
        elif kind != "code" and (shown := mathml(latex, is_display)):
            yield Typeset(start, end, shown)


def short_formulas(text: str) -> list[Typeset]:
    r"""`formulas` for an answer, option or claim, which may be LaTeX as a whole: `2\sqrt{3}`."""
    bare = COMMAND.search(text) and not text.startswith(("'", '"'))
    if bare and not has_words(text) and (whole := mathml(text, False)):
        return [Typeset(0, len(text), whole)]
    return list(formulas(text))


@lru_cache(maxsize=4096)
def mathml(latex: str, display: bool) -> Markup | None:
    """One formula as MathML that can neither link nor fetch; None if it cannot be shown."""
    openings = len(_OPENING.findall(latex))
    if len(latex) > MAX_CHARACTERS or openings > MAX_OPENINGS or _REFUSED.search(latex):
        return None
    if "\\\\" in latex and "\\begin" not in latex:  # or the lines would run together
        latex = rf"\begin{{aligned}}{latex}\end{{aligned}}"
    latex = _TEXT.sub(_text_around_maths, _TABULAR.sub(_as_array, showable(latex)))
    try:
        markup = _CONVERTER.convert_with_local_state(
            _PERCENT.sub(r"\\%", latex), displaystyle=display
        )
        root = ElementTree.fromstring(_CLEANER.clean(markup).replace("&nbsp;", "\xa0"))
    except (LatexError, ElementTree.ParseError):
        return None
    if root.find("/".join("*" * MAX_DEPTH)) is not None:
        return None
    # Large, but in the line: the text's own line breaks place it, and a claim's mark stays by it.
    root.attrib = {"displaystyle": "true"} if display else {}
    return Markup("".join(ElementTree.tostring(part, "unicode") for part in _breakable(root)))


def on_a_line(text: str) -> str:
    r"""`text` for where MathML cannot go: `$\frac{\pi}{2} \times 3$` becomes "(π/2)×3"."""
    parts, position = [], 0
    for start, end, markup in short_formulas(text):
        line = _linear(ElementTree.fromstring(f"<mrow>{markup}</mrow>"))
        word_follows = text[end : end + 1].isalpha() and markup.startswith("<math displaystyle")
        parts += [text[position:start], line + " " * word_follows]
        position = end
    return "".join([*parts, text[position:]])


def _text_around_maths(text: re.Match[str]) -> str:
    r"""The converter takes no `\text{if $x$ is odd}`, so it gets `\text{if }x\text{ is odd}`."""
    return _MATHS_IN_TEXT.sub(lambda maths: rf"}}{maths[1] or maths[2]}\text{{", text[0])


def _as_array(tabular: re.Match[str]) -> str:
    """A table of text, which the converter lacks, as one of formulas."""
    columns, body = tabular.groups()
    pieces = _BETWEEN_CELLS.split(body)
    for place in range(0, len(pieces), 2):
        cell, spare_columns = pieces[place].strip(), 0
        if wide := _MULTICOLUMN.fullmatch(cell):
            cell, spare_columns = wide[2], int(wide[1]) - 1
        is_text = not cell or _TEXT.fullmatch(cell)
        pieces[place] = (cell if is_text else rf"\text{{{cell}}}") + "&" * spare_columns
    return rf"\begin{{array}}{columns}{' '.join(pieces)}\end{{array}}"


def _breakable(root: ElementTree.Element) -> list[ElementTree.Element]:
    """A formula in parts that end on operators, since browsers break no line inside one."""
    parts = [ElementTree.Element("math", root.attrib)]
    for child in root:
        parts[-1].append(child)
        is_long = len(list(parts[-1].iter())) > _PART_SIZE
        is_break = child.tag == "mo" and child.text in _BREAKS and "lspace" not in child.attrib
        if is_long and is_break and child is not root[-1]:
            parts.append(ElementTree.Element("math", root.attrib))
    return parts


def _linear(element: ElementTree.Element, followed: bool = False) -> str:
    """`followed` asks for brackets or a space where a digit that comes next would be misread."""
    tag, children = element.tag, list(element)
    if tag == "code":
        return "[drawing]"
    if tag in ("mphantom", "mspace"):
        return " " if element.get("width") else ""
    if tag in _ON_A_LINE:
        terms = [_term(_linear(child)) for child in children]
        if element.get("linethickness") == "0":  # a binomial coefficient
            return " choose ".join(terms)
        line = _ON_A_LINE[tag].format(*terms).replace("^∘", "°")
        return f"({line})" if followed and tag == "mfrac" else line + " " * followed

    parts = [_linear(child, followed or child is not children[-1]) for child in children]
    for index, child in enumerate(children[1:], 1):
        if child.tag == "mfrac" and children[index - 1].tag == "mn":  # a mixed number
            parts[index] = f" {parts[index]}"
    line = {"mtable": "; ", "mtr": " "}.get(tag, "").join(parts) or element.text or ""
    if tag == "msqrt":
        return f"√{_term(line)}" + " " * followed
    if tag == "mo" and line in _RELATIONS:
        return f" {line} "
    return line.replace("\u2061", " ").replace("\u2062", "")  # invisible "of" and "times"


def _term(line: str) -> str:
    line = line.strip()
    return line if _ONE_TERM.fullmatch(line) else f"({line})"
