"""Numbers as people write them, read exactly, and the one form in which credax writes them."""

import math
import re
import unicodedata
from fractions import Fraction
from functools import lru_cache

from credax.plumbing.limits import MAX_DIGITS

_SEPARATOR = r"(?:,|\{,\}|,\\!|\\,|[\u2009\u202f\u00a0])"
DIGITS = (
    rf"(?:[1-9](?:[0-9]{{0,2}}(?:{_SEPARATOR}[0-9]{{3}}){{1,20}}"  # 1,200,000
    r"|[0-9]?(?:,[0-9]{2}){1,3},[0-9]{3})"  # 12,00,000, as in India
    r"(?![0-9])(?:\.[0-9]++)?"  # either with decimals
    r"|[0-9]++(?:\.[0-9]++)?"  # 1200.5
    r"|(?<![\w.)])\.[0-9]++)"  # .5
    r"(?:[eE][-+]?[0-9]{1,3}(?!\w))?"  # any of these with e-3
)
VULGAR = "[¼-¾⅐-⅞]"

_SMALL_NAMES = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS_NAMES = "twenty thirty forty fifty sixty seventy eighty ninety"
_PART_NAMES = "half third fourth fifth sixth seventh eighth ninth tenth"
_COUNTS = {name: value for value, name in enumerate(_SMALL_NAMES.split())} | {
    name: 10 * value for value, name in enumerate(_TENS_NAMES.split(), 2)
}
_PARTS = {name: value for value, name in enumerate(_PART_NAMES.split(), 2)} | {"quarter": 4}
SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {"dozen": 12, "lakh": 10**5, "lakhs": 10**5, "crore": 10**7, "crores": 10**7}
# What may follow an amount of money, as in $2.5M.
SUFFIXES = {"k": 10**3, "K": 10**3, "M": 10**6, "B": 10**9, "bn": 10**9}
SUFFIX = "(?:{})".format("|".join(SUFFIXES))

