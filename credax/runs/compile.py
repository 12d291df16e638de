"""A run's bounds as a differentiable function of the calibration."""

from collections.abc import Hashable
from os import PathLike

import jax

from credax.errors import CredaxError
from credax.runs.result import Run, as_run
from credax.selection import Calibration
from credax.selection.network.method import AnswerBounds, prepare
from credax.solver import Bounds


class RunBounds:
    """Maps a calibration to the bounds of every answer of a run; `answers[i]` is (id, answer).

    It is the function that `run` and `fit` use, and passes through `jax.grad`, `jit` and `vmap`.
    The graphs, pruned or not, stay as the run's own calibration left them.
    """

    def __init__(self, run: Run) -> None:
        cases = [case for case in run.cases() if case.graph.answers]
        if run.options.semantics != "noisy-or" or not cases:
            raise CredaxError("only a noisy-or run with at least one answer can be differentiated")
        self.answers = [(case.id, answer) for case in cases for answer in case.graph.answers]
        self._problems = prepare(cases, run.options.applied_to(run.calibration), run.options)
        self._layouts: dict[Hashable, AnswerBounds] = {}

    def __call__(self, calibration: Calibration) -> Bounds:
        layout = jax.tree.structure(
            (calibration.candidate, calibration.claim, calibration.reliability)
        )
        if layout not in self._layouts:
            with jax.ensure_compile_time_eval():
                self._layouts[layout] = AnswerBounds(self._problems, calibration)
        return self._layouts[layout](calibration)


def compile_run(run: Run | str | PathLike[str]) -> RunBounds:
    """Compile a run's questions once, to study or fit their bounds with a loss of your own."""
    return RunBounds(as_run(run, "compile_run"))
