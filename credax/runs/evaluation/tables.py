"""An evaluation as tables and sentences, which every printer shows alike."""

from collections.abc import Iterator, Mapping

from credax.plumbing.printing import counted
from credax.runs.evaluation import cells
from credax.runs.evaluation.baselines import BEST_OF_N, SCORE_VOTE
from credax.runs.evaluation.cells import percent
from credax.runs.evaluation.printers import Row, Table
from credax.runs.evaluation.result import Accuracy, Comparison, Evaluation, JudgeEffect, Savings

THIRDS = ("least sure", "middle", "surest")
_LABELS = {
    "majority": "majority vote",
    "best_agent": "best agent, in hindsight",
    "log_likelihood": "log-likelihood",
    "gini": "Gini",
    "self_certainty": "self-certainty",
    "vote_share": "majority's share of the vote",
}


def label(name: str) -> str:
    """A method's or signal's key as it is shown to people."""
    for prefix, words in ((BEST_OF_N, "best-of-N by "), (SCORE_VOTE, "vote weighted by ")):
        if name.startswith(prefix):
            return words + name.removeprefix(prefix)
    for suffix, words in (("_argmax", ", argmax"), ("_tie_break", ", as tie-break")):
        if name.endswith(suffix):
            return label(name.removesuffix(suffix)) + words
    return _LABELS.get(name, name.replace("_", " "))


def evaluation_tables(evaluation: Evaluation, by_group: bool = False) -> list[Table]:
    """The accuracies come first, then the bounds, and the facts last.

    `by_group` gives each group the full comparison in place of one row.
    """
    tables = [_comparison("Accuracy", evaluation.overall), _thirds(evaluation)]
    if by_group:
        tables += [_comparison(name, group) for name, group in evaluation.groups.items()]
    elif len(evaluation.groups) > 1:
        tables.append(_groups(evaluation.groups))
    tables += [_flagging(evaluation), _sweep(evaluation), _bins(evaluation)]
    tables.append(Table("In short", (), [*findings(evaluation), *_facts(evaluation)]))
    return [table for table in tables if table.rows]


