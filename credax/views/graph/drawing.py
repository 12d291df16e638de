"""A claim graph as boxes, labels and arrows, which SVG and matplotlib both paint. In pixels."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np
from rich.cells import cell_len

from credax.claims.graph import ClaimGraph
from credax.errors import CredaxError
from credax.plumbing.printing import counted, plain, span
from credax.selection import Decision
from credax.selection.explanation import Explanation
from credax.selection.network.text import node_names
from credax.views.formulas import on_a_line
from credax.views.graph.routing import Arrow, Box, Cell, Grid, Join
from credax.views.palette import STROKES
from credax.views.prose import plain_text
from credax.views.question import authors, ranked_answers, shorten, told_apart

MAX_CLAIMS, MAX_ANSWERS, _LANES = 40, 8, 4
_PADDING, _LINE = 8, 14
_BAR_START, _BAR_LENGTH = 89, 91
# Boxes are set in a fixed-width font, whose characters are 0.6 of its size wide.
_TEXT_SIZE, _ANSWER_SIZE, _CHARACTER = 10.0, 12.5, 0.6
_COLUMNS, _ANSWER_COLUMNS, _LINES = 29, 23, 4
_UNBROKEN = re.compile(
    r"""\s*(?: (?<!\S)\S{1,14}(?!\S)                            # a short word, with its signs
             | [0-9]{1,3}(?:,[0-9]{3}){1,4}\b(?:\.[0-9]{1,8})?  # or else 1,250.5
             | [0-9.]{1,28} | [a-zA-Z]{1,28} | \S )""",
    re.VERBOSE,
)

Interval = tuple[float, float]


class Label(NamedTuple):
    """A line of text. Its place is measured from the corner of its box."""

    text: str
    y: float
    x: float = _PADDING
    size: float = _TEXT_SIZE
    bold: bool = False
    opacity: float = 1.0

    @property
    def width(self) -> float:
        return round(cell_len(self.text) * self.size * _CHARACTER, 1)


class Node(NamedTuple):
    """A claim or an answer. `kind` is a key of `palette.NODES`, and `lines` fit its box."""

    number: int
    kind: str
    text: str
    lines: list[str]
    makers: list[str]
    interval: Interval | None
    name: str = ""
    box: Box = Box(0, 0, 0, 0)

    @property
    def least_height(self) -> float:
        return _LINE * (len(self.lines) + (3 if self.interval else 2))

    @property
    def labels(self) -> Iterator[Label]:
        """Its name with its agents or else the first of them, its text, and its interval."""
        name = Label(f"{self.name} ✗" if self.kind == "failed" else self.name, 15, bold=True)
        room = _COLUMNS - len(name.text) - 1
        makers, more = ", ".join(self.makers), ""
        if cell_len(makers) > room and len(self.makers) > 1:
            makers, more = self.makers[0], f" +{len(self.makers) - 1}"
        caption = shorten(makers, room - len(more)) + more
        yield name
        yield Label(caption, name.y, x=name.x + name.width + 6, opacity=0.7)

        is_answer = self.kind in ("answer", "pick")
        size = _ANSWER_SIZE if is_answer else _TEXT_SIZE
        for number, line in enumerate(self.lines, 1):
            yield Label(line, 17 + _LINE * number, size=size, bold=is_answer)
        if self.interval:
            yield Label(span(*self.interval, 2), self.box.height - _PADDING)

    @property
    def bars(self) -> Iterator[Box]:
        """The scale from 0 to 1, and the interval on it. 2 pixels more keep a point in sight."""
        for lower, upper in [(0, 1), self.interval] if self.interval else ():
            yield Box(
                x=_BAR_START + _BAR_LENGTH * lower,
                y=self.box.height - _LINE,
                width=2 + _BAR_LENGTH * (upper - lower),
                height=5,
            )


class Drawing(NamedTuple):
    """`left_out` says in words what a large graph's drawing lacks.

    `layers` are the arrows by kind and by whether they were pruned, from the bottom layer up.
    """

    nodes: list[Node]
    layers: dict[tuple[str, bool], list[Arrow]]
    width: float
    height: float
    left_out: str


def draw(
    subject: ClaimGraph | Explanation, max_claims: int = MAX_CLAIMS, maths: bool = True
) -> Drawing:
    """Each reply's new claims run down a lane, below what supports them. Answers come last."""
    if isinstance(subject, ClaimGraph):  # as if nothing had been solved
        subject = Explanation(Decision.without_pick("", "no_answer"), subject)
    if not isinstance(subject, Explanation):
        given = type(subject).__name__
        raise CredaxError(f"expected a claim graph or the result of run.explain(id), not a {given}")
    graph = subject.graph
    node_of = {answer: node for node, answer in enumerate(graph.answers, len(graph.claims))}
    claims = {node.number: node for node in _claims(subject, max_claims, maths)}
    answers = {node.number: node for node in _answers(subject, node_of, maths)}
    shown = claims | answers
    joins = [j for j in _joins(subject, node_of) if j.source in shown and j.target in shown]
    cells = _claim_cells(graph, claims, joins)
    cells |= _answer_cells(answers, cells, joins)
    grid = Grid(cells, {number: node.least_height for number, node in shown.items()}, joins)

    names = node_names(graph)
    nodes = [node._replace(name=names[at], box=grid.boxes[at]) for at, node in shown.items()]
    layers = defaultdict(list)
    order = list(STROKES)
    for arrow in sorted(grid.arrows, key=lambda a: (not a.join.pruned, order.index(a.join.kind))):
        layers[arrow.join.kind, arrow.join.pruned].append(arrow)
    missing = {"claim": len(graph.claims) - len(claims), "answer": len(node_of) - len(answers)}
    left_out = " and ".join(counted(n, f"lesser {what}") for what, n in missing.items() if n)
    return Drawing(nodes, layers, grid.width, grid.height, left_out and f"Not drawn: {left_out}.")


