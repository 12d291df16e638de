"""`credax demo`: a first run, on a few bundled questions whose answers were written for it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import credax
from credax.cli.printing import console
from credax.errors import CredaxError, notify
from credax.plumbing.printing import span

if TYPE_CHECKING:
    from credax import Decision, Question, Run

_QUESTIONS = Path(__file__).with_name("demo.jsonl")
_BAR = 24  # characters from 0 to 1


def command(
    text_only: Annotated[
        bool, typer.Option("--text-only", help="Load no model; judge the text alone.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the run in this folder.")
    ] = None,
) -> None:
    """Score a few bundled answers with two small models, and show the bounds and verdicts."""
    run = _run(text_only, out)
    judges = f"scored by {' and '.join(run.scorers)}" if run.scorers else "judged from their text"
    console().print(f"Bounds on the probability that each answer is right ({judges})")
    for question, decision in zip(run.questions, run, strict=True):
        _show(question, decision)
    print(f"\n{run.summary.accepted} accepted, {run.summary.review} sent to review.")
    print("The bounds are wide because nothing is known of these agents. Labels narrow them.")
    print("\nNext, on answers of your own: credax run answers.jsonl --out runs/first")


def _run(text_only: bool, out: Path | None) -> "Run":
    if not text_only:
        try:
            return credax.run(_QUESTIONS, panel="tiny", out=out)
        except CredaxError as error:
            notify(
                "the models of the tiny panel could not be used, so the answers are judged from "
                f"their text alone. The cause: {error}"
            )
    return credax.run(_QUESTIONS, out=out)


def _show(question: "Question", decision: "Decision") -> None:
    out = console()
    out.print(f"\n{question.question}", style="bold")
    for each in decision.answers:
        authors = ", ".join(question.candidates[position].agent for position in each.candidates)
        out.print(f"  {each.answer:>4}  {_drawn(each.lower, each.upper)}  {authors}")
    if decision.review:
        reasons = ", ".join(decision.reasons).replace("_", " ")
        verdict = f"review ({reasons}); best guess {decision.answer}"
    else:
        verdict = f"accept {decision.answer}"
    out.print(
        f"  {verdict}, confidence {decision.confidence:.2f} (gold: {question.gold})",
        style="yellow" if decision.review else "green",
    )


def _drawn(lower: float | None, upper: float | None) -> str:
    if lower is None or upper is None:
        return span(lower, upper)
    first, last = (min(int(bound * _BAR), _BAR - 1) for bound in (lower, upper))
    bar = "".join("#" if first <= cell <= last else "." for cell in range(_BAR))
    return f"{span(lower, upper)}  |{bar}|"
