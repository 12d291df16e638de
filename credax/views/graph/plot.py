"""The claim graph in matplotlib."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D
from matplotlib.patches import FancyBboxPatch, PathPatch, Polygon, Rectangle
from matplotlib.path import Path
from matplotlib.text import Text

from credax.claims.graph import ClaimGraph
from credax.errors import CredaxError
from credax.plumbing.printing import span
from credax.selection.explanation import Explanation
from credax.views.graph.drawing import (
    LINE,
    MAX_CLAIMS,
    PADDING,
    TEXT_SIZE,
    Arrow,
    Drawing,
    Node,
    draw,
    text_width,
)
from credax.views.graph.routing import arrowhead, rounded
from credax.views.palette import FAINT, GREY, NODES, STROKES
from credax.views.plots import AS_TEXT, new_axes

_CODES = {"M": Path.MOVETO, "L": Path.LINETO, "Q": Path.CURVE3}
_PIXELS_PER_INCH, _KEY_INCHES, _NARROWEST = 84, 0.6, 330


class _Label(Text):
    """Text whose size is in the drawing's units, so that it fits its box on axes of any size."""

    def __init__(self, x: float, y: float, text: str, height: float, **looks: Any) -> None:
        super().__init__(x, y, text, in_layout=False, **AS_TEXT, **looks)
        self._height = height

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
    _legend(ax, drawing)
    return ax


def _legend(ax: Axes, drawing: Drawing) -> None:
    lines = {
        "pruned" if pruned else STROKES[kind].label: Line2D([], [], **_looks(kind, pruned))
        for kind, pruned in drawing.layers
    }
    notes = [drawing.left_out if drawing.nodes else "No claims and no answers."]
    notes += ["✗ arithmetic fails"] * any(node.kind == "failed" for node in drawing.nodes)
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (0, 0), "fontsize": 8}
    title = " ".join(notes).strip()
    ax.legend(lines.values(), lines, title=title, frameon=False, ncols=3, title_fontsize=8, **place)


def _looks(kind: str, pruned: bool) -> dict[str, Any]:
    _, colour, width, dashes = STROKES[kind]
    return {
        "color": colour,
        "linewidth": 0.8 * width,
        "linestyle": (0, [dash / width for dash in dashes]) if dashes else "-",
        "alpha": FAINT if pruned else 1,
    }


def _arrows(ax: Axes, arrows: list[Arrow], kind: str, pruned: bool) -> None:
    # One path a layer, or faint lines would darken where they share a track.
    steps = [step for arrow in arrows for step in rounded(arrow.points)]
    vertices = [point for _, points in steps for point in points]
    codes = [_CODES[command] for command, points in steps for _ in points]
    line = PathPatch(Path(vertices, codes), fill=False, **_looks(kind, pruned))
    line.set_label(f"pruned {kind}" if pruned else kind)
    ax.add_artist(line)
    for head in dict.fromkeys(arrowhead(arrow.points) for arrow in arrows):
        ax.add_artist(Polygon(head, facecolor=STROKES[kind].colour, alpha=line.get_alpha()))


def _node(ax: Axes, node: Node) -> None:
    (x, y, width, height), colour = node.box, NODES[node.kind]
    frame = FancyBboxPatch(
        (x, y),
        width,
        height,
        "round,pad=0,rounding_size=6",
        facecolor=to_rgba(colour, 0.09),
        edgecolor=colour,
        linewidth=0.8 if node.kind == "claim" else 1.2,
    )
    ax.add_artist(frame)

    def write(right: float, down: float, text: str, size: float, **looks: Any) -> None:
        label = _Label(x + PADDING + right, y + down, text, size, family="monospace", **looks)
        ax.add_artist(label).set_clip_path(frame)

    write(0, 15, node.name, TEXT_SIZE, weight="bold")
    write(text_width(f"{node.name} "), 15, node.caption, TEXT_SIZE, alpha=0.7)
    weight = "bold" if node.kind in ("answer", "pick") else "normal"
    for number, line in enumerate(node.lines, 1):
        write(0, 17 + LINE * number, line, node.size, weight=weight)
    if node.interval:
        (lower, upper), bar = node.interval, node.bar
        write(0, bar.y + 6, span(lower, upper, 2), TEXT_SIZE)
        for start, end, fill in ((0, 1, to_rgba(GREY, 0.22)), (lower, upper, to_rgba(colour))):
            corner = x + bar.x + (bar.width - 2) * start, y + bar.y
            length = 2 + (bar.width - 2) * (end - start)
            ax.add_artist(Rectangle(corner, length, bar.height, facecolor=fill))
