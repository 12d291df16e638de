"""Outer bounds from a network's tables, each of whose rows is a mixture of a few vertices.

They are the least levels that sweeps can prove: at once, and by branching on the rows' vertices.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import product
from math import fsum, prod

import numpy as np
from jaxtyping import Float

from credax.lcn import Formula, Network, graph
from credax.solver.compiler.variables import Observed, Row, ValueTables
from credax.solver.outer import EPSILON
from credax.solver.outer.ratios import Table
from credax.solver.outer.sweep import QUERY, Nodes, Sweep

# Intervals on more values than this have too many vertices, and only their lower ends are used.
_MOST_VALUES = 6
# A table's entries times its values, which is about what its vertices hold.
_MOST_ENTRIES = 2**17

# Cells times nodes in one sweep. More spread the cost of each call, and fewer stay in the cache.
_CELLS_AT_ONCE = 2**15
# The first sweep tries this many levels for each bound, down to this share of the open range.
_LEVELS, _FEWEST_LEVELS, _FINEST = 16, 8, 1e-3
# It is made again, at most so often, while it meets members beyond the best known.
_REPEATS = 8
# A stage of branching aims to leave this share of the gap. It lowers its aim whenever it has swept
# so many times the nodes that it began with, since an unfinished stage proves nothing.
_STAGE_SHARE, _PATIENCE = 0.4, 6
# While fewer nodes wait than this, a failed one is split on up to so many rows at once.
_FEW_NODES, _SPLITS = 16, 3

SIGNS = np.array([-1.0, 1.0])


class Tables(Observed):
    """`upwards` lists the variables at or above the query and the evidence, from the bottom up.

    Sentences that bound no single entry of a table are left out, which can only widen the bounds.
    """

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


class VertexSearch:
    """Bounds on a network's tables alone. Both are maxima: of minus the query, and of the query.

    `proved` holds the levels that no member passes. `reached` holds the best values known, which
    only tell the search where to look. It is done once the two are within `gap`.
    """

    def __init__(self, tables: Tables, inner: tuple[float, float], gap: float) -> None:
        self.reached, self.proved = np.fmax(inner * SIGNS, [-1, 0]), np.array([0.0, 1.0])
        self.gap = gap
        self._sweep = _largest_sweep(tables)
        self._branchings = {end: self._branch(end) for end in (0, 1)}
        for _ in range(_REPEATS):
            before = self.reached
            self._try_levels()
            if (self.reached <= before + gap / 10).all():
                break

    @property
    def done(self) -> bool:
        return not self._branchings

    def step(self) -> None:
        """Sweep some nodes at the end with the wider gap."""
        end = max(self._branchings, key=lambda end: self.proved[end] - self.reached[end])
        if not next(self._branchings[end], False):
            del self._branchings[end]

    def _try_levels(self) -> None:
        count = int(np.clip(_CELLS_AT_ONCE // self._sweep.widest, _FEWEST_LEVELS, _LEVELS))
        gaps = np.outer(np.geomspace(_FINEST, 1, count, endpoint=False), self.proved - self.reached)
        # Where the best known values are true, one of these often proves it nearly to the digit.
        close = np.outer([1e-11, 1e-7], np.abs(self.reached))
        levels = self.reached + np.vstack([close, [self.gap] * 2, gaps])
        ends = np.tile([0, 1], len(levels))
        allowed = self._sweep.everything().repeat(levels.size, 2)
        proved, _, picks = self._sweep.prove(_payoffs(ends, levels.ravel()), allowed)
        least = np.where(proved.reshape(levels.shape), levels, np.inf).min(0)
        self.proved = np.minimum(self.proved, least)
        if (self.proved > self.reached + self.gap).any():
            self._meet(picks)

    def _meet(self, picks: np.ndarray) -> None:
        values = self._sweep.attained(picks)[:, None] * SIGNS
        self.reached = np.fmax.reduce([self.reached, *values])

    def _branch(self, end: int) -> Iterator[bool]:
        """Prove lower and lower levels, each from the leaves of the proof before."""
        leaves = self._sweep.everything()
        batch = max(_CELLS_AT_ONCE // self._sweep.widest, 8)
        while self.proved[end] > self.reached[end] + self.gap:
            open_range = self.proved[end] - self.reached[end]
            gap = max(_STAGE_SHARE * open_range, self.gap)
            waiting, done, swept = leaves, [], 0
            while waiting.size:
                nodes, waiting = waiting[..., -batch:], waiting[..., :-batch]
                level, count = self.reached[end] + gap, nodes.shape[-1]
                payoffs = _payoffs(np.full(count, end), np.full(count, level))
                proved, slack, picks = self._sweep.prove(payoffs, nodes)
                if (swept := swept + count) > _PATIENCE * (leaves.shape[-1] + _FEW_NODES):
                    gap, swept = (gap + open_range) / 2, 0
                done.append(nodes[..., proved])
                if not proved.all():
                    nodes, slack, picks = (each[..., ~proved] for each in (nodes, slack, picks))
                    before = self.reached[end]
                    self._meet(picks[:, : 2 * _FEW_NODES])
                    parts = _split(nodes, slack, picks, min(_FEW_NODES, batch) - waiting.shape[-1])
                    if parts.shape == nodes.shape and self.reached[end] == before:
                        return
                    waiting = np.dstack([waiting, parts])
                if not waiting.size:
                    self.proved[end], leaves = min(self.proved[end], level), np.dstack(done)
                yield True


def _payoffs(ends: np.ndarray, levels: np.ndarray) -> np.ndarray:
    return np.stack([-levels, SIGNS[ends] - levels])


def _split(nodes: Nodes, slack: np.ndarray, picks: np.ndarray, room: int) -> Nodes:
    """Part each node's best vertex from the others, at the row with the most slack."""
    for _ in range(_SPLITS):
        slack = np.where(nodes[: len(slack)].sum(1) > 1, slack, -np.inf)
        which = np.flatnonzero(slack.max(0) > -np.inf)
        row = slack.argmax(0)[which]
        alone = nodes[..., which]
        alone[row, :, np.arange(len(which))] = np.eye(nodes.shape[1])[picks[row, which]]
        nodes[row, picks[row, which], which] = False
        slack[row, which] = -np.inf
        nodes = np.dstack([nodes, alone])
        slack, picks = np.hstack([slack, slack[:, which]]), np.hstack([picks, picks[:, which]])
        if nodes.shape[-1] >= room or not (slack.max(0) > 0).all():
            break
    return nodes


def _largest_sweep(tables: Tables) -> Sweep:
    """The sweep over all tables or, if that is too large, over the lower half, quarter, ..."""
    kept = len(tables.upwards)
    while kept:
        with suppress(OverflowError):
            return Sweep(tables.without(tables.upwards[kept:]))
        kept //= 2
    return Sweep(tables.without(tables.upwards))
