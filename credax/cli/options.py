"""Arguments and options that several commands share."""

from typing import Annotated

import typer

from credax.errors import CredaxError

_INPUT = "Input"

Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT...",
        help="Files, folders, - for standard input, or a data set such as gsm8k or math500.",
        show_default=False,
    ),
]
Agents = Annotated[
    str | None,
    typer.Option(metavar="A,B", help="Keep only these agents' answers.", rich_help_panel=_INPUT),
]
Split = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The data set's split.", rich_help_panel=_INPUT),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        "--column",
        metavar="FIELD=NAME",
        help="Your name for a field, as in question=Prompt. Repeatable.",
        rich_help_panel=_INPUT,
    ),
]
Kind = Annotated[
    str,
    typer.Option(
        metavar="auto|maths|literal|text",
        help="How answers are compared, where a question does not say.",
        rich_help_panel=_INPUT,
    ),
]
Limit = Annotated[
    int | None,
    typer.Option(metavar="N", help="Take only the first N questions.", rich_help_panel=_INPUT),
]
Seed = Annotated[int, typer.Option(metavar="N", help="Seed of all random draws.")]


def names(listed: str | None) -> list[str] | None:
    """The names in a comma-separated option."""
    if listed is None:
        return None
    if found := [name.strip() for name in listed.split(",") if name.strip()]:
        return found
    raise CredaxError(f"{listed!r} names no one: give names separated by commas")
