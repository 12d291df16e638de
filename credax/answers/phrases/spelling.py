"""An answer that stands alone, such as a gold, in the spelling that a reply's answer gets."""

import re

from credax.answers.numbers.numerals import is_number
from credax.answers.numbers.quantities import leading_number
from credax.answers.phrases.formulas import spell_formula, without_layout
from credax.answers.phrases.literals import is_code, spell_literal
from credax.answers.phrases.values import (
    asserted,
    number_list,
    plain,
    read_formula,
    read_value,
    text_key,
)
from credax.plumbing.limits import MAX_FORMULA_CHARACTERS

_TITLE = re.compile(r"[0-9]++(?:st|nd|rd|th)?:? [A-Z][a-z]*+ [A-Za-z]")  # 12 Angry Men


def spell_answer(text: str, kind: str) -> str:
    """Nothing is picked out of the words: "The 39 Steps" stays a text, though "39 km" is 39."""
    text = text.strip()
    if kind == "auto" and is_code(text):
        return spell_literal(text)
    if len(text) > MAX_FORMULA_CHARACTERS:
        return " ".join(text.split())
    phrase = without_layout(asserted(text))
    value = read_value(phrase, delimited=True)
    if value is not None and _is_whole(value, phrase, kind):
        return value
    whole = without_layout(plain(text))
    return (spell_formula(whole) if kind != "text" and "\\" in whole else text_key(whole)) or text


def _is_whole(value: str, phrase: str, kind: str) -> bool:
    """Whether the value that a phrase gives leaves out no more than a name, a unit or a remark."""
    if is_number(value):
        return "=" in phrase or (leading_number(phrase) is not None and not _TITLE.match(phrase))
    if len(value) == 1:
        return len(phrase) < 4 or kind != "text"
    if value in ("yes", "no", "true", "false") or number_list(value):
        return True
    return kind != "text" and value == read_formula(phrase.removesuffix("."), delimited=True)
