"""The decisions of one run or of several, set against the gold answers and the baselines."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from credax.errors import CredaxError, notify
from credax.plumbing import statistics
from credax.plumbing.printing import counted
from credax.runs.evaluation import result
from credax.runs.evaluation.estimates import estimate_all
from credax.runs.evaluation.polls import Credits, Poll, Scores, baselines, group_rows, poll
from credax.runs.evaluation.printers import Figure, Row, Table, count, percent, ranged
from credax.runs.evaluation.tables import label, lead_in_words, warnings_about
from credax.runs.result import Run, as_run
from credax.runs.store.jsonl import digest
from credax.runs.summary import Unread
from credax.selection import Calibration, Decision
from credax.selection.decision import pick

BETAS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0, 2.0)
_CURVE_POINTS = 200  # enough to plot, however large the run
# So few right replies, on at least so many questions, suggest a fault in the gold.
_SUSPECT_SHARE, _FEWEST_TO_DOUBT = 0.05, 5
# Ways to tell how sure a pick is. Higher is surer.
_SIGNALS: Mapping[str, Callable[[Decision], float]] = {
    "confidence": lambda pick: pick.confidence,
    "midpoint": lambda pick: (pick.lower + pick.upper) / 2,
    "width": lambda pick: round(pick.lower - pick.upper, 9),  # so that equal widths tie
}
_SHARES, _MEANS = ("right", "accepted", "accepted_wrong"), ("width", "replies")

Column = list[dict[str, Figure]]
"""A run's or a group's figures in each part of the table, by the names of their rows."""


def evaluate(run: Run | str | PathLike[str]) -> result.Evaluation:
    """Measure a run, or the folder of one, with any number of gold answers or labels.

    No model loads and nothing is solved again. Print the result for its tables.

    Args:
        run: What `credax.run` or `credax.open_run` returned, or the path of a run folder.

    Returns:
        Estimates for the whole run. Where there are gold answers or random labels, also the
        accuracy of credax, the baselines and each agent; whether the bounds held; and how
        well the confidence tells right picks from wrong ones.

    Example:
        >>> evaluation = credax.evaluate("runs/first")
        >>> evaluation.overall.methods["majority"].lead  # credax's accuracy less the vote's
    """
    run = as_run(run, "evaluate")
    sample, calibration = run.sample, run.options.applied_to(run.calibration)
    polls, seen, unread = [], set(), Unread()
    for question, decision, scores in zip(run.questions, run.decisions, _scores(run), strict=True):
        unread.add(question, decision)
        polls.append(poll(question, decision, sample.grades(question.id), scores, calibration.per))
        # A labelled question's decision is from a fit that did not see it.
        has_gold = question.id in sample.golds and question.id not in sample.labelled
        if has_gold and calibration.has_seen(question.question):
            seen.add(question.id)
    if not polls:
        raise CredaxError("the run has decided no question yet")
    graded = [each for each in polls if each.graded]
    _check_gold(graded, len(seen))

    others, agents, best_agent = baselines(graded)
    methods = {"credax": _credit(graded), **others}
    votes = [each.tally().values() for each in graded]
    vote_share = [max(own, default=0) / max(sum(own), 1) for own in votes]
    rankings = {signal: _ranked_by(signal, graded) for signal in _SIGNALS}
    beta = float(np.asarray(calibration.beta))
    absent: Counter[str] = Counter()
    for each in graded:
        absent.update(agents.keys() - {reply.agent for reply in each.replies})
    calls = None
    if run.options.stop_margin is not None:
        calls = result.Savings(
            used=run.summary.used,
            saved=run.summary.usage.calls_saved,
            replayed=any(each.decision.heard for each in polls),
        )
    return result.Evaluation(
        estimates=estimate_all(polls, sample, seen, calibration),
        overall=_compare(methods, agents, slice(None)),
        groups={name: _compare(methods, agents, rows) for name, rows in group_rows(graded).items()},
        ranking=rankings | {"vote_share": _ranking(vote_share, methods["majority"])},
        intervals=_intervals(graded),
        beta=beta,
        sweep=tuple(_at_beta(b, graded, calibration) for b in sorted({*BETAS, beta})),
        review=_reviews(graded),
        calls=calls,
        judge=_judge_effect(graded),
        unread=dict(unread.counts.most_common()),
        unread_share=unread.shares,
        unread_advice=unread.advice,
        no_answer=sum(each.decision.answer is None for each in graded),
        scored=sum(any(reply.token_scores for reply in each.replies) for each in graded),
        seen=len(seen),
        unlabelled=len(polls) - len(graded),
        complete=run.complete,
        best_agent=best_agent,
        absent=dict(sorted(absent.items())),
    )


def _scores(run: Run) -> Iterator[Scores]:
    """Those stored for each graded question. They need its claim graph, which is slow to build."""
    graded = set(filter(run.sample.grades, run.sample.groups)) if run.scorers else set()
    cases = run.cases(ids=graded)
    yield from (next(cases).scores if id in graded else {} for id in run.sample.groups)
    next(cases, None)  # its notice of missing scores comes at its end


def _check_gold(graded: Sequence[Poll], seen: int) -> None:
    if seen:
        notify(
            f"the calibration was fitted on {seen:,} of these {len(graded):,} questions, so "
            "credax's figures may be too good. Evaluate on questions that the fit did not see"
        )
    matched = sum(bool(each.right) for each in graded)
    if len(graded) >= _FEWEST_TO_DOUBT and matched <= _SUSPECT_SHARE * len(graded):
        notify(
            f"only {matched:,} of {len(graded):,} labelled questions have a reply that matches "
            "the gold. Check that the gold is the right column, and that --kind suits the answers"
        )


def _credit(graded: Sequence[Poll]) -> Credits:
    return np.array([each.decision.answer in each.right for each in graded], float)


def _mean(values: ArrayLike) -> float:
    return statistics.mean_with_error(values).mean


def _accuracy(credit: Credits, ours: Credits) -> result.Accuracy:
    lead = statistics.paired_accuracy_interval(ours, credit)
    return result.Accuracy(*statistics.mean_with_error(credit), *lead)


def _compare(
    methods: Mapping[str, Credits], agents: Mapping[str, Credits], rows: slice | list[int]
) -> result.Comparison:
    ours = methods["credax"][rows]
    by_method = {name: _accuracy(credit[rows], ours) for name, credit in methods.items()}
    by_method["credax"] = result.Accuracy(*statistics.mean_with_error(ours), 0.0, 0.0, 0.0)
    by_agent = {name: _accuracy(credit[rows], ours) for name, credit in agents.items()}
    return result.Comparison(len(ours), by_method, by_agent)


def _ranked_by(signal: str, graded: Sequence[Poll]) -> result.Ranking:
    """A question without a pick comes last, though its width is 0."""
    decisions = (each.decision for each in graded)
    sureness = [-np.inf if d.answer is None else _SIGNALS[signal](d) for d in decisions]
    return _ranking(sureness, _credit(graded))


def _ranking(sureness: Sequence[float], credit: Credits) -> result.Ranking:
    coverage, risk = statistics.risk_coverage(sureness, credit)
    taken = np.ceil(np.arange(1, _CURVE_POINTS + 1) * len(risk) / _CURVE_POINTS)
    points = np.unique(taken[taken > 0]).astype(int) - 1
    return result.Ranking(
        auroc=statistics.auroc(sureness, credit),
        accuracy_at_80=statistics.accuracy_at_coverage(sureness, credit, 0.8),
        coverage=tuple(coverage[points].tolist()),
        risk=tuple(risk[points].tolist()),
    )


def _intervals(graded: Sequence[Poll]) -> result.BoundsCheck:
    answers = [
        (lower, upper, answer in each.right)
        for each in graded
        for answer, lower, upper, _ in each.decision.answers
    ]
    picked = [each for each in graded if each.decision.answer is not None]
    lower = np.array([each.decision.lower for each in picked])
    upper = np.array([each.decision.upper for each in picked])
    midpoint, right = (lower + upper) / 2, _credit(picked)
    bins = tuple(statistics.midpoint_bins(lower, upper, right))
    gaps = [abs(each.midpoint - each.accuracy) for each in bins]
    return result.BoundsCheck(
        mean_width=_mean(upper - lower),
        calibration_error=_mean(np.repeat(gaps, [each.questions for each in bins])),
        brier=_mean(np.square(midpoint - right)),
        bins=bins,
        thirds=tuple(statistics.thirds(lower, upper, right)),
        bands=tuple(statistics.bands(*np.array(answers, float).reshape(-1, 3).T)),
    )


def _at_beta(beta: float, graded: Sequence[Poll], calibration: Calibration) -> result.SweepPoint:
    def picked_again(each: Poll) -> Poll:
        old = each.decision
        new = pick(old.id, old.answers, old.status or "", beta, calibration.review, method=None)
        return each._replace(decision=new)

    polls = [picked_again(each) if each.decision.answers else each for each in graded]
    ranking = _ranked_by("confidence", polls)
    return result.SweepPoint(
        beta=beta,
        accuracy=_mean(_credit(polls)),
        auroc=ranking.auroc,
        accuracy_at_80=ranking.accuracy_at_80,
    )


def _reviews(graded: Sequence[Poll]) -> result.Reviews:
    accepted = _credit([each for each in graded if not each.decision.review])
    reviewed = _credit([each for each in graded if each.decision.review])
    reasons = Counter(code for each in graded for code in each.decision.codes)
    return result.Reviews(
        accepted=len(accepted),
        accepted_accuracy=_mean(accepted),
        reviewed=len(reviewed),
        reviewed_accuracy=_mean(reviewed),
        reasons=dict(reasons.most_common()),
    )


def _judge_effect(graded: Sequence[Poll]) -> result.JudgeEffect | None:
    decisions = [each.decision for each in graded]
    asked = np.array([bool(decision.judge) for decision in decisions])
    if not asked.any():
        return None
    before = [d.judge["before"] if d.judge else d.answer for d in decisions]
    earlier = np.array([a in each.right for a, each in zip(before, graded, strict=True)], float)
    credit = _credit(graded)
    return result.JudgeEffect(
        asked=int(asked.sum()),
        changed=sum(answer != d.answer for answer, d in zip(before, decisions, strict=True)),
        mended=int((credit > earlier).sum()),
        spoiled=int((credit < earlier).sum()),
        defiance=_mean(1 - credit[asked & (earlier > 0)]),
        before=_accuracy(earlier, credit),
    )


def compare(runs: Mapping[str, Run]) -> tuple[dict[str, Any], list[Table]]:
    """Some runs' figures as JSON and as tables. Two are also paired on the questions they share."""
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
    as_data = result.as_json({"version": result.FORMAT_VERSION, "runs": figures, **paired})
    return as_data, [table for table in tables if table.rows]


def _methods(evaluations: Mapping[str, result.Evaluation]) -> Table:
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


def _column(
    graded: result.Comparison | None, picks: result.Estimate, agents: Mapping[str, result.Estimate]
) -> Column:
    """What was counted on the gold answers and, unless all questions have one, the estimates."""
    if not (graded and graded.questions):
        graded = result.Comparison(questions=0, methods={}, agents={})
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
