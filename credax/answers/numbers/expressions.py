"""Arithmetic inside prose and LaTeX: tokens, and their exact value. Nothing is passed to `eval`."""

import math
import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from operator import add, mul, sub, truediv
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
from credax.plumbing.limits import MAX_DIGITS, MAX_FORMULA_TOKENS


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
    (?: (?!sqrt\[) (?P<word> (?:divided|multiplied)\ by\b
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
      | (?P<other> \\?sqrt\[ | \\[a-zA-Z]++ | \\[*%] | \*\* | [<>!]= | [-=>]> | << | \S )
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
    "=": ("=", "equals", ">>"),  # a calculator's mark, <<3*4=12>>12, equals what follows it
    "≈": ("≈", r"\approx"),
    "frac": (r"\frac", r"\dfrac", r"\tfrac"),
    "sqrt": (r"\sqrt", "√", "sqrt"),
    "stop": (*".,;:?\"'“”‘’—\\", "<<", "=>", "->", "→", "⇒", r"\Rightarrow", r"\implies"),
}
_KINDS = {spelling: kind for kind, spellings in _SPELLINGS.items() for spelling in spellings}
_INTEGER = re.compile("[0-9]+")
_MAX_BITS = math.ceil(MAX_DIGITS * math.log2(10))
_OPERATIONS = {"+": add, "-": sub, "*": mul, "/": truediv}
_BINDING = {"+": 1, "-": 1, "*": 2, "/": 2, "^": 4}  # a sign binds with 3


def tokenize(text: str) -> list[Token]:
    """The tokens of a text, with offsets into it. Currency and markup give none."""
    tokens: list[Token] = []
    for match in _TOKEN.finditer(text):
        group = match.lastgroup
        if group == "skip" or group is None:
            continue
        written, (left, right) = match[group], match.span()
        if written in SCALES and tokens and tokens[-1].kind == "number":
            number = tokens.pop()
            scaled = number.value * SCALES[written]
            kind = "number" if _bits(scaled) <= _MAX_BITS else "symbol"
            tokens.append(Token(kind, text[number.start : right], number.start, right, scaled))
        elif group in ("word", "label"):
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
    """The value of an expression, or None if it is malformed, irrational or too large."""
    if len(tokens) == 1 and tokens[0].kind == "number":
        return tokens[0].value
    if len(tokens) > MAX_FORMULA_TOKENS:
        return None
    ahead = [Token("stop", "", 0, 0), *reversed(tokens)]
    try:
        value = _expression(ahead, percent)
    except (ArithmeticError, RecursionError):
        return None
    return value if len(ahead) == 1 else None


def amount(tokens: Sequence[Token]) -> Fraction | None:
    """The value of an expression as an answer, in which 25% is 25 with a unit."""
    is_percentage = len(tokens) < 5 and [token.kind for token in tokens[-1:]] == ["%"]
    return evaluate(tokens[:-1] if is_percentage else tokens)


def _expression(ahead: list[Token], percent: Fraction, above: int = 0) -> Fraction:
    """Take an operand off the stack `ahead`, and the operators that bind `above` a strength."""
    value = _operand(ahead, percent)
    while True:
        is_implied = ahead[-1].kind in ("(", "frac", "sqrt")
        operator = "*" if is_implied else ahead[-1].kind
        if _BINDING.get(operator, 0) <= above:
            return value
        if not is_implied:
            ahead.pop()
        if operator == "^":
            power = _expression(ahead, percent, above=3)
            if power.denominator > 1 or abs(power) * (_bits(value) - 1 or 1) > _MAX_BITS:
                raise ArithmeticError
            value **= power.numerator
        else:
            value = _OPERATIONS[operator](value, _expression(ahead, percent, _BINDING[operator]))
        if _bits(value) > _MAX_BITS:
            raise OverflowError


def _operand(ahead: list[Token], percent: Fraction) -> Fraction:
    token = ahead.pop()
    match token.kind:
        case "number":
            value = token.value
        case "+" | "-":
            value = _OPERATIONS[token.kind](0, _expression(ahead, percent, above=3))
        case "(":
            value = _expression(ahead, percent)
            if ahead.pop().kind != ")":
                raise ArithmeticError
        case "frac":
            value = _operand(ahead, percent) / _operand(ahead, percent)
        case "sqrt":
            square = _operand(ahead, percent)
            value = Fraction(math.isqrt(abs(square.numerator)), math.isqrt(square.denominator))
            if value * value != square:
                raise ArithmeticError
        case _:
            raise ArithmeticError
    if ahead[-1].kind == "%":
        ahead.pop()
        return value * percent
    return value


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
