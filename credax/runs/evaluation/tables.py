"""An evaluation as tables and sentences, which every printer shows alike."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from credax.plumbing.printing import counted
from credax.plumbing.statistics import Band
from credax.runs.evaluation import printers
from credax.runs.evaluation.polls import BEST_OF_N, SCORE_VOTE
from credax.runs.evaluation.printers import Figure, Row, Table, percent

if TYPE_CHECKING:
    from credax.runs.evaluation import result

THIRDS = ("least sure", "middle", "surest")
_GROUPS_SHOWN = 6  # with more, only `by_group` gives each group its thresholds
_LABELS = {
    "majority": "majority vote",
    "verbatim_vote": "vote on the texts as written",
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


def evaluation_tables(evaluation: result.Evaluation, by_group: bool = False) -> list[Table]:
    """The estimates come first, then what was counted on the gold answers, and the facts last.

    `by_group` gives each group the full comparison in place of one row.
    """
    estimates, groups = evaluation.estimates, evaluation.groups
    tables = [_estimated(evaluation)] if evaluation.unlabelled else []
    if evaluation.questions:
        tables += [_comparison("Accuracy", evaluation.overall), *_bounds(evaluation)]
        if by_group:
            tables += [_comparison(name, group) for name, group in groups.items()]
        elif len(groups) > 1:
            tables.append(_groups(groups))
        tables += [_flagging(evaluation), _sweep(evaluation)]
    tables.append(thresholds(estimates, by_group or 1 < len(estimates.groups) <= _GROUPS_SHOWN))
    facts = [*warnings_about(evaluation), *findings(evaluation), *_facts(evaluation)]
    tables.append(Table("In short", (), facts))
    return [table for table in tables if table.rows]


def basis_of(estimates: result.Estimates) -> str:
    """What the estimates rest on, and how to do better."""
    if not estimates.checked:
        words = (
            "The estimates rest on the agents' agreement alone, and miss any mistake that most of "
            "them share. Check them with 30 labels: credax label DIR --next 30."
        )
    else:
        words = f"The estimates rest on {counted(estimates.checked, 'random label')}."
        if later := estimates.picks.questions - estimates.covered:
            words += f" For the {counted(later, 'question')} added since, only on agreement."
    if estimates.other_labels:
        others = counted(estimates.other_labels, "label")
        words += f" Not counted, as they do not follow the random order without a gap: {others}."
    return words


def warnings_about(evaluation: result.Evaluation) -> Iterator[tuple[str, str]]:
    """What to know before trusting a run's figures, each with a name."""
    if evaluation.unlabelled:
        yield "Estimates", basis_of(evaluation.estimates)
    for copies in evaluation.estimates.copies:
        yield "Copies", f"{', '.join(copies)} nearly always agree, and count as one."
    if evaluation.unread_advice:
        agent, share = next(iter(evaluation.unread_share.items()))
        most = f"Up to {share:.1%} of an agent's replies ({agent}) were not read"
        cost = "count as wrong for it and for every baseline"
        yield "Unread", f"{most}, and {cost}. {evaluation.unread_advice}"
    if "verbatim_vote" in evaluation.overall.methods:
        cause = "Some replies may be misread: name the answers with --classes, or try --kind exact."
        yield "Reading", f"A vote on the texts as written beats the majority vote. {cause}"
    if evaluation.seen:
        yield "Not held out", f"The calibration was fitted on {evaluation.seen:,} of the questions."
    if not evaluation.complete:
        yield "Unfinished", "Only the questions decided so far count."


