"""A network as the tables of numbered variables with any number of values, and evidence on them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import product

import numpy as np
from jaxtyping import Bool

from credax.lcn import Formula, Network, graph
from credax.solver.compiler.formulas import Gates
from credax.solver.compiler.structure.rows import Scope

# A variable, and a value of each of its parents.
Row = tuple[int, Scope]
# For some variables, the values that each may take.
Allowed = dict[int, Bool[np.ndarray, " values"]]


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
