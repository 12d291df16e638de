"""Bound the probability of LLM answers with Logical Credal Networks, then pick one or flag it."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `import credax` stays quick.
_EXPORTS = {
    "CredaxError": "errors",
    "CredaxWarning": "errors",
    "Network": "lcn",
    "load": "lcn",
    "parse": "lcn",
    "Bounds": "solver",
    "Status": "solver",
    "bounds": "solver",
    "bounds_many": "solver",
    "compile": "solver",
    "extract_answer": "claims",
    "Calibration": "selection",
    "Decision": "selection",
    "Run": "runs",
    "compile_run": "runs.differentiable",
    "evaluate": "runs",
    "fit": "runs",
    "open_run": "runs",
    "run": "runs",
}
__all__ = sorted(_EXPORTS)


def __getattr__(name: str) -> Any:
    if name not in _EXPORTS:
        raise AttributeError(f"module 'credax' has no attribute {name!r}")
    return getattr(import_module(f"credax.{_EXPORTS[name]}"), name)


def __dir__() -> list[str]:
    return __all__
