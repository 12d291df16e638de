"""Several runs in one table of methods. Two are also paired on the questions that they share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from credax.plumbing import statistics
from credax.plumbing.printing import counted
from credax.runs.evaluation import cells
from credax.runs.evaluation.evaluating import evaluate
from credax.runs.evaluation.printers import Figure, Table
from credax.runs.evaluation.result import FORMAT_VERSION, Comparison, Estimate, Evaluation, as_json
from credax.runs.evaluation.tables import label, warnings_about
from credax.runs.result import Run
from credax.runs.store.jsonl import digest

_SHARES, _MEANS = ("right", "accepted", "accepted_wrong"), ("width", "replies")

Column = dict[tuple[int, str], Figure]
"""A run's or a group's figures, by the part of the table that they stand in and their row."""


def compare(runs: Mapping[str, Run]) -> tuple[dict[str, Any], list[Table]]:
    """The figures of some runs, by name, as JSON and as tables."""
    evaluations = {name: evaluate(run) for name, run in runs.items()}
    figures = {name: evaluation.to_json() for name, evaluation in evaluations.items()}
    facts = [
        (topic, f"{name}: {sentence}")
        for name, evaluation in evaluations.items()
        for topic, sentence in warnings_about(evaluation)
    ]
    paired = _paired(*runs.values()) if len(runs) == 2 else {}
    if paired:
        (first, second), right = runs, paired["figures"]["right"]
        lead = cells.lead_in_words(first, second, right["difference"], right["low"], right["high"])
        facts.append(("Paired", f"On {counted(paired['questions'], 'shared question')}, {lead}"))
    tables = [_methods(evaluations), Table("In short", (), facts)]
    as_data = as_json({"version": FORMAT_VERSION, "runs": figures, **paired})
    return as_data, [table for table in tables if table.rows]


def _methods(evaluations: Mapping[str, Evaluation]) -> Table:
    """A row for each method and agent, and a column for each run and each of its groups."""
    columns: dict[str, Column] = {}
    for name, evaluation in evaluations.items():
        estimates = evaluation.estimates
        columns[name] = _column(evaluation.overall, estimates.picks, estimates.agents)
        for group, estimate in estimates.groups.items() if len(estimates.groups) > 1 else ():
            columns[f"{name}: {group}"] = _column(evaluation.groups.get(group), estimate, {})
    keys = dict.fromkeys(key for column in columns.values() for key in column)
    ordered = sorted(keys, key=lambda key: key[0])
    return Table(
        title="Right %, by run and group",
        header=["method or agent", *columns],
        rows=[[key[1], *(column.get(key, "") for column in columns.values())] for key in ordered],
        breaks=[at for at in range(1, len(ordered)) if ordered[at][0] != ordered[at - 1][0]],
    )


def _column(graded: Comparison | None, picks: Estimate, agents: Mapping[str, Estimate]) -> Column:
    """What was counted on the gold answers and, unless all questions have one, the estimates."""
    count = graded.questions if graded else 0
    column = {(0, "questions"): cells.count(picks.questions), (0, "graded"): cells.count(count)}
    if graded and count:
        column |= {(1, label(m)): cells.percent(a.accuracy) for m, a in graded.methods.items()}
        column |= {(2, name): cells.percent(a.accuracy) for name, a in graded.agents.items()}
    if count < picks.questions:
        for name, each in [("credax", picks), *agents.items()]:
            column[3, f"{name}, estimated"] = cells.ranged(each.accuracy, each.low, each.high)
    return column


def _paired(first: Run, second: Run) -> dict[str, Any]:
    """Differences on the graded questions that have the same id and text in both, if any do."""
    ours, theirs = _outcomes(first), _outcomes(second)
    pairs = [(outcome, theirs[key]) for key, outcome in ours.items() if key in theirs]
    groups = defaultdict(list)
    for pair in pairs:
        groups[pair[0]["group"]].append(pair)
    if not pairs:
        return {}
    return {
        "questions": len(pairs),
        "figures": {name: _difference(pairs, name) for name in (*_SHARES, *_MEANS)},
        "groups": {name: _difference(own, "right") for name, own in groups.items() if name},
    }


def _outcomes(run: Run) -> dict[str, dict[str, Any]]:
    outcomes = {}
    for question, decision in zip(run.questions, run.decisions, strict=True):
        if run.sample.grades(question.id):
            right = question.is_right(decision.answer)
            outcomes[digest([question.id, question.question])] = {
                "group": question.group,
                "right": right,
                "accepted": not decision.review,
                "accepted_wrong": not decision.review and not right,
                "width": np.nan if decision.answer is None else decision.upper - decision.lower,
                "replies": decision.used,
            }
    return outcomes


def _difference(pairs: Sequence[Sequence[Mapping[str, Any]]], name: str) -> dict[str, float]:
    values = np.array([[outcome[name] for outcome in pair] for pair in pairs], float)
    first, second = values[~np.isnan(values).any(axis=1)].T
    paired = statistics.paired_interval if name in _MEANS else statistics.paired_accuracy_interval
    difference, low, high = paired(first, second)
    return {
        "first": statistics.mean_with_error(first).mean,
        "second": statistics.mean_with_error(second).mean,
        "difference": difference,
        "low": low,
        "high": high,
    }
