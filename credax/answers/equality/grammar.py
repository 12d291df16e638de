"""From a formula in LaTeX, Unicode or plain text to its syntax tree."""

import re
import unicodedata
from itertools import accumulate

from lark import Lark, LarkError, Tree

from credax.answers.numbers.numerals import VULGAR, read_vulgar
from credax.answers.phrases.formulas import FUNCTIONS, GREEK
from credax.plumbing.limits import MAX_FORMULA_TOKENS, MAX_NESTING

# Over the symbols that `_symbols` gives. A choice between ending and going on goes on, so the
# argument of `sin 2 x` is 2x.
_GRAMMAR = r"""
items: both ("," both)*
?both: relation ("∧" relation)*
?relation: union (RELATION union)*
?union: sum ("∪" sum)*
?sum: product (SIGN product)*
?product: signed ("*" signed | divisor | factor)*
divisor: "/" signed
?signed: factor | SIGN signed
?factor: power | call
call: FUNCTION [base] [degree] (argument | call)
base: "_" atom
degree: "^" atom
argument: power+ -> product
?power: postfix ("^" exponent)?
?exponent: power | SIGN exponent -> signed
?postfix: atom | postfix "!" -> factorial | postfix "°" -> degrees
?atom: NUMBER -> number
    | VARIABLE -> variable
    | OPEN items CLOSE -> brackets
    | "{" items "}" -> braces
    | "⦃" items? "⦄" -> set
    | "⟦" row (";" row)* "⟧" -> matrix
    | "÷" atom atom -> fraction
    | "∁" atom atom -> binomial
    | "√" atom -> square_root
    | "∛" atom atom -> root
row: sum ("&" sum)*

RELATION: /[=≠<>≤≥]/
SIGN: /[-+±∓]/
OPEN: /[(\[]/
CLOSE: /[)\]]/
NUMBER: /[0-9.]+(e[-+]?[0-9]+)?/
FUNCTION: /@\w+/
VARIABLE: /\$\S+/
%ignore " "
"""
_PARSER = Lark(_GRAMMAR, start="items", parser="lalr")