def wrap(text: str) -> list[str]:
    """A claim's lines. A cut is made after the first, as a step's result tends to come last."""
    lines = [""]
    for piece in _UNBROKEN.findall(plain(" ".join(text.split()))):
        if cell_len(lines[-1] + piece) < _COLUMNS:
            lines[-1] += piece
        else:
            lines.append(piece.lstrip())
    if len(lines) > _LINES:
        del lines[1 : 1 - _LINES]
        lines[1] = f"…{lines[1]}"
    return lines


def _claims(explanation: Explanation, most: int, maths: bool) -> Iterator[Node]:
    """Those that move the pick most, or else those nearest the end of a reply."""
    graph, makers = explanation.graph, authors(explanation.graph)
    numbers = range(len(graph.claims))
    steps_left = [len(numbers)] * len(numbers)
    for reading in graph.readings:
        for steps, mention in enumerate(reversed(reading.mentions)):
            steps_left[mention.claim] = min(steps_left[mention.claim], steps)
    pull = np.nan_to_num(np.abs(explanation.influence or [0] * len(numbers)))
    ranked = sorted(numbers, key=lambda claim: (-pull[claim], steps_left[claim]))
    for number in sorted(ranked[:most]):
        claim = graph.claims[number]
        text = plain_text(claim.text, maths)
        yield Node(
            number=number,
            kind="failed" if claim.arithmetic is False else "claim",
            text=text,
            lines=wrap(text),
            makers=makers[number],
            interval=explanation.claims[number] if explanation.claims else None,
        )


def _answers(explanation: Explanation, node_of: dict[str, int], maths: bool) -> Iterator[Node]:
    """The pick and the likeliest others."""
    decision, makers = explanation.decision, authors(explanation.graph)
    intervals = {
        answer: (lower, upper)
        for answer, lower, upper, _ in ranked_answers(decision)
        if answer in node_of and lower is not None and upper is not None
    }
    answers = list(intervals | node_of)[:MAX_ANSWERS]
    texts = [on_a_line(answer) if maths else answer for answer in answers]
    for answer, text, line in zip(answers, texts, told_apart(texts, _ANSWER_COLUMNS), strict=True):
        yield Node(
            number=node_of[answer],
            kind="pick" if answer == decision.answer else "answer",
            text=text,
            lines=[shorten(line, _ANSWER_COLUMNS)],
            makers=makers[answer],
            interval=intervals.get(answer),
        )


def _joins(explanation: Explanation, node_of: dict[str, int]) -> list[Join]:
    kinds: dict[tuple[int, int], str] = {}
    for source, target, relation in explanation.graph.edges:
        kinds.setdefault((source, target), relation)
    for reading in explanation.graph.readings:
        if reading.answer is not None:
            kinds |= {(m.claim, node_of[reading.answer]): "answer" for m in reading.mentions}
    pruned = {edge[:2] for edge in explanation.decision.pruned}
    return [Join(*ends, kind, ends in pruned) for ends, kind in kinds.items()]


def _claim_cells(
    graph: ClaimGraph, claims: Collection[int], joins: Sequence[Join]
) -> dict[int, Cell]:
    cells: dict[int, Cell] = {}
    lane_of: dict[str, int] = {}
    free = [0] * _LANES
    for reading in graph.readings:
        for claim in sorted({m.claim for m in reading.mentions if m.claim in claims} - set(cells)):
            lane = lane_of.setdefault(reading.agent, free.index(min(free)))
            # A claim stands level with the one that it contradicts, and below its supporters.
            floors = [
                cells[join.source].row + (join.kind == "support")
                for join in joins
                if join.target == claim and join.source in cells
            ]
            cells[claim] = Cell(lane, max([free[lane], *floors]))
            free[lane] = cells[claim].row + 1
    return cells


def _answer_cells(
    answers: Collection[int], cells: dict[int, Cell], joins: Sequence[Join]
) -> dict[int, Cell]:
    """Below all claims, in the order of the lanes that back them."""

    def backed_from(answer: int) -> float:
        return fmean([cells[join.source].lane for join in joins if join.target == answer] or [0])

    first_row = max((cell.row + 1 for cell in cells.values()), default=0)
    return {
        answer: Cell(place % _LANES, first_row + place // _LANES)
        for place, answer in enumerate(sorted(answers, key=backed_from))
    }
