"""Which method each query gets, on a network of any kind, and solving many queries together."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from copy import copy
from typing import Any, TypeVar

import numpy as np

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.plumbing.forks import refuse_after_fork
from credax.solver import exact
from credax.solver.compiler.structure.parts import Part, side_part, split
from credax.solver.compiler.structure.rows import Numbered, same_structure
from credax.solver.compiler.structure.variables import Observed, ValueTables
from credax.solver.compiler.treewidth import TooWide
from credax.solver.inner import inquiry
from credax.solver.inner.checks import are_rare
from credax.solver.inner.inquiry import Inquiry
from credax.solver.inner.plan import plan_for
from credax.solver.job import Conflicts, Job
from credax.solver.many_valued import search as on_tables
from credax.solver.many_valued.bits import Encoding
from credax.solver.many_valued.objective import Objective
from credax.solver.many_valued.region import is_separate
from credax.solver.propagation.networks import NotRows, Propagation
from credax.solver.queries import Query, Settings, read_query
from credax.solver.result import Finding, Solution

Made = TypeVar("Made")

_IN_BITS = (
    "That is counted in the bits of its variables. The limit is higher where each sentence bounds "
    "one value, given one value of each parent."
)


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
        if not network.declared:
            return self._boolean(Job(asked, asked), start)
        if self._settings.method == "propagate":
            raise CredaxError('the method "propagate" takes only networks of Boolean variables')
        tables = self._once(ValueTables, network)
        if self._settings.algorithm == "auto" and self._once(is_separate, tables):
            observed = self._once(Observed, tables, asked.given)
            allowed = observed.restrictions(asked.query)
            objective = self._once(Objective, observed, frozenset(allowed))
            return Job(asked, asked, findings=[on_tables.Climb(objective, allowed)])
        try:
            encoding = self._once(Encoding, network)
            return self._boolean(Job(asked, encoding.query(asked), encoding), start)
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
            on_tables.search(alike, settings)
        return [job.solution(settings, self._conflicts) for job in jobs]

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
        side = side_part(whole, atoms)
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
