"""`credax fit`: a calibration for a panel, from its answers and any labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from credax.cli import options
from credax.cli.options import Flag
from credax.cli.printing import print_rows
from credax.plumbing.files import Output

if TYPE_CHECKING:
    from credax.selection import Calibration

_CALIBRATION = Output("a calibration", rb'\s*\{\s*"format":\s*"credax-calibration"')
_INPUTS = "Questions with recorded answers and any number of labels, or run folders."
_RISK = (
    "Set the review threshold so that, with 90% confidence, at most this share of accepted "
    "answers is wrong. Holds back half of the questions."
)
_FITTING = {
    "risk": Flag(float, "R", _RISK),
    "names": Flag(bool, "--names/--no-names", "Learn each agent's reliability by name (default)."),
    "beta_for": Flag(Path, "FILE", "Keep this calibration and fit only its β."),
    **options.SOLVING,
}


@options.taking(
    {"Input": options.INPUT, options.ANSWERS_HEADING: options.ANSWERS, "Fitting": _FITTING}
)
def command(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT|DIR...", help=_INPUTS)],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the calibration.")],
    force: options.Force = False,
    **flags: Any,
) -> None:
    """Fit a calibration to your panel. Labels narrow its bounds."""
    from credax.runs.fit import fit

    _CALIBRATION.check(out, force)
    calibration = fit(inputs, **options.keywords(flags))
    calibration.save(out)
    print_rows([*_summary(calibration), ("Calibration", str(out))], width=12)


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
