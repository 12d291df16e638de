"""Bound the probability of LLM answers with Logical Credal Networks, then pick one or flag it."""

from typing import TYPE_CHECKING

from credax._lazy import lazy_exports

if TYPE_CHECKING:
    from credax.answers import extract_answer as extract_answer
    from credax.errors import CredaxError as CredaxError
    from credax.errors import CredaxWarning as CredaxWarning
    from credax.lcn import Network as Network
    from credax.lcn import load as load
    from credax.lcn import parse as parse
    from credax.runs.compile import compile_run as compile_run
    from credax.runs.evaluation import evaluate as evaluate
    from credax.runs.fit import fit as fit
    from credax.runs.result import Run as Run
    from credax.runs.result import open_run as open_run
    from credax.runs.run import run as run
    from credax.selection import Calibration as Calibration
    from credax.selection import Decision as Decision
    from credax.solver import Bounds as Bounds
    from credax.solver import Status as Status
    from credax.solver import bounds as bounds
    from credax.solver import bounds_many as bounds_many
    from credax.solver import compile as compile

# Names load on first use, so that `import credax` stays quick.
_EXPORTS = {
    "Bounds": "solver",
    "Calibration": "selection",
    "CredaxError": "errors",
    "CredaxWarning": "errors",
    "Decision": "selection",
    "Network": "lcn",
    "Run": "runs.result",
    "Status": "solver",
    "bounds": "solver",
    "bounds_many": "solver",
    "compile": "solver",
    "compile_run": "runs.compile",
    "evaluate": "runs.evaluation",
    "extract_answer": "answers",
    "fit": "runs.fit",
    "load": "lcn",
    "open_run": "runs.result",
    "parse": "lcn",
    "run": "runs.run",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)


def __dir__() -> list[str]:
    return __all__
