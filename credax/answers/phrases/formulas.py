"""Where a formula ends and prose begins, what value it states, and its one spelling."""

import re
from string import ascii_lowercase

import regex

from credax.answers.numbers.numerals import DIGITS, SCALES, SUFFIX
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
_NAMES = FUNCTIONS | vocabulary("sqrt cbrt pi inf infty infinity theta alpha beta lambda omega phi")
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

_PIECE = re.compile(
    rf"""
      \\(?:begin|end)\{{\w++\*?\}} | \\[a-zA-Z]++ | \\.
    | (?P<letters>[^\W\d_²³¹⁰-⁹₀-₉¼-¾⅐-⅞ℝ]++)
    | [$€£] [0-9.]++ {SUFFIX}\b | {DIGITS} | .
    """,
    re.VERBOSE | re.DOTALL,
)
_OPENERS = ("(", "[", "{", r"\{", r"\begin", r"\langle", "⟨")
_CLOSERS = (")", "]", "}", r"\}", r"\end", r"\rangle", "⟩")
_LAYOUT = re.compile(
    r"""
      (?P<row>\\\\(?![a-zA-Z]{2}))                 # kept: it ends a row of a matrix
    | \\?\\(?:left|right|[bB]igg?[lr]?)(?![a-zA-Z])\.?
    | \\(?:displaystyle|textstyle|q?quad|[,;:! ]) | ~
    """,
    re.VERBOSE,
)
_DOUBLED_BACKSLASH = re.compile(
    r"(?<!\\)\\(?=\\(?:[dt]?frac|sqrt|pi|infty|cup|cdot|times|pm|begin|end))"
)
_PROSE_STARTS = regex.compile(
    r"""
      [aAI]\ (?!(?:and|or)\b) (?=(?P<word>[a-z]{2,}+))                # $5 a day
    | (?<=[0-9]\ )(?:[A-Za-z]-[a-z]{3}|[A-Z]{2,}+s\b|[A-Z]{3})        # 8 T-shirts, 4 TVs, 5 DVD
    | (?<=[0-9])x\ (?:as|more|less|the|\w+er)\b                       # 3x as many
    | \\(?:Omega|mu\ ?[a-zA-Z])$ (?<!^\\.*) | (?<=\ )(?:[a-z]\.[a-z]\b|Ω)   # 5 \Omega, 15 m.p.h.
    | (?<=(?:[0-9}π%]|pi)\ ) \( (?: [-+*/×0-9.,%$\ ]*+\) | [^()]*?(?:[=≈]|\\approx) )  # 14 (7 * 2)
    | [&¢] | :[ ]
    """,
    regex.VERBOSE,
)
_UNIT_LETTER = regex.compile(
    r"""
    (?: (?<= (?:[0-9})²³¹⁰-⁹¼-¾π]|pi)\  | (?:°|\\circ\}?)\ ? ) | (?=m/[sh]|g/[a-z])    # 12 m, 12m/s
      | (?P<is_close>(?<=[0-9])(?![AKCFT])) )           # 12m is a length in prose, but not in a box
    [mgshlLMNJWVAKCFT] (?: [²³] | \^\{?-?[123]\}? | ⁻[¹²] | \ ?[/·]\ ?[a-zA-Z]{1,7} )*+
    (?= [.,;)]?$ | [,;]?\ (?:[a-zA-Z]{2}|\() )
    """,
    regex.VERBOSE,
)
_WORD_IN_FORMULA = re.compile(
    r"""
      \w++ \([^()]*+\) \ ?=                                      # Area(ABC) =
    | (?:(?<=[-+])|(?<=[-+]\ )) [a-zA-Z]{2}\b (?!\ [a-zA-Z]{2}|['’])  # ab + bc
    | ^[a-zA-Z]{2} (?:\^[0-9])? \ ?[-+]\ ? [a-zA-Z]{1,2}\b (?!\ [a-z]{2})  # ad - bc
    | (?<=[-+0-9}])(?:a[dnst]|b[ey]|my)\b | (?:a[nst]|b[ey]|my)\^  # 2ax + 3by, 5 at^2
    """,
    re.VERBOSE,
)
_JOINING = re.compile(r",? ++(?:and|or) ++")
_BOTH_HOLD = re.compile(r"(?:[<>≤≥]|\\[lg]eq?\b).* and ")
_LOOSE_END = re.compile(r"(?:[-+*/=,;:.(–—\"”' ]|\\$)++$")
TIMES = re.compile(r"(?<=[0-9])(?: [xX] |x)(?=[0-9])")
_RELATION = re.compile(r"(?<![<>!=])=(?![=>])|≈|\\approx|\\(?:long)?mapsto")
# One term with no power or factor names a value: x, AB, \angle A, a_{n+1}, f^{-1}(x), |z|, (x,y).
_NAME = re.compile(
    r"""
      (?! [0-9] | [a-eu-z]\(.*[-+] | \\(?:frac(?!\{d)|sqrt|sin|cos|tan|log|ln) )
      (?: [\w\\\ '] | \^\{-1\} | \{[^{}]*+\} | (?:(?<=[\w}'])|^(?=\([a-z],))\(.*\) )++
    | \|[^|]++\| | \[[A-Z]++\] | \\(?:max|min|lim|sum|prod|int|det).*
    | (?: [A-Z]{2} (?:\^[0-9])? [-+/]? )++      # a sum of lengths is a measure, and no curve
    """,
    re.VERBOSE,
)
_GREEK_OR_FUNCTION = re.compile(r"\\[a-zA-Z]++|" + "|".join(sorted(_NAMES, key=len, reverse=True)))


