"""`most_probable`: the values of some variables whose lower or upper probability is greatest."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf, isnan
from time import monotonic
from typing import Literal, get_args

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.lcn.formula import conjunction
from credax.lcn.graph import ancestors
from credax.lcn.values import listed, value_formulas
from credax.solver.inner.plan import Algorithm
from credax.solver.queries import TIME_LIMIT, Method, Settings, check_network, read_query
from credax.solver.query_batch import Prepared, QueryBatch
from credax.solver.result import Status
from credax.solver.solution import Solution

Criterion = Literal["maximin", "maximax"]

# The partial assignments that each pass keeps open. The first pass is greedy.
WIDTHS = (1, 4, 16, 64, 256)
# A branch is closed unless it might beat the best assignment by this share.
_TIE = 1e-6
# Queries between two looks at the clock.
_AT_ONCE = 64

# The positions of the values of the first few variables.
Partial = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class MostProbable:
    """An `assignment` of values to variables, and the `solution` for its probability.

    `status` is "approximate" if a better assignment was not ruled out. If no bounds were found,
    the assignment is empty, and `status` and `message` say why.
    """

    assignment: Mapping[str, str | bool]
    criterion: Criterion
    status: str
    message: str | None
    solution: Solution

    @property
    def lower(self) -> float:
        return float(self.solution.lower)

    @property
    def upper(self) -> float:
        return float(self.solution.upper)

    def __repr__(self) -> str:
        message = f", message={self.message!r}" if self.message else ""
        return (
            f"MostProbable({dict(self.assignment)}, criterion={self.criterion!r}, "
            f"lower={self.lower:.6g}, upper={self.upper:.6g}, status={self.status!r}{message})"
        )


def most_probable(
    network: Network,
    variables: str | Sequence[str],
    given: str | Formula | None = None,
    *,
    criterion: Criterion = "maximin",
    method: Method = "exact",
    algorithm: Algorithm = "auto",
    starts: int | None = None,
    time_limit: float = TIME_LIMIT,
) -> MostProbable:
    """The most probable values of some variables together, with all the others summed out.

    An assignment is no more probable than any part of it, so the search adds one variable at a
    time and drops the parts that cannot win. If more than 256 parts stay open, or the time is up,
    the best assignment so far has the status "approximate".

    Args:
        network: Boolean or many-valued.
        variables: The names of the variables, or one name.
        given: The evidence, a formula or its text.
        criterion: "maximin" for the greatest lower probability, "maximax" for the greatest upper.
        method: As for `bounds`.
        algorithm: As for `bounds`.
        starts: As for `bounds`.
        time_limit: Seconds for improving on the first, greedy assignment.

    Raises:
        CredaxError: If an argument is at fault, or the network is past the size limit.

    Example:
        found = credax.most_probable(network, ["Illness", "Smoker"], given="Cough=dry")
        print(found.assignment, found.lower, found.upper)
    """
    if criterion not in get_args(Criterion):
        raise CredaxError(f"unknown criterion {criterion!r}; choose maximin or maximax")
    settings = Settings(method=method, algorithm=algorithm, starts=starts, time_limit=time_limit)
    names = _names(network, variables)
    search = _Search(network, names, given, criterion, settings)
    search.run()

    solution = search.solutions[search.best]
    status, message = solution.status, solution.message
    if len(search.best) < len(names) or isnan(search.score(search.best)):
        return MostProbable({}, criterion, status, message, solution)
    if search.doubt:
        status, message = str(Status.APPROXIMATE), f"{search.doubt}, so another may be better"
    positions = dict(zip(search.names, search.best, strict=True))
    assignment = {name: network.values[name][positions[name]] for name in names}
    return MostProbable(assignment, criterion, status, message, solution)


def _names(network: Network, variables: str | Sequence[str]) -> list[str]:
    check_network(network)
    names = list(variables) if isinstance(variables, Iterable) else []
    names = [variables] if isinstance(variables, str) else names
    if not names:
        raise CredaxError("name at least one variable")
    for name in names:
        if not isinstance(name, str) or name not in network.values:
            known = listed(network.values)
            raise CredaxError(f"the network has no variable {name!r}; its variables are {known}")
    return list(dict.fromkeys(names))


class _Search:
    """Branch and bound, as passes of a beam that widens until it has dropped nothing of promise.

    `doubt` says why `best` may not be the best assignment, if it may not.
    """

    def __init__(
        self,
        network: Network,
        names: list[str],
        given: str | Formula | None,
        criterion: Criterion,
        settings: Settings,
    ) -> None:
        # Causes come first, which keeps the part of the network that early queries need small.
        self.names = sorted(names, key=lambda name: len(ancestors([name], network.parents)))
        self._formulas = [value_formulas(name, network.values[name]) for name in self.names]
        self._network, self._given, self._criterion = network, given, criterion
        self._batch, self._seconds = QueryBatch(settings), settings.time_limit
        self.solutions: dict[Partial, Solution] = {}
        self.best: Partial = ()
        self.doubt: str | None = None
        # A whole assignment is the largest query, so one past the size limit is refused at once.
        self._prepare((0,) * len(names))

    def score(self, partial: Partial) -> float:
        solution = self.solutions[partial]
        return float(solution.lower if self._criterion == "maximin" else solution.upper)

    def run(self) -> None:
        deadline = inf
        for width in WIDTHS:
            dropped = self._beam(width, deadline)
            if dropped is None:
                self.doubt = "the time limit ended the search for an assignment"
                return
            if not any(map(self._promising, dropped)):
                break
            deadline = min(deadline, monotonic() + self._seconds)
        else:
            self.doubt = f"more than {WIDTHS[-1]} partial assignments stayed open"
        if any(each.code != Status.CONVERGED for each in self.solutions.values()):
            self.doubt = self.doubt or "some bounds are approximate or did not converge"

    def _beam(self, width: int, deadline: float) -> list[Partial] | None:
        """One pass. Returns the parts for which it had no room, or None if the time ran out."""
        beam: list[Partial] = [()]
        dropped: list[Partial] = []
        for values in self._formulas:
            longer = [(*partial, value) for partial in beam for value in range(len(values))]
            if not self._solve(longer, deadline):
                return None
            ranked = sorted(filter(self._promising, longer), key=self.score, reverse=True)
            if not ranked:
                self.best = self.best or longer[0]
                return dropped if self._complete else []
            beam = ranked[:width]
            dropped += ranked[width:]
        self.best = beam[0]
        return dropped

    @property
    def _complete(self) -> bool:
        return len(self.best) == len(self.names) and not isnan(self.score(self.best))

    def _promising(self, partial: Partial) -> bool:
        return self.score(partial) > (self.score(self.best) * (1 + _TIE) if self._complete else -1)

    def _solve(self, partials: list[Partial], deadline: float) -> bool:
        """Bound those that are new. False if the time ran out first."""
        new = [partial for partial in partials if partial not in self.solutions]
        for first in range(0, len(new), _AT_ONCE):
            if monotonic() > deadline:
                return False
            chunk = new[first : first + _AT_ONCE]
            solved = self._batch.solve(list(map(self._prepare, chunk)))
            self.solutions.update(zip(chunk, solved, strict=True))
        return True

    def _prepare(self, partial: Partial) -> Prepared:
        parts = [values[value] for values, value in zip(self._formulas, partial, strict=False)]
        query = conjunction(parts)
        assert query
        return self._batch.prepare(read_query(self._network, query, self._given))
