from itertools import combinations, product

import numpy as np
import pytest

from credax.solver import compile_tables, pack_tables, table_bounds
from credax.solver.compiler.from_tables import NoisyOr, as_tables


def solve(graph, lower, upper):
    batch = pack_tables([compile_tables(as_tables(graph)[0])], [0])
    return table_bounds(batch, np.float32(lower), np.float32(upper))


def enumerated(graph, chances):
    """Each answer's probability, straight from the definition."""
    mass, total = np.zeros(graph.answers), 0.0
    for world in map(np.array, product([0, 1], repeat=graph.nodes)):
        idle = 1 - chances[graph.nodes :] * world[graph.source]
        weight = 1.0
        for node in range(graph.nodes):
            into = graph.target == node
            supported = 1 - (1 - chances[node]) * idle[into & ~graph.inhibits].prod()
            holds = supported * idle[into & graph.inhibits].prod()
            weight *= holds if world[node] else 1 - holds
        answers = world[-graph.answers :]
        if answers.sum() == 1:
            mass, total = mass + weight * answers, total + weight
    return mass / total


@pytest.mark.parametrize("seed", range(12))
def test_tables_give_the_probabilities_of_the_definition(seed):
    rng = np.random.default_rng(seed)
    claims, answers = 4, 2 + seed % 3
    pairs = [(a, b) for a, b in combinations(range(claims + answers), 2) if a < claims]
    source, target = rng.permutation(pairs)[:8].T
    inhibits = (target < claims) & (rng.random(8) < 0.5)
    graph = NoisyOr(claims + answers, answers, source, target, inhibits)
    chances = rng.uniform(0.05, 0.9, graph.slots)
    found = solve(graph, chances, chances)
    np.testing.assert_allclose(found.midpoint, enumerated(graph, chances), atol=1e-5)


def test_the_worked_apples_graph_has_its_known_bounds():
    graph = NoisyOr(6, 3, np.array([0, 1, 2]), np.array([3, 3, 4]), np.zeros(3, bool))

    def beside_leak(chance):
        return 1 - (1 - chance) / (1 - 0.018)

    lower = [0.7, 0.65, 0.4, 0.018, 0.018, 0.5, beside_leak(0.38), 0.37, beside_leak(0.31)]
    upper = [0.85, 0.8, 0.7, 0.018, 0.018, 0.5, beside_leak(0.51), 0.5, beside_leak(0.56)]
    found = solve(graph, lower, upper)
    np.testing.assert_allclose(found.lower[:2], [0.327, 0.050], atol=1e-3)
    np.testing.assert_allclose(found.upper[:2], [0.629, 0.267], atol=1e-3)
