"""Questions made ready for the solver, and the one function from a calibration to their bounds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.decision import RemovedEdge
from credax.selection.evidence import judge
from credax.selection.intervals import Scored, encode, intervals, intervals_by_question, offsets
from credax.selection.network.noisy_or import final_steps, wire, with_stand_ins
from credax.selection.network.pruning import Step, removals
from credax.selection.options import Options
from credax.solver import Bounds, TableCircuit, TooWide, compile_tables, pack_tables, table_bounds
from credax.solver.compiler.from_noisy_or import as_tables
from credax.solver.compiler.treewidth import cells, elimination_order, width
from credax.solver.device.hardware import tracing
from credax.solver.propagation import MAX_ITERATIONS, graph_bounds, pack_graphs

# What the method "auto" spends on one question, each a second or two of a CPU core: cells of the
# exact solver's tables, and steps of pruning times the square of the edges.
_CELLS, _PRUNING_WORK = 2**17, 2**23
# Fewer atoms than this seldom have that many cells, and are spared the count.
_MANY_ATOMS = 256


@dataclass(frozen=True, eq=False)
class Problem:
    """One question with at least one answer, and the way its bounds will be found.

    `method` is "exact", "pruned" (exact, on what pruning left) or "propagate", which needs no
    circuit. The wiring in `scored` lacks the edges in `pruned`.
    """

    id: str
    scored: Scored
    circuit: TableCircuit | None
    method: str = "exact"
    notes: tuple[str, ...] = ()
    pruned: tuple[RemovedEdge, ...] = ()
    max_iterations: int = MAX_ITERATIONS


def score(case: Case, per: str) -> Scored:
    """Wire a question's graph and collect what its judges say."""
    graph = with_stand_ins(case.graph)
    return Scored(graph, *judge(graph, case.scores, per), wire(graph))


def prepare(cases: Sequence[Case], calibration: Calibration, options: Options) -> list[Problem]:
    """Choose each question's method and compile its structure. Pruning reads `calibration`."""
    return [_prepare(case, calibration, options) for case in cases]


def _prepare(case: Case, calibration: Calibration, options: Options) -> Problem:
    scored = score(case, calibration.per)
    whole = Problem(case.id, scored, None, "propagate", max_iterations=options.max_iterations)
    steps = _steps(scored, calibration, options)
    problem = _without(whole, list(steps)) if options.prune else whole
    if options.method == "propagate":
        return problem
    try:
        return _compiled(problem, options)
    except TooWide as error:
        if options.method == "exact":
            return _shortened(case, calibration.per, options)
        return problem if options.prune else _narrowed(whole, error.width, steps, options)


def _steps(scored: Scored, calibration: Calibration, options: Options) -> Iterator[Step]:
    # Worked out for this question alone: the rounding of a batch could turn a tie between edges.
    slots = np.asarray(intervals_by_question([scored], calibration)[0].slots)
    yield from removals(scored.wiring.graph, slots, float(np.asarray(calibration.beta)), options)


def _without(problem: Problem, steps: Sequence[Step]) -> Problem:
    wiring = problem.scored.wiring
    source, target = wiring.graph.source, wiring.graph.target
    kept = np.ones(len(source), bool)
    kept[[step.edge for step in steps]] = False
    pruned = tuple(
        RemovedEdge(int(source[e]), int(target[e]), wiring.relations[e], float(f"{cost:.3g}"))
        for e, cost, *_ in steps
    )
    return replace(
        problem, scored=replace(problem.scored, wiring=wiring.keeping(kept)), pruned=pruned
    )


def _compiled(problem: Problem, options: Options) -> Problem:
    tables = as_tables(problem.scored.wiring.graph)[0]
    if options.method == "auto" and len(tables.parents) > _MANY_ATOMS:
        order = elimination_order((*parents, atom) for atom, parents in enumerate(tables.parents))
        if cells(order) > _CELLS:
            raise TooWide("the graph's tables have too many cells", width(order))
    circuit = compile_tables(tables, options.max_treewidth)
    return replace(problem, circuit=circuit, method="pruned" if problem.pruned else "exact")


def _narrowed(whole: Problem, found: int, steps: Iterator[Step], options: Options) -> Problem:
    """Prune only until the graph can be solved. If it never can, propagate with every edge."""
    edges = len(whole.scored.wiring.relations)
    budget = min(options.prune_budget, _PRUNING_WORK // edges**2)
    taken: list[Step] = []
    while True:
        # A removal seldom lowers the width by more than one, so trying sooner would be wasted.
        excess = max(1, found - options.max_treewidth)
        if excess > budget - len(taken) or not (more := list(islice(steps, excess))):
            return whole
        taken += more
        try:
            return _compiled(_without(whole, taken), options)
        except TooWide as error:
            found = error.width


def _shortened(case: Case, per: str, options: Options) -> Problem:
    """An exact solution of less: each candidate's last claim, or else none of its claims."""

    def cut(steps: int, note: str) -> Problem:
        scored = score(replace(case, graph=final_steps(case.graph, steps)), per)
        return Problem(case.id, scored, None, notes=(note,))

    try:
        return _compiled(cut(1, "final_steps"), options)
    except TooWide:
        # With no claims the graph is a tree, which any limit on width should let through.
        return _compiled(cut(0, "no_claims"), Options(method="exact"))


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

        circuits = [problem.circuit for problem in problems if problem.circuit is not None]
        graphs = [problem.scored.wiring.graph for problem in problems if problem.circuit is None]
        loose = np.array([problem.circuit is None for problem in problems])
        self._tables = pack_tables(circuits, self.first_slot[:-1][~loose].tolist())
        self._graphs = pack_graphs(graphs, self.first_slot[:-1][loose].tolist())
        self._cap = max(problem.max_iterations for problem in problems)
        self._places = np.repeat(loose, np.diff(self.first)).argsort(stable=True).argsort()

    def __call__(self, calibration: Calibration) -> Bounds:
        return self.of_slots(intervals(calibration, self.inputs).slots)

    def of_slots(self, slots: Float[Array | np.ndarray, "2 slots"]) -> Bounds:
        """The second half of the function: from the networks' intervals on."""
        lower, upper = slots
        if not self._graphs.sheets:
            return table_bounds(self._tables, lower, upper)
        propagated = graph_bounds(self._graphs, lower, upper, self._cap)
        if not self._tables.buckets:
            return propagated
        xp: Any = jnp if tracing(slots) else np
        merged: Bounds = jax.tree.map(
            lambda *parts: xp.concatenate(parts)[self._places],
            table_bounds(self._tables, lower, upper),
            propagated,
        )
        return merged
