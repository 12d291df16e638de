"""Boolean formulas over named atoms."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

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