def findings(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    """The few sentences that a reader should not miss, each with a name."""
    methods = evaluation.overall.methods
    yield "Vote", _lead("the majority vote", methods["majority"])
    if (best := evaluation.best_agent) is not None:
        chosen = "That agent was chosen by these same gold answers, which favours it."
        if absent := evaluation.absent.get(best):
            chosen += f" It has no reply to {counted(absent, 'question')}, counted as wrong."
        yield "Best agent", f"{_lead(best, methods['best_agent'])} {chosen}"
    if thirds := evaluation.intervals.thirds:
        held = sum(third.holds for third in thirds)
        width = evaluation.intervals.mean_width
        yield "Bounds", f"They held in {held} of 3 thirds, at a mean width of {width:.3f}."
    if evaluation.calls:
        yield "Calls", _calls(evaluation.calls)


def _calls(calls: Savings) -> str:
    planned = calls.used + calls.saved
    share = percent(calls.saved / max(planned, 1))
    seen = "all of them" if calls.replayed or not calls.saved else "only the replies that were made"
    return (
        f"Stopping early saved {calls.saved:,} of {counted(planned, 'call')} ({share}%). "
        f"The baselines see {seen}."
    )


def _lead(rival: str, accuracy: Accuracy) -> str:
    lead = accuracy.lead, accuracy.lead_low, accuracy.lead_high
    return cells.lead_in_words("Credax", rival, *lead)


def _comparison(title: str, comparison: Comparison) -> Table:
    def row(name: str, method: Accuracy) -> Row:
        return [
            name,
            cells.estimate(method.accuracy, method.error),
            percent(method.lead, signed=True),
            cells.percent_interval(method.lead_low, method.lead_high),
        ]

    ours, *baselines = (row(label(name), method) for name, method in comparison.methods.items())
    ranked = sorted(comparison.agents.items(), key=lambda item: -item[1].accuracy)
    return Table(
        title=f"{title}, {counted(comparison.questions, 'question')} (± one standard error)",
        header=["method or agent", "right %", "credax's lead", "95% interval"],
        rows=[[*ours[:2], "", ""], *baselines, *(row(name, agent) for name, agent in ranked)],
        breaks=[len(comparison.methods)],
    )


def _thirds(evaluation: Evaluation) -> Table:
    rows: list[Row] = [
        [
            name,
            cells.count(third.questions),
            cells.percent_interval(third.lower, third.upper, signed=False),
            cells.estimate(third.accuracy, third.error),
            "yes" if third.holds else "no",
        ]
        for name, third in zip(THIRDS, evaluation.intervals.thirds, strict=False)
    ]
    header = ["third of the picks", "questions", "mean bounds %", "right %", "held"]
    return Table("Did the bounds hold, give or take two standard errors?", header, rows)


def _groups(groups: Mapping[str, Comparison]) -> Table:
    rows: list[Row] = []
    for name, group in groups.items():
        ours, majority = group.methods["credax"], group.methods["majority"]
        rows.append(
            [
                name,
                cells.count(group.questions),
                cells.estimate(ours.accuracy, ours.error),
                percent(majority.accuracy),
                cells.percent_interval(majority.lead_low, majority.lead_high),
            ]
        )
    header = ["group", "questions", "right %", "majority %", "95% interval"]
    return Table("By group, with the interval of credax's lead over the majority", header, rows)


def _flagging(evaluation: Evaluation) -> Table:
    rows: list[Row] = []
    for name, ranking in evaluation.ranking.items():
        half = sum(coverage < 0.5 for coverage in ranking.coverage)
        accuracies = 1 - ranking.risk[half], ranking.accuracy_at_80, 1 - ranking.risk[-1]
        rows.append([label(name), cells.number(ranking.auroc), *map(percent, accuracies)])
    header = ["ranked by", "AUROC", "surest 50%", "surest 80%", "all"]
    return Table("Spotting wrong picks", header, rows)


def _sweep(evaluation: Evaluation) -> Table:
    rows: list[Row] = [
        [
            f"{point.beta:.3g}" + (" (this run)" if point.beta == evaluation.beta else ""),
            percent(point.accuracy),
            cells.number(point.auroc),
            percent(point.accuracy_at_80),
        ]
        for point in evaluation.sweep
    ]
    title = "β, from the stored bounds" + (" and without the judge" if evaluation.judge else "")
    return Table(title, ["β", "right %", "AUROC", "surest 80%"], rows)


def _bins(evaluation: Evaluation) -> Table:
    rows: list[Row] = [
        [
            percent(band.midpoint),
            cells.count(band.questions),
            cells.percent_interval(band.lower, band.upper, signed=False),
            percent(band.accuracy),
        ]
        for band in evaluation.intervals.bins
    ]
    header = ["midpoint %", "questions", "mean bounds %", "right %"]
    return Table("Picks in ten bands of their midpoint", header, rows)


def _facts(evaluation: Evaluation) -> Iterator[tuple[str, str]]:
    intervals, review, total = evaluation.intervals, evaluation.review, evaluation.questions
    if intervals.bins:
        error, brier = intervals.calibration_error, intervals.brier
        yield "Midpoints", f"calibration error {error:.3f}, Brier score {brier:.3f}"
    for name, count, accuracy in (
        ("Accepted", review.accepted, review.accepted_accuracy),
        ("To review", review.reviewed, review.reviewed_accuracy),
    ):
        right = f", of which {percent(accuracy)}% are right" if count else ""
        yield name, f"{count:,} ({percent(count / total)}%){right}"
    if review.reasons:
        yield "Reasons", _counts(review.reasons)
    if evaluation.judge:
        yield "Judge", _judge(evaluation.judge)
    yield "Unread replies", _counts(evaluation.unread) or "0"
    if evaluation.absent:
        yield "No reply", f"{_counts(evaluation.absent)}; counted as wrong for that agent"
    if evaluation.no_answer:
        yield "No answer", f"{evaluation.no_answer:,}, counted as wrong"
    if 0 < evaluation.scored < total:
        yield "Scored", f"{evaluation.scored:,} of {total:,}; on the rest all scores tie"
    if evaluation.unlabelled:
        yield "Without gold", f"{evaluation.unlabelled:,}, left out"
    if evaluation.seen:
        yield "Not held out", f"the calibration was fitted on {evaluation.seen:,} of these"
    if not evaluation.complete:
        yield "Unfinished", "only the questions decided so far count"


def _judge(judge: JudgeEffect) -> str:
    before = judge.before
    return (
        f"asked {judge.asked:,}, changed {judge.changed:,}: {judge.mended:,} mended, "
        f"{judge.spoiled:,} spoiled (defiance {cells.number(judge.defiance)}). "
        f"Without it accuracy is {percent(before.accuracy)}%, so it adds "
        f"{percent(before.lead, signed=True)} "
        f"{cells.percent_interval(before.lead_low, before.lead_high)}"
    )


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
