"""The least levels that sweeps can prove: at once, and by branching on the vertices of rows."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from credax.solver.outer.sweep import Nodes, Sweep
from credax.solver.outer.tables import Tables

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
