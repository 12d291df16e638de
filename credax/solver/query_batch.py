"""Queries on networks of any kind, from their compiling to their solutions."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from typing import NamedTuple

import numpy as np

from credax.errors import CredaxError
from credax.lcn import ManyValuedNetwork, Network
from credax.plumbing.forks import refuse_after_fork
from credax.solver import exact, status
from credax.solver.compiler.structure.parts import Part, side_part, split
from credax.solver.compiler.structure.rows import Numbered, same_structure
from credax.solver.compiler.treewidth import TooWide
from credax.solver.inner.checks import are_rare
from credax.solver.inner.inquiry import ExactFinding, Finding, Inquiry, search
from credax.solver.inner.plan import Plan, plan_for
from credax.solver.many_valued import search as on_tables
from credax.solver.many_valued.bits import Encoding
from credax.solver.many_valued.forms import Decoded, Forms, in_bits
from credax.solver.many_valued.objective import Objective
from credax.solver.many_valued.tables import NotTables
from credax.solver.propagation import propagate, refuse_unless_propagated
from credax.solver.queries import Query, Settings, read_query
from credax.solver.reasons import BooleanReasons
from credax.solver.solution import Solution


class Prepared(NamedTuple):
    """A query, and one of three ways to its solution.

    `findings` are the search of the query's own part of a Boolean network, and then those of the
    other parts. With an `encoding`, they are about the bits of a many-valued network.
    """

    asked: Query
    findings: tuple[Finding, ...] = ()
    encoding: Encoding | None = None
    objective: Objective | None = None
    propagated: Solution | None = None


class QueryBatch:
    """Queries that are solved together. What concerns a whole network is done once for all."""

    def __init__(self, settings: Settings) -> None:
        refuse_after_fork()
        self._settings = settings
        self._conflicts = status.conflict_finder(settings.time_limit)
        # By the identity of a network, which its entry keeps alive.
        self._numbered: dict[int, Numbered] = {}
        self._forms: dict[int, Forms] = {}
        self._sides: dict[tuple[int, int], Finding] = {}
        # Networks that differ only in their intervals share a numbering, and then their plans.
        self._latest_of_length: dict[int, Numbered] = {}
        self._plans: dict[tuple, Plan] = {}

    def prepare(self, asked: Query, start: Solution | None = None) -> Prepared:
        """Compile a query for `solve`. Raises `CredaxError` if it cannot be answered."""
        if start is not None and not isinstance(start, Solution):
            raise CredaxError("`start` must be an earlier result of the same function")
        network = asked.network
        if not isinstance(network, ManyValuedNetwork):
            return self._boolean(asked, start)
        if id(network) not in self._forms:
            self._forms[id(network)] = Forms(network, self._settings)
        forms = self._forms[id(network)]
        with suppress(NotTables):
            return Prepared(asked, objective=forms.objective([asked.query], asked.given))
        reasons = start._reasons if start else None
        with in_bits():
            earlier = reasons.found if isinstance(reasons, Decoded) else None
            encoded = self._boolean(forms.encoding.query(asked), earlier)
        return encoded._replace(asked=asked, encoding=forms.encoding)

    def solve(self, prepared: Sequence[Prepared]) -> list[Solution]:
        settings = self._settings
        findings = dict.fromkeys(each for item in prepared for each in item.findings)
        inquiries = [each for each in findings if isinstance(each, Inquiry)]
        search(inquiries, settings.starts, settings.time_limit)

        solutions: dict[int, Solution] = {}
        by_objective: dict[Objective, list[int]] = defaultdict(list)
        for number, item in enumerate(prepared):
            if item.objective:
                by_objective[item.objective].append(number)
            elif item.encoding:
                in_code = self._concluded(item._replace(asked=item.encoding.query(item.asked)))
                solutions[number] = Decoded(item.encoding, in_code).solution(item.asked)
            else:
                solutions[number] = self._concluded(item)
        for objective, numbers in by_objective.items():
            queries = [prepared[number].asked for number in numbers]
            found = on_tables.search(objective, queries, settings)
            for number, asked, solution in zip(numbers, queries, found, strict=True):
                solutions[number] = status.certified(asked, (), solution, self._conflicts, settings)
        return [solutions[number] for number in range(len(prepared))]

    def _concluded(self, item: Prepared) -> Solution:
        asked, findings, settings = item.asked, item.findings, self._settings
        solution = item.propagated or status.conclude(asked, findings, self._conflicts, settings)
        return status.certified(asked, findings, solution, self._conflicts, settings)

    def _boolean(self, asked: Query, start: Solution | None) -> Prepared:
        if self._settings.method != "propagate":
            try:
                return Prepared(asked, self._findings(asked, _earlier(asked, start)))
            except TooWide as refusal:
                refuse_unless_propagated(*asked, self._settings.method, refusal)
        found = propagate(*asked)
        return Prepared(asked, propagated=asked.answered(found.lower, found.upper, found.code))

    def _findings(self, asked: Query, earlier: Inquiry | None) -> tuple[Finding, ...]:
        key, whole = id(asked.network), self._whole(asked.network)
        part, apart = split(whole, asked.query, asked.given, intervals_fixed=True)
        findings = [self._exactly(part) or self._inquiry(whole, part, earlier)]
        for atoms in apart:
            # Which atoms lie apart does not depend on the query that they lie apart from.
            if (key, min(atoms)) not in self._sides:
                self._sides[key, min(atoms)] = self._any_member(side_part(whole, atoms))
            findings.append(self._sides[key, min(atoms)])
        return tuple(findings)

    def _whole(self, network: Network) -> Numbered:
        if id(network) not in self._numbered:
            like = self._latest_of_length.get(len(network.sentences))
            whole = (
                copy(like) if like and same_structure(like.network, network) else Numbered(network)
            )
            whole.network = network
            self._numbered[id(network)] = self._latest_of_length[len(network.sentences)] = whole
        return self._numbered[id(network)]

    def _inquiry(self, whole: Numbered, part: Part, earlier: Inquiry | None) -> Inquiry:
        algorithm = self._settings.algorithm
        if earlier and earlier.plan.algorithm == algorithm and earlier.part[1:] == part[1:]:
            return Inquiry(part, earlier.plan, earlier.endings())
        key = id(whole.boxes), *part[1:]
        if not (plan := self._plans.get(key)):
            plan = self._plans[key] = plan_for(part, algorithm)
        return Inquiry(part, plan)

    def _any_member(self, side: Part) -> Finding:
        """A search finds some member far sooner than the linear program, unless events are rare."""
        ends = np.append(side.numbered.network.lower, side.numbered.network.upper)
        solved = are_rare(ends, 1 - ends).any() and self._exactly(side)
        return solved or Inquiry(side, plan_for(side, "auto", any_member=True))

    def _exactly(self, part: Part) -> ExactFinding | None:
        """The true bounds, if the part is one linear program that takes at most half the time."""
        applies = self._settings.algorithm == "auto" and exact.applies(part)
        solved = exact.solve(part, self._settings.time_limit / 2) if applies else None
        return solved and ExactFinding(part, solved)


def _earlier(asked: Query, start: Solution | None) -> Inquiry | None:
    """The search that a warm start continues, if the earlier solution had one."""
    if start is None or not isinstance(reasons := start._reasons, BooleanReasons):
        return None
    before = read_query(reasons.network, start.query or "", start.given)
    if asked[1:] != before[1:] or not same_structure(asked.network, before.network):
        raise CredaxError("`start` must answer the same query on the same sentences")
    own = reasons.findings[0]
    return own if isinstance(own, Inquiry) else None
