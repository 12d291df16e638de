"""Messages on noisy-OR graphs, in time linear in the number of edges.

A node's message is the interval of its probability. The only evidence is that at most one answer
holds, or exactly one. It is applied to the answers' odds once the messages have settled, so
messages run from parents to children only.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from credax.solver.compiler.from_noisy_or import NoisyOr
from credax.solver.device.padding import round_up

Ends = Float[Array, "items 2"]
"""Lower ends in column 0 and upper ends in column 1."""

# The proportions of a sheet.
_EDGES_PER_NODE, _NODES_PER_ANSWER = 2, 4
# An answer with more than this share of the odds has its rivals summed afresh.
_DOMINANT = 0.75
# Chances stay within these, so that their logarithms are finite.
_FLOOR, _CEILING = 1e-30, 1 - 1e-7


class Sheet(NamedTuple):
    """Graphs side by side as one, padded with nodes and edges that never fire.

    An inhibitor's `port` is its target plus the number of nodes. Padding belongs to the last
    question, which is no real one. A question is `exhaustive` if exactly one answer holds.
    `depth` counts the edges of the longest path, which is the sweeps that messages need.
    """

    source: Int[Array | np.ndarray, " edges"]
    port: Int[Array | np.ndarray, " edges"]
    owner: Int[Array | np.ndarray, " nodes"]
    answer: Int[Array | np.ndarray, " answers"]
    exhaustive: Bool[Array | np.ndarray, " questions"]
    depth: Int[Array | np.integer, ""]


def room(graph: NoisyOr) -> Int[np.ndarray, "3"]:
    """The size of sheet that the graph's nodes, its edges and its answers each fill."""
    edges = -(-len(graph.source) // _EDGES_PER_NODE)
    return np.array([graph.nodes, edges, graph.answers * _NODES_PER_ANSWER])


def sheet_size(graph: NoisyOr, least: int) -> int:
    """The smallest power of two, from `least` up, whose sheet holds the graph and some padding."""
    return round_up(int(room(graph).max()) + 1, least)


def lay_out(
    graphs: Sequence[NoisyOr], first_slots: Sequence[int], size: int
) -> tuple[Sheet, Int[np.ndarray, " slots"]]:
    """A sheet of `size` nodes, and the slot that each node and then each edge reads, or -1."""
    questions = size // _NODES_PER_ANSWER
    source, port = np.full((2, size * _EDGES_PER_NODE), size - 1, np.int32)
    owner = np.full(size, questions - 1, np.int32)
    answer = np.full(questions, size - 1, np.int32)
    exhaustive = np.zeros(questions, bool)
    exhaustive[: len(graphs)] = [graph.exhaustive for graph in graphs]
    slots = np.full(size + len(source), -1, np.int32)
    node = edge = answers = 0
    for index, (graph, first) in enumerate(zip(graphs, first_slots, strict=True)):
        nodes, edges = slice(node, node + graph.nodes), slice(edge, edge + len(graph.source))
        source[edges] = graph.source + node
        port[edges] = graph.target + node + size * graph.inhibits
        owner[nodes] = index
        answer[answers : answers + graph.answers] = np.arange(-graph.answers, 0) + nodes.stop
        slots[nodes] = first + np.arange(graph.nodes)
        slots[size:][edges] = first + np.arange(graph.nodes, graph.slots)
        node, edge, answers = nodes.stop, edges.stop, answers + graph.answers
    depth = np.int32(max(map(_depth, graphs), default=0))
    return Sheet(source, port, owner, answer, exhaustive, depth), slots


def _depth(graph: NoisyOr) -> int:
    depths = [0] * graph.nodes
    for target, source in sorted(zip(graph.target.tolist(), graph.source.tolist(), strict=True)):
        depths[target] = max(depths[target], depths[source] + 1)
    return max(depths)


def sweep(sheet: Sheet, leak: Ends, strength: Ends, holds: Ends) -> Ends:
    """Every node's interval, from its parents' intervals `holds`.

    A node is least likely when its supporters are least likely and its inhibitors most likely.
    """
    unsupported, uninhibited = _log_idle(sheet, leak, strength, holds)
    return -jnp.expm1(unsupported) * jnp.exp(uninhibited[:, ::-1])


def answer_bounds(sheet: Sheet, leak: Ends, strength: Ends, holds: Ends) -> tuple[Ends, Ends]:
    """Given that at most one answer holds: each answer's interval, and each question's for none.

    With odds o, answer i has probability o_i / (1 + Σ o_j), least when its rivals' are greatest.
    The 1 stands for no answer holding, so exhaustive answers go without it.
    """
    idle = jnp.minimum(_log_idle(sheet, leak, strength, holds)[0][sheet.answer], -_FLOOR)
    odds = jnp.log(-jnp.expm1(idle)) - idle
    question = sheet.owner[sheet.answer]
    total, others = _log_sums(odds, question, ~sheet.exhaustive[:, None])
    return jax.nn.sigmoid(odds - others[:, ::-1]), jnp.exp(-total[:, ::-1])


def _log_idle(sheet: Sheet, leak: Ends, strength: Ends, holds: Ends) -> tuple[Ends, Ends]:
    """Per node, the log chance that no leak or supporter fires, and that no inhibitor does."""

    def log_idle(fires: Array) -> Array:
        return jnp.log1p(-jnp.minimum(fires, _CEILING))

    nodes = len(leak)
    fires = strength * holds.at[sheet.source].get(mode="promise_in_bounds")
    sums = jax.ops.segment_sum(log_idle(fires), sheet.port, 2 * nodes, mode="promise_in_bounds")
    return log_idle(leak) + sums[:nodes], sums[nodes:]


def _log_sums(
    odds: Ends, question: Int[Array, " answers"], plus_one: Bool[Array | np.ndarray, "questions 1"]
) -> tuple[Ends, Ends]:
    """The log of the summed odds of each question's answers, and of each answer's rivals."""

    def log_sum(terms: Ends) -> Ends:
        top = jnp.zeros_like(terms).at[question].max(jax.lax.stop_gradient(terms))
        one = jnp.where(plus_one, jnp.exp(-top), 0)
        return top + jnp.log(one.at[question].add(jnp.exp(terms - top[question])))

    total = log_sum(odds)
    share = jnp.exp(odds - total[question])
    # Many votes give one answer nearly all of the sum, and taking it out would leave only noise.
    dominant = share > _DOMINANT
    rest = log_sum(jnp.where(dominant, -jnp.inf, odds))
    less_own = total[question] + jnp.log1p(-jnp.where(dominant, 0, share))
    return total, jnp.where(dominant, rest[question], less_own)
