"""The value of a span that is all answer. Nothing is picked out of it."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from credax.answers.numbers.numerals import (
    DIGITS,
    SCALES,
    SUFFIX,
    has_decimal_comma,
    is_number,
    read_digits,
    write_number,
)
from credax.answers.numbers.quantities import in_digits, leading_number
from credax.answers.phrases.dates import DATE
from credax.answers.phrases.decoration import plain, spell_words
from credax.answers.phrases.formulas import (
    formula_end,
    opening_formula,
    spell_formula,
    without_layout,
)
from credax.answers.phrases.literals import is_code, spell_literal
from credax.answers.phrases.programs import is_program, spell_program
from credax.answers.phrases.units import known_unit, opening_measure, spell_unit
from credax.plumbing.limits import MAX_DIGITS, MAX_FORMULA_CHARACTERS


class Answer(NamedTuple):
    """A `value` in credax's spelling, and what stands beside it: x = $5 per day.

    `written` is the spelling of an answer that the user gave, in which it is shown.
    """

    value: str
    variable: str = ""
    currency: str = ""
    unit: str = ""
    written: str = ""

    @property
    def short(self) -> str:
        """How it is shown where no other answer has its value."""
        return self.written or self.value

    @property
    def whole(self) -> str:
        """A text that reads as this answer again."""
        named = f"{self.variable}=" if self.variable else ""
        space = " " if self.unit[:1].isalnum() else ""
        return self.written or f"{named}{self.currency}{self.value}{space}{self.unit}"


_ROUGHLY = re.compile(
    r"""
    ^(?: [~≈\#\ ] | \\approx | US(?![a-zA-Z])
      | (?i: about | approx(?:imately|\.)? | around | roughly | exactly | nearly | just | only
           | a\ total\ of | an?(?=\ \S++\ [a-z]{3}) )\ )++       # "a 15% tip"
    (?= [-−$\\€£]{0,3} [0-9] )
    """,
    re.VERBOSE,
)
_LETTER = re.compile(
    r"""
    (?: (?:[Oo]ption|[Cc]hoice)\ )?
    (?: (?![iknxyz]$) \(?([A-Za-z])\)?$ | \[([A-Z])\]$                 # B, (b), [B]
      | \(([A-Za-z])\)\ (?![-+*/=^(]|(?:and|or)\b) | ([A-Z])\)[ ]      # (B) Venus
      | \(([A-Z])\) (?: :\  | \ (?=-[0-9]|\() | (?:\ [-–—]\ )?(?=[A-Za-z]{3}) )  # (B) - Venus
      | (?P<initial>[A-E]) [.:]\ (?![A-Z]\.) )                         # C. Zinc, not C. S. Lewis
    """,
    re.VERBOSE,
)
_NOT_ONE_NUMBER = re.compile(
    r"""
      [0-9]{1,9}\ ?:\ ?[0-9]                                                # 3:30, 3 : 4
    | [0-9]{1,4} ([-/.]) [0-9]{1,3} \1 [0-9]{1,4}\b (?!\ ?[-+*/=])          # 05/03/24, 3.11.2
    | [0-9]{1,9}[-–][0-9]{1,9} (?:$|\ [a-z])                                # 3-4 hours
    | 1[0-9]{3}\ [-–]\ [12][0-9]{3}$                                        # 1914 - 1918
    | [(\[] -?[0-9.]{1,9} ,\ ? -?[0-9]                                      # (1, 2)
    | [12][0-9]{2}0 '?s\b                                                   # 1960s
    | [0-9]++ \ ?[ap]\.?m\b | 0[xb][0-9a-f]                                 # 3 pm, 0x1f
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NO_UNIT = re.compile(
    r"""
      (?i: b\.?c | squared | cubed | factorial | (?:and|or|to|times|plus|minus)\  )  # 44 BC
    | [A-Z][a-z]*+ \ (?:[a-z]{2,3}\ )* [A-Z][a-z]                                    # 12 Angry Men
      # A second number makes a second amount, as in "2 hours 30 minutes", unless it qualifies.
    | (?:(?!\b(?:in|of|for|per|at|on|after|over|with|from|every)\b)[^0-9])*+ (?<![\^{a-zA-Z-])[0-9]
    """,
    re.VERBOSE,
)
_ITEM = rf"(?>-?{DIGITS}(?:/[1-9][0-9]{{0,8}})?)"
_MEMBER = rf"(?:[a-z](?:_?\{{?[0-9]\}}?)? ?= ?)?({_ITEM})(?:%|°|\^\{{?\\circ\}}?)?"
# "2, 3 and 5", "x = 2 or x = 3", but not "2 and 1/2"
_LIST = re.compile(
    rf"(?![0-9]++ and [0-9]++/){_MEMBER}(?:(?:,? (?:and|or) |[,;] ?){_MEMBER})++(?P<unit> [a-z]++)?"
)
_EITHER = re.compile(
    r"""
      [^=]*\ or\ (?:maybe\ |possibly\ |perhaps\ )? -?[0-9][^=]*+$      # 14 or 15
    | .*\([A-Z]\),?\ or\ \([A-Z]\)                                     # (A) or (B)
    | (?:[A-Z]|(?i:yes|true)) \ or\  (?:[A-Z]|(?i:no|false))$
    """,
    re.VERBOSE,
)
# With a unit or a currency, or with a zero that no list has, the comma is surely a decimal one.
_SURELY_DECIMAL = re.compile(r"-?(?:[€£]|0,[0-9]{2}|[0-9]++,0[0-9]|.*\.[0-9]{3}|[0-9,]++ ?[^\d\s])")
_EQUALS = re.compile(r"=|≈|\\approx")
_WORKING_IN_BRACKETS = re.compile(r" \([^()]*[=≈][^()]*+\)$")
_CONDITION = re.compile(r"(?:[^\W\d]++ ){4}[^=0-9]*+=")  # all x except for x = 4
_VARIABLE = re.compile(
    r"(?!(?i:total|answer|result)\b)(?:\\mathbf ?)?(\\?[^\W\d_]++(?:_\{?\w++\}?)?) ?[=≈]"
)
_CODES = {"USD": "$", "EUR": "€", "GBP": "£", "Rs": "₹"}
_CURRENCY_CODE = re.compile(rf"^(?:{'|'.join(_CODES)})\.? ?(?=[0-9])")
_MONEY = re.compile(
    rf"""
    (?: (?P<sign> [€£¥₹] | (?<=\\)\$ | \b(?:{"|".join(_CODES)}) ) \.?\ ?
      | \$ (?![^$]{{0,40}}+\$(?![0-9])) )             # a second $ would close a formula
    -? (?P<digits>{DIGITS}) (?P<scale>\ ?(?:{SUFFIX}|{"|".join(SCALES)})\b)?
    """,
    re.VERBOSE,
)
_SCALE = re.compile(rf"^(?:(?:{'|'.join(SCALES)})\b ?)++")
_SIGN_AT_END = re.compile(r"(?:\\?%|°|\^ ?\{?\\circ\}?|\\degree|[€£/]| )++$")
_BELOW_ZERO = re.compile(r" ?\bbelow (?:zero|0)\b")
_MATHS = re.compile(r"[\\^=+<>√π]|[0-9][a-z]\b|^[(\[]|^-?[0-9.]++,")
_KEEPS_CASE = re.compile(
    r"""
      [a-z]\ --?[a-zA-Z]\b | [a-z]{2}\.?\w*+[(\[]\S | [a-z]/[\w.]++/    # grep -I, df.mean(X), a/b/C
    | ^[0-9]++\ [A-Z][a-z]++\ .*[A-Z]                                   # 12 Angry Men is no amount
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=2**11)
def read_value(span: str, kind: str = "auto", delimited: bool = True) -> Answer | None:
    """A number, formula, date, list, program or text. None if the span does not say which.

    A `delimited` span stood alone, as in a box, where 12m is a product and 2,3 a list.
    """
    if kind == "literal":
        return Answer(spell_literal(span))
    if kind == "exact" or (is_number(span) and len(span) < MAX_DIGITS):
        return Answer(span) if span else None
    span = span.strip()
    if kind not in ("maths", "text") and is_code(span):
        return Answer(spell_literal(span))
    if "\n" in span or is_program(span):
        return Answer(spell_program(span))
    phrase = without_layout(plain(span)).strip("*_\"“”'‘’ ")
    phrase = re.sub(r"(?<!\.)[.。]$", "", phrase).rstrip("*_\"”'’ ")
    if not phrase or len(max(phrase.split(), key=len)) > MAX_DIGITS:
        return None
    if len(phrase) > MAX_FORMULA_CHARACTERS or DATE.fullmatch(phrase):
        return Answer(spell_words(phrase))
    if not re.search(r"[\w∞∅]", phrase):
        return Answer(phrase) if phrase.strip(".,;:?!-–—…\\ ") else None
    if letter := opening_letter(phrase):
        return letter
    pointed = _without_decimal_comma(_ROUGHLY.sub("", phrase), delimited)
    if pointed is None or (not delimited and _EITHER.match(pointed)):
        return None
    answer = number_list(pointed) or _amount(pointed, delimited)
    return with_currency(answer, span) if answer else Answer(spell_text(phrase))


def opening_letter(phrase: str) -> Answer | None:
    """The letter of an option, which its text may follow, where the options are not known."""
    letter = _LETTER.match(phrase)
    if letter is None:
        return None
    rest = phrase[letter.end() :]
    may_be_name = letter["initial"] and (rest[:1].islower() or rest.isalpha())  # E. coli
    return Answer("".join(letter.groups("")).upper(), unit=rest if may_be_name else "")


def _without_decimal_comma(phrase: str, delimited: bool) -> str | None:
    """With a point for a comma that is surely a decimal one. None where prose leaves it open."""
    result = re.sub(r"^[^=,]*+= ?", "", phrase).replace("{,}", ",")
    if not has_decimal_comma(result):
        return phrase
    if "{,}" in phrase or _SURELY_DECIMAL.match(result):
        return re.sub(r"(?<=[0-9])[ .'’](?=[0-9]{3})", "", result).replace(",", ".", 1)
    return phrase if delimited else None


def _amount(phrase: str, delimited: bool) -> Answer | None:
    """A number or a formula with its variable and unit, if the phrase is no more than that."""
    phrase = in_digits(_CURRENCY_CODE.sub("", phrase), opening_only=True)
    result = _EQUALS.split(_WORKING_IN_BRACKETS.sub("", phrase))[-1].strip()
    formula = opening_formula(phrase, delimited)
    unit = _unit_after(result, delimited)
    if unit is None or _CONDITION.match(phrase):
        return None
    # What is left of `x = 2` is no longer a formula, but a number.
    if formula is not None and opening_formula(formula, delimited=True) is not None:
        # Any word may count things, but a formula is followed only by a measure.
        value = formula if not unit or opening_measure(unit) else None
    else:
        number = (
            None if _NOT_ONE_NUMBER.match(formula or result) else leading_number(formula or result)
        )
        if number is not None and _BELOW_ZERO.search(unit):
            number, unit = -number, _BELOW_ZERO.sub("", unit)
        value = formula if number is None else write_number(number)
    named = _VARIABLE.match(phrase) if value and "=" not in value else None
    return Answer(value, named[1] if named else "", unit=unit) if value else None


def _unit_after(result: str, delimited: bool) -> str | None:
    """The unit that follows a value, or None if what follows is more than a unit."""
    end = formula_end(result, delimited)
    value, words = result[:end], result[end:]
    if scaled := re.fullmatch(rf"-?[$€£][0-9.]++{SUFFIX}\b(.*)", result):
        value, words = "", scaled[1].strip()
    aside = re.search(r"\(([^()]*+)\)?$", words)
    if aside and not known_unit(aside[1]):
        # "5 (cats)" says what is counted, and "5 (five)" or "5 (see above)" only remarks.
        is_word = aside[1].islower() and in_digits(aside[1], opening_only=True).isalpha()
        words = aside[1] if is_word and not aside.start() else words[: aside.start()]
    words = _SCALE.sub("", words)
    is_measure = " " in words and all(map(known_unit, words.split()))  # 20 Degrees Celsius
    is_joined = value.endswith(("+", "-")) and not opening_measure(words)  # 5+, 2-propanol
    goes_on = value.endswith((" and ", " or ")) or in_digits(words, opening_only=True) != words
    if is_joined or goes_on or (_NO_UNIT.match(words) and not is_measure):
        return None
    sign = _SIGN_AT_END.search(value)
    return spell_unit(f"{sign[0] if sign else ''}{words}")


def with_currency(answer: Answer, span: str) -> Answer:
    """An amount with the currency that stands before it in its span."""
    for money in _MONEY.finditer(span) if is_number(answer.value) else ():
        if money["scale"] or read_digits(money["digits"]) == abs(Fraction(answer.value)):
            sign = money["sign"] or "$"
            return answer._replace(currency=_CODES.get(sign, sign))
    return answer


def number_list(phrase: str) -> Answer | None:
    """One spelling for a list of numbers, which may be values of one variable: "2, 3, 5"."""
    listed = _LIST.fullmatch(phrase)
    variables = set(re.findall("[a-z](?= ?=)", phrase))
    # "1,200" is one number, and "14, 100% sure" a number and a remark.
    if not listed or re.fullmatch(DIGITS, phrase) or (listed["unit"] and " and " not in phrase):
        return None
    values = [leading_number(item) for item in re.findall(_MEMBER, phrase)]
    if None in values or len(variables) > 1:
        return None
    value = ", ".join(write_number(each) for each in values if each is not None)
    return Answer(value, "".join(variables), unit=spell_unit(listed["unit"] or ""))


def spell_text(text: str) -> str:
    """One spelling for a text that is no number, and no formula that could be read."""
    text = plain(text)
    if _KEEPS_CASE.search(text):
        return " ".join(text.split())
    words = re.sub(r"^\(([a-z]{3,})\)$", r"\1", spell_words(text))
    if _MATHS.search(words) and not re.search("[a-z]{3} [a-z]{2}|[a-z] [a-z]{3}", words):
        return spell_formula(without_layout(words))
    return words or text
