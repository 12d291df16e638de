"""`bounds` and `bounds_many`: from networks and formulas to solutions."""

from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any

import numpy as np

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.solver.inner.plan import Algorithm
from credax.solver.queries import TIME_LIMIT, Method, Settings
from credax.solver.query_batch import QueryBatch
from credax.solver.result import Solution, Solutions, Status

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
    certify: bool | None = None,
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
        certify: By default, one quick pass gives outer bounds that the truth lies within. True
            tightens them until they meet the bounds or the time is up, and False skips them.
        time_limit: Seconds for the search, and as many again for each proof.
        start: The solution for the same sentences with other intervals, to continue from.

    Raises:
        CredaxError: If an argument is at fault, or the network is past the size limit.

    Example:
        network = credax.parse("0.2 <= P(rain) <= 0.4 \\n 0.8 <= P(wet | rain) <= 0.9")
        found = credax.bounds(network, "rain and wet")
        print(found.lower, found.upper, found.proved)  # 0.16 0.36 True
    """
    batch = QueryBatch(Settings(method, algorithm, starts, certify, time_limit))
    return batch.solve([batch.prepare(network, query, given, start=start)])[0]


def bounds_many(
    items: Iterable[Sequence[Any]],
    *,
    method: Method = "exact",
    algorithm: Algorithm = "auto",
    starts: int | None = None,
    certify: bool | None = False,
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
        certify: As for `bounds`, but with no outer bounds by default. None gives the quick pass.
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
        batch = QueryBatch(settings)
        prepared: list[Any] = []
        for index, item in window:
            try:
                if not isinstance(item, tuple | list) or len(item) not in (2, 3):
                    raise CredaxError("an item is (network, query) or (network, query, given)")
                prepared.append(batch.prepare(*item, start=start[index] if start else None))
            except CredaxError as error:
                prepared.append(Solution(np.nan, np.nan, Status.ERROR.value, str(error)))
        solved = iter(batch.solve([each for each in prepared if not isinstance(each, Solution)]))
        solutions += [each if isinstance(each, Solution) else next(solved) for each in prepared]
    return Solutions.of(solutions)
