"""Many-valued networks: CREPO beside ApproxLP and pyAgrum, and BIF files beside exact inference.

python -m benchmarks.crepo DATA [--only crepo|bif] [--samples 250] [--every 1]
"""

import argparse
import json
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import numpy as np
import pyagrum
from pyagrum import credal_net

import credax
from benchmarks import table
from credax.lcn import Network

TOLERANCE = 1e-3
# CREPO's bounds are given to six places.
ROUNDING = 2e-6
CONTAMINATION = 0.05
POSTERIORS, OBSERVED = 20, 5


def timed(function, *arguments, **options):
    started = process_time()
    return function(*arguments, **options), process_time() - started


def marginal(network: Network, name: str, given: str | None, **options) -> np.ndarray:
    """The lower bounds and the upper bounds of each value of a variable."""
    atoms = [atom for atom, (variable, _) in network.places.items() if variable == name]
    found = credax.bounds_many([(network, atom, given) for atom in atoms], **options)
    return np.array([found.lower, found.upper])


def sampled(network: Network, name: str, observed: dict[str, int], samples: int) -> np.ndarray:
    """The same from pyAgrum, which draws a vertex for each row and solves each draw exactly."""
    peer = credal_net.CredalNet()
    # pyAgrum 3.3.1 on one thread bounds only its first variable, and without evidence it repeats
    # its first draw. So the target comes first, and a variable apart from the rest is observed.
    names = sorted(network.values, key=lambda other: other != name)
    nodes = {x: peer.addVariable(x, len(network.values[x])) for x in names}
    peer.setCPTs(peer.addVariable("apart", 2), [[[0.5, 0.5]]])
    for child, parents in network.parents.items():
        for parent in parents:
            peer.addArc(nodes[parent], nodes[child])
    for child, parents in network.parents.items():
        # In pyAgrum's order of rows, the first parent changes fastest.
        rows = sorted(
            ([network.setting(row.given)[parent] for parent in reversed(parents)], row.vertices)
            for row in network.vertex_lists
            if row.variable == child
        )
        peer.setCPTs(nodes[child], [list(map(list, vertices)) for _, vertices in rows])
    engine = credal_net.CNMonteCarloSampling(peer)
    engine.setPeriodSize(samples)
    engine.setMaxIter(1)  # It is checked after each period.
    for variable, value in (observed or {"apart": 0}).items():
        engine.addEvidence(variable, value)
    engine.makeInference()
    ends = engine.marginalMin(nodes[name]), engine.marginalMax(nodes[name])
    return np.array([end.tolist() for end in ends])


def crepo(folder: Path, samples: int, every: int) -> None:
    cases = list(map(json.loads, (folder / "queries.jsonl").read_text().splitlines()))[::every]
    results = {"credax": [], "credax, encoded in bits": [], "pyAgrum": [], "ApproxLP": []}
    for number, case in enumerate(cases):
        network, name = credax.load(folder / case["file"]), f"X{case['target']}"
        observed = {f"X{variable}": value for variable, value in case["observed"].items()}
        given = " and ".join(f"{variable}={value}" for variable, value in observed.items())
        runs = {
            "credax": timed(marginal, network, name, given),
            "pyAgrum": timed(sampled, network, name, observed, samples),
        }
        if number % 10 == 0:
            marginal(network, name, given, algorithm="lagrangian")  # Compiles its programs.
            runs["credax, encoded in bits"] = timed(
                marginal, network, name, given, algorithm="lagrangian"
            )
        if case["approxlp"]:
            runs["ApproxLP"] = np.array(case["approxlp"], float).T, np.nan
        for solver, (found, seconds) in runs.items():
            # Positive where a bound is narrower than the best known one.
            short = ((found - [case["lower"], case["upper"]]) * [[1], [-1]]).ravel()
            results[solver].append(
                (short, case["source"] == "enumeration", seconds, runs["credax"][1])
            )

    table.header(
        "CREPO.",
        *("Solver", "Queries", "Bounds", "Short by over 1e-3", "Most short"),
        *("Wider than enumerated", "Wider than other known", "Median CPU ms", "Time / credax"),
    )
    for solver, rows in results.items():
        shorts, exact, seconds, ours = zip(*rows, strict=True)
        short, enumerated = np.concatenate(shorts), np.repeat(exact, list(map(len, shorts)))
        table.row(
            solver,
            len(rows),
            len(short),
            (~(short <= TOLERANCE)).sum(),
            f"{np.nanmax(short):.1g}",
            (short[enumerated] < -ROUNDING).sum(),
            (short[~enumerated] < -TOLERANCE).sum(),
            1e3 * np.median(seconds),
            np.median(seconds) / np.median(ours),
        )


