"""The families on which local searches stop short or stall."""

import random
import time

import numpy as np

import credax
from benchmarks import table
from benchmarks.solver import networks

_OUTWARDS = np.array([-1, 1])
_WIDE_FOR_EACH = 100
# Starts for the best known values, where the true ones are out of reach.
_MANY_VERTICES, _MANY_POTENTIALS = 1024, 6


def report(count: int, seed: int) -> None:
    rng = random.Random(seed)
    wide, truth = zip(*(networks.wide(rng) for _ in range(_WIDE_FOR_EACH * count)), strict=True)
    loopy = {size: [networks.loopy(rng, size) for _ in range(count)] for size in (10, 20, 100)}
    rings = [networks.undirected(rng, 10) for _ in range(count)]

    table.header(
        "Inner bounds, against every vertex or else against a search with many more starts.",
        *("Family", "Bounds", "Converged", "Over 1e-3 short", "Proved", "CPU ms a query"),
    )
    _inner("wide intervals, 4-6 atoms", list(wide), np.array(truth))
    for size, queries in loopy.items():
        _inner(f"loops and evidence, {size} atoms", queries, _best(queries, _MANY_VERTICES))
    _inner("undirected, 10 atoms", rings, _best(rings, _MANY_POTENTIALS))


def _best(queries: list[networks.Query], starts: int) -> np.ndarray:
    found = credax.bounds_many([query.parsed() for query in queries], starts=starts, time_limit=60)
    return np.stack([found.lower, found.upper], 1)


def _inner(family: str, queries: list[networks.Query], best: np.ndarray) -> None:
    credax.bounds_many([query.parsed() for query in queries[:20]], starts=1)  # Compiles.
    items, start = [query.parsed() for query in queries], time.process_time()
    found = credax.bounds_many(items)
    seconds = time.process_time() - start
    short = (best - np.stack([found.lower, found.upper], 1)) * _OUTWARDS
    table.row(
        *(family, short.size, table.share((found.status == "converged").sum(), len(found))),
        *((~(short <= 1e-3)).sum(), table.share(found.proved.sum(), len(found))),
        1e3 * seconds / len(found),
    )
