"""An evaluation as tables for a terminal of 80 columns."""

import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from rich import box
from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from credax.runs.evaluation.result import Accuracy, Comparison, Evaluation, JudgeEffect

_LABELS = {
    "majority": "majority vote",
    "log_likelihood": "log-likelihood",
    "gini": "Gini",
    "self_certainty": "self-certainty",
    "vote_share": "majority's share of the vote",
}


def label(name: str) -> str:
    """A method's or signal's key as it is shown to people."""
    for suffix, words in (("_argmax", ", argmax"), ("_tie_break", ", as tie-break")):
        if name.endswith(suffix):
            return label(name.removesuffix(suffix)) + words
    return _LABELS.get(name, name.replace("_", " "))


def report(evaluation: Evaluation, by_group: bool = False) -> RenderableType:
    """All tables. `by_group` gives each group the full comparison in place of one row."""
    sections = list(_sections(evaluation, by_group))
    return Group(*[part for section in sections for part in (Text(), section)][1:])


def as_text(evaluation: Evaluation) -> str:
    buffer = io.StringIO()
    Console(file=buffer, width=80, color_system=None, force_jupyter=False).print(report(evaluation))
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def _sections(evaluation: Evaluation, by_group: bool) -> Iterator[RenderableType]:
    yield _comparison("Accuracy", evaluation.overall)
    if by_group:
        yield from (_comparison(name, group) for name, group in evaluation.groups.items())
    elif len(evaluation.groups) > 1:
        yield _groups(evaluation.groups)
    yield _table(
        "Spotting wrong picks",
        ["ranked by", "AUROC", "surest 50%", "surest 80%", "all"],
        [
            [
                label(name),
                _number(ranking.auroc),
                _percent(1 - ranking.risk[sum(c < 0.5 for c in ranking.coverage)]),
                _percent(ranking.accuracy_at_80),
                _percent(1 - ranking.risk[-1]),
            ]
            for name, ranking in evaluation.ranking.items()
        ],
    )
    yield _table(
        "β, from the stored bounds" + (" and without the judge" if evaluation.judge else ""),
        ["β", "accuracy %", "AUROC", "surest 80%"],
        [
            [
                f"{point.beta:.3g}" + (" (this run)" if point.beta == evaluation.beta else ""),
                _percent(point.accuracy),
                _number(point.auroc),
                _percent(point.accuracy_at_80),
            ]
            for point in evaluation.sweep
        ],
    )
    if bins := evaluation.intervals.bins:
        yield _table(
            "Calibration of the pick's midpoint",
            ["midpoint %", "right %", "questions"],
            [[_percent(b.midpoint), _percent(b.accuracy), f"{b.questions:,}"] for b in bins],
        )
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="bold", no_wrap=True)
    facts.add_column(overflow="fold")
    for name, value in _facts(evaluation):
        facts.add_row(name, _text(value))
    yield facts


def _comparison(title: str, comparison: Comparison) -> RenderableType:
    def rows(methods: Iterable[tuple[str, Accuracy]]) -> list[list[str]]:
        return [[name, _estimate(a), f"{100 * a.lead:+z.1f}", _interval(a)] for name, a in methods]

    methods = rows((label(name), accuracy) for name, accuracy in comparison.methods.items())
    methods[0][2:] = ["", ""]
    agents = sorted(comparison.agents.items(), key=lambda item: -item[1].accuracy)
    return _table(
        f"{title}, {comparison.questions:,} question{'s' * (comparison.questions != 1)}",
        ["method or agent", "% ± s.e.", "credax's lead", "95% interval"],
        methods,
        rows(agents),
    )


def _groups(groups: Mapping[str, Comparison]) -> RenderableType:
    return _table(
        "By group, with credax's lead over the majority (--by-group shows every method)",
        ["group", "n", "credax", "majority", "lead, 95%"],
        [
            [
                name,
                f"{group.questions:,}",
                _estimate(group.methods["credax"]),
                _percent(group.methods["majority"].accuracy),
                _interval(group.methods["majority"]),
            ]
            for name, group in groups.items()
        ],
    )


def _facts(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    intervals, review, total = evaluation.intervals, evaluation.review, evaluation.questions
    if intervals.bins:
        yield (
            "Intervals",
            f"mean width {intervals.mean_width:.3f}, calibration error "
            f"{intervals.calibration_error:.3f}, Brier score {intervals.brier:.3f}",
        )
    for name, count, accuracy in (
        ("Accepted", review.accepted, review.accepted_accuracy),
        ("To review", review.reviewed, review.reviewed_accuracy),
    ):
        right = f", of which {_percent(accuracy)}% are right" if count else ""
        yield name, f"{count:,} ({_percent(count / total)}%){right}"
    if review.reasons:
        yield "Reasons", _counts(review.reasons)
    if evaluation.judge:
        yield "Judge", _judge(evaluation.judge)
    yield "Unread replies", _counts(evaluation.unread) or "0"
    yield (
        "No answer",
        f"{evaluation.no_answer:,}, counted as wrong" if evaluation.no_answer else "0",
    )
    if 0 < evaluation.scored < total:
        yield "Scored", f"{evaluation.scored:,} of {total:,}; on the rest all scores tie"
    if evaluation.unlabelled:
        yield "Without gold", f"{evaluation.unlabelled:,}, left out"
    if evaluation.seen:
        yield "Not held out", f"the calibration was fitted on {evaluation.seen:,} of these"
    if not evaluation.complete:
        yield "Unfinished", "only the questions decided so far count"


def _judge(judge: JudgeEffect) -> str:
    return (
        f"asked {judge.asked:,}, changed {judge.changed:,}: {judge.mended:,} mended, "
        f"{judge.spoiled:,} spoiled (defiance {_number(judge.defiance)}). "
        f"Without it accuracy is {_percent(judge.before.accuracy)}%, "
        f"so it adds {100 * judge.before.lead:+.1f} {_interval(judge.before)}"
    )


def _table(title: str, header: Sequence[str], *parts: Sequence[Sequence[str]]) -> RenderableType:
    table = Table(box=box.HORIZONTALS, show_edge=False, pad_edge=False, header_style="none")
    table.add_column(header[0], overflow="fold")
    for name in header[1:]:
        table.add_column(name, justify="right", no_wrap=True)
    for rows in parts:
        table.add_section()
        for row in rows:
            table.add_row(*map(_text, row))
    return Group(_text(title, "bold"), table)


def _text(value: str, style: str = "") -> Text:
    """Names come from users' files, so neither markup nor control codes may act."""
    return Text("".join(c if c.isprintable() else " " for c in value), style)


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())


def _number(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:.3f}"


def _percent(value: float) -> str:
    """Summation error is dropped first, or one share could round two ways in two tables."""
    return "n/a" if math.isnan(value) else f"{100 * round(float(value), 10):z.1f}"


def _estimate(accuracy: Accuracy) -> str:
    return f"{_percent(accuracy.accuracy)} ± {_percent(accuracy.error)}"


def _interval(accuracy: Accuracy) -> str:
    return f"[{100 * accuracy.lead_low:+.1f}, {100 * accuracy.lead_high:+.1f}]"
