"""A network whose sentences each bound one entry of a table, and the best moves within its rows.

Several searches run side by side along a last axis of `lanes`. `xp` is NumPy or `jax.numpy`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from credax.lcn import Formula, ManyValuedNetwork

# In place of a sentence's position: the intervals [0, 0] and [0, 1].
_PADDING, FREE = -2, -1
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


class SentenceEnds(NamedTuple):
    """The intervals of the sentences, followed by those of `_PADDING` and `FREE`."""

    lower: Float[Any, " sentences+2"]
    upper: Float[Any, " sentences+2"]

    @classmethod
    def of(cls, lower: Any, upper: Any, xp: Any = np) -> "SentenceEnds":
        fixed = np.array([[0, 0], [0, 1]], lower.dtype)
        return cls(xp.concatenate([lower, fixed[0]]), xp.concatenate([upper, fixed[1]]))


class NotTables(Exception):
    """The network or the query is for the encoding in bits."""


class ValueTables:
    """For each variable, by the number of a row: the sentence on each entry, or the vertices.

    Rows are numbered with the last parent fastest. Raises `NotTables` for a cycle, a sentence on
    anything but one entry, an entry that is bounded twice, or a row that no distribution meets.
    """

    def __init__(self, network: ManyValuedNetwork) -> None:
        if not network.acyclic:
            raise NotTables
        self.network, self.ends = network, SentenceEnds.of(network.lower, network.upper)
        self.sizes = {name: len(values) for name, values in network.values.items()}
        self.sentences: dict[str, dict[int, list[int]]] = {name: {} for name in self.sizes}
        self.vertices: dict[str, dict[int, np.ndarray]] = {name: {} for name in self.sizes}
        self._setting = cache(network.setting)
        for row in network.vertex_lists:
            self.vertices[row.variable][self._row(row.variable, row.given)] = np.array(row.vertices)
        for number, sentence in enumerate(network.sentences):
            own = self._setting(sentence.formula)
            if own is None or len(own) > 1:
                raise NotTables
            ((name, position),) = own.items()
            place = self._row(name, sentence.given)
            entries = self.sentences[name].setdefault(place, [FREE] * self.sizes[name])
            if entries[position] != FREE or place in self.vertices[name]:
                raise NotTables
            entries[position] = number

        rows = [row for table in self.sentences.values() for row in table.values()]
        width = max(map(len, rows), default=1)
        padded = [row + [_PADDING] * (width - len(row)) for row in rows]
        self._stated = np.array(padded, int).reshape(-1, width)
        if not self.can_sum_to_one(self.ends):
            raise NotTables

    def _row(self, name: str, given: Formula | None) -> int:
        setting, parents = self._setting(given), self.network.parents[name]
        if setting is None or setting.keys() != set(parents):
            raise NotTables
        row = 0
        for parent in parents:
            row = row * self.sizes[parent] + setting[parent]
        return row

    def shape(self, name: str) -> tuple[int, ...]:
        return tuple(self.sizes[each] for each in (*self.network.parents[name], name))

    def can_sum_to_one(self, ends: SentenceEnds) -> Any:
        """Whether these intervals leave every row some distribution."""
        least, most = (end[self._stated].sum(1) for end in ends)
        return ((least <= 1 + _ROUNDING) & (most >= 1 - _ROUNDING)).all()


class _IntervalRows(NamedTuple):
    """Rows of one length that have an interval for each entry."""

    entries: Int[np.ndarray, "rows values"]
    sentences: Int[np.ndarray, "rows values"]

    def centre(self, ends: SentenceEnds, xp: Any) -> Any:
        low, slack, room = self._room(ends, xp)
        total = slack.sum(1, keepdims=True)
        return low + slack * xp.minimum(room / xp.where(total > 0, total, 1), 1)

    def best(self, gradient: Any, ends: SentenceEnds, xp: Any) -> Any:
        """From the lower ends, fill the entries in order of their gradient until the sum is 1."""
        low, slack, room = self._room(ends, xp)
        return low + xp.minimum(xp.maximum(room - _ahead(gradient, slack, xp), 0), slack)

    def slopes(self, gradient: Any, ends: SentenceEnds, xp: Any) -> Any:
        """Mass that an entry gains or loses is traded with the entry at which the filling stops."""
        _, slack, room = self._room(ends, xp)
        filled = _ahead(gradient, slack, xp) + slack >= room - 8 * xp.finfo(room.dtype).eps
        last = xp.where(filled, gradient, gradient.min(1, keepdims=True)).max(1, keepdims=True)
        return gradient - last

    def spread(self, ends: SentenceEnds) -> Any:
        """How far apart the least and the greatest value of each entry are."""
        _, slack, room = self._room(ends, np)
        others = slack.sum(1, keepdims=True) - slack
        return np.minimum(slack, room) - np.maximum(room - others, 0)

    def _room(self, ends: SentenceEnds, xp: Any) -> tuple[Any, Any, Any]:
        """The lower ends, how far each entry may rise, and the mass that is left to place."""
        low, high = (end[self.sentences][..., None] for end in ends)
        room = 1 - low.sum(1, keepdims=True)
        # Rounding must not give mass to a value that the row rules out.
        return low, high - low, xp.where(room > 2 * xp.finfo(room.dtype).eps, room, 0)


def _ahead(gradient: Float[Any, "rows values lanes"], slack: Any, xp: Any) -> Any:
    """The slack of the entries that are filled before each one. The earlier wins a tie."""
    if gradient.shape[1] > _SHORT_ROW:
        order = xp.argsort(-gradient, axis=1, stable=True)
        in_order = xp.take_along_axis(slack, order, 1)
        return xp.take_along_axis(in_order.cumsum(1) - in_order, order.argsort(1), 1)
    ahead, positions = 0, np.arange(gradient.shape[1])[:, None]
    for other in range(len(positions)):
        rival = gradient[:, other, None]
        before = (rival > gradient) | ((rival == gradient) & (other < positions))
        ahead = ahead + before * slack[:, other, None]
    return ahead


class _VertexRows(NamedTuple):
    """Rows of one length that have lists of vertices. A shorter list repeats itself."""

    entries: Int[np.ndarray, "rows values"]
    vertices: Float[np.ndarray, "rows vertices values"]

    def centre(self, ends: SentenceEnds, xp: Any) -> Any:
        return self.vertices.mean(1)[..., None].astype(ends.lower.dtype)

    def best(self, gradient: Any, ends: SentenceEnds, xp: Any) -> Any:
        vertices = xp.asarray(self.vertices, gradient.dtype)
        exact = {} if xp is np else {"precision": "highest"}
        chosen = xp.matmul(gradient.swapaxes(1, 2), vertices.swapaxes(1, 2), **exact).argmax(2)
        return vertices[np.arange(len(vertices))[:, None], chosen].swapaxes(1, 2)

    def slopes(self, gradient: Any, ends: SentenceEnds, xp: Any) -> Any:
        return xp.zeros_like(gradient)

    def spread(self, ends: SentenceEnds) -> Any:
        return np.ptp(self.vertices, axis=1)[..., None]


class TableEntries:
    """The tables of some variables, laid end to end as one vector of entries.

    For each entry, `sentence` is the position of the sentence that bounds it or `FREE`, `table`
    the number of its table, and `row` the first entry of its row.
    """

    def __init__(self, tables: ValueTables, names: Iterable[str]) -> None:
        self.spans: dict[str, slice] = {}
        intervals: dict[int, list] = defaultdict(list)
        listed: dict[int, list] = defaultdict(list)
        count = 0
        for name in names:
            size, vertices = tables.sizes[name], tables.vertices[name]
            self.spans[name] = span = slice(count, count + prod(tables.shape(name)))
            for row, first in enumerate(range(span.start, span.stop, size)):
                entries = range(first, first + size)
                if row in vertices:
                    listed[size].append((entries, vertices[row]))
                else:
                    intervals[size].append(
                        (entries, tables.sentences[name].get(row, [FREE] * size))
                    )
            count = span.stop

        self.blocks: list[_IntervalRows | _VertexRows] = []
        self.sentence, self.row = np.full(count, FREE), np.zeros(count, int)
        for rows in intervals.values():
            block = _IntervalRows(*map(np.array, zip(*rows, strict=True)))
            self.sentence[block.entries] = block.sentences
            self.blocks.append(block)
        for size, rows in listed.items():
            shape = max(len(each) for _, each in rows), size
            repeated = np.array([np.resize(each, shape) for _, each in rows])
            self.blocks.append(_VertexRows(np.array([each for each, _ in rows]), repeated))
        for each in self.blocks:
            self.row[each.entries] = each.entries[:, :1]
        lengths = [span.stop - span.start for span in self.spans.values()]
        self.table = np.repeat(np.arange(len(lengths)), lengths)
        self.order = np.argsort(np.concatenate([each.entries.ravel() for each in self.blocks]))


class TableRegion:
    """The values that these entries may take in the vertex climb, with the methods of `Boxes`.

    A unit is a whole table, in which the probability is a ratio of linear functions.
    """

    def __init__(self, entries: TableEntries, ends: SentenceEnds) -> None:
        self._entries, self._ends, self._xp = entries, ends, ends.lower.__array_namespace__()
        self.unit = entries.table[:, None]
        # A member in which every entry that can be positive is.
        self.centre = self._joined([block.centre(ends, self._xp) for block in entries.blocks])

    def furthest(self, direction: Entries) -> Entries:
        blocks, ends = self._entries.blocks, self._ends
        return self._joined([each.best(direction[each.entries], ends, self._xp) for each in blocks])

    def gains(self, by_entry: Entries) -> Entries:
        by_table = [by_entry[span].sum(0) for span in self._entries.spans.values()]
        return self._xp.stack(by_table)[self._entries.table]

    def by_row(self, numbers: Entries) -> Entries:
        return numbers[self._entries.row]

    def start_near(self, rows: Entries, number: Int[Any, " lanes"]) -> Entries:
        return self._xp.where(number % _AT_VERTEX == 2, rows, rows + _INWARD * (self.centre - rows))

    def slopes(self, gradient: Entries) -> Entries:
        """At a maximum, its slope in the upper end of an entry if positive, else in the lower."""
        blocks, ends = self._entries.blocks, self._ends
        return self._joined(
            [each.slopes(gradient[each.entries], ends, self._xp) for each in blocks]
        )

    def imprecise(self) -> np.ndarray:
        """Whether each entry can take more than one value."""
        return self._joined([block.spread(self._ends) for block in self._entries.blocks])[:, 0] > 0

    def _joined(self, blocks: Sequence[Any]) -> Entries:
        flat = [each.reshape(-1, each.shape[-1]) for each in blocks]
        return self._xp.concatenate(flat)[self._entries.order]
