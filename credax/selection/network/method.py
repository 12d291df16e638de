"""From questions and a calibration to the bounds of their answers.

Each question is first given its method: it is solved exactly, pruned first, or propagated.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import compress, islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from credax.claims.graph import ClaimGraph
from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.decision import RemovedEdge
from credax.selection.encoding import Evidence, encode, gather_evidence, offsets
from credax.selection.intervals import as_vector, intervals, intervals_by_question, under_ceiling
from credax.selection.network.noisy_or import final_steps, with_stand_ins
from credax.selection.network.pruning import Removal, removals
from credax.selection.network.text import answer_names, pairwise_network
from credax.selection.options import Options
from credax.solver import Bounds, Status, bounds_many, pack_tables, table_bounds, tracing
from credax.solver.compiler.elimination import MAX_CELLS, TooWide
from credax.solver.compiler.from_tables import NoisyOr, TableCircuit, as_tables, compile_tables
from credax.solver.propagation import MAX_ITERATIONS, graph_bounds, pack_graphs

# What the method "auto" spends on one question, each a second or two of a CPU core: cells of the
# exact solver's tables, and steps of pruning times the square of the edges.
_CELLS, _PRUNING_WORK = 2**17, 2**23

# An atom's table doubles with each parent, and in the pairwise reading no helper atom splits it.
MAX_PARENTS = 6

Slots = Float[Array | np.ndarray, " slots"]


@dataclass(frozen=True, eq=False)
class Prepared:
    """One question with at least one answer, and the way its bounds will be found.

    `method` is "exact", "pruned" (exact, on what pruning left) or "propagate". Without a `circuit`,
    messages give the bounds. The wiring in `evidence` lacks the edges in `pruned`.
    """

    id: str
    evidence: Evidence
    circuit: TableCircuit | None
    method: str = "exact"
    notes: tuple[str, ...] = ()
    pruned: tuple[RemovedEdge, ...] = ()
    max_iterations: int = MAX_ITERATIONS

    @property
    def status(self) -> Status:
        """That of a solve which succeeds. Only the whole graph's bounds are called converged."""
        return Status.CONVERGED if self.method == "exact" and not self.notes else Status.APPROXIMATE


def prepare(cases: Sequence[Case], calibration: Calibration, options: Options) -> list[Prepared]:
    """Choose each question's method and compile its structure. Pruning reads `calibration`."""
    return [_prepare(case, calibration, options) for case in cases]


def _prepare(case: Case, calibration: Calibration, options: Options) -> Prepared:
    evidence = gather_evidence(case, calibration)
    whole = Prepared(case.id, evidence, None, "propagate", max_iterations=options.max_iterations)
    steps = _steps(evidence, calibration, options)
    question = _without(whole, list(steps)) if options.prune else whole
    if options.method == "propagate":
        return question
    try:
        return _compiled(question, options)
    except TooWide as error:
        if options.method == "exact":
            return _shortened(case, calibration, options)
        return question if options.prune else _narrowed(whole, error.width, steps, options)


def _steps(evidence: Evidence, calibration: Calibration, options: Options) -> Iterator[Removal]:
    # Worked out for this question alone: the rounding of a batch could turn a tie between edges.
    slots = np.asarray(intervals_by_question([evidence], calibration)[0].slots)
    yield from removals(evidence.wiring.graph, slots, float(np.asarray(calibration.beta)), options)


def _without(question: Prepared, steps: Sequence[Removal]) -> Prepared:
    wiring = question.evidence.wiring
    kept = np.ones(len(wiring.relations), bool)
    kept[[step.edge for step in steps]] = False
    pruned = tuple(
        RemovedEdge(
            source=int(wiring.graph.source[step.edge]),
            target=int(wiring.graph.target[step.edge]),
            relation=wiring.relations[step.edge],
            cost=float(f"{step.cost:.3g}"),
        )
        for step in steps
    )
    evidence = replace(question.evidence, wiring=wiring.keeping(kept))
    return replace(question, evidence=evidence, pruned=pruned)


def _compiled(question: Prepared, options: Options) -> Prepared:
    graph, thrifty = question.evidence.wiring.graph, options.method == "auto"
    circuit = None if graph.is_votes else _circuit(graph, options.max_treewidth, thrifty)
    return replace(question, circuit=circuit, method="pruned" if question.pruned else "exact")


@lru_cache(maxsize=64)
def _circuit(graph: NoisyOr, max_width: int, thrifty: bool) -> TableCircuit:
    """Questions of one structure have the same `graph`, and so share their circuit."""
    return compile_tables(as_tables(graph)[0], max_width, _CELLS if thrifty else MAX_CELLS)


