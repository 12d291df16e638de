"""What the host asks of a search, and the rechecked witnesses that it gets back."""

from collections.abc import Sequence
from math import isnan
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax.lcn import Network
from credax.solver.compiler.circuit import Circuit
from credax.solver.compiler.problem import IntervalEnds, Problem
from credax.solver.compiler.rows import source_ends
from credax.solver.inner.optimum import CONVERGED, DROPPED, NO_SHARE, SAME, LocalOptimum, residuals
from credax.solver.inner.starts import Effort

# The largest residual that a witness may have.
TOLERANCE = 1e-5
# A job that has used this share of its time makes no new start, and looks for any feasible point.
RESTORING_SHARE = 0.75


class WarmStart(NamedTuple):
    """Rows from which to search for one bound, and what else the same search left to go on from."""

    rows: Float[np.ndarray, " rows"]
    resume: Any = None


class Job(NamedTuple):
    """A problem, and the network whose intervals it takes.

    With `warm` starts for both bounds, others are made only if those fail. If they are known to be
    `optimal`, they are only evaluated. `starts` is None to let the search decide, and they are
    numbered from `first`. A search may give up on a start that will not pass the shares `to_beat`.
    """

    problem: Problem
    network: Network
    conditional: bool
    seconds: float
    starts: int | None = None
    first: int = 0
    warm: tuple[WarmStart, WarmStart] | None = None
    optimal: bool = False
    to_beat: tuple[float, float] = NO_SHARE, NO_SHARE

    def effort(self, usual: Effort) -> Effort:
        """The starts to make, for a search that would make `usual` ones by itself."""
        if self.starts:
            return Effort(self.starts, self.starts, self.first)
        return usual._replace(least=1) if self.warm else usual

    def intervals(self) -> IntervalEnds:
        return self.problem.intervals(source_ends(self.network.lower, self.network.upper))


class Checked(NamedTuple):
    """Witnesses evaluated afresh, in NumPy and float64, from their table rows and nothing else.

    `rarest` is the least mass that the condition of any constraint has.
    """

    value: Any
    mass: Any
    violation: Any
    rarest: Any


class Extreme(NamedTuple):
    """The best that one job found for one bound. `value` is NaN if it has no sound witness.

    `batch` holds the optima of all the jobs that were searched together, and this one at `place`.
    """

    problem: Problem
    value: float
    mass: float
    violation: float
    rarest: float
    converged: bool
    batch: LocalOptimum
    place: tuple[int, int]
    resume: Any = None

    @property
    def optimum(self) -> LocalOptimum:
        return LocalOptimum(*(array[self.place] for array in self.batch))

    @property
    def found(self) -> bool:
        return not isnan(self.value)

    def slopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The sources of all rows and constraints, and the share's slope in each."""
        rows, constraints, optimum = self.problem.rows, self.problem.constraints, self.optimum
        slopes = optimum.row_slopes[: len(rows)], optimum.slopes[: len(constraints)]
        return np.array([*rows, *constraints], int), np.concatenate(slopes)

    def merit(self, sense: int) -> float:
        """Orders extremes for the lower (0) or upper (1) bound. Convergence wins a near tie."""
        if not self.found:
            return -np.inf
        return (self.value if sense else -self.value) - (0 if self.converged else SAME)


Extremes = tuple[Extreme, Extreme]


def extremes(
    jobs: Sequence[Job], optima: LocalOptimum, checked: Checked, resume: Any = None
) -> list[Extremes]:
    """Each job's two extremes, from arrays whose leading axes are the job and the bound."""
    found = (optima.outcome != DROPPED) & (checked.violation <= TOLERANCE) & (checked.mass > 0)
    converged = (found & (optima.outcome == CONVERGED)).tolist()
    value = np.where(found, checked.value, np.nan).tolist()
    mass, violation, rarest = (array.tolist() for array in checked[1:])

    def extreme(job: int, sense: int) -> Extreme:
        return Extreme(
            problem=jobs[job].problem,
            value=value[job][sense],
            mass=mass[job][sense],
            violation=violation[job][sense],
            rarest=rarest[job][sense],
            converged=converged[job][sense],
            batch=optima,
            place=(job, sense),
            resume=None if resume is None else resume[job][sense],
        )

    return [(extreme(job, 0), extreme(job, 1)) for job in range(len(jobs))]


def exact_rows(rough: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Rows in float64. One that rests at the rounded end of its box moves to the true end."""
    rows = rough.astype(np.float64).clip(low, high)
    for end in (low, high):
        rows = np.where(rough == end.astype(rough.dtype), end, rows)
    return rows


def check(
    fails: Float[np.ndarray, "... pairs"],
    holds: Float[np.ndarray, "... pairs"],
    lower: Float[np.ndarray, "... constraints"],
    upper: Float[np.ndarray, "... constraints"],
) -> Checked:
    """From a circuit's outputs at a witness, of which the first pair is the query's."""
    masses = fails + holds
    with np.errstate(all="ignore"):
        off = residuals(fails[..., 1:], holds[..., 1:], masses[..., :1], lower, upper)
        return Checked(
            value=holds[..., 0] / masses[..., 0],
            mass=masses[..., 0],
            violation=np.maximum(off.under, off.over).max(-1, initial=0),
            rarest=masses[..., 1:].min(-1, initial=1),
        )


def recheck(jobs: Sequence[Job], optima: LocalOptimum) -> tuple[LocalOptimum, Checked]:
    """For jobs with general circuits: the optima with their rows in float64, and their checks."""
    exact, checks = optima.rows.astype(np.float64), []
    for job, rough, rows in zip(jobs, optima.rows, exact, strict=True):
        circuit, ends = job.problem.circuit, job.intervals()
        assert isinstance(circuit, Circuit)
        own = slice(circuit.rows)
        rows[:, own] = exact_rows(rough[:, own], ends.row_lower, ends.row_upper)
        outputs = circuit.evaluate(rows[:, own].T)[circuit.outputs[: len(circuit.seeds)]].T
        paired = slice(len(circuit.seeds) // 2 - 1)
        checks.append(
            check(outputs[:, ::2], outputs[:, 1::2], ends.lower[paired], ends.upper[paired])
        )
    return optima._replace(rows=exact), stack(checks)


def stack(records: Sequence[Any]) -> Any:
    """Named tuples of arrays as one, with a new leading axis."""
    return type(records[0])(*map(np.array, zip(*records, strict=True)))


def take(record: Any, index: Any) -> Any:
    return type(record)(*(array[index] for array in record))
