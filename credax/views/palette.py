"""Colours and line styles, shared by pages and plots. Each reads on white and on near-black."""

from typing import NamedTuple

BLUE, ORANGE, PURPLE, GREEN, GREY = "#3580cf", "#d9581e", "#9a68d6", "#1c9463", "#7c838c"
FAINT = 0.3


class Stroke(NamedTuple):
    """A kind of edge. `dashes` are lengths on and off, so that colour is never the only sign."""

    label: str
    colour: str
    width: float
    dashes: tuple[float, ...] = ()


STROKES = {
    "answer": Stroke("backs an answer", GREY, 1.0),
    "support": Stroke("supports", BLUE, 1.8),
    "refine": Stroke("refines", PURPLE, 1.8, (2, 2.5)),
    "contradict": Stroke("contradicts", ORANGE, 1.8, (6, 3)),
}
NODES = {"claim": BLUE, "failed": ORANGE, "answer": GREY, "pick": GREEN}
