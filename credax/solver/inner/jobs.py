"""What the host asks of a search, and the rechecked witnesses that it gets back."""

from collections.abc import Sequence
from functools import partial
from math import isnan
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from credax.lcn import Network
from credax.solver.compiler.circuit import Circuit
from credax.solver.compiler.problem import IntervalEnds, Problem
from credax.solver.compiler.structure.rows import source_ends
from credax.solver.inner.checks import Checked, check, exact_rows, exploits_tolerance, strained
from credax.solver.inner.optimum import CONVERGED, DROPPED, NO_SHARE, SAME, LocalOptimum
from credax.solver.inner.starts import Effort

# A job that has used this share of its time makes no new start, and looks for any feasible point.
RESTORING_SHARE = 0.75
# Nearer to 1 than this, float32 keeps about one digit of a probability's complement.
_NEARLY_SURE = 5e-7


class WarmStart(NamedTuple):
    """Rows from which to search for one bound, and what else the same search left to go on from."""

    rows: Float[np.ndarray, " rows"]
    resume: Any = None


class Job(NamedTuple):
    """A problem, and the network whose intervals it takes.

    With `warm` starts for both bounds, others are made only if those fail. If they are known to be
    `optimal`, they are only evaluated. `starts` is None to let the search decide, and they are
    numbered from `first`. A search may give up on a start that will not pass the shares `to_beat`.
    If `any_member` will do, the query's value is of no interest.
    """

    problem: Problem
    network: Network
    conditional: bool
    seconds: float
    starts: int | None = None
    first: int = 0
    warm: tuple[WarmStart, WarmStart] | None = None
    optimal: bool = False
    any_member: bool = False
    to_beat: tuple[float, float] = NO_SHARE, NO_SHARE

    def effort(self, usual: Effort) -> Effort:
        """The starts to make, for a search that would make `usual` ones by itself."""
        if self.starts:
            return Effort(self.starts, self.starts, self.first)
        return usual._replace(least=1) if self.warm else usual

    def intervals(self) -> IntervalEnds:
        return self.problem.intervals(source_ends(self.network.lower, self.network.upper))

    def too_fine_for_float32(self) -> bool:
        """Whether a row or a constraint has an end just below 1."""
        # Most networks are cleared by a glance at their sentences, which is quicker.
        low, high = _NEARLY_SURE, 1 - _NEARLY_SURE
        if not [each for each in self.network.sentences if each.lower < low or each.upper > high]:
            return False
        ends = np.concatenate(self.intervals())
        return bool(((ends > high) & (ends < 1)).any())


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
    found = (optima.outcome != DROPPED) & checked.sound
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


def recheck(jobs: Sequence[Job], optima: LocalOptimum) -> tuple[LocalOptimum, Checked]:
    """For jobs with general circuits: the optima with their rows in float64, and their checks."""
    exact, checks = optima.rows.astype(np.float64), []
    for job, rough, padded_rows in zip(jobs, optima.rows, exact, strict=True):
        circuit, ends = job.problem.circuit, job.intervals()
        assert isinstance(circuit, Circuit)
        # The sentences on a field's rows come last, and have no outputs in the circuit.
        paired = slice(len(circuit.seeds) // 2 - 1)
        ends = ends._replace(lower=ends.lower[paired], upper=ends.upper[paired])
        rows = padded_rows[:, : circuit.rows]
        rows[:] = exact_rows(rough[:, : circuit.rows], ends.row_lower, ends.row_upper)
        values = circuit.evaluate(rows.T)
        pairs = values[circuit.outputs[: len(circuit.seeds)]].T.reshape(2, -1, 2)
        checked = check(pairs, ends.lower, ends.upper)
        for bound in np.flatnonzero(checked.sound & strained(pairs, ends.lower, ends.upper).any(1)):
            jacobian = partial(circuit.jacobian, values[:, [bound]])
            if exploits_tolerance(rows[bound], pairs[bound], jacobian, ends, job.any_member):
                checked.violation[bound] = np.inf
        checks.append(checked)
    return optima._replace(rows=exact), stack(checks)


def stack(records: Sequence[Any]) -> Any:
    """Named tuples of arrays as one, with a new leading axis."""
    return type(records[0])(*map(np.array, zip(*records, strict=True)))


def take(record: Any, index: Any) -> Any:
    return type(record)(*(array[index] for array in record))
