"""The `credax` command: its subcommands, and how errors and notices reach the terminal."""

import sys
import warnings
from importlib import import_module
from importlib.util import find_spec

import typer

from credax.errors import CredaxError, CredaxWarning

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _credax() -> None:
    """Bound the probability of LLM answers, then pick one or flag the question for review."""


for _name in ("demo", "run", "fit", "eval", "report", "solve", "hanabi"):
    if find_spec(f"credax.cli.{_name}"):
        _command = import_module(f"credax.cli.{_name}").command
        if isinstance(_command, typer.Typer):
            app.add_typer(_command, name=_name)
        else:
            app.command(_name)(_command)


def main() -> None:
    """Run the command line. A user's mistake exits 2 with a message and no traceback."""
    default_format = warnings.formatwarning
    warnings.formatwarning = lambda message, category, *place: (  # type: ignore[assignment]
        f"note: {message}\n"
        if issubclass(category, CredaxWarning)
        else default_format(message, category, *place)
    )
    try:
        app()
    except (CredaxError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
