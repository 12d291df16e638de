"""Records as HTML for a notebook. Each is bounded in size, and says what it leaves out."""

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
_MACROS = {
    Network: "network",
    ClaimGraph: "claim_graph",
    Decision: "decision",
    Explanation: "explanation",
    Evaluation: "evaluation",
}


def to_html(record: object) -> str | None:
    """A fragment that needs no script or outside file; None for what has no such display."""
    body = _body(record)
    # The two classes keep a notebook from typesetting what lies between a model's dollar signs.
    opening = '<div class="credax tex2jax_ignore mathjax_ignore">'
    return body and f"{opening}<style>{static('display.css')}</style>{body}</div>"


def _body(record: object) -> str | None:
    if isinstance(record, Bounds):
        return _bounds(record)
    if isinstance(record, Calibration):
        return _calibration(record)
    if isinstance(record, Run):
        first = list(islice(zip(record.questions, record.decisions, strict=True), _RUN_ROWS))
        return render("records.html", "run", record, first)
    for kind, macro in _MACROS.items():
        if isinstance(record, kind):
            return render("records.html", macro, record, _ROWS)
    return None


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
