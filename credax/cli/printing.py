"""Printing results. What users and models wrote is shown as text, never run as markup."""

from itertools import islice
from typing import TYPE_CHECKING

from rich.console import Console

from credax.plumbing.printing import counted, plain

if TYPE_CHECKING:
    from credax.runs.result import Run
    from credax.runs.review.labelling import Changes

_FAILURES_SHOWN = _AGENTS_SHOWN = 3


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def print_summary(run: "Run") -> None:
    """The lines that close a run."""
    summary, usage = run.summary, run.summary.usage
    rows = [("Questions", f"{summary.questions:,}"), *_queue(run)]
    if summary.earlier:
        earlier = counted(summary.earlier, "earlier decision")
        rows.append(("Changed", f"{summary.changed:,} of {earlier}, in the pick or its review"))
    if summary.labelled:
        correct = _share(summary.correct, summary.labelled, "of {:,} with a gold answer")
        if summary.accepted_labelled:
            among = summary.accepted_correct / summary.accepted_labelled
            correct += f"; {among:.1%} of those accepted"
        rows.append(("Correct", correct))
    if usage.replies:
        tokens = f"{usage.prompt_tokens:,} tokens read, {usage.completion_tokens:,} written"
        cut = f"; {usage.cut_off:,} cut off at the token limit" if usage.cut_off else ""
        rows.append(("Replies", f"{usage.replies:,} ({tokens}){cut}"))
    if run.options.stop_margin is not None:
        saved = _share(usage.calls_saved, summary.used + usage.calls_saved or 1, "of {:,}")
        each = f"{summary.used / max(summary.questions, 1):.1f} replies a question"
        rows.append(("Saved", f"{saved} calls, as {usage.stopped_early:,} stopped early; {each}"))
    if summary.learnt_from:
        rows.append(("Learnt", _learnt(run)))
    rows += [("Copies", f"{', '.join(names)} count as one") for names in summary.copies]
    if summary.unread.counts:
        rows.append(("Unread", str(summary.unread)))
    if advice := summary.unread.advice:
        rows.append(("", advice))
    if usage.scores:
        rows.append(("Scores", f"{usage.scores:,} ({usage.scored_tokens:,} tokens)"))
    if ratings := usage.verdicts + usage.rewards:
        counts = {"verdict": usage.verdicts, "reward": usage.rewards}
        kinds = " and ".join(counted(count, kind) for kind, count in counts.items() if count)
        rows.append(("Ratings", f"{kinds} ({usage.rated_tokens:,} tokens read)"))
    if usage.extractions:
        fallbacks = f"{usage.fallbacks:,} unusable and left to the rules"
        rows.append(("Extracted", f"{usage.extractions:,} by model, {fallbacks}"))
    if usage.replies or usage.scores or ratings:
        rows.append(("New calls", f"{summary.new_calls:,} made by this command"))
    if summary.failed:
        rows.append(("Failed", _share(summary.failed, summary.questions)))
        failures = (f"{d.id}: {found[0]}" for d in run.decisions if (found := d.errors))
        rows += [("", failure) for failure in islice(failures, _FAILURES_SHOWN)]
    rows.append(("Decisions", str(run.path / "decisions.jsonl")))
    print_rows(rows)


def print_labelled(run: "Run", changes: "Changes") -> None:
    """What labels changed, and how good the run now is."""
    from credax.runs.evaluation import evaluate
    from credax.runs.evaluation.printers import ranged
    from credax.runs.evaluation.tables import basis_of
    from credax.runs.review.labelling import voids_a_risk

    print(changes)
    rows, estimates = _queue(run), evaluate(run).estimates
    for words, each in (("all picks", estimates.picks), ("accepted picks", estimates.accepted)):
        if each.questions:
            right = ranged(each.accuracy, each.low, each.high)
            rows.append(("Right %", f"{right} of {words}, with a 95% interval"))
    rows.append(("", basis_of(estimates)))
    review = run.calibration.review
    if review.risk is not None and review.min_confidence <= 1 and not voids_a_risk(run.options):
        rows.append(("Risk", f"at most {review.risk:.1%} of accepted picks, with 90% confidence"))
    print_rows(rows)


def _queue(run: "Run") -> list[tuple[str, str]]:
    summary, total = run.summary, run.summary.questions
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in summary.reasons.most_common())
    return [
        *([("Labelled", _share(summary.by_label, total))] if summary.by_label else []),
        ("Accepted", _share(summary.accepted, total)),
        ("To review", _share(summary.review, total) + (reasons and f": {reasons}")),
    ]


def print_rows(rows: list[tuple[str, str]], width: int = 10) -> None:
    for label, text in rows:
        print(f"{label:<{width}} {plain(text)}")


def _learnt(run: "Run") -> str:
    ranked = [each.agent for each in run.calibration.explain_trust()]
    trusted = f"; most trusted: {', '.join(ranked[:_AGENTS_SHOWN])}" if len(ranked) > 2 else ""
    summary = run.summary
    labels = f"and {counted(summary.by_label, 'label')}" if summary.by_label else "without labels"
    return f"from the agents' agreement on {summary.learnt_from:,} questions, {labels}{trusted}"


def _share(count: int, total: int, of: str = "") -> str:
    return f"{count:,} ({count / total:.1%}{of and ' '}{of.format(total)})"
