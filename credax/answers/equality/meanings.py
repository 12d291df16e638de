"""The meaning of an answer under each kind of question."""

import ast
import re
from fractions import Fraction
from functools import lru_cache

from credax.answers.equality.keys import Meaning, list_key, number_key
from credax.answers.numbers.numerals import is_number
from credax.answers.phrases.literals import (
    is_code,
    is_ordinary,
    literal_key,
    opening_literal,
    spell_literal,
)
from credax.answers.phrases.notation import has_words, is_word
from credax.answers.phrases.spelling import spell_answer
from credax.answers.phrases.values import text_key
from credax.answers.words import comparable_words
from credax.plumbing.limits import MAX_FORMULA_CHARACTERS

_IN_BASE = re.compile(r"\(?([0-9A-Fa-f.]++)\)?(?:_\{?\(?([0-9]++|[b-z]++)\)?\}?|([₀-₉]++))")
_SIGN_OF_FORMULA = re.compile(r"[0-9\\+*/^=<>|(√∞π∅ℝ≤≥α-ω²³]|\b[a-z]\b|^-?(?:pi|inf)")
_DATE_OR_RANGE = re.compile(r"[0-9]++(?:[-–][0-9]++)++|[0-9]++/[0-9]++/[0-9]++")
_VECTOR = re.compile(r"\[((?:[^][(),]++,){2,}+[^][(),]++)\]")  # too long for an interval
_QUALIFIED = re.compile(r"(.+?) \([^()]++\)")
_VERDICTS = {"true": "yes", "false": "no"}


@lru_cache(maxsize=2**14)
def meaning(answer: str, kind: str) -> Meaning:
    """What is compared for an answer in any spelling."""
    if kind == "exact":
        return Meaning(answer)
    if kind == "literal":
        return Meaning(literal_key(spell_literal(answer)))
    spelled = answer if is_number(answer) else spell_answer(answer, kind)
    numbers = spelled.split(", ")
    if all(map(is_number, numbers)):
        return Meaning(list_key([number_key(Fraction(number)) for number in numbers]))
    if kind == "auto" and is_code(spelled):
        return _code_meaning(spelled)
    if kind == "maths" and (vector := _VECTOR.fullmatch(spelled)):
        spelled = f"({vector[1]})"
    if kind != "text" and (found := _formula_meaning(spelled)):
        return found
    if kind != "text" and re.fullmatch("[a-z]{2,4}", spelled) and not is_word(spelled):
        # Letters side by side are a product in maths, and elsewhere may be a string.
        product = _formula_meaning(" ".join(spelled))
        if product is not None:
            as_text = Meaning(_text_meaning(spelled).key, frozenset([product.key]))
            return product if kind == "maths" else as_text
    return _text_meaning(spelled)


def _code_meaning(spelled: str) -> Meaning:
    """Quotes may mark a Python string, or a name in a sentence."""
    found = opening_literal(spelled)
    assert found is not None
    value = ast.literal_eval(found[0])
    abridged = []
    if isinstance(value, str) and is_ordinary(value):
        abridged = [number_key(Fraction(value)) if is_number(value) else _text_meaning(value).key]
    return Meaning(literal_key(found[0]), frozenset(abridged))


def _formula_meaning(spelled: str) -> Meaning | None:
    if in_base := _IN_BASE.fullmatch(spelled):
        digits = in_base[1].upper()
        base = in_base[2] or "".join(str(ord(digit) - ord("₀")) for digit in in_base[3])
        if digits[0].isdigit() or (len(digits) > 1 and base.isdigit()):
            return Meaning(("base", digits, base), frozenset([meaning(digits, "text").key]))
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


def _text_meaning(spelled: str) -> Meaning:
    key = text_key(spelled)
    if re.search(r"[\\^=<>+*/|{\[]|[0-9][-.,!]|-[0-9]|\w-$|[0-9]\)", key):
        # Every sign counts in a formula that could not be parsed.
        return Meaning(("formula", spelled.replace(" ", "")))
    words = "".join(comparable_words(key)) or spelled
    qualified = _QUALIFIED.fullmatch(key)
    abridged = [_text_meaning(qualified[1]).key] if qualified else []
    return Meaning(("text", _VERDICTS.get(words, words)), frozenset(abridged))
