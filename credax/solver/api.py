"""`bounds` and `bounds_many`: which method each query gets, and solving many queries together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.plumbing.forks import refuse_after_fork
from credax.solver import exact
from credax.solver.compiler.elimination import TooWide
from credax.solver.compiler.structure import Numbered, Part, same_structure, split
from credax.solver.compiler.variables import Observed, ValueTables
from credax.solver.inner import inquiry
from credax.solver.inner.checks import are_rare
from credax.solver.inner.inquiry import Inquiry
from credax.solver.inner.plan import Algorithm, plan_for
from credax.solver.job import TIME_LIMIT, Conflicts, Job, Method, Query, Settings, read_query
from credax.solver.many_valued import search as on_tables
from credax.solver.many_valued.bits import Encoding
from credax.solver.many_valued.region import is_separate
from credax.solver.propagation.networks import NotRows, Propagation
from credax.solver.result import Finding, Solution, Solutions, Status

# Items whose working arrays are held at one time.
_WINDOW = 1024

Made = TypeVar("Made")

_IN_BITS = (
    "That is counted in the bits of its variables. The limit is higher where each sentence bounds "
    "one value, given one value of each parent."
)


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


class QueryBatch:
    """Queries that are solved together. What they have in common is done once for all.

    Without `intervals_fixed`, each method chosen must hold for any intervals, as `compile` needs.
    """

    def __init__(self, settings: Settings, intervals_fixed: bool = True) -> None:
        refuse_after_fork()
        self._settings, self._intervals_fixed = settings, intervals_fixed
        self._conflicts: Conflicts = {}
        self._made: dict[Hashable, Any] = {}
        self._latest_of_length: dict[int, Numbered] = {}

    def prepare(
        self,
        network: Network,
        query: str | Formula,
        given: str | Formula | None = None,
        *,
        start: Solution | None = None,
    ) -> Job:
        """Compile a query for `solve`. Raises `CredaxError` if it cannot be answered."""
        asked = read_query(network, query, given)
        if start is not None and not isinstance(start, Solution):
            raise CredaxError("`start` must be an earlier result of the same function")
        job = Job(asked, asked, self._settings, self._conflicts)
        if not network.declared:
            return self._boolean(job, start)
        if self._settings.method == "propagate":
            raise CredaxError('the method "propagate" takes only networks of Boolean variables')
        tables = self._once(ValueTables, network)
        if self._settings.algorithm == "auto" and self._once(is_separate, tables):
            observed = self._once(Observed, tables, asked.given)
            allowed = observed.restrictions(asked.query)
            objective = self._once(on_tables.Objective, observed, frozenset(allowed))
            return replace(job, findings=[on_tables.Climb(objective, allowed)])
        try:
            job.encoding = bits = self._once(Encoding, network)
            evidence = asked.given and bits.formula(asked.given)
            job.solved = Query(bits.boolean, bits.formula(asked.query), evidence)
            return self._boolean(job, start)
        except TooWide as refusal:
            raise TooWide(refusal.cause, refusal.width, _IN_BITS) from None

    def solve(self, jobs: Sequence[Job]) -> list[Solution]:
        settings, inquiries, climbs = self._settings, [], defaultdict(list)
        for finding in dict.fromkeys(each for job in jobs for each in job.findings):
            if isinstance(finding, Inquiry):
                inquiries.append(finding)
            elif isinstance(finding, on_tables.Climb):
                climbs[finding.objective].append(finding)
            elif isinstance(finding, Propagation):
                finding.run()
        inquiry.search(inquiries, settings.starts, settings.time_limit)
        for alike in climbs.values():
            on_tables.search(alike, settings.starts, settings.time_limit)
        return [job.solution() for job in jobs]

    def _once(self, make: Callable[..., Made], owner: Any, *arguments: Hashable) -> Made:
        """`make(owner, *arguments)`, kept by the identity of an owner that stays alive."""
        if (key := (make, id(owner), arguments)) not in self._made:
            self._made[key] = make(owner, *arguments)
        return self._made[key]

    def _boolean(self, job: Job, start: Solution | None) -> Job:
        network, query, given = job.solved
        whole = self._once(self._numbered, network)
        if self._settings.method == "propagate":
            messages = Propagation(whole, query, given)
            job.approximate, job.findings = True, [messages]
            if messages.is_tied:
                with suppress(TooWide):
                    job.findings = self._searched(whole, job.solved, None)
            return job
        try:
            job.findings = self._searched(whole, job.solved, start)
        except TooWide as refusal:
            try:
                job.approximate, job.findings = True, [Propagation(whole, query, given)]
            except NotRows as error:
                advice = (
                    f'The method "propagate" cannot take it either, since {error.reason}. '
                    "Remove sentences that link distant atoms."
                )
                raise TooWide(refusal.cause, refusal.width, advice) from None
            if self._settings.method == "exact":
                raise
        return job

    def _numbered(self, network: Network) -> Numbered:
        """Networks that differ only in their intervals share a numbering, and then their plans."""
        like = self._latest_of_length.get(len(network.sentences))
        whole = copy(like) if like and same_structure(like.network, network) else Numbered(network)
        whole.network, self._latest_of_length[len(network.sentences)] = network, whole
        return whole

    def _searched(self, whole: Numbered, solved: Query, start: Solution | None) -> list[Finding]:
        earlier = _earlier(solved, start)
        part, apart = split(whole, *solved[1:], intervals_fixed=self._intervals_fixed)
        own = self._exactly(part) or self._inquiry(part, earlier)
        return [own, *(self._once(self._any_member, whole, atoms) for atoms in apart)]

    def _inquiry(self, part: Part, earlier: Inquiry | None) -> Inquiry:
        algorithm = self._settings.algorithm
        if earlier and earlier.plan.algorithm == algorithm and earlier.part[1:] == part[1:]:
            return Inquiry(part, earlier.plan, earlier.endings())
        if (key := (id(part.numbered.index), *part[1:])) not in self._made:
            self._made[key] = plan_for(part, algorithm)
        return Inquiry(part, self._made[key])

    def _any_member(self, whole: Numbered, atoms: frozenset[int]) -> Finding:
        """A search finds some member far sooner than the linear program, unless events are rare."""
        any_query = Formula(whole.network.atoms[min(atoms)])
        side = Part(whole.within(atoms), any_query, None, atoms)
        stated = [whole.network.sentences[k] for k in side.numbered.constraints(atoms)]
        ends = np.array([(sentence.lower, sentence.upper) for sentence in stated])
        solved = are_rare(ends, 1 - ends).any() and self._exactly(side)
        return solved or Inquiry(side, plan_for(side, "auto", any_member=True))

    def _exactly(self, part: Part) -> Finding | None:
        """The true bounds, if the part is one linear program that takes at most half the time."""
        may = self._intervals_fixed and self._settings.algorithm == "auto"
        return exact.solve(part, self._settings.time_limit / 2) if may else None


def _earlier(solved: Query, start: Solution | None) -> Inquiry | None:
    """The search that a warm start continues, if the earlier solution had one."""
    job = start and start._reasons
    if not isinstance(job, Job) or job.solved.network.declared:
        return None
    if solved[1:] != job.solved[1:] or not same_structure(solved.network, job.solved.network):
        raise CredaxError("`start` must answer the same query on the same sentences")
    return own if isinstance(own := job.findings[0], Inquiry) else None
