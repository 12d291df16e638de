"""A question's claim graph as sentences and `.lcn` text, under either semantics."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from jaxtyping import Float

from credax.claims.graph import ClaimGraph
from credax.lcn import Formula, Network
from credax.selection.encoding import Evidence
from credax.selection.intervals import Ends
from credax.solver.compiler.from_tables import as_sentences, as_tables


def node_names(graph: ClaimGraph) -> list[str]:
    """C1, C2, … for the claims, then A1, A2, … for the answers."""
    claims = [f"C{number}" for number in range(1, len(graph.claims) + 1)]
    return claims + answer_names(graph)


def answer_names(graph: ClaimGraph) -> list[str]:
    return [f"A{number}" for number in range(1, len(graph.answers) + 1)]


def condition(evidence: Evidence, kept: Sequence[float] = ()) -> str:
    """The formula under which a noisy-OR network is read: just one outcome holds."""
    outcomes = _outcome_names(evidence.graph, kept)
    parts = [f"!({first} and {second})" for first, second in combinations(outcomes, 2)]
    return " and ".join([*parts, f"({' or '.join(outcomes)})"])


def _outcome_names(graph: ClaimGraph, kept: Sequence[float]) -> list[str]:
    """An answer `Ai` at the ceiling gets an atom of its own, and its node is called `Bi`."""
    shares = enumerate(kept or [1.0] * len(graph.answers), 1)
    return [*(f"{'B' if share < 1 else 'A'}{number}" for number, share in shares), "None"]


def _text(graph: ClaimGraph, remark: str, network: Network) -> str:
    meanings = [claim.text for claim in graph.claims]
    meanings += [f"the answer is {answer}" for answer in graph.answers]
    # repr() keeps a model's line breaks from ending the comment.
    lines = [f"# {name}: {text!r}" for name, text in zip(node_names(graph), meanings, strict=True)]
    return "\n".join([*lines, f"# {remark}", network.to_text()])


def noisy_or_text(
    evidence: Evidence, slots: Float[np.ndarray, "2 slots"], kept: Sequence[float] = ()
) -> str:
    """The network that the solver bounds, with a helper atom H per edge.

    `kept` has, for each answer, the share of its lower bound that the ceiling leaves.
    """
    tables, literals = as_tables(evidence.wiring.graph)
    # The atoms after the last node's only express the condition.
    names = [(f"H{atom + 1}", True) for atom in range(literals[-1].atom + 1)]
    claims = node_names(evidence.graph)[: len(evidence.graph.claims)]
    nodes = claims + _outcome_names(evidence.graph, kept)
    for (atom, holds), name in zip(literals, nodes, strict=True):
        names[atom] = name, holds
    sentences: list[Any] = list(as_sentences(tables, names, _rounded(slots)))
    for number, share in enumerate(kept, 1):
        if share < 1:
            answer, backed = Formula.atom(f"A{number}"), Formula.atom(f"B{number}")
            sentences += [(answer, backed, round(share, 6), 1.0), (answer, ~backed, 0.0, 0.0)]
    remark = f'Solve with --given "{condition(evidence, kept)}".'
    return _text(evidence.graph, remark, Network.from_sentences(sentences))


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
