"""The meaning of an answer under each kind of question."""

import ast
import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from credax.answers.equality.keys import Meaning, list_key, number_key
from credax.answers.equality.names import asked_for, shorter_names
from credax.answers.numbers.numerals import is_number
from credax.answers.phrases.dates import date_key
from credax.answers.phrases.decoration import spell_words
from credax.answers.phrases.formulas import has_words, is_word
from credax.answers.phrases.literals import is_code, is_ordinary, literal_key, spell_literal
from credax.answers.phrases.programs import is_program, program_key
from credax.answers.words import comparable_words
from credax.plumbing.limits import MAX_FORMULA_CHARACTERS

_IN_BASE = re.compile(r"\(?([0-9A-Fa-f.]++)\)?(?:_\{?\(?([0-9]++|[b-z]++)\)?\}?|([₀-₉]++))")
_SIGN_OF_FORMULA = re.compile(r"[0-9\\+*/^=<>|(√∞π∅ℝ≤≥α-ω²³]|\b[a-z]\b|^-?(?:pi|inf)")
_DATE_OR_RANGE = re.compile(r"[0-9]++(?:[-–][0-9]++)++|[0-9]++/[0-9]++/[0-9]++|v[0-9]++\.[0-9.]++")
_QUALIFIED = re.compile(r"(.+?) \([^()]++\)")
_LETTERS = re.compile("[a-z]{2,4}")
# "the capital is paris", "capital: paris"
_STATES = re.compile(r"[^,;]+?(?: is| was| are| were|[a-z]{3}:) (?!not\b|no\b)([^,;]++)")
_HAS_SIGNS = re.compile(r"[\\^=<>+*/|{}\[\]%$@~]|[0-9][-.,!:]|-[0-9]|\w-$|[0-9]\)|\w\(|^\W++$| -\w")
_ASKS_ORDER = re.compile(
    r"\b(?:sort|rank|arrange|permutation|respectively)|(?<!any )\border\b(?! to\b)", re.IGNORECASE
)
_LONGEST_NAME = 200  # characters
_VERDICTS = {"true": "yes", "false": "no"}


class _Text(NamedTuple):
    """The key of words: their letters, with a space only between two numbers."""

    letters: str


@lru_cache(maxsize=2**10)
def meaning(value: str, kind: str, question: str) -> Meaning:
    """What is compared for a value in credax's spelling.

    The question may allow a shorter name, or make the order of a list count.
    """
    items = value.split(", ")
    if items[1:] and kind != "set" and all(map(is_number, items)) and _ASKS_ORDER.search(question):
        return Meaning(("in order", value))
    found = _meaning(value, kind)
    if " " not in value or not isinstance(found.key, _Text):
        return found
    shorter = map(_text_key, shorter_names(value, asked_for(question)))
    return Meaning(found.key, found.abridged.union(shorter))


@lru_cache(maxsize=2**14)
def _meaning(value: str, kind: str) -> Meaning:
    if kind == "exact":
        return Meaning(value)
    if kind == "literal":
        return Meaning(literal_key(spell_literal(value)))
    items = value.split(", ")
    if all(map(is_number, items)):
        return Meaning(list_key([number_key(Fraction(number)) for number in items]))
    if kind == "set":
        return Meaning(frozenset(_meaning(item, "auto").key for item in items))
    if kind == "auto" and is_code(value):
        return _code_meaning(spell_literal(value))
    if "\n" in value or is_program(value):
        return Meaning(("program", program_key(value)))
    if date := date_key(value):
        return Meaning(date)
    is_letters = kind != "text" and _LETTERS.fullmatch(value) and not is_word(value)
    if is_letters and (product := _formula_meaning(" ".join(value))):
        # Letters side by side are a product in maths, and elsewhere may be a string.
        as_text = Meaning(_text_meaning(value).key, frozenset([product.key]))
        return product if kind == "maths" else as_text
    is_formula = kind == "maths" or (kind == "auto" and not re.fullmatch("[a-z](,? [a-z])+", value))
    return (_formula_meaning(value) if is_formula else None) or _text_meaning(value)


def _code_meaning(spelled: str) -> Meaning:
    """'Paris' may be a name in quotes, and {'city': 'Paris'} or ['Paris'] one in a wrapping."""
    value = ast.literal_eval(spelled)
    if isinstance(value, dict | list) and len(value) == 1 and spelled[1] == "'":
        (value,) = value.values() if isinstance(value, dict) else value
        value = str(value) if isinstance(value, int | float) else value
    is_name = isinstance(value, str) and is_ordinary(value)
    abridged = [_meaning(spell_words(value), "text").key] if is_name else []
    return Meaning(literal_key(spelled), frozenset(abridged))


def _formula_meaning(spelled: str) -> Meaning | None:
    if in_base := _IN_BASE.fullmatch(spelled):
        digits = in_base[1].upper()
        base = in_base[2] or "".join(str(ord(digit) - ord("₀")) for digit in in_base[3])
        if digits[0].isdigit() or (len(digits) > 1 and base.isdigit()):
            return Meaning(
                ("base", digits, base), frozenset([_meaning(digits.lower(), "text").key])
            )
    if (
        len(spelled) > MAX_FORMULA_CHARACTERS
        or not _SIGN_OF_FORMULA.search(spelled)
        or _DATE_OR_RANGE.fullmatch(spelled)
        or has_words(spelled)
    ):
        return None
    # The parser takes a moment to load, and most questions never need it.
    from credax.answers.equality.maths import formula_meaning

    return formula_meaning(spelled)


def _text_meaning(value: str) -> Meaning:
    shorter = [found[1] for each in (_QUALIFIED, _STATES) if (found := each.fullmatch(value))]
    abridged = frozenset(_text_meaning(each).key for each in shorter if len(value) < _LONGEST_NAME)
    if _HAS_SIGNS.search(value):
        # Every sign counts in code, and in a formula that could not be parsed.
        return Meaning(("signs", re.sub(r" (?!\w)|(?<!\w) ", "", value)), abridged)
    return Meaning(_text_key(comparable_words(value) or [value]), abridged)


def _text_key(words: Sequence[str]) -> _Text:
    letters = re.sub(r" (?![0-9])|(?<![0-9]) ", "", " ".join(words))
    return _Text(_VERDICTS.get(letters, letters))
