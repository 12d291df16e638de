"""Messages on noisy-OR graphs, in time linear in the number of edges.

A node's message is the interval of its probability. The only evidence is that exactly one answer
holds. It is applied to the answers' odds once the messages have settled, so
messages run from parents to children only. Arrays are NumPy's or JAX's.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from credax.solver.compiler.from_noisy_or import NoisyOr
from credax.solver.device.padding import greatest, padded, ranges, round_up, sums

Ends = Float[Any, "items 2"]
"""Lower ends in column 0 and upper ends in column 1."""

# The proportions of a sheet.
_EDGES_PER_NODE, _NODES_PER_ANSWER = 2, 4
# Batches with up to this many nodes share one XLA program.
_SMALLEST_SHEET = 64
# An answer with more than this share of the odds has its rivals summed afresh.
_DOMINANT = 0.75
# Chances stay within these, so that their logarithms are finite.
_FLOOR, CEILING = 1e-30, 1 - 1e-7


class Sheet(NamedTuple):
    """Graphs side by side as one, padded with nodes and edges that never fire.

    An inhibitor's `port` is its target plus the number of nodes. Padding belongs to the last
    question, which is no real one. `depth` counts the edges of the longest path.
    """

    source: Int[Any, " edges"]
    port: Int[Any, " edges"]
    owner: Int[Any, " nodes"]
    answer: Int[Any, " answers"]
    depth: Int[Any, ""]


class GraphBatch(NamedTuple):
    """A sheet, the slot that each node and then each edge reads or -1, and its real answers."""

    sheet: Sheet
    slots: Int[np.ndarray, " slots"]
    answers: int


def pack_graphs(graphs: Sequence[NoisyOr], first_slots: Sequence[int]) -> GraphBatch:
    """Make a batch in which graph i reads `lower[first_slots[i] + slot]`."""
    counts = [(graph.nodes, len(graph.source), graph.answers) for graph in graphs]
    nodes, edges, answers = np.array(counts).T
    needed = max(nodes.sum(), edges.sum() // _EDGES_PER_NODE, answers.sum() * _NODES_PER_ANSWER)
    size = round_up(needed + 1, _SMALLEST_SHEET)
    first_node, first_slot = np.cumsum(nodes) - nodes, np.asarray(first_slots)
    node_owner, own_node = ranges(nodes)
    edge_owner, own_edge = ranges(edges)
    answer_owner, own_answer = ranges(answers)

    source = np.concatenate([graph.source for graph in graphs]) + first_node[edge_owner]
    target = np.concatenate([graph.target for graph in graphs]) + first_node[edge_owner]
    inhibits = np.concatenate([graph.inhibits for graph in graphs])
    answer = (first_node + nodes - answers)[answer_owner] + own_answer
    questions, places = size // _NODES_PER_ANSWER, size * _EDGES_PER_NODE
    sheet = Sheet(
        source=padded(source, places, size - 1),
        port=padded(target + size * inhibits, places, size - 1),
        owner=padded(node_owner, size, questions - 1),
        answer=padded(answer, questions, size - 1),
        depth=np.int32(max(graph.depth for graph in graphs)),
    )
    leaks = padded(first_slot[node_owner] + own_node, size, -1)
    strengths = padded((first_slot + nodes)[edge_owner] + own_edge, places, -1)
    return GraphBatch(sheet, np.concatenate([leaks, strengths]), int(answers.sum()))


def sweep(sheet: Sheet, leak: Ends, strength: Ends, holds: Ends) -> Ends:
    """Every node's interval, from its parents' intervals `holds`.

    A node is least likely when its supporters are least likely and its inhibitors most likely.
    """
    xp = holds.__array_namespace__()
    unsupported, uninhibited = _log_idle(sheet, leak, strength, holds)
    return -xp.expm1(unsupported) * xp.exp(uninhibited[:, ::-1])


class Odds(NamedTuple):
    """For each answer, the log of its odds and of the summed odds of its rivals."""

    own: Ends
    rivals: Ends

    @property
    def bounds(self) -> Ends:
        """Given that exactly one answer holds, answer i has the probability o_i / Σ o_j.

        That is least when its own odds are least and its rivals' are greatest.
        """
        xp = self.own.__array_namespace__()
        return xp.exp(-xp.logaddexp(0, self.rivals[..., ::-1] - self.own))


def answer_odds(sheet: Sheet, leak: Ends, strength: Ends, holds: Ends) -> Odds:
    xp = holds.__array_namespace__()
    idle = xp.minimum(_log_idle(sheet, leak, strength, holds)[0][sheet.answer], -_FLOOR)
    own = xp.log(-xp.expm1(idle)) - idle
    return Odds(own, _log_sum_of_rivals(own, sheet.owner[sheet.answer]))


def _log_idle(sheet: Sheet, leak: Ends, strength: Ends, holds: Ends) -> tuple[Ends, Ends]:
    """Per node, the log chance that no leak or supporter fires, and that no inhibitor does."""
    xp, nodes = holds.__array_namespace__(), len(leak)

    def log_idle(fires: Ends) -> Ends:
        return xp.log1p(-xp.minimum(fires, CEILING))

    by_port = sums(log_idle(strength * holds[sheet.source]), sheet.port, 2 * nodes)
    return log_idle(leak) + by_port[:nodes], by_port[nodes:]


def _log_sum_of_rivals(log_odds: Ends, question: Int[Any, " answers"]) -> Ends:
    """For each answer, the log of the summed odds of its question's other answers."""
    xp = log_odds.__array_namespace__()

    def log_sum(terms: Ends) -> Ends:
        top = greatest(terms, question, len(terms))
        return top + xp.log(sums(xp.exp(terms - top[question]), question, len(terms)))

    total = log_sum(log_odds)[question]
    share = xp.exp(log_odds - total)
    # Many votes give one answer nearly all of the sum, and taking it out would leave only noise.
    dominant = share > _DOMINANT
    without_dominant = log_sum(xp.where(dominant, -np.inf, log_odds))[question]
    return xp.where(dominant, without_dominant, total + xp.log1p(-xp.where(dominant, 0, share)))
