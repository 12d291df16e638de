"""A query as a product of tables, each of whose rows is a mixture of a few vertices.

Sentences that bound no single entry of a table are left out, which can only widen the bounds.
"""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from itertools import product
from math import fsum, prod
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from credax.lcn import Formula, Network, graph
from credax.lcn.formula import OPERATORS
from credax.solver.compiler.structure.rows import Scope
from credax.solver.outer.relevance import EPSILON

# The variable that is 1 where the query holds.
QUERY = -1
# Intervals on more values than this have too many vertices, and only their lower ends are used.
_MOST_VALUES = 6
# A table's entries times its values, which is about what its vertices hold.
_MOST_ENTRIES = 2**17
_ASSOCIATIVE = ("and", "or", "xor", "xnor")


class Table(NamedTuple):
    """P(own | parents), cut to the values that the evidence allows. An observed variable has no
    axis, so `own` may be empty. A row with fewer vertices than the others repeats some.
    """

    parents: Scope
    own: Scope
    vertices: Float[np.ndarray, "*family vertices"]


class Tables:
    """A network's tables, over numbered variables. A formula adds a chain of logical gates.

    `upwards` lists the variables at or above the query and the evidence, from the bottom up.
    """

    def __init__(self, network: Network, query: Formula, given: Formula | None) -> None:
        self._network = network
        self._index = {name: number for number, name in enumerate(network.parents)}
        self._sizes = [len(network.values[name]) for name in network.parents]
        self._parents = [tuple(map(self._index.__getitem__, p)) for p in network.parents.values()]
        self._gates: dict[int, np.ndarray] = {}
        self._allowed: dict[int, np.ndarray] = {}
        for part, holds in given.conjuncts() if given else ():
            variable, truth = self._variable(part)
            self._allowed[variable] = self._allowed.get(variable, True) & (truth == holds)
        variable, truth = self._variable(query)
        self._query, _ = self._gate((variable,), truth)

        relevant = graph.ancestors([self._query, *self._allowed], self._parents)
        blocks = [block for block in graph.components(self._parents) if block[0] in relevant]
        self.upwards = [variable for block in reversed(blocks) for variable in block]
        self._undefined = [x for block in blocks for x in block if len(block) > 1]
        self._undefined += [
            x for x in relevant if prod(self._shape(x)) * self._sizes[x] > _MOST_ENTRIES
        ]
        self._read_rows(relevant)

    def without(self, freed: Collection[int]) -> list[Table]:
        """The tables that the evidence does not cut off from the query.

        At and above the variables `freed`, a cycle or a huge table, the joint distribution may be
        anything. Its extremes are single worlds, so those variables become roots with no bounds.
        """
        free = graph.ancestors([*freed, *self._undefined], self._parents)
        tables = [
            self._observed((x,), np.eye(self._sizes[x]))
            if x in free
            else self._observed((*self._parents[x], x), self._vertices(x))
            for x in self.upwards
        ]
        near = set(graph.connected([QUERY], [table.parents + table.own for table in tables]))
        return [table for table in tables if not near.isdisjoint(table.parents + table.own)]

    def _variable(self, formula: Formula) -> tuple[int, Bool[np.ndarray, " values"]]:
        """A variable that decides `formula`, and the values at which it holds."""
        if not formula.operands:
            name, position = self._network.places[formula.symbol]
            return self._index[name], np.arange(self._sizes[self._index[name]]) == position
        operands = list(map(self._variable, formula.operands))
        if formula.symbol in _ASSOCIATIVE:
            # A chain that follows the network's own order adds least to its width.
            operands.sort(key=lambda operand: operand[0])
        variable, truth = operands[0]
        for other, other_truth in operands[1:]:
            both = OPERATORS[formula.symbol](truth[:, None], other_truth)
            same = variable, both.diagonal()
            variable, truth = same if other == variable else self._gate((variable, other), both)
        return variable, ~truth if formula.symbol == "not" else truth

    def _gate(self, parents: Scope, truth: np.ndarray) -> tuple[int, np.ndarray]:
        self._gates[len(self._sizes)] = np.stack([~truth, truth], -1)[..., None].astype(float)
        self._sizes.append(2)
        self._parents.append(parents)
        return len(self._sizes) - 1, np.array([False, True])

    def _shape(self, variable: int) -> list[int]:
        return [self._sizes[each] for each in (*self._parents[variable], variable)]

    def _read_rows(self, relevant: set[int]) -> None:
        network, setting = self._network, cache(self._network.setting)

        def place(name: str, given: Formula | None) -> tuple[int, Scope] | None:
            values, parents = setting(given), network.parents[name]
            if self._index[name] not in relevant or values is None or values.keys() != {*parents}:
                return None
            return self._index[name], tuple(values[parent] for parent in parents)

        self._listed = {
            place(row.variable, row.given): row.vertices for row in network.vertex_lists
        }
        self._intervals: dict[object, dict[int, tuple[float, float]]] = defaultdict(dict)
        for sentence in network.sentences:
            if len(own := setting(sentence.formula) or {}) == 1:
                ((name, value),) = own.items()
                row = self._intervals[place(name, sentence.given)]
                low, high = row.get(value, (0.0, 1.0))
                row[value] = max(low, sentence.lower), min(high, sentence.upper)

    def _vertices(self, variable: int) -> Float[np.ndarray, "*parents values vertices"]:
        if variable in self._gates:
            return self._gates[variable]
        *shape, size = self._shape(variable)
        rows = []
        for row in product(*map(range, shape)):
            stated = self._intervals.get((variable, row), {})
            ends = [stated.get(value, (0.0, 1.0)) for value in range(size)]
            rows.append(self._listed.get((variable, row)) or _corners(ends))
        most = max(map(len, rows))
        padded = np.array([(list(row) * most)[:most] for row in rows])
        return padded.swapaxes(1, 2).reshape(*shape, size, most)

    def _observed(self, family: Scope, vertices: np.ndarray) -> Table:
        hidden = []
        for axis, variable in enumerate(family):
            if variable in self._allowed:
                # Evidence that allows no value has probability 0, and then any bound holds.
                values = np.flatnonzero(self._allowed[variable]).tolist() or [0]
                vertices = vertices.take(values, axis)
            if vertices.shape[axis] > 1:
                hidden.append(QUERY if variable == self._query else variable)
        own = int(vertices.shape[-2] > 1)
        if not own and vertices.shape[-1] > 2:
            vertices = np.stack([vertices.min(-1), vertices.max(-1)], -1)
        shape = [size for size in vertices.shape[:-1] if size > 1]
        parents = tuple(hidden[: len(hidden) - own])
        return Table(parents, tuple(hidden[len(parents) :]), vertices.reshape(*shape, -1))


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
