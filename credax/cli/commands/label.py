"""`credax label`: hand out questions to label, and take the labels into the run."""

from pathlib import Path
from typing import Annotated

import typer

from credax.cli.options import RunFolder
from credax.errors import CredaxError
from credax.plumbing.printing import plain


def command(
    folder: RunFolder,
    files: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[FILE...]",
            help="A filled-in sheet, the page's download, or any table of `id` and `gold`.",
        ),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option("--next", metavar="N", help="Write the next N questions of the random order."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="That sheet: .csv, .xlsx or .jsonl (DIR/todo.csv)."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace --out even if it is not an untouched sheet.")
    ] = False,
    risk: Annotated[
        float | None,
        typer.Option(
            metavar="R",
            help="Accept only picks of which, with 90% confidence, at most this share is wrong. "
            "Later fits keep it, until 0 withdraws it.",
        ),
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Write a sheet of questions to label, or keep labels, fit to them and decide again."""
    from credax.cli.printing import print_labelled
    from credax.runs.result import open_run

    if out and count is None:
        raise CredaxError("--out names a sheet to write: say how many questions, as in --next 30")
    run = open_run(folder)
    if files or risk is not None or count is None:
        print_labelled(run, run.label(files or None, risk=risk, progress=not quiet))
    if count is not None:
        sheet = run.write_sheet(out or folder / "todo.csv", count, force=force)
        print(plain(f"Fill in the gold of {sheet} from the top, with ? where you cannot tell."))
        print(plain(f"Then: credax label {folder} {sheet}"))
