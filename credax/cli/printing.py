"""Printing results. What users and models wrote is shown as text, never run as markup."""

from itertools import islice
from typing import TYPE_CHECKING

from rich.console import Console

from credax.plumbing.printing import counted, plain

if TYPE_CHECKING:
    from credax.runs.result import Run

_FAILURES_SHOWN = _AGENTS_SHOWN = 3


def console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def print_summary(run: "Run") -> None:
    """The lines that close a run."""
    summary, usage = run.summary, run.summary.usage
    reasons = ", ".join(f"{reason} {count:,}" for reason, count in summary.reasons.items())
    rows = [
        ("Questions", f"{summary.questions:,}"),
        ("Accepted", _share(summary.accepted, summary.questions)),
        ("To review", _share(summary.review, summary.questions) + (reasons and f": {reasons}")),
    ]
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
    for label, text in rows:
        print(f"{label:<10} {plain(text)}")


def _learnt(run: "Run") -> str:
    survey = run.calibration.survey
    assert survey is not None
    ranked = sorted(survey.skills, key=lambda agent: -survey.skills[agent])
    trusted = f"; most trusted: {', '.join(ranked[:_AGENTS_SHOWN])}" if len(ranked) > 2 else ""
    return f"from the agents' agreement on {survey.questions:,} questions, without labels{trusted}"


def _share(count: int, total: int, of: str = "") -> str:
    return f"{count:,} ({count / total:.1%}{of and ' '}{of.format(total)})"
