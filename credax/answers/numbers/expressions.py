"""Arithmetic inside prose and LaTeX: tokens, and their exact value. Nothing is passed to `eval`."""

import ast
import math
import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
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
      | (?P<other> \\sqrt\[ | \\[a-zA-Z]++ | \\[*%] | \*\* | [<>!]= | [-=]> | \S )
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
_OPERATIONS = {ast.Add: add, ast.Sub: sub, ast.Mult: mul, ast.Div: truediv}
_IN_PYTHON = {kind: kind for kind in ("frac", "sqrt", *"+-*/()")}
_IN_PYTHON |= {"number": "", "^": "**", "%": ".percent"}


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
    """The value of an expression, or None if it is malformed or too large."""
    tree = _tree(tuple(token.kind for token in tokens))
    try:
        return None if tree is None else _value(tree, tokens, percent)
    except ArithmeticError:
        return None


@lru_cache(maxsize=2**12)
def _tree(kinds: tuple[str, ...]) -> ast.expr | None:
    """Python's syntax tree for all expressions of a shape, in which a number is its position.

    A fraction is written `frac(0)(1)`, and a percentage `(0).percent`.
    """
    if len(kinds) > MAX_FORMULA_TOKENS or not _IN_PYTHON.keys() >= set(kinds):
        return None
    source, depth = [], 0
    fractions: list[int] = []  # the depth of each one that still lacks its denominator
    for position, (before, kind) in enumerate(pairwise(("stop", *kinds))):
        if before in ("number", ")", "%") and kind in ("number", "(", "frac", "sqrt"):
            if kind == "number":
                return None
            if fractions[-1:] == [depth]:
                fractions.pop()
            else:
                source.append("*")
        if kind == "frac":
            fractions.append(depth)
        depth += (kind == "(") - (kind == ")")
        source.append(_IN_PYTHON[kind] or f"({position})")
    try:
        return ast.parse(" ".join(source), mode="eval").body
    except (SyntaxError, MemoryError):
        return None


def _value(tree: ast.expr, tokens: Sequence[Token], percent: Fraction) -> Fraction:
    """Whatever has no exact value raises ArithmeticError."""

    def value(part: ast.expr) -> Fraction:
        return _value(part, tokens, percent)

    match tree:
        case ast.Constant(int(position)):
            return tokens[position].value
        case ast.UnaryOp(sign, operand):
            return -value(operand) if isinstance(sign, ast.USub) else value(operand)
        case ast.Attribute(operand):
            return value(operand) * percent
        case ast.BinOp(left, ast.Pow(), right):
            base, power = value(left), value(right)
            if power.denominator == 1 and abs(power) * (_bits(base) - 1 or 1) <= _MAX_BITS:
                return base**power.numerator
        case ast.BinOp(left, operation, right):
            return _checked(_OPERATIONS[type(operation)](value(left), value(right)))
        case ast.Call(ast.Call(ast.Name("frac"), [numerator]), [denominator]):
            return _checked(value(numerator) / value(denominator))
        case ast.Call(ast.Name("sqrt"), [operand]):
            square = value(operand)
            root = Fraction(math.isqrt(abs(square.numerator)), math.isqrt(square.denominator))
            if root * root == square:
                return root
    raise ArithmeticError


def _checked(value: Fraction) -> Fraction:
    if _bits(value) > _MAX_BITS:
        raise OverflowError
    return value


def _bits(value: Fraction) -> int:
    return max(value.numerator.bit_length(), value.denominator.bit_length())