def bif(folder: Path) -> None:
    table.header(
        "BIF networks.",
        *("Network", "Values", "Largest error", "CPU s, all marginals", "CPU s, pyAgrum"),
        *(f"CPU s at {CONTAMINATION}", "Contain the precise"),
    )
    for path in sorted(folder.glob("*.bif")):
        network, peer = credax.load(path), peer_network(path)
        names = list(network.values)
        precise, seconds = timed(credax.bounds_many, [(network, atom) for atom in network.atoms])
        expected, peer_seconds = timed(posteriors, peer, names, {})
        errors = [np.array([precise.lower, precise.upper]) - expected]

        # Each observation is drawn given those before it, so it is possible.
        rng = np.random.default_rng(0)
        for _ in range(POSTERIORS):
            target, *seen = map(str, rng.choice(names, 1 + OBSERVED, replace=False))
            observed: dict[str, int] = {}
            for name in seen:
                chances = posteriors(peer, [name], observed)
                observed[name] = int(rng.choice(len(chances), p=chances / chances.sum()))
            atoms = [a for a, (name, k) in network.places.items() if observed.get(name) == k]
            found = marginal(network, target, " and ".join(atoms))
            errors.append(found - posteriors(peer, [target], observed))

        credal = credax.load(path, contamination=CONTAMINATION)
        wide, wide_seconds = timed(credax.bounds_many, [(credal, atom) for atom in credal.atoms])
        contain = (wide.lower <= precise.lower + 1e-12) & (precise.upper - 1e-12 <= wide.upper)
        error = f"{np.abs(np.hstack(errors)).max():.0e}"
        times = seconds, peer_seconds, wide_seconds
        table.row(path.stem, len(contain), error, *times, contain.sum())


def peer_network(path: Path) -> pyagrum.BayesNet:
    """pyAgrum's own reading of the file. It takes only plain words as values, so they get some."""
    numbers: dict[str, int] = {}

    def plain(word: re.Match[str]) -> str:
        return f"v{numbers.setdefault(word[0], len(numbers))}"

    def renamed(values: re.Match[str]) -> str:
        return values[1] + re.sub(r"[^\s,]+", plain, values[2])

    text = re.sub(r"(?m)(\] \{|^\s*\()([^})]*)", renamed, path.read_text())
    with TemporaryDirectory() as folder:
        (Path(folder) / path.name).write_text(text)
        return pyagrum.loadBN(str(Path(folder) / path.name))


def posteriors(peer: pyagrum.BayesNet, names: list[str], observed: dict[str, int]) -> np.ndarray:
    engine = pyagrum.LazyPropagation(peer)
    engine.setEvidence(observed)
    return np.concatenate([engine.posterior(name).toarray() for name in names])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds credal/crepo and credal/bif")
    parser.add_argument("--only", choices=["crepo", "bif"])
    parser.add_argument("--samples", type=int, default=250, help="pyAgrum's draws for a query")
    parser.add_argument("--every", type=int, default=1, help="take every nth query of CREPO")
    options = parser.parse_args()
    pyagrum.setNumberOfThreads(1)
    pyagrum.initRandom(1)
    credax.bounds(credax.parse("A in {x, y}\nP(A=x) = 1"), "A=x")  # Imports the solver.
    if options.only != "bif":
        crepo(options.data / "credal/crepo", options.samples, options.every)
    if options.only != "crepo":
        bif(options.data / "credal/bif")


if __name__ == "__main__":
    main()
