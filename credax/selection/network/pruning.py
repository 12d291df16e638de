"""Greedy removal of the edges that matter least to a question's answers.

    J(e) = JS(q, q without e) + λ1 · max(0, ΔS) + λ2 · max(0, ΔW)

q holds the midpoints that propagation gives the answers and "none", normalised. ΔS is the rise in
its entropy, and ΔW the rise in the width of the answer that was the pick before the removal.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import entr

from credax.selection.decision import confidence, most_confident
from credax.selection.options import Options
from credax.solver.compiler.from_tables import NoisyOr
from credax.solver.propagation import bounds_without


class Removal(NamedTuple):
    """One removal, by the edge's index in the unpruned graph, and what it changed."""

    edge: int
    cost: float
    divergence: float
    entropy_rise: float
    width_rise: float


def removals(
    graph: NoisyOr, slots: Float[np.ndarray, "2 slots"], beta: float, options: Options
) -> Iterator[Removal]:
    """Take the edge of least cost, until that edge breaks a limit or the budget is spent.

    The limits hold step by step. Their sum is not limited, and bounds may move either way.
    """
    slots = slots.copy()
    candidates = np.arange(len(graph.source))
    for _ in range(options.prune_budget):
        candidates = on_loops(graph, candidates)
        if not len(candidates):
            return
        before, after = bounds_without(graph, slots, candidates, options.max_iterations)
        step = _cheapest(candidates, before, after, beta, options)
        if not (
            step.cost <= options.prune_cost
            and step.divergence <= options.prune_divergence
            and max(step.entropy_rise, step.width_rise) <= options.prune_rise
        ):
            return
        yield step
        # An edge of no strength is as good as none, and the graph keeps its compiled shape.
        slots[:, graph.nodes + step.edge] = 0
        candidates = candidates[candidates != step.edge]


def on_loops(graph: NoisyOr, edges: Int[np.ndarray, " edges"]) -> Int[np.ndarray, " fewer"]:
    """Those of `edges` that lead to an answer and lie on or between loops.

    Removing any other would lose evidence and save no width. The answers count as linked to one
    another, as "exactly one" links them.
    """
    while True:
        source, target = graph.source[edges], graph.target[edges]
        out = np.bincount(source, minlength=graph.nodes)
        into = np.bincount(target, minlength=graph.nodes)
        answers = slice(graph.nodes - graph.answers, None)
        out[answers] = np.count_nonzero(into[answers]) > 1
        degree = out + into
        leads_on: Bool[np.ndarray, " nodes"] = out > 0
        leads_on[answers] = True
        kept = (degree[source] > 1) & (degree[target] > 1) & leads_on[target]
        if kept.all():
            return edges
        edges = edges[kept]


def _cheapest(
    edges: Int[np.ndarray, " edges"],
    before: Float[np.ndarray, "outcomes 2"],
    after: Float[np.ndarray, "edges outcomes 2"],
    beta: float,
    options: Options,
) -> Removal:
    def distribution(bounds: np.ndarray) -> np.ndarray:
        return bounds.sum(-1) / bounds.sum((-1, -2))[..., None]

    def entropy(q: np.ndarray) -> np.ndarray:
        return entr(q).sum(-1)

    q, without = distribution(before), distribution(after)
    divergence = np.maximum(entropy((q + without) / 2) - (entropy(q) + entropy(without)) / 2, 0)
    entropy_rise = entropy(without) - entropy(q)
    pick = most_confident([confidence(lower, upper, beta) for lower, upper in before[:-1]])
    width_rise = np.diff(after[:, pick] - before[pick])[:, 0]
    cost = (
        divergence
        + options.prune_entropy_weight * np.maximum(entropy_rise, 0)
        + options.prune_width_weight * np.maximum(width_rise, 0)
    )
    best = cost.argmin()
    return Removal(
        edge=int(edges[best]),
        cost=float(cost[best]),
        divergence=float(divergence[best]),
        entropy_rise=float(entropy_rise[best]),
        width_rise=float(width_rise[best]),
    )
