"""Options that commands share, and flags that stand for the keyword arguments of a function."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from credax.errors import CredaxError

RunFolder = Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `run` wrote.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace the file even if it is not as credax left it.")
]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]


class Flag(NamedTuple):
    """An option that takes a value of this `kind`, or for `bool` none.

    `shown` is how `--help` shows that value, or the whole spelling of an option without one.
    """

    kind: Any
    shown: str
    help: str

    def parameter(self, name: str, group: str) -> Parameter:
        switch = typer.Option(self.shown, help=self.help, rich_help_panel=group)
        flag = switch if self.kind is bool else option(group, self.shown, self.help)
        annotation = Annotated[self.kind | None, flag]  # type: ignore[name-defined]
        return Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


INPUT = {
    "agents": Flag(str, "A,B", "Keep only these agents' answers."),
    "split": Flag(str, "NAME", "The data set's split."),
    "column": Flag(list[str], "FIELD=NAME", "Your name for a field, as in gold=Label. Repeatable."),
    "seed": Flag(int, "N", "Seed of all random draws (default 0)."),
}
ANSWERS = {
    "kind": Flag(str, "KIND", "How they are compared: auto, maths, literal, text, exact or set."),
    "classes": Flag(str, "A,B|FILE", "All possible answers, or a file with one a line."),
    "answer_at": Flag(str, "PATH", "A dotted path into a JSON reply."),
    "answer_pattern": Flag(str, "REGEX", "The answer is the first group of its last match."),
    "fields": Flag(str, "A,B", "Decide each field of a JSON reply."),
    "abstain": Flag(list[str], "REPLY", "A reply that means no answer. Repeatable."),
}
SOLVING = {
    "method": Flag(str, "auto|exact|propagate", "How bounds are found (default auto)."),
    "per": Flag(str, "token|byte", "What log-likelihoods are averaged over."),
    "prune": Flag(bool, "--prune", "Drop edges that change little."),
}
ANSWERS_HEADING = "Answers, unless a question says otherwise"


def option(group: str, metavar: str, help: str) -> Any:
    """An option that takes a value, listed by `--help` under the heading `group`."""
    return typer.Option(metavar=metavar, help=help, rich_help_panel=group)


def taking(groups: Mapping[str, Mapping[str, Flag]]) -> Callable[[Any], Any]:
    """Spell out a command's `**flags`, by their headings in `--help`. One not given is None."""

    def spell_out(command: Any) -> Any:
        *parameters, _ = signature(command).parameters.values()
        for group, flags in groups.items():
            parameters += [flag.parameter(name, group) for name, flag in flags.items()]
        command.__signature__ = Signature(parameters)
        return command

    return spell_out


def keywords(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that were given, as keyword arguments. The others keep Python's defaults."""
    from credax.inputs import parse_columns

    given = {name: value for name, value in flags.items() if value is not None}
    if "agents" in given:
        given["agents"] = names(given["agents"])
    if "column" in given:
        given["columns"] = parse_columns(given.pop("column"))
    return given


def names(listed: str) -> list[str]:
    """The names in a comma-separated option."""
    if found := [name.strip() for name in listed.split(",") if name.strip()]:
        return found
    raise CredaxError(f"{listed!r} names no one: give names separated by commas")
