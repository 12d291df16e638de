"""The two forms of a many-valued network: its own tables, and its encoding in bits."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credax.errors import CredaxError
from credax.lcn import Formula, ManyValuedNetwork
from credax.solver import status
from credax.solver.compiler.treewidth import TooWide
from credax.solver.many_valued.bits import Encoding
from credax.solver.many_valued.objective import Objective, scopes_of
from credax.solver.many_valued.tables import NotTables, ValueTables
from credax.solver.queries import Query, Settings
from credax.solver.reasons import Witness
from credax.solver.result import Status
from credax.solver.solution import Solution


class Forms:
    """A network as tables and as bits. Each is made when it is first needed."""

    def __init__(self, network: ManyValuedNetwork, settings: Settings) -> None:
        if settings.method == "propagate":
            raise CredaxError('the method "propagate" takes only networks of Boolean variables')
        self.network, self._settings = network, settings
        self._objectives: dict[tuple, Objective] = {}

    @cached_property
    def _tables(self) -> ValueTables | None:
        """None if the network has no such form, or the caller chose a search of the bits."""
        with suppress(NotTables):
            return ValueTables(self.network) if self._settings.algorithm == "auto" else None
        return None

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.network)

    def objective(self, queries: Sequence[Formula], given: Formula | None) -> Objective:
        """One for all queries on the same variables. Raises `NotTables` if they need the bits."""
        if not self._tables:
            raise NotTables
        scopes = frozenset().union(*(scopes_of(self._tables, query) for query in queries))
        if (scopes, given) not in self._objectives:
            self._objectives[scopes, given] = Objective(self._tables, scopes, given)
        return self._objectives[scopes, given]


@contextmanager
def in_bits() -> Iterator[None]:
    """Around the compiling of an encoded query. The usual advice on its size would not apply."""
    try:
        yield
    except TooWide as refusal:
        advice = (
            "That is counted in the bits of its variables. The limit is higher where each "
            "sentence bounds one value, given one value of each parent."
        )
        raise TooWide(refusal.cause, refusal.width, advice) from None


class Decoded(NamedTuple):
    """A solution in bits, and its reasons in the words of the network that was asked about."""

    encoding: Encoding
    found: Solution

    def witness(self, sense: int) -> Witness | None:
        witness = self.found.witnesses[sense]
        return witness and self.encoding.witness(witness)

    def slopes(self, sense: int) -> np.ndarray:
        assert self.found._reasons
        return self.found._reasons.slopes(sense)[:, : len(self.encoding.network.sentences)]

    def solution(self, asked: Query) -> Solution:
        found = self.found
        if found.code == Status.IMPOSSIBLE_EVIDENCE:
            return status.impossible(asked)
        if found.code == Status.INCONSISTENT:
            origins = filter(None, map(self.encoding.origin, found.conflict))
            return status.inconsistent(asked, tuple(dict.fromkeys(origins)))
        query, given = str(asked.query), str(asked.given) if asked.given else None
        return replace(found, network=asked.network, query=query, given=given, _reasons=self)
