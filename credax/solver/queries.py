"""Checking a caller's query and options."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, NamedTuple, get_args

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.lcn.formula_text import as_formula
from credax.solver.inner.plan import Algorithm

Method = Literal["exact", "propagate", "auto"]

TIME_LIMIT = 10.0
MAX_STARTS = 1_000_000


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
