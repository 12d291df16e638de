"""Propagation on many noisy-OR graphs at once, in time linear in the number of edges.

A node's message is the interval of its probability. The only evidence is that exactly one answer
holds. It is applied to the answers' odds once the messages have settled, so messages run from
parents to children only. Arrays are NumPy's, or JAX's inside a trace.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from credax.solver.compiler.from_tables import NoisyOr
from credax.solver.device.launch import hardware_for, tracing
from credax.solver.device.padding import greatest, padded, ranges, round_up, sums
from credax.solver.inner.envelope import Slopes, differentiable
from credax.solver.propagation.fixed_point import MAX_ITERATIONS, iterate, settle
from credax.solver.result import Bounds, Status, are_intervals

Ends = Float[Any, "items 2"]
"""Lower ends in column 0 and upper ends in column 1."""

# The proportions of a sheet.
_EDGES_PER_NODE, _NODES_PER_ANSWER = 2, 4
# Batches with up to this many nodes share one XLA program.
_SMALLEST_SHEET = 64
# An answer with more than this share of the odds has its rivals summed afresh.
_DOMINANT = 0.75
# Chances stay within these, so that their logarithms are finite.
_FLOOR, _CEILING = 1e-30, 1 - 1e-7
# A message that a sweep moves by less than this has settled.
_TOLERANCE = 1e-6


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
        return xp.log1p(-xp.minimum(fires, _CEILING))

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


def graph_bounds(
    batch: GraphBatch,
    lower: Float[ArrayLike, " slots"],
    upper: Float[ArrayLike, " slots"],
    max_iterations: int = MAX_ITERATIONS,
) -> Bounds:
    """Approximate bounds on every answer of the batch, in order, differentiable in both ends.

    A graph with an interval outside 0 <= lower <= upper <= 1 gets the status `error`.
    """
    if batch.sheet.depth <= 1:
        return differentiable(partial(_closed_form, batch))(None, lower, upper)
    # Messages start at the leaks, so each sweep makes one more layer of nodes right. The answers
    # need no message of their own, and a further sweep shows that nothing moves.
    return _bounds(batch, lower, upper, min(int(batch.sheet.depth), max_iterations))


def bounds_without(
    graph: NoisyOr,
    slots: Float[np.ndarray, "2 slots"],
    edges: Int[np.ndarray, " candidates"],
    max_iterations: int = MAX_ITERATIONS,
) -> tuple[Float[np.ndarray, "outcomes 2"], Float[np.ndarray, "candidates outcomes 2"]]:
    """The intervals of a graph's answers: as they are, and without each of `edges`."""
    sheet, read, answers = pack_graphs([graph], [0])
    hardware = hardware_for(len(edges))
    ends = _read(slots[0], slots[1], read).astype(np.float32)
    lanes = hardware.tuning.removals
    # The first lane removes nothing, so the two results differ by no rounding of their own.
    calls = len(edges) // lanes + 1
    removed = padded([-1, *edges], calls * lanes, -1).reshape(calls, lanes)
    sweeps = min(int(sheet.depth), max_iterations)
    with jax.default_device(hardware.devices[0]):
        found = [np.array(_without(sheet, ends, own, sweeps))[:, :answers] for own in removed]
    outcomes = np.concatenate(found, dtype=float)
    return outcomes[0], outcomes[1 : len(edges) + 1]


@jax.jit
def _without(sheet: Sheet, ends: Ends, removed: Int[Array, " lanes"], cap: Array) -> Array:
    leak, strength = jnp.split(ends, [len(sheet.owner)])
    settled = iterate(partial(sweep, sheet, leak, strength), leak, cap)[1]
    is_removed = removed[:, None] == jnp.arange(len(strength))
    strengths = jnp.where(is_removed[..., None], 0, strength)
    sweeps = partial(jax.vmap(partial(sweep, sheet, leak)), strengths)
    # One edge's effect mostly dies out long before the end of the longest path.
    holds = iterate(sweeps, jnp.tile(settled, (len(removed), 1, 1)), cap, jnp.not_equal)[1]
    return jax.vmap(partial(answer_odds, sheet, leak))(strengths, holds).bounds


def _bounds(batch: GraphBatch, lower: Any, upper: Any, sweeps: int | None = None) -> Bounds:
    if tracing(lower, upper):
        found = _traced_propagate(batch.sheet, _traced_read(lower, upper, batch.slots), sweeps)
    else:
        ends = _read(np.asarray(lower), np.asarray(upper), batch.slots)
        with np.errstate(divide="ignore", invalid="ignore"):
            *bounds, code = _propagate(batch.sheet, ends.astype(float), sweeps)
        found = *(bound.astype(ends.dtype) for bound in bounds), code
    return Bounds(*(field[: batch.answers] for field in found))


