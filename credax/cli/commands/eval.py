"""`credax eval`: a run's accuracy beside the baselines, or beside another run's."""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from credax.cli.options import RunFolder
from credax.errors import CredaxError


class Format(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    LATEX = "latex"
    CSV = "csv"
    JSON = "json"


def command(
    folder: RunFolder,
    other: Annotated[
        Path | None,
        typer.Argument(metavar="[OTHER_DIR]", help="Another run, to set beside the first."),
    ] = None,
    form: Annotated[
        Format, typer.Option("--format", case_sensitive=False, help="How to print the tables.")
    ] = Format.TEXT,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format json.")] = False,
    by_group: Annotated[
        bool, typer.Option("--by-group", help="Show every method and agent for each group.")
    ] = False,
) -> None:
    """Compare a run's picks with the gold answers, the votes and each agent, or another run."""
    from credax.cli.printing import console
    from credax.runs.evaluation import evaluate
    from credax.runs.evaluation.printers import PRINTERS, for_terminal
    from credax.runs.evaluation.side_by_side import side_by_side, side_by_side_tables
    from credax.runs.evaluation.tables import evaluation_tables

    if as_json and form not in (Format.TEXT, Format.JSON):
        raise CredaxError(f"--json and --format {form} ask for different things: give one")
    if other is None:
        evaluation = evaluate(folder)
        figures, tables = evaluation.to_json(), evaluation_tables(evaluation, by_group)
    else:
        both = side_by_side(folder, other)
        figures, tables = both.to_json(), side_by_side_tables(both)

    if as_json or form is Format.JSON:
        print(json.dumps(figures, allow_nan=False))
    elif form is Format.TEXT:
        console().print(for_terminal(tables))
    else:
        print(PRINTERS[form](tables))
