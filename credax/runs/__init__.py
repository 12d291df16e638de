"""Runs: reading questions, debate, scoring, the run folder, fitting and metrics."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from credax.runs.result import Run, open_run
    from credax.runs.running import run

# Names load on first use, so that reading questions or a run needs no optimiser or statistics.
_EXPORTS = {
    "Evaluation": "evaluation",
    "Run": "result",
    "evaluate": "evaluation",
    "fit": "fitting",
    "open_run": "result",
    "run": "running",
}
__all__ = ["Evaluation", "Run", "evaluate", "fit", "open_run", "run"]


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORTS[name]}"), name)