def is_word(letters: str) -> bool:
    """Whether a run of letters is prose or a unit, as "apples" and "km" are, but not "xy"."""
    lowered = letters.lower()
    if lowered in _SHORT_WORDS:
        return True
    if lowered in _NAMES or _NAME_AND_VARIABLE.fullmatch(letters):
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


def stated_values(formula: str) -> list[str]:
    """The value of each item that a formula lists, in one spelling and without name or working.

    `x = \\frac{6}{\\sqrt 3} = 2\\sqrt{3}` gives `2\\sqrt{3}`, but `x = 2, y = 3` keeps its names.
    """
    # Inequalities that are joined by "and" must both hold. Any other list gives alternatives.
    joined = r" \\land " if _BOTH_HOLD.search(formula) else ", "
    written = _LOOSE_END.sub("", _JOINING.sub(joined, formula))
    items = [spell_formula(item) for item in _split_outside_brackets(written, "[,;]")]
    names = {item[0] for item in items if re.match(r"[a-zA-Z]=", item)}
    return items if len(names) > 1 else list(map(_stated_value, items))


def without_layout(text: str) -> str:
    """Without LaTeX that only sizes or spaces things."""
    text = re.sub(r"(?<=[0-9])(?:,\\! ?|\{,\}|\\,)(?=[0-9]{3}(?![0-9]))", "", text)
    text = _DOUBLED_BACKSLASH.sub("", text)
    return " ".join(_LAYOUT.sub(lambda layout: layout["row"] or " ", text).split())


def spell_formula(formula: str) -> str:
    """One spelling for formulas that differ in spacing or in needless braces."""
    formula = re.sub(r"\\[dtc]frac", r"\\frac", formula).replace("−", "-").replace("π", r"\pi ")
    # Without its spaces, 2e + 1 would be 20.
    formula = re.sub(r"(?<=[0-9]) ?([eE])(?= [-+]|[-+] )", r"*\1", formula)
    formula = re.sub(r"\^\{(\w)\}(?![0-9])", r"^\1", " ".join(formula.split()))
    # A space stays where it ends a command or a name, or keeps two numbers apart.
    formula = re.sub(
        r"((?:\\[a-zA-Z]++|[a-zA-Z]{2}) (?=[a-zA-Z])|[a-zA-Z] (?=[a-z]{2})|[0-9] (?=[0-9]))| ",
        lambda space: space[1] or "",
        formula,
    )
    # Accountants write -1200 as (1,200).
    return re.sub(r"^(\([0-9]{1,3},)(?=[0-9]{3}\)$)", r"\1 ", formula)


def _split_outside_brackets(text: str, separator: str) -> list[str]:
    """The parts of a formula between the separators that no bracket holds."""
    parts, start, depth, pattern = [], 0, 0, re.compile(separator)
    for piece in _PIECE.finditer(text):
        depth += _nesting(piece[0])
        if depth <= 0 and (found := pattern.match(text, piece.start())):
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]]


def _nesting(piece: str) -> int:
    return piece.startswith(_OPENERS) - piece.startswith(_CLOSERS)


def formula_end(phrase: str, delimited: bool) -> int:
    """Where the prose, the unit or the aside begins that follows a formula."""
    depth = opened = 0
    for piece in _PIECE.finditer(phrase):
        start, letters = piece.start(), piece["letters"] or ""
        if depth > 0:
            is_aside = phrase[opened] == "(" and (opened == 0 or phrase[opened - 1] == " ")
            if is_aside and is_word(letters):
                return opened
        elif start and (letters in ("and", "or") or letters in SCALES):
            continue
        elif _ends_formula(phrase, start, letters, delimited):
            return start
        else:
            opened = start
        depth += _nesting(piece[0])
        if depth < 0:
            return start
    return 0 if depth else len(phrase)


def _ends_formula(phrase: str, start: int, letters: str, delimited: bool) -> bool:
    """Whether prose or a unit stands at `start`, where the run of `letters` does."""
    if is_word(letters) and not _WORD_IN_FORMULA.match(phrase, start):
        return True
    if prose := _PROSE_STARTS.match(phrase, start):
        return not prose["word"] or is_word(prose["word"])
    unit = _UNIT_LETTER.match(phrase, start)
    if not unit or (delimited and unit["is_close"] is not None):
        return False
    return not _has_variable(_RELATION.split(phrase[:start])[-1])


def _has_variable(formula: str) -> bool:
    return re.search("[a-zA-Z]", _GREEK_OR_FUNCTION.sub("", TIMES.sub("*", formula))) is not None


def _stated_value(item: str) -> str:
    """The value that an item names or works out, or all of it if it is an equation."""
    exact, *rounded = _split_outside_brackets(item, r"≈|\\approx")
    if rounded and _NAME.fullmatch(exact) and not re.search(r"[0-9]|pi", exact):
        return rounded[0].strip()
    first, *others = _split_outside_brackets(exact, _RELATION.pattern)
    if not others:
        return re.sub(r"^(?:[^\W\d]|\\[a-z]+?)(?:\\in(?![a-z]) ?|∈)(?!\\mathbb\{[NZ])", "", exact)
    is_working = not _has_variable(others[-1]) and (len(others) > 1 or not _has_variable(first))
    return others[-1] if is_working or not first or _NAME.fullmatch(first) else exact
