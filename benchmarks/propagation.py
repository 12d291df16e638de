"""Propagation and pruning against the exact solver, and their cost on large graphs.

python -m benchmarks.propagation networks CASES.jsonl
python -m benchmarks.propagation pools POOL...
python -m benchmarks.propagation limits POOL
python -m benchmarks.propagation wide POOL POOL
python -m benchmarks.propagation scaling
python -m benchmarks.propagation debate
"""

import argparse
import json
import tempfile
import time
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import credax
from benchmarks import table
from benchmarks.debates import debate, random_graph
from benchmarks.pools import HELP, load_pool
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import read_questions
from credax.lcn import Network, parse
from credax.lcn.graph import has_loop
from credax.runs.chain import read_case
from credax.selection import Calibration, Case, Decision, Options
from credax.selection.deciding import picks
from credax.selection.network.method import AnswerBounds, prepare
from credax.solver.propagation import graph_bounds, pack_graphs

Row = dict[str, Any]
BATCH = 256
FAMILIES = ("bayes", "credal", "large")


def networks(arguments: argparse.Namespace) -> Iterator[Row]:
    """Errors against the cases' own bounds, and against the exact solver on further queries."""
    errors, refused = defaultdict(list), 0
    rng = np.random.default_rng(0)
    for case in map(json.loads, Path(arguments.cases).read_text().splitlines()):
        if case["family"] not in FAMILIES and case["id"] != "trap-diamond":
            continue
        network = parse(case["lcn"])
        asked = [(case["query"], case["evidence"], (case["lower"], case["upper"]))]
        for _ in range(arguments.queries):
            query, *seen = rng.permutation(network.atoms)[: rng.integers(2, 5)]
            given = " and ".join(rng.choice(["", "!"]) + atom for atom in seen)
            exact = credax.bounds(network, str(query), given=given)
            if exact.status == "converged":
                asked.append((str(query), given, (exact.lower, exact.upper)))
        for query, given, exact in asked:
            try:
                found = credax.bounds(network, query, given, method="propagate", certify=False)
            except CredaxError:
                refused += 1
                continue
            error = np.abs(np.subtract((found.lower, found.upper), exact)).max()
            errors[_kind(network, given)].append((error, found.status != "approximate"))
    for (shape, evidence), found in sorted(errors.items()):
        error, unsettled = np.transpose(found)
        yield {
            "Network": shape,
            "Evidence": evidence,
            "Queries": len(error),
            "Mean error": f"{error.mean():.1e}",
            "Largest": f"{error.max():.1e}",
            "Not converged": int(unsettled.sum()),
        }
    print(f"Refused: {refused}\n")


def _kind(network: Network, given: str | None) -> tuple[str, str]:
    place = {name: index for index, name in enumerate(network.atoms)}
    shape = [[place[parent] for parent in network.parents[name]] for name in place]
    return "with loops" if has_loop(shape) else "polytree", "yes" if given else "no"


class Solved(NamedTuple):
    decisions: list[Decision]
    edges: np.ndarray
    widths: np.ndarray
    seconds: float


def _solve(cases: Sequence[Case], calibration: Calibration, options: Options) -> Solved:
    """What `decide` does, keeping the questions' sizes."""
    decisions, sizes, start = [], [], time.process_time()
    for first in range(0, len(cases), BATCH):
        questions = prepare(cases[first : first + BATCH], calibration, options)
        decisions += picks(
            questions, AnswerBounds(questions, calibration)(calibration), calibration
        )
        sizes += [
            (len(p.evidence.wiring.relations), p.circuit.width if p.circuit else 1)
            for p in questions
        ]
    return Solved(decisions, *np.transpose(sizes), time.process_time() - start)


def _compare(found: Solved, exact: Solved) -> Row:
    pairs = list(zip(found.decisions, exact.decisions, strict=True))
    errors = [
        max(abs(a.lower - b.lower), abs(a.upper - b.upper))
        for one, other in pairs
        for a, b in zip(one.answers, other.answers, strict=True)
    ]
    changed = sum(one.answer != other.answer for one, other in pairs)
    return {
        "Picks kept": f"{1 - changed / len(pairs):.1%} ({changed} of {len(pairs)} changed)",
        "Mean error": f"{np.mean(errors):.4f}",
        "Largest": f"{np.max(errors):.3f}",
    }


