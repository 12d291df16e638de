"""The expressions in prose and LaTeX, and their exact value. Nothing is passed to `eval`.

"3 bags * $4 per bag" is 3 * 4, with the words as its units. Each token gets one letter for its
role, and patterns over those letters find the expressions:

    n  a number                 w  a word                    k  a word that opens a clause
    r  a root or \\frac          v  a variable                l  a word that links: "per"
    ~  the minus of -3          u  a unit's letter: "3 m"    g  a word that calculates: "half"
    [  a bracket after a space  a  either: "3m", "AD"        &  "and" or "or"
    .  punctuation              ?  other mathematics         x, t, f  "x", "times", "of"

Each of + - * / ^ % ( ) = stands for itself.
"""

import math
import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import accumulate
from operator import add, mul, sub, truediv
from typing import NamedTuple

import regex

from credax.answers.numbers.numerals import (
    DIGITS,
    SCALES,
    SUFFIX,
    SUFFIXES,
    VULGAR,
    read_digits,
    read_vulgar,
)
from credax.answers.numbers.units import known_unit
from credax.plumbing.limits import MAX_DIGITS, MAX_FORMULA_TOKENS, MAX_NESTING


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

_WORDS = {
    "k": "so then therefore thus hence because since which that is are was were be has have had "
    "gets get gives makes means but if when while will would he she they we it there total "
    "need needs requires takes uses costs earns pays spends",
    "l": "per at for every each in by to from than over with less",
    "g": "log ln sin cos tan exp gcd lcm max min root square cube half twice double triple third "
    "quarter factorial choose average mean sum",
    "x": "x",
    "t": "times",
    "f": "of",
    "&": "and or",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_KIND_ROLES = {"number": "n", "frac": "r", "sqrt": "r", "stop": ".", "symbol": "?", "≈": "="}
_IS_WORD = re.compile(r"[~/](?=[wlgk]) | k(?=[+*/^=])", re.VERBOSE)  # 4-week, $2/egg, "3 total +"
_IS_TIMES = re.compile(r"(?:[xt] | (?<=[%)])f | (?<=/n)f) (?=[n(\[r])", re.VERBOSE)  # 20% of 50
_SIDE = regex.compile(
    r"""
    (?<sum> (?&term) (?: (?: [-~+*/] | (?<![wvuax])\^ | (?<=[n%)])(?=[(\[r]) ) (?&term) )*+ )
    (?(DEFINE) (?<term>
        [-~]? r? (?: n | [(\[] (?&sum) \) ) %?
        (?<words> [wvualgxtf] | (?<!=[^=k]*)&        # "K = 1/4 and J = 1/3" are two equations
                | [(\[] (?: (?<=[wvualgxtf].) | (?=[^()\[=]*[wlgk]) ) [^()\[=]*+ \)  # 20 (weekdays)
        ){0,8}+ ) )
    """,
    regex.VERBOSE,
)
# The roles right before and right after an expression that make it a part of a formula.
_FORMULA_BEFORE = re.compile(r"(?: [-~+*/^?rvux] [(\[]? | a[(\[] | [)%] ) $", re.VERBOSE)
_FORMULA_AFTER = re.compile(r"[-~+*/^?(rvx] | \[ (?![wlgk]|[^)]*=)", re.VERBOSE)
# The roles in an expression, and those before it, that may hide some of its work.
_HIDES_WORK = re.compile(r"[vax] | (?<![n/])u | nr | n\(n/n\)", re.VERBOSE)  # 2x + 3, 23(1/2)
_WORDS_CALCULATE = re.compile(
    r"""
    (?: [-+*/^~] [^.=k]{1,7} | g [^.=k]{0,2}      # "half of [10 + 6]"
      | (?<!=) n [^.=kn]{0,3} [ltf&] | n ) $      # "3 bags of [4 + 2]"
    """,
    re.VERBOSE,
)
_WORKING_ASIDE = re.compile(r"n\[[-~n]")  # 14 (3 * 4 + 2)
_BRACKET = re.compile(r"[(\[)]")
_EDGE = Token("stop", "", -1, -1)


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
        elif group not in ("other", "time") and (value := _literal(group, written)) is not None:
            tokens.append(Token("number", written, left, right, value))
        else:
            tokens.append(Token(_KINDS.get(written, "symbol"), written, left, right))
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


class Side:
    """An expression at positions `first` to `last` of a sentence. Its `tokens` hold no words."""

    def __init__(self, sentence: list[Token], found: regex.Match[str]) -> None:
        self.first, self.last = found.span()
        self._sentence, self._roles = sentence, found.string
        self._words = {at for span in found.spans("words") for at in range(*span)}
        self._own = [at for at in range(self.first, self.last) if at not in self._words]
        self._before = self._roles[max(0, self.first - 8) : self.first]
        self.tokens = [sentence[at] for at in self._own]
        self.calculates = len([at for at in self._own if self._roles[at] in "nr"]) > 1
        self.opens_clause = self._before[-1:] in ("", ".", "k", "(", "[")

    @property
    def units(self) -> list[str]:
        """The words in it that may say what it counts."""
        return [self._sentence[at].text.lower() for at in self._words if self._roles[at] in "wvuag"]

    @property
    def is_algebra(self) -> bool:
        """Whether it may be only a part of a formula, as in "2x + 3"."""
        return bool(
            _FORMULA_BEFORE.search(self._before)
            or _FORMULA_AFTER.match(self._roles, self._own[-1] + 1)
            or _WORKING_ASIDE.search(self._roles, self.first, self.last)
            or (self._roles[self.first] == "-" and not self._before.endswith("="))
        )

    @property
    def doubtful(self) -> bool:
        """Whether it is algebra, or words in it or around it may carry part of the calculation."""
        return self.is_algebra or bool(
            _HIDES_WORK.search(self._roles, self.first, self.last)
            or _WORDS_CALCULATE.search(self._before)
            or self._roles.startswith(tuple("-~+*/^r"), self.last)
            or any(self._roles[at] == "n" for at in self._words)  # "2 bottles ($4) + 1 pack ($5)"
        )


def find_sides(tokens: list[Token]) -> list[Side]:
    """The expressions of a sentence, in order. One past the limits of a formula has none."""
    roles = "".join(map(_role, [_EDGE, *tokens], tokens, [*tokens[1:], _EDGE]))
    depths = [0, *accumulate(-1 if each == ")" else 1 for each in _BRACKET.findall(roles))]
    if len(tokens) > MAX_FORMULA_TOKENS or max(depths) - min(depths) > MAX_NESTING:
        return []
    roles, tokens = _IS_WORD.sub("w", roles), list(tokens)
    for times in _IS_TIMES.finditer(roles):
        tokens[times.start()] = tokens[times.start()]._replace(kind="*")
    return [Side(tokens, found) for found in _SIDE.finditer(_IS_TIMES.sub("*", roles))]


def _role(before: Token, token: Token, after: Token) -> str:
    match token.kind:
        case "word" if before.end == token.start and before.kind in ("number", ")"):
            return _word_role(token.text, True)
        case "word" if token.end == after.start and after.kind in ("number", "("):  # H2, sin(3)
            return "x" if token.text == "x" else "v"
        case "word":
            is_article = token.text in ("a", "A", "I") and after.kind in ("word", "number")
            return "w" if is_article else _word_role(token.text, False)
        case "-" if token.end == after.start:
            return "~"
        case "(" if before.end < token.start:
            return "["
        case "stop" if token.text != "<<":
            # 3,5 and 2 : 3 and f'(3) are more than their numbers.
            is_even = token.end == after.start or before.end < token.start
            joins = before.kind == after.kind == "number" and is_even
            return "?" if joins or (token.text in ("'", "’") and after.kind == "(") else "."
    return _KIND_ROLES.get(token.kind, token.kind)


@lru_cache(maxsize=2**12)
def _word_role(word: str, is_glued: bool) -> str:
    if is_glued and word != "x":
        return "a" if known_unit(word) or word[2:] or word in ("st", "nd", "rd", "th") else "v"
    # "she'll" has a verb in it, and a \text{...} may hold a whole clause.
    if any(_ROLES.get(part) == "k" for part in re.split("['’ ]", word.lower())):
        return "k"
    if unit := re.fullmatch("([mgLlsh])|(?!X)[A-Z]{1,3}", word):
        return "u" if unit[1] else "a"
    return _ROLES.get(word.lower(), "v" if len(word) == 1 or word == "pi" else "w")
