"""`credax eval`: a run's accuracy beside the baselines, and how well it flags its errors."""

import json
from pathlib import Path
from typing import Annotated

import typer


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `run` wrote.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print every figure as JSON.")] = False,
    by_group: Annotated[
        bool, typer.Option("--by-group", help="Show every method and agent for each group.")
    ] = False,
) -> None:
    """Compare a run's picks with the gold answers, the votes and each agent."""
    from credax.cli.printing import console
    from credax.runs.evaluation import evaluate
    from credax.runs.evaluation.text import report

    evaluation = evaluate(folder)
    if as_json:
        print(json.dumps(evaluation.to_json(), allow_nan=False))
    else:
        console().print(report(evaluation, by_group))
