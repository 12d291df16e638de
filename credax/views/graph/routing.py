"""Boxes on a grid, joined by lines that keep to the space between the boxes.

Lines run along *gutters* (gutter g is left of lane g) and *gaps* (gap r is below row r). Those
that leave one box or reach one box share a track, and each channel grows to hold its tracks.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

Point = tuple[float, float]

BOX_WIDTH, _NARROWEST = 190, 130
_TRACK, _MARGIN, _RADIUS, _HEAD = 6, 11, 6, 7
_ASIDE = 14  # or a line to another answer would seem to run on into the answer straight below
# Where a line meets a box, from the middle of that side. Kinds never share a point.
_BELOW = {"support": 0, "refine": -22, "contradict": 22}
_BESIDE = {"support": -16, "refine": -6, "contradict": 4, "answer": 17}


class Cell(NamedTuple):
    lane: int
    row: int
    height: float


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def middle(self) -> Point:
        return self.x + self.width / 2, self.y + self.height / 2


class Join(NamedTuple):
    """An edge to draw. Its kind is a relation, or "answer" if it ends on one."""

    source: int
    target: int
    kind: str
    pruned: bool = False


class _Channel:
    """The tracks of one gutter or gap. Spans that do not meet share a track."""

    def __init__(self) -> None:
        self._spans: dict[Hashable, tuple[int, ...]] = {}
        self.offsets: dict[Hashable, float] = {}

    def reserve(self, key: Hashable, *ends: int) -> None:
        ends += self._spans.get(key, ())
        self._spans[key] = min(ends), max(ends)

    def settle(self, bare: float) -> float:
        """Give out the tracks, and return the channel's width: `bare` if it has none."""
        tracks: list[list[tuple[int, int]]] = []
        for key, (low, high) in sorted(self._spans.items(), key=lambda s: s[1][1] - s[1][0]):
            free = [all(end < low or high < start for start, end in track) for track in tracks]
            if not any(free):
                tracks.append([])
            number = [*free, True].index(True)
            tracks[number].append((low, high))
            self.offsets[key] = _MARGIN + _TRACK * (number + 1)
        return max(bare, 2 * _MARGIN + _TRACK * (len(tracks) + 1)) if tracks else bare