def findings(evaluation: result.Evaluation) -> Iterator[tuple[str, str]]:
    """The few sentences that a reader should not miss, each with a name."""
    if calls := evaluation.calls:
        planned = calls.used + calls.saved
        share = percent(calls.saved / max(planned, 1))
        saved = f"{calls.saved:,} of {counted(planned, 'call')} ({share}%)"
        sees_all = calls.replayed or not calls.saved
        seen = "all of them" if sees_all else "only the replies that were made"
        yield "Calls", f"Stopping early saved {saved}. The baselines see {seen}."
    if not evaluation.questions:
        return
    methods, intervals = evaluation.overall.methods, evaluation.intervals
    yield "Vote", lead_in_words("Credax", "the majority vote", methods["majority"].paired)
    if (best := evaluation.best_agent) is not None:
        words = lead_in_words("Credax", best, methods["best_agent"].paired)
        words += " That agent was chosen by these same gold answers, which favours it."
        if absent := evaluation.absent.get(best):
            words += f" It has no reply to {counted(absent, 'question')}, counted as wrong."
        yield "Best agent", words
    if intervals.thirds:
        held = sum(third.holds for third in intervals.thirds)
        words = f"They held in {held} of 3 thirds, at a mean width of {intervals.mean_width:.3f}"
        if intervals.bands:
            held = sum(band.holds for band in intervals.bands)
            words += f", and in {held} of {counted(len(intervals.bands), 'band')}"
        yield "Bounds", f"{words}."


def lead_in_words(first: str, second: str, difference: tuple[float, float, float]) -> str:
    """One sentence on whether a difference of accuracies is more than noise."""
    lead, low, high = difference
    points = percent(abs(lead)).text
    side = "ahead of" if lead > 0 else "behind"
    gap = "level with" if points == "0.0" else f"{points} points {side}"
    verdict = "more than noise" if low > 0 or high < 0 else "within noise"
    interval = printers.percent_interval(low, high)
    return f"{first} is {gap} {second}, which is {verdict} (95% interval {interval})."


def thresholds(estimates: result.Estimates, by_group: bool) -> Table:
    """What each threshold would accept of all picks and, `by_group`, of each group's."""
    parts: dict[str | None, list[Row]] = {}
    for least, group, share, right in estimates.thresholds:
        if right.questions and (by_group or group is None):
            wrong = printers.ranged(1 - right.accuracy, 1 - right.high, 1 - right.low)
            row = (group or "all", printers.number(least, ".2f"), percent(share), wrong)
            parts.setdefault(group, []).append(row)
    title = "What each threshold would accept; --risk can promise about the upper ends"
    header = ["group", "min. confidence", "accepted %", "of which wrong %"]
    return Table(title, header, *parts.values())


def _comparison(title: str, comparison: result.Comparison) -> Table:
    def row(name: str, method: result.Accuracy) -> Row:
        return [
            name,
            printers.with_error(method.accuracy, method.error),
            percent(method.lead, signed=True),
            printers.percent_interval(method.lead_low, method.lead_high),
        ]

    ours, *baselines = (row(label(name), method) for name, method in comparison.methods.items())
    ranked = sorted(comparison.agents.items(), key=lambda item: -item[1].accuracy)
    return Table(
        f"{title}, {counted(comparison.questions, 'question')} (± one standard error)",
        ["method or agent", "right %", "credax's lead", "95% interval"],
        [[*ours[:2], "", ""], *baselines],
        [row(name, agent) for name, agent in ranked],
    )


def _estimated(evaluation: result.Evaluation) -> Table:
    def row(name: str, each: result.Estimate, unread: Figure | str = "") -> Row:
        right = printers.ranged(each.accuracy, each.low, each.high)
        return [name, printers.count(each.questions), printers.count(each.checked), right, unread]

    estimates = evaluation.estimates
    ranked = sorted(estimates.agents.items(), key=lambda item: -item[1].accuracy)
    return Table(
        "Estimated accuracy, with 95% intervals",
        ["picks, group or agent", "questions", "labels", "right %", "unread %"],
        [row("all picks", estimates.picks), row("accepted, unlabelled", estimates.accepted)],
        [row(name, each) for name, each in estimates.groups.items()],
        [row(name, each, percent(evaluation.unread_share[name])) for name, each in ranked],
    )


