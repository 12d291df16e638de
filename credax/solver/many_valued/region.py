"""The values that the entries of many-valued tables may take, and the best moves among them.

Several searches run side by side along a last axis of `lanes`. Arrays are NumPy's or JAX's.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from credax.lcn import graph
from credax.solver.compiler.structure import FREE, PADDING, source_ends
from credax.solver.compiler.variables import Row, ValueTables
from credax.solver.device.padding import ragged

# Intervals that miss a sum of 1 by less than this were rounded, and still leave a distribution.
_ROUNDING = 1e-6
# In rows up to this long, comparing every pair of entries is quicker than sorting them.
_SHORT_ROW = 12
# A start lies this share of the way from a vertex to the centre, so the evidence stays possible.
_INWARD = 0.01
# But one start in this many is at its vertex. Beside a vertex at which the evidence is far less
# likely than at the centre, that vertex has no effect that floating point could show.
_AT_VERTEX = 4

Entries = Float[Any, "entries lanes"]
Ends = Float[Any, "2 sources"]


def is_separate(tables: ValueTables) -> bool:
    """Whether the network is acyclic, each row is stated on its own and once, and all can hold."""
    network = tables.network
    return (
        sum(map(len, tables.stated.values())) == len(network.sentences)
        and tables.stated.keys().isdisjoint(tables.vertices)
        and not graph.cycle(network.parents)
        and can_sum_to_one(tables, source_ends(network.lower, network.upper))
    )


def can_sum_to_one(tables: ValueTables, ends: Ends) -> Any:
    """Whether these intervals leave every row some distribution."""
    rows = [_sources(tables, row) for row in tables.stated]
    least, most = ends[:, ragged(rows, max(tables.sizes), PADDING)].sum(2)
    return ((least <= 1 + _ROUNDING) & (most >= 1 - _ROUNDING)).all()


def _sources(tables: ValueTables, row: Row) -> list[int]:
    stated = tables.stated.get(row, {})
    return [2 * stated[k][0] if k in stated else FREE for k in range(tables.sizes[row[0]])]


class _IntervalRows:
    """Rows of one length that have an interval for each entry. Arrays are by row, value and lane.

    Each entry may rise by its `slack` from its lower end, and `room` is the mass left to place.
    `spread` is how far apart an entry's least and greatest values are.
    """

    def __init__(self, sources: Int[np.ndarray, "rows values"], ends: Ends) -> None:
        self.xp = xp = ends.__array_namespace__()
        self.low, high = ends[:, sources, None]
        self.slack = high - self.low
        room = 1 - self.low.sum(1, keepdims=True)
        # Rounding must not give mass to a value that the row rules out.
        self.room = room = xp.where(room > 2 * xp.finfo(room.dtype).eps, room, 0)
        total = self.slack.sum(1, keepdims=True)
        self.centre = self.low + self.slack * xp.minimum(room / xp.where(total > 0, total, 1), 1)
        self.spread = xp.minimum(self.slack, room) - xp.maximum(room - (total - self.slack), 0)

    def best(self, gradient: Any) -> Any:
        """From the lower ends, fill the entries in order of their gradient until the sum is 1."""
        left = self.xp.maximum(self.room - self._ahead(gradient), 0)
        return self.low + self.xp.minimum(left, self.slack)

    def slopes(self, gradient: Any) -> Any:
        """Mass that an entry gains or loses is traded with the entry at which the filling stops."""
        filled = self._ahead(gradient) + self.slack >= self.room - 8 * np.finfo(self.room.dtype).eps
        last = self.xp.where(filled, gradient, gradient.min(1, keepdims=True))
        return gradient - last.max(1, keepdims=True)

    def _ahead(self, gradient: Any) -> Any:
        """The slack of the entries that are filled before each one. The earlier wins a tie."""
        if gradient.shape[1] > _SHORT_ROW:
            order = self.xp.argsort(-gradient, axis=1, stable=True)
            in_order = self.xp.take_along_axis(self.slack, order, 1)
            return self.xp.take_along_axis(in_order.cumsum(1) - in_order, order.argsort(1), 1)
        ahead, positions = 0, np.arange(gradient.shape[1])[:, None]
        for other in range(len(positions)):
            rival = gradient[:, other, None]
            before = (rival > gradient) | ((rival == gradient) & (other < positions))
            ahead = ahead + before * self.slack[:, other, None]
        return ahead


class _VertexRows:
    """Rows of one length that have lists of vertices. A shorter list repeats itself."""

    def __init__(self, lists: list, ends: Ends) -> None:
        self.xp = xp = ends.__array_namespace__()
        most = max(map(len, lists))
        self.vertices = xp.asarray([(own * most)[:most] for own in lists], ends.dtype)
        self.centre = self.vertices.mean(1)[..., None]
        self.spread = xp.ptp(self.vertices, axis=1)[..., None]

    def best(self, gradient: Any) -> Any:
        exact = {} if self.xp is np else {"precision": "highest"}
        chosen = self.xp.matmul(self.vertices, gradient, **exact).argmax(1)
        return self.vertices[np.arange(len(chosen))[:, None], chosen].swapaxes(1, 2)

    def slopes(self, gradient: Any) -> Any:
        return 0 * gradient


class Region:
    """The tables of some variables, end to end as one vector, with the methods of `Boxes`.

    For each entry, `source` names its interval and `row` is the first entry of its row. Its `unit`
    is its whole table, in which the probability is a ratio of linear functions.
    """

    def __init__(self, tables: ValueTables, variables: Iterable[int], ends: Ends) -> None:
        self._xp = ends.__array_namespace__()
        self.spans: dict[int, slice] = {}
        sources: list[int] = []
        # By their length and whether they have vertices: the first entries of rows, and those.
        alike: dict[tuple[int, bool], dict[int, Any]] = defaultdict(dict)
        for variable in variables:
            first = len(sources)
            for row in tables.rows(variable):
                vertices = tables.vertices.get(row)
                alike[tables.sizes[variable], bool(vertices)][len(sources)] = vertices
                sources += _sources(tables, row)
            self.spans[variable] = slice(first, len(sources))

        self.source = np.array(sources)
        self.row = np.zeros(len(sources), int)
        self._blocks: list[tuple[np.ndarray, _IntervalRows | _VertexRows]] = []
        for (size, is_listed), rows in alike.items():
            entries = np.array(list(rows))[:, None] + np.arange(size)
            self.row[entries] = entries[:, :1]
            if is_listed:
                self._blocks.append((entries, _VertexRows(list(rows.values()), ends)))
            else:
                self._blocks.append((entries, _IntervalRows(self.source[entries], ends)))
        self._order = np.argsort(np.concatenate([entries.ravel() for entries, _ in self._blocks]))
        lengths = [span.stop - span.start for span in self.spans.values()]
        self.unit = np.repeat(np.arange(len(lengths)), lengths)[:, None]
        # A member in which every entry that can be positive is.
        self.centre = self._joined(rows.centre for _, rows in self._blocks)

    def furthest(self, direction: Entries) -> Entries:
        return self._joined(rows.best(direction[entries]) for entries, rows in self._blocks)

    def gains(self, by_entry: Entries) -> Entries:
        by_table = [by_entry[span].sum(0) for span in self.spans.values()]
        return self._xp.stack(by_table)[self.unit[:, 0]]

    def by_row(self, numbers: Entries) -> Entries:
        return numbers[self.row]

    def start_near(self, rows: Entries, number: Int[Any, " lanes"]) -> Entries:
        return self._xp.where(number % _AT_VERTEX == 2, rows, rows + _INWARD * (self.centre - rows))

    def slopes(self, gradient: Entries) -> Entries:
        """At a maximum, its slope in the upper end of an entry if positive, else in the lower."""
        return self._joined(rows.slopes(gradient[entries]) for entries, rows in self._blocks)

    def imprecise(self) -> np.ndarray:
        """Whether each entry can take more than one value."""
        return self._joined(rows.spread for _, rows in self._blocks)[:, 0] > 0

    def _joined(self, blocks: Iterable[Any]) -> Entries:
        flat = [each.reshape(-1, each.shape[-1]) for each in blocks]
        return self._xp.concatenate(flat)[self._order]
