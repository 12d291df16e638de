"""`credax fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from credax.cli.options import Agents, Columns, Seed, Split, names
from credax.cli.printing import plain
from credax.errors import CredaxError

if TYPE_CHECKING:
    from credax.selection import Calibration


def command(
    inputs: Annotated[
        list[str],
        typer.Argument(
            metavar="INPUT|DIR...",
            help="Labelled questions with recorded answers, or run folders.",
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
) -> None:
    """Fit β, the sigmoids and the agents' reliabilities on labelled questions."""
    from credax.inputs import parse_columns
    from credax.runs.fit import fit
    from credax.selection import Calibration

    if out.is_dir():
        raise CredaxError(f"--out names a file, such as calibration.json, but {out} is a folder")
    if out.is_file() and out.stat().st_size:
        try:
            Calibration.load(out)
        except CredaxError:
            raise CredaxError(
                f"--out would overwrite {out}, which is not a calibration that credax can read"
            ) from None
    out.parent.mkdir(parents=True, exist_ok=True)
    calibration = fit(
        inputs,
        agents=names(agents),
        risk=risk,
        seed=seed,
        method=method,
        prune=prune,
        per=per,
        names=named,
        beta_for=beta_for,
        split=split,
        columns=parse_columns(column or []),
    )
    calibration.save(out)
    for label, text in (*_summary(calibration), ("Calibration", str(out))):
        print(f"{label:<12} {plain(text)}")


def _summary(calibration: "Calibration") -> list[tuple[str, str]]:
    fitted_on, review = calibration.fitted_on, calibration.review
    held_back = min(loss for _, loss in fitted_on.history)
    promise = (
        "a plain default; --risk sets one with a guarantee"
        if review.risk is None
        else f"risk at most {review.risk:.1%}, with 90% confidence"
    )
    below = f"below confidence {review.min_confidence:.3f}"
    ranked = sorted(calibration.to_json()["reliability"].items(), key=lambda item: -item[1])
    return [
        ("Fitted on", fitted_on.description),
        ("Loss", f"{held_back:.3f} on held-back questions, after {len(fitted_on.history)} epochs"),
        ("Beta", f"{calibration.beta:.3f}"),
        *(
            ("" if rank else "Reliability", f"{value:+.2f} {agent}")
            for rank, (agent, value) in enumerate(ranked)
        ),
        ("Review", f"{'every question' if review.min_confidence > 1 else below} ({promise})"),
    ]