def _narrowed(whole: Prepared, found: int, steps: Iterator[Removal], options: Options) -> Prepared:
    """Prune only until the graph can be solved. If it never can, propagate with every edge."""
    edges = len(whole.evidence.wiring.relations)
    budget = min(options.prune_budget, _PRUNING_WORK // edges**2)
    taken: list[Removal] = []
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


def _shortened(case: Case, calibration: Calibration, options: Options) -> Prepared:
    """An exact solution of less: each candidate's last claim, or else none of its claims."""

    def cut(steps: int, note: str) -> Prepared:
        evidence = gather_evidence(replace(case, graph=final_steps(case.graph, steps)), calibration)
        return Prepared(case.id, evidence, None, notes=(note,))

    try:
        return _compiled(cut(1, "final_steps"), options)
    except TooWide:
        # With no claims the graph is a tree, which any limit on width should let through.
        return _compiled(cut(0, "no_claims"), Options(method="exact"))


def prepare_pairwise(case: Case, calibration: Calibration) -> Prepared:
    """For one sentence per edge: the case, cut to its final steps if it has too many parents."""
    graph, notes = case.graph, tuple[str, ...]()
    for steps in (2, 1):
        if _most_parents(graph) > MAX_PARENTS:
            graph, notes = final_steps(case.graph, steps), ("final_steps",)
    evidence = gather_evidence(replace(case, graph=graph), calibration)
    return Prepared(case.id, evidence, None, notes=notes)


def _most_parents(graph: ClaimGraph) -> int:
    parents: dict[int | str, set[int]] = defaultdict(set)
    for source, target, _ in graph.edges:
        parents[target].add(source)
    for reading in with_stand_ins(graph).readings:
        if reading.answer is not None:
            parents[reading.answer] |= {mention.claim for mention in reading.mentions}
            for answer in graph.answers:
                parents[answer].add(reading.mentions[-1].claim)
    return max(map(len, parents.values()))


class AnswerBounds:
    """The bounds of some questions' answers as a differentiable function of a calibration.

    Answers come flat, question after question. So do *outcomes*: the answers and "none of these".
    Any calibration that differs from the one given here in its numbers alone may be passed.
    """

    def __init__(self, questions: Sequence[Prepared], calibration: Calibration) -> None:
        self.inputs = encode([question.evidence for question in questions], calibration)
        networks = [question.evidence.wiring.graph for question in questions]
        self.first_outcome = offsets([network.answers for network in networks])
        self.first_slot = offsets([network.slots for network in networks])
        self.answers_at = np.delete(np.arange(self.first_outcome[-1]), self.first_outcome[1:] - 1)

        self._max_iterations = max(question.max_iterations for question in questions)
        circuits = [question.circuit for question in questions if question.circuit is not None]
        by_messages = np.array([question.circuit is None for question in questions])
        graphs, first = list(compress(networks, by_messages)), self.first_slot[:-1]
        self._tables = pack_tables(circuits, first[~by_messages]) if circuits else None
        self._graphs = pack_graphs(graphs, first[by_messages]) if graphs else None
        # The outcomes of circuits come before those of messages, and this puts them back in order.
        outcomes = np.diff(self.first_outcome)
        self._in_order = by_messages.repeat(outcomes).argsort(stable=True).argsort()
        self._solved = np.repeat([question.status for question in questions], outcomes)

    def __call__(self, calibration: Calibration) -> Bounds:
        lower, upper = intervals(as_vector(calibration), self.inputs).slots
        found = self.outcomes(lower, upper)
        return Bounds(*(part[self.answers_at] for part in (found.lower, found.upper, found.code)))

    def outcome_ends(self, lower: Slots, upper: Slots) -> tuple[Array, Array]:
        """`outcomes` without the status, for `jax.vjp`."""
        bounds = self.outcomes(lower, upper)
        return bounds.lower, bounds.upper

    def outcomes(self, lower: Slots, upper: Slots) -> Bounds:
        """The second half of the function: from the networks' intervals to every outcome."""
        parts = [table_bounds(self._tables, lower, upper)] if self._tables else []
        if self._graphs:
            parts.append(graph_bounds(self._graphs, lower, upper, self._max_iterations))
        found = jax.tree.map(self._merged, *parts) if len(parts) > 1 else parts[0]
        is_solved = found.code <= Status.APPROXIMATE.value
        code = found.code.__array_namespace__().where(is_solved, self._solved, found.code)
        return Bounds(under_ceiling(found.lower, self.inputs), found.upper, code.astype(np.int32))

    def _merged(self, *parts: Any) -> Any:
        # In NumPy outside a trace, as JAX would compile for each size of batch.
        return (jnp if tracing(parts) else np).concatenate(parts)[self._in_order]


def pairwise_bounds(questions: Sequence[Prepared], calibration: Calibration) -> Bounds:
    """Every answer's bounds in the pairwise reading, which the general solver finds."""
    evidence = [question.evidence for question in questions]
    queries, statuses = [], []
    for question, ends in zip(questions, intervals_by_question(evidence, calibration), strict=True):
        graph = question.evidence.graph
        network = pairwise_network(graph, ends.candidates, ends.claims)
        queries += [(network, answer) for answer in answer_names(graph)]
        statuses += [question.status] * len(graph.answers)
    found = bounds_many(queries)
    return Bounds(found.lower, found.upper, np.maximum(found.code, statuses))
