"""credax beside its peers on batches of small networks, and alone as the work grows."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks import table
from benchmarks.solver import networks
from benchmarks.solver.measure import CREDAX, UNTAGGED, VMAPPED, Measurement, measure

_OUTWARDS = np.array([-1, 1])
_IPOPT = "Ipopt on tables"
_COLUMNS = (
    *("Atoms", "Solver", "Networks", "Within 1e-3", "Within 1e-4", "CPU ms a bound"),
    *(
        "Wall ms a bound",
        "CPU / credax's",
        "Ipopt's CPU / this",
        "Compile s",
        "Peak MB",
        "Device MB",
    ),
)

_FIRST_BOUND = """
import sys, time, credax.solver
imported = time.process_time()
assert credax.bounds(credax.parse(sys.argv[1]), *sys.argv[2:]).status == "converged"
print(imported, time.process_time())
"""
_CHAIN = ".3 <= P(a) <= .5 \n .7 <= P(b | a) <= .9 \n .6 <= P(c | b) <= .8"
_FIRST_QUERIES = {
    "polytree": (_CHAIN, "a", "c"),
    "table rows, compound query": (_CHAIN, "a or b", "c"),
    "with a constraint": (_CHAIN + "\n .5 <= P(c) <= .6", "a", "c"),
}


def compare(
    sizes: Sequence[range],
    batches: Sequence[int],
    peers: Mapping[str, int],
    proof_seconds: float,
    seed: int,
) -> None:
    """`peers` gives the most networks that each peer is run on: the first ones of the batch."""
    table.header(
        "Different networks, both bounds of one query each. A slow peer runs only on the first\n"
        "networks of the batch. Times include preparing each network and leave out parsing and\n"
        "compiling. Accuracy is against the best value that anyone found, counting failures.",
        *_COLUMNS,
    )
    notes = []
    for size in sizes:
        queries = networks.batch(max(batches), size, seed)
        counts = [(CREDAX, count) for count in sorted(batches)] + [(UNTAGGED, len(queries))]
        best = _rows(size, queries, [*counts, *peers.items()])
        if proof_seconds:
            notes.append(f"{_proved(queries, best, proof_seconds)} at {_label(size)} atoms")
    if notes:
        print(f"\nBest values proved within 1e-3 of the truth: {', '.join(notes)}.")

    table.header("One structure, with evidence and other intervals each time.", *_COLUMNS)
    for size in sizes:
        queries = networks.one_structure(max(batches), size, seed)
        counts = [(CREDAX, len(queries)), (VMAPPED, len(queries)), (_IPOPT, peers[_IPOPT])]
        _rows(size[len(size) // 2 :][:1], queries, counts)


def _rows(size: range, queries: list[networks.Query], counts: list[tuple[str, int]]) -> np.ndarray:
    """Print a row for each contender on its first queries. Returns the best values of all."""
    runs = [(name, measure(name, queries[:count])) for name, count in counts if count]
    cost = {name: run.cpu_per_bound for name, run in runs}
    best = _best([run for _, run in runs], len(queries))
    for name, run in runs:
        error = np.abs(run.bounds - best[: len(run.bounds)])
        table.row(
            *(_label(size), name, len(run.bounds)),
            *(table.share((error <= limit).sum(), error.size) for limit in (1e-3, 1e-4)),
            *(1e3 * run.cpu_per_bound, 1e3 * run.wall / run.bounds.size),
            *(run.cpu_per_bound / cost[CREDAX], cost.get(_IPOPT, np.nan) / run.cpu_per_bound),
            *(run.compiling, run.memory, run.device),
        )
    return best


def _label(size: range) -> str:
    return f"{size[0]}-{size[-1]}" if len(size) > 1 else str(size[0])


def _best(runs: list[Measurement], count: int) -> np.ndarray:
    """The most extreme value that any run reached, for each bound."""
    found = np.full((len(runs), count, 2), np.nan)
    for values, run in zip(found, runs, strict=True):
        values[: len(run.bounds)] = run.bounds * _OUTWARDS
    return np.fmax.reduce(found) * _OUTWARDS


def _proved(queries: list[networks.Query], best: np.ndarray, seconds: float) -> str:
    from credax.solver.outer.proofs import outer_bounds

    pairs = zip(queries, best, strict=True)
    outer = [outer_bounds(*query.parsed(), tuple(ends), seconds) for query, ends in pairs]
    return table.share((np.abs(outer - best) <= 1e-3).sum(), best.size)


def scale(atoms: Sequence[int], counts: Sequence[int], seed: int) -> None:
    columns = ("Converged", "CPU s", "Wall s", "Compile s", "Added MB", "Device MB")
    if atoms:
        table.header(
            "One network. Memory is the peak after imports.",
            *("Sentences", "Atoms", "CPU ms an atom", *columns),
        )
    for marginals, kind in enumerate(("table rows", "rows and marginals")):
        for size in atoms:
            run = measure(CREDAX, [networks.large(size, bool(marginals), seed)])
            table.row(kind, size, 1e3 * run.cpu / size, *_costs(run))
    if counts:
        table.header("One call on networks of 5-12 atoms.", "Networks", "CPU ms a bound", *columns)
    queries = networks.batch(max(counts, default=0), range(5, 13), seed)
    for count in counts:
        run = measure(CREDAX, queries[:count])
        table.row(count, 1e3 * run.cpu_per_bound, *_costs(run))


def cold() -> None:
    table.header(
        "CPU seconds from the start of a process, with no cache of compiled programs.",
        *("Network of three atoms", "After imports", "After the first bound"),
    )
    environment = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    for kind, (text, query, given) in _FIRST_QUERIES.items():
        command = [sys.executable, "-c", _FIRST_BOUND, text, query, given]
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        table.row(kind, *map(float, done.stdout.split()))


def _costs(run: Measurement) -> tuple[object, ...]:
    converged = table.share(np.isfinite(run.bounds).sum(), run.bounds.size)
    return converged, run.cpu, run.wall, run.compiling, run.added, run.device
