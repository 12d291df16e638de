"""`credax eval`: how good a run and its agents are, or several runs in one table."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from credax.errors import CredaxError

Format = Literal["text", "markdown", "latex", "csv", "json"]


def command(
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
    from credax.runs.evaluation.several import compare
    from credax.runs.evaluation.tables import evaluation_tables
    from credax.runs.result import open_run

    if as_json and form not in ("text", "json"):
        raise CredaxError(f"--json and --format {form} ask for different things: give one")
    if len(folders) == 1:
        evaluation = evaluate(folders[0])
        figures, tables = evaluation.to_json(), evaluation_tables(evaluation, by_group)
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
