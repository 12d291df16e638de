"""`credax solve`: bounds on queries to a network, or to each line of a file of cases."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from credax.errors import CredaxError
from credax.lcn import Network, load

if TYPE_CHECKING:
    from credax.solver import MostProbable, Solution


class Method(StrEnum):
    EXACT = "exact"
    PROPAGATE = "propagate"
    AUTO = "auto"


class Criterion(StrEnum):
    MAXIMIN = "maximin"
    MAXIMAX = "maximax"


class Algorithm(StrEnum):
    AUTO = "auto"
    SLP = "slp"
    LAGRANGIAN = "lagrangian"


def command(
    file: Annotated[
        Path,
        typer.Argument(
            help="A network (.lcn, .bif, .uai), or cases {id, lcn, query, evidence} (.jsonl)."
        ),
    ],
    query: Annotated[
        list[str] | None, typer.Option(help="A formula; repeatable. Default: every atom.")
    ] = None,
    given: Annotated[
        list[str] | None, typer.Option(help="The evidence, a formula. If repeated, all hold.")
    ] = None,
    contamination: Annotated[
        float, typer.Option(help="The share of each table row that may be anything, from 0 to 1.")
    ] = 0.0,
    most_probable: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="Find the most probable values of these variables."),
    ] = None,
    criterion: Annotated[
        Criterion | None,
        typer.Option(help="For --most-probable: the greatest lower (default) or upper bound."),
    ] = None,
    method: Annotated[
        Method, typer.Option(help="propagate approximates; auto does so past the size limit.")
    ] = Method.EXACT,
    algorithm: Annotated[
        Algorithm, typer.Option(help="The search for sentences that span several table rows.")
    ] = Algorithm.AUTO,
    starts: Annotated[
        int | None,
        typer.Option(min=1, help="Local searches for each bound. Default: more while in doubt."),
    ] = None,
    certify: Annotated[
        bool | None,
        typer.Option(
            "--certify/--no-certify",
            help="Tighten the outer bounds until the time limit, or skip them. Default: one pass.",
        ),
    ] = None,
    time_limit: Annotated[
        float, typer.Option(help="Seconds for each query's search, and again for each proof.")
    ] = 10.0,
    explain: Annotated[
        int, typer.Option(min=0, metavar="N", help="Show the N sentence ends that matter most.")
    ] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="One JSON object a line.")] = False,
) -> None:
    """Bound the probability of queries to a Logical Credal Network."""
    options = {
        "method": method.value,
        "algorithm": algorithm.value,
        "starts": starts,
        "certify": certify,
        "time_limit": time_limit,
    }
    cases = file.suffix.lower() in (".jsonl", ".ndjson", ".json")
    if cases and (query or given):
        raise CredaxError(f"{file}: each case has its own query; leave out --query and --given")
    if cases and (contamination or most_probable is not None):
        raise CredaxError(f"{file}: --contamination and --most-probable need a network, not cases")
    if most_probable is None and criterion:
        raise CredaxError("--criterion needs --most-probable")
    if most_probable is not None and (query or certify):
        raise CredaxError("--most-probable finds its own query; leave out --query and --certify")

    # A faulty file is refused before the solver's slow import.
    network = None if cases else load(file, contamination=contamination)
    from credax.cli.cases import solve_cases
    from credax.cli.solutions import assignment_line, solution_record, solution_text

    if network is None:
        results = solve_cases(file, options)
    else:
        evidence = _all_of(given or [])
        if most_probable is not None:
            del options["certify"]
            options["criterion"] = (criterion or Criterion.MAXIMIN).value
            found = _most_probable(file, network, most_probable, evidence, options)
            print(assignment_line(file.stem, found, explain, as_json))
            return
        results = _solve_network(file, network, query, evidence, options)

    statuses: Counter[str] = Counter()
    last_message = None
    for name, solution in results:
        if as_json:
            print(json.dumps(solution_record(name, solution, certify is not False, explain)))
        else:
            repeated = not cases and solution.message == last_message
            prefix = f"{name}: " if cases else ""
            print(solution_text(prefix, solution, explain, repeated, certify=bool(certify)))
        statuses[solution.status] += 1
        last_message = solution.message
    if not statuses:
        raise CredaxError(f"{file} has no cases")
    if failed := statuses["error"]:
        note = f"note: {failed:,} of {statuses.total():,} cases have the status error"
        print(note, file=sys.stderr)


def _all_of(formulas: list[str]) -> str:
    if len(formulas) == 1:
        return formulas[0]
    return " and ".join(f"({formula})" for formula in formulas)


def _solve_network(
    file: Path, network: Network, queries: list[str] | None, evidence: str, options: dict[str, Any]
) -> Iterator[tuple[Any, "Solution"]]:
    from credax.solver import QueryBatch, Settings, read_query

    batch = QueryBatch(Settings(**options))
    try:
        # A network past the size limit is refused before any query is solved.
        asked = [read_query(network, query, evidence) for query in queries or network.atoms]
        prepared = list(map(batch.prepare, asked))
    except CredaxError as error:
        raise CredaxError(f"{file}: {error}") from None
    for solution in batch.solve(prepared):
        yield file.stem, solution


def _most_probable(
    file: Path, network: Network, variables: str, evidence: str, options: dict[str, Any]
) -> "MostProbable":
    from credax.solver import most_probable

    names = [name.strip().strip('"') for name in variables.split(",") if name.strip()]
    try:
        return most_probable(network, names, evidence, **options)
    except CredaxError as error:
        raise CredaxError(f"{file}: {error}") from None