def _bounds(evaluation: result.Evaluation) -> Iterator[Table]:
    """The picks in thirds, and the stricter test of all answers in bands."""

    def row(name: str | Figure, band: Band) -> Row:
        return [
            name,
            printers.count(band.questions),
            printers.percent_interval(band.lower, band.upper, signed=False),
            printers.with_error(band.accuracy, band.error),
            "yes" if band.holds else "no",
        ]

    columns = ["mean bounds %", "right %", "held"]
    yield Table(
        "Did the bounds hold, give or take two standard errors?",
        ["third of the picks", "questions", *columns],
        list(map(row, THIRDS, evaluation.intervals.thirds)),
    )
    yield Table(
        "The bands test: every answer, by an exact binomial test at 2.5%",
        ["mean midpoint %", "answers", *columns],
        [row(percent(band.midpoint), band) for band in evaluation.intervals.bands],
    )


def _groups(groups: Mapping[str, result.Comparison]) -> Table:
    rows: list[Row] = []
    for name, group in groups.items():
        ours, majority = group.methods["credax"], group.methods["majority"]
        row: Row = [
            name,
            printers.count(group.questions),
            printers.with_error(ours.accuracy, ours.error),
            percent(majority.accuracy),
            printers.percent_interval(majority.lead_low, majority.lead_high),
        ]
        rows.append(row)
    header = ["group", "questions", "right %", "majority %", "95% interval"]
    return Table("By group, with the interval of credax's lead over the majority", header, rows)


def _flagging(evaluation: result.Evaluation) -> Table:
    rows: list[Row] = []
    for name, ranking in evaluation.ranking.items():
        half = sum(coverage < 0.5 for coverage in ranking.coverage)
        accuracies = 1 - ranking.risk[half], ranking.accuracy_at_80, 1 - ranking.risk[-1]
        rows.append([label(name), printers.number(ranking.auroc), *map(percent, accuracies)])
    header = ["ranked by", "AUROC", "surest 50%", "surest 80%", "all"]
    return Table("Spotting wrong picks", header, rows)


def _sweep(evaluation: result.Evaluation) -> Table:
    rows: list[Row] = []
    for beta, accuracy, auroc, accuracy_at_80 in evaluation.sweep:
        name = f"{beta:.3g}" + (" (this run)" if beta == evaluation.beta else "")
        rows.append([name, percent(accuracy), printers.number(auroc), percent(accuracy_at_80)])
    title = "β, from the stored bounds" + (" and without the judge" if evaluation.judge else "")
    return Table(title, ["β", "right %", "AUROC", "surest 80%"], rows)


def _facts(evaluation: result.Evaluation) -> Iterator[tuple[str, str]]:
    intervals, review, total = evaluation.intervals, evaluation.review, evaluation.questions
    if intervals.bins:
        error, brier = intervals.calibration_error, intervals.brier
        yield "Midpoints", f"calibration error {error:.3f}, Brier score {brier:.3f}"
    for name, count, accuracy in (
        ("Accepted", review.accepted, review.accepted_accuracy),
        ("To review", review.reviewed, review.reviewed_accuracy),
    ):
        if count:
            share = f"{count:,} of the {total:,} graded ({percent(count / total)}%)"
            yield name, f"{share}, of which {percent(accuracy)}% are right"
    if review.reasons:
        yield "Reasons", _counts(review.reasons)
    if evaluation.judge:
        yield "Judge", _judge(evaluation.judge)
    shares = evaluation.unread_share
    unread = (
        f"{agent} {count:,} ({shares[agent]:.1%})" for agent, count in evaluation.unread.items()
    )
    yield "Unread replies", ", ".join(unread) or "0"
    if evaluation.absent:
        yield "No reply", f"{_counts(evaluation.absent)}; counted as wrong for that agent"
    if evaluation.no_answer:
        yield "No answer", f"{evaluation.no_answer:,}, counted as wrong"
    if 0 < evaluation.scored < total:
        yield "Scored", f"{evaluation.scored:,} of {total:,}; on the rest all scores tie"


def _judge(judge: result.JudgeEffect) -> str:
    lead, low, high = judge.before.paired
    return (
        f"asked {judge.asked:,}, changed {judge.changed:,}: {judge.mended:,} mended, "
        f"{judge.spoiled:,} spoiled (defiance {printers.number(judge.defiance)}). "
        f"Without it accuracy is {percent(judge.before.accuracy)}%, so it adds "
        f"{percent(lead, signed=True)} {printers.percent_interval(low, high)}"
    )


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items())
