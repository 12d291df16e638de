"""Arithmetic inside prose and LaTeX: tokens, and their exact value. Nothing is passed to `eval`."""

import math
import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from credax.answers.numbers.numerals import (
    DIGITS,
    SCALES,
    SUFFIX,
    SUFFIXES,
    VULGAR,
    read_digits,
    read_vulgar,
)
from credax.plumbing.limits import MAX_DIGITS, MAX_NESTING


class Token(NamedTuple):
    """`kind` is "number", "word", "symbol" (mathematics that is not evaluated), "stop"
    (punctuation), "frac", "sqrt", or one of `+ - * / ^ % ( ) = ≈`."""

    kind: str
    text: str
    start: int
    end: int
    value: Fraction = Fraction(0)


_TOKEN = re.compile(
    rf"""
    (?!\ )
    (?: (?P<word> (?:divided|multiplied)\ by\b
            | [^\W\d_⁰¹²³⁴-⁹¼-¾⅐-⅞]++ (?:['’/&-][^\W\d_]++){{0,9}} (?:⁻?[¹²³])? )   # km/h, cm²
      | (?P<skip> [$€£¥₹`~&] | \\[$,;:!\ ()\[\]]
            | \\(?:left|right|displaystyle|boxed|mathbf|q?quad)\b
            | (?<![\w)])(?<![0-9]\ )\*\* | \*\*(?![0-9(]) )                       # bold
      | (?P<time> [0-9]{{1,2}}:[0-9]{{2}}(?![0-9]) )
      | (?P<mixed> [0-9]{{1,9}}
            (?: \ [0-9]{{1,2}}/[0-9]{{1,3}} (?![0-9/]|\.[0-9])                    # 2 1/2
              | \ and\ [1-9]/[2-9] (?![0-9/]|\.[0-9]|\ of|\ ?[-+*×x]\ )
              | \ ?\\[dt]?frac\{{[0-9]{{1,2}}\}}\{{[0-9]{{1,3}}\}}
              | \ ?\\[dt]?frac[0-9]{{2}} ) )
      | (?P<vulgar> (?:[0-9]{{1,9}}\ ?)? {VULGAR} )                               # 1½
      | (?P<recurring> [0-9]{{1,9}}\.[0-9]{{0,9}} \\(?:overline|bar)\{{[0-9]{{1,9}}\}} )
      | (?<=[$€£]) (?P<scaled> [0-9]{{1,3}}(?:\.[0-9]{{1,2}})? {SUFFIX} )\b       # $2.5M
      | (?P<short_frac> \\[dt]?frac\ ?[0-9]\ ?[0-9] )
      | (?P<number> {DIGITS} )
      | \\(?:text[a-z]{{0,2}}|mathrm|mbox)\ ?\{{ (?P<label>[^{{}}0-9]{{0,80}}) \}}
            (?:\^\{{?[23]\}}?)?
      | (?P<raised> ⁻?[⁰¹²³⁴-⁹]{{1,9}} )
      | (?P<other> \\[a-zA-Z]++ | \\[*%] | \*\* | [<>!]= | [-=]> | \S )
    )
    """,
    re.VERBOSE,
)
_SPELLINGS = {
    "+": ("+", "plus"),
    "-": ("-", "−", "–", "minus"),
    "*": ("*", "×", "·", "•", "⋅", "∗", r"\*", r"\times", r"\cdot", "multiplied by"),
    "/": ("/", "÷", "⁄", r"\div", "divided by"),
    "^": ("^", "**"),
    "%": ("%", r"\%", "percent"),
    "(": ("(", "[", "{"),
    ")": (")", "]", "}"),
    "=": ("=", "equals"),
    "≈": ("≈", r"\approx"),
    "frac": (r"\frac", r"\dfrac", r"\tfrac"),
    "sqrt": (r"\sqrt", "√", "sqrt"),
    "stop": (*".,;:?\"'“”‘’—\\", "=>", "->", "→", "⇒", r"\Rightarrow", r"\implies"),
}
_KINDS = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings}
_INTEGER = re.compile("[0-9]+")
_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}


