"""Inner bounds, outer bounds and gradients, scored on queries whose answers are known.

A case is a line {"id", "lcn", "query", "evidence", "consistent", "lower", "upper"}. With "slack":
[below, above], the answers are the best known, and the truth may lie that much further out.
"""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np

import credax
from benchmarks import table
from benchmarks.solver.networks import Query
from credax.solver.outer.proofs import outer_bounds

_OUTWARDS = np.array([-1, 1])
# The recorded answers are only this precise.
_PRECISION = 1e-5
_STEP = 1e-3
# One-sided differences further apart than this mark a kink.
_KINK = 2e-3


def score(paths: Sequence[Path], time_limit: float, blind: bool, gradients: int, seed: int) -> None:
    rows: dict[str, list[tuple]] = {"inner": [], "outer": [], "gradients": []}
    for path in paths:
        with path.open(encoding="utf-8") as lines:
            cases = [json.loads(line) for line in lines if line.strip()]
        problems = [Query(c["lcn"], c["query"], c.get("evidence")).parsed() for c in cases]
        result = credax.bounds_many(problems)
        known = np.flatnonzero([case["consistent"] for case in cases])
        refuted = np.flatnonzero(result.status == "inconsistent")
        proved = f"{len(np.setdiff1d(refuted, known))} of {len(cases) - len(known)}"
        cases, problems = [cases[k] for k in known], [problems[k] for k in known]
        inner = np.stack([result.lower, result.upper], axis=1)[known].astype(float)
        accuracy = _inner(cases, inner, result.status[known] == "converged")
        accuracy.append(table.share(result.proved.sum(), len(known)))
        rows["inner"].append((path.name, *accuracy, proved, np.isin(refuted, known).sum()))
        if time_limit:
            told = np.full_like(inner, np.nan) if blind else inner
            rows["outer"].append((path.name, *_outer(cases, problems, told, time_limit)))
        if gradients:
            chosen = np.random.default_rng(seed).permutation(len(cases))[:gradients]
            checked = _gradients([(cases[k]["id"], problems[k]) for k in chosen], seed)
            rows["gradients"].append((path.name, *checked))
    _print(rows, time_limit)


def _print(rows: dict[str, list[tuple]], time_limit: float) -> None:
    within = ("Bounds", "Within 1e-3", "Within 1e-4")
    headers = {
        "inner": (
            "Inner bounds. One that was not found counts as a miss.",
            *("File", *within, "Over 1e-3 short", "Converged and over 1e-4 outside", "Proved"),
            *("Inconsistency proved", "Falsely inconsistent"),
        ),
        "outer": (
            f"Outer bounds, at {time_limit:g} s a query.",
            *("File", *within, "Exclude the truth", "Median CPU s", "Mean CPU s"),
        ),
        "gradients": (
            f"Slopes in a random unit direction, against central differences of step {_STEP:g}.",
            *("File", "Bounds", "At a kink or an edge", "Of the rest, within 1e-3", "Not finite"),
        ),
    }
    for name, found in rows.items():
        if found:
            table.header(*headers[name])
        for cells in found:
            table.row(*cells)


def _errors(cases: list[dict], bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each bound falls short of the best known value, and how far it passes the truth."""
    beyond = (bounds - [[case["lower"], case["upper"]] for case in cases]) * _OUTWARDS
    return -beyond, beyond - [case.get("slack") or (0, 0) for case in cases]


def _within(kind: str, cases: list[dict], error: np.ndarray) -> list[object]:
    for case, pair in zip(cases, error, strict=True):
        if not (pair <= 1e-4).all():
            print(f"{case['id']}: {kind} bounds are off by {pair.clip(0).round(5).tolist()}")
    return [error.size, *(table.share((error <= d).sum(), error.size) for d in (1e-3, 1e-4))]


def _inner(cases: list[dict], bounds: np.ndarray, converged: np.ndarray) -> list[object]:
    short, outside = _errors(cases, bounds)
    within = _within("inner", cases, np.maximum(short, outside))
    return [*within, (~(short <= 1e-3)).sum(), (outside[converged] > 1e-4).sum()]


def _outer(cases: list[dict], problems: list, inner: np.ndarray, seconds: float) -> list[object]:
    bounds, spent = [], []
    for problem, reached in zip(problems, inner, strict=True):
        start = time.process_time()
        bounds.append(outer_bounds(*problem, tuple(reached), seconds))
        spent.append(time.process_time() - start)
    short, _ = _errors(cases, np.array(bounds))
    # Where the truth is uncertain, only the distance to a value known to be attained counts.
    gap = np.fmin(np.abs(short), np.abs(bounds - inner))
    excluded = (short > _PRECISION).sum()
    return [*_within("outer", cases, gap), excluded, np.median(spent), np.mean(spent)]


def _gradients(problems: list[tuple[str, Any]], seed: int) -> list[object]:
    rng, slopes, moved = np.random.default_rng(seed), [], []
    for _, (network, query, given) in problems:
        ends = np.stack([network.lower, network.upper])
        direction = _direction(rng, ends)
        function = credax.compile(network, query, given)

        def both(lower: Any, upper: Any, function: Any = function) -> Any:
            bounds = function(lower, upper)
            return jax.numpy.stack([bounds.lower, bounds.upper])

        jacobian = np.stack(jax.jacrev(both, argnums=(0, 1))(*ends), axis=1)
        slopes.append((jacobian * direction).sum((1, 2)))
        moved.append([both(*(ends + step * direction)) for step in (-_STEP, 0, _STEP)])
    behind, ahead = np.diff(np.array(moved, float), axis=1).swapaxes(0, 1) / _STEP
    smooth = np.abs(ahead - behind) <= _KINK
    error = np.abs(np.array(slopes) - (ahead + behind) / 2)
    for (name, _), pair in zip(problems, np.where(smooth, error, 0), strict=True):
        if not (pair <= 1e-3).all():
            print(f"{name}: slopes are off by {pair.round(5).tolist()}")
    matched = table.share((error[smooth] <= 1e-3).sum(), smooth.sum())
    return [error.size, (~smooth).sum(), matched, (~np.isfinite(slopes)).sum()]


def _direction(rng: np.random.Generator, ends: np.ndarray) -> np.ndarray:
    """A unit vector along which a step either way leaves every interval valid."""
    direction = rng.normal(size=ends.shape) * ((ends > _STEP) & (ends < 1 - _STEP))
    narrow = ends[1] - ends[0] < 2 * _STEP
    direction[:, narrow] = direction[0, narrow] * (direction[1, narrow] != 0)
    return direction / max(np.linalg.norm(direction), 1e-12)