def _closed_form(batch: GraphBatch, _: None, *ends: Any) -> tuple[Bounds, Callable[[], Slopes]]:
    """Graphs with no path of two edges need no sweep, and their slopes no XLA program."""
    return _bounds(batch, *ends), partial(_slopes, batch, *ends)


@np.errstate(all="ignore")
def _slopes(batch: GraphBatch, lower: Any, upper: Any) -> Slopes:
    """By the chain rule, from each slot through its answer's odds to each rival's bounds."""
    sheet, nodes, count = batch.sheet, len(batch.sheet.owner), batch.answers
    xp: Any = jnp if tracing(lower, upper) else np
    ends = _read(xp.asarray(lower), xp.asarray(upper), batch.slots)
    leak, strength = xp.split(ends, [nodes])
    odds = answer_odds(sheet, leak, strength, leak)

    # The places that fire an answer: its leak, the edges into it, and their claims' leaks.
    answers = sheet.answer[:count]
    edges = np.flatnonzero(np.isin(sheet.port, answers))
    claims, targets = sheet.source[edges], np.searchsorted(answers, sheet.port[edges])
    places = np.concatenate([answers, nodes + edges, claims])
    fired = np.concatenate([np.arange(count), targets, targets])
    partner = xp.concatenate([xp.ones_like(leak[answers]), leak[claims], strength[edges]])
    by_idle = partner / (1 - xp.minimum(ends[places] * partner, _CEILING))
    by_odds = by_idle * (1 + xp.exp(-odds.own[fired]))

    # Each place moves every answer of its question: its own by the same end, a rival by the other.
    question = sheet.owner[answers]
    place, nth = ranges(np.bincount(question)[question[fired]])
    moved = np.searchsorted(question, question[fired])[place] + nth
    is_own, sense = (moved == fired[place])[:, None], np.arange(2)
    as_rival = -xp.exp(odds.own[fired[place]] - odds.rivals[moved]) * by_odds[place]
    bounds = odds.bounds[moved]
    slopes = bounds * (1 - bounds) * xp.where(is_own, by_odds[place], as_rival[:, ::-1])
    end = batch.slots[places[place], None] + len(lower) * np.where(is_own, sense, 1 - sense)
    return Slopes(moved, end, xp.where(xp.isfinite(slopes), slopes, 0))


def _read(lower: Any, upper: Any, slots: Any) -> Ends:
    xp = lower.__array_namespace__()
    return xp.where(slots[:, None] < 0, 0.0, xp.stack([lower[slots], upper[slots]], -1))


def _propagate(sheet: Sheet, ends: Ends, sweeps: Any) -> tuple[Any, Any, Any]:
    """The lower bound, upper bound and status of each of the sheet's answers."""
    xp, nodes = ends.__array_namespace__(), len(sheet.owner)
    valid = are_intervals(ends[:, 0], ends[:, 1])
    leak, strength = xp.split(xp.where(valid[:, None], ends, 0), [nodes])
    before = holds = leak
    if sweeps is not None:
        before, holds = settle(lambda holds: sweep(sheet, leak, strength, holds), leak, sweeps)
    lower, upper = answer_odds(sheet, leak, strength, holds).bounds.T

    # A question gets the worst status of its nodes and edges. No node reads an answer's message.
    is_claim = greatest(xp.ones((len(sheet.answer), 1)), sheet.answer, nodes)[:, 0] == 0
    moving = is_claim & (xp.abs(holds - before) > _TOLERANCE).any(1)
    codes = xp.where(moving, Status.NOT_CONVERGED.value, Status.APPROXIMATE.value)
    codes = xp.where(valid, xp.pad(codes, (0, len(strength))), Status.ERROR.value)
    owners = xp.concatenate([sheet.owner, sheet.owner[sheet.source]])
    code = greatest(codes[:, None], owners, len(sheet.answer))[sheet.owner[sheet.answer], 0]

    # Rounding can leave the ends of a nearly point interval an ulp out of order.
    lower = xp.where(lower > upper, upper, lower)
    lower, upper = (xp.where(code == Status.ERROR.value, np.nan, end) for end in (lower, upper))
    return lower, upper, code.astype(np.int32)


_traced_read, _traced_propagate = jax.jit(_read), jax.jit(_propagate)
