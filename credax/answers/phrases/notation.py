"""The vocabulary of formulas: which letters name a function, a variable, a unit or a word."""

import re
from string import ascii_lowercase

from credax.answers.words import vocabulary

FUNCTIONS = vocabulary(
    "sin cos tan cot sec csc arcsin arccos arctan asin acos atan sinh cosh tanh ln log exp abs "
    "floor ceil"
)
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi rho sigma tau phi chi psi "
    "omega varepsilon varphi vartheta Gamma Delta Theta Lambda Sigma Phi Omega"
)
GREEK = dict(zip(_GREEK_NAMES.split(), "αβγδεζηθκλμνξρστφχψωεφθΓΔΘΛΣΦΩ", strict=True))
# What plain text writes in letters, and LaTeX as a command.
NAMES = FUNCTIONS | vocabulary("sqrt cbrt pi inf infty infinity theta alpha beta lambda omega phi")
# A longer run of letters is told from a product of variables by its look.
_SHORT_WORDS = vocabulary(
    "an as at be by do go he if in is it me my no of on or so to up us we "
    "cm mm km nm um μm µm dm ft yd mi sq cu kg mg lb oz ml dl cl cc hr ms ns yr mo wk st nd rd th "
    "hz pa kj kw kv kn ev mw gb mb kb tb db rs ad ce pm am bc pt qt ha "
    "mph kph kmh lbs hrs yrs kwh rpm pcs pts sqm kgs cms kms mhz khz ghz gbp ppm bpm tsp tbsp"
)
_ENVIRONMENT = re.compile(r"\\(?:begin|end|operatorname)\{\w++\}(?:\{[lcr]++\})?")
_VOWEL = re.compile("[aeiou]|[a-w]y[a-w]|[b-w]{2}y$")
_NAME_AND_VARIABLE = re.compile(f"(?:{'|'.join(FUNCTIONS)}|sqrt|pi)[xyθ]|pi[ri]|[eir](?:sqrt|pi)")


def is_word(letters: str) -> bool:
    """Whether a run of letters is prose or a unit, as "apples" and "km" are, but not "xy"."""
    lowered = letters.lower()
    if lowered in _SHORT_WORDS:
        return True
    if lowered in NAMES or _NAME_AND_VARIABLE.fullmatch(letters):
        return False
    if not letters.isascii():
        return any(not (each.isascii() or "Α" <= each <= "ω") for each in letters) or (
            len(letters) > 3
        )
    if re.fullmatch("(?:[A-Z][a-z]++){2,}", letters):
        return True
    return len(letters) > 2 and bool(_VOWEL.search(lowered)) and lowered not in ascii_lowercase


def has_words(formula: str) -> bool:
    """Whether a text holds a word that would pass for a product of three or more variables."""
    runs = re.findall(r"(?<![\\a-zA-Z])[a-zA-Z]{3,}+", _ENVIRONMENT.sub("", formula))
    return any(is_word(letters) and letters not in GREEK for letters in runs)
