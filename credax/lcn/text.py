"""Reading `.lcn` text. Every error gives its line and column."""

import re
from functools import lru_cache
from os import PathLike
from typing import NoReturn

from credax._text import read_text
from credax.errors import CredaxError
from credax.lcn.formula import OPERATORS, Formula
from credax.lcn.network import Network, Sentence

MAX_NESTING = 100
MAX_LINE = 100_000

_SYMBOLS = {
    **dict.fromkeys("!~¬", "not"),
    **dict.fromkeys(["&", "&&", "∧"], "and"),
    **dict.fromkeys("^⊕", "xor"),
    "∨": "or",
    "/": "nand",
}
_PRECEDENCE = {name: level for level, name in enumerate(OPERATORS)}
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
_BAR = "'|' only separates a sentence's formula from its condition, once; a disjunction is 'or'"

_TOKEN = re.compile(r"\w+|&&|\S")
_ATOM = re.compile(r"[^\W\d]\w*")
_LABEL = re.compile(r"\s*([^:\s][^:]*):")
_NUMBER = re.compile(r"\s*([-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)")
_RELATION = re.compile(r"\s*(<=|>=|==|[=≤⩽≥⩾])")
_OPEN = re.compile(r"\s*[Pp]\s*\(")
_FLAG = re.compile(r"\s*;\s*(true\b|false\b)?", re.IGNORECASE)
_LINE_END = re.compile(r"\r\n|[\r\n\x85\u2028\u2029]")


class _MisreadError(Exception):
    def __init__(self, offset: int, cause: str) -> None:
        self.offset, self.cause = offset, cause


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
            except _MisreadError as error:
                place = f"{prefix}line {number}, column {error.offset + 1}"
                raise CredaxError(f"{place}: {error.cause}") from None
    if not sentences:
        raise CredaxError(f"{source or 'the text'} has no sentences")
    return Network(tuple(sentences))


def load(path: str | PathLike[str]) -> Network:
    """Read a network from an `.lcn` file."""
    return parse(read_text(path), str(path))


def parse_formula(text: str) -> Formula:
    """Read a formula such as `B and !C`."""
    if not isinstance(text, str):
        raise CredaxError(f"expected a formula as text, got {type(text).__name__}")
    try:
        return _formula(text)
    except _MisreadError as error:
        place = f"formula {_quote(text)}, column {error.offset + 1}"
        raise CredaxError(f"{place}: {error.cause}") from None


def _sentence(line: str, label: str) -> Sentence:
    if len(line) > MAX_LINE:
        raise _MisreadError(MAX_LINE, f"the line is longer than {MAX_LINE:,} characters")
    at, ends = 0, {}
    if named := _LABEL.match(line):
        label, at = named[1].rstrip(), named.end()
    start = at

    if not (opening := _OPEN.match(line, at)):
        value, at = _probability(line, at, "a number or P(...)")
        relation, at = _relation(line, at)
        ends = dict.fromkeys({"<=": ["lower"], ">=": ["upper"]}.get(relation, _BOTH), value)
        opening = _OPEN.match(line, at) or _expected(line, at, "P(...)")
    close = line.rfind(")")
    if close < opening.end():
        _expected(line, len(line), "')'")
    formula, given = _event(line, opening.end(), close)

    at = close + 1
    if not ends or (at < len(line) and not _FLAG.match(line, at)):
        relation, after = _relation(line, at)
        value, after = _probability(line, after, "a number")
        sides = {"<=": ["upper"], ">=": ["lower"]}.get(relation, _BOTH)
        if not ends.keys().isdisjoint(sides):
            _expected(line, at, "both comparisons to point the same way")
        ends.update(dict.fromkeys(sides, value))
        at = after
    coupled = True
    if flag := _FLAG.match(line, at):
        coupled, at = (flag[1] or "").lower() != "false", flag.end()
    if at < len(line):
        _expected(line, at, "'; True', '; False' or the end of the line")
    lower, upper = ends.get("lower", 0.0), ends.get("upper", 1.0)
    if lower > upper:
        cause = f"the lower bound {lower} is above the upper bound {upper}"
        raise _MisreadError(_skip_space(line, start), cause)
    return Sentence(label, formula, given, lower, upper, coupled)