_SPELLINGS = {
    "*": r"\cdot \times \ast × · ⋅ ∗",
    "/": r"\div ÷ ⁄",
    "^": "**",
    "-": "− –",
    "±": r"\pm +/- +-",
    "∓": r"\mp",
    "≤": r"\le \leq \leqslant <= ⩽",
    "≥": r"\ge \geq \geqslant >= ⩾",
    "<": r"\lt",
    ">": r"\gt",
    "≠": r"\ne \neq !=",
    "∪": r"\cup",
    "∧": r"\land \wedge ∧",
    "(": r"\langle ⟨",
    ")": r"\rangle ⟩",
    "⦃": r"\{ \lbrace",
    "⦄": r"\} \rbrace",
    "⦃ ⦄": r"\emptyset \varnothing ∅",
    "÷": r"\frac",
    "∁": r"\binom \dbinom",
    "√": r"\sqrt sqrt",
    "∛": r"\root",
    "∛ 3": "∛ cbrt",
    "∛ 4": "∜",
    ";": "\\\\",
    "°": r"^\circ ^{\circ} \degree",
    "$π": r"\pi pi Pi π",
    "$∞": r"\infty infty infinity inf oo ∞",
    "( - $∞ , $∞ )": r"\mathbb{R} \mathbbR ℝ",
    "( @floor (": r"\lfloor ⌊",
    "( @ceil (": r"\lceil ⌈",
    ") )": r"\rfloor ⌋ \rceil ⌉",
    "|": r"\lvert \rvert \vert",
    "": r"\% % \$",
}
_SYMBOLS = {
    **{spelling: symbol for symbol, each in _SPELLINGS.items() for spelling in each.split()},
    **{prefix + name: f"@{name}" for name in FUNCTIONS for prefix in ("", "\\")},
    **{"\\" + name: f"${letter}" for name, letter in GREEK.items()},
    # Without its backslash, "xi" or "nu" is a product.
    **{name: f"${letter}" for name, letter in GREEK.items() if len(name) > 2},
}
_KNOWN = "|".join(map(re.escape, sorted(_SYMBOLS, key=len, reverse=True)))
_TOKEN = re.compile(
    rf"""
      (?P<known>{_KNOWN})
    | (?P<number>(?:[0-9]*+\.)?[0-9]++(?:e[-+]?[0-9]{{1,3}}\b)?)
    | (?P<function>[fgh]'*+)(?=\()
    | (?P<variable>[^\W\d_]'*+) (?: _?(?P<index>[0-9]++) | _(?P<script>\w|\{{[^{{}}]*+\}}) )?
    | \S
    """,
    re.VERBOSE,
)
# Each rewrites one habit of writing into a form that the grammar has.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"\\begin\{(?:[pb]|small)?matrix\}|[(\[]?\\begin\{array\}\{\w*+\}", "⟦"),
        (r"(?:\\\\)?(?:\\end\{(?:[pb]|small)?matrix\}|\\end\{array\}[)\]]?)", "⟧"),
        (r"[(\[](⟦[^⟧]*+⟧)[)\]]", r"\1"),
        (r"\\frac ?([0-9]) ?([0-9]?)", r"\\frac{\1}\2 "),
        (r"(?<![\w.^}])([0-9]++)(\\frac\{[0-9]++\}\{[0-9]++\})", r"(\1+\2)"),
        (r"\{([^{}]*?)\\over(?![a-z]{2})([^{}]*+)\}", r"\\frac{\1}{\2}"),
        (r"^<([^<>]*,[^<>]*+)>$", r"(\1)"),
        (r"\\sqrt\[([^\]]*+)\]", r"\\root{\1}"),
        (r"\\operatorname\{(\w++)\}", r"\1 "),
        (r"\\?(sin|cos|tan)\^\{-1\}", r"arc\1 "),
        (r"!!", "‼"),  # which is no factorial of a factorial, and so is not parsed
        (r"log(2|10)\(", r"log_\1("),
        (r"(?<=[)\]]) ?[Uu] ?(?=[(\[])", "∪"),
        (r"(?<=[0-9]) ?x ?(?=10\^)", "*"),
    )
]
_RAISED = re.compile("[⁰¹²³⁴-⁹⁺⁻ⁿ]++")
_THOUSANDS = re.compile(r"(?<![0-9.])[1-9][0-9]{0,2}(?:,[0-9]{3})++(?![0-9])")
_OPENING, _CLOSING = frozenset("([{⦃⟦"), frozenset(")]}⦄⟧")


def parse(formula: str) -> Tree | None:
    """The tree of a formula, or None if it is malformed or past the limits."""
    symbols = _symbols(formula)
    depths = accumulate((symbol in _OPENING) - (symbol in _CLOSING) for symbol in symbols)
    if len(symbols) > MAX_FORMULA_TOKENS or max(depths, default=0) > MAX_NESTING:
        return None
    try:
        return _PARSER.parse(" ".join(symbols))
    except LarkError:
        return None


def _symbols(formula: str) -> list[str]:
    """The formula in one symbol for each meaning. `$x` is a variable and `@sin` a function."""
    formula = re.sub(VULGAR, lambda part: f"({read_vulgar(part[0])})", formula)
    formula = _RAISED.sub(lambda part: f"^{{{unicodedata.normalize('NFKC', part[0])}}}", formula)
    for pattern, replacement in _REWRITES:
        formula = pattern.sub(replacement, formula)
    if not re.search(r"[(\[]|\\\{", formula):
        formula = _THOUSANDS.sub(lambda number: number[0].replace(",", ""), formula)
    symbols: list[str] = []
    open_bars = 0
    for token in _TOKEN.finditer(formula):
        symbol = _symbol(token)
        previous = symbols[-1] if symbols else "("
        is_script = symbols[-2:-1] in (["_"], ["^"], ["∛"])
        if token["number"] and previous[0].isdigit() and not is_script:
            return []  # "2 3" is no product
        if symbol == "|":
            closes = open_bars and (previous in _CLOSING or previous[0] in "$!0123456789")
            open_bars += -1 if closes else 1
            symbol = ") )" if closes else "( @abs ("
        symbols += symbol.split()
    return symbols


def _symbol(token: re.Match[str]) -> str:
    if token["known"]:
        return _SYMBOLS[token[0]]
    if token["function"]:
        return "@" + token[0].replace("'", "_prime")
    if token["variable"]:
        index = token["index"] or (token["script"] or "").strip("{}").replace(" ", "")
        return f"${token['variable']}{index and '_'}{index}"
    return token[0]
