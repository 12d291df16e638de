"""Calculations in a sentence, checked with exact fractions.

A calculation fails only if no fair reading makes it true: rounding, percentages, a change of
unit and a running total such as "3 + 4 = 7 * 2 = 14" all pass. One that fails but may have been
misread, such as "2x + 3 = 11", counts as unchecked.
"""

import math
import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise, product

from credax.answers.numbers.expressions import Side, Token, evaluate, find_sides, tokenize
from credax.answers.numbers.numerals import as_float
from credax.answers.numbers.units import known_unit
from credax.answers.words import vocabulary
from credax.claims.graph import StatedClaim

_WORTH_READING = re.compile(
    r"""
      [=≈] | \\approx | equal
    | (?: [-+*/×÷}] | %\ of | times | plus | minus | d\ by | \ x )      # "3 times 4 is"
      \ ?\$?[0-9] [^=]{0,40}? \ (?:is|gives)
    """,
    re.VERBOSE,
)
_OTHER_ARITHMETIC = re.compile(
    r"""
      mod\b | modul[oa] | \\equiv | ≡ | \\mathbb\{?[ZF] | \bZ_ | remainders?\ (?:when|of\ [$\\0-9])
    | (?:last|units?|ones)\ (?:\w+\ )?digit | carryover | permutation\ group | \bS_[0-9n]
    | \bbase[ -](?:[0-9]|[$\\(\ ]{0,3}[bn]\b) | binary
    """,
    re.VERBOSE,
)
# A reply that tries an equation out ends on two bare numbers that differ: "1 = 7" or "1 ≠ 7".
_FAILED_TRIAL = re.compile(
    r"""
    (?: ^ | [$\[(] | \\implies ) \ *+ (-?[0-9]++) \ ?
    (?: = | \\neq? | ≠ ) \ ? (?!\1\b) -?[0-9]++ \.? \ *+ (?: $ | \$ | \\[\])] )
    """,
    re.VERBOSE | re.MULTILINE,
)
_DENIED = re.compile(
    r"\b(?:not (?:true|correct|right|equal|the case|hold)|incorrect|wrong|false|mistake|error\b"
    r"|contradiction)"
)
_SAYS_EQUAL = re.compile(r"(?:, )?(?:which |that )?(?:is(?: equal to)?|gives(?: us)?|=|≈)")
_LOOKS_ROUNDED = re.compile(r"\.(?:33|6[67]|[0-9]{3,}+(?<![05]))$")
_ROUGHLY = vocabulary("about approximately roughly around nearly almost")
_MEASURES = (
    {"s": 1, "min": 60, "h": 3600, "day": 86400},
    {"day": 1, "wk": 7, "month": 30, "yr": 365},
    {"wk": 1, "month": 4, "yr": 52},
    {"month": 1, "yr": 12},
    {"inch": 1, "ft": 12, "yd": 36, "mi": 63360},
    {"mm": 1, "cm": 10, "m": 1000, "km": 10**6},
    {"mg": 1, "g": 1000, "kg": 10**6},
    {"oz": 1, "lb": 16, "ton": 32000},
    {"ml": 1, "cl": 10, "centiliter": 10, "l": 1000},
    {"oz": 1, "cup": 8, "pint": 16, "quart": 32, "gal": 128},
)
# Units that are converted without the other unit being named: "3 * 50 cents = $1.50".
_COUNTING_UNITS = {"cent": 100, "pennie": 100, "nickel": 20, "dime": 10, "quarter": 4, "dozen": 12}
_MAX_SENTENCE = 2000
_SCALE_SLACK = 0.005  # in powers of ten, which lets about 1% of rounding pass
# Relative errors that are let pass: in any result, after "about", and from a rounded operand.
_LEAST_SLACK, _ESTIMATE_SLACK, _MOST_ROUNDING = Fraction(1, 10**9), Fraction(1, 20), Fraction(1, 50)


