"""Solving a file of cases, each a network with its query. A bad case spoils no other."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from credax.errors import CredaxError
from credax.inputs.formats.json_records import json_records
from credax.lcn import Network, parse
from credax.plumbing.text import open_text
from credax.solver import Solution, Status, bounds_many

_CASES_AT_ONCE = 1024  # more fill the solver's batches better, and delay the first result


def solve_cases(file: Path, options: dict[str, Any]) -> Iterator[tuple[Any, Solution]]:
    """Each case's id or number and its solution, in order. `options` are for `bounds_many`."""
    with open_text(file) as text:
        records = json_records(text, str(file), keep_going=True)
        while window := list(islice(records, _CASES_AT_ONCE)):
            problems = [_problem(record.value) for record in window]
            solved = iter(bounds_many([p for p in problems if not isinstance(p, str)], **options))
            for (case, line, item), problem in zip(window, problems, strict=True):
                if isinstance(problem, str):
                    solution = Solution(math.nan, math.nan, Status.ERROR.value, problem)
                else:
                    solution = next(solved)
                if solution.status == "error":
                    place = f"case {item}" if item else f"line {line}"
                    solution = replace(solution, message=f"{file}, {place}: {solution.message}")
                known = case if isinstance(case, dict) else {}
                yield known.get("id", item or line), replace(solution, query=known.get("query"))


def _problem(case: Any) -> tuple[Network, str, Any] | str:
    """A case's network, query and evidence, or else what is wrong with it."""
    if not isinstance(case, dict):  # a line that is not JSON comes as its exception
        return str(case) if isinstance(case, Exception) else "not a JSON object"
    for key in ("lcn", "query"):
        if not isinstance(case.get(key), str):
            return f'the case needs the text field "{key}"'
    try:
        return parse(case["lcn"], '"lcn"'), case["query"], case.get("evidence", case.get("given"))
    except CredaxError as error:
        return str(error)
