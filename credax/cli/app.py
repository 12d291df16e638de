"""The `credax` command: its subcommands, its start, and how errors and notices are shown."""

import gc
import os
import sys
import warnings
from importlib.metadata import version
from typing import Annotated, Any

import typer
from platformdirs import user_cache_path

from credax.cli.commands import demo, fit, hanabi, review, run, solve
from credax.errors import CredaxError, CredaxWarning
from credax.plumbing.interrupts import keeping_interrupts
from credax.plumbing.printing import plain

app = typer.Typer(
    help="Bound the probability of LLM answers, then pick one or flag the question for review.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("demo")(demo.command)
app.command("run")(run.command)
app.command("label")(review.label)
app.command("fit")(fit.command)
app.command("eval")(review.evaluation)
app.command("report")(review.report)
app.command("export")(review.export)
app.command("solve")(solve.command)
app.add_typer(hanabi.command, name="hanabi")


@app.callback(invoke_without_command=True)
def _options(
    shows_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Options that come before a command."""
    if shows_version:
        print(f"credax {version('credax')}")
        raise typer.Exit


def _show_notices_once() -> None:
    show_other, told = warnings.showwarning, set()

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if not issubclass(category, CredaxWarning):
            show_other(message, category, *place, **more)
        elif str(message) not in told:
            told.add(str(message))
            print(f"note: {plain(str(message))}", file=sys.stderr)

    warnings.showwarning = show


@keeping_interrupts()
def main() -> None:
    """Run the command line. A user's mistake exits 2 with a message and no traceback."""
    # Full collections walk all of JAX's modules, and took a tenth of a run at the usual rate.
    gc.set_threshold(50_000, 20, 100)
    use_compilation_cache()
    _show_notices_once()
    try:
        app()
    except (CredaxError, OSError) as error:
        print("error:", "\n".join(map(plain, str(error).splitlines())), file=sys.stderr)
        sys.exit(2)


def use_compilation_cache() -> None:
    """Keep compiled programs in the user's own cache folder, unless JAX is already told where.

    Cached programs are run as machine code, so a folder that others can write to is not used.
    """
    if "JAX_COMPILATION_CACHE_DIR" in os.environ:
        return
    try:
        folder = user_cache_path("credax", appauthor=False) / "jax"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):
        return
    if os.name == "posix" and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return
    if not os.access(folder, os.W_OK):
        return
    # JAX reads these when it is imported, which no command has done yet.
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
