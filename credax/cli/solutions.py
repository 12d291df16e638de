"""The lines that `credax solve` reads and prints. A bad case in a file spoils no other."""

import json
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from credax.errors import CredaxError
from credax.inputs.formats.json_records import json_records
from credax.lcn import Network, parse
from credax.plumbing.printing import plain
from credax.plumbing.text import open_text
from credax.solver import MostProbable, Solution, Status, bounds_many

_CASES_AT_ONCE = 1024  # more fill the solver's batches better, and delay the first result

# By whether the lower and the upper bound are proved.
_STANDING = {
    (True, True): "proved",
    (True, False): "lower proved, upper a local optimum",
    (False, True): "lower a local optimum, upper proved",
    (False, False): "local optima",
}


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


def solution_record(name: Any, solution: Solution, outer: bool, explain: int) -> dict[str, Any]:
    """What `--json` prints, with the `explain` steepest sensitivities. NaN becomes None."""

    def number(field: str) -> float | None:
        value = getattr(solution, field)
        return None if math.isnan(value) else value

    record = {"id": name, "query": solution.query}
    record |= {"lower": number("lower"), "upper": number("upper"), "status": solution.status}
    record |= {"lower_proved": solution.lower_proved, "upper_proved": solution.upper_proved}
    if outer:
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


def solution_text(
    prefix: str, solution: Solution, explain: int, repeated: bool, certify: bool = False
) -> str:
    """The bounds on one line, and notes below. A `repeated` message is not given again.

    Outer bounds that add nothing to a proof are shown only under `certify`.
    """

    def interval(*ends: float) -> str:
        return "[{}, {}]".format(*("?" if math.isnan(end) else f"{end:.4f}" for end in ends))

    given = f" | {solution.given}" if solution.given else ""
    head = prefix + (f"P({solution.query}{given}) " if solution.query else "")
    if not (math.isnan(solution.lower) and math.isnan(solution.upper)):
        head += f"in {interval(solution.lower, solution.upper)} "
    head += f" {solution.status}"
    if solution.status == "converged":
        head += f", {_STANDING[solution.lower_proved, solution.upper_proved]}"
    if not math.isnan(solution.outer_lower) and (certify or not solution.proved):
        # Rounded outwards, so that what is printed is still proved.
        lower, upper = math.floor(solution.outer_lower * 1e4), math.ceil(solution.outer_upper * 1e4)
        head += f"; outer bounds {interval(lower / 1e4, upper / 1e4)}"
    notes = []
    if solution.message and not repeated:
        notes += [solution.message, *(f"  {sentence}" for sentence in solution.conflict)]
    for sentence, bound, end, slope in solution.sensitivities(explain) if explain else ():
        notes.append(f"{bound} bound: {slope:+.3f} per unit of the {end} end of {sentence}")
    return "\n    ".join(map(plain, [head, *notes]))


def assignment_line(name: str, found: MostProbable, explain: int, as_json: bool) -> str:
    """The assignment's own bounds, under the status of the search for it."""
    code = Status[found.status.upper()].value
    solution = replace(found.solution, code=code, message=found.message)
    if not found.assignment:
        solution = replace(solution, query=None)
    if not as_json:
        return solution_text(f"{found.criterion}: ", solution, explain, repeated=False)
    record = solution_record(name, solution, outer=False, explain=explain)
    return json.dumps(record | {"criterion": found.criterion, "assignment": found.assignment})
