"""Plots of decisions, evaluations and fits. Each draws on `ax` or a new figure, and returns it."""

from collections.abc import Mapping
from typing import Any, TypeVar

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.ticker import MaxNLocator, PercentFormatter

from credax.errors import CredaxError
from credax.plumbing.printing import counted, span
from credax.runs.evaluation import Evaluation
from credax.runs.evaluation.tables import THIRDS, label
from credax.selection import Calibration, Decision
from credax.selection.explanation import Explanation
from credax.views.formulas import on_a_line
from credax.views.palette import BLUE, GREEN, GREY, ORANGE, PURPLE
from credax.views.question import ranked_answers
from credax.views.text import reason_in_brief, told_apart

Record = TypeVar("Record")

# Without these, matplotlib reads what lies between a model's dollar signs as mathematics.
AS_TEXT: Mapping[str, Any] = {"parse_math": False, "usetex": False}

_MAX_ANSWERS, _NAME_LENGTH = 20, 24
_SIGNALS = {
    "confidence": (BLUE, "-"),
    "midpoint": (GREEN, ":"),
    "width": (PURPLE, "-."),
    "vote_share": (ORANGE, "--"),
}


def new_axes(width: float, height: float) -> Axes:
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
    ax = ax or new_axes(5.6, 1.3 + 0.42 * max(1, len(answers)))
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
    ax.set_yticks(range(len(answers)), names, **AS_TEXT)
    hidden = len(ranked) - len(answers)
    more = f" ({counted(hidden, 'more answer')} not drawn)" if hidden else ""
    ax.set(xlim=(0, 1), ylim=(max(1, len(answers)) - 0.5, -0.8))
    ax.set_xlabel(f"probability of being right{more}")
    ax.set_title(_verdict(decision, names), loc="left", size="medium", **AS_TEXT)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    return _tidy(ax, "x")


def plot_bounds(evaluation: Evaluation, ax: Axes | None = None) -> Axes:
    """Whether the bounds held: each third of the picks, with its mean bounds and its accuracy."""
    thirds = _expect(evaluation, Evaluation, "credax.evaluate(run)").intervals.thirds
    if not thirds:
        raise CredaxError("to plot whether the bounds held takes at least three labelled picks")
    ax = ax or new_axes(5.6, 3.5)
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
    ax = ax or new_axes(5.6, 3.5)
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
    ax = ax or new_axes(5.6, 3.5)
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
    ax = ax or new_axes(5.6, 3.2)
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
