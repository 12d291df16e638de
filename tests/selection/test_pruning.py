import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon
from scipy.stats import entropy

from benchmarks.debates import random_graph
from credax.selection import Options
from credax.selection.network.pruning import on_loops, removals
from credax.solver.compiler.from_tables import NoisyOr
from credax.solver.propagation import bounds_without

LOOSE = {"prune_cost": 10.0, "prune_divergence": 1.0, "prune_rise": 10.0}
ROUNDING = 2e-6


def outcomes(graph, slots, kept):
    """Propagation from scratch on a graph that really lacks the other edges."""
    columns = np.concatenate([np.ones(graph.nodes, bool), kept])
    return bounds_without(graph.keeping(kept), slots[:, columns], np.arange(0))[0]


def changes(before, after, beta, options):
    """J, JS, ΔS and ΔW by their definitions."""
    q, without = before.mean(1), after.mean(1)
    widths = np.diff(before)[:, 0], np.diff(after)[:, 0]
    pick = (q - beta * widths[0])[:-1].argmax()
    divergence = np.nan_to_num(jensenshannon(q, without)) ** 2
    rises = entropy(without) - entropy(q), widths[1][pick] - widths[0][pick]
    weights = options.prune_entropy_weight, options.prune_width_weight
    return divergence + np.maximum(rises, 0) @ weights, divergence, *rises


def limit(least, most):
    return st.floats(least, most).map(lambda power: 10**power)


@given(
    seed=st.integers(0, 1000),
    answers=st.integers(3, 5),
    beta=st.floats(0, 1),
    options=st.builds(
        Options,
        prune_budget=st.integers(0, 30),
        prune_cost=limit(-5, -1),
        prune_divergence=limit(-6, -2),
        prune_rise=limit(-4, -1),
        prune_entropy_weight=st.floats(0, 2),
        prune_width_weight=st.floats(0, 2),
    ),
)
def test_no_accepted_step_breaks_its_limits(seed, answers, beta, options):
    graph, slots = random_graph(40, answers, seed)
    steps = list(removals(graph, slots, beta, options))
    assert len({step.edge for step in steps}) == len(steps) <= options.prune_budget
    kept = np.ones(40, bool)
    before = outcomes(graph, slots, kept)
    for step in steps:
        kept[step.edge] = False
        after = outcomes(graph, slots, kept)
        cost, divergence, *rises = changes(before, after, beta, options)
        assert step[1:] == pytest.approx((cost, divergence, *rises), abs=4 * ROUNDING)
        assert cost <= options.prune_cost + 4 * ROUNDING
        assert divergence <= options.prune_divergence * 1.01
        assert max(rises) <= options.prune_rise + ROUNDING
        before = after


def test_each_step_takes_the_edge_of_least_cost():
    graph, slots = random_graph(40, 3)
    options, kept = Options(prune_budget=5, **LOOSE), np.ones(40, bool)
    for step in removals(graph, slots, 0.25, options):
        before = outcomes(graph, slots, kept)
        costs = [
            changes(before, outcomes(graph, slots, kept & (np.arange(40) != edge)), 0.25, options)[
                0
            ]
            for edge in on_loops(graph, np.flatnonzero(kept))
        ]
        assert step.cost == pytest.approx(min(costs), abs=1e-7)
        kept[step.edge] = False
    assert kept.sum() == 35


@pytest.mark.parametrize(
    ("name", "measure"),
    [
        ("prune_cost", lambda step: step.cost),
        ("prune_divergence", lambda step: step.divergence),
        ("prune_rise", lambda step: max(step.entropy_rise, step.width_rise)),
    ],
)
def test_each_limit_stops_at_the_first_step_past_it(name, measure):
    graph, slots = random_graph(40, 3)
    free = list(removals(graph, slots, 0.25, Options(**LOOSE)))
    values = [measure(step) for step in free]
    last = int(np.argmax(values))
    options = Options(**LOOSE | {name: values[last] * 0.999})
    assert last > 3
    assert list(removals(graph, slots, 0.25, options)) == free[:last]


@pytest.mark.parametrize(
    ("edges", "answers", "expected"),
    [
        ([(0, 1), (1, 4), (2, 4), (3, 5)], 2, []),
        ([(0, 1), (1, 2), (1, 3), (2, 5), (3, 5), (4, 5)], 1, [1, 2, 3, 4]),
        ([(0, 4), (0, 5), (1, 5)], 2, [0, 1]),
        ([(0, 1), (0, 2), (1, 3), (2, 3), (0, 5)], 1, []),
    ],
    ids=["a tree", "a diamond", "a claim for two rivals", "a loop that leads to no answer"],
)
def test_only_edges_on_loops_that_reach_an_answer_are_candidates(edges, answers, expected):
    graph = NoisyOr(6, answers, *np.transpose(edges), np.zeros(len(edges), bool))
    assert on_loops(graph, np.arange(len(edges))).tolist() == expected
