"""`most_probable`: the values of some variables whose lower or upper probability is greatest."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from time import monotonic
from typing import Literal, get_args

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.lcn.formula import conjunction, listed, value_formulas
from credax.lcn.graph import ancestors
from credax.solver.api import QueryBatch
from credax.solver.inner.plan import Algorithm
from credax.solver.job import TIME_LIMIT, Job, Method, Settings, check_network
from credax.solver.result import Solution, Status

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
    wanted = _names(network, variables)
    # Causes come first, which keeps the part of the network that early queries need small.
    names = sorted(wanted, key=lambda name: len(ancestors([name], network.parents)))
    formulas = [value_formulas(name, network.values[name]) for name in names]
    batch = QueryBatch(settings)
    solutions: dict[Partial, Solution] = {}

    def prepare(partial: Partial) -> Job:
        parts = [values[value] for values, value in zip(formulas, partial, strict=False)]
        return batch.prepare(network, conjunction(parts) or "", given)

    def scores(partials: list[Partial], deadline: float) -> dict[Partial, float]:
        new = [partial for partial in partials if partial not in solutions]
        for chunk in (new[first : first + _AT_ONCE] for first in range(0, len(new), _AT_ONCE)):
            if monotonic() > deadline:
                raise TimeoutError
            solutions.update(zip(chunk, batch.solve(list(map(prepare, chunk))), strict=True))
        end = "lower" if criterion == "maximin" else "upper"
        return {partial: getattr(solutions[partial], end) for partial in partials}

    # A whole assignment is the largest query, so one past the size limit is refused at once.
    prepare((0,) * len(names))
    best, doubt = _search(list(map(len, formulas)), scores, time_limit)
    if best is None:
        failed = next(reversed(solutions.values()))
        return MostProbable({}, criterion, failed.status, failed.message, failed)
    if any(each.code != Status.CONVERGED for each in solutions.values()):
        doubt = doubt or "some bounds are approximate or did not converge"
    status, message = solutions[best].status, solutions[best].message
    if doubt:
        status, message = str(Status.APPROXIMATE), f"{doubt}, so another may be better"
    assignment = {name: network.values[name][best[names.index(name)]] for name in wanted}
    return MostProbable(assignment, criterion, status, message, solutions[best])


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


def _search(
    sizes: list[int], scores: Callable[[list[Partial], float], dict[Partial, float]], seconds: float
) -> tuple[Partial | None, str | None]:
    """Branch and bound, as passes of a beam that widens until it has dropped nothing of promise.

    Returns the best assignment if any has a score, and why it may not be the best, if it may not.
    """
    best, to_beat, deadline = None, -1.0, inf
    for width in WIDTHS:
        beam: list[Partial] = [()]
        best_dropped = -inf
        for size in sizes:
            try:
                score = scores([(*part, value) for part in beam for value in range(size)], deadline)
            except TimeoutError:
                return best, "the time limit ended the search for an assignment"
            promising = [partial for partial in score if score[partial] > to_beat]
            ranked = sorted(promising, key=score.__getitem__, reverse=True)
            beam = ranked[:width]
            best_dropped = max([best_dropped, *map(score.__getitem__, ranked[width:])])
        if beam:
            best = beam[0]
            to_beat = score[beam[0]] * (1 + _TIE)
        if best is None or best_dropped <= to_beat:
            return best, None
        deadline = min(deadline, monotonic() + seconds)
    return best, f"more than {WIDTHS[-1]} partial assignments stayed open"