def _savings(found: Solved, exact: Solved) -> Row:
    return {
        "Edges removed": f"{1 - found.edges.sum() / exact.edges.sum():.0%}",
        "Mean treewidth": f"{exact.widths.mean():.2f} → {found.widths.mean():.2f}",
        "Largest treewidth": f"{exact.widths.max():.0f} → {found.widths.max():.0f}",
    }


def _lines(cases: Sequence[Case], parity: int, limit: int | None) -> list[Case]:
    return [case for case in cases[parity::2] if case.graph.answers][:limit]


def pools(arguments: argparse.Namespace) -> Iterator[Row]:
    """Both methods at their defaults. The defaults were chosen on the even lines alone."""
    for pool, _, all_cases in map(load_pool, arguments.pools):
        for parity, lines in enumerate(["even", "odd"]):
            cases = _lines(all_cases, parity, arguments.limit)
            exact = _solve(cases, arguments.calibration, Options(method="exact", max_treewidth=16))
            for name, options in [
                ("propagate", Options(method="propagate")),
                ("prune", Options(prune=True)),
            ]:
                found = _solve(cases, arguments.calibration, options)
                savings = _savings(found, exact)
                yield {
                    "Pool": pool,
                    "Lines": lines,
                    "Method": name,
                    **_compare(found, exact),
                    **(savings if options.prune else dict.fromkeys(savings, "")),
                }


def limits(arguments: argparse.Namespace) -> Iterator[Row]:
    """On the even lines: τ, ε and δ scaled together, and then the other limits one by one."""
    *_, all_cases = load_pool(arguments.pool)
    cases = _lines(all_cases, 0, arguments.limit)
    exact = _solve(cases, arguments.calibration, Options(method="exact", max_treewidth=16))
    base = Options(prune=True)
    scaled = [
        replace(
            base,
            prune_cost=base.prune_cost * scale,
            prune_divergence=base.prune_divergence * scale,
            prune_rise=base.prune_rise * scale**0.5,
        )
        for scale in (0.01, 0.1, 1, 10, 100)
    ]
    weighted = [replace(base, prune_entropy_weight=x, prune_width_weight=x) for x in (0, 1)]
    for options in dict.fromkeys([*scaled, *weighted, replace(base, prune_budget=8)]):
        found = _solve(cases, arguments.calibration, options)
        yield {
            "τ": f"{options.prune_cost:g}",
            "ε": f"{options.prune_divergence:g}",
            "δ": f"{options.prune_rise:.2g}",
            "λ1, λ2": f"{options.prune_width_weight:g}",
            "Budget": options.prune_budget,
            **_savings(found, exact),
            **_compare(found, exact),
        }


def wide(arguments: argparse.Namespace) -> Iterator[Row]:
    """`auto` with its limit lowered, on the graphs past that limit, where pools share questions."""
    questions = [list(read_questions(path)) for path in arguments.pools]
    cases = [
        read_case(replace(q, candidates=tuple(c for each in (q, *others) for c in each.candidates)))
        for q, *others in zip(*questions, strict=True)
    ]
    cases = [case for case in cases if case.graph.answers][: arguments.limit]
    exact = _solve(cases, arguments.calibration, Options(method="exact", max_treewidth=16))
    for limit in (6, 8, 10):
        past = np.flatnonzero(exact.widths > limit)
        if not len(past):
            continue
        found = _solve(
            [cases[i] for i in past], arguments.calibration, Options(max_treewidth=limit)
        )
        methods = Counter(decision.method for decision in found.decisions)
        yield {
            "Treewidth limit": limit,
            "Past it": f"{len(past)} of {len(cases)}",
            "Pruned": methods["pruned"],
            "Propagated": methods["propagate"],
            **_compare(found, exact._replace(decisions=[exact.decisions[i] for i in past])),
        }


