"""`credax solve`: bounds on queries to a network, or to each line of a file of cases."""

import json
import math
import sys
from collections.abc import Iterator
from dataclasses import replace
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from credax._json import json_records
from credax._printing import plain
from credax._text import open_text
from credax.errors import CredaxError
from credax.lcn import Network, load, parse

if TYPE_CHECKING:
    from credax.solver import MostProbable, Solution

_CASES_AT_ONCE = 1024
# By whether the lower and the upper bound are proved.
_STANDING = {
    (True, True): "proved",
    (True, False): "lower proved, upper a local optimum",
    (False, True): "lower a local optimum, upper proved",
    (False, False): "local optima",
}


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
    certify: Annotated[bool, typer.Option("--certify", help="Add proved outer bounds.")] = False,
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

    if cases:
        results = _solve_cases(file, options)
    else:
        network = load(file, contamination=contamination)
        parts = [f"({part})" if given and len(given) > 1 else part for part in given or ()]
        evidence = " and ".join(parts)
        if most_probable is not None:
            del options["certify"]
            options["criterion"] = (criterion or Criterion.MAXIMIN).value
            found = _most_probable(file, network, most_probable, evidence, options)
            print(_assignment(file.stem, found, explain, as_json))
            return
        results = _solve_network(file, network, query, evidence, options)

    failed = total = 0
    told = None
    for name, solution in results:
        if as_json:
            print(json.dumps(_record(name, solution, certify, explain)))
        else:
            prefix = f"{name}: " if cases else ""
            print(
                _lines(prefix, solution, explain, repeated=not cases and solution.message == told)
            )
        told, total, failed = solution.message, total + 1, failed + (solution.status == "error")
    if not total:
        raise CredaxError(f"{file} has no cases")
    if failed:
        print(f"note: {failed:,} of {total:,} cases have the status error", file=sys.stderr)


def _solve_network(
    file: Path, network: Network, queries: list[str] | None, evidence: str, options: dict[str, Any]
) -> Iterator[tuple[Any, "Solution"]]:
    from credax.solver.api import new_batch
    from credax.solver.queries import Settings, read_query

    batch = new_batch(Settings(**options))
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


def _assignment(name: str, found: "MostProbable", explain: int, as_json: bool) -> str:
    """The assignment's own bounds, under the status of the search for it."""
    from credax.solver import Status

    code = Status[found.status.upper()].value
    solution = replace(found.solution, code=code, message=found.message)
    if not found.assignment:
        solution = replace(solution, query=None)
    if not as_json:
        return _lines(f"{found.criterion}: ", solution, explain, repeated=False)
    record = _record(name, solution, certify=False, explain=explain)
    return json.dumps(record | {"criterion": found.criterion, "assignment": found.assignment})


def _solve_cases(file: Path, options: dict[str, Any]) -> Iterator[tuple[Any, "Solution"]]:
    from credax.solver import Solution, Status, bounds_many

    cases = _read_cases(file)
    while window := list(islice(cases, _CASES_AT_ONCE)):
        solved = iter(bounds_many([c[3] for c in window if isinstance(c[3], tuple)], **options))
        for place, name, query, item in window:
            if isinstance(item, tuple):
                solution = next(solved)
            else:
                solution = Solution(math.nan, math.nan, Status.ERROR.value, item)
            if solution.status == "error":
                solution = replace(solution, message=f"{file}, {place}: {solution.message}")
            yield name, replace(solution, query=query)


def _read_cases(file: Path) -> Iterator[tuple[str, Any, Any, tuple | str]]:
    """Each case's place, id and query, and its item for `bounds_many` or what is wrong with it."""
    for number, place, case in _records(file):
        if not isinstance(case, dict):
            cause = str(case) if isinstance(case, Exception) else "not a JSON object"
            yield place, number, None, cause
            continue
        name, query = case.get("id", number), case.get("query")
        try:
            if missing := [key for key in ("lcn", "query") if not isinstance(case.get(key), str)]:
                raise CredaxError(f'the case needs the text field "{missing[0]}"')
            evidence = case.get("evidence", case.get("given"))
            yield place, name, query, (parse(case["lcn"], '"lcn"'), query, evidence)
        except CredaxError as error:
            yield place, name, query, str(error)


def _records(file: Path) -> Iterator[tuple[int, str, Any]]:
    """JSON Lines, or one JSON list. A line that is not JSON gives its exception."""
    with open_text(file) as text:
        for value, line, item in json_records(text, str(file), keep_going=True):
            yield item or line, f"case {item}" if item else f"line {line}", value


def _record(name: Any, solution: "Solution", certify: bool, explain: int) -> dict[str, Any]:
    def number(field: str) -> float | None:
        value = getattr(solution, field)
        return None if math.isnan(value) else value

    record = {"id": name, "query": solution.query}
    record |= {"lower": number("lower"), "upper": number("upper"), "status": solution.status}
    record |= {"lower_proved": solution.lower_proved, "upper_proved": solution.upper_proved}
    if certify:
        record |= {field: number(field) for field in ("outer_lower", "outer_upper")}
    if solution.given:
        record["evidence"] = solution.given
    if solution.message:
        record["message"] = solution.message
    if solution.conflict:
        record["conflict"] = [sentence.label for sentence in solution.conflict]
    if explain:
        steepest = solution.sensitivities(explain)
        record["sensitivities"] = [
            each._asdict() | {"sentence": each.sentence.label, "text": str(each.sentence)}
            for each in steepest
        ]
    return record


def _lines(prefix: str, solution: "Solution", explain: int, repeated: bool) -> str:
    def interval(*ends: float) -> str:
        return "[{}, {}]".format(*("?" if math.isnan(end) else f"{end:.4f}" for end in ends))

    given = f" | {solution.given}" if solution.given else ""
    head = prefix + (f"P({solution.query}{given}) " if solution.query else "")
    if not (math.isnan(solution.lower) and math.isnan(solution.upper)):
        head += f"in {interval(solution.lower, solution.upper)} "
    head += f" {solution.status}"
    if solution.status == "converged":
        head += f", {_STANDING[solution.lower_proved, solution.upper_proved]}"
    if not math.isnan(solution.outer_lower):
        # Rounded outwards, so that what is printed is still proved.
        lower, upper = math.floor(solution.outer_lower * 1e4), math.ceil(solution.outer_upper * 1e4)
        head += f"; outer bounds {interval(lower / 1e4, upper / 1e4)}"
    notes = []
    if solution.message and not repeated:
        notes += [solution.message, *(f"  {sentence}" for sentence in solution.conflict)]
    for sentence, bound, end, slope in solution.sensitivities(explain) if explain else ():
        notes.append(f"{bound} bound: {slope:+.3f} per unit of the {end} end of {sentence}")
    return "\n    ".join(map(plain, [head, *notes]))
