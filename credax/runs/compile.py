"""A run's bounds as a differentiable function of the calibration."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float

from credax.errors import CredaxError
from credax.runs.result import Run, as_run
from credax.selection import Calibration
from credax.selection.calibration.loss import Loss
from credax.selection.calibration.prior import prior_for
from credax.selection.decision import confidence
from credax.selection.encoding import places
from credax.selection.intervals import as_vector
from credax.selection.network.method import AnswerBounds, prepare
from credax.solver import Bounds


class RunBounds:
    """Maps a calibration to the bounds of every answer of a run.

    It is the function that `run` and `fit` use, and passes through `jax.grad`, `jit` and `vmap`.
    The graphs, pruned or not, stay as the run's own calibration left them.

    Attributes:
        answers: Each answer, as its question's id and its text.
        question: For each answer, the position of its question in the run.
        gold: For each answer, 1 if it is right and 0 if not; NaN without a label or a gold.
    """

    def __init__(self, run: Run) -> None:
        cases = [case for case in run.cases() if case.graph.answers]
        if run.options.semantics != "noisy-or" or not cases:
            raise CredaxError("only a noisy-or run with at least one answer can be differentiated")
        asked = {each.id: (at, each) for at, each in enumerate(run.questions)}
        self.answers = [(case.id, answer) for case in cases for answer in case.graph.answers]
        self.question = np.array([asked[id][0] for id, _ in self.answers])
        graded = ((asked[id][1], answer) for id, answer in self.answers)
        self.gold = np.array([np.nan if q.gold is None else q.is_right(a) * 1.0 for q, a in graded])
        self._prepared = prepare(cases, run.options.applied_to(run.calibration), run.options)
        self._bounds = partial(AnswerBounds, self._prepared)
        self._compiled: dict[Any, Any] = {}

    def __call__(self, calibration: Calibration) -> Bounds:
        bounds: Bounds = self._once(self._bounds, calibration)(calibration)
        return bounds

    def confidence(self, calibration: Calibration) -> Float[Array, " answers"]:
        """Each answer's midpoint less β widths."""
        bounds, beta = self(calibration), as_vector(calibration)[places(calibration, ["beta"])[0]]
        return confidence(bounds.lower, bounds.upper, beta)

    def loss(self, calibration: Calibration) -> Float[Array, ""]:
        """What `credax.fit` minimises on the labelled questions, about the bundled prior."""
        value: Array = self._once(self._loss, calibration)(calibration)
        return value

    def _once(self, build: Callable[[Calibration], Any], calibration: Calibration) -> Any:
        """What `build` makes for the calibrations that differ from this one in their numbers."""
        structure: Any = jax.tree.structure(calibration)
        if (build, structure) not in self._compiled:
            with jax.ensure_compile_time_eval():
                blank = structure.unflatten([0.0] * structure.num_leaves)
                self._compiled[build, structure] = build(blank)
        return self._compiled[build, structure]

    def _loss(self, calibration: Calibration) -> Loss:
        marks = np.split(self.gold, np.flatnonzero(np.diff(self.question)) + 1)
        pairs = [pair for pair in zip(self._prepared, marks, strict=True) if pair[1][0] >= 0]
        if not pairs:
            raise CredaxError("the loss needs labels, but no question of the run has a `gold`")
        questions, right = zip(*pairs, strict=True)
        return Loss(questions, right, calibration, prior_for(calibration, Calibration.default()))


def compile_run(run: Run | str | PathLike[str]) -> RunBounds:
    """Compile a run's questions once, to study or fit their bounds with a loss of your own.

    Args:
        run: A run or its folder.

    Returns:
        A function from a `Calibration` to the `Bounds` of all the run's answers.
    """
    return RunBounds(as_run(run, "compile_run"))
