"""A claim graph laid out once, for both SVG and matplotlib. Lengths are in pixels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from rich.cells import cell_len

from credax.claims.graph import ClaimGraph
from credax.plumbing.printing import counted
from credax.selection.explanation import Explanation
from credax.selection.network.text import node_names
from credax.views.formulas import on_a_line
from credax.views.graph.routing import Box, Cell, Grid, Join, Point
from credax.views.palette import STROKES
from credax.views.prose import plain_text
from credax.views.question import authors, parts
from credax.views.text import told_apart, wrap, wrap_ends

MAX_CLAIMS, MAX_ANSWERS, _LANES = 40, 8, 4
PADDING, LINE = 8, 14
# Boxes are set in a fixed-width font, whose characters are 0.6 of its size wide.
TEXT_SIZE, ANSWER_SIZE, CHARACTER = 10.0, 12.5, 0.6
_COLUMNS, _LINES = 29, 4

Interval = tuple[float, float]


class Node(NamedTuple):
    """`kind` is a key of `palette.NODES`. `lines` are as much of `text` as the box holds."""

    number: int
    name: str
    kind: str
    caption: str
    text: str
    lines: tuple[str, ...]
    interval: Interval | None
    box: Box

    @property
    def size(self) -> float:
        """The font size of `lines`."""
        return ANSWER_SIZE if self.kind in ("answer", "pick") else TEXT_SIZE

    @property
    def bar(self) -> Box:
        """Where the scale from 0 to 1 goes, right of the interval's numbers."""
        return Box(PADDING + 77, self.box.height - 14, self.box.width - 2 * PADDING - 77, 5)


class Arrow(NamedTuple):
    join: Join
    points: list[Point]


@dataclass(frozen=True)
class Drawing:
    """`left_out` says in words what a large graph's drawing lacks."""

    nodes: list[Node]
    arrows: list[Arrow]
    width: float
    height: float
    left_out: str

    @property
    def layers(self) -> dict[tuple[str, bool], list[Arrow]]:
        """The arrows by kind and by whether they were pruned, from the bottom layer up."""
        found: dict[tuple[str, bool], list[Arrow]] = {
            (kind, pruned): [] for pruned in (True, False) for kind in STROKES
        }
        for arrow in self.arrows:
            found[arrow.join.kind, arrow.join.pruned].append(arrow)
        return {key: arrows for key, arrows in found.items() if arrows}


def text_width(text: str, size: float = TEXT_SIZE) -> float:
    return round(cell_len(text) * size * CHARACTER, 1)


def draw(
    subject: ClaimGraph | Explanation, max_claims: int = MAX_CLAIMS, maths: bool = True
) -> Drawing:
    """Each reply's new claims run down a lane, below what supports them. Answers come last."""
    graph, explanation = parts(subject)
    first_answer, intervals = len(graph.claims), _intervals(graph, explanation)
    pick = explanation.decision.answer if explanation else None
    claims = _weightiest(graph, explanation.influence if explanation else (), max_claims)
    answers = sorted(
        range(first_answer, first_answer + len(graph.answers)),
        key=lambda a: (graph.answers[a - first_answer] != pick, -intervals.get(a, (0, 0))[1]),
    )[:MAX_ANSWERS]
    shown = {*claims, *answers}
    joins = [j for j in _joins(graph, explanation) if j.source in shown and j.target in shown]

    texts = [claim.text for claim in graph.claims] + list(graph.answers)
    readable = {node: on_a_line(texts[node]) if maths else texts[node] for node in answers}
    readable |= {claim: plain_text(texts[claim], maths) for claim in claims}
    lines = {claim: wrap_ends(readable[claim], _COLUMNS, _LINES) for claim in claims}
    frame = 28 + 14 * bool(intervals)
    cells = _cells(graph, {claim: frame + LINE * len(lines[claim]) for claim in claims}, joins)
    backers = defaultdict(list)
    for join in joins:
        backers[join.target].append(cells[join.source].lane)
    answers.sort(key=lambda answer: (fmean(backers[answer] or [0]), answer))
    grid = Grid(cells, dict.fromkeys(answers, frame + LINE), joins)

    names, makers, nodes = node_names(graph), authors(graph), []
    for node in (*claims, *answers):
        box = grid.boxes[node]
        columns = int((box.width - 2 * PADDING) / (CHARACTER * TEXT_SIZE))
        if node < first_answer:
            kind = "failed" if graph.claims[node].arithmetic is False else "claim"
        else:
            kind = "pick" if texts[node] == pick else "answer"
            room = int(columns * TEXT_SIZE / ANSWER_SIZE)
            apart = told_apart([readable[answer] for answer in answers], room)
            lines[node] = wrap(apart[answers.index(node)], room, 1)
        name = names[node] + " ✗" * (kind == "failed")
        nodes.append(
            Node(
                number=node,
                name=name,
                kind=kind,
                caption=_caption(makers[node], columns - len(name) - 1),
                text=readable[node],
                lines=lines[node],
                interval=intervals.get(node),
                box=box,
            )
        )
    missing = {"claim": first_answer - len(claims), "answer": len(graph.answers) - len(answers)}
    left_out = " and ".join(counted(n, f"lesser {what}") for what, n in missing.items() if n)
    arrows = [Arrow(join, grid.route(join)) for join in joins]
    return Drawing(nodes, arrows, grid.width, grid.height, left_out and f"Not drawn: {left_out}.")


