"""The claim graph in matplotlib."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PolyCollection
from matplotlib.patches import FancyBboxPatch, Rectangle
from matplotlib.text import Text

from credax.claims.graph import ClaimGraph
from credax.errors import CredaxError
from credax.selection.explanation import Explanation
from credax.views.graph.drawing import MAX_CLAIMS, Label, Node, draw
from credax.views.graph.routing import Arrow
from credax.views.palette import FAINT, GREY, NODES, STROKES
from credax.views.plots import AS_TEXT, new_axes

_PIXELS_PER_INCH, _KEY_INCHES, _NARROWEST = 84, 0.6, 330


class _Label(Text):
    """Text whose size is in the drawing's units, so that it fits its box on axes of any size."""

    def __init__(self, left: float, top: float, label: Label) -> None:
        super().__init__(left + label.x, top + label.y, label.text, family="monospace", **AS_TEXT)
        self.set(weight="bold" if label.bold else "normal", alpha=label.opacity, in_layout=False)
        self._height = label.size

    def draw(self, renderer: RendererBase) -> None:
        (_, top), (_, bottom) = self.get_transform().transform([(0, 0), (0, self._height)])
        self.set_fontsize(max(1, abs(top - bottom) / renderer.points_to_pixels(1)))
        super().draw(renderer)


def plot_graph(
    subject: ClaimGraph | Explanation, ax: Axes | None = None, max_claims: int = MAX_CLAIMS
) -> Axes:
    """Claims, relations and answers. An explanation adds intervals, and its pruned edges faintly.

    Of more than `max_claims` claims, those that move the pick most are drawn.
    """
    if max_claims < 1:
        raise CredaxError(f"max_claims must be at least 1, not {max_claims}")
    drawing = draw(subject, max_claims)
    width = max(drawing.width, _NARROWEST)
    ax = ax or new_axes(width / _PIXELS_PER_INCH, drawing.height / _PIXELS_PER_INCH + _KEY_INCHES)
    for (kind, pruned), arrows in drawing.layers.items():
        _arrows(ax, arrows, kind, pruned)
    for node in drawing.nodes:
        _node(ax, node)
    ax.set(xlim=(0, width), ylim=(drawing.height, 0), aspect="equal")
    ax.set_axis_off()
    notes = [drawing.left_out if drawing.nodes else "No claims and no answers."]
    notes += ["✗ arithmetic fails"] * any(node.kind == "failed" for node in drawing.nodes)
    below: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, 0), "frameon": False}
    title = " ".join(notes).strip()
    ax.legend(handles=ax.lines, title=title, ncols=3, fontsize=8, title_fontsize=8, **below)
    return ax


def _arrows(ax: Axes, arrows: list[Arrow], kind: str, pruned: bool) -> None:
    label, colour, width, dashes = STROKES[kind]
    # One line with gaps for a whole layer, or faint lines would darken where they share a track.
    points = np.array([point for arrow in arrows for point in (*arrow.line, (np.nan, np.nan))])
    [line] = ax.plot(*points.T, color=colour, linewidth=0.8 * width)
    line.set_dashes([dash / width for dash in dashes])
    line.set(label=f"{label}, pruned" if pruned else label, alpha=FAINT if pruned else 1)
    heads = [arrow.head for arrow in arrows]
    ax.add_collection(PolyCollection(heads, facecolor=colour, alpha=line.get_alpha()))


def _node(ax: Axes, node: Node) -> None:
    (x, y, width, height), colour = node.box, NODES[node.kind]
    frame = FancyBboxPatch(
        (x, y),
        width,
        height,
        "round,pad=0,rounding_size=6",
        facecolor=(colour, 0.09),
        edgecolor=colour,
        linewidth=0.8 if node.kind == "claim" else 1.2,
    )
    ax.add_artist(frame)
    for label in node.labels:
        ax.add_artist(_Label(x, y, label)).set_clip_path(frame)
    for bar, fill in zip(node.bars, [(GREY, 0.22), colour], strict=False):
        ax.add_artist(Rectangle((x + bar.x, y + bar.y), bar.width, bar.height, facecolor=fill))
