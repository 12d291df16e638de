"""How near the outer bounds come to the inner ones, by default and with `certify`, beside SCIP.

python -m benchmarks.proofs [DATA] [--count 20] [--scip 3] [--seconds 5] [--only loopy]
"""

import argparse
import json
import random
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import process_time

import numpy as np

import credax
from benchmarks import table
from benchmarks.solver import networks, peers

CLOSED = 1e-3
CONTAMINATION, OBSERVED_LEAVES = 0.05, 3

# One or more (network, query, given), which count as closed only if all are.
Case = list[tuple]


def loopy(atoms: int, count: int, seed: int) -> Iterator[Case]:
    rng = random.Random(f"proofs {seed} {atoms}")
    return ([networks.loopy(rng, atoms).parsed()] for _ in range(count))


def constrained(count: int, seed: int) -> Iterator[Case]:
    """Loopy networks of 10 atoms, with a sentence that holds the query near its middle."""
    for ((network, query, given),) in loopy(10, count, seed):
        free = credax.bounds(network, query, certify=False)
        low, high = free.midpoint - free.width / 8, free.midpoint + free.width / 8
        text = f"{network.to_text()}{low:.4f} <= P({query}) <= {high + 1e-4:.4f}"
        yield [(credax.parse(text), query, given)]


def crepo(folder: Path) -> Iterator[Case]:
    for case in map(json.loads, (folder / "queries.jsonl").read_text().splitlines()):
        network, name = credax.load(folder / case["file"]), f"X{case['target']}"
        given = " and ".join(f"X{other}={value}" for other, value in case["observed"].items())
        yield [(network, f"{name}={value}", given) for value in network.values[name]]


def posteriors(path: Path, count: int, seed: int) -> Iterator[Case]:
    """A value of a variable with children, given some leaves at values that are not rare."""
    rng, network = random.Random(seed), credax.load(path, contamination=CONTAMINATION)
    marginals = credax.bounds_many([(network, atom) for atom in network.atoms]).midpoint
    atoms = {name: [] for name in network.values}
    for atom, chance in zip(network.atoms, marginals, strict=True):
        atoms[network.places[atom][0]] += [atom] * round(20 * chance)
    above = {parent for parents in network.parents.values() for parent in parents}
    leaves = [name for name in atoms if name not in above]
    for _ in range(count):
        asked = rng.choice([name for name in atoms if name not in leaves])
        seen = [rng.choice(atoms[name]) for name in rng.sample(leaves, OBSERVED_LEAVES)]
        yield [(network, rng.choice(atoms[asked]), " and ".join(seen))]


def ours(item: tuple, **options: object) -> tuple[float, float]:
    found = credax.bounds(*item, **options)
    return found.outer_lower, found.outer_upper


def report(family: str, method: str, cases: list[Case], outer_bounds: Callable) -> None:
    inner_widths, outer_widths, closed, seconds = [], [], 0, []
    for case in cases:
        inner = credax.bounds_many(case)
        started = process_time()
        lower, upper = np.array([outer_bounds(item) for item in case]).T
        seconds.append((process_time() - started) / len(case))
        inner_widths.append(inner.width.mean())
        outer_widths.append((upper - lower).mean())
        closed += np.max([inner.lower - lower, upper - inner.upper]) <= CLOSED
    widths = np.mean(inner_widths), np.mean(outer_widths)
    table.row(family, method, f"{closed} of {len(cases)}", *widths, np.median(seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path, help="holds credal/crepo and credal/bif")
    parser.add_argument("--count", type=int, default=20, help="queries of each drawn family")
    parser.add_argument("--scip", type=int, default=3, help="of those, how many SCIP gets")
    parser.add_argument("--seconds", type=float, default=5.0, help="for both bounds of a query")
    parser.add_argument("--only", default="", help="the families whose names hold this")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    count, seed = args.count, args.seed

    # The slower families get half as many queries. At 100 atoms, SCIP's model fills gigabytes.
    for_scip = {f"loopy, {atoms} atoms": loopy(atoms, count, seed) for atoms in (10, 20)}
    for_scip["constrained, 10 atoms"] = constrained(count // 2, seed)
    families = for_scip | {"loopy, 100 atoms": loopy(100, count // 2, seed)}
    if args.data:
        families["CREPO"] = crepo(args.data / "credal/crepo")
        for name in ("alarm", "hepar2", "insurance"):
            families[name] = posteriors(args.data / f"credal/bif/{name}.bif", count // 2, seed)

    table.header(
        f"Outer bounds, at up to {args.seconds:g} s a query.",
        *("Family", "Method", "Closed to 1e-3", "Inner width", "Outer width", "Median CPU s"),
    )
    certify = partial(ours, certify=True, time_limit=args.seconds)
    for family, drawn in families.items():
        if args.only in family:
            cases = list(drawn)
            report(family, "default", cases, ours)
            report(family, "certify", cases, certify)
            if family in for_scip and args.scip:
                scip = partial(peers.scip, seconds=args.seconds / 2, outer=True)
                report(family, "SCIP", cases[: args.scip], lambda item, scip=scip: scip(*item))


if __name__ == "__main__":
    main()
