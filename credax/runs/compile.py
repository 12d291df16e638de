"""A run's bounds as a differentiable function of the calibration."""

from collections.abc import Hashable
from dataclasses import replace
from os import PathLike

import jax

from credax.errors import CredaxError
from credax.runs.result import Run, as_run
from credax.selection import Calibration
from credax.selection.network.answer_bounds import AnswerBounds
from credax.selection.network.method import Prepared, prepare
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
        self._cases, self._run = cases, run
        self._prepared: dict[bool, list[Prepared]] = {}
        self._layouts: dict[Hashable, AnswerBounds] = {}

    def __call__(self, calibration: Calibration) -> Bounds:
        layout = jax.tree.structure(calibration)
        if layout not in self._layouts:
            with jax.ensure_compile_time_eval():
                self._layouts[layout] = AnswerBounds(self._networks(calibration), calibration)
        return self._layouts[layout](calibration)

    def _networks(self, calibration: Calibration) -> list[Prepared]:
        """Calibrations of version 1 have networks of their own, without "none of these"."""
        is_old = calibration.doubt is None
        if is_old not in self._prepared:
            own, options = self._run.calibration, self._run.options
            if (own.doubt is None) != is_old:
                own = replace(
                    Calibration.initial() if is_old else Calibration.default(), per=own.per
                )
            self._prepared[is_old] = prepare(self._cases, options.applied_to(own), options)
        return self._prepared[is_old]


def compile_run(run: Run | str | PathLike[str]) -> RunBounds:
    """Compile a run's questions once, to study or fit their bounds with a loss of your own.

    Args:
        run: A run or its folder.

    Returns:
        A function from a `Calibration` to the `Bounds` of all the run's answers.
    """
    return RunBounds(as_run(run, "compile_run"))
