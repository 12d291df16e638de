"""The value of a span that is all answer. Nothing is picked out of it."""

import re
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from credax.answers.numbers.expressions import amount, tokenize
from credax.answers.numbers.numerals import (
    DIGITS,
    SCALES,
    SUFFIX,
    has_decimal_comma,
    is_number,
    opening_in_digits,
    read_digits,
    write_number,
)
from credax.answers.numbers.units import DEGREES, known_unit, opening_measure, spell_unit
from credax.answers.phrases.decoration import plain, spell_words
from credax.answers.phrases.formulas import (
    TIMES,
    formula_end,
    spell_formula,
    stated_values,
    without_layout,
)
from credax.answers.phrases.literals import is_code, is_program, spell_literal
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
    def whole(self) -> str:
        """A text that reads as this answer again."""
        named = f"{self.variable}=" if self.variable else ""
        space = " " if self.unit[:1].isalnum() else ""
        return self.written or f"{named}{self.currency}{self.value}{space}{self.unit}"


_MONTH = r"""
    (?: jan(?:uary)? | feb(?:ruary)? | mar(?:ch)? | apr(?:il)? | may | june? | july? | aug(?:ust)?
      | sep(?:t|tember)? | oct(?:ober)? | nov(?:ember)? | dec(?:ember)? )\b \.?
"""
_DAY = r"[0-9]{1,2} (?:st|nd|rd|th)? \b"
DATE = re.compile(
    rf"""
    \b(?: (?:mon|tues|wednes|thurs|fri|satur|sun)day,?\ )? (?:the\ )?
    (?: {_DAY} (?:\ of)? [-\ ] {_MONTH} (?:,?[-\ ][0-9]{{4}}\b)?     # 21st of June, 1990
      | {_MONTH} \ (?:the\ )? {_DAY} (?:,?\ [0-9]{{4}}\b)?           # June 21, 1990
      | {_MONTH} ,?\ [0-9]{{4}}\b                                    # June 1990
      | [0-9]{{4}} [-/.] [0-9]{{1,2}} [-/.] [0-9]{{1,2}}\b           # 1990-06-21
      | (?P<first>[0-9]{{1,2}}) [-/.] (?P<second>[0-9]{{1,2}}) [-/.] (?P<year>[0-9]{{4}})\b
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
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
      | \(([A-Z])\) (?: :\  | \ (?=-[0-9]|\([^A-Z]) | (?:\ [-–—]\ )?(?=[A-Za-z]{3}) )  # (B) - Venus
      | (?P<initial>[A-E]) [.:]\ (?![A-Z]\.) )                         # C. Zinc, not C. S. Lewis
    """,
    re.VERBOSE,
)
_NO_AMOUNT = re.compile(
    r"""
      [0-9]{1,9}\ ?:\ ?[0-9]                                                # 3:30, 3 : 4
    | [0-9]{1,4} ([-/.]) [0-9]{1,3} \1 [0-9]{1,4}\b (?!\ ?[-+*/=])          # 05/03/24, 3.11.2
    | [0-9]{1,9}[-–][0-9]{1,9} (?:$|\ [a-z])                                # 3-4 hours
    | 1[0-9]{3}\ [-–]\ [12][0-9]{3}$                                        # 1914 - 1918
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
_NO_FORMULA = re.compile(
    r"""
      [^\W\d_][^\W_²³¹⁰-⁹]*+ (?:[.'’&,:\ ]++[^\W_]++(?<![0-9]))*+ (?<!π)    # H2O, J. R. R
    | [A-Z][^\W_]*+ [-\ ] [A-Z]?[0-9]{2,}+                                  # F-16
    | (?!\(.*,) [-−–+0-9.,;:/\ ()€£¥₹%]*+                                   # 3:4, 1/0
    """,
    re.VERBOSE,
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
# "all x except for x = 4" and "x = 2 cm, y = 3 cm" say more than their last value.
_MORE_THAN_WORKING = re.compile(r"(?:[^\W\d]++ ){4}[^=0-9]*+=|.*=.*(?:[,;]| and| or) .*=")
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
_GOES_ON = re.compile(r"(?: and ?| or ?|, )$")
_SIGN_AT_END = re.compile(rf"(?:\\?%|{DEGREES.pattern}|[€£/]| )++$")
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
        return Answer("\n".join(line.rstrip() for line in span.splitlines() if line.strip()))
    phrase = without_layout(plain(span)).strip("*_\"“”'‘’ ").replace(", ...", ", …")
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
    answer = read_amount(pointed, delimited)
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


def read_amount(phrase: str, delimited: bool) -> Answer | None:
    """A number, a formula or a list of them, with its variable and unit, if a phrase is no more."""
    phrase = opening_in_digits(_CURRENCY_CODE.sub("", phrase))
    stated = _WORKING_IN_BRACKETS.sub("", phrase)
    result = _EQUALS.split(stated)[-1].strip()
    end = formula_end(stated, delimited)
    if _EQUALS.search(stated, end):  # working with words in it: "3 bags * 4 = 12 apples"
        stated = "" if _MORE_THAN_WORKING.match(stated) else result
        end = formula_end(stated, delimited)
    formula, unit = stated[:end], _unit(stated[:end], stated[end:])
    if not formula or unit is None or _NO_AMOUNT.match(result):
        return None
    items = [formula] if _number(formula) is not None else stated_values(formula)
    numbers = [number for number in map(_number, items) if number is not None]
    if len(numbers) == len(items):
        unit, is_below_zero = _BELOW_ZERO.subn("", unit)
        value = ", ".join(write_number(-each if is_below_zero else each) for each in numbers)
    elif _NO_FORMULA.fullmatch(formula.strip()) or (unit and not opening_measure(unit)):
        return None  # any word may count things, but a formula is followed only by a measure
    else:
        # A space stands only where 1, 200 would otherwise read as 1,200.
        value = re.sub(r"(?<![0-9]), |, (?![0-9]{3})", ",", ", ".join(items))
    named = None if "=" in value else _VARIABLE.match(phrase)
    return Answer(value, named[1] if named else "", unit=unit) if value else None


def _number(formula: str) -> Fraction | None:
    """The exact value of a number or a calculation. (1,200) may be a point."""
    written = TIMES.sub("*", DEGREES.sub("", formula)).rstrip("-–—/:. ")
    return None if re.match(r"[(\[].*,", written) else amount(tokenize(written))


def _unit(formula: str, words: str) -> str | None:
    """The unit that the `words` after a formula give, or None if they are more than a unit."""
    aside = re.search(r"\(([^()]*+)\)?$", words)
    if aside and not known_unit(aside[1]):
        # "5 (cats)" says what is counted, and "5 (five)" or "5 (see above)" only remarks.
        is_word = aside[1].islower() and opening_in_digits(aside[1]).isalpha()
        words = aside[1] if is_word and not aside.start() else words[: aside.start()]
    is_measure = " " in words and all(map(known_unit, words.split()))  # 20 Degrees Celsius
    is_joined = formula.endswith(("+", "-")) and not opening_measure(words)  # 5+, 2-propanol
    goes_on = _GOES_ON.search(formula) or opening_in_digits(words) != words
    if is_joined or goes_on or (_NO_UNIT.match(words) and not is_measure):
        return None
    sign = _SIGN_AT_END.search(formula)
    return spell_unit(f"{sign[0] if sign else ''}{words}")


def with_currency(answer: Answer, span: str) -> Answer:
    """An amount with the currency that stands before it in its span."""
    for money in _MONEY.finditer(span) if is_number(answer.value) else ():
        if money["scale"] or read_digits(money["digits"]) == abs(Fraction(answer.value)):
            sign = money["sign"] or "$"
            return answer._replace(currency=_CODES.get(sign, sign))
    return answer


def spell_text(text: str) -> str:
    """One spelling for a text that is no number, and no formula that could be read."""
    text = plain(text)
    if _KEEPS_CASE.search(text):
        return " ".join(text.split())
    words = re.sub(r"^\(([a-z]{3,})\)$", r"\1", spell_words(text))
    if _MATHS.search(words) and not re.search("[a-z]{3} [a-z]{2}|[a-z] [a-z]{3}", words):
        return spell_formula(without_layout(words))
    return words or text