def find_calculations(sentence: str) -> list[StatedClaim]:
    """The calculations of one sentence, in order. A run-on of thousands of characters has none."""
    if len(sentence) > _MAX_SENTENCE or not _WORTH_READING.search(sentence):
        return []
    tokens = tokenize(sentence)
    chains: list[list[Side]] = []
    for side in find_sides(tokens):
        if chains and _link(tokens, chains[-1][-1], side):
            chains[-1].append(side)
        else:
            chains.append([side])
    found = [each for chain in chains if chain[1:] and (each := _calculation(tokens, chain))]
    if _DENIED.search(sentence):
        return [each._replace(arithmetic=each.arithmetic or None) for each in found]
    return found


def fairly_judged(statements: list[StatedClaim], text: str, question: str) -> list[StatedClaim]:
    """No step fails where equations are tried out, or where 6 + 6 may be 5, as modulo 7."""
    if any(each.arithmetic is False for each in statements):
        both = f"{question}\n{text}"
        if _OTHER_ARITHMETIC.search(both) or _FAILED_TRIAL.search(both):
            return [each._replace(arithmetic=each.arithmetic or None) for each in statements]
    return statements


def _link(tokens: list[Token], left: Side, right: Side) -> str | None:
    """How two neighbouring sides are equated: "=", "≈", "is", or not at all."""
    between = [each for each in tokens[left.last : right.first] if each.text not in ("\\", "<<")]
    if len(between) == 1 and between[0].kind == "=":
        return "="
    words = [each.kind if each.kind in ("=", "≈") else each.text for each in between]
    said = " ".join(word for word in words if word not in _ROUGHLY)
    if not _SAYS_EQUAL.fullmatch(said):
        return None
    if not said.endswith(("=", "≈")) and (not left.calculates or right.calculates):
        return None
    if "≈" in words or _ROUGHLY.intersection(words):
        return "≈"
    return "is"


def _calculation(tokens: list[Token], chain: list[Side]) -> StatedClaim | None:
    """What a chain of equated sides works out, if anything."""
    working = [side for side in chain if side.calculates]
    outcome = next((side for side in reversed(chain) if not side.calculates), chain[-1])
    result = evaluate(outcome.tokens, percent=Fraction(1))
    if not working or result is None:
        return None
    work = (min(working, key=lambda side: side.doubtful) if working[1:] else working[0]).tokens
    kinds = {"/" if token.kind == "frac" else token.kind for token in work}
    verdicts = {_check(tokens, left, right) for left, right in pairwise(chain)} - {None}
    return StatedClaim(
        start=chain[0].tokens[0].start,
        end=chain[-1].tokens[-1].end,
        operands=tuple(sorted(as_float(token.value) for token in work if token.kind == "number")),
        operators="".join(sorted(kinds.intersection("+-*/^"))),
        result=as_float(result),
        arithmetic=all(verdicts) if verdicts else None,
    )


def _check(tokens: list[Token], left: Side, right: Side) -> bool | None:
    """Whether two linked sides of the sentence `tokens` are equal; None if that cannot be told."""
    is_copied = tokens[left.last].text == ">>"  # from a calculator's mark
    if not (left.calculates or right.calculates or is_copied):
        return None
    value, stated = evaluate(left.tokens), evaluate(right.tokens)
    if value is None or stated is None:
        return None
    if value == stated:
        return True
    link = _link(tokens, left, right)
    work, outcome = (left, right) if left.calculates or is_copied else (right, left)
    slack = _ESTIMATE_SLACK if link == "≈" else max(_slack(work), _slack(outcome))
    factors = _unit_factors(left.units + right.units)
    meant = [reading * factor for reading in _readings(work.tokens) for factor in factors]
    for (written, step), each in product(_outcomes(outcome), meant):
        if abs(each - written) < step or abs(each - written) <= slack * abs(each):
            return True
    mixes_units = work.units and len(factors) > 1 and any(t.kind in "+-" for t in work.tokens)
    is_unsure = left.doubtful or right.doubtful or _differ_by_a_scale(left, right, value, stated)
    is_no_equation = not is_copied and _says_something_else(left, right, link)
    return None if mixes_units or is_unsure or is_no_equation else False


