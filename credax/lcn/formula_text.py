"""Reading a formula from text. Every error gives its column."""

import re
from functools import lru_cache
from typing import NoReturn

from credax.errors import CredaxError
from credax.lcn.formula import ATOM, MAX_NESTING, OPERATORS, Formula
from credax.lcn.values import COMPARISON, unquoted, value_atom

MAX_LINE = 100_000

_SYMBOLS = {
    **dict.fromkeys("!~¬", "not"),
    **dict.fromkeys(["&", "&&", "∧"], "and"),
    **dict.fromkeys("^⊕", "xor"),
    "∨": "or",
    "/": "nand",
}
_PRECEDENCE = {name: level for level, name in enumerate(OPERATORS)}
STRAY_BAR = (
    "'|' only separates a sentence's formula from its condition, once; a disjunction is 'or'"
)
_TOKEN = re.compile(r"\w+|&&|\S")
_TOKEN_OR_COMPARISON = re.compile(rf"{COMPARISON.pattern} | {_TOKEN.pattern}", re.VERBOSE)


class MisreadError(Exception):
    def __init__(self, offset: int, cause: str) -> None:
        self.offset, self.cause = offset, cause


def parse_formula(text: str) -> Formula:
    """Read a formula such as `B and !C` or `Weather=rain or Wet`."""
    if not isinstance(text, str):
        raise CredaxError(f"expected a formula as text, got {type(text).__name__}")
    try:
        return read_formula(text)
    except MisreadError as error:
        place = f"formula {quote(text)}, column {error.offset + 1}"
        raise CredaxError(f"{place}: {error.cause}") from None


def as_formula(formula: str | Formula) -> Formula:
    """A formula as it is, or read from text."""
    return formula if isinstance(formula, Formula) else parse_formula(formula)


def expected(line: str, at: int, wanted: str) -> NoReturn:
    at = skip_space(line, at)
    found = quote(line[at:].split()[0]) if at < len(line) else "the end"
    raise MisreadError(at, f"expected {wanted}, found {found}")


def skip_space(line: str, at: int) -> int:
    return len(line) - len(line[at:].lstrip())


def quote(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")


@lru_cache(maxsize=4096)
def read_formula(text: str) -> Formula:
    if len(text) > MAX_LINE:
        raise MisreadError(MAX_LINE, f"the formula is longer than {MAX_LINE:,} characters")
    reader = _FormulaReader(text)
    formula = reader.expression(0, 0)
    if reader.symbol:
        reader.refuse("an operator")
    return formula


class _FormulaReader:
    """Precedence climbing over one formula. `symbol` is the next token, or "" at the end."""

    def __init__(self, text: str) -> None:
        pattern = _TOKEN_OR_COMPARISON if "=" in text or "≠" in text else _TOKEN
        self.text, self.tokens = text, pattern.finditer(text)
        self.advance()

    def advance(self) -> None:
        self.token = token = next(self.tokens, None)
        self.at = token.start() if token else len(self.text)
        word = token[0] if token else ""
        keyword = word.lower() in OPERATORS or word.lower() == "not"
        self.symbol: str = word.lower() if keyword else _SYMBOLS.get(word, word)

    def refuse(self, wanted: str) -> NoReturn:
        if self.symbol == "|":
            raise MisreadError(self.at, STRAY_BAR)
        expected(self.text, self.at, wanted)

    def expression(self, loosest: int, nesting: int) -> Formula:
        formula = self.operand(nesting)
        while (level := _PRECEDENCE.get(self.symbol, -1)) >= loosest:
            operator, operands = self.symbol, [formula]
            while self.symbol == operator:
                self.advance()
                operands.append(self.expression(level + 1, nesting + 1))
            formula = Formula(operator, tuple(operands))
        self.limit(formula.depth)
        return formula

    def operand(self, nesting: int) -> Formula:
        self.limit(nesting // 2)  # An operator and its brackets each take a step.
        symbol, token = self.symbol, self.token
        if token and token.lastgroup:
            self.advance()
            atom = Formula(value_atom(unquoted(token["name"]), unquoted(token["value"])))
            return ~atom if token["relation"] in ("!=", "≠") else atom
        if symbol in OPERATORS or not (symbol == "(" or ATOM.fullmatch(symbol)):
            self.refuse("an atom, '!' or '('")
        if symbol.lower() in ("true", "false"):
            raise MisreadError(self.at, f"there is no constant {symbol!r}: leave it out")
        self.advance()
        if symbol == "not":
            return Formula("not", (self.operand(nesting + 1),))
        if symbol != "(":
            return Formula(symbol)
        formula = self.expression(0, nesting + 1)
        if self.symbol != ")":
            self.refuse("an operator or ')'")
        self.advance()
        return formula

    def limit(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise MisreadError(self.at, f"the formula is nested more than {MAX_NESTING} deep")
