"""A run as one HTML file: its figures, and a queue in which to review and label its questions."""

import base64
import hashlib
import heapq
import io
import json
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from credax.errors import CredaxError, notify
from credax.plumbing.files import Output
from credax.plumbing.progress import Progress
from credax.runs.evaluation import Evaluation, evaluate
from credax.runs.result import Run, as_run
from credax.selection import Decision
from credax.views.entries import ENOUGH, Entries, Entry, next_to_check
from credax.views.markup import render, static, svg_url
from credax.views.palette import GREY
from credax.views.plots import plot_beta, plot_bounds, plot_fit, plot_risk

MAX_QUESTIONS = 5_000
_REPORT = Output("a report", "<!doctype html>.*<title>[^<]* · credax</title>".encode())
_SCRIPTS = ("common.js", "labels.js", "label_bar.js", "queue.js", "zoom.js", "page.js")

_PLOT_STYLE: dict[str, Any] = {
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor"), GREY),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
    "font.size": 11,
    "svg.hashsalt": "credax",
}


def write_report(
    run: Run | str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    review_only: bool = False,
    limit: int | None = None,
    progress: bool = True,
    force: bool = False,
) -> Path:
    """Write the report of a run or its folder, by default to `report.html` in that folder.

    The figures cover the whole run. The page holds at most `limit` questions: those that wait for
    review and then the others, the least confident first. With no limit it holds 5,000, among
    them the next of the run's random order.

    Args:
        run: What `credax.run` returned, or the path of a run folder.
        out: The file to write, which must end in `.html`.
        review_only: Hold only the questions that go to review.
        limit: The most questions to hold.
        progress: Show a progress bar on standard error.
        force: Replace `out` even if it is not a report.

    Returns:
        The path of the page.
    """
    run = as_run(run, "a report")
    path = run.path / "report.html" if out is None else Path(out).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise CredaxError(f"cannot write the report to {path}: name a file that ends in .html")
    held = _held(run, review_only, limit)
    with Progress("Reporting", len(held), progress) as bar:
        _REPORT.write(path, (part.encode() for part in _page(run, held, bar)), force)
    return path


def _held(run: Run, review_only: bool, limit: int | None) -> set[str]:
    if limit is not None and limit < 1:
        raise CredaxError(f"the limit must be at least 1, not {limit}")
    wanted = run.summary.review if review_only else len(run)
    if limit is None and wanted > MAX_QUESTIONS:
        notify(
            f"the report holds {MAX_QUESTIONS:,} of {wanted:,} questions, so that it opens "
            "quickly; --limit changes that"
        )
    check = set() if review_only or limit else set(next_to_check(run))

    def urgency(decision: Decision) -> tuple[bool, bool, float]:
        waits = run.final(decision.id).source == "review"
        return decision.id not in check, not waits, decision.confidence

    most_urgent = heapq.nsmallest(min(wanted, limit or MAX_QUESTIONS), run, key=urgency)
    return {decision.id for decision in most_urgent}


def _page(run: Run, held: set[str], bar: Progress) -> Iterator[str]:
    evaluation = evaluate(run) if len(run) else None
    checked = evaluation.estimates.checked if evaluation else 0
    entries, script = Entries(run, held), static(*_SCRIPTS)
    yield render(
        "report.html",
        "opening",
        run=run,
        held=len(held),
        can_check=bool(entries.turns),
        checked=checked,
        enough=ENOUGH,
        review=entries.review,
        evaluation=evaluation,
        plots=_plots(run, evaluation),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    for entry in entries:
        yield _json_element('class="entry"', entry)
        bar.advance()
    yield _json_element('id="run"', entries.shared(checked))
    yield render("report.html", "closing", script)


def _json_element(attribute: str, data: Entry) -> str:
    """With every "<" escaped, no text can end the element that holds it."""
    text = json.dumps(data).replace("<", "\\u003c")
    return f'<script type="application/json" {attribute}>{text}</script>\n'


def _plots(run: Run, evaluation: Evaluation | None) -> dict[str, str]:
    plots = {}
    if evaluation and evaluation.questions:
        if evaluation.intervals.thirds:
            plots["Did the bounds hold?"] = _image(plot_bounds, evaluation)
        plots["Risk against coverage"] = _image(plot_risk, evaluation)
        plots["The picks at other values of β"] = _image(plot_beta, evaluation)
    if run.calibration.fitted_on.history:
        plots["The calibration's fit"] = _image(plot_fit, run.calibration)
    return plots


def _image(plot: Callable[..., object], record: object) -> str:
    """A plot in grey ink on no background, which suits light and dark pages alike."""
    buffer = io.StringIO()
    with style.context(_PLOT_STYLE, after_reset=True):
        figure = Figure((5.2, 3.5), layout="constrained")
        plot(record, figure.add_subplot())
        figure.savefig(buffer, format="svg", transparent=True, metadata={"Date": None})
    return svg_url(buffer.getvalue())
