"""A question's claim graph as sentences and `.lcn` text, under either semantics."""

from collections import defaultdict
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float

from credax.claims.graph import ClaimGraph
from credax.lcn import Formula, Network
from credax.selection.encoding import Evidence
from credax.selection.intervals import Ends
from credax.solver.compiler.from_noisy_or import as_tables
from credax.solver.compiler.to_sentences import as_sentences

_NONE = "None"


def node_names(graph: ClaimGraph) -> list[str]:
    """C1, C2, … for the claims, then A1, A2, … for the answers."""
    claims = [f"C{number}" for number in range(1, len(graph.claims) + 1)]
    return claims + answer_names(graph)


def answer_names(graph: ClaimGraph) -> list[str]:
    return [f"A{number}" for number in range(1, len(graph.answers) + 1)]


def condition(evidence: Evidence) -> str | None:
    """The formula under which a noisy-OR network is read: at most one answer holds, or just one."""
    exhaustive = evidence.wiring.graph.exhaustive
    outcomes = answer_names(evidence.graph) + [_NONE] * exhaustive
    parts = [f"!({first} and {second})" for first, second in combinations(outcomes, 2)]
    if exhaustive:
        parts.append(f"({' or '.join(outcomes)})")
    return " and ".join(parts) or None


def _text(graph: ClaimGraph, remark: str, network: Network) -> str:
    meanings = [claim.text for claim in graph.claims]
    meanings += [f"the answer is {answer}" for answer in graph.answers]
    # repr() keeps a model's line breaks from ending the comment.
    lines = [f"# {name}: {text!r}" for name, text in zip(node_names(graph), meanings, strict=True)]
    return "\n".join([*lines, f"# {remark}", network.to_text()])


def noisy_or_text(evidence: Evidence, slots: Float[np.ndarray, "2 slots"]) -> str:
    """The network that the solver bounds, with a helper atom H per edge."""
    tables, literals = as_tables(evidence.wiring.graph)
    # The atoms after the last node's only express the condition.
    names = [(f"H{atom + 1}", True) for atom in range(literals[-1].atom + 1)]
    nodes = node_names(evidence.graph) + [_NONE] * evidence.wiring.graph.exhaustive
    for (atom, holds), name in zip(literals, nodes, strict=True):
        names[atom] = name, holds
    network = Network.from_sentences(as_sentences(tables, names, _rounded(slots)))
    formula = condition(evidence)
    remark = f'Solve with --given "{formula}".' if formula else "Solve with no evidence."
    return _text(evidence.graph, remark, network)


def pairwise_text(graph: ClaimGraph, candidates: Ends, claims: Ends) -> str:
    network = pairwise_network(graph, candidates, claims)
    return _text(graph, "Pairwise semantics: solve with no evidence.", network)


def pairwise_network(graph: ClaimGraph, candidates: Ends, claims: Ends) -> Network:
    """A prior per claim and one conditional sentence per edge, each scored on its own.

    A claim bears on an answer with the mean interval of the candidates that join the two. A
    candidate's last claim speaks against the rival answers in the same measure.
    """
    nodes = [Formula.atom(name) for name in node_names(graph)]
    answers = dict(zip(graph.answers, nodes[len(graph.claims) :], strict=True))
    stated: list[tuple[Formula, Formula | None, Any]]
    stated = [(nodes[claim], None, ends) for claim, ends in enumerate(claims.T)]
    for source, target, relation in graph.edges:
        if relation == "contradict":
            stated.append((~nodes[target], nodes[source], claims[:, source]))
        else:
            stated.append((nodes[target], nodes[source], claims[:, target]))

    backers: dict[tuple[Formula, Formula], list[int]] = defaultdict(list)
    answered = [
        (index, reading.mentions, answers[reading.answer])
        for index, reading in enumerate(graph.readings)
        if reading.answer is not None
    ]
    for index, mentions, answer in answered:
        for mention in mentions:
            backers[answer, nodes[mention.claim]].append(index)
    for index, mentions, _ in answered:
        last = nodes[mentions[-1].claim]
        for rival in answers.values():
            if (rival, last) not in backers:
                backers[~rival, last].append(index)
    stated += [(*edge, candidates[:, indices].mean(axis=1)) for edge, indices in backers.items()]
    return Network.from_sentences((*about, *_rounded(ends).tolist()) for *about, ends in stated)


def _rounded(ends: Any) -> np.ndarray:
    """Six decimals are what a decision has, and are short enough to read."""
    return np.asarray(ends, float).round(6)