def tokenize(text: str) -> list[Token]:
    """The tokens of a text, with offsets into it. Currency and markup give none."""
    tokens: list[Token] = []
    for match in _TOKEN.finditer(text):
        group = match.lastgroup
        if group == "skip" or group is None:
            continue
        written, (left, right) = match[group], match.span()
        if group in ("word", "label"):
            if written in SCALES and tokens and tokens[-1].kind == "number":
                number = tokens.pop()
                scaled = number.value * SCALES[written]
                kind = "number" if _bits(scaled) <= _MAX_BITS else "symbol"
                tokens.append(Token(kind, text[number.start : right], number.start, right, scaled))
            else:
                tokens.append(Token(_KINDS.get(written, "word"), written.strip(), left, right))
        elif group == "raised":
            exponent = int(unicodedata.normalize("NFKC", written).replace("−", "-"))
            tokens.append(Token("^", "", left, left))
            tokens.append(Token("number", written, left, right, Fraction(exponent)))
        elif group in ("other", "time"):
            tokens.append(Token(_KINDS.get(written, "symbol"), written, left, right))
        elif (value := _literal(group, written)) is not None:
            tokens.append(Token("number", written, left, right, value))
        else:
            tokens.append(Token("symbol", written, left, right))
    return tokens


def kind_at(tokens: Sequence[Token], index: int) -> str:
    """A token's kind, and "stop" past either end."""
    return tokens[index].kind if 0 <= index < len(tokens) else "stop"


def _literal(group: str, written: str) -> Fraction | None:
    if group == "number":
        return read_digits(written)
    if group == "scaled":
        suffix = written.lstrip("0123456789.")
        return Fraction(written.removesuffix(suffix)) * SUFFIXES[suffix]
    if group == "recurring":
        start, _, repeated = written.removesuffix("}").partition("{")
        start = start.partition("\\")[0]
        places = len(start.partition(".")[2])
        return Fraction(start) + Fraction(int(repeated), 10**places * (10 ** len(repeated) - 1))
    if group == "vulgar":
        return int(written[:-1].strip() or 0) + read_vulgar(written[-1])
    # In \frac12 each digit is a number of its own.
    parts = _INTEGER.findall(re.sub(r"(?<=frac) ?([0-9])", r" \1 ", written))
    whole, numerator, denominator = map(int, ["0", *parts][-3:])
    return whole + Fraction(numerator, denominator) if denominator else None


def evaluate(tokens: Sequence[Token], percent: Fraction = Fraction(1, 100)) -> Fraction | None:
    """The value of an expression, or None if it is malformed, too large or too deeply nested."""
    if len(tokens) == 1:
        return tokens[0].value if tokens[0].kind == "number" else None
    parser = _Parser(tokens, percent)
    try:
        value = parser.expression(1, 0)
    except ArithmeticError:
        return None
    return value if parser.position == len(tokens) else None


class _Parser:
    """Precedence climbing. Whatever cannot be evaluated raises ArithmeticError."""

    def __init__(self, tokens: Sequence[Token], percent: Fraction) -> None:
        self.tokens = tokens
        self.kinds = [*(token.kind for token in tokens), "end"]
        self.percent = percent
        self.position = 0

    def take(self, kind: str) -> bool:
        found = self.kinds[self.position] == kind
        self.position += found
        return found

    def expression(self, precedence: int, depth: int) -> Fraction:
        value = self.power(depth)
        while True:
            kind = self.kinds[self.position]
            operator = "*" if kind in ("(", "frac", "sqrt") else kind
            if _PRECEDENCE.get(operator, 0) < precedence:
                return value
            self.take(operator)
            other = self.expression(_PRECEDENCE[operator] + 1, depth)
            if operator in "+-":
                value = value + other if operator == "+" else value - other
            else:
                value = value * other if operator == "*" else value / other
            if _bits(value) > _MAX_BITS:
                raise OverflowError

    def power(self, depth: int) -> Fraction:
        if depth > MAX_NESTING:
            raise OverflowError
        if self.take("-"):
            return -self.power(depth + 1)
        self.take("+")
        value = self.atom(depth)
        if self.take("%"):
            value *= self.percent
        if not self.take("^"):
            return value
        exponent = self.power(depth + 1)
        if exponent.denominator != 1 or abs(exponent) * (_bits(value) - 1 or 1) > _MAX_BITS:
            raise OverflowError
        return value**exponent.numerator

    def atom(self, depth: int) -> Fraction:
        if depth > MAX_NESTING:
            raise OverflowError
        if self.take("number"):
            return self.tokens[self.position - 1].value
        if self.take("frac"):
            return self.atom(depth + 1) / self.atom(depth + 1)
        if self.take("sqrt"):
            square = self.atom(depth + 1)
            root = Fraction(math.isqrt(abs(square.numerator)), math.isqrt(square.denominator))
            if root * root == square:
                return root
        elif self.take("("):
            value = self.expression(1, depth + 1)
            if self.take(")"):
                return value
        raise ArithmeticError


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
