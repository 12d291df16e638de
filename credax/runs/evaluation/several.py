"""Several runs in one table of methods. Two are also paired on the questions that they share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from credax.plumbing import statistics
from credax.plumbing.printing import counted
from credax.runs.evaluation.evaluating import evaluate
from credax.runs.evaluation.printers import Figure, Row, Table, count, percent, ranged
from credax.runs.evaluation.result import FORMAT_VERSION, Comparison, Estimate, Evaluation, as_json
from credax.runs.evaluation.tables import label, lead_in_words, warnings_about
from credax.runs.result import Run
from credax.runs.store.jsonl import digest

_SHARES, _MEANS = ("right", "accepted", "accepted_wrong"), ("width", "replies")

Column = list[dict[str, Figure]]
"""A run's or a group's figures in each part of the table, by the names of their rows."""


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
        lead = lead_in_words(first, second, (right["difference"], right["low"], right["high"]))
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
    parts: list[list[Row]] = []
    for cells in zip(*columns.values(), strict=True):
        names = dict.fromkeys(name for own in cells for name in own)
        parts.append([[name, *(own.get(name, "") for own in cells)] for name in names])
    return Table("Right %, by run and group", ["method or agent", *columns], *parts)


def _column(graded: Comparison | None, picks: Estimate, agents: Mapping[str, Estimate]) -> Column:
    """What was counted on the gold answers and, unless all questions have one, the estimates."""
    if not (graded and graded.questions):
        graded = Comparison(questions=0, methods={}, agents={})
    estimates = [("credax", picks), *agents.items()] if graded.questions < picks.questions else []
    return [
        {"questions": count(picks.questions), "graded": count(graded.questions)},
        {label(name): percent(method.accuracy) for name, method in graded.methods.items()},
        {name: percent(agent.accuracy) for name, agent in graded.agents.items()},
        {f"{name}, estimated": ranged(e.accuracy, e.low, e.high) for name, e in estimates},
    ]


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
