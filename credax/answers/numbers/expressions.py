"""Arithmetic inside prose and LaTeX: tokens, and their exact value. Nothing is passed to `eval`."""

import math
import operator
import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

from credax.answers.numbers.numerals import (
    DIGITS,
    SCALES,
    SUFFIX,
    SUFFIXES,
    VULGAR,
    read_digits,
    read_vulgar,
)
from credax.plumbing.limits import MAX_DIGITS

if TYPE_CHECKING:
    from lark import Tree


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
_OPERATIONS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
# Each kind of token in the grammar of formulas, whose degree sign binds as a percent sign does.
_SYMBOLS = {"number": "", "frac": "÷", "sqrt": "√", "%": "°"} | {kind: kind for kind in "+-*/^()"}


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
    kinds, values = tuple(token.kind for token in tokens), [token.value for token in tokens]
    try:
        # The two commonest shapes need no parser, which takes a moment to load.
        if kinds == ("number",):
            return values[0]
        if len(kinds) == 3 and kinds[::2] == ("number", "number") and kinds[1] in _OPERATIONS:
            return _checked(_OPERATIONS[kinds[1]](values[0], values[2]))
        tree = _tree(kinds)
        return None if tree is None else _value(tree, values, percent)
    except ArithmeticError:
        return None


@lru_cache(maxsize=2**12)
def _tree(kinds: tuple[str, ...]) -> "Tree | None":
    """One tree for all expressions of a shape: each number is written as its token's position."""
    pairs = set(pairwise(kinds))
    if not _SYMBOLS.keys() >= set(kinds) or pairs & {
        (end, "number") for end in ("number", ")", "%")
    }:
        return None
    from credax.answers.equality.grammar import parse_symbols

    return parse_symbols([_SYMBOLS[kind] or str(position) for position, kind in enumerate(kinds)])


def _value(tree: "Tree", values: list[Fraction], percent: Fraction) -> Fraction:
    """Whatever has no exact value raises ArithmeticError."""
    parts: list[Any] = [
        each if isinstance(each, str) else _value(each, values, percent) for each in tree.children
    ]
    match tree.data, parts:
        case "number", [position]:
            return values[int(position)]
        case ("items", [value]) | ("brackets", [_, value, _]):
            return value
        case "signed", [sign, value]:
            return -value if sign == "-" else value
        case "sum", [first, *rest]:
            signed = zip(rest[::2], rest[1::2], strict=True)
            return _checked(first + sum(-term if sign == "-" else term for sign, term in signed))
        case "product", factors:
            return _checked(Fraction(math.prod(factors)))
        case "divisor", [value]:
            return 1 / value
        case "fraction", [numerator, denominator]:
            return _checked(numerator / denominator)
        case "degrees", [value]:
            return value * percent
        case "power", [base, exponent] if exponent.denominator == 1:
            if abs(exponent) * (_bits(base) - 1 or 1) <= _MAX_BITS:
                return base**exponent.numerator
        case "square_root", [square]:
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
