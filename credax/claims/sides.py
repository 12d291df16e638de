"""The sides of equations in prose: "3 bags * $4 per bag" is the expression 3 * 4."""

import re
from dataclasses import dataclass, field

from credax.answers.numbers.expressions import Token, kind_at
from credax.answers.words import vocabulary

OPERATORS = frozenset("+-*/^")
_OPERAND_STARTS = frozenset(("number", "(", "frac", "sqrt"))
NEW_CLAUSE = vocabulary(
    "so then therefore thus hence because since which that is are was were be has have had gets "
    "get gives makes means but if when while will would he she they we it there total "
    "need needs requires takes uses costs earns pays spends"
)
_LINKS = vocabulary("of per at for every each in by times x to from than over and with less")
_FUNCTIONS = vocabulary(
    "log ln sin cos tan exp gcd lcm max min root square cube half twice double triple third "
    "quarter factorial choose average mean sum"
)
_UNIT_LETTERS = frozenset("mgLlsh")
_MAX_UNIT_WORDS = 8
_WORD_PARTS = re.compile("['’ ]")
_FRACTION_END = ["/", "number", ")"]


@dataclass
class Side:
    """An expression at `tokens[first:last]` of a sentence, without the words in it.

    It is `doubtful` if the words may carry part of the calculation, as in "2x + 3".
    """

    first: int
    last: int
    tokens: list[Token] = field(default_factory=list)
    units: list[str] = field(default_factory=list)
    doubtful: bool = False

    @property
    def calculates(self) -> bool:
        """Whether there is more to it than one number."""
        kinds = [token.kind for token in self.tokens]
        return kinds.count("number") > 1 or "sqrt" in kinds


def find_sides(tokens: list[Token]) -> list[Side]:
    """The expressions of a sentence, in order."""
    sides, index = [], 0
    closers = _matching_brackets(tokens)
    while index < len(tokens):
        if tokens[index].kind != "word" and _opens_operand(tokens, index, closers):
            side = _read_side(tokens, index, closers)
            if any(token.kind == "number" for token in side.tokens):
                side.doubtful |= _continues_something(tokens, index)
                sides.append(side)
            index = max(side.last, index + 1)
        else:
            index += 1
    return sides


def _matching_brackets(tokens: list[Token]) -> dict[int, int]:
    """Where each bracket closes, for those that hold no equation of their own."""
    closers: dict[int, int] = {}
    opened: list[int] = []
    for index, token in enumerate(tokens):
        if token.kind == "(":
            opened.append(index)
        elif token.kind == ")" and opened:
            closers[opened.pop()] = index
        elif token.kind in ("=", "≈"):
            opened.clear()
    return closers


def _opens_operand(tokens: list[Token], index: int, closers: dict[int, int]) -> bool:
    kind, following = kind_at(tokens, index), kind_at(tokens, index + 1)
    if kind == "-":
        return following in _OPERAND_STARTS and tokens[index + 1].start - tokens[index].end < 2
    if kind == "(":
        return index in closers and (following in _OPERAND_STARTS or following == "-")
    return kind in _OPERAND_STARTS


def _read_side(tokens: list[Token], first: int, closers: dict[int, int]) -> Side:
    side = Side(first, first)
    index, depth, words, wants_operand = first, 0, 0, True
    while index < len(tokens):
        token = tokens[index]
        glued = index > first and tokens[index - 1].end == token.start
        if wants_operand:
            if not _opens_operand(tokens, index, closers):
                side.doubtful = True
                break
            side.tokens.append(token)
            depth += token.kind == "("
            side.doubtful |= token.kind == "sqrt" and _has_degree(tokens, index)
            wants_operand, words = token.kind != "number", 0
        elif operator := _operator(tokens, index, side, closers):
            side.tokens.append(token._replace(kind=operator))
            wants_operand = True
        elif token.kind == "%" or (token.kind == ")" and depth):
            side.tokens.append(token)
            depth -= token.kind == ")"
        elif token.kind == "(" and index in closers and _is_label(tokens, index, closers, words):
            side.doubtful |= _may_be_term(tokens, index, closers[index])
            index = closers[index]
        elif (
            token.kind in ("(", "frac", "sqrt")
            and not words
            and _opens_operand(tokens, index, closers)
        ):
            # "23(1/2)" and "1,821 \frac{1}{4}" may be products or mixed numbers.
            is_fraction = [each.kind for each in tokens[index + 2 : index + 5]] == _FRACTION_END
            side.doubtful |= token.kind == "(" and (is_fraction or not glued)
            side.doubtful |= token.kind == "frac" and side.tokens[-1].kind == "number"
            wants_operand = True
            continue
        elif token.text in ("and", "or") and kind_at(tokens, first - 1) == "=":
            break  # "K = 1/4 and J = 1/3" are two equations
        elif _is_unit(tokens, index) and words < _MAX_UNIT_WORDS:
            side.doubtful |= _may_be_variable(tokens, index, side)
            side.units.append(token.text.lower())
            words += 1
        else:
            goes_on = token.kind == "symbol" or (token.kind == "(" and (glued or index in closers))
            goes_on |= _is_ratio(tokens, index)
            side.doubtful |= token.kind in OPERATORS or (goes_on and not words)
            break
        index += 1
    side.last = index
    return side


