"""Formulas as truth tables over few atoms, so that a long formula does not widen the network."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from credax.lcn import Formula
from credax.lcn.formula import OPERATORS
from credax.solver.compiler.circuit import ONE, ZERO
from credax.solver.compiler.elimination import Factor
from credax.solver.compiler.structure.rows import Scope

# A formula on more atoms than this is broken into a chain of helper atoms.
_DIRECT = 4
_ASSOCIATIVE = ("and", "or", "xor", "xnor")


class FormulaEvent(NamedTuple):
    """The assignments to `scope` in which a formula fails and holds, under some condition."""

    scope: Scope
    fails: list[int]
    holds: list[int]


class Events:
    """Turns formulas into events. Helper atoms are numbered after the network's own."""

    def __init__(self, index: Mapping[str, int], tables: Mapping[int, Scope]) -> None:
        self.index = index
        self.rank = {atom: position for position, atom in enumerate(tables)}
        self.helpers: dict[int, Factor] = {}

    def conditional(self, formula: Formula, given: Formula | None = None) -> FormulaEvent:
        names, fails, holds = _split(formula, given) if _short(formula, given) else ((), [], [])
        if names:
            return FormulaEvent(tuple(self.index[name] for name in names), fails, holds)
        if given is None:
            return FormulaEvent((self._helper(formula),), [0], [1])
        return FormulaEvent((self._helper(formula), self._helper(given)), [2], [3])

    def observed(self, evidence: Formula) -> list[Factor]:
        """Indicator factors whose product is the evidence."""
        if evidence.symbol == "and":
            return [factor for part in evidence.operands for factor in self.observed(part)]
        scope, _, holds = self.conditional(evidence)
        nodes = [ONE if world in holds else ZERO for world in range(1 << len(scope))]
        return [Factor(scope, nodes, conditional=False)]

    def _helper(self, formula: Formula) -> int:
        """A new atom that is true exactly when `formula` is."""
        if len(formula.atoms) <= _DIRECT:
            scope = tuple(self.index[name] for name in formula.atoms)
            return self._define(scope, formula.truth(formula.atoms))
        parts = list(formula.operands)
        if formula.symbol == "not":
            return self._define((self._helper(parts[0]),), np.array([True, False]))
        if formula.symbol in _ASSOCIATIVE:
            # A chain that follows the network's own order adds least to its width.
            parts.sort(key=lambda part: max(self.rank[self.index[name]] for name in part.atoms))
        left, right = np.array([[0, 1, 0, 1], [0, 0, 1, 1]], bool)
        atom = self._helper(parts[0])
        for part in parts[1:]:
            atom = self._define((atom, self._helper(part)), OPERATORS[formula.symbol](left, right))
        return atom

    def _define(self, scope: Scope, truth: np.ndarray) -> int:
        atom = len(self.index) + len(self.helpers)
        nodes = np.where(np.concatenate([~truth, truth]), ONE, ZERO).tolist()
        self.helpers[atom] = Factor((*scope, atom), nodes)
        return atom


def _short(formula: Formula, given: Formula | None) -> bool:
    # The atoms of a condition are all in one table anyway.
    return len(formula.atoms) <= _DIRECT and (given is None or len(given.atoms) <= 2 * _DIRECT)


@lru_cache(maxsize=4096)
def _split(formula: Formula, given: Formula | None) -> tuple[tuple[str, ...], list[int], list[int]]:
    names = tuple(sorted({*formula.atoms, *(given.atoms if given else ())}))
    truth, condition = formula.truth(names), given.truth(names) if given else True
    fails, holds = (np.flatnonzero(side & condition).tolist() for side in (~truth, truth))
    return names, fails, holds
