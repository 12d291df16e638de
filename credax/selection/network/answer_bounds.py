"""From a calibration to the bounds of many questions' answers."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from credax.selection.calibration.parameters import Calibration
from credax.selection.encoding import encode, offsets
from credax.selection.intervals import as_vector, intervals, intervals_by_question, under_ceiling
from credax.selection.network.method import Prepared
from credax.selection.network.text import answer_names, pairwise_network
from credax.solver import Bounds, Status, bounds_many, pack_tables, table_bounds, tracing
from credax.solver.propagation import graph_bounds, pack_graphs

Slots = Float[Array | np.ndarray, " slots"]


class AnswerBounds:
    """The bounds of some questions' answers as a differentiable function of a calibration.

    Answers come flat, question after question. So do *outcomes*: the answers and "none of these".
    Any calibration that differs from the one given here in its numbers alone may be passed.
    """

    def __init__(self, questions: Sequence[Prepared], calibration: Calibration) -> None:
        self._evidence = [question.evidence for question in questions]
        networks = [evidence.wiring.graph for evidence in self._evidence]
        self.first_outcome = offsets([network.answers for network in networks])
        self.first_slot = offsets([network.slots for network in networks])
        self.answers_at = np.delete(np.arange(self.first_outcome[-1]), self.first_outcome[1:] - 1)
        self.encode_for(calibration)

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

    def encode_for(self, calibration: Calibration) -> None:
        """Serve a calibration with other names, survey or doubt, on the same networks."""
        self.inputs = encode(self._evidence, calibration)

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
