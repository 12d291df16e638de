"""`credax solve`: bounds on queries to a network, or to each line of a file of cases."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from credax.errors import CredaxError
from credax.lcn import load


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
        Literal["maximin", "maximax"] | None,
        typer.Option(help="For --most-probable: the greatest lower (default) or upper bound."),
    ] = None,
    method: Annotated[
        Literal["exact", "propagate", "auto"],
        typer.Option(help="propagate approximates; auto does so past the size limit."),
    ] = "exact",
    algorithm: Annotated[
        Literal["auto", "slp", "lagrangian"],
        typer.Option(help="The search for sentences that span several table rows."),
    ] = "auto",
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
    from credax import solver
    from credax.cli.solutions import assignment_line, solution_record, solution_text, solve_cases

    options: dict = {"method": method, "algorithm": algorithm, "starts": starts}
    options["time_limit"] = time_limit
    evidence = " and ".join(f"({part})" if given[1:] else part for part in given) if given else None
    if network is None:
        results = solve_cases(file, options | {"certify": certify})
    elif most_probable is not None:
        names = [name.strip().strip('"') for name in most_probable.split(",") if name.strip()]
        options["criterion"] = criterion or "maximin"
        with _about(file):
            found = solver.most_probable(network, names, evidence, **options)
        print(assignment_line(file.stem, found, explain, as_json))
        return
    else:
        batch = solver.QueryBatch(solver.Settings(certify=certify, **options))
        # A network past the size limit is refused before any query is solved.
        with _about(file):
            jobs = [batch.prepare(network, each, evidence) for each in query or network.atoms]
        results = ((file.stem, solution) for solution in batch.solve(jobs))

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


@contextmanager
def _about(file: Path) -> Iterator[None]:
    try:
        yield
    except CredaxError as error:
        raise CredaxError(f"{file}: {error}") from None
