"""A query, its options and its solution. What is called proved, inconsistent or impossible, is."""

from dataclasses import dataclass, field, replace
from functools import partial
from math import isnan, nan
from numbers import Integral, Real
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.lcn.formula import as_formula
from credax.solver.compiler.structure import Numbered, source_ends
from credax.solver.inner.inquiry import Inquiry
from credax.solver.inner.plan import Algorithm
from credax.solver.many_valued.bits import Encoding
from credax.solver.optimum import FAINTEST, SAME
from credax.solver.result import Finding, Solution, Status, Witness, WitnessTable

Method = Literal["exact", "propagate", "auto"]

TIME_LIMIT = 10.0
MAX_STARTS = 1_000_000
# More than the relative error of a bound that was proved without outer bounds.
_ROUNDING = 1e-10
# Evidence this rare at a witness may owe all its mass to the tolerance on the constraints.
_SUSPECT_MASS, _SUSPECT_SECONDS = 1e-4, 1.0
# The share of the time limit for one search from a point that a proof has found.
_IMPROVING_SHARE = 0.1
_TOO_FAINT = f"the evidence is less likely than floating point can hold, about {FAINTEST:g}"

# For each network looked at, the positions of sentences that are proved to clash, if any are.
Conflicts = dict[Network, tuple[int, ...] | None]


@dataclass(frozen=True)
class Settings:
    """The options that `bounds` describes."""

    method: Method = "exact"
    algorithm: Algorithm = "auto"
    starts: int | None = None
    certify: bool | None = False
    time_limit: float = TIME_LIMIT

    def __post_init__(self) -> None:
        for name, kind in (("method", Method), ("algorithm", Algorithm)):
            if (value := getattr(self, name)) not in get_args(kind):
                known = ", ".join(get_args(kind))
                raise CredaxError(f"unknown {name} {value!r}; choose one of {known}")
        starts, limit = self.starts, self.time_limit
        if starts is not None and not (isinstance(starts, Integral) and 1 <= starts <= MAX_STARTS):
            raise CredaxError(
                f"`starts` must be a whole number from 1 to {MAX_STARTS:,}, not {starts!r}"
            )
        if not (isinstance(limit, Real) and limit > 0):
            raise CredaxError(f"the time limit must be a positive number of seconds, not {limit!r}")


class Query(NamedTuple):
    """A query whose formulas have been checked against its network."""

    network: Network
    query: Formula
    given: Formula | None


def check_network(network: object) -> None:
    if not isinstance(network, Network):
        kind = type(network).__name__
        raise CredaxError(f"expected a network from credax.parse or credax.load, got {kind}")


def read_query(network: Network, query: str | Formula, given: str | Formula | None = None) -> Query:
    check_network(network)
    evidence = None if given is None or given == "" else as_formula(given)
    asked = Query(network, as_formula(query), evidence)
    for formula in filter(None, (asked.query, asked.given)):
        network.check_atoms(formula)
    return asked


