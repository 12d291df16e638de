"""A network as numbered variables with any number of values: their tables, and evidence on them.

A formula becomes a chain of small gates, so that a long one does not widen the network.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import chain, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from credax.lcn import Formula, Network, graph
from credax.lcn.formula import OPERATORS
from credax.solver.compiler.structure import Scope

# An event on up to this many atoms is a set of their worlds, and needs no gate.
_DIRECT = 4
_ASSOCIATIVE = ("and", "or", "xor", "xnor")

# A variable, and a value of each of its parents.
Row = tuple[int, Scope]
# For some variables, the values that each may take.
Allowed = dict[int, Bool[np.ndarray, " values"]]


class FormulaEvent(NamedTuple):
    """The assignments to `scope` in which a formula fails and holds, under some condition."""

    scope: Scope
    fails: list[int]
    holds: list[int]


class Gates:
    """A network's variables by number, and after them those that formulas add.

    These `gates` are Boolean, and their tables are true for the one value that their parents give.
    """

    def __init__(self, network: Network, parents: Iterable[Scope]) -> None:
        self.network, self.parents = network, list(parents)
        self.index = {name: number for number, name in enumerate(network.parents)}
        self.sizes = [len(values) for values in network.values.values()]
        self.gates: dict[int, Bool[np.ndarray, "*parents 2"]] = {}

    @cached_property
    def _rank(self) -> dict[str, int]:
        """The place of each atom's variable in a topological order."""
        place = {x: k for k, x in enumerate(chain(*graph.components(self.parents)))}
        return {atom: place[self.index[name]] for atom, (name, _) in self.network.places.items()}

    def family(self, variable: int) -> Scope:
        return (*self.parents[variable], variable)

    def event(self, formula: Formula, given: Formula | None = None) -> FormulaEvent:
        """For a Boolean network. Atom k of the event's scope is bit k of a world."""
        # The atoms of a condition are all in one table anyway.
        if len(formula.atoms) <= _DIRECT and (given is None or len(given.atoms) <= 2 * _DIRECT):
            names, fails, holds = _worlds(formula, given)
            return FormulaEvent(tuple(self.index[name] for name in names), fails, holds)
        atom, truth = self.deciding(formula)
        fails, holds = np.flatnonzero(~truth).tolist(), np.flatnonzero(truth).tolist()
        if given is None:
            return FormulaEvent((atom,), fails, holds)
        other, allowed = self.deciding(given)
        condition, _ = self.gate((other,), allowed)
        return FormulaEvent((atom, condition), [2 + x for x in fails], [2 + x for x in holds])

    def deciding(self, formula: Formula) -> tuple[int, Bool[np.ndarray, " values"]]:
        """A variable that decides `formula`, and the values at which it holds."""
        if not formula.operands:
            name, position = self.network.places[formula.symbol]
            variable = self.index[name]
            return variable, np.arange(self.sizes[variable]) == position
        operands = list(formula.operands)
        if formula.symbol in _ASSOCIATIVE:
            # A chain that follows the network's own order adds least to its width.
            operands.sort(key=lambda part: max(self._rank[atom] for atom in part.atoms))
        variable, truth = self.deciding(operands[0])
        for other, other_truth in map(self.deciding, operands[1:]):
            both = OPERATORS[formula.symbol](truth[:, None], other_truth)
            same = variable, both.diagonal()
            variable, truth = same if other == variable else self.gate((variable, other), both)
        return variable, ~truth if formula.symbol == "not" else truth

    def gate(self, parents: Scope, truth: np.ndarray) -> tuple[int, np.ndarray]:
        """A new variable with this truth table, and the values at which it holds."""
        self.gates[len(self.sizes)] = np.stack([~truth, truth], -1)
        self.sizes.append(2)
        self.parents.append(parents)
        return len(self.sizes) - 1, np.array([False, True])


@lru_cache(maxsize=4096)
def _worlds(formula: Formula, given: Formula | None) -> tuple[list[str], list[int], list[int]]:
    names = sorted({*formula.atoms, *(given.atoms if given else ())})
    truth, condition = formula.truth(names), given.truth(names) if given else True
    fails, holds = (np.flatnonzero(side & condition).tolist() for side in (~truth, truth))
    return names, fails, holds


class ValueTables:
    """`stated` has the positions of the sentences on each value in a row, and `vertices` the rows'
    lists of vertices. Sentences that bound no single entry of a table are left out.
    """

    def __init__(self, network: Network) -> None:
        self.network = network
        index = {name: number for number, name in enumerate(network.parents)}
        self.sizes = [len(values) for values in network.values.values()]
        self.parents = [tuple(map(index.__getitem__, p)) for p in network.parents.values()]
        setting = cache(network.setting)

        def row_of(name: str, given: Formula | None) -> Row | None:
            values, parents = setting(given), network.parents[name]
            if values is None or values.keys() != set(parents):
                return None
            return index[name], tuple(values[parent] for parent in parents)

        self.vertices = {row_of(v.variable, v.given): v.vertices for v in network.vertex_lists}
        self.stated: dict[Row, dict[int, list[int]]] = defaultdict(dict)
        for number, sentence in enumerate(network.sentences):
            if len(own := setting(sentence.formula) or {}) == 1:
                ((name, value),) = own.items()
                if row := row_of(name, sentence.given):
                    self.stated[row].setdefault(value, []).append(number)

    def rows(self, variable: int) -> Iterator[Row]:
        """The rows of a variable's table, with the last parent changing fastest."""
        settings = product(*(range(self.sizes[parent]) for parent in self.parents[variable]))
        return ((variable, setting) for setting in settings)


class Observed(Gates):
    """The variables of some `tables` under evidence, which leaves them the values in `allowed`."""

    def __init__(self, tables: ValueTables, given: Formula | None) -> None:
        super().__init__(tables.network, tables.parents)
        self.tables = tables
        self.allowed: Allowed = {}
        for variable, truth in self.restrictions(given).items() if given else ():
            if not truth.any():  # A table of zeros can be multiplied, and an empty one cannot.
                variable, truth = self.gate((variable,), truth)
            self.allowed[variable] = truth

    def restrictions(self, formula: Formula) -> Allowed:
        """The values that some variables have exactly where `formula` holds."""
        allowed: Allowed = {}
        for part, holds in formula.conjuncts():
            variable, truth = self.deciding(part)
            allowed[variable] = allowed.get(variable, True) & (truth == holds)
        return allowed

    def relevant(self, asked: Iterable[int]) -> set[int]:
        """The variables at or above those `asked` about and those observed."""
        return graph.ancestors([*asked, *self.allowed], self.parents)

    def hidden(self, variables: Iterable[int]) -> dict[int, int]:
        """Those of `variables` that the evidence leaves several values, and how many."""
        left = {x: self.allowed[x].sum() if x in self.allowed else self.sizes[x] for x in variables}
        return {variable: int(count) for variable, count in left.items() if count > 1}

    def cut(self, family: Scope, table: np.ndarray) -> np.ndarray:
        """A table over `family`, with an axis for each hidden variable and one for all else."""
        varying = [x for x in family if self.sizes[x] > 1]
        table = table.reshape(*(self.sizes[x] for x in varying), -1)
        for axis, variable in enumerate(varying):
            if variable in self.allowed:
                table = table.compress(self.allowed[variable], axis)
        return table.reshape(*self.hidden(family).values(), -1)
