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
from functools import lru_cache
from itertools import accumulate

import regex

from credax.answers.numbers.expressions import Token
from credax.answers.numbers.units import known_unit
from credax.plumbing.limits import MAX_FORMULA_TOKENS, MAX_NESTING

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
_IS_WORD = re.compile(r"[~/](?=[wlgk]) | k(?=[+*/^=])", re.VERBOSE)  # 4-week, $2/egg, "3 total +"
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
_FORMULA_BEFORE = re.compile(r"(?: [-~+*/^?rvux] [(\[]? | a[(\[] | [)%] ) $", re.VERBOSE)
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
_WORKING_ASIDE = re.compile(r"n\[[-~n]")  # 14 (3 * 4 + 2)
_BRACKET = re.compile(r"[(\[)]")
_EDGE = Token("stop", "", -1, -1)


class Side:
    """An expression at positions `first` to `last` of a sentence. Its `tokens` hold no words."""

    def __init__(self, sentence: list[Token], found: regex.Match[str]) -> None:
        self.first, self.last = found.span()
        self._sentence, self._roles = sentence, found.string
        self._words = {at for span in found.spans("words") for at in range(*span)}
        self._own = [at for at in range(self.first, self.last) if at not in self._words]
        self._before = self._roles[max(0, self.first - 8) : self.first]
        self.tokens = [sentence[at] for at in self._own]
        self.calculates = len([at for at in self._own if self._roles[at] in "nr"]) > 1
        self.opens_clause = self._before[-1:] in ("", ".", "k", "(", "[")

    @property
    def units(self) -> list[str]:
        """The words in it that may say what it counts."""
        return [self._sentence[at].text.lower() for at in self._words if self._roles[at] in "wvuag"]

    @property
    def is_algebra(self) -> bool:
        """Whether it may be only a part of a formula, as in "2x + 3"."""
        return bool(
            _FORMULA_BEFORE.search(self._before)
            or _FORMULA_AFTER.match(self._roles, self._own[-1] + 1)
            or _WORKING_ASIDE.search(self._roles, self.first, self.last)
            or (self._roles[self.first] == "-" and not self._before.endswith("="))
        )

    @property
    def doubtful(self) -> bool:
        """Whether it is algebra, or words in it or around it may carry part of the calculation."""
        return self.is_algebra or bool(
            _HIDES_WORK.search(self._roles, self.first, self.last)
            or _WORDS_CALCULATE.search(self._before)
            or self._roles.startswith(tuple("-~+*/^r"), self.last)
            or any(self._roles[at] == "n" for at in self._words)  # "2 bottles ($4) + 1 pack ($5)"
        )


def find_sides(tokens: list[Token]) -> list[Side]:
    """The expressions of a sentence, in order. One past the limits of a formula has none."""
    roles = "".join(map(_role, [_EDGE, *tokens], tokens, [*tokens[1:], _EDGE]))
    depths = [0, *accumulate(-1 if each == ")" else 1 for each in _BRACKET.findall(roles))]
    if len(tokens) > MAX_FORMULA_TOKENS or max(depths) - min(depths) > MAX_NESTING:
        return []
    roles, tokens = _IS_WORD.sub("w", roles), list(tokens)
    for times in _IS_TIMES.finditer(roles):
        tokens[times.start()] = tokens[times.start()]._replace(kind="*")
    return [Side(tokens, found) for found in _SIDE.finditer(_IS_TIMES.sub("*", roles))]


def _role(before: Token, token: Token, after: Token) -> str:
    match token.kind:
        case "word" if before.end == token.start and before.kind in ("number", ")"):
            return _word_role(token.text, True)
        case "word" if token.end == after.start and after.kind in ("number", "("):  # H2, sin(3)
            return "x" if token.text == "x" else "v"
        case "word":
            is_article = token.text in ("a", "A", "I") and after.kind in ("word", "number")
            return "w" if is_article else _word_role(token.text, False)
        case "-" if token.end == after.start:
            return "~"
        case "(" if before.end < token.start:
            return "["
        case "stop" if token.text != "<<":
            # 3,5 and 2 : 3 and f'(3) are more than their numbers.
            is_even = token.end == after.start or before.end < token.start
            joins = before.kind == after.kind == "number" and is_even
            return "?" if joins or (token.text in ("'", "’") and after.kind == "(") else "."
    return _KINDS.get(token.kind, token.kind)


@lru_cache(maxsize=2**12)
def _word_role(word: str, is_glued: bool) -> str:
    if is_glued and word != "x":
        return "a" if known_unit(word) or word[2:] or word in ("st", "nd", "rd", "th") else "v"
    # "she'll" has a verb in it, and a \text{...} may hold a whole clause.
    if any(_ROLES.get(part) == "k" for part in re.split("['’ ]", word.lower())):
        return "k"
    if unit := re.fullmatch("([mgLlsh])|(?!X)[A-Z]{1,3}", word):
        return "u" if unit[1] else "a"
    return _ROLES.get(word.lower(), "v" if len(word) == 1 or word == "pi" else "w")
