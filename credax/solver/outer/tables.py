"""A query as a product of tables, each of whose rows is a mixture of a few vertices.

Sentences that bound no single entry of a table are left out, which can only widen the bounds.
"""

from collections.abc import Collection
from itertools import product
from math import fsum, prod
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.lcn import Formula, Network, graph
from credax.solver.compiler.structure.rows import Scope
from credax.solver.compiler.structure.variables import Observed, Row, ValueTables
from credax.solver.outer import EPSILON

# The variable that is 1 where the query holds.
QUERY = -1
# Intervals on more values than this have too many vertices, and only their lower ends are used.
_MOST_VALUES = 6
# A table's entries times its values, which is about what its vertices hold.
_MOST_ENTRIES = 2**17


class Table(NamedTuple):
    """P(own | parents), cut to the values that the evidence allows. An observed variable has no
    axis, so `own` may be empty. A row with fewer vertices than the others repeats some.
    """

    parents: Scope
    own: Scope
    vertices: Float[np.ndarray, "*family vertices"]


class Tables(Observed):
    """`upwards` lists the variables at or above the query and the evidence, from the bottom up."""

    def __init__(self, network: Network, query: Formula, given: Formula | None) -> None:
        super().__init__(ValueTables(network), given)
        variable, truth = self.deciding(query)
        self._query, _ = self.gate((variable,), truth)
        relevant = self.relevant([self._query])
        blocks = [block for block in graph.components(self.parents) if block[0] in relevant]
        self.upwards = [variable for block in reversed(blocks) for variable in block]
        self._undefined = [x for block in blocks for x in block if len(block) > 1]
        for variable in relevant:
            if prod(self.sizes[x] for x in (*self.family(variable), variable)) > _MOST_ENTRIES:
                self._undefined.append(variable)

    def without(self, freed: Collection[int]) -> list[Table]:
        """The tables that the evidence does not cut off from the query.

        At and above the variables `freed`, a cycle or a huge table, the joint distribution may be
        anything. Its extremes are single worlds, so those variables become roots with no bounds.
        """
        free = graph.ancestors([*freed, *self._undefined], self.parents)
        families = {x: (x,) if x in free else self.family(x) for x in self.upwards}
        hidden = {x: tuple(self.hidden(family)) for x, family in families.items()}
        near = set(graph.connected([self._query], hidden.values()))
        tables = []
        for x in (x for x in self.upwards if not near.isdisjoint(hidden[x])):
            whole = np.eye(self.sizes[x]) if x in free else self._vertices(x)
            vertices = self.cut(families[x], whole)
            parents = tuple(y for y in hidden[x] if y != x)
            own = (QUERY if x == self._query else x,) if x in hidden[x] else ()
            if not own and vertices.shape[-1] > 2:
                vertices = np.stack([vertices.min(-1), vertices.max(-1)], -1)
            tables.append(Table(parents, own, vertices))
        return tables

    def _vertices(self, variable: int) -> Float[np.ndarray, "rows values vertices"]:
        if variable in self.gates:
            return self.gates[variable].astype(float)
        listed = self.tables.vertices
        rows = [listed.get(row) or _corners(self._ends(row)) for row in self.tables.rows(variable)]
        most = max(map(len, rows))
        return np.array([(list(row) * most)[:most] for row in rows]).swapaxes(1, 2)

    def _ends(self, row: Row) -> list[tuple[float, float]]:
        """For each value in a row, the interval that all of its sentences allow."""
        ends = [(0.0, 1.0)] * self.sizes[row[0]]
        for value, numbers in self.tables.stated.get(row, {}).items():
            stated = [self.network.sentences[number] for number in numbers]
            ends[value] = max(each.lower for each in stated), min(each.upper for each in stated)
        return ends


def _corners(ends: list[tuple[float, float]]) -> list[tuple[float, ...]]:
    """The vertices of the distributions within these intervals, each entry correctly rounded."""
    lower = tuple(low for low, _ in ends)
    room = fsum([1, *(-low for low in lower)])
    # Probabilities such as 0.1, 0.2 and 0.7 miss a sum of 1 only as binary fractions.
    if room <= (2 * EPSILON if len(ends) > 2 else 0):
        return [lower]

    def completed(others: tuple[float, ...], value: int) -> tuple[float, ...]:
        return (*others[:value], fsum([1, *(-other for other in others)]), *others[value:])

    if 2 <= len(ends) <= _MOST_VALUES and any(high - low < room - EPSILON for low, high in ends):
        # At a vertex, every value but one is at an end of its interval.
        corners = {
            corner: None
            for value, (low, high) in enumerate(ends)
            for others in product(*ends[:value], *ends[value + 1 :])
            if low <= (corner := completed(others, value))[value] <= high
        }
        if corners:
            return list(corners)
    return [completed(lower[:value] + lower[value + 1 :], value) for value in range(len(ends))]