class Grid:
    """Places `cells`, with the `answers` (by height) in a row below, and routes `joins`."""

    def __init__(
        self, cells: Mapping[int, Cell], answers: Mapping[int, float], joins: Sequence[Join]
    ) -> None:
        self._cells = cells
        self._lanes = 1 + max((cell.lane for cell in cells.values()), default=0)
        self._rows = 1 + max((cell.row for cell in cells.values()), default=0)
        self._gutters: dict[int, _Channel] = defaultdict(_Channel)
        self._gaps: dict[int, _Channel] = defaultdict(_Channel)
        lowest = {c.lane: node for node, c in sorted(cells.items(), key=lambda item: item[1].row)}
        leaving = {j.source for j in joins if j.kind != "answer" and self._gutter(j) is not None}
        self._open_below = set(lowest.values()) - leaving
        for join in joins:
            self._reserve(join)
        self._place(answers)

    def _gutter(self, join: Join) -> int | None:
        """The gutter that a line runs down; None if nothing stands in its way."""
        source = self._cells[join.source]
        if join.kind == "answer":
            return None if join.source in self._open_below else source.lane + 1
        target = self._cells[join.target]
        if (abs(target.lane - source.lane), target.row - source.row) in ((0, 1), (1, 0)):
            return None
        return target.lane + (target.lane < source.lane)

    def _reserve(self, join: Join) -> None:
        # Channels take even places across and odd places down, and boxes the others.
        source, gutter = self._cells[join.source], self._gutter(join)
        if join.kind == "answer":
            self._gaps[self._rows - 1].reserve(join.target, 0, 2 * self._lanes)
            if gutter is not None:
                self._gutters[gutter].reserve(join.target, 2 * source.row, 2 * self._rows)
        elif gutter is not None:
            down = 2 * source.row + 1, 2 * self._cells[join.target].row
            self._gutters[gutter].reserve((join.target, join.kind), *down)
            across = 2 * source.lane + 1, 2 * gutter
            self._gaps[source.row].reserve((join.source, join.kind), *across)

    def _place(self, answers: Mapping[int, float]) -> None:
        heights = [0.0] * self._rows
        for cell in self._cells.values():
            heights[cell.row] = max(heights[cell.row], cell.height)
        gaps = [self._gaps[row].settle(28) for row in range(self._rows)]
        gutters = [
            self._gutters[g].settle(36 if 0 < g < self._lanes else 2)
            for g in range(self._lanes + 1)
        ]
        self._gutter_x = list(accumulate((width + BOX_WIDTH for width in gutters), initial=0.0))
        tops = list(accumulate(map(sum, zip(heights, gaps, strict=True)), initial=2.0))
        self._gap_y = [top + height for top, height in zip(tops, heights, strict=False)]
        lefts = [x + width for x, width in zip(self._gutter_x, gutters[:-1], strict=False)]
        self.boxes = {
            node: Box(lefts[lane], tops[row], BOX_WIDTH, heights[row])
            for node, (lane, row, _) in self._cells.items()
        }

        room = (lefts[-1] + BOX_WIDTH - lefts[0]) / max(1, len(answers))
        width = BOX_WIDTH if len(answers) <= self._lanes else max(_NARROWEST, room - 10)
        if len(answers) != self._lanes:
            step = max(room, width + 10)
            lefts = [lefts[0] + step * (i + 0.5) - width / 2 for i in range(len(answers))]
        tallest = max(answers.values(), default=0)
        for node, left in zip(answers, lefts, strict=True):
            self.boxes[node] = Box(round(left), tops[-1], round(width), tallest)
        rightmost = max((box.x + box.width + 2 for box in self.boxes.values()), default=0)
        self.width = max(self._gutter_x[-1] - BOX_WIDTH, rightmost)
        self.height = tops[-1] + tallest + 2

    def route(self, join: Join) -> list[Point]:
        """The ends and corners of a line."""
        source, target = self.boxes[join.source], self.boxes[join.target]
        gutter = self._gutter(join)
        (x, y), (to_x, to_y) = source.middle, target.middle
        bottom, beside = source.y + source.height, _BESIDE[join.kind]
        if join.kind == "answer":
            across = self._gap_y[-1] + self._gaps[self._rows - 1].offsets[join.target]
            x += _ASIDE * (x != to_x)
            start = [(x, bottom)]
            if gutter is not None:
                x = self._gutter_x[gutter] + self._gutters[gutter].offsets[join.target]
                start = [(source.x + source.width, y + beside), (x, y + beside)]
            corners = [(x, across), (to_x, across)] if x != to_x else []
            return [*start, *corners, (to_x, target.y)]
        if gutter is None and x == to_x:
            return [(x + _BELOW[join.kind], bottom), (x + _BELOW[join.kind], target.y)]
        # The two sides differ a little, so that lines into facing boxes do not look like one.
        end = (
            (target.x + target.width, to_y + beside + 4) if to_x < x else (target.x, to_y + beside)
        )
        if gutter is None:
            return [(source.x + source.width * (x < to_x), end[1]), end]
        row, x = self._cells[join.source].row, x + _BELOW[join.kind]
        across = self._gap_y[row] + self._gaps[row].offsets[join.source, join.kind]
        down = self._gutter_x[gutter] + self._gutters[gutter].offsets[join.target, join.kind]
        return [(x, bottom), (x, across), (down, across), (down, end[1]), end]


def _towards(start: Point, end: Point, distance: float) -> Point:
    """The point `distance` from `start` on a level or upright line, but at most half way."""
    (x, y), (to_x, to_y) = start, end
    share = min(0.5, distance / (abs(to_x - x) + abs(to_y - y) or 1))
    return x + share * (to_x - x), y + share * (to_y - y)


def rounded(points: Sequence[Point]) -> Iterator[tuple[str, tuple[Point, ...]]]:
    """A line with round corners as SVG commands. It stops short, inside its arrowhead."""
    yield "M", (points[0],)
    for (before, corner), after in zip(pairwise(points), points[2:], strict=False):
        yield "L", (_towards(corner, before, _RADIUS),)
        yield "Q", (corner, _towards(corner, after, _RADIUS))
    yield "L", (_towards(points[-1], points[-2], _HEAD / 2),)


def arrowhead(points: Sequence[Point]) -> tuple[Point, Point, Point]:
    (x, y), (from_x, from_y) = points[-1], points[-2]
    dx, dy = (_HEAD * ((a > b) - (a < b)) for a, b in ((from_x, x), (from_y, y)))
    return (x, y), (x + dx - dy / 2, y + dy - dx / 2), (x + dx + dy / 2, y + dy + dx / 2)
