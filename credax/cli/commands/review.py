"""The commands of the review loop: `credax report`, `credax label` and `credax export`."""

from pathlib import Path
from typing import Annotated

import typer

from credax.cli.options import Force, Quiet, RunFolder
from credax.cli.printing import print_labelled
from credax.errors import CredaxError
from credax.plumbing.printing import plain


def report(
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
        typer.Option(metavar="N", help="Hold at most N questions, the least sure (default 5,000)."),
    ] = None,
    force: Force = False,
) -> None:
    """Write a page with a run's summary and review queue. It works offline."""
    from credax.views.report import write_report

    path = write_report(folder, out, review_only=review_only, limit=limit, force=force)
    print(plain(str(path)))


def label(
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
    force: Force = False,
    risk: Annotated[
        float | None,
        typer.Option(
            metavar="R",
            help="Accept only picks of which, with 90% confidence, at most this share is wrong. "
            "Later fits keep it, until 0 withdraws it.",
        ),
    ] = None,
    quiet: Quiet = False,
) -> None:
    """Write a sheet of questions to label, or keep labels, fit to them and decide again."""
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


def export(
    folder: RunFolder,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv, .parquet or .xlsx file.")],
    force: Force = False,
) -> None:
    """Write a row for each question: its final answer, the pick, its bounds and a reply."""
    from credax.views.export import write_decisions

    print(plain(str(write_decisions(folder, out, force=force))))
