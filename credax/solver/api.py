"""`bounds` and `bounds_many`: from networks and formulas to solutions."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.solver import status
from credax.solver.compiler.from_network import Algorithm
from credax.solver.compiler.structure.parts import side_part, split
from credax.solver.compiler.structure.rows import Numbered
from credax.solver.compiler.treewidth import TooWide
from credax.solver.inner.host_driver import Inquiry, search
from credax.solver.many_valued.batch import ManyValuedBatch
from credax.solver.queries import (
    TIME_LIMIT,
    Method,
    Query,
    Settings,
    read_query,
    refuse_unless_propagated,
)
from credax.solver.reasons import BooleanReasons
from credax.solver.result import Status
from credax.solver.solution import Solution, Solutions

# Items whose working arrays are held at one time.
_WINDOW = 1024


def bounds(
    network: Network,
    query: str | Formula,
    given: str | Formula | None = None,
    *,
    method: Method = "exact",
    algorithm: Algorithm = "auto",
    starts: int | None = None,
    certify: bool = False,
    time_limit: float = TIME_LIMIT,
    start: Solution | None = None,
) -> Solution:
    """The lower and upper probability of a query.

    A witness attains each bound, so the true range is at least this wide. It is no wider if the
    result is `proved`.

    Args:
        network: From `parse`, `load` or a constructor of `Network`.
        query: A formula over the network's atoms, or its text.
        given: The evidence, likewise.
        method: "exact" searches the network's members. "propagate" approximates, and "auto" does
            so only past the size limit.
        algorithm: The search for sentences that span several table rows: "slp" for sequential
            linear programming, "lagrangian" for the augmented Lagrangian, or "auto".
        starts: The local searches for each bound. By default, more are made when they disagree.
        certify: Also prove outer bounds, and search on from the best points of that proof.
        time_limit: Seconds for the search, and as many again for each proof.
        start: The solution for the same sentences with other intervals, to continue from.

    Raises:
        CredaxError: If an argument is at fault, or the network is past the size limit.

    Example:
        network = credax.parse("0.2 <= P(rain) <= 0.4 \\n 0.8 <= P(wet | rain) <= 0.9")
        found = credax.bounds(network, "rain and wet")
        print(found.lower, found.upper, found.proved)  # 0.16 0.36 False
    """
    batch = new_batch(Settings(method, algorithm, starts, certify, time_limit))
    return batch.solve([batch.prepare(read_query(network, query, given), start)])[0]


def bounds_many(
    items: Iterable[Sequence[Any]],
    *,
    method: Method = "exact",
    algorithm: Algorithm = "auto",
    starts: int | None = None,
    certify: bool = False,
    time_limit: float = TIME_LIMIT,
    start: Solutions | None = None,
) -> Solutions:
    """`bounds` for many queries at once, on one network or on many. This is the fast way.

    An item that is at fault gets the status "error" and a message, and spoils no other.

    Args:
        items: Each is `(network, query, given)`, or `(network, query)` without evidence.
        method: "exact", "propagate" or "auto", as for `bounds`.
        algorithm: "auto", "slp" or "lagrangian", as for `bounds`.
        starts: The local searches for each bound. By default, more are made when they disagree.
        certify: Also prove outer bounds for each item.
        time_limit: Seconds for each item's search, and as many again for each of its proofs.
        start: The solutions for the same items with other intervals, to continue from.

    Example:
        found = credax.bounds_many([(network, "wet"), (network, "rain", "wet")])
        print(found.lower, found.status, found[1].witnesses)
    """
    settings = Settings(method, algorithm, starts, certify, time_limit)
    if start is not None:
        items = listed = list(items)
        if not isinstance(start, Solutions) or len(start) != len(listed):
            raise CredaxError(f"`start` must be an earlier result for the same {len(listed)} items")
    numbered = enumerate(items)
    solutions: list[Solution] = []
    while window := list(islice(numbered, _WINDOW)):
        batch = new_batch(settings)
        prepared: list[Any] = []
        for index, item in window:
            try:
                if not isinstance(item, tuple | list) or len(item) not in (2, 3):
                    raise CredaxError("an item is (network, query) or (network, query, given)")
                prepared.append(batch.prepare(read_query(*item), start[index] if start else None))
            except CredaxError as error:
                prepared.append(Solution(np.nan, np.nan, Status.ERROR.value, str(error)))
        solved = iter(batch.solve([each for each in prepared if not isinstance(each, Solution)]))
        solutions += [each if isinstance(each, Solution) else next(solved) for each in prepared]
    return Solutions.of(solutions)


def new_batch(settings: Settings) -> ManyValuedBatch:
    """A batch for queries on networks of any kind."""
    return ManyValuedBatch(BooleanBatch(settings), settings)


class PreparedQuery(NamedTuple):
    """A query with the searches of its own part and then the others, or with what propagated."""

    asked: Query
    inquiries: tuple[Inquiry, ...]
    propagated: Solution | None = None


class BooleanBatch:
    """Queries that are solved together. What concerns a whole network is done once for all."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._conflicts = status.conflict_finder(settings.time_limit)
        # By the identity of a network, which its entry keeps alive.
        self._numbered: dict[int, Numbered] = {}
        self._sides: dict[tuple[int, int], Inquiry] = {}

    def prepare(self, asked: Query, start: Solution | None = None) -> PreparedQuery:
        """Compile a query. Raises `CredaxError` if it cannot be answered."""
        if self._settings.method != "propagate":
            try:
                return PreparedQuery(asked, self._inquiries(asked, _earlier(asked, start)))
            except TooWide as refusal:
                refuse_unless_propagated(asked, self._settings.method, refusal)
        from credax.solver.propagation import propagate

        found = propagate(*asked)
        return PreparedQuery(asked, (), asked.answered(found.lower, found.upper, found.code))

    def solve(self, prepared: Sequence[PreparedQuery]) -> list[Solution]:
        inquiries = list(dict.fromkeys(each for item in prepared for each in item.inquiries))
        search(inquiries)
        codes = dict(zip(inquiries, status.codes(inquiries), strict=True))
        solutions = []
        for asked, own, propagated in prepared:
            solution = propagated or status.conclude(asked, own, codes[own[0]], self._conflicts)
            if self._settings.certify:
                seconds = self._settings.time_limit
                solution = status.certified(asked, own, solution, self._conflicts, seconds)
            solutions.append(solution)
        return solutions

    def _inquiries(self, asked: Query, earlier: Inquiry | None) -> tuple[Inquiry, ...]:
        settings, key = self._settings, id(asked.network)
        if key not in self._numbered:
            self._numbered[key] = Numbered(asked.network)
        whole = self._numbered[key]
        part, apart = split(whole, asked.query, asked.given, intervals_fixed=True)
        inquiries = [
            Inquiry(part, settings.algorithm, settings.starts, settings.time_limit, earlier)
        ]
        for atoms in apart:
            # Which atoms lie apart does not depend on the query that they lie apart from.
            if (key, min(atoms)) not in self._sides:
                side = Inquiry(
                    side_part(whole, atoms), "auto", None, settings.time_limit, any_member=True
                )
                self._sides[key, min(atoms)] = side
            inquiries.append(self._sides[key, min(atoms)])
        return tuple(inquiries)


def _earlier(asked: Query, start: Solution | None) -> Inquiry | None:
    """The search that a warm start continues, if the earlier solution had one."""
    if start is None or not isinstance(reasons := start._reasons, BooleanReasons):
        return None
    if _shape(asked) != _shape(read_query(reasons.network, start.query or "", start.given)):
        raise CredaxError("`start` must answer the same query on the same sentences")
    return reasons.inquiries[0]


def _shape(asked: Query) -> tuple:
    return [(s.formula, s.given, s.coupled) for s in asked.network.sentences], *asked[1:]