_COUNT = "(?:{})".format("|".join(sorted(_COUNTS, key=len, reverse=True)))
_SCALE = "(?:{})".format("|".join(SCALES))
_PART = "(?:{})".format("|".join(_PARTS))
# "a hundred and five", "twenty-one", "two and a half", "two-thirds"
_SPELLED = (
    rf"(?i:(?:{_COUNT}|a(?= {_SCALE}))"
    rf"(?:[- ]{_SCALE}(?:(?: and)? {_COUNT})?|(?<=ty)[- ]{_COUNT}){{0,9}}"
    rf"(?: and a half|-{_PART}s?| (?!quarter){_PART}s?(?![- ](?!of)\w)|(?<=three) quarters)?\b)"
)
_MULTIPLES = {"half": 2.0, "twice": 2.0, "double": 2.0, "thrice": 3.0, "triple": 3.0, "dozen": 12.0}
_IN_WORDS = re.compile(rf"\b(?:({_SPELLED})|({'|'.join(_MULTIPLES)})[sd]?\b)", re.ASCII)
_SIGNED = re.compile(rf"\b((?i:negative|minus) )?(?!(?i:one (?:of|another))\b)({_SPELLED})")
_SPACED_THOUSANDS = re.compile(r"^-?[1-9][0-9]{0,2}(?: [0-9]{3}){1,9}(?![0-9/])")
_DIGITS = re.compile(rf"(?=[0-9.]){DIGITS}")
_NOT_NUMERIC = re.compile(r"[^0-9.eE+-]")
_WRITTEN = re.compile(r"0|-?(?:[1-9][0-9]*+(?:/[1-9][0-9]*+)?|(?:0|[1-9][0-9]*+)\.[0-9]*[1-9])")
_DECIMAL_COMMA = re.compile(
    r"""
    (?: [0-9]++ , [0-9]{1,2} | [0-9]{1,3} , [0-9]{4,}+     # 12,50 or 3,1416
      | (?:0|[0-9]{4,}+) , [0-9]{3}                        # 0,125
      | [1-9][0-9]{0,2} (?:[\s.'’][0-9]{3})++ , [0-9]++    # 1.234,56
      | [1-9][0-9]{0,2} (?:\.[0-9]{3}){2,}+                # 1.234.567
    )
    (?! [0-9/\\+*^] | [.,]-?[0-9] | [-,]\ ?[0-9\\] | [a-z]\b )
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=4096)
def read_digits(text: str) -> Fraction | None:
    """The value of a match of `DIGITS`, or None if it is too long to be meant as a number."""
    number = _NOT_NUMERIC.sub("", text)
    exponent = number.lower().partition("e")[2]
    is_too_long = len(text) > MAX_DIGITS or abs(int(exponent or 0)) > MAX_DIGITS
    return None if is_too_long else Fraction(number)


def read_vulgar(character: str) -> Fraction:
    """The value of a match of `VULGAR`."""
    return Fraction(unicodedata.numeric(character)).limit_denominator(10)


def _read_spelled(text: str) -> Fraction:
    """The value of a match of `_SPELLED`."""
    words, half, _ = text.lower().partition(" and a half")
    total, group, denominator = 0, 0, 1
    for word in words.replace("-", " ").split():
        if word == "hundred":
            group = (group or 1) * 100
        elif word in SCALES:
            total, group = total + (group or 1) * SCALES[word], 0
        elif word in _COUNTS:
            group += _COUNTS[word]
        else:
            denominator = _PARTS.get(word.removesuffix("s"), 1)
    return Fraction(total + group, denominator) + (Fraction(1, 2) if half else 0)


def in_digits(text: str) -> str:
    """With the numbers that a text spells out in digits."""
    return _SIGNED.sub(lambda found: f"{'-' if found[1] else ''}{_read_spelled(found[2])}", text)


def opening_in_digits(text: str) -> str:
    """With only a number that opens a text in plain digits, unless it opens a title."""
    text = re.sub(r"^(?i:negative|minus) (?=[0-9])", "-", text)
    text = _SPACED_THOUSANDS.sub(lambda number: number[0].replace(" ", ""), text)
    spelled = _SIGNED.match(text)
    if not spelled or re.match(" [A-Z]", text[spelled.end() :]):
        return text
    return in_digits(spelled[0]) + text[spelled.end() :]


def as_float(value: Fraction) -> float:
    """For telling numbers apart in sets, where fractions are slow."""
    try:
        return float(value)
    except OverflowError:
        return math.inf


def numbers_in(text: str) -> list[float]:
    """The numbers that a text gives in digits, without their signs."""
    return [
        float(digits if digits.isdigit() else _NOT_NUMERIC.sub("", digits))
        for digits in _DIGITS.findall(text)
    ]


def spelled_numbers_in(text: str) -> list[float]:
    """The numbers that a text gives in words, "twice" and "a dozen" among them."""
    return [
        as_float(_read_spelled(name)) if name else _MULTIPLES[word]
        for name, word in _IN_WORDS.findall(text.lower())
    ]


def write_number(value: Fraction) -> str:
    """`1200`, `0.5` or `1/3`: a decimal where one is exact, and else lowest terms."""
    if 10**12 <= value.denominator <= 10**18 and abs(value) > 1e-3:
        # A calculator's 6.666666666666667 means 20/3.
        simple = value.limit_denominator(1000)
        if abs(simple - value) < abs(value) / 10**12:
            value = simple
    if value.denominator == 1:
        return str(value.numerator)
    places = value.denominator.bit_length()
    scaled, rest = divmod(abs(value.numerator) * 10**places, value.denominator)
    if rest:
        return str(value)
    digits = str(scaled).rjust(places + 1, "0")
    return f"{'-' * (value < 0)}{digits[:-places]}.{digits[-places:].rstrip('0')}"


def is_number(answer: str) -> bool:
    """Whether an answer is a number as `write_number` writes it."""
    if len(answer) > 4 * MAX_DIGITS or not _WRITTEN.fullmatch(answer):
        return False
    return (len(answer) < 12 and "/" not in answer) or write_number(Fraction(answer)) == answer


def has_decimal_comma(text: str) -> bool:
    """Whether a text opens with a number such as 1,5 or 1.234,56, or with 1.234.567."""
    return _DECIMAL_COMMA.match(text.lstrip("+-−$€£ ")) is not None
