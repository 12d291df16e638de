"""Which way a query on a many-valued network goes: by its tables, or encoded in bits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from credax.errors import CredaxError
from credax.lcn import ManyValuedNetwork, Sentence
from credax.solver import status
from credax.solver.compiler.treewidth import TooWide
from credax.solver.inner.witness import Witness
from credax.solver.many_valued import search
from credax.solver.many_valued.bits import Encoding
from credax.solver.many_valued.objective import Objective, scopes_of
from credax.solver.many_valued.tables import NotTables, ValueTables
from credax.solver.queries import Query, Settings
from credax.solver.reasons import Sensitivity
from credax.solver.result import Status
from credax.solver.solution import Solution

if TYPE_CHECKING:
    from credax.solver.api import BooleanBatch


# More than the rounding errors of a bound that the search itself has proved.
_ROUNDING = 1e-9


class Forms:
    """A network as tables and as bits. Each is made when it is first needed."""

    def __init__(self, network: ManyValuedNetwork, settings: Settings) -> None:
        if settings.method == "propagate":
            raise CredaxError('the method "propagate" takes only networks of Boolean variables')
        self.network, self._settings = network, settings

    @cached_property
    def tables(self) -> ValueTables | None:
        """None if the network has no such form, or the caller chose a search of the bits."""
        with suppress(NotTables):
            return ValueTables(self.network) if self._settings.algorithm == "auto" else None
        return None

    @cached_property
    def encoding(self) -> Encoding:
        return Encoding(self.network)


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


class _ByTables(NamedTuple):
    asked: Query
    objective: Objective


class _ByBits(NamedTuple):
    asked: Query
    encoding: Encoding
    prepared: Any


class _Decoded(NamedTuple):
    """The reasons of a solution in bits."""

    encoding: Encoding
    found: Solution

    def witness(self, sense: int) -> Witness | None:
        witness = self.found.witnesses[sense]
        return witness and self.encoding.witness(witness)

    def sensitivities(self) -> list[Sensitivity]:
        return [
            each._replace(sentence=origin)
            for each in self.found.sensitivities()
            if isinstance(origin := self.encoding.origin(each.sentence), Sentence)
        ]


class ManyValuedBatch:
    """Queries on networks of any kind. Boolean and encoded ones go on to a `BooleanBatch`."""

    def __init__(self, boolean: "BooleanBatch", settings: Settings) -> None:
        self._boolean, self._settings = boolean, settings
        # By the identity of a network, which its entry keeps alive.
        self._forms: dict[int, Forms] = {}
        self._objectives: dict[tuple, Objective] = {}

    def prepare(self, asked: Query, start: Solution | None = None) -> Any:
        """Compile a query for `solve`. Raises `CredaxError` if it cannot be answered."""
        if start is not None and not isinstance(start, Solution):
            raise CredaxError("`start` must be an earlier result of the same function")
        network = asked.network
        if not isinstance(network, ManyValuedNetwork):
            return self._boolean.prepare(asked, start)
        if id(network) not in self._forms:
            self._forms[id(network)] = Forms(network, self._settings)
        forms = self._forms[id(network)]
        if forms.tables:
            with suppress(NotTables):
                return _ByTables(asked, self._objective(forms.tables, asked))
        reasons = start._reasons if start else None
        earlier = reasons.found if isinstance(reasons, _Decoded) else None
        with in_bits():
            prepared = self._boolean.prepare(forms.encoding.query(asked), earlier)
        return _ByBits(asked, forms.encoding, prepared)

    def solve(self, prepared: Sequence[Any]) -> list[Solution]:
        groups: dict[Objective, list[int]] = defaultdict(list)
        boolean = {}
        for number, item in enumerate(prepared):
            if isinstance(item, _ByTables):
                groups[item.objective].append(number)
            else:
                boolean[number] = item.prepared if isinstance(item, _ByBits) else item
        solutions = dict(zip(boolean, self._boolean.solve(list(boolean.values())), strict=True))
        for number in boolean:
            if isinstance(item := prepared[number], _ByBits):
                solutions[number] = _decoded(item, solutions[number])
        for objective, numbers in groups.items():
            queries = [prepared[number].asked for number in numbers]
            found = search.solve(objective, queries, self._settings)
            solutions.update(zip(numbers, map(self._certified, queries, found), strict=True))
        return [solutions[number] for number in range(len(prepared))]

    def _objective(self, tables: ValueTables, asked: Query) -> Objective:
        scopes = scopes_of(tables, asked.query)
        key = tables, scopes, asked.given
        if key not in self._objectives:
            self._objectives[key] = Objective(tables, scopes, asked.given)
        return self._objectives[key]

    def _certified(self, asked: Query, solution: Solution) -> Solution:
        """With outer bounds, if they were asked for. The proof is about the encoding in bits."""
        if not self._settings.certify or solution.code == Status.IMPOSSIBLE_EVIDENCE:
            return solution
        inner = solution.lower, solution.upper
        if solution.proved:
            return status.with_outer(
                solution, inner[0] * (1 - _ROUNDING), min(inner[1] + _ROUNDING, 1)
            )
        from credax.solver.outer import outer_bounds

        try:
            encoded = self._forms[id(asked.network)].encoding.query(asked)
        except TooWide:
            return status.with_outer(solution, 0.0, 1.0)
        return status.with_outer(
            solution, *outer_bounds(*encoded, inner, self._settings.time_limit)
        )


def _decoded(item: _ByBits, found: Solution) -> Solution:
    """A solution in bits, in the words of the network that was asked about."""
    asked, encoding = item.asked, item.encoding
    if found.code == Status.IMPOSSIBLE_EVIDENCE:
        return status.impossible(asked)
    if found.code == Status.INCONSISTENT:
        origins = filter(None, map(encoding.origin, found.conflict))
        return status.inconsistent(asked, tuple(dict.fromkeys(origins)))
    return asked.answered(
        found.lower,
        found.upper,
        found.code,
        message=found.message,
        outer_lower=found.outer_lower,
        outer_upper=found.outer_upper,
        lower_proved=found.lower_proved,
        upper_proved=found.upper_proved,
        _reasons=_Decoded(encoding, found),
    )
