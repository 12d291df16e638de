"""Reading `.lcn` text. Every error gives its line and column."""

import re
from os import PathLike

from credax._text import read_text
from credax.errors import CredaxError
from credax.lcn.formula import Formula
from credax.lcn.formula_text import (
    MAX_LINE,
    STRAY_BAR,
    MisreadError,
    expected,
    quote,
    read_formula,
    skip_space,
)
from credax.lcn.network import Network, Sentence

_RELATIONS = {
    "<=": "<=",
    "≤": "<=",
    "⩽": "<=",
    ">=": ">=",
    "≥": ">=",
    "⩾": ">=",
    "=": "=",
    "==": "=",
}
_BOTH = ["lower", "upper"]

_LABEL = re.compile(r"\s*([^:\s][^:]*):")
_NUMBER = re.compile(r"\s*([-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")
_RELATION = re.compile(r"\s*(<=|>=|==|[=≤⩽≥⩾])")
_OPEN = re.compile(r"\s*[Pp]\s*\(")
_FLAG = re.compile(r"\s*;\s*(true\b|false\b)?", re.IGNORECASE)
_LINE_END = re.compile(r"\r\n|[\r\n\x85\u2028\u2029]")


def parse(text: str, source: str | None = None) -> Network:
    """Read a network from `.lcn` text. `source` names the text in error messages.

    A line is `label: lower <= P(formula | given) <= upper ; False`. The label, the condition, the
    flag and either bound may be left out, and `P(formula) = value` sets both bounds.
    """
    if not isinstance(text, str):
        raise CredaxError(f"expected .lcn text, got {type(text).__name__}; `load` reads a file")
    prefix = f"{source}, " if source else ""
    sentences: list[Sentence] = []
    for number, line in enumerate(_LINE_END.split(text), 1):
        # Files joined with `cat` carry a byte-order mark on later lines too.
        line = line.lstrip("\ufeff").partition("#")[0].rstrip()
        if line:
            try:
                sentences.append(_sentence(line, f"s{len(sentences) + 1}"))
            except MisreadError as error:
                place = f"{prefix}line {number}, column {error.offset + 1}"
                raise CredaxError(f"{place}: {error.cause}") from None
    if not sentences:
        raise CredaxError(f"{source or 'the text'} has no sentences")
    return Network(tuple(sentences))


def load(path: str | PathLike[str]) -> Network:
    """Read a network from an `.lcn` file."""
    return parse(read_text(path), str(path))


def _sentence(line: str, label: str) -> Sentence:
    if len(line) > MAX_LINE:
        raise MisreadError(MAX_LINE, f"the line is longer than {MAX_LINE:,} characters")
    at, ends = 0, {}
    if named := _LABEL.match(line):
        label, at = named[1].rstrip(), named.end()
    start = at

    if not (opening := _OPEN.match(line, at)):
        value, at = _probability(line, at, "a number or P(...)")
        relation, at = _relation(line, at)
        ends = dict.fromkeys({"<=": ["lower"], ">=": ["upper"]}.get(relation, _BOTH), value)
        opening = _OPEN.match(line, at) or expected(line, at, "P(...)")
    close = line.rfind(")")
    if close < opening.end():
        expected(line, len(line), "')'")
    formula, given = _event(line, opening.end(), close)

    at = close + 1
    if not ends or (at < len(line) and not _FLAG.match(line, at)):
        relation, after = _relation(line, at)
        value, after = _probability(line, after, "a number")
        sides = {"<=": ["upper"], ">=": ["lower"]}.get(relation, _BOTH)
        if not ends.keys().isdisjoint(sides):
            expected(line, at, "both comparisons to point the same way")
        ends.update(dict.fromkeys(sides, value))
        at = after
    coupled = True
    if flag := _FLAG.match(line, at):
        coupled, at = (flag[1] or "").lower() != "false", flag.end()
    if at < len(line):
        expected(line, at, "'; True', '; False' or the end of the line")
    lower, upper = ends.get("lower", 0.0), ends.get("upper", 1.0)
    if lower > upper:
        cause = f"the lower bound {lower} is above the upper bound {upper}"
        raise MisreadError(skip_space(line, start), cause)
    return Sentence(label, formula, given, lower, upper, coupled)


def _event(line: str, start: int, stop: int) -> tuple[Formula, Formula | None]:
    text, bar, condition = line[start:stop].partition("|")
    if bar and text.count("(") > text.count(")"):
        raise MisreadError(start + len(text), STRAY_BAR)
    offset = start
    try:
        formula = read_formula(text)
        offset += len(text) + 1
        return formula, read_formula(condition) if bar else None
    except MisreadError as error:
        raise MisreadError(offset + error.offset, error.cause) from None


def _probability(line: str, at: int, wanted: str) -> tuple[float, int]:
    number = _NUMBER.match(line, at) or expected(line, at, wanted)
    value, end = float(number[1]), number.end()
    if line[end : end + 1] in (",", "%", "/"):
        raise MisreadError(end, "write a probability with a decimal point, such as 0.25")
    if not 0 <= value <= 1:
        raise MisreadError(number.start(1), f"{quote(number[1])} is not between 0 and 1")
    return abs(value), end


def _relation(line: str, at: int) -> tuple[str, int]:
    relation = _RELATION.match(line, at) or expected(line, at, "'<=', '>=' or '='")
    return _RELATIONS[relation[1]], relation.end()
