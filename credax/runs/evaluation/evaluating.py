"""A run's decisions, set against its gold answers and against the baselines."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike

import numpy as np
from jaxtyping import Bool

from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question
from credax.plumbing import statistics
from credax.runs.evaluation import result
from credax.runs.evaluation.baselines import Credits, baselines
from credax.runs.evaluation.estimates import estimate_all
from credax.runs.evaluation.polls import Poll, Scores, group_rows, poll
from credax.runs.evaluation.result import COVERAGE, Evaluation
from credax.runs.result import Run, as_run
from credax.runs.review.sample import Sample
from credax.runs.unread import Unread
from credax.selection import Calibration, Decision
from credax.selection.decision import pick

BETAS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0, 2.0)
_CURVE_POINTS = 200  # enough to plot, however large the run
# So few right replies, on at least so many questions, suggest a fault in the gold.
_SUSPECT_SHARE, _FEWEST_TO_DOUBT = 0.05, 5


def evaluate(run: Run | str | PathLike[str]) -> Evaluation:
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
    # Building the claim graphs is most of the work, and only the stored scores need them.
    graded = set(filter(run.sample.grades, run.sample.groups)) if run.scorers else set()
    cases = run.cases(ids=graded)
    scores = (next(cases).scores if id in graded else {} for id in run.sample.groups)
    records = zip(run.questions, run.decisions, scores, strict=True)
    calibration = run.options.applied_to(run.calibration)
    evaluation = evaluate_records(records, run.sample, calibration, run.complete, _calls(run))
    next(cases, None)  # its notice of missing scores comes at its end
    return evaluation


def evaluate_records(
    records: Iterable[tuple[Question, Decision, Scores]],
    sample: Sample,
    calibration: Calibration,
    complete: bool = True,
    calls: result.Savings | None = None,
) -> Evaluation:
    """`evaluate` for decisions that `calibration` made outside a run folder."""
    polls, seen, unread = [], set(), Unread()
    for question, decision, scores in records:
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

    decisions = [each.decision for each in graded]
    credit = _credit([decision.answer for decision in decisions], graded)
    others = baselines(graded)
    methods = {"credax": credit, **others.methods}
    rankings = {name: _ranking(signal, credit) for name, signal in _signals(decisions).items()}
    rankings["vote_share"] = _ranking(others.vote_share, methods["majority"])
    beta = float(np.asarray(calibration.beta))
    replied = Counter(agent for each in graded for agent in {reply.agent for reply in each.replies})
    return Evaluation(
        estimates=estimate_all(polls, sample, seen, calibration),
        overall=_compare(methods, others.agents, slice(None)),
        groups={
            group: _compare(methods, others.agents, rows)
            for group, rows in group_rows(graded).items()
        },
        ranking=rankings,
        intervals=_intervals(graded, credit),
        beta=beta,
        sweep=tuple(_at_beta(b, graded, calibration) for b in sorted({*BETAS, beta})),
        review=_reviews(decisions, credit),
        calls=calls,
        judge=_judge_effect(graded, credit),
        unread=dict(unread.counts.most_common()),
        unread_share=unread.shares,
        unread_advice=unread.advice,
        no_answer=sum(decision.answer is None for decision in decisions),
        scored=sum(any(reply.token_scores for reply in each.replies) for each in graded),
        seen=len(seen),
        unlabelled=len(polls) - len(graded),
        complete=complete,
        best_agent=others.best_agent,
        absent={agent: len(graded) - n for agent, n in sorted(replied.items()) if n < len(graded)},
    )


def _calls(run: Run) -> result.Savings | None:
    if run.options.stop_margin is None:
        return None
    return result.Savings(
        used=run.summary.used,
        saved=run.summary.usage.calls_saved,
        replayed=any(decision.heard for decision in run),
    )


def _check_gold(graded: Sequence[Poll], seen: int) -> None:
    if seen:
        warnings.warn(
            f"the calibration was fitted on {seen:,} of these {len(graded):,} questions, so "
            "credax's figures may be too good. Evaluate on questions that the fit did not see",
            CredaxWarning,
            stacklevel=4,
        )
    matched = sum(bool(each.right) for each in graded)
    if len(graded) >= _FEWEST_TO_DOUBT and matched <= _SUSPECT_SHARE * len(graded):
        warnings.warn(
            f"only {matched:,} of {len(graded):,} labelled questions have a reply that matches "
            "the gold. Check that the gold is the right column, and that --kind suits the answers",
            CredaxWarning,
            stacklevel=4,
        )


def _credit(answers: Sequence[str | None], graded: Sequence[Poll]) -> Credits:
    return np.array([a in o.right for a, o in zip(answers, graded, strict=True)], float)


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


def _picked(decisions: Sequence[Decision]) -> Bool[np.ndarray, " questions"]:
    return np.array([decision.answer is not None for decision in decisions], bool)


def _signals(decisions: Sequence[Decision]) -> dict[result.Signal, Credits]:
    """Higher is surer. A question without a pick comes last, though its width is 0."""
    lower, upper, confidence = np.reshape(
        [(d.lower, d.upper, d.confidence) for d in decisions], (-1, 3)
    ).T
    signals: dict[result.Signal, Credits] = {
        "confidence": confidence,
        "midpoint": (lower + upper) / 2,
        "width": np.round(lower - upper, 9),  # so that equal widths tie
    }
    picked = _picked(decisions)
    return {name: np.where(picked, signal, -np.inf) for name, signal in signals.items()}


def _ranking(signal: Credits, credit: Credits) -> result.Ranking:
    coverage, risk = statistics.risk_coverage(signal, credit)
    taken = np.ceil(np.arange(1, _CURVE_POINTS + 1) * len(risk) / _CURVE_POINTS)
    points = np.unique(taken[taken > 0]).astype(int) - 1
    return result.Ranking(
        auroc=statistics.auroc(signal, credit),
        accuracy_at_80=statistics.accuracy_at_coverage(signal, credit, COVERAGE),
        coverage=tuple(coverage[points].tolist()),
        risk=tuple(risk[points].tolist()),
    )


def _mean(values: np.ndarray) -> float:
    return statistics.mean_with_error(values).mean


def _intervals(graded: Sequence[Poll], credit: Credits) -> result.BoundsCheck:
    decisions = [each.decision for each in graded]
    answers = [(a.lower, a.upper, a.answer in o.right) for o in graded for a in o.decision.answers]
    picked = _picked(decisions)
    lower, upper = np.reshape([(d.lower, d.upper) for d in decisions], (-1, 2))[picked].T
    midpoint, right = (lower + upper) / 2, credit[picked]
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
    picks = [
        pick(d.id, d.answers, d.status or "", beta, calibration.review, method=d.method)
        if d.answers
        else d
        for d in (each.decision for each in graded)
    ]
    credit = _credit([decision.answer for decision in picks], graded)
    ranking = _ranking(_signals(picks)["confidence"], credit)
    return result.SweepPoint(beta, _mean(credit), ranking.auroc, ranking.accuracy_at_80)


def _reviews(decisions: Sequence[Decision], credit: Credits) -> result.Reviews:
    review = np.array([decision.review for decision in decisions], bool)
    reasons = Counter(code for decision in decisions for code in decision.codes)
    return result.Reviews(
        accepted=int((~review).sum()),
        accepted_accuracy=_mean(credit[~review]),
        reviewed=int(review.sum()),
        reviewed_accuracy=_mean(credit[review]),
        reasons=dict(reasons.most_common()),
    )


def _judge_effect(graded: Sequence[Poll], credit: Credits) -> result.JudgeEffect | None:
    decisions = [each.decision for each in graded]
    asked = np.array([bool(decision.judge) for decision in decisions])
    if not asked.any():
        return None
    before = [d.judge["before"] if d.judge else d.answer for d in decisions]
    earlier = _credit(before, graded)
    return result.JudgeEffect(
        asked=int(asked.sum()),
        changed=sum(answer != d.answer for answer, d in zip(before, decisions, strict=True)),
        mended=int((credit > earlier).sum()),
        spoiled=int((credit < earlier).sum()),
        defiance=_mean(1 - credit[asked & (earlier > 0)]),
        before=_accuracy(earlier, credit),
    )