def _event(line: str, start: int, stop: int) -> tuple[Formula, Formula | None]:
    text, bar, condition = line[start:stop].partition("|")
    if bar and text.count("(") > text.count(")"):
        raise _MisreadError(start + len(text), _BAR)
    offset = start
    try:
        formula = _formula(text)
        offset += len(text) + 1
        return formula, _formula(condition) if bar else None
    except _MisreadError as error:
        raise _MisreadError(offset + error.offset, error.cause) from None


def _probability(line: str, at: int, wanted: str) -> tuple[float, int]:
    number = _NUMBER.match(line, at) or _expected(line, at, wanted)
    value, end = float(number[1]), number.end()
    if line[end : end + 1] in (",", "%", "/"):
        raise _MisreadError(end, "write a probability with a decimal point, such as 0.25")
    if not 0 <= value <= 1:
        raise _MisreadError(number.start(1), f"{_quote(number[1])} is not between 0 and 1")
    return abs(value), end


def _relation(line: str, at: int) -> tuple[str, int]:
    relation = _RELATION.match(line, at) or _expected(line, at, "'<=', '>=' or '='")
    return _RELATIONS[relation[1]], relation.end()


def _expected(line: str, at: int, wanted: str) -> NoReturn:
    at = _skip_space(line, at)
    found = _quote(line[at:].split()[0]) if at < len(line) else "the end"
    raise _MisreadError(at, f"expected {wanted}, found {found}")


def _skip_space(line: str, at: int) -> int:
    return len(line) - len(line[at:].lstrip())


def _quote(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")


@lru_cache(maxsize=4096)
def _formula(text: str) -> Formula:
    if len(text) > MAX_LINE:
        raise _MisreadError(MAX_LINE, f"the formula is longer than {MAX_LINE:,} characters")
    reader = _FormulaReader(text)
    formula = reader.expression(0, 0)
    if reader.symbol:
        reader.refuse("an operator")
    return formula


class _FormulaReader:
    """Precedence climbing over one formula. `symbol` is the next token, or "" at the end."""

    def __init__(self, text: str) -> None:
        self.text, self.tokens = text, _TOKEN.finditer(text)
        self.advance()

    def advance(self) -> None:
        token = next(self.tokens, None)
        self.at = token.start() if token else len(self.text)
        word = token[0] if token else ""
        keyword = word.lower() in OPERATORS or word.lower() == "not"
        self.symbol: str = word.lower() if keyword else _SYMBOLS.get(word, word)

    def refuse(self, wanted: str) -> NoReturn:
        if self.symbol == "|":
            raise _MisreadError(self.at, _BAR)
        _expected(self.text, self.at, wanted)

    def expression(self, loosest: int, nesting: int) -> Formula:
        formula = self.operand(nesting)
        while (level := _PRECEDENCE.get(self.symbol, -1)) >= loosest:
            operator, operands = self.symbol, [formula]
            while self.symbol == operator:
                self.advance()
                operands.append(self.expression(level + 1, nesting + 1))
            formula = self.checked(Formula(operator, tuple(operands)))
        return formula

    def operand(self, nesting: int) -> Formula:
        self.limit(nesting // 2)  # An operator and its brackets each take a step.
        symbol = self.symbol
        if symbol in OPERATORS or not (symbol == "(" or _ATOM.fullmatch(symbol)):
            self.refuse("an atom, '!' or '('")
        if symbol.lower() in ("true", "false"):
            raise _MisreadError(self.at, f"there is no constant {symbol!r}: leave it out")
        self.advance()
        if symbol == "not":
            return self.checked(Formula("not", (self.operand(nesting + 1),)))
        if symbol != "(":
            return Formula(symbol)
        formula = self.expression(0, nesting + 1)
        if self.symbol != ")":
            self.refuse("an operator or ')'")
        self.advance()
        return formula

    def checked(self, formula: Formula) -> Formula:
        self.limit(formula.depth)
        return formula

    def limit(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise _MisreadError(self.at, f"the formula is nested more than {MAX_NESTING} deep")
