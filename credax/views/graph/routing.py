"""Boxes on a grid, joined by lines that keep to the space between the boxes.

A line runs straight to a neighbour. Any other leaves its box on the right, follows the *gutter*
there to the *gap* above its target, and enters from the top. Lines of one kind into one box form a
*bundle* and share a track, and each gutter and gap grows to hold its tracks.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

Point = Float[np.ndarray, "2"]
Track = tuple[int, int, str]
"""A bundle in one channel: the number of that gutter or gap, the target, and the kind."""

BOX_WIDTH = 190
_TRACK, _MARGIN, _BEVEL, _HEAD = 6, 14, 4, 7
# Where a line meets a box, from the middle of that side. Kinds never share a point.
_ASIDE = {"support": 0, "contradict": -8, "refine": -16, "answer": 16}


class Cell(NamedTuple):
    lane: int
    row: int


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Join(NamedTuple):
    """An edge to draw. Its kind is a relation, or "answer" if it ends on one."""

    source: int
    target: int
    kind: str
    pruned: bool = False


class Arrow(NamedTuple):
    join: Join
    line: list[Point]
    head: list[Point]


class _Axis:
    """The lanes or the rows, of these `sizes`, each after a channel: a gutter or a gap.

    `spans` has the rows or lanes that each bundle passes on its way along a channel.
    Bundles that do not meet share a track.
    """

    def __init__(self, sizes: Sequence[float], spans: Mapping[Track, set[int]]) -> None:
        self.starts: list[float] = []
        self.tracks: dict[Track, float] = {}
        self.end = 0.0
        shortest_first = sorted(spans, key=lambda key: len(spans[key]))
        for channel, size in enumerate(sizes):
            taken: dict[int, set[int]] = defaultdict(set)
            for key in shortest_first:
                if key[0] == channel:
                    track = next(track for track in count() if not taken[track] & spans[key])
                    taken[track] |= spans[key]
                    self.tracks[key] = self.end + _MARGIN + _TRACK * track
            is_outer = channel == 0 or size == 0
            width = 2 if is_outer and not taken else 2 * _MARGIN + _TRACK * len(taken)
            self.starts.append(self.end + width)
            self.end += width + size


class Grid:
    """Places a box of each of the `heights` in its cell, and routes the `joins`."""

    def __init__(
        self, cells: Mapping[int, Cell], heights: Mapping[int, float], joins: Sequence[Join]
    ) -> None:
        self._cells = cells
        gutters: dict[Track, set[int]] = defaultdict(set)
        gaps: dict[Track, set[int]] = defaultdict(set)
        for join in joins:
            if not self._is_straight(join):
                source, target = cells[join.source], cells[join.target]
                gutters[source.lane + 1, join.target, join.kind] |= _span(source.row, target.row)
                gaps[target.row, join.target, join.kind] |= _span(source.lane, target.lane)
        rows: dict[int, float] = defaultdict(float)
        for node, cell in cells.items():
            rows[cell.row] = max(rows[cell.row], heights[node])
        lanes = {cell.lane for cell in cells.values()}
        # After the last lane and the last row comes a channel with no box.
        self._across = _Axis([BOX_WIDTH] * (max(lanes, default=0) + 1) + [0], gutters)
        self._down = _Axis([rows[row] for row in range(len(rows) + 1)], gaps)
        self.width, self.height = self._across.end, self._down.end
        self.boxes = {
            node: Box(self._across.starts[lane], self._down.starts[row], BOX_WIDTH, rows[row])
            for node, (lane, row) in cells.items()
        }
        self.arrows = [_arrow(join, self._route(join)) for join in joins]

    def _is_straight(self, join: Join) -> bool:
        """Whether the target is next to the source, or is the first box below it."""
        source, target = self._cells[join.source], self._cells[join.target]
        if source.row == target.row:
            return abs(source.lane - target.lane) == 1
        below = [c for c in self._cells.values() if c.lane == source.lane and c.row > source.row]
        return target == min(below, default=None)

    def _route(self, join: Join) -> list[tuple[float, float]]:
        """The ends and corners of a line."""
        source, target = self.boxes[join.source], self.boxes[join.target]
        x = target.x + BOX_WIDTH / 2 + _ASIDE[join.kind]
        y = source.y + source.height / 2 + _ASIDE[join.kind]
        if not self._is_straight(join):
            gutter = self._across.tracks[self._cells[join.source].lane + 1, join.target, join.kind]
            gap = self._down.tracks[self._cells[join.target].row, join.target, join.kind]
            return [(source.x + BOX_WIDTH, y), (gutter, y), (gutter, gap), (x, gap), (x, target.y)]
        if source.x == target.x:
            return [(x, source.y + source.height), (x, target.y)]
        if source.x < target.x:
            return [(source.x + BOX_WIDTH, y), (target.x, y)]
        # A little lower, or it would seem to be one with a line that leaves the target.
        return [(source.x, y + 4), (target.x + BOX_WIDTH, y + 4)]


def _span(one: int, other: int) -> set[int]:
    return set(range(min(one, other), max(one, other) + 1))


def _arrow(join: Join, route: Sequence[tuple[float, float]]) -> Arrow:
    """Corners are bevelled, so that a line which joins a track differs from one that crosses it."""
    start, *corners, tip = np.array(route)
    directions = np.sign(np.diff(route, axis=0))
    line = [start]
    for corner, before, after in zip(corners, directions, directions[1:], strict=False):
        line += [corner - _BEVEL * before, corner + _BEVEL * after]
    shaft = _HEAD * directions[-1]
    base, wing = tip - shaft, shaft[::-1] / 2
    return Arrow(join, line=[*line, base], head=[tip, base + wing, base - wing])
