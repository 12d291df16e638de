"""`credax demo`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from credax.cli.printing import console

if TYPE_CHECKING:
    from credax.inputs import Question
    from credax.selection import Case, Decision

_BAR = 24


def command(
    text_only: Annotated[
        bool, typer.Option("--text-only", help="Load no model; judge the text alone.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the run in this folder.")
    ] = None,
) -> None:
    """Score a few bundled answers with two small models, and show the bounds and verdicts."""
    from credax.runs.demo import run_demo

    run = run_demo(None if text_only else "tiny", out)
    judges = f"scored by {' and '.join(run.scorers)}" if run.scorers else "judged from their text"
    console().print(f"Bounds on the probability that each answer is right ({judges})")
    for question, case, decision in zip(run.questions, run.cases(), run, strict=True):
        _show(question, case, decision)
    summary = run.summary
    print(f"\n{summary.accepted} accepted, {summary.review} sent to review.")
    print("Next, on answers of your own: credax run answers.jsonl --out runs/first")


def _show(question: "Question", case: "Case", decision: "Decision") -> None:
    out = console()
    out.print(f"\n{question.question}", style="bold")
    for answer, lower, upper in decision.answers:
        authors = ", ".join(r.agent for r in case.graph.readings if r.answer == answer)
        if lower is None or upper is None:
            out.print(f"  {answer:>4}  no bounds  {authors}")
        else:
            out.print(f"  {answer:>4}  [{lower:.3f}, {upper:.3f}]  {_bar(lower, upper)}  {authors}")
    if decision.review:
        reasons = ", ".join(decision.reasons).replace("_", " ")
        verdict = f"review ({reasons}); best guess {decision.answer}"
    else:
        verdict = f"accept {decision.answer}"
    out.print(
        f"  {verdict}, confidence {decision.confidence:.2f} (gold: {question.gold})",
        style="yellow" if decision.review else "green",
    )


def _bar(lower: float, upper: float) -> str:
    first, last = (min(int(bound * _BAR), _BAR - 1) for bound in (lower, upper))
    return "|" + "".join("#" if first <= cell <= last else "." for cell in range(_BAR)) + "|"
