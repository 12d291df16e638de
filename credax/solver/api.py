"""`bounds` and `bounds_many`: from networks and formulas to solutions."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from credax.errors import CredaxError
from credax.lcn import Formula, Network, parse_formula
from credax.solver.compiler.from_network import Problem, atom_numbers, compile_problems
from credax.solver.compiler.treewidth import TooWide
from credax.solver.inner.host_driver import Job, search
from credax.solver.result import Status
from credax.solver.solution import Solution, Solutions
from credax.solver.status import TIME_LIMIT, Judge

Method = Literal["exact", "propagate", "auto"]

# The jobs that will answer a query, or its answer if that took no search.
Work = tuple[Job, ...] | Solution


# Items whose working arrays are held at one time.
_WINDOW = 1024


class Query(NamedTuple):
    network: Network
    query: Formula
    given: Formula | None


def bounds(
    network: Network,
    query: str | Formula,
    given: str | Formula | None = None,
    *,
    method: Method = "exact",
    certify: bool = False,
    time_limit: float = TIME_LIMIT,
    start: Solution | None = None,
) -> Solution:
    """The lower and upper probability of `query`, given the evidence `given`.

    Both are attained by a witness, so the true range is at least this wide. `certify` adds outer
    bounds that the true range lies within, tightened for up to `time_limit` seconds. `start` is
    the solution for the same sentences with other intervals, and the search continues from it.
    The method "propagate" approximates, and "auto" does so only past the size limit.
    """
    check_options(method, time_limit)
    asked = read_query(network, query, given)
    return _finish([(asked, _prepare(asked, method, start))], certify, time_limit)[0]


def bounds_many(
    items: Iterable[Sequence[Any]],
    *,
    method: Method = "exact",
    certify: bool = False,
    time_limit: float = TIME_LIMIT,
    start: Solutions | None = None,
) -> Solutions:
    """`bounds` for many items `(network, query, given)` at once; `given` may be left out.

    An item that is at fault gets the status "error" and a message, and spoils no other.
    """
    check_options(method, time_limit)
    if start is not None:
        items = listed = list(items)
        if not isinstance(start, Solutions) or len(start) != len(listed):
            raise CredaxError(f"`start` must be an earlier result for the same {len(listed)} items")
    numbered = enumerate(items)
    solutions: list[Solution] = []
    while window := list(islice(numbered, _WINDOW)):
        prepared: list[tuple[Query | None, Work]] = []
        for index, item in window:
            try:
                if not isinstance(item, tuple | list) or len(item) not in (2, 3):
                    raise CredaxError("an item is (network, query) or (network, query, given)")
                asked = read_query(*item)
                prepared.append((asked, _prepare(asked, method, start[index] if start else None)))
            except CredaxError as error:
                prepared.append((None, Solution(np.nan, np.nan, Status.ERROR.value, str(error))))
        solutions += _finish(prepared, certify, time_limit)
    return Solutions.of(solutions)


def check_options(method: str, time_limit: float = TIME_LIMIT) -> None:
    if method not in get_args(Method):
        raise CredaxError(f"unknown method {method!r}; choose one of {', '.join(get_args(Method))}")
    if not time_limit > 0:
        raise CredaxError(f"the time limit must be a positive number of seconds, not {time_limit}")


def read_query(network: Network, query: str | Formula, given: str | Formula | None = None) -> Query:
    if not isinstance(network, Network):
        kind = type(network).__name__
        raise CredaxError(f"expected a network from credax.parse or credax.load, got {kind}")

    def read(formula: str | Formula) -> Formula:
        return formula if isinstance(formula, Formula) else parse_formula(formula)

    asked = Query(network, read(query), None if given is None or given == "" else read(given))
    atom_numbers({name: atom for atom, name in enumerate(network.atoms)}, asked.query, asked.given)
    return asked


def exact_problems(asked: Query, method: Method) -> list[Problem]:
    """The compiled problems, or none where `method` calls for propagation."""
    if method == "propagate":
        return []
    try:
        return compile_problems(*asked)
    except TooWide:
        if method == "auto":
            return []
        raise


def _prepare(asked: Query, method: Method, start: Solution | None) -> Work:
    ends = asked.network.lower, asked.network.upper
    if start is not None and not isinstance(start, Solution):
        raise CredaxError("`start` must be an earlier result of the same function")
    if start is not None and start._jobs and start.network and method != "propagate":
        if _shape(asked) != _shape(read_query(start.network, start.query or "", start.given)):
            raise CredaxError("`start` must answer the same query on the same sentences")
        plans = [(job.problem, job.best if job.found.all() else None) for job in start._jobs]
    else:
        plans = [(problem, None) for problem in exact_problems(asked, method)]
    jobs: list[Job] = []
    for problem, state in plans:
        jobs.append(Job(problem, problem.intervals(*ends), state, jobs[0] if jobs else None))
    if jobs:
        return tuple(jobs)
    from credax.solver.propagation import propagate

    found = propagate(*asked)
    return Solution(found.lower, found.upper, found.code)


def _shape(asked: Query) -> tuple:
    return [(s.formula, s.given, s.coupled) for s in asked.network.sentences], *asked[1:]


def _finish(
    prepared: Sequence[tuple[Query | None, Work]], certify: bool, time_limit: float
) -> list[Solution]:
    search([job for _, work in prepared if isinstance(work, tuple) for job in work])
    judge, solutions = Judge(time_limit), []
    for asked, work in prepared:
        if asked is not None:
            network, query, given = asked
            work = judge.solution(network, given, work) if isinstance(work, tuple) else work
            evidence = str(given) if given else None
            work = replace(work, network=network, query=str(query), given=evidence)
            work = judge.certified(network, query, given, work) if certify else work
        assert isinstance(work, Solution)
        solutions.append(work)
    return solutions
