"""A compiled query: a circuit of gates `V[a]*V[b] + V[c]*V[d]`, with boxes and constraints.

The backward pass is written out as more gates of the same kind. A device then needs only
gathers to run it, which XLA executes several times faster than the scatters of autodiff.
Nothing here holds a sentence's interval, so one problem serves all intervals.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from credax.solver.compiler.structure import Scope

ZERO, ONE, MINUS_ONE = range(3)
CONSTANTS = 3

Term = tuple[int, int]
# From weights on a circuit's outputs to the gradient of each weighted sum.
Jacobian = Callable[[Float[np.ndarray, "outputs sums"]], Float[np.ndarray, "rows sums"]]


@dataclass(frozen=True, eq=False)
class Circuit:
    """Gates that compute `outputs` from table rows, then the gradient of a weighted sum of them.

    Nodes are numbered: the constants, each row's complement and then its probability, and
    gates and weights in any order. `seeds` are the nodes that hold the outputs' weights.
    Gates are sorted into layers, each reading only from earlier ones; the first `forward` layers
    need no weights.
    """

    rows: int
    size: int
    nodes: Int[np.ndarray, " gates"]
    operands: Int[np.ndarray, "gates 4"]
    layers: Int[np.ndarray, " layers"]
    forward: int
    outputs: Int[np.ndarray, " outputs"]
    seeds: Int[np.ndarray, " outputs"]
    gradient: Int[np.ndarray, " rows"]

    def pairs(self, points: Float[np.ndarray, "points rows"]) -> Float[np.ndarray, "points n 2"]:
        """The outputs that have a weight, in pairs, at some points."""
        values = self._forward(1 - points.T, points.T)
        return values[self.outputs[: len(self.seeds)]].T.reshape(len(points), -1, 2)

    def linearised(self, rows: Float[np.ndarray, " rows"]) -> tuple[np.ndarray, Jacobian]:
        """The outputs at one point, and their derivatives."""
        forward = self._forward(1 - rows[:, None], rows[:, None])

        def jacobian(weights: np.ndarray) -> np.ndarray:
            values = forward.repeat(weights.shape[1], 1)
            values[self.seeds] = weights[: len(self.seeds)]
            self._run(values, slice(self.forward, None))
            return np.pad(values[self.gradient], ((0, len(rows) - self.rows), (0, 0)))

        return forward[self.outputs, 0], jacobian

    def can_be_positive(self, false: np.ndarray, true: np.ndarray) -> np.ndarray:
        """For each output, given whether each row's complement and each row can be."""
        return self._forward(false[:, None], true[:, None])[self.outputs, 0]

    def _forward(self, false: np.ndarray, true: np.ndarray) -> Float[np.ndarray, "size points"]:
        """The nodes in NumPy, from each row's two chances. Further rows are padding."""
        values = np.zeros((self.size, true.shape[1]), true.dtype)
        values[ONE], values[MINUS_ONE] = 1, -1
        leaves = values[CONSTANTS : CONSTANTS + 2 * self.rows]
        leaves[::2], leaves[1::2] = false[: self.rows], true[: self.rows]
        self._run(values, slice(self.forward))
        return values

    def _run(self, values: Float[np.ndarray, "size points"], layers: slice) -> None:
        stops = np.cumsum(self.layers)
        for start, stop in zip((stops - self.layers)[layers], stops[layers], strict=True):
            a, b, c, d = values.take(self.operands[start:stop].T, 0)
            values[self.nodes[start:stop]] = a * b + c * d


