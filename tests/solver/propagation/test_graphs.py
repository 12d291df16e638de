from functools import partial

import jax
import numpy as np
import pytest

from benchmarks.debates import random_graph
from credax.solver import compile_tables, pack_tables, table_bounds
from credax.solver.compiler.from_tables import NoisyOr, as_tables
from credax.solver.propagation import bounds_without, graph_bounds, pack_graphs


def offsets(graphs):
    return np.cumsum([0, *(graph.slots for graph in graphs)])[:-1]


def propagated(pairs, **options):
    graphs, slots = zip(*pairs, strict=True)
    return graph_bounds(pack_graphs(graphs, offsets(graphs)), *np.hstack(slots), **options)


def forest(seed, claims=7):
    """Each claim has one child, so that no two paths meet, even through "exactly one"."""
    rng = np.random.default_rng(seed)
    answers = 2 + seed % 3
    source = np.arange(claims)
    target = rng.integers(source + 1, claims + answers)
    inhibits = (target < claims) & (rng.random(claims) < 0.5)
    graph = NoisyOr(claims + answers, answers, source, target, inhibits)
    return graph, np.sort(rng.uniform(0.05, 0.95, (2, graph.slots)), 0).astype(np.float32)


def test_polytrees_match_the_exact_solver():
    pairs = [forest(seed) for seed in range(30)]
    graphs, slots = zip(*pairs, strict=True)
    circuits = [compile_tables(as_tables(graph)[0]) for graph in graphs]
    exact = table_bounds(pack_tables(circuits, offsets(graphs)), *np.hstack(slots))
    found = propagated(pairs)
    assert sum(graph.inhibits.sum() for graph in graphs) > 20
    np.testing.assert_allclose(found.lower, exact.lower, atol=1e-5)
    np.testing.assert_allclose(found.upper, exact.upper, atol=1e-5)
    assert set(found.status) == {"approximate"}


def test_a_result_does_not_depend_on_its_batch():
    pairs = [random_graph(edges, seed=edges) for edges in (40, 900, 3000, 60, 1500, 700)]
    together = propagated(pairs)
    alone = [propagated([pair]) for pair in pairs]
    np.testing.assert_array_equal(together.lower, np.concatenate([each.lower for each in alone]))
    np.testing.assert_array_equal(together.upper, np.concatenate([each.upper for each in alone]))


def test_hundreds_of_votes_keep_the_odds_between_answers():
    votes = np.array([300, 299, 1])
    count = votes.sum()
    target = count + np.repeat(np.arange(3), votes)
    graph = NoisyOr(count + 3, 3, np.arange(count), target, np.zeros(count, bool))
    chances = np.concatenate([np.ones(count), np.zeros(3), np.full(count, 0.8)])
    found = propagated([(graph, np.float32([chances, chances]))])
    np.testing.assert_allclose(found.midpoint, [5 / 6, 1 / 6, 0], atol=1e-3)


def test_failures_are_reported_for_their_own_graph_only():
    chain = NoisyOr(31, 2, np.arange(29), np.arange(1, 30), np.zeros(29, bool))
    slow = np.float32([[0.9] + [0.01] * 30 + [0.99] * 29] * 2)
    broken = forest(0)
    broken[1][0, -1] = np.nan
    found = propagated([(chain, slow), broken, forest(3)], max_iterations=10)
    assert found.status.tolist() == np.repeat(["not_converged", "error", "approximate"], 2).tolist()
    assert np.isnan(found.lower).tolist() == [False, False, True, True, False, False]
    assert propagated([(chain, slow)], max_iterations=31).status.tolist() == ["approximate"] * 2


def test_gradients_match_finite_differences_in_both_modes():
    graph, slots = random_graph(40, answers=3)
    slots[:, graph.nodes - 1] = 0.9, 0.95
    batch, weights = pack_graphs([graph], [0]), np.array([1.0, -2.0, 0.5])

    def value(slots):
        found = graph_bounds(batch, *slots)
        return (found.lower + 3 * found.upper) @ weights

    with jax.enable_x64(True):
        slots = slots.astype(float)
        gradient = jax.grad(value)(slots)
        steps = 1e-6 * np.eye(slots.size).reshape(-1, *slots.shape)
        slopes = [(value(slots + step) - value(slots - step)) / 2e-6 for step in steps]
        tangent = jax.jvp(value, [slots], [slots])[1]
    np.testing.assert_allclose(gradient.ravel(), slopes, atol=1e-5)
    assert (np.abs(slopes) > 1e-3).sum() > 50
    assert tangent == pytest.approx(np.dot(slopes, slots.ravel()), abs=1e-4)


def test_votes_have_the_slopes_of_the_exact_solver_with_and_without_jit():
    votes = NoisyOr(7, 3, np.arange(4), np.array([4, 5, 4, 4]), np.zeros(4, bool))
    graphs, rng = [votes, votes], np.random.default_rng(0)
    slots = np.sort(rng.uniform(0.05, 0.95, (2, 2 * votes.slots)), 0).astype(np.float32)
    weights = rng.normal(size=(2, 6))

    def value(solve, batch, slots):
        found = solve(batch, *slots)
        return found.lower @ weights[0] + found.upper @ weights[1]

    circuits = pack_tables([compile_tables(as_tables(votes)[0])] * 2, offsets(graphs))
    expected = jax.grad(partial(value, table_bounds, circuits))(slots)
    slopes = jax.grad(partial(value, graph_bounds, pack_graphs(graphs, offsets(graphs))))
    assert np.abs(expected).min() > 1e-4
    np.testing.assert_allclose([slopes(slots), jax.jit(slopes)(slots)], [expected] * 2, atol=1e-5)


def test_all_removals_at_once_match_propagating_each_smaller_graph():
    graph, slots = random_graph(40, answers=3)
    edges = np.arange(40)[::-1]
    before, after = bounds_without(graph, slots, edges)
    smaller = [
        (graph.keeping(np.arange(40) != edge), np.delete(slots, graph.nodes + edge, axis=1))
        for edge in edges
    ]
    expected = propagated([(graph, slots), *smaller])
    found = np.concatenate([before[None], after]).reshape(-1, 2)
    np.testing.assert_allclose(found, np.c_[expected.lower, expected.upper], atol=1e-6)


def test_the_answers_of_a_single_member_sum_to_one():
    graph, slots = random_graph(40, answers=3)
    before, _ = bounds_without(graph, slots[[0, 0]], np.arange(1))
    np.testing.assert_allclose(before.sum(0), 1, atol=1e-6)
