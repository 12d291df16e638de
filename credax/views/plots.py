"""Plots of decisions, graphs, evaluations and fits. Each returns `ax`, or a new figure's axes."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyBboxPatch, Rectangle
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator, PercentFormatter

from credax.claims.graph import ClaimGraph
from credax.errors import CredaxError
from credax.plumbing.printing import counted, span
from credax.runs.evaluation import Evaluation
from credax.runs.evaluation.tables import THIRDS, label
from credax.selection import Calibration, Decision
from credax.selection.explanation import Explanation
from credax.views.formulas import on_a_line
from credax.views.graph.drawing import MAX_CLAIMS, Label, Node, draw
from credax.views.graph.routing import Arrow
from credax.views.palette import BLUE, FAINT, GREEN, GREY, NODES, ORANGE, PURPLE, STROKES
from credax.views.question import ranked_answers, reason_in_brief, told_apart

Record = TypeVar("Record")

# Without these, matplotlib reads what lies between a model's dollar signs as mathematics.
_AS_TEXT: Mapping[str, Any] = {"parse_math": False, "usetex": False}

_MAX_ANSWERS, _NAME_LENGTH = 20, 24
_PIXELS_PER_INCH, _KEY_INCHES, _NARROWEST = 84, 0.6, 330
_SIGNALS = {
    "confidence": (BLUE, "-"),
    "midpoint": (GREEN, ":"),
    "width": (PURPLE, "-."),
    "vote_share": (ORANGE, "--"),
}


def _new_axes(width: float, height: float) -> Axes:
    """A figure of so many inches. Only here is pyplot loaded, so a report needs no back end."""
    from matplotlib import pyplot

    ax: Axes = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    return ax


def plot_answers(subject: Decision | Explanation, ax: Axes | None = None) -> Axes:
    """Each answer's bounds, the pick first and marked at its confidence."""
    if isinstance(subject, Explanation):
        subject = subject.decision
    decision = _expect(subject, Decision, "run[id]")
    ranked = ranked_answers(decision)
    answers = ranked[:_MAX_ANSWERS]
    ax = ax or _new_axes(5.6, 1.3 + 0.42 * max(1, len(answers)))
    for row, (text, lower, upper, _) in enumerate(answers):
        if lower is not None and upper is not None:
            colour = GREEN if text == decision.answer else GREY
            # The edge keeps an interval of no width in sight.
            ax.barh(row, upper - lower, 0.36, lower, color=colour, edgecolor=colour, linewidth=1.5)
        middle = ((lower or 0) + (upper or 0)) / 2
        ax.annotate(
            span(lower, upper, 2),
            (min(max(middle, 0.14), 0.86), row - 0.2),
            xytext=(0, 2),
            textcoords="offset points",
            ha="center",
            va="bottom",
            size="small",
        )
    if decision.answer is not None:
        ax.plot(decision.confidence, 0, "D", color="white", markeredgecolor="black", markersize=5)
    names = told_apart([on_a_line(each.answer) for each in answers], _NAME_LENGTH)
    ax.set_yticks(range(len(answers)), names, **_AS_TEXT)
    hidden = len(ranked) - len(answers)
    more = f" ({counted(hidden, 'more answer')} not drawn)" if hidden else ""
    ax.set(xlim=(0, 1), ylim=(max(1, len(answers)) - 0.5, -0.8))
    ax.set_xlabel(f"probability of being right{more}")
    ax.set_title(_verdict(decision, names), loc="left", size="medium", **_AS_TEXT)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return _tidy(ax, "x")