class Builder:
    """Collects gates over `rows` table rows, folding away products with 0 and 1."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.leaves = CONSTANTS + 2 * rows
        self.gates: list[tuple[int, int, int, int]] = [(ZERO, ZERO, ZERO, ZERO)] * self.leaves
        self.depth = [0] * self.leaves

    def row(self, index: int) -> tuple[int, int]:
        """The nodes of a row: the probability that its atom is false, and that it is true."""
        return CONSTANTS + 2 * index, CONSTANTS + 2 * index + 1

    def dot(self, terms: Sequence[Term]) -> int:
        """The node for a sum of products, added pairwise to keep the circuit shallow."""
        count = len(terms)
        if count == 2:
            (a, b), (c, d) = terms
        elif count == 1:
            a, b = terms[0]
            if a == ONE:
                return b
            if b == ONE:
                return a
            c = d = ZERO
        elif count == 0:
            return ZERO
        else:
            half = count // 2
            a, b = terms[0] if half == 1 else (self.dot(terms[:half]), ONE)
            c, d = self.dot(terms[half:]), ONE
        depth = self.depth
        # This is the compiler's hottest line, and a call of `max` is slower.
        left = depth[a] if depth[a] > depth[b] else depth[b]
        right = depth[c] if depth[c] > depth[d] else depth[d]
        depth.append((left if left > right else right) + 1)
        self.gates.append((a, b, c, d))
        return len(depth) - 1

    def finish(self, outputs: Sequence[int], differentiable: int | None = None) -> Circuit:
        """Add the backward pass from the first `differentiable` outputs and drop unused gates."""
        gates, depth, dot = self.gates, self.depth, self.dot
        first = len(gates)
        forward = max((depth[node] for node in outputs), default=0)
        weighted = outputs[:differentiable]
        seeds = range(first, first + len(weighted))
        gates.extend([gates[ZERO]] * len(seeds))
        depth.extend([forward] * len(seeds))

        uses: list[list[Term]] = [[] for _ in range(first)]
        for node, seed in zip(weighted, seeds, strict=True):
            uses[node].append((seed, ONE))
        needed = set(outputs[len(weighted) :])
        kept = []
        for node in range(first - 1, self.leaves - 1, -1):
            if terms := uses[node]:
                adjoint = dot(terms)
                a, b, c, d = gates[node]
                uses[a].append((adjoint, b))
                uses[b].append((adjoint, a))
                uses[c].append((adjoint, d))
                uses[d].append((adjoint, c))
                kept.append(node)
            elif node in needed:
                needed.update(gates[node])
                kept.append(node)
        gradient = []
        for index in range(self.rows):
            false, true = self.row(index)
            against = [(dot(uses[false]), MINUS_ONE)] if uses[false] else []
            gradient.append(dot([(dot(uses[true]), ONE), *against] if uses[true] else against))
        kept.extend(range(seeds.stop, len(gates)))

        depths = np.array(depth, np.int32)[kept]
        order = np.argsort(depths, kind="stable")
        operands = np.fromiter(chain.from_iterable(gates), np.int32, 4 * len(gates))
        nodes = np.array(kept, np.int32)[order]
        return Circuit(
            rows=self.rows,
            size=len(gates),
            nodes=nodes,
            operands=operands.reshape(-1, 4)[nodes],
            layers=np.bincount(depths, minlength=forward + 1)[1:],
            forward=forward,
            outputs=np.array(outputs, np.int32),
            seeds=np.array(seeds, np.int32),
            gradient=np.array(gradient, np.int32),
        )


class Outline(NamedTuple):
    """A small circuit as the steps of `by_table`. Each has a template, and four `bases`."""

    templates: list[Int[np.ndarray, "gates 4"]]
    bases: list[int]
    outputs: list[int]
    gates: int


class IntervalEnds(NamedTuple):
    """Lower and upper ends for each table row, and for each constraint."""

    row_lower: Any
    row_upper: Any
    lower: Any
    upper: Any

    @classmethod
    def read(cls, ends: Float[Any, "2 sources"], rows: Any, constraints: Any) -> "IntervalEnds":
        """Look the sources of rows and of constraints up in the result of `source_ends`."""
        return cls(ends[0][rows], ends[1][rows], ends[0][constraints], ends[1][constraints])


class Boxes(NamedTuple):
    """The region of the vertex climb for Boolean rows, each of which has one entry."""

    low: Float[Any, "rows 1"]
    high: Float[Any, "rows 1"]

    @property
    def unit(self) -> np.ndarray:
        """For each entry, the number of the unit that it moves with."""
        return np.arange(len(self.low), dtype=np.int32)[:, None]

    def furthest(self, direction: Any) -> Any:
        """The vertex of each row that lies furthest along `direction`."""
        return direction.__array_namespace__().where(direction > 0, self.high, self.low)

    def gains(self, by_entry: Any) -> Any:
        """For each entry, the sum over its unit."""
        return by_entry

    def by_row(self, numbers: Any) -> Any:
        """For each entry, the number at the first entry of its row."""
        return numbers

    def start_near(self, rows: Any, number: Any) -> Any:
        """Where the start of this number begins, if it was drawn at `rows`."""
        return rows


class Field(NamedTuple):
    """A component's `atoms`, in the order of elimination, and the cliques that have a weight.

    A term adds half its weight to a world in which an even number of its atoms are false, and
    takes half away otherwise. `log_odds @ weights` gives the rows that `sources` bound.
    """

    atoms: Scope
    terms: list[Scope]
    log_odds: Float[np.ndarray, "sources terms"]
    sources: list[int]


class Problem(NamedTuple):
    """The circuit's outputs come in pairs (fails, holds): the query, then each constraint.

    A constraint bounds `holds / (fails + holds)`. `rows` and `constraints` hold the source of
    each one's interval. `tables` gives each atom's conditioning atoms, and `first_row` where its
    table starts, for the atoms that the circuit needs. The tables of the atoms of `fields` are
    not free, but follow from potentials, whose weights are the last of the `rows`.

    `scales` pairs a row that multiplies one observation with the source of each of its chances.
    The row is set so that the greatest becomes 1, which keeps the observations' product in range.
    """

    circuit: Any  # A `Circuit` or an `Outline`.
    rows: Sequence[int]
    constraints: Sequence[int]
    tables: dict[int, Scope]
    first_row: dict[int, int]
    fields: tuple[Field, ...] = ()
    scales: Sequence[tuple[int, int]] = ()

    def table_rows(self, atom: int) -> slice:
        first = self.first_row[atom]
        return slice(first, first + (1 << len(self.tables[atom])))
