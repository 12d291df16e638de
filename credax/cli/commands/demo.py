"""`credax demo`: a first run, on a few bundled questions whose answers were written for it."""

import random
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import credax
from credax.cli.printing import console
from credax.errors import CredaxError, notify
from credax.plumbing.printing import span

if TYPE_CHECKING:
    from credax import Decision, Question, Run

_QUESTIONS = Path(__file__).with_name("demo.jsonl")
_LABELS = (0, 20, 200)  # the sizes of the fits whose bounds are shown
_BAR = 24  # characters from 0 to 1
# How often each agent sets up the sum correctly, and how often a question misleads them all.
_CARE = {"ada": 0.6, "bo": 0.8, "cy": 0.9}
_TRAPS = 0.05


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
    _show_narrowing()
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


def _show_narrowing() -> None:
    """One question on which the agents split, under fits to more and more labelled ones."""
    practice = [_practice_question(number) for number in range(max(_LABELS))]
    unseen = map(_practice_question, range(len(practice), 2 * len(practice)))
    question = next(each for each in unseen if len(set(each["candidates"].values())) == 2)
    out = console()
    out.print("\nThe bounds are wide because nothing is known of these agents. Labels narrow them.")
    out.print(f"\n{question['question']}", style="bold")
    for count in _LABELS:
        calibration = credax.fit(practice[:count], progress=False) if count else None
        decision = credax.run([question], calibration=calibration, progress=False).decisions[0]
        drawn = _drawn(decision.lower, decision.upper)
        out.print(f"  {decision.answer:>4}  {drawn}  after {count} made-up labelled questions")


def _drawn(lower: float | None, upper: float | None) -> str:
    if lower is None or upper is None:
        return span(lower, upper)
    first, last = (min(int(bound * _BAR), _BAR - 1) for bound in (lower, upper))
    bar = "".join("#" if first <= cell <= last else "." for cell in range(_BAR))
    return f"{span(lower, upper)}  |{bar}|"


def _practice_question(number: int) -> dict[str, Any]:
    """A made-up shopping question with its gold answer, and a reply from each agent."""
    draw = random.Random(number)
    count, price, spare = draw.randint(3, 9), draw.randint(11, 40), draw.randint(2, 30)
    paid = count * price + spare
    misleads = draw.random() < _TRAPS

    def reply(care: float) -> str:
        bought = count if draw.random() < care else draw.randint(1, count - 1)
        if misleads:
            bought = count - 1
        cost = bought * price
        return (
            f"The books cost {bought} * {price} = {cost} dollars. "
            f"The change is {paid} - {cost} = {paid - cost} dollars. The answer is {paid - cost}."
        )

    return {
        "id": f"practice-{number}",
        "question": f"Books cost ${price}. Kim buys {count} and pays ${paid}. What is the change?",
        "gold": spare,
        "candidates": {agent: reply(care) for agent, care in _CARE.items()},
    }