def plot_bounds(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Whether the bounds held: each third of the picks, with its mean bounds and its accuracy."""
    thirds = _expect(evaluation, Evaluation, "credax.evaluate(run)").intervals.thirds
    if not thirds:
        raise CredaxError("to plot whether the bounds held takes at least three labelled picks")
    ax = ax or _new_axes(5.6, 3.5)
    places = range(len(thirds))
    ax.bar(
        places,
        height=[third.upper - third.lower for third in thirds],
        bottom=[third.lower for third in thirds],
        width=0.5,
        color=to_rgba(BLUE, 0.3),
        edgecolor=BLUE,
        label="mean bounds",
    )
    for holds, marker, colour, words in (
        (True, "o", GREEN, "held"),
        (False, "X", ORANGE, "missed"),
    ):
        if chosen := [place for place in places if thirds[place].holds == holds]:
            ax.errorbar(
                chosen,
                [thirds[place].accuracy for place in chosen],
                yerr=[2 * thirds[place].error for place in chosen],
                fmt=marker,
                color=colour,
                capsize=4,
                label=f"accuracy ± 2 s.e., {words}",
            )
    names = [
        f"{name}\n{counted(t.questions, 'pick')}" for name, t in zip(THIRDS, thirds, strict=True)
    ]
    ax.set_xticks(places, names)
    ax.set(ylabel="picks that are right", ylim=(0, 1.03))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.legend(frameon=False, fontsize="small")
    return _tidy(ax)


def plot_risk(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """The share of wrong picks among the surest ones, by each way to rank them."""
    _expect(evaluation, Evaluation, "credax.evaluate(run)")
    ax = ax or _new_axes(5.6, 3.5)
    for name, ranking in evaluation.ranking.items():
        colour, style = _SIGNALS[name]
        ax.plot(ranking.coverage, ranking.risk, style, color=colour, label=label(name))
    if (review := evaluation.review).accepted:
        accepted = review.accepted / evaluation.questions, 1 - review.accepted_accuracy
        ax.plot(*accepted, "o", color=BLUE, clip_on=False, label="accepted in this run")
    ax.set(xlabel="coverage: questions answered", ylabel="risk: answers wrong", xlim=(0, 1))
    ax.set_ylim(0, max(0.01, min(1.02, ax.get_ylim()[1])))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.locator_params(axis="y", nbins=6)
    ax.legend(frameon=False, fontsize="small")
    return _tidy(ax)


def plot_beta(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Accuracy and flagging when the picks are made again from the stored bounds at each β."""
    _expect(evaluation, Evaluation, "credax.evaluate(run)")
    ax = ax or _new_axes(5.6, 3.5)
    betas = [point.beta for point in evaluation.sweep]
    for field, name, colour, style in (
        ("accuracy_at_80", "accuracy of the surest 80%", GREEN, "s--"),
        ("accuracy", "accuracy", BLUE, "o-"),
        ("auroc", "AUROC", PURPLE, "^:"),
    ):
        values = [getattr(point, field) for point in evaluation.sweep]
        ax.plot(betas, values, style, color=colour, markersize=4, label=name)
    ax.axvline(evaluation.beta, color=GREY, linewidth=1, label="this run")
    ax.set_xlabel("β: widths taken off the midpoint")
    # Lines that span the axes leave a legend no room inside.
    ax.legend(frameon=False, fontsize="small", ncols=2, loc="lower left", bbox_to_anchor=(0, 1))
    return _tidy(ax)


def plot_fit(calibration: Calibration, ax: Axes | None = None) -> Axes:
    """The loss after each step of the fit that made `calibration`."""
    history = _expect(calibration, Calibration, "credax.fit(...)").fitted_on.history
    if not history:
        raise CredaxError(
            "this calibration was not fitted on labels, so it has no progress to plot"
        )
    ax = ax or _new_axes(5.6, 3.2)
    steps, (fitted, expected) = range(1, len(history) + 1), zip(*history, strict=True)
    ax.plot(steps, fitted, "o-", color=BLUE, markersize=4, label="on the labels")
    ax.plot(steps, expected, "s--", color=ORANGE, markersize=4, label="expected on new questions")
    ax.set(xlabel="step", ylabel="loss")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.legend(frameon=False, fontsize="small")
    return _tidy(ax)


def _expect(record: Any, kind: type[Record], source: str) -> Record:
    if not isinstance(record, kind):
        raise CredaxError(f"this plot takes the result of {source}, not a {type(record).__name__}")
    return record


def _verdict(decision: Decision, names: list[str]) -> str:
    codes = map(reason_in_brief, decision.codes)
    verdict = f"Review: {', '.join(codes)}" if decision.review else "Accept"
    if decision.answer is None:
        return verdict
    return f"{verdict}\n{names[0]} has confidence {decision.confidence:.2f} (◇)"


def _tidy(ax: Axes, grid: Any = "y") -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=GREY, alpha=0.2)
    ax.set_axisbelow(True)
    return ax


class _Label(Text):
    """Text whose size is in the drawing's units, so that it fits its box on axes of any size."""

    def __init__(self, left: float, top: float, label: Label) -> None:
        super().__init__(left + label.x, top + label.y, label.text, family="monospace", **_AS_TEXT)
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
    ax = ax or _new_axes(width / _PIXELS_PER_INCH, drawing.height / _PIXELS_PER_INCH + _KEY_INCHES)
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
    for text in node.labels:
        ax.add_artist(_Label(x, y, text)).set_clip_path(frame)
    for bar, fill in zip(node.bars, [(GREY, 0.22), colour], strict=False):
        ax.add_artist(Rectangle((x + bar.x, y + bar.y), bar.width, bar.height, facecolor=fill))
