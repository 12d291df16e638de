"""Two runs on the questions that they share, with paired intervals for their differences."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from credax.errors import CredaxError, CredaxWarning
from credax.plumbing import statistics
from credax.plumbing.printing import counted
from credax.runs.evaluation import cells
from credax.runs.evaluation.printers import Row, Table
from credax.runs.evaluation.result import FORMAT_VERSION, as_json
from credax.runs.result import Run, as_run
from credax.runs.store.jsonl import digest

_SHARES = {"right": "right %", "accepted": "accepted %", "accepted_wrong": "accepted but wrong %"}
_MEANS = {"width": ("mean width", 3), "replies": ("replies a question", 2)}


@dataclass(frozen=True)
class Pair:
    """One figure in both runs. `difference` is the first's less the second's, with its interval."""

    first: float
    second: float
    difference: float
    low: float
    high: float


@dataclass(frozen=True)
class SideBySide:
    """`only_first` and `only_second` count the questions that one run alone gets right.

    `groups` has each group's accuracies. `seen` counts the questions that each run's calibration
    was fitted on.
    """

    first: str
    second: str
    questions: int
    figures: Mapping[str, Pair]
    groups: Mapping[str, Pair]
    only_first: int
    only_second: int
    seen: tuple[int, int]

    def to_json(self) -> dict[str, Any]:
        return dict(as_json({"version": FORMAT_VERSION, **asdict(self)}))


class _Outcome(NamedTuple):
    group: str | None
    right: bool
    accepted: bool
    accepted_wrong: bool
    width: float
    replies: int
    seen: bool


def side_by_side(first: Run | str | PathLike[str], second: Run | str | PathLike[str]) -> SideBySide:
    """Compare two runs on the labelled questions that have the same id and text in both."""
    runs = as_run(first, "a comparison"), as_run(second, "a comparison")
    ours, theirs = map(_outcomes, runs)
    pairs = [(outcome, theirs[key]) for key, outcome in ours.items() if key in theirs]
    if not pairs:
        raise CredaxError(
            f"{runs[0].path} and {runs[1].path} share no question that has the same id and text "
            "in both, and a gold answer in both"
        )
    if len(pairs) < max(map(len, runs)):
        warnings.warn(
            f"the runs have {len(runs[0]):,} and {len(runs[1]):,} questions; only the "
            f"{len(pairs):,} that they share, with gold in both, are compared",
            CredaxWarning,
            stacklevel=2,
        )

    by_share, by_mean = statistics.paired_accuracy_interval, statistics.paired_interval
    figures = {name: _pair(pairs, name, by_share) for name in _SHARES}
    figures |= {name: _pair(pairs, name, by_mean) for name in _MEANS}
    groups: dict[str, list[tuple[_Outcome, _Outcome]]] = {}
    for pair in pairs:
        if pair[0].group:
            groups.setdefault(pair[0].group, []).append(pair)
    return SideBySide(
        first=str(runs[0].path),
        second=str(runs[1].path),
        questions=len(pairs),
        figures=figures,
        groups={name: _pair(groups[name], "right", by_share) for name in sorted(groups)},
        only_first=sum(one.right and not other.right for one, other in pairs),
        only_second=sum(other.right and not one.right for one, other in pairs),
        seen=(sum(one.seen for one, _ in pairs), sum(other.seen for _, other in pairs)),
    )


def side_by_side_tables(found: SideBySide) -> list[Table]:
    """The figures, the groups' accuracies if there are several, and the facts."""
    columns = ["first", "second", "difference", "95% interval"]
    rows = [_share_row(words, found.figures[name]) for name, words in _SHARES.items()]
    rows += [_mean_row(words, found.figures[name], n) for name, (words, n) in _MEANS.items()]
    tables = [
        Table(f"Two runs, {counted(found.questions, 'question')}", ["figure", *columns], rows)
    ]
    if len(found.groups) > 1:
        rows = [_share_row(name, pair) for name, pair in found.groups.items()]
        tables.append(Table("Right %, by group", ["group", *columns], rows))

    right = found.figures["right"]
    lead = right.difference, right.low, right.high
    facts = [
        ("First", found.first),
        ("Second", found.second),
        ("Accuracy", cells.lead_in_words("The first run", "the second", *lead)),
        ("Right in one", f"{found.only_first:,} in the first, {found.only_second:,} in the second"),
    ]
    for which, seen in zip(("first", "second"), found.seen, strict=True):
        if seen:
            facts.append(("Not held out", f"the {which} run was fitted on {seen:,} of these"))
    return [*tables, Table("In short", (), facts)]


def _outcomes(run: Run) -> dict[str, _Outcome]:
    """By a hash of the question's id and text. A question without a pick has no width."""
    outcomes = {}
    for question, decision in zip(run.questions, run.decisions, strict=True):
        if question.gold is not None:
            right = question.is_right(decision.answer)
            outcomes[digest([question.id, question.question])] = _Outcome(
                group=question.group,
                right=right,
                accepted=not decision.review,
                accepted_wrong=not decision.review and not right,
                width=np.nan if decision.answer is None else decision.upper - decision.lower,
                replies=decision.used,
                seen=run.calibration.has_seen(question.question),
            )
    return outcomes


def _pair(
    pairs: list[tuple[_Outcome, _Outcome]],
    field: str,
    interval: Callable[[np.ndarray, np.ndarray], statistics.Difference],
) -> Pair:
    values = np.array([[getattr(outcome, field) for outcome in pair] for pair in pairs], float)
    first, second = values[~np.isnan(values).any(axis=1)].T
    means = statistics.mean_with_error(first).mean, statistics.mean_with_error(second).mean
    return Pair(*means, *interval(first, second))


def _share_row(name: str, pair: Pair) -> Row:
    return [
        name,
        cells.percent(pair.first),
        cells.percent(pair.second),
        cells.percent(pair.difference, signed=True),
        cells.percent_interval(pair.low, pair.high),
    ]


def _mean_row(name: str, pair: Pair, digits: int) -> Row:
    return [
        name,
        cells.number(pair.first, digits),
        cells.number(pair.second, digits),
        cells.number(pair.difference, digits, signed=True),
        cells.interval(pair.low, pair.high, digits),
    ]
