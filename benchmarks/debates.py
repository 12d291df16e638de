"""Made-up debates and noisy-OR graphs of any size, for the benchmark of propagation."""

from itertools import pairwise, product
from typing import Any

import numpy as np

from credax.solver.compiler.from_tables import NoisyOr

_GOODS = [
    f"{colour} {thing}"
    for thing, colour in product(
        ["apples", "bricks", "coins", "drums", "eggs", "flags", "gloves", "hats", "jars", "kites"],
        ["red", "green", "blue", "white", "black"],
    )
]


def debate(agents: int, rounds: int, steps: int, ways: int = 5, seed: int = 0) -> dict[str, Any]:
    """A question whose replies each add up `steps` amounts, each to one of `ways` subtotals.

    Replies cross one another's paths at every step, which is what makes a claim graph wide.
    The last subtotal is the answer, and the first way's is the most common and right.
    """
    rng = np.random.default_rng(seed)
    subtotals = (
        1000 * np.arange(1, steps + 2)[:, None]
        + rng.permuted(np.tile(np.arange(1, 400), (steps + 1, 1)), axis=1)[:, :ways]
    )
    candidates = []
    for round_, agent in product(range(rounds), range(agents)):
        states = rng.integers(ways, size=steps + 1)
        states[-1] *= rng.random() < 0.7
        path = subtotals[np.arange(steps + 1), states]
        lines = [
            f"With the {_GOODS[step % len(_GOODS)]} there are {old} + {new - old} = {new}."
            for step, (old, new) in enumerate(pairwise(path))
        ]
        text = "\n".join([*lines, f"The answer is {path[-1]}."])
        candidates.append({"agent": f"agent-{agent}", "round": round_, "text": text})
    return {
        "id": f"debate-{seed}",
        "question": "How many things are in the store?",
        "gold": str(subtotals[-1, 0]),
        "candidates": candidates,
    }


def random_graph(edges: int, answers: int = 5, seed: int = 0) -> tuple[NoisyOr, np.ndarray]:
    """A loopy graph with four edges a claim, half of them to answers, and its slots' intervals."""
    rng = np.random.default_rng(seed)
    claims, votes = edges // 4, edges // 2
    links: set[tuple[int, int]] = set()
    while len(links) < votes:
        links.add((int(rng.integers(claims)), claims + int(rng.integers(answers))))
    while len(links) < edges:
        first, second = sorted(rng.choice(claims, 2, replace=False).tolist())
        links.add((first, second))
    source, target = np.array(sorted(links), np.int32).T
    inhibits = (target < claims) & (rng.random(edges) < 0.3)
    graph = NoisyOr(claims + answers, answers, source, target, inhibits)
    slots = np.sort(rng.uniform(0.2, 0.7, (2, graph.slots)), axis=0)
    slots[:, graph.nodes :][:, target >= claims] *= 4 * answers / votes
    return graph, slots.astype(np.float32)
