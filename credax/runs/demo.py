"""A first run, on a few bundled questions whose answers were written for it."""

import warnings
from pathlib import Path

from credax.errors import CredaxError, CredaxWarning
from credax.runs.result import Run
from credax.runs.run import run

QUESTIONS = Path(__file__).with_name("demo.jsonl")


def run_demo(panel: str | None = "tiny", out: Path | None = None) -> Run:
    """Score the bundled answers with `panel`, or judge their text if its models fail to load."""
    if panel is not None:
        try:
            return run(QUESTIONS, panel=panel, out=out)
        except CredaxError as error:
            warnings.warn(
                f"the models of the {panel} panel could not be used, so the answers are judged "
                f"from their text alone. The cause: {error}",
                CredaxWarning,
                stacklevel=2,
            )
    return run(QUESTIONS, out=out)