def _intervals(graph: ClaimGraph, explanation: Explanation | None) -> dict[int, Interval]:
    if explanation is None:
        return {}
    node_of = {answer: node for node, answer in enumerate(graph.answers, len(graph.claims))}
    return dict(enumerate(explanation.claims)) | {
        node_of[entry.answer]: (entry.lower, entry.upper)
        for entry in explanation.decision.answers
        if entry.answer in node_of and entry.lower is not None and entry.upper is not None
    }


def _weightiest(graph: ClaimGraph, influence: Sequence[float], most: int) -> list[int]:
    """The claims that move the pick most, or else those nearest the end of a reply."""
    steps_left = [len(graph.claims)] * len(graph.claims)
    for reading in graph.readings:
        for steps, mention in enumerate(reversed(reading.mentions)):
            steps_left[mention.claim] = min(steps_left[mention.claim], steps)
    pull = [abs(slope) if slope == slope else 0 for slope in influence] or [0] * len(steps_left)
    return sorted(sorted(range(len(pull)), key=lambda c: (-pull[c], steps_left[c]))[:most])


def _joins(graph: ClaimGraph, explanation: Explanation | None) -> list[Join]:
    first_answer = len(graph.claims)
    node_of = {answer: node for node, answer in enumerate(graph.answers, first_answer)}
    kinds: dict[tuple[int, int], str] = {}
    for source, target, relation in graph.edges:
        kinds.setdefault((source, target), relation)
    for reading in graph.readings:
        if reading.answer is not None:
            kinds |= {(m.claim, node_of[reading.answer]): "answer" for m in reading.mentions}
    pruned = {edge[:2] for edge in explanation.decision.pruned} if explanation else set()
    return [Join(*ends, kind, ends in pruned) for ends, kind in kinds.items()]


def _cells(graph: ClaimGraph, heights: dict[int, int], joins: Sequence[Join]) -> dict[int, Cell]:
    parents = defaultdict(list)
    for join in joins:
        parents[join.target].append(join)
    cells: dict[int, Cell] = {}
    lane_of: dict[str, int] = {}
    free = [0] * _LANES
    for reading in graph.readings:
        for claim in sorted(m.claim for m in reading.mentions if m.claim in heights):
            if claim not in cells:
                lane = lane_of.setdefault(reading.agent, free.index(min(free)))
                # A claim stands level with the one that it contradicts, and below its supporters.
                floors = [
                    cells[join.source].row + (join.kind == "support")
                    for join in parents[claim]
                    if join.source in cells
                ]
                cells[claim] = Cell(lane, max([free[lane], *floors]), heights[claim])
                free[lane] = cells[claim].row + 1
    return cells


def _caption(makers: Sequence[str], columns: int) -> str:
    if len(everyone := ", ".join(makers)) <= columns:
        return wrap(everyone, columns, 1)[0]
    more = f" +{len(makers) - 1}" if len(makers) > 1 else ""
    return wrap(makers[0], columns - len(more), 1)[0] + more
