"""`credax fit`: a calibration for a panel, from its answers and any labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from credax.cli.options import (
    Abstain,
    Agents,
    AnswerAt,
    AnswerPattern,
    Classes,
    Columns,
    Fields,
    Kind,
    Seed,
    Split,
    names,
)
from credax.plumbing.files import Output
from credax.plumbing.printing import plain

if TYPE_CHECKING:
    from credax.selection import Calibration

_CALIBRATION = Output("a calibration", rb'\s*\{\s*"format":\s*"credax-calibration"')


def command(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT|DIR...",
            help="Questions with recorded answers and any number of labels, or run folders.",
            show_default=False,
        ),
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the calibration.")],
    agents: Agents = None,
    risk: Annotated[
        float | None,
        typer.Option(
            metavar="R",
            help="Set the review threshold so that, with 90% confidence, at most this share of "
            "accepted answers is wrong. Holds back half of the questions.",
        ),
    ] = None,
    seed: Seed = 0,
    method: Annotated[str, typer.Option(help="auto, exact or propagate.")] = "auto",
    prune: Annotated[bool, typer.Option("--prune", help="Prune every graph first.")] = False,
    per: Annotated[str, typer.Option(help="Average scores per token or per byte.")] = "token",
    named: Annotated[
        bool, typer.Option("--names/--no-names", help="Learn each agent's reliability by name.")
    ] = True,
    beta_for: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep this calibration and fit only its β.")
    ] = None,
    split: Split = None,
    column: Columns = None,
    kind: Kind = "auto",
    classes: Classes = None,
    answer_at: AnswerAt = None,
    answer_pattern: AnswerPattern = None,
    fields: Fields = None,
    abstain: Abstain = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite any file at --out.")] = False,
) -> None:
    """Fit a calibration to your panel. Labels narrow its bounds."""
    from credax.inputs import parse_columns
    from credax.runs.fit import fit

    _CALIBRATION.check(out, force)
    calibration = fit(
        inputs,
        agents=None if agents is None else names(agents),
        risk=risk,
        seed=seed,
        method=method,
        prune=prune,
        per=per,
        names=named,
        beta_for=beta_for,
        split=split,
        columns=parse_columns(column or []),
        kind=kind,
        classes=classes,
        answer_at=answer_at,
        answer_pattern=answer_pattern,
        fields=fields,
        abstain=abstain,
    )
    calibration.save(out)
    for label, text in (*_summary(calibration), ("Calibration", str(out))):
        print(f"{label:<12} {plain(text)}")


def _summary(calibration: "Calibration") -> list[tuple[str, str]]:
    fitted_on, review = calibration.fitted_on, calibration.review
    promise = (
        "a plain default; --risk sets one with a guarantee"
        if review.risk is None
        else f"risk at most {review.risk:.1%}, with 90% confidence"
    )
    below = f"below confidence {review.min_confidence:.3f}"
    rows = [("Fitted on", fitted_on.description)]
    if fitted_on.history:
        loss, expected = fitted_on.history[-1]
        rows.append(("Loss", f"{loss:.3f} on the labels, and {expected:.3f} expected on new ones"))
    rows.append(("Beta", f"{calibration.beta:.3f}"))
    for rank, trust in enumerate(calibration.explain_trust()):
        copies = f", as one with {', '.join(trust.copies)}" if trust.copies else ""
        rows.append(("" if rank else "Vote weight", f"{trust.weight:.2f} {trust.agent}{copies}"))
    threshold = "every question" if review.min_confidence > 1 else below
    return [*rows, ("Review", f"{threshold} ({promise})")]
