"""A run as one HTML file: its figures, and a queue in which to review and label its questions.

The queue's index is plain JSON. Each question's page is compressed on its own and unpacked when
it is opened, so that a browser parses little to start with.
"""

import base64
import gzip
import hashlib
import heapq
import io
import json
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from matplotlib import style
from matplotlib.figure import Figure

from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question
from credax.lm.images import image_bytes
from credax.plumbing.files import Output
from credax.plumbing.images import data_url
from credax.plumbing.progress import Progress
from credax.runs.chain import only
from credax.runs.evaluation import evaluate
from credax.runs.evaluation.tables import evaluation_tables, findings
from credax.runs.result import Run, as_run
from credax.runs.store.jsonl import digest
from credax.selection.calibration.parameters import Review
from credax.selection.explanation import Explanation
from credax.views.formulas import on_a_line
from credax.views.markup import render, static, svg_url
from credax.views.palette import GREY
from credax.views.plots import plot_beta, plot_bounds, plot_fit, plot_risk
from credax.views.text import preamble, shorten

MAX_QUESTIONS = 5_000
_REPORT = Output("a report", "<!doctype html>.*<title>[^<]* · credax</title>".encode())
_SEARCHED = 20_000  # characters of each reply, as many as its page shows
_PREVIEW = 200  # characters of a question in the queue
_PREAMBLE = 40  # characters, from which an opening that all questions share is left out there
_SCRIPTS = ("common.js", "reading_labels.js", "labels.js", "queue.js", "zoom.js", "page.js")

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

    The figures cover the whole run. The queue holds at most `limit` questions, 5,000 unless
    given: those that go to review and then the others, the least confident first.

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
        warnings.warn(
            f"the report holds the {MAX_QUESTIONS:,} least sure of {wanted:,} questions, so that "
            "it opens quickly; --limit changes that",
            CredaxWarning,
            stacklevel=3,
        )
    count = min(wanted, limit or MAX_QUESTIONS)
    least_sure = heapq.nsmallest(count, run, key=lambda d: (not d.review, d.confidence))
    return {decision.id for decision in least_sure}


def _page(run: Run, held: set[str], bar: Progress) -> Iterator[str]:
    evaluation = evaluate(run) if run.summary.labelled else None
    plots = {}
    if evaluation:
        if evaluation.intervals.thirds:
            plots["Did the bounds hold?"] = _image(plot_bounds, evaluation)
        plots["Risk against coverage"] = _image(plot_risk, evaluation)
        plots["The picks at other values of β"] = _image(plot_beta, evaluation)
    if run.calibration.fitted_on.history:
        plots["The calibration's fit"] = _image(plot_fit, run.calibration)
    script = static(*_SCRIPTS)
    yield render(
        "report.html",
        "opening",
        run=run,
        held=len(held),
        evaluation=evaluation,
        findings=list(findings(evaluation)) if evaluation else [],
        tables=evaluation_tables(evaluation) if evaluation else [],
        plots=plots,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )

    review = run.options.applied_to(run.calibration).review
    questions = (question for question in run.questions if question.id in held)
    opening = preamble([q.question for q in run.questions if q.id in held], _PREAMBLE)
    for question, explanation in zip(questions, run.explanations(held), strict=True):
        # With every "<" escaped, no text can end the element that holds it.
        entry = json.dumps(_entry(question, explanation, review, opening)).replace("<", "\\u003c")
        yield f'<script type="application/json" class="entry">{entry}</script>\n'
        bar.advance()
    yield render("report.html", "closing", script)


def _entry(
    question: Question, explanation: Explanation, review: Review, opening: str
) -> dict[str, Any]:
    """What the page holds of a question. The queue shows its text from after `opening`."""
    decision, readings = explanation.decision, explanation.graph.readings
    images = [_embedded(image) for image in question.images]
    heard = only(question, decision.heard or None).candidates
    page = render(
        "report.html", "question", question, explanation, heard, review, images, _SEARCHED
    )
    record = replace(question, gold=None, aliases=(), images=()).to_json()
    answers = [entry.answer for entry in decision.answers]
    packed = json.dumps({"page": page, "record": record, "answers": answers}).encode()
    readable = str if question.kind == "literal" else on_a_line
    start = question.question.removeprefix(opening)[: 5 * _PREVIEW]  # LaTeX shrinks when read
    replies = [
        f"{reply.agent} {shorten(reply.text, _SEARCHED)}"
        for reply in readings or question.candidates
    ]
    return {
        "id": question.id,
        "key": digest([question.id, question.question, question.choices]),
        "question": shorten(question.question, _SEARCHED),
        "preview": shorten(readable(start), _PREVIEW),
        "answer": decision.answer,
        "pick": None if decision.answer is None else shorten(readable(decision.answer), _PREVIEW),
        "right": None if question.gold is None else question.is_right(decision.answer),
        "confidence": decision.confidence,
        "review": decision.review,
        "reasons": [code.replace("_", " ") for code in decision.codes],
        "group": question.group,
        "text": " ".join([*(question.choices or ()), *decision.reasons, *replies]),
        "packed": _base64(gzip.compress(packed, 6, mtime=0)),
    }


def _embedded(image: str) -> tuple[str | None, str]:
    """An image as a data URL, or else the reason why the page lacks it."""
    if image.startswith("data:image/"):
        return image, ""
    if image.startswith(("http://", "https://")):
        return None, f"the page is offline, and omits {image}"
    try:
        data = image_bytes(image)
    except CredaxError as error:
        return None, str(error)
    return data_url(data), ""


def _image(plot: Callable[..., object], record: object) -> str:
    """A plot in grey ink on no background, which suits light and dark pages alike."""
    buffer = io.StringIO()
    with style.context(_PLOT_STYLE, after_reset=True):
        figure = Figure((5.2, 3.5), layout="constrained")
        plot(record, figure.add_subplot())
        figure.savefig(buffer, format="svg", transparent=True, metadata={"Date": None})
    return svg_url(buffer.getvalue())


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
