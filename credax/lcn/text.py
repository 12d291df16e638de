"""Reading `.lcn` text. Every error gives its line and column."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

from credax.errors import CredaxError
from credax.lcn.formula import (
    MAX_LINE,
    NAME,
    QUOTED,
    STRAY_BAR,
    VALUE,
    Formula,
    MisreadError,
    expected,
    quote,
    read_formula,
    skip_space,
    unquoted,
)
from credax.lcn.network import Network, VertexListError
from credax.lcn.sentences import (
    Sentence,
    VertexList,
    check_declaration,
    check_declared,
    distribution,
)

Item = TypeVar("Item")

MAX_LINES = 1_100_000

# The ends that each comparison bounds, with the probability on its left.
_BOUNDED = {
    **dict.fromkeys(["<=", "≤", "⩽"], ("upper",)),
    **dict.fromkeys([">=", "≥", "⩾"], ("lower",)),
    **dict.fromkeys(["=", "=="], ("lower", "upper")),
}
_OPPOSITE = {"lower": "upper", "upper": "lower"}

# my rule:
_LABEL = re.compile(r"\s*([^:\s][^:]*):")
# 1, 0.25, .25 or 2.5e-1
NUMBER = re.compile(r"\s*([-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")
_RELATION = re.compile(r"\s*(<=|>=|==|[=≤⩽≥⩾])")
_OPEN = re.compile(r"\s*[Pp]\s*\(")
_FLAG = re.compile(r"\s*;\s*(true\b|false\b)?", re.IGNORECASE)
_QUOTED = re.compile(QUOTED)
_NAME = re.compile(rf"\s*({NAME})")
_VALUE = re.compile(rf"\s*({VALUE})")
# Sky in {sun, rain, snow}
_DECLARATION = re.compile(
    rf"""
    \s* ({NAME}) \s* (?:\bin|∈) \s* \{{
    (?! [^}}]* \}} \s* : )              # but not a label, as in `x in {{1, 2}}: P(a) = 0.5`
    """,
    re.IGNORECASE | re.VERBOSE,
)
# The `) in {` of a list of vertices.
_VERTICES = re.compile(r"\)\s*(?:in|∈)\s*\{", re.IGNORECASE)
LINE_END = re.compile(r"\r\n|[\r\n\x85\u2028\u2029]")


def parse(text: str, source: str | None = None) -> Network:
    """Read a network from `.lcn` text. `source` names the text in error messages.

    A sentence is `label: lower <= P(formula | given) <= upper ; False`. The label, the condition,
    the flag and either bound may be left out, and `P(formula) = value` sets both bounds.

    A line `Sky in {sun, rain, snow}` declares a variable, whose atoms are `Sky=sun` and so on. One
    of its rows may be a list of vertices: `P(Sky | Cold) in {(0.5, 0.2, 0.3), (0.7, 0.2, 0.1)}`.
    """
    if not isinstance(text, str):
        raise CredaxError(f"expected .lcn text, got {type(text).__name__}; `load` reads a file")
    written = LINE_END.split(text, MAX_LINES)
    if len(written) > MAX_LINES:
        raise CredaxError(f"{source or 'the text'} has more than {MAX_LINES:,} lines")
    # Files joined with `cat` carry a byte-order mark on later lines too.
    lines = {number: line.lstrip("\ufeff") for number, line in enumerate(written, 1) if line}
    declared: dict[str, tuple[str, ...]] = {}
    sentences: list[Sentence] = []
    vertex_lists: dict[int, VertexList] = {}
    prefix = f"{source}, " if source else ""
    try:
        # A variable may be declared below the sentences that use it.
        for number in list(lines) if "{" in text else ():
            if _DECLARATION.match(lines[number]):
                _declare(lines.pop(number), declared)
        for number, line in lines.items():
            found = _statement(line, declared, len(sentences), len(vertex_lists))
            if isinstance(found, Sentence):
                sentences.append(found)
            elif found:
                vertex_lists[number] = found
        if not (sentences or vertex_lists):
            raise CredaxError(f"{source or 'the text'} has no sentences")
        return Network(tuple(sentences), tuple(declared.items()), tuple(vertex_lists.values()))
    except MisreadError as error:
        raise CredaxError(
            f"{prefix}line {number}, column {error.offset + 1}: {error.cause}"
        ) from None
    except VertexListError as error:
        number = list(vertex_lists)[error.position]
        raise CredaxError(f"{prefix}line {number}, column 1: {error}") from None


def _declare(line: str, declared: dict[str, tuple[str, ...]]) -> None:
    line, _ = _without_comment(line, quotes=True)
    opening = _DECLARATION.match(line)
    assert opening
    name = unquoted(opening[1])
    values, at = _items(line, opening.end(), "}", _value)
    _expect_end(line, at)
    if name in declared:
        raise MisreadError(opening.start(1), f"{name} is declared twice")
    _checked(opening.start(1), check_declaration, name, values)
    declared[name] = values


def _statement(
    line: str, declared: dict[str, tuple[str, ...]], sentences: int, vertex_lists: int
) -> Sentence | VertexList | None:
    """What a line states, if anything. Without a label it is numbered after those before it."""
    line, masked = _without_comment(line, quotes=bool(declared))
    if not line:
        return None
    label, at = "", 0
    if named := _LABEL.match(masked):
        label, at = line[named.start(1) : named.end(1)].rstrip(), named.end()
    found: Sentence | VertexList
    if "{" in masked and (vertices := _VERTICES.search(masked, at)):
        found = _vertex_list(line, masked, at, label or f"v{vertex_lists + 1}", vertices)
    else:
        found = _sentence(line, masked, at, label or f"s{sentences + 1}")
    for formula in (getattr(found, "formula", None), found.given):
        for atom in formula.atoms if formula and (declared or "=" in str(formula)) else ():
            _checked(max(line.find(atom, at), at), check_declared, atom, declared)
    return found


def _without_comment(line: str, quotes: bool) -> tuple[str, str]:
    """The line, and a copy that is blank between `quotes`, in which to look for punctuation."""
    masked = _QUOTED.sub(lambda found: "_" * len(found[0]), line) if quotes else line
    masked = masked.partition("#")[0].rstrip()
    if len(masked) > MAX_LINE:
        raise MisreadError(MAX_LINE, f"the line is longer than {MAX_LINE:,} characters")
    return line[: len(masked)], masked


def _sentence(line: str, masked: str, start: int, label: str) -> Sentence:
    at = start
    ends: dict[str, float] = {}
    if not (opening := _OPEN.match(line, at)):
        value, at = _probability(line, at, "a number or P(...)")
        sides, at = _relation(line, at)
        ends = {_OPPOSITE[side]: value for side in sides}
        opening = _OPEN.match(line, at) or expected(line, at, "P(...)")
    close = masked.rfind(")")
    if close < opening.end():
        expected(line, len(line), "')'")
    formula, given = _event(line, masked, opening.end(), close)

    at = close + 1
    if not ends or (at < len(line) and not _FLAG.match(line, at)):
        sides, after = _relation(line, at)
        value, after = _probability(line, after, "a number")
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
    return _checked(opening.end(), Sentence, label, formula, given, lower, upper, coupled)


def _event(line: str, masked: str, start: int, stop: int) -> tuple[Formula, Formula | None]:
    bar = masked.find("|", start, stop)
    if bar < 0:
        return _formula(line, start, stop), None
    if masked.count("(", start, bar) > masked.count(")", start, bar):
        raise MisreadError(bar, STRAY_BAR)
    return _formula(line, start, bar), _formula(line, bar + 1, stop)


def _formula(line: str, start: int, stop: int) -> Formula:
    try:
        return read_formula(line[start:stop])
    except MisreadError as error:
        raise MisreadError(start + error.offset, error.cause) from None


def _probability(line: str, at: int, wanted: str) -> tuple[float, int]:
    number = NUMBER.match(line, at) or expected(line, at, wanted)
    value, end = float(number[1]), number.end()
    if line[end : end + 1] in (",", "%", "/"):
        raise MisreadError(end, "write a probability with a decimal point, such as 0.25")
    if not 0 <= value <= 1:
        raise MisreadError(number.start(1), f"{quote(number[1])} is not between 0 and 1")
    return abs(value), end


def _relation(line: str, at: int) -> tuple[tuple[str, ...], int]:
    relation = _RELATION.match(line, at) or expected(line, at, "'<=', '>=' or '='")
    return _BOUNDED[relation[1]], relation.end()


def _vertex_list(line: str, masked: str, at: int, label: str, braces: re.Match[str]) -> VertexList:
    """`braces` has matched from the bracket that closes `P(` to the opening brace."""
    opening = _OPEN.match(line, at) or expected(line, at, "P(...)")
    name = _NAME.match(line, opening.end()) or expected(line, opening.end(), "a variable")
    at, given = skip_space(line, name.end()), None
    if masked[at] == "|":
        given = _formula(line, at + 1, braces.start())
    elif at != braces.start():
        expected(line, at, "'|' or ')', as vertices are for all the values of a variable")
    vertices, at = _items(line, braces.end(), "}", _vertex)
    _expect_end(line, at)
    return VertexList(label, unquoted(name[1]), given, vertices)


def _vertex(line: str, at: int) -> tuple[tuple[float, ...], int]:
    start = skip_space(line, at)
    if not line.startswith("(", start):
        expected(line, at, "a vertex such as (0.2, 0.8)")
    numbers, at = _items(line, start + 1, ")", _number)
    return _checked(start, distribution, numbers), at


def _number(line: str, at: int) -> tuple[float, int]:
    number = NUMBER.match(line, at) or expected(line, at, "a number")
    return float(number[1]), number.end()


def _value(line: str, at: int) -> tuple[str, int]:
    value = _VALUE.match(line, at) or expected(line, at, "a value")
    return unquoted(value[1]), value.end()


def _items(
    line: str, at: int, closing: str, read_item: Callable[[str, int], tuple[Item, int]]
) -> tuple[tuple[Item, ...], int]:
    """One item or more, with commas between them, and the offset after `closing`."""
    items = []
    while True:
        item, at = read_item(line, at)
        items.append(item)
        at = skip_space(line, at)
        if line.startswith(closing, at):
            return tuple(items), at + 1
        if not line.startswith(",", at):
            expected(line, at, f"',' or {closing!r}")
        at += 1


def _expect_end(line: str, at: int) -> None:
    if line[at:].strip() not in ("", ";"):
        expected(line, at, "the end of the line")


def _checked(at: int, function: Callable[..., Item], *arguments: Any) -> Item:
    """`function(*arguments)`, whose complaint is about the column at the offset `at`."""
    try:
        return function(*arguments)
    except CredaxError as error:
        raise MisreadError(at, str(error)) from None
