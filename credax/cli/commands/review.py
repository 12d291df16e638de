"""The commands of the review loop: `report`, `label`, `eval` and `export`."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from credax.cli.options import Flag, Force, Quiet, RunFolder, keywords, taking
from credax.cli.printing import print_labelled
from credax.errors import CredaxError
from credax.plumbing.printing import plain

Format = Literal["text", "markdown", "latex", "csv", "json"]

_PAGE = {
    "out": Flag(Path, "FILE", "Where to write the page, in place of DIR/report.html."),
    "review_only": Flag(bool, "--review-only", "Hold only the questions that go to review."),
    "limit": Flag(int, "N", "Hold at most N questions, the least sure ones (default 5,000)."),
}
_FILES = "A filled-in sheet, the page's download, or any table of `id` and `gold`."
_RISK = (
    "Accept only picks of which, with 90% confidence, at most this share is wrong. "
    "Later fits keep it, until 0 withdraws it."
)
_SHEET = {
    "next": Flag(int, "N", "Write the next N questions of the random order."),
    "out": Flag(Path, "FILE", "That sheet: .csv, .xlsx or .jsonl (DIR/todo.csv)."),
}


@taking({"Page": _PAGE})
def report(folder: RunFolder, force: Force = False, **flags: Any) -> None:
    """Write a page with a run's summary and review queue. It works offline."""
    from credax.views.report import write_report

    print(plain(str(write_report(folder, force=force, **keywords(flags)))))


@taking({"Sheet": _SHEET})
def label(
    folder: RunFolder,
    files: Annotated[list[str] | None, typer.Argument(metavar="[FILE...]", help=_FILES)] = None,
    risk: Annotated[float | None, typer.Option(metavar="R", help=_RISK)] = None,
    force: Force = False,
    quiet: Quiet = False,
    **flags: Any,
) -> None:
    """Write a sheet of questions to label, or keep labels, fit to them and decide again."""
    from credax.runs.result import open_run

    count, out = flags["next"], flags["out"]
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


def evaluation(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Folders that `run` wrote.")
    ],
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="How to print the tables.")
    ] = "text",
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    by_group: Annotated[
        bool, typer.Option("--by-group", help="Show every method and agent for each group.")
    ] = False,
) -> None:
    """Say how good runs and their agents are, with or without gold, beside the baselines."""
    from credax.cli.printing import console
    from credax.runs.evaluation import evaluate, printers
    from credax.runs.evaluation.evaluating import compare
    from credax.runs.evaluation.tables import evaluation_tables
    from credax.runs.result import open_run

    if as_json and form not in ("text", "json"):
        raise CredaxError(f"--json and --format {form} ask for different things: give one")
    if len(folders) == 1:
        found = evaluate(folders[0])
        figures, tables = found.to_json(), evaluation_tables(found, by_group)
    else:
        figures, tables = compare(dict(zip(_names(folders), map(open_run, folders), strict=True)))

    if as_json or form == "json":
        print(json.dumps(figures, allow_nan=False))
    elif form == "text":
        printers.show(tables, console())
    elif form == "csv":
        print(printers.as_csv(tables))
    else:
        printer = printers.as_latex if form == "latex" else printers.as_markdown
        print(*map(printer, tables), sep="\n\n")


def _names(folders: list[Path]) -> list[str]:
    """The folders' own names or, where those are not enough, their paths and places."""
    for names in ([each.resolve().name for each in folders], list(map(str, folders))):
        if len(set(names)) == len(names):
            return names
    return [f"{each} ({number})" for number, each in enumerate(folders, 1)]
