"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from credax.errors import CredaxError

_INPUT, _ANSWERS = "Input", "Answers, unless a question says otherwise"


def option(group: str, metavar: str, help: str) -> Any:
    """An option that takes a value, listed by `--help` under the heading `group`."""
    return typer.Option(metavar=metavar, help=help, rich_help_panel=group)


def flag(group: str, name: str, help: str) -> Any:
    """An option without a value, listed by `--help` under the heading `group`."""
    return typer.Option(name, help=help, rich_help_panel=group)


RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `run` wrote.")]
Inputs = Annotated[
    list[str],
    typer.Argument(
        metavar="INPUT...",
        help="Files, folders, - for standard input, or a data set such as gsm8k or math500.",
        show_default=False,
    ),
]
Agents = Annotated[str | None, option(_INPUT, "A,B", "Keep only these agents' answers.")]
Split = Annotated[str | None, option(_INPUT, "NAME", "The data set's split.")]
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
    option(_ANSWERS, "KIND", "How answers are compared: auto, maths, literal, text, exact or set."),
]
Classes = Annotated[
    str | None, option(_ANSWERS, "A,B|FILE", "All possible answers, or a file with one a line.")
]
AnswerAt = Annotated[str | None, option(_ANSWERS, "PATH", "A dotted path into a JSON reply.")]
AnswerPattern = Annotated[
    str | None, option(_ANSWERS, "REGEX", "The answer is the first group of its last match.")
]
Fields = Annotated[str | None, option(_ANSWERS, "A,B", "Decide each field of a JSON reply.")]
Abstain = Annotated[
    list[str] | None, option(_ANSWERS, "REPLY", "A reply that means no answer. Repeatable.")
]
Limit = Annotated[int | None, option(_INPUT, "N", "Take only the first N questions.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Seed of all random draws.")]


def names(listed: str) -> list[str]:
    """The names in a comma-separated option."""
    if found := [name.strip() for name in listed.split(",") if name.strip()]:
        return found
    raise CredaxError(f"{listed!r} names no one: give names separated by commas")
