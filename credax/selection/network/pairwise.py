"""The pairwise reading: one sentence per edge, bounded by the general solver."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from credax.claims.graph import ClaimGraph
from credax.selection.calibration.parameters import Calibration
from credax.selection.case import Case
from credax.selection.encoding import gather_evidence
from credax.selection.intervals import intervals_by_question
from credax.selection.network.method import Prepared
from credax.selection.network.noisy_or import final_steps, with_stand_ins
from credax.selection.network.text import answer_names, pairwise_network
from credax.solver import Bounds, bounds_many

# An atom's table doubles with each parent, and here no helper atom can split it.
MAX_PARENTS = 6


def prepare_pairwise(case: Case, calibration: Calibration) -> Prepared:
    """The case, cut to its final steps where an atom would have too many parents."""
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


def pairwise_bounds(questions: Sequence[Prepared], calibration: Calibration) -> Bounds:
    """The bounds of every answer, question after question."""
    evidence = [question.evidence for question in questions]
    queries, statuses = [], []
    for question, ends in zip(questions, intervals_by_question(evidence, calibration), strict=True):
        graph = question.evidence.graph
        network = pairwise_network(graph, ends.candidates, ends.claims)
        queries += [(network, answer) for answer in answer_names(graph)]
        statuses += [question.status] * len(graph.answers)
    found = bounds_many(queries)
    return Bounds(found.lower, found.upper, np.maximum(found.code, statuses))
