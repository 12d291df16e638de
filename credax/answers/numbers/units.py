"""The unit of an amount: the signs and words beside its number."""

import re
from collections.abc import Hashable
from functools import lru_cache

from credax.answers.words import vocabulary

DEGREES = re.compile(r"\^ ?\{?\\circ\}?|°|\\degree")
# Each group spells one unit in several ways. Any other word is a unit too, with one spelling.
_SPELLINGS = """
    $ dollar usd buck, € euro eur, £ gbp, ¥ yen jpy, ₹ rupee rs inr, cent ¢,
    % percent pct, ° degree deg, rad radian, C celsius centigrade, F fahrenheit, K kelvin,
    mm millimeter millimetre, cm centimeter centimetre, m meter metre, km kilometer kilometre,
    inch in, ft foot feet, yd yard, mi mile, acre, ha hectare,
    mg milligram, g gram, kg kilogram kilo, lb pound, oz ounce, ton tonne,
    ml mL milliliter millilitre, l L liter litre, gal gallon, cup, pint, quart,
    ms millisecond, s sec second, min minute, h hr hour, day, wk week, month, yr year, decade,
    century centuries, N newton, J joule, W watt, V volt, A amp ampere, Ω ohm omega, Hz hertz,
    Pa pascal, mol mole, cal calorie, person people, unit,
    square sq squared ² ^2, cubic cu cubed ³ ^3, per / a an each every,
    increase rise higher, decrease drop lower, profit gain, loss, more, less fewer
"""
_UNITS = {name: group.split()[0] for group in _SPELLINGS.split(",") for name in group.split()}
_ABBREVIATIONS = {"mph": "mi per h", "kph": "km per h", "kmh": "km per h", "cc": "cubic cm"}
# A sign is one part of a unit and the words are another, so "$5" may stand for "$5 per day".
_SIGNS = vocabulary("$ € £ ¥ ₹ % °")
_POWERS = ("square", "cubic")
_POWER_FOLLOWS = vocabulary("squared cubed ² ³ ^2 ^3")
_WORD = re.compile(r"\^[23]|[²³]|[^\W_²³]++|[^\w\s.,{}()\\'’\"*-]")
_SAYS_NOTHING = re.compile(
    r"""
      \b(?: (?:in\ )?total | in\ all | altogether | remaining | long | old | exactly
          | approximately | the )\b
    | ^(?:st|nd|rd|th)\b | (?<=\w\ )left\b      # "5 left" alone may be a direction
    """,
    re.VERBOSE | re.IGNORECASE,
)


def known_unit(word: str) -> str | None:
    """The one spelling of a unit of measure, or of a direction such as "increase"."""
    lowered = word.lower() if len(word) > 1 else word
    singular = re.sub(r"(?<=..)s$|(?<=ch)es$", "", lowered)
    return _UNITS.get(word) or _UNITS.get(lowered) or _UNITS.get(singular)


def spell_unit(written: str) -> str:
    """A unit as it is shown, without LaTeX and the words that add nothing."""
    written = DEGREES.sub("°", written).replace(r"\%", "%")
    written = re.sub(r"(?<=\b\w)\.|[{}]", "", _SAYS_NOTHING.sub("", written))
    return " ".join(written.strip(" .,;:!*_\"'’”\\").split())


@lru_cache(maxsize=2**10)
def unit_parts(unit: str) -> frozenset[Hashable]:
    """What is compared of a unit: each of its signs, and its words as one part."""
    words: list[str] = []
    for written in _WORD.findall(unit.replace("per cent", "%")):
        # The case of a symbol counts, as in mW and MW.
        other = written if len(written) < 3 else written.lower().removesuffix("s")
        word = known_unit(written) or _ABBREVIATIONS.get(written.lower(), other)
        if written in _POWER_FOLLOWS and words:
            words.insert(-1, word)
        else:
            words += word.split()
    rest = tuple(word for word in words if word not in _SIGNS)
    return frozenset([*_SIGNS.intersection(words), *([rest] if rest else [])])


def opening_measure(text: str) -> str:
    """The known unit with which a text opens: "square km" of "square km of forest"."""
    end = 0
    for word in _WORD.finditer(text):
        unit = known_unit(word[0]) or _ABBREVIATIONS.get(word[0])
        # Most often "in" is a preposition, and a rate in prose only repeats the question.
        if unit in (None, "per") or word[0] == "in" or text[end : word.start()].strip(" -"):
            break
        if unit not in _POWERS or word[0] in _POWER_FOLLOWS:
            return text[: word.end()].strip(" -")
        end = word.end()
    return ""
