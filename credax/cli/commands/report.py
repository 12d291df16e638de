"""`credax report`: one HTML file in which to look through a run and label its questions."""

from pathlib import Path
from typing import Annotated

import typer

from credax.cli.options import RunFolder
from credax.plumbing.printing import plain


def command(
    folder: RunFolder,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where to write the page, in place of DIR/report.html."),
    ] = None,
    review_only: Annotated[
        bool, typer.Option("--review-only", help="Hold only the questions that go to review.")
    ] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="Hold at most N questions, the least sure ones. 5,000 unless given."
        ),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the file even if it is not a report.")
    ] = False,
) -> None:
    """Write a page with a run's summary and review queue. It works offline."""
    from credax.views.report import write_report

    path = write_report(folder, out, review_only=review_only, limit=limit, force=force)
    print(plain(str(path)))
