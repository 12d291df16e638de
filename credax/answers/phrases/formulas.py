"""The formula with which a phrase opens, kept whole and in one spelling."""

import re

from credax.answers.numbers.expressions import evaluate, tokenize
from credax.answers.phrases.notation import NAMES, is_word

_PIECE = re.compile(
    r"""
      \\(?:begin|end)\{\w++\*?\} | \\[a-zA-Z]++ | \\.
    | (?P<letters>[^\W\d_²³¹⁰-⁹₀-₉¼-¾⅐-⅞ℝ]++)
    | [0-9]++(?:\.[0-9]++)?(?:[eE][-+]?[0-9]++\b)?
    | .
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
_PROSE_FOLLOWS = re.compile(
    r"""
      [aAI]\ (?=(?P<word>[a-z]{2,}+))                          # $5 a day
    | (?<=[0-9]\ )(?:[A-Za-z]-[a-z]{3}|[A-Z]{2,}+s\b|[A-Z]{3})   # 8 T-shirts, 4 TVs, 5 DVD
    | (?<=[0-9])x\ (?:as|more|less|the|\w+er)\b                # 3x as many
    | \\(?:Omega|mu\ ?[a-zA-Z])$ | (?<=\ )(?:[a-z]\.[a-z]\b|Ω)   # 5 \Omega, 15 m.p.h.
    | [&¢] | :[ ]
    """,
    re.VERBOSE,
)
_ASIDE = re.compile(r"\((?:[-+*/×0-9.,%$ ]*+\)|[^()]*?(?:[=≈]|\\approx))")
_UNIT_LETTER = re.compile(
    r"""
    [mgshlLMNJWVAKCFT]
    (?: [²³] | \^\{?-?[123]\}? | ⁻[¹²] | \ ?[/·]\ ?[a-zA-Z]{1,7} )*+     # m/s^2
    (?= [.,;)]?$ | [,;]?\ (?:[a-zA-Z]{2}|\() )
    """,
    re.VERBOSE,
)
# Set close to a number, these are units in prose and variables in a box: 12m.
_CLOSE_UNIT = re.compile(r"[0-9][mgshlLMNJWV]$")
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
_TIMES = re.compile(r"(?<=[0-9])(?: [xX] |x)(?=[0-9])")
_DECORATION = re.compile(r"\^ ?\{?\\circ\}?|°|\\?%|\\degree|\\\$")
_ONLY_NUMBERS = re.compile(r"(?:[-−–+0-9.,;:/ ()€£¥₹]|\{,\})*+")
_NO_FORMULA = re.compile(
    r"""
      [^\W\d_][^\W_]*+ (?:[.'’&,:\ ]++[^\W_]++(?<![0-9]))*+     # H2O, J. R. R
    | [A-Z][^\W_]*+ [-\ ] [A-Z]?[0-9]{2,}+                      # F-16
    """,
    re.VERBOSE,
)
_RELATION = re.compile(r"(?<![<>!=])=(?![=>])|≈|\\approx|\\(?:long)?mapsto")
# A sum of lengths, such as AB^2+BC^2, is what a geometry question asks for and no curve.
_SEGMENTS = re.compile(r"(?:[A-Z]{2}(?:\^[0-9])?(?:[-+/]|\\cdot ?)?)++")
_NAME = re.compile(
    r"""
      \\?[^\W\d_]++ (?:_\{?[\w,+-]++\}?)? [0-9]? '*+ (?:\^\{-1\})? \(.*\)   # f(x), P(A)
    | (?:\\[a-zA-Z]++\ ?)? \{? (?:[^\W\d_]|[A-Z]++|\\[a-zA-Z]++) \}?        # x, AB, \angle A
      (?:_\{?[\w,+-]++\}?|[0-9])? '*+
    | \|[^|]++\| | \[[A-Z]++\] | \((?:[a-z],)++[a-z]\)                      # |z|, (x,y)
    | \\(?:max|min|lim|sum|prod|int|det|operatorname|frac\{d).*
    """,
    re.VERBOSE,
)
_ITEM_BREAK = re.compile(r";|,(?![0-9]{3}(?![0-9]))|(?<![0-9]),")
_GREEK_OR_FUNCTION = re.compile(r"\\[a-zA-Z]++|" + "|".join(sorted(NAMES, key=len, reverse=True)))


def opening_formula(phrase: str, delimited: bool) -> str | None:
    """The formula that a phrase gives as its answer, or None if it opens with a number or prose.

    A name and any working are left out: `x = \\frac{6}{\\sqrt 3} = 2\\sqrt{3} cm` is `2\\sqrt{3}`.
    What is left may be a number. A `delimited` phrase stood alone, as in a box.
    """
    phrase = without_layout(phrase)
    end = formula_end(phrase, delimited)
    # Inequalities that are joined by "and" must both hold. Any other list gives alternatives.
    joined = r" \\land " if _BOTH_HOLD.search(re.sub(" and $", "", phrase[:end])) else ", "
    written = _LOOSE_END.sub("", _JOINING.sub(joined, phrase[:end] + " ")).strip()
    if not written or _is_plain(written) or _is_name(written):
        return None
    items = [spell_formula(item) for item in split_outside_brackets(written, _ITEM_BREAK)]
    names = {item[0] for item in items if re.match(r"[a-zA-Z]=", item)}
    if len(names) < 2:
        items = list(map(_stated_value, items))
    return _with_commas(items) or None


def _with_commas(items: list[str]) -> str:
    """The items as a list, with a space only where 1, 200 would otherwise read as 1,200."""
    marked = "\0".join(items)
    return re.sub(r"(?<=[0-9])\0(?=[0-9]{3})", ", ", marked).replace("\0", ",")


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


def split_outside_brackets(text: str, separator: re.Pattern[str]) -> list[str]:
    """The parts of a formula between the separators that no bracket holds."""
    parts, start, depth = [], 0, 0
    for piece in _PIECE.finditer(text):
        depth += _nesting(piece[0])
        if depth <= 0 and (found := separator.match(text, piece.start())):
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]]


def _nesting(piece: str) -> int:
    return piece.startswith(_OPENERS) - piece.startswith(_CLOSERS)


def formula_end(phrase: str, delimited: bool) -> int:
    """Where the prose, the unit or the aside begins that follows a formula."""
    depth = opened = 0
    for piece in _PIECE.finditer(phrase):
        start, letters = piece.start(), piece["letters"]
        after_space = phrase[start - 1 : start] == " "
        if depth > 0:
            is_aside = phrase[opened] == "(" and (opened == 0 or phrase[opened - 1] == " ")
            if letters and is_aside and is_word(letters):
                return opened
        elif letters in ("and", "or") and start:
            continue
        elif (
            (letters and is_word(letters) and not _WORD_IN_FORMULA.match(phrase, start))
            or _prose_follows(phrase, start)
            or (after_space and _follows_value(phrase[: start - 1]) and _ASIDE.match(phrase, start))
            or (letters and _is_unit_letter(phrase, start, delimited))
        ):
            return start
        else:
            opened = start
        depth += _nesting(piece[0])
        if depth < 0:
            return start
    return 0 if depth else len(phrase)


def _follows_value(before: str) -> bool:
    return re.search(r"(?:[0-9}π%]|pi)$", before) is not None


def _prose_follows(phrase: str, start: int) -> bool:
    found = _PROSE_FOLLOWS.match(phrase, start)
    if found and found["word"]:
        return is_word(found["word"]) and found["word"] not in ("and", "or")
    return found is not None and start > 0


def _is_unit_letter(phrase: str, start: int, delimited: bool) -> bool:
    """Whether the letter at `start` is a unit, such as the J of "3 × 10^5 J"."""
    if not _UNIT_LETTER.match(phrase, start):
        return False
    quantity = _RELATION.split(phrase[:start])[-1]
    if quantity.endswith(("°", r"\circ", r"\circ}")):
        return True
    if re.search(r"[a-zA-Z]", _GREEK_OR_FUNCTION.sub("", _TIMES.sub("*", quantity))):
        return False
    if quantity.endswith(" "):
        return bool(re.search(r"(?:[0-9})²³¹⁰-⁹¼-¾°π]|\\circ|pi) $", quantity))
    is_rate = re.match(r"m/[sh]|g/[a-z]", phrase[start:])
    return bool(is_rate or (not delimited and _CLOSE_UNIT.search(phrase[: start + 1][-3:])))


def _is_name(written: str) -> bool:
    return bool(_NO_FORMULA.fullmatch(written)) and not re.search("[²³¹⁰-⁹π]", written)


def _is_plain(written: str) -> bool:
    """Whether this is a number, a list of numbers or a calculation with an exact result."""
    text = _TIMES.sub("*", _DECORATION.sub("", written))
    if _ONLY_NUMBERS.fullmatch(text) and not re.search(r"\(.*,", text):
        return True
    return evaluate(tokenize(text)) is not None


def _stated_value(item: str) -> str:
    """The value that an item names or works out, or all of it if it is an equation."""
    exact, *rounded = split_outside_brackets(item, re.compile(r"≈|\\approx"))
    if rounded and (not exact or (_NAME.fullmatch(exact) and not re.search(r"[0-9]|pi", exact))):
        return rounded[0].strip()
    sides = split_outside_brackets(exact, _RELATION)
    if len(sides) == 1:
        return re.sub(r"^(?:[^\W\d]|\\[a-z]+?)(?:\\in(?![a-z]) ?|∈)(?!\\mathbb\{[NZ])", "", exact)
    has_variable = re.search(r"[^\W\d_]", _GREEK_OR_FUNCTION.sub("", _TIMES.sub("*", sides[0])))
    ends_in_value = not re.search("[a-zA-Z]", _GREEK_OR_FUNCTION.sub("", sides[-1]))
    is_working = ends_in_value and (len(sides) > 2 or not has_variable)
    is_measure = _SEGMENTS.fullmatch(sides[0]) and not re.search("[A-Z]{2}", sides[-1])
    first_is_name = is_measure or (_NAME.fullmatch(sides[0]) and _is_one_term(sides[0]))
    return sides[-1] if not sides[0] or first_is_name or is_working else exact


def _is_one_term(side: str) -> bool:
    is_operator = side.startswith((r"\max", r"\min", r"\lim", r"\sum", r"\prod", r"\int"))
    is_product = re.match(r"[a-eu-z]\(.*[-+]", side)
    terms = split_outside_brackets(side.strip("|"), re.compile(r"[-+]"))
    return is_operator or (len(terms) == 1 and not is_product)
