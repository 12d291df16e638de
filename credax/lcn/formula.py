"""Boolean formulas, and how they are written and read. An error in reading gives its column.

An atom is a name, or gives a variable one of its values, such as `Weather=rain`.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any, NoReturn

import numpy as np
from jaxtyping import Bool

from credax.errors import CredaxError

MAX_NESTING = 100
ATOM = re.compile(r"[^\W\d]\w*")

# Loosest binding first.
OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "nor": lambda a, b: ~(a | b),
    "xnor": lambda a, b: ~(a ^ b),
    "nand": lambda a, b: ~(a & b),
    "or": lambda a, b: a | b,
    "xor": lambda a, b: a ^ b,
    "and": lambda a, b: a & b,
}
KEYWORDS = (*OPERATORS, "not", "true", "false")

# A variable's named values, or (False, True).
Values = tuple[str, ...] | tuple[bool, bool]

QUOTED = r'"[^"]*"'
# A bare value runs up to a space or an operator, so `5-12`, `>=7.5` and `Asy/Patch` need no quotes.
BARE_VALUE = r"""[^\s"'#:;,(){}|&^!~¬∧∨⊕=][^\s"#:;,(){}|&^!~¬∧∨⊕]*"""
NAME = rf"(?:{ATOM.pattern}|{QUOTED})"
VALUE = rf"(?:{BARE_VALUE}|{QUOTED})"
# Weather=rain, Weather != sun, "sea state" = "very rough"
COMPARISON = re.compile(
    rf"""(?P<name>{NAME}) \s* (?P<relation>!=|≠|==?) \s* (?P<value>{VALUE})""", re.VERBOSE
)

_BARE_VALUE = re.compile(BARE_VALUE)
_MOST_LISTED = 20

MAX_LINE = 100_000

_SYMBOLS = {
    **dict.fromkeys("!~¬", "not"),
    **dict.fromkeys(["&", "&&", "∧"], "and"),
    **dict.fromkeys("^⊕", "xor"),
    "∨": "or",
    "/": "nand",
}
_PRECEDENCE = {name: level for level, name in enumerate(OPERATORS)}
STRAY_BAR = (
    "'|' only separates a sentence's formula from its condition, once; a disjunction is 'or'"
)
_TOKEN = re.compile(r"\w+|&&|\S")
_TOKEN_OR_COMPARISON = re.compile(rf"{COMPARISON.pattern} | {_TOKEN.pattern}", re.VERBOSE)


@dataclass(frozen=True, repr=False, eq=False)
class Formula:
    """An atom named `symbol`, or the operator `symbol` folded over `operands` from the left.

    Formulas combine with `&`, `|`, `^` and `~`:

        rain, hose = Formula.atom("rain"), Formula.atom("hose")
        assert str(rain | ~hose) == "rain or !hose"
    """

    symbol: str
    operands: tuple["Formula", ...] = ()
    atoms: tuple[str, ...] = field(init=False)
    depth: int = field(init=False)
    _text: str = field(init=False)

    def __post_init__(self) -> None:
        parts = [f"({part})" if len(part.operands) > 1 else str(part) for part in self.operands]
        text = f"!{parts[0]}" if len(parts) == 1 else f" {self.symbol} ".join(parts)
        atoms = dict.fromkeys(atom for part in self.operands for atom in part.atoms)
        object.__setattr__(self, "atoms", tuple(atoms) or (self.symbol,))
        object.__setattr__(self, "depth", 1 + max((p.depth for p in self.operands), default=-1))
        object.__setattr__(self, "_text", text or self.symbol)

    @classmethod
    def atom(cls, name: str) -> "Formula":
        """The formula of one atom, whose name must be one that `.lcn` text could hold."""
        if not (isinstance(name, str) and ATOM.fullmatch(name)) or name.lower() in KEYWORDS:
            raise CredaxError(
                f"{name!r} cannot name an atom: use a letter or '_', then letters, digits and '_', "
                f"and none of the words {', '.join(KEYWORDS)}"
            )
        return cls(name)

    def __invert__(self) -> "Formula":
        return _shallow(Formula("not", (self,)))

    def __and__(self, other: "Formula") -> "Formula":
        return self._joined("and", other)

    def __or__(self, other: "Formula") -> "Formula":
        return self._joined("or", other)

    def __xor__(self, other: "Formula") -> "Formula":
        return self._joined("xor", other)

    def _joined(self, operator: str, other: "Formula") -> "Formula":
        if not isinstance(other, Formula):
            raise CredaxError(f"a formula combines with a formula, not {type(other).__name__}")
        earlier = self.operands if self.symbol == operator else (self,)
        return _shallow(Formula(operator, (*earlier, other)))

    def conjuncts(self, value: bool = True) -> list[tuple["Formula", bool]]:
        """Split "this formula has `value`" into as many separate observations as it allows."""
        if self.symbol == "not":
            return self.operands[0].conjuncts(not value)
        if self.symbol == ("and" if value else "or"):
            return [part for operand in self.operands for part in operand.conjuncts(value)]
        return [(self, value)]

    def evaluate(self, values: Mapping[str, Any]) -> Any:
        """The formula's value, given a NumPy boolean or boolean array for each atom."""
        if not self.operands:
            return values[self.symbol]
        if self.symbol == "not":
            return ~self.operands[0].evaluate(values)
        return reduce(OPERATORS[self.symbol], [part.evaluate(values) for part in self.operands])

    def truth(self, scope: Sequence[str]) -> Bool[np.ndarray, " worlds"]:
        """The value in each world over `scope`, whose atom k is bit k of the world's index."""
        return self.evaluate(dict(zip(scope, _worlds(len(scope)), strict=True)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Formula) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Formula({self._text!r})"


def signed(atom: str, value: bool) -> Formula:
    """The formula which says that `atom` has this value."""
    return Formula(atom) if value else ~Formula(atom)


def conjunction(parts: Sequence[Formula]) -> Formula | None:
    """The formula that holds where all of `parts` do, or None if there are none."""
    return Formula("and", tuple(parts)) if len(parts) > 1 else next(iter(parts), None)


def _shallow(formula: Formula) -> Formula:
    if formula.depth > MAX_NESTING:
        raise CredaxError(f"the formula is nested more than {MAX_NESTING} deep")
    return formula


@lru_cache(maxsize=16)
def _worlds(atoms: int) -> Bool[np.ndarray, "atoms worlds"]:
    index = np.arange(1 << atoms)
    worlds = np.array([index >> bit & 1 == 1 for bit in range(atoms)])
    worlds.flags.writeable = False
    return worlds


def written_name(name: str) -> str:
    """A variable's name as text holds it, in quotes if it needs them."""
    return name if ATOM.fullmatch(name) and name.lower() not in KEYWORDS else f'"{name}"'


def written_value(value: str) -> str:
    return value if _BARE_VALUE.fullmatch(value) else f'"{value}"'


def unquoted(word: str) -> str:
    """A name without its quotes. A pasted no-break space is a space."""
    return word.strip('"').replace("\xa0", " ")


def value_atom(name: str, value: str) -> str:
    """The atom which says that the variable `name` has this value."""
    return f"{written_name(name)}={written_value(value)}"


def value_formulas(name: str, values: Values) -> tuple[Formula, ...]:
    """For each of a variable's `values`, the formula which says that it has that value."""
    if isinstance(values[0], bool):
        atom = Formula.atom(name)
        return ~atom, atom
    return tuple(Formula(value_atom(name, str(value))) for value in values)


@lru_cache(maxsize=65_536)
def split_atom(atom: str) -> tuple[str, str | None]:
    """An atom's variable and value. A Boolean atom is its own variable, and has the value None."""
    found = COMPARISON.fullmatch(atom)
    return (unquoted(found["name"]), unquoted(found["value"])) if found else (atom, None)


def variables_of(atoms: Iterable[str]) -> tuple[str, ...]:
    """The variables of some atoms, each once, in order of first appearance."""
    return tuple(dict.fromkeys(split_atom(atom)[0] for atom in atoms))


def listed(names: Iterable[str]) -> str:
    """The first few names, for a message."""
    names = list(names)
    return ", ".join(names[:_MOST_LISTED]) + (", ..." if len(names) > _MOST_LISTED else "")


class MisreadError(Exception):
    def __init__(self, offset: int, cause: str) -> None:
        self.offset, self.cause = offset, cause


def parse_formula(text: str) -> Formula:
    """Read a formula such as `B and !C` or `Weather=rain or Wet`."""
    if not isinstance(text, str):
        raise CredaxError(f"expected a formula as text, got {type(text).__name__}")
    try:
        return read_formula(text)
    except MisreadError as error:
        place = f"formula {quote(text)}, column {error.offset + 1}"
        raise CredaxError(f"{place}: {error.cause}") from None


def as_formula(formula: str | Formula) -> Formula:
    """A formula as it is, or read from text."""
    return formula if isinstance(formula, Formula) else parse_formula(formula)


def expected(line: str, at: int, wanted: str) -> NoReturn:
    at = skip_space(line, at)
    found = quote(line[at:].split()[0]) if at < len(line) else "the end"
    raise MisreadError(at, f"expected {wanted}, found {found}")


def skip_space(line: str, at: int) -> int:
    return len(line) - len(line[at:].lstrip())


def quote(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")


@lru_cache(maxsize=4096)
def read_formula(text: str) -> Formula:
    if len(text) > MAX_LINE:
        raise MisreadError(MAX_LINE, f"the formula is longer than {MAX_LINE:,} characters")
    reader = _FormulaReader(text)
    formula = reader.expression(0, 0)
    if reader.symbol:
        reader.refuse("an operator")
    return formula


class _FormulaReader:
    """Precedence climbing over one formula. `symbol` is the next token, or "" at the end."""

    def __init__(self, text: str) -> None:
        pattern = _TOKEN_OR_COMPARISON if "=" in text or "≠" in text else _TOKEN
        self.text, self.tokens = text, pattern.finditer(text)
        self.advance()

    def advance(self) -> None:
        self.token = token = next(self.tokens, None)
        self.at = token.start() if token else len(self.text)
        word = token[0] if token else ""
        keyword = word.lower() in OPERATORS or word.lower() == "not"
        self.symbol: str = word.lower() if keyword else _SYMBOLS.get(word, word)

    def refuse(self, wanted: str) -> NoReturn:
        if self.symbol == "|":
            raise MisreadError(self.at, STRAY_BAR)
        expected(self.text, self.at, wanted)

    def expression(self, loosest: int, nesting: int) -> Formula:
        formula = self.operand(nesting)
        while (level := _PRECEDENCE.get(self.symbol, -1)) >= loosest:
            operator, operands = self.symbol, [formula]
            while self.symbol == operator:
                self.advance()
                operands.append(self.expression(level + 1, nesting + 1))
            formula = Formula(operator, tuple(operands))
        self.limit(formula.depth)
        return formula

    def operand(self, nesting: int) -> Formula:
        self.limit(nesting // 2)  # An operator and its brackets each take a step.
        symbol, token = self.symbol, self.token
        if token and token.lastgroup:
            self.advance()
            atom = Formula(value_atom(unquoted(token["name"]), unquoted(token["value"])))
            return ~atom if token["relation"] in ("!=", "≠") else atom
        if symbol in OPERATORS or not (symbol == "(" or ATOM.fullmatch(symbol)):
            self.refuse("an atom, '!' or '('")
        if symbol.lower() in ("true", "false"):
            raise MisreadError(self.at, f"there is no constant {symbol!r}: leave it out")
        self.advance()
        if symbol == "not":
            return Formula("not", (self.operand(nesting + 1),))
        if symbol != "(":
            return Formula(symbol)
        formula = self.expression(0, nesting + 1)
        if self.symbol != ")":
            self.refuse("an operator or ')'")
        self.advance()
        return formula

    def limit(self, depth: int) -> None:
        if depth > MAX_NESTING:
            raise MisreadError(self.at, f"the formula is nested more than {MAX_NESTING} deep")
