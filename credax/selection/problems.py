"""Questions made ready for the solver, and the one function from a calibration to their bounds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Array, Float

from credax.selection.calibration import Calibration
from credax.selection.case import Case
from credax.selection.decision import RemovedEdge
from credax.selection.intervals import Scored, encode, intervals, offsets
from credax.selection.judges import judge
from credax.selection.options import Options
from credax.selection.wiring import final_steps, wire, with_stand_ins
from credax.solver import Bounds, TableCircuit, TooWide, compile_tables, pack_tables, table_bounds
from credax.solver.noisy_or import as_tables

MAX_WIDTH = 12


@dataclass(frozen=True, eq=False)
class Problem:
    """One question with at least one answer, and the way its bounds will be found."""

    id: str
    scored: Scored
    circuit: TableCircuit | None
    method: str = "exact"
    notes: tuple[str, ...] = ()
    pruned: tuple[RemovedEdge, ...] = ()


def score(case: Case, per: str) -> Scored:
    """Wire a question's graph and collect what its judges say."""
    graph = with_stand_ins(case.graph)
    return Scored(graph, *judge(graph, case.scores, per), wire(graph))


def prepare(cases: Sequence[Case], calibration: Calibration, options: Options) -> list[Problem]:
    """Choose each question's method and compile its structure."""
    return [_exact(case, calibration.per) for case in cases]


def _exact(case: Case, per: str) -> Problem:
    def compiled(case: Case) -> Problem:
        scored = score(case, per)
        return Problem(
            case.id, scored, compile_tables(as_tables(scored.wiring.graph)[0], MAX_WIDTH)
        )

    for steps, note in ((None, ()), (1, ("final_steps",))):
        graph = case.graph if steps is None else final_steps(case.graph, steps)
        try:
            return replace(compiled(replace(case, graph=graph)), notes=note)
        except TooWide:
            continue
    return replace(compiled(replace(case, graph=final_steps(case.graph, 0))), notes=("no_claims",))


class AnswerBounds:
    """The bounds of some questions' answers as a differentiable function of a calibration.

    Answers come flat, question after question; question i has `first[i]` to `first[i + 1]`.
    Any calibration with the names and standards of the one given here may be passed.
    """

    def __init__(self, problems: Sequence[Problem], calibration: Calibration) -> None:
        scored = [problem.scored for problem in problems]
        self.first = offsets([len(each.graph.answers) for each in scored])
        self.first_slot = offsets([each.wiring.graph.slots for each in scored])
        self.inputs = encode(scored, calibration)
        self._tables = pack_tables([problem.circuit for problem in problems], self.first_slot[:-1])

    def __call__(self, calibration: Calibration) -> Bounds:
        return self.of_slots(intervals(calibration, self.inputs).slots)

    def of_slots(self, slots: Float[Array | np.ndarray, "2 slots"]) -> Bounds:
        """The second half of the function: from the networks' intervals on."""
        lower, upper = slots
        return table_bounds(self._tables, lower, upper)