@dataclass(eq=False)
class Job(Finding):
    """A query as it was `asked`, and as it is `solved`: in bits, if there is an `encoding`.

    The first of the `findings` is on the query's own part. The other parts need only some member.
    If propagation was chosen, the result is `approximate` however it is found.
    The jobs of a batch share their `conflicts`.
    """

    asked: Query
    solved: Query
    settings: Settings
    conflicts: Conflicts
    encoding: Encoding | None = None
    approximate: bool = False
    findings: list[Finding] = field(default_factory=list)

    def witness(self, sense: int) -> Witness:
        """The own part's witness, with any member that each of the others has."""
        own, *others = self.findings
        parts = [own.witness(sense), *(each.witness(int(isnan(each.bounds[0]))) for each in others)]
        if (network := self.solved.network).declared:
            return parts[0]
        searched = {name: table for part in parts for name, table in part.tables.items()}
        # Any other atom may take any value within its boxes. The middle keeps evidence possible.
        whole = Numbered(network)
        middles = source_ends(network.lower, network.upper).mean(0)
        tables = {
            name: searched.get(name) or WitnessTable(parents, middles[whole.sources(atom)])
            for atom, (name, parents) in enumerate(network.parents.items())
        }
        found = Witness(tables, max(part.violation for part in parts))
        return self.encoding.witness(found) if self.encoding else found

    def slopes(self, sense: int) -> np.ndarray:
        return self.findings[0].slopes(sense)[:, : len(self.asked.network.sentences)]

    def solution(self) -> Solution:
        """With the outer bounds that were asked for. Their search may better the inner ones."""
        own, certify, seconds = self.findings[0], self.settings.certify, self.settings.time_limit
        found = self._inner()
        is_refuted = found.code in (Status.INCONSISTENT, Status.IMPOSSIBLE_EVIDENCE)
        if certify is False or is_refuted:
            return found
        if found.proved:
            widened = found.lower * (1 - _ROUNDING), min(found.upper * (1 + _ROUNDING), 1)
            return _with_outer(found, *widened)
        from credax.solver.outer.proofs import outer_bounds

        proof_seconds = seconds if certify else 0
        if self.approximate:
            # Propagation's values have no witness, so they cannot tell a proof where to stop.
            lower, upper = outer_bounds(*self.solved, (nan, nan), proof_seconds)
            return replace(found, outer_lower=lower, outer_upper=upper)
        improve = partial(own.improve, _IMPROVING_SHARE * seconds) if type(own) is Inquiry else None
        before = own.bounds
        outer = outer_bounds(*self.solved, (found.lower, found.upper), proof_seconds, improve)
        if own.bounds is not before:
            found = self._inner()
        found = _with_outer(found, *outer)
        if found.proved or isnan(found.gap) or not certify:
            return found
        message = f"a gap of {found.gap:.2g} is left between the inner and the outer bounds"
        return replace(found, message="; ".join(filter(None, (found.message, message))))

    def _inner(self) -> Solution:
        own = self.findings[0]
        if failed := [each for each in self.findings if all(map(isnan, each.bounds))]:
            return self._without_witness(failed)
        if self.approximate:
            status = Status.APPROXIMATE if own.converged else Status.NOT_CONVERGED
            unsettled = "the messages did not settle, and these values have no witness"
            return self._answer(status, None if own.converged else unsettled, own.bounds)
        is_suspect = isinstance(own, Inquiry) and own.constrained and own.mass < _SUSPECT_MASS
        if is_suspect and self._proves_impossible(min(self.settings.time_limit, _SUSPECT_SECONDS)):
            return self._inconsistent() or self._impossible()

        lower, upper = own.bounds
        if lower > upper:  # The ends of a point, a tolerance apart.
            lower = upper = (lower + upper) / 2
        message = None
        if own.late and not all(own.proved):
            message = "the time limit ended the search, so the true range may be wider"
        elif not own.converged:
            message = "the search stopped short of an optimum, so the true range may be wider"
        return self._answer(
            Status.CONVERGED if own.converged else Status.NOT_CONVERGED,
            message,
            (lower, upper),
            lower_proved=own.proved[0],
            upper_proved=own.proved[1],
            _reasons=self,
        )

    def _without_witness(self, failed: list[Finding]) -> Solution:
        """Why some parts have no witness."""
        own = self.findings[0]
        constrained = any(each.constrained for each in failed)
        if constrained and (conflict := self._inconsistent()):
            return conflict
        if self.solved.given and own in failed and not own.has_support():
            return self._impossible()
        if not constrained:
            return self._answer(Status.NOT_CONVERGED, _TOO_FAINT)
        if self._proves_impossible(self.settings.time_limit):
            return self._impossible()
        message = "no distribution was found that meets the sentences, and no proof that none does"
        late = any(each.late for each in failed)
        return self._answer(Status.NO_FEASIBLE_POINT, message + ", within the time limit" * late)

    def _inconsistent(self) -> Solution | None:
        from credax.solver.outer.proofs import find_conflict

        if (network := self.solved.network) not in self.conflicts:
            self.conflicts[network] = find_conflict(network, self.settings.time_limit)
        if not (numbers := self.conflicts[network]):
            return None
        origins: Any = self.encoding.origins if self.encoding else network.sentences
        stated = [origins[number] for number in numbers if origins[number]]
        conflict = tuple(dict.fromkeys(stated))
        message = f"no distribution meets these sentences: {', '.join(s.label for s in conflict)}"
        return self._answer(Status.INCONSISTENT, message, conflict=conflict)

    def _proves_impossible(self, seconds: float) -> bool:
        from credax.solver.outer.proofs import proves_impossible

        network, _, given = self.solved
        return given is not None and proves_impossible(network, given, seconds)

    def _impossible(self) -> Solution:
        cause = "has probability 0 in every distribution of the network"
        return self._answer(Status.IMPOSSIBLE_EVIDENCE, f"the evidence {self.asked.given} {cause}")

    def _answer(
        self, status: Status, message: str | None, bounds: tuple = (nan, nan), **fields: Any
    ) -> Solution:
        network, query, given = self.asked
        fields |= {"network": network, "query": str(query), "given": given and str(given)}
        return Solution(bounds[0], bounds[1], status.value, message, **fields)


def _with_outer(solution: Solution, lower: float, upper: float) -> Solution:
    """`solution` with these outer bounds, and with what they prove."""
    lower, upper = float(np.fmin(lower, solution.lower)), float(np.fmax(upper, solution.upper))
    solution = replace(
        solution,
        outer_lower=lower,
        outer_upper=upper,
        lower_proved=solution.lower_proved or solution.lower - lower <= SAME,
        upper_proved=solution.upper_proved or upper - solution.upper <= SAME,
    )
    if solution.proved:
        return replace(solution, code=Status.CONVERGED.value, message=None)
    return solution