def _seconds(work: Callable[[], Any], repeats: int) -> float:
    """The least CPU time of one call, after a first call that compiles."""
    times = []
    for _ in range(repeats + 1):
        start = time.process_time()
        jax.block_until_ready(work())
        times.append(time.process_time() - start)
    return min(times[1:])


def scaling(arguments: argparse.Namespace) -> Iterator[Row]:
    """Time and compiled memory of one graph's bounds, as multiples of the first size's."""
    first = None
    for edges in arguments.edges:
        cost = np.array(_cost(edges))
        first = cost if first is None else first
        names = ["Bounds, ms", "With gradient, ms", "Memory, kB", "With gradient, kB"]
        yield {"Edges": f"{edges:,}"} | {
            name: f"{value:,.1f} ({ratio:.1f}×)"
            for name, value, ratio in zip(names, cost, cost / first, strict=True)
        }


def _cost(edges: int) -> list[float]:
    graph, slots = random_graph(edges)
    batch = pack_graphs([graph], [0])

    def bounds(slots: Any) -> Any:
        return graph_bounds(batch, *slots).lower[0]

    programs = [jax.jit(f).lower(slots).compile() for f in (bounds, jax.grad(bounds))]
    memory = [program.memory_analysis() for program in programs]
    return [1e3 * _seconds(lambda run=run: run(slots), 20) for run in programs] + [
        (m.temp_size_in_bytes + m.argument_size_in_bytes + m.output_size_in_bytes) / 1e3
        for m in memory
    ]


def debates(arguments: argparse.Namespace) -> Iterator[Row]:
    """`credax.run` from a file of replies to a folder of decisions, on one long debate."""
    for ways, steps, options in [
        (5, 25, {}),
        (2, 125, {}),
        (1, 500, {}),
        (5, 25, {"prune": True, "prune_budget": 8}),
    ]:
        question, times = debate(arguments.agents, arguments.rounds, steps, ways), []
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "debate.jsonl")
            path.write_text(json.dumps(question) + "\n")
            for attempt in ("first", "second"):
                start = time.process_time()
                run = credax.run(
                    path,
                    out=Path(folder, attempt),
                    calibration=arguments.calibration,
                    progress=False,
                    **options,
                )
                times.append(time.process_time() - start)
            (decision,), (case,) = run.decisions, run.cases()
        yield {
            "Steps a reply": steps,
            "Claims": len(case.graph.claims),
            "Edges between claims": f"{len(case.graph.edges):,}",
            "Options": ", ".join(f"{name}={value}" for name, value in options.items()),
            "Method": decision.method,
            "Status": decision.status,
            "First run, s": f"{times[0]:.1f}",
            "Compiled, s": f"{times[1]:.1f}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commands = parser.add_subparsers(required=True)

    def command(name: str, rows: Callable[..., Iterator[Row]]) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=rows.__doc__)
        added.set_defaults(rows=rows)
        if rows not in (networks, scaling):
            added.add_argument(
                "--calibration", type=Calibration.load, default=Calibration.default()
            )
        if rows in (pools, limits, wide):
            added.add_argument("--limit", type=int, help="questions to take")
        return added

    cases = command("networks", networks)
    cases.add_argument("cases")
    cases.add_argument("--queries", type=int, default=4, help="further ones for each network")
    command("pools", pools).add_argument("pools", nargs="+", help=HELP)
    command("limits", limits).add_argument("pool", help=HELP)
    command("wide", wide).add_argument("pools", nargs="+", help="files with the same questions")
    sizes = [1000, 2000, 5000, 10_000, 100_000]
    command("scaling", scaling).add_argument("--edges", type=int, nargs="+", default=sizes)
    large = command("debate", debates)
    large.add_argument("--agents", type=int, default=10)
    large.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()

    warnings.simplefilter("ignore", CredaxWarning)
    table.print_rows(arguments.rows.__doc__, arguments.rows(arguments))


if __name__ == "__main__":
    main()
