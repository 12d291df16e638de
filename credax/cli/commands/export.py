"""`credax export`: a run's decisions as a table for a spreadsheet or a data frame."""

from pathlib import Path
from typing import Annotated

import typer

from credax.cli.options import RunFolder
from credax.plumbing.printing import plain


def command(
    folder: RunFolder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .parquet or .xlsx file.")],
    force: Annotated[
        bool,
        typer.Option("--force", help="Replace the file even if it is not an untouched export."),
    ] = False,
) -> None:
    """Write a row for each question: its final answer, the pick, its bounds and a reply."""
    from credax.views.export import write_decisions

    print(plain(str(write_decisions(folder, out, force=force))))
