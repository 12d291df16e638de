"""Records as HTML for a notebook. Each is bounded in size, and says what it leaves out."""

from collections.abc import Callable
from itertools import islice
from typing import Any

import jax
import numpy as np

from credax.claims.graph import ClaimGraph
from credax.lcn import Network
from credax.runs.evaluation import Evaluation
from credax.runs.result import Run
from credax.selection import Calibration, Decision
from credax.selection.explanation import Explanation
from credax.solver import Bounds, Solutions, Status
from credax.views.markup import render, static

_ROWS, _RUN_ROWS = 30, 10


def to_html(record: object) -> str | None:
    """A fragment that needs no script or outside file; None for what has no such display."""
    body = next((show(record) for kind, show in _DISPLAYS if isinstance(record, kind)), None)
    if body is None:
        return None
    # The two classes keep a notebook from typesetting what lies between a model's dollar signs.
    opening = '<div class="credax tex2jax_ignore mathjax_ignore">'
    return f"{opening}<style>{static('display.css')}</style>{body}</div>"


def _plain(macro: str) -> Callable[[Any], str]:
    return lambda record: render("records.html", macro, record, _ROWS)


def _holds(values: Any, kinds: str) -> bool:
    """Whether these are numbers, which they are not in a traced or mapped-over pytree."""
    return not isinstance(values, jax.core.Tracer) and np.asarray(values).dtype.kind in kinds


def _bounds(bounds: Bounds) -> str | None:
    ends = _holds(bounds.lower, "fiu") and _holds(bounds.upper, "fiu")
    if not (ends and _holds(bounds.code, "iu")):
        return None
    lower, upper, codes = np.broadcast_arrays(bounds.lower, bounds.upper, bounds.code)
    solutions = bounds if isinstance(bounds, Solutions) else [bounds] * (not lower.ndim)
    rows = [
        (
            ", ".join(map(str, np.unravel_index(row, lower.shape))) if lower.ndim else "",
            float(lower.flat[row]),
            float(upper.flat[row]),
            Status.decode(codes.flat[row]),
            solutions[row] if len(solutions) == lower.size else None,
        )
        for row in range(min(lower.size, _ROWS))
    ]
    counts = {Status.decode(c): n for c, n in zip(*np.unique_counts(codes), strict=True)}
    return render("records.html", "bounds", rows, lower.size, counts, _ROWS)


def _calibration(calibration: Calibration) -> str | None:
    if not all(_holds(leaf, "fiu") and not np.ndim(leaf) for leaf in jax.tree.leaves(calibration)):
        return None
    weights = {trust.agent: trust.weight for trust in calibration.explain_trust()}
    return render("records.html", "calibration", jax.tree.map(float, calibration), weights, _ROWS)


def _run(run: Run) -> str:
    first = list(islice(zip(run.questions, run.decisions, strict=True), _RUN_ROWS))
    return render("records.html", "run", run, first)


_DISPLAYS: tuple[tuple[type, Callable[[Any], str | None]], ...] = (
    (Network, _plain("network")),
    (Bounds, _bounds),
    (ClaimGraph, _plain("claim_graph")),
    (Decision, _plain("decision")),
    (Explanation, _plain("explanation")),
    (Calibration, _calibration),
    (Run, _run),
    (Evaluation, _plain("evaluation")),
)