def _says_something_else(left: Side, right: Side, link: str | None) -> bool:
    """Whether two linked sides may not be meant to have one value."""
    if not left.calculates and (left.units or not left.opens_clause):  # "Day 1 = 3 + 4"
        return True
    beginnings = (right.tokens[0].value, evaluate(right.tokens[: len(left.tokens)]))
    if evaluate(left.tokens) in beginnings:  # "15% = 0.15 * 32", "7/4 kg = 7/4 * 2.2 lb"
        return True
    if link == "is" and not left.opens_clause:  # "the root of 10 * 10 is 10"
        return True
    is_share = len(left.tokens) == 3 and left.tokens[1].kind == "/" and bool(left.units)
    return link != "=" and is_share  # "2/3 of them is 8"


def _differ_by_a_scale(left: Side, right: Side, value: Fraction, stated: Fraction) -> bool:
    """Whether a unit's prefix or a word may explain the gap, as in "5 * 10^-7 m = 500 nm"."""
    has_scale_word = any(token.text[-1:].isalpha() for token in left.tokens + right.tokens)
    if not (set(left.units) != set(right.units) or has_scale_word) or value * stated <= 0:
        return False
    ratio = value / stated
    power = math.log10(ratio.numerator) - math.log10(ratio.denominator)
    return abs(power) > 1.5 and abs(power - round(power)) < _SCALE_SLACK


def _readings(tokens: list[Token]) -> set[Fraction]:
    """The values that the writer of an expression may have meant."""
    values = {evaluate(tokens), evaluate(tokens, percent=Fraction(1))}
    kinds = [token.kind for token in tokens]
    if kinds in (["number", "+", "number", "%"], ["number", "-", "number", "%"]):  # 80 + 25%
        values.add(tokens[0].value * (1 + (evaluate(tokens[1:]) or 0)))
    # Any slash may be the line of one large fraction, as in "6 / 1/2" and "28 - 1 / 4 * 9".
    for slash in (at for at, kind in enumerate(kinds) if kind == "/" and "%" not in kinds[at:]):
        above, below = evaluate(tokens[:slash]), evaluate(tokens[slash + 1 :])
        values.add(above / below if above and below else None)
    return {value for value in values if value is not None}


def _outcomes(side: Side) -> Iterator[tuple[Fraction, Fraction]]:
    """The values that a result may stand for, each with the step to which it was rounded."""
    first = next(token for token in side.tokens if token.kind == "number")
    step, kinds = _last_place(first), [token.kind for token in side.tokens]
    is_rounded = not side.calculates or "^" in kinds
    for value in _readings(side.tokens):
        yield value, step * (abs(value / first.value) if first.value else 1) * is_rounded
    if side.calculates and kinds != ["number", "/", "number"]:
        yield first.value, step % 1  # a running total goes on from its first number


def _last_place(number: Token) -> Fraction:
    return Fraction(1, 10 ** len(re.sub(r"\D.*", "", number.text.partition(".")[2])))


def _slack(side: Side) -> Fraction:
    """The relative error to allow for factors that were themselves rounded."""
    multiplies = any(token.kind in ("*", "/", "frac", "^") for token in side.tokens)
    errors = [
        min(_last_place(token) / token.value, _MOST_ROUNDING)
        for token in side.tokens
        if multiplies and token.value and _LOOKS_ROUNDED.search(token.text)
    ]
    return max([_LEAST_SLACK, *errors])


def _unit_factors(words: list[str]) -> set[Fraction]:
    """1, and the factors between any two units of one kind that the words name."""
    parts = (part for word in words for part in word.split("/"))
    units = {known_unit(part) or part.removesuffix("s") for part in parts}
    factors = {Fraction(size) for unit, size in _COUNTING_UNITS.items() if unit in units}
    for sizes in _MEASURES:
        named = [size for unit, size in sizes.items() if unit in units]
        factors.update(Fraction(a, b) for a in named for b in named)
    return {Fraction(1)} | factors | {1 / factor for factor in factors}
