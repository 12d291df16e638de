"""The one test of equal answers: each has a meaning, by which they are put in groups."""

import ast
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from datetime import datetime
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from credax.answers.equality.keys import Meaning, asked_for, list_key, number_key, shorter_names
from credax.answers.numbers.numerals import is_number
from credax.answers.numbers.units import unit_parts
from credax.answers.phrases.decoration import spell_words
from credax.answers.phrases.formulas import has_words, is_word
from credax.answers.phrases.literals import (
    is_code,
    is_ordinary,
    is_program,
    literal_key,
    program_key,
    spell_literal,
)
from credax.answers.phrases.values import DATE, Answer
from credax.answers.words import comparable_words
from credax.plumbing.limits import MAX_FORMULA_CHARACTERS

_IN_BASE = re.compile(r"\(?((?![A-Fa-f]_)[0-9A-Fa-f.]++)\)?(?:_\{?\(?|(?=[₀-₉]))(\w++)\)?\}?")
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
# A part that a date leaves out comes back different under these two, both in leap years.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_MONTHS = 12
_LONGEST_NAME = 200  # characters
_VERDICTS = {"true": "yes", "false": "no"}


class _Identity(NamedTuple):
    """All that counts of an answer. `variable` is empty unless its value goes by several."""

    value: Hashable
    variable: str
    unit: frozenset[Hashable]


def fullest_answers(answers: Collection[Answer], kind: str, question: str) -> dict[Answer, Answer]:
    """For each of these distinct answers, the one that stands for its group, whatever their order.

    An answer that leaves something out, such as a unit, joins a fuller one if only one fits it.
    """
    numbers = {answer.value for answer in answers if is_number(answer.value)}
    if len(answers) in (1, len(numbers)):  # the common case, since a number has one spelling
        return {answer: answer for answer in answers}
    # "12 angry men" is an amount by itself, and a title beside "12 Angry Men".
    titles = {answer.value.lower(): answer for answer in answers if not answer.unit}
    meant = {each: titles.get(each.whole.lower(), each) if each.unit else each for each in answers}
    meanings = {answer: _meaning_for(meant[answer].value, kind, question) for answer in answers}
    variables: dict[Hashable, set[str]] = defaultdict(set)
    for answer in answers:
        variables[meanings[answer].key].update(filter(None, [answer.variable]))

    identities: dict[Answer, _Identity] = {}
    # The answers that a value may be meant for, and whether it is their own.
    wider: dict[Hashable, list[tuple[_Identity, bool]]] = defaultdict(list)
    for answer, (key, abridged) in meanings.items():
        variable = answer.variable if len(variables[key]) > 1 else ""
        identity = _Identity(key, variable, unit_parts(f"{answer.currency} {meant[answer].unit}"))
        identities[answer] = identity
        for value in {key, *abridged}:
            wider[value].append((identity, value == key))

    fuller = {
        own: {
            other
            for other, is_own_value in wider[own.value]
            if other != own and own.unit <= other.unit
            if not is_own_value or own.variable in ("", other.variable)
        }
        for own in identities.values()
    }
    standing = {identities[answer]: answer for answer in sorted(answers, reverse=True)}
    fullest = {}
    for answer, own in identities.items():
        tops = [other for other in fuller[own] if not fuller[other]]
        fullest[answer] = standing[tops[0] if len(tops) == 1 else own]
    return fullest


def are_same(first: Answer, second: Answer, kind: str, question: str = "") -> bool:
    """Whether two answers would form one group."""
    return len(set(fullest_answers({first, second}, kind, question).values())) == 1


@lru_cache(maxsize=2**10)
def _meaning_for(value: str, kind: str, question: str) -> Meaning:
    """What is compared for a value in credax's spelling.

    The question may allow a shorter name, or make the order of a list count.
    """
    items = value.split(", ")
    if items[1:] and kind != "set" and all(map(is_number, items)) and _ASKS_ORDER.search(question):
        return Meaning(("in order", value))
    found = _meaning(value, kind)
    if " " not in value or kind == "exact" or not isinstance(found.key, str):
        return found
    shorter = map(_text_key, shorter_names(value, asked_for(question)))
    return Meaning(found.key, found.abridged.union(shorter))


@lru_cache(maxsize=2**14)
def _meaning(value: str, kind: str) -> Meaning:
    if kind == "exact":
        return Meaning(value)
    if kind == "literal":
        return Meaning(literal_key(ast.literal_eval(spell_literal(value))))
    items = value.split(", ")
    if all(map(is_number, items)):
        return Meaning(list_key([number_key(Fraction(number)) for number in items]))
    if kind == "set":
        return Meaning(frozenset(_meaning(item, "auto").key for item in items))
    if kind == "auto" and is_code(value):
        return _code_meaning(spell_literal(value))
    if "\n" in value or is_program(value):
        return Meaning(("program", program_key(value)))
    if (written := DATE.fullmatch(value)) and (date := _date_key(written)):
        return Meaning(date)
    is_letters = kind != "text" and _LETTERS.fullmatch(value) and not is_word(value)
    if is_letters and (product := _formula_meaning(" ".join(value))):
        # Letters side by side are a product in maths, and elsewhere may be a string.
        as_text = Meaning(_text_meaning(value).key, frozenset([product.key]))
        return product if kind == "maths" else as_text
    is_formula = kind == "maths" or (kind == "auto" and not re.fullmatch("[a-z](,? [a-z])+", value))
    return (_formula_meaning(value) if is_formula else None) or _text_meaning(value)


def _date_key(date: re.Match[str]) -> Hashable | None:
    """The year, month and day of a date, with None for a part that it lacks."""
    if date["year"]:
        first, second = int(date["first"]), int(date["second"])
        if first != second and max(first, second) <= _MONTHS:
            return "day and month in either order", first, second, date["year"]
    # The parser takes a moment to load, and most questions never need it.
    from dateutil.parser import parse

    written = date[0].replace("the ", "")
    try:
        one, other = (parse(written, default=each).timetuple() for each in _DEFAULTS)
    except (ValueError, OverflowError):
        return None
    return "date", *(a if a == b else None for a, b in zip(one[:3], other[:3], strict=True))


def _code_meaning(spelled: str) -> Meaning:
    """'Paris' may be a name in quotes, and {'city': 'Paris'} or ['Paris'] one in a wrapping."""
    value = ast.literal_eval(spelled)
    key = literal_key(value)
    if isinstance(value, dict | list) and len(value) == 1 and spelled[1] == "'":
        (value,) = value.values() if isinstance(value, dict) else value
        value = str(value) if isinstance(value, int | float) else value
    is_name = isinstance(value, str) and is_ordinary(value)
    abridged = [_meaning(spell_words(value), "text").key] if is_name else []
    return Meaning(key, frozenset(abridged))


def _formula_meaning(spelled: str) -> Meaning | None:
    if in_base := _IN_BASE.fullmatch(spelled):
        digits, base = in_base[1].lower(), unicodedata.normalize("NFKC", in_base[2])
        return Meaning(("base", digits, base), frozenset([_meaning(digits, "text").key]))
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


def _text_key(words: Sequence[str]) -> str:
    """The letters of words, with a space only between two numbers."""
    letters = re.sub(r" (?![0-9])|(?<![0-9]) ", "", " ".join(words))
    return _VERDICTS.get(letters, letters)
