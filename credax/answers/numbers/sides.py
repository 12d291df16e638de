"""The expressions in a sentence: "3 bags * $4 per bag" is 3 * 4, with the words as its units.

Each token gets one letter for its role, and patterns over those letters find the expressions:

    n  a number                 w  a word                    k  a word that opens a clause
    r  a root or \\frac          v  a variable                l  a word that links: "per"
    ~  the minus of -3          u  a unit's letter: "3 m"    g  a word that calculates: "half"
    [  a bracket after a space  a  either: "3m", "AD"        &  "and" or "or"
    .  punctuation              ?  other mathematics         x, t, f  "x", "times", "of"

Each of + - * / ^ % ( ) = stands for itself.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

from credax.answers.numbers.expressions import Token
from credax.answers.numbers.units import known_unit
from credax.plumbing.limits import MAX_FORMULA_TOKENS

_WORDS = {
    "k": "so then therefore thus hence because since which that is are was were be has have had "
    "gets get gives makes means but if when while will would he she they we it there total "
    "need needs requires takes uses costs earns pays spends",
    "l": "per at for every each in by to from than over with less",
    "g": "log ln sin cos tan exp gcd lcm max min root square cube half twice double triple third "
    "quarter factorial choose average mean sum",
    "x": "x",
    "t": "times",
    "f": "of",
    "&": "and or",
}
_ROLES = {word: role for role, words in _WORDS.items() for word in words.split()}
_KINDS = {"number": "n", "frac": "r", "sqrt": "r", "stop": ".", "symbol": "?", "≈": "="}
_IS_WORD = re.compile(r"[~/](?=[wlgk]) | k(?=[-+*/^=])", re.VERBOSE)  # 4-week, $2/egg, "3 total +"
_IS_TIMES = re.compile(r"(?:[xt] | (?<=[%)])f | (?<=/n)f) (?=[n(\[r])", re.VERBOSE)  # 20% of 50
_SIDE = regex.compile(
    r"""
    (?<sum> (?&term) (?: (?: [-~+*/] | (?<![wvuax])\^ | (?<=[n%)])(?=[(\[r]) ) (?&term) )*+ )
    (?(DEFINE) (?<term>
        [-~]? r? (?: n | [(\[] (?&sum) \) ) %?
        (?<words> [wvualgxtf] | (?<!=[^=k]*)&        # "K = 1/4 and J = 1/3" are two equations
                | [(\[] (?: (?<=[wvualgxtf].) | (?=[^()\[=]*[wlgk]) ) [^()\[=]*+ \)  # 20 (weekdays)
        ){0,8}+ ) )
    """,
    regex.VERBOSE,
)
# The roles right before and right after an expression that make it a part of a formula.
_FORMULA_BEFORE = re.compile(r"(?: [-~+*/^?rvux] [(\[]? | [)%] ) $", re.VERBOSE)
_FORMULA_AFTER = re.compile(r"[-~+*/^?(rvx] | \[ (?![wlgk]|[^)]*=)", re.VERBOSE)
# The roles in an expression, and those before it, that may hide some of its work.
_HIDES_WORK = re.compile(r"[vax] | (?<![n/])u | nr | n\(n/n\)", re.VERBOSE)  # 2x + 3, 23(1/2)
_WORDS_CALCULATE = re.compile(
    r"""
    (?: [-+*/^~] [^.=k]{1,7} | g [^.=k]{0,2}      # "half of [10 + 6]"
      | (?<!=) n [^.=kn]{0,3} [ltf&] | n ) $      # "3 bags of [4 + 2]"
    """,
    re.VERBOSE,
)
_EDGE = Token("stop", "", -1, -1)


class Side(NamedTuple):
    """The `tokens` of an expression at positions `first` to `last`, without its words.

    It `is_algebra` if it may be only part of a formula, as in "2x + 3". It is `doubtful` if so, or
    if words around it may carry part of the calculation.
    """

    first: int
    last: int
    tokens: list[Token]
    units: list[str]
    calculates: bool
    opens_clause: bool
    is_algebra: bool
    doubtful: bool


def find_sides(tokens: list[Token]) -> Iterator[Side]:
    """The expressions of a sentence, in order. A run-on of hundreds of tokens has none."""
    if len(tokens) > MAX_FORMULA_TOKENS:
        return
    roles = "".join(map(_role, [_EDGE, *tokens], tokens, [*tokens[1:], _EDGE]))
    roles = _IS_TIMES.sub("*", _IS_WORD.sub("w", roles))
    for found in _SIDE.finditer(roles):
        first, last = found.span()
        words = {at for start, end in found.spans("words") for at in range(start, end)}
        own = [at for at in range(first, last) if at not in words]
        before = roles[max(0, first - 8) : first]
        is_algebra = bool(
            _FORMULA_BEFORE.search(before)
            or _FORMULA_AFTER.match(roles, own[-1] + 1)
            or re.search(r"n\[[-~n]", found[0])  # 14 (3 * 4 + 2)
            or (roles[first] == "-" and not before.endswith("="))
        )
        may_hide_work = bool(
            _HIDES_WORK.search(found[0])
            or _WORDS_CALCULATE.search(before)
            or roles.startswith(tuple("-~+*/^r"), last)
            or any(roles[at] == "n" for at in words)  # "2 bottles ($4) + 1 pack ($5)"
        )
        yield Side(
            first=first,
            last=last,
            tokens=[
                tokens[at]._replace(kind="*") if roles[at] == "*" else tokens[at] for at in own
            ],
            units=[tokens[at].text.lower() for at in sorted(words) if roles[at] in "wvuag"],
            calculates=sum(roles[at] in "nr" for at in own) > 1,
            opens_clause=before[-1:] in ("", ".", "k", "(", "["),
            is_algebra=is_algebra,
            doubtful=is_algebra or may_hide_work,
        )


def _role(before: Token, token: Token, after: Token) -> str:
    touches_before, touches_after = before.end == token.start, token.end == after.start
    if token.kind == "word":
        is_article = token.text in ("a", "A", "I") and after.kind in ("word", "number")
        if touches_before and before.kind in ("number", ")"):
            return _word_role(token.text, is_glued=True)
        if touches_after and after.kind in ("number", "("):  # H2, sin(3)
            return "x" if token.text == "x" else "v"
        return "w" if is_article else _word_role(token.text, is_glued=False)
    if token.kind == "-" and touches_after:
        return "~"
    if token.kind == "(" and not touches_before:
        return "["
    # 3,5 and 2 : 3 and f'(3) are more than their numbers.
    joins = before.kind == after.kind == "number" and (touches_after or not touches_before)
    is_prime = token.text in ("'", "’") and after.kind == "("
    if token.kind == "stop" and token.text != "<<" and (joins or is_prime):
        return "?"
    return _KINDS.get(token.kind, token.kind)


@lru_cache(maxsize=2**12)
def _word_role(word: str, is_glued: bool) -> str:
    if is_glued and word != "x":
        return "a" if known_unit(word) or word in ("st", "nd", "rd", "th") else "v"
    # "she'll" has a verb in it, and a \text{...} may hold a whole clause.
    if any(_ROLES.get(part) == "k" for part in re.split("['’ ]", word.lower())):
        return "k"
    if re.fullmatch("[mgLlsh]|[A-Z]{2,3}", word):
        return "a" if word[1:] else "u"
    return _ROLES.get(word.lower(), "v" if len(word) == 1 or word == "pi" else "w")
