"""Solving a file of cases, each a network with its query. A bad case spoils no other."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from credax.errors import CredaxError
from credax.inputs.formats.json_records import json_records
from credax.lcn import Network, parse
from credax.plumbing.text import open_text
from credax.solver import Solution, Status, bounds_many

_CASES_AT_ONCE = 1024  # more fill the solver's batches better, and delay the first result


class _Case(NamedTuple):
    """`place` is where it stands in its file. One without a `network` has a `fault`."""

    place: str
    id: Any
    query: Any = None
    evidence: Any = None
    network: Network | None = None
    fault: str = ""


def solve_cases(file: Path, options: dict[str, Any]) -> Iterator[tuple[Any, Solution]]:
    """Each case's id and solution, in order. `options` are those of `bounds_many`."""
    cases = _read_cases(file)
    while window := list(islice(cases, _CASES_AT_ONCE)):
        items = [(c.network, c.query, c.evidence) for c in window if c.network is not None]
        solved = iter(bounds_many(items, **options))
        for case in window:
            if case.network is None:
                solution = Solution(math.nan, math.nan, Status.ERROR.value, case.fault)
            else:
                solution = next(solved)
            if solution.status == "error":
                solution = replace(solution, message=f"{file}, {case.place}: {solution.message}")
            yield case.id, replace(solution, query=case.query)


def _read_cases(file: Path) -> Iterator[_Case]:
    """From JSON Lines, or one JSON list. A case without an id is named by its number."""
    with open_text(file) as text:
        for record, line, item in json_records(text, str(file), keep_going=True):
            yield _case(record, f"case {item}" if item else f"line {line}", item or line)


def _case(record: Any, place: str, number: int) -> _Case:
    if not isinstance(record, dict):
        # A line that is not JSON comes as its exception.
        fault = str(record) if isinstance(record, Exception) else "not a JSON object"
        return _Case(place, number, fault=fault)
    case = _Case(
        place=place,
        id=record.get("id", number),
        query=record.get("query"),
        evidence=record.get("evidence", record.get("given")),
    )
    for key in ("lcn", "query"):
        if not isinstance(record.get(key), str):
            return case._replace(fault=f'the case needs the text field "{key}"')
    try:
        return case._replace(network=parse(record["lcn"], '"lcn"'))
    except CredaxError as error:
        return case._replace(fault=str(error))