def _has_degree(tokens: list[Token], root: int) -> bool:
    return kind_at(tokens, root + 1) == "(" and tokens[root + 1].text == "["


def _is_ratio(tokens: list[Token], index: int) -> bool:
    """Whether a token is the colon of "2 : 3"."""
    is_colon = tokens[index].text == ":" and kind_at(tokens, index + 1) == "number"
    return is_colon and index > 0 and _spaced(tokens, index - 1)


def _may_be_variable(tokens: list[Token], index: int, side: Side) -> bool:
    """Whether a word of a side may be a factor, as in "2x", "3abc", "7/AD" and "5/8 m"."""
    word, before = tokens[index], tokens[index - 1]
    if word.kind != "word":
        return False
    if before.end == word.start and before.kind in ("number", ")"):
        return True
    if len(word.text) > 1:
        return word.text.isalpha() and word.text.isupper() and len(word.text) < 4
    is_coefficient = not side.units and any(each.kind == "frac" for each in side.tokens)
    if is_coefficient:
        return True
    if word.text == "a":  # "3 times a day"
        return kind_at(tokens, index + 1) != "word"
    return before.kind != "/" and not (word.text in _UNIT_LETTERS and before.kind == "number")


def _operator(tokens: list[Token], index: int, side: Side, closers: dict[int, int]) -> str | None:
    """The operator that a token stands for, if an operand follows it."""
    token = tokens[index]
    may_be_one = token.kind in OPERATORS or token.text in ("x", "X", "times", "of")
    if not (may_be_one and _opens_operand(tokens, index + 1, closers)):
        return None
    if token.kind in OPERATORS:
        # The power of "12 cm^2" belongs to the unit.
        return None if token.kind == "^" and tokens[index - 1].kind == "word" else token.kind
    if token.text in ("x", "X", "times") and kind_at(tokens, index + 1) != "-":
        return "*"
    is_share = side.tokens[-1].kind in ("%", ")") or "/" in (t.kind for t in side.tokens[-2:])
    return "*" if token.text == "of" and is_share and tokens[index - 1].kind != "word" else None


def _is_label(tokens: list[Token], index: int, closers: dict[int, int], words: int) -> bool:
    """As the bracket of "20 (weekdays)"."""
    inside = tokens[index + 1 : min(closers[index], index + 20)]
    return bool(words) or any(token.kind == "word" and len(token.text) > 1 for token in inside)


def _may_be_term(tokens: list[Token], opening: int, closing: int) -> bool:
    """Whether a bracket that looks like a label may be part of the calculation instead.

    As in "2 bottles ($4) + 1 pack ($5) = $9" and "36 cookies (36 / 12) * 2 cups = 6 cups".
    """
    inside = [token.kind for token in tokens[opening + 1 : min(closing, opening + 20)]]
    calculates = inside.count("number") > 1 and not OPERATORS.isdisjoint(inside)
    return inside == ["number"] or (calculates and kind_at(tokens, closing + 1) in OPERATORS)


def _is_unit(tokens: list[Token], index: int) -> bool:
    token = tokens[index]
    if token.kind == "word":
        # "she'll" has a verb in it, and a \text{...} may hold a whole clause.
        opens_clause = not NEW_CLAUSE.isdisjoint(_WORD_PARTS.split(token.text.lower()))
        following = kind_at(tokens, index + 1)
        # The minus of "is -7" is a sign, so the word before it opens a clause all the same.
        is_sign = following == "-" and index + 2 < len(tokens) and not _spaced(tokens, index + 1)
        return not opens_clause or (following in OPERATORS | {"="} and not is_sign)
    # The slash of "$2/egg" and the hyphen of "4-week".
    joins = token.kind == "/" or (token.kind == "-" and tokens[index - 1].end == token.start)
    return joins and kind_at(tokens, index + 1) == "word" and len(tokens[index + 1].text) > 1


def _continues_something(tokens: list[Token], first: int) -> bool:
    """Whether the expression at `first` may be only the end of a longer one."""
    if first == 0 or tokens[first - 1].kind in ("=", "≈"):
        return False
    before = tokens[first - 1]
    glued = before.end == tokens[first].start
    if before.kind == "stop":
        is_prime = before.text in "'’" and tokens[first].kind == "("  # f'(3)
        follows_number = kind_at(tokens, first - 2) == "number"
        return (glued and (follows_number or is_prime)) or _is_ratio(tokens, first - 1)
    if before.kind == "(":
        return kind_at(tokens, first - 2) in OPERATORS | {"symbol", "frac", "sqrt"}
    if before.kind != "word" or glued or (tokens[first].kind == "-" and _spaced(tokens, first)):
        return True
    if len(before.text) == 1 and before.text not in "aAI":  # f\left(3\right)
        return True
    for distance, token in enumerate(reversed(tokens[max(0, first - 8) : first])):
        word = token.text.lower()
        if token.kind in ("stop", "=", "≈") or word in NEW_CLAUSE:
            return False
        is_operator = token.kind in OPERATORS and not _is_unit(tokens, first - distance - 1)
        if is_operator or (word in _FUNCTIONS and distance < 3):
            return True
        if token.kind == "number" and distance < 5 and before.text in _LINKS:
            return kind_at(tokens, first - distance - 2) != "="
    return False


def _spaced(tokens: list[Token], index: int) -> bool:
    return tokens[index].end < tokens[index + 1].start
