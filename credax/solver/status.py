"""From a finished search to a status. Inconsistency and impossibility are said only when proved."""

from dataclasses import replace

import numpy as np

from credax.lcn import Formula, Network
from credax.solver.compiler.circuit import CONSTANTS, ONE
from credax.solver.inner.host_driver import Job, leader
from credax.solver.inner.state import CONVERGED
from credax.solver.result import Status
from credax.solver.solution import Solution

# Evidence this rare at a witness may owe all its mass to the tolerance on the constraints.
_SUSPECT_MASS = 1e-4
_SUSPECT_SECONDS = 1.0

TIME_LIMIT = 10.0


class Judge:
    """Gives verdicts on a batch, and looks for each network's conflict once."""

    def __init__(self, time_limit: float) -> None:
        self.time_limit = time_limit
        self.conflicts: dict[Network, tuple[int, ...] | None] = {}

    def solution(self, network: Network, given: Formula | None, jobs: tuple[Job, ...]) -> Solution:
        leaders = [(sense, leader(jobs, sense)) for sense in (0, 1)]
        found = [(sense, job) for sense, job in leaders if job.found[sense]]
        if not found:
            return self._without_witness(network, given, jobs[-1])
        mass = max(job.checked.mass[sense] for sense, job in found)
        if given and len(jobs[0].problem.constraints) and mass < _SUSPECT_MASS:
            from credax.solver.outer import proves_impossible

            if proves_impossible(network, given, min(self.time_limit, _SUSPECT_SECONDS)):
                return self._conflict(network) or _impossible(given)

        values = {sense: float(job.checked.probability[sense]) for sense, job in found}
        lower, upper = values.get(0, np.nan), values.get(1, np.nan)
        if lower > upper:  # The ends of a point, a tolerance apart.
            lower = upper = (lower + upper) / 2
        if sum(job.best.outcome[sense] == CONVERGED for sense, job in found) == 2:
            return Solution(lower, upper, Status.CONVERGED.value, _jobs=jobs)
        message = "the search stopped short of an optimum, so the true range may be wider"
        return Solution(lower, upper, Status.NOT_CONVERGED.value, message, _jobs=jobs)

    def certified(
        self, network: Network, query: Formula, given: Formula | None, solution: Solution
    ) -> Solution:
        if solution.code in (Status.INCONSISTENT, Status.IMPOSSIBLE_EVIDENCE):
            return solution
        from credax.solver.outer import outer_bounds

        # Propagation's values have no witness, so they cannot tell the proof where to stop.
        inner = (solution.lower, solution.upper) if solution._jobs else (np.nan, np.nan)
        lower, upper = outer_bounds(network, query, given, inner, self.time_limit)
        lower, upper = float(np.fmin(lower, inner[0])), float(np.fmax(upper, inner[1]))
        return replace(solution, outer_lower=lower, outer_upper=upper)

    def _without_witness(self, network: Network, given: Formula | None, job: Job) -> Solution:
        constrained = len(job.problem.constraints) > 0
        if constrained and (conflict := self._conflict(network)):
            return conflict
        if given and not _has_support(job):
            return _impossible(given)
        if not constrained:
            message = "the evidence is less likely than 1e-308, which floating point cannot hold"
            return Solution(np.nan, np.nan, Status.NOT_CONVERGED.value, message)
        from credax.solver.outer import proves_impossible

        if given and proves_impossible(network, given, self.time_limit):
            return _impossible(given)
        message = "no distribution was found that meets the sentences, and no proof that none does"
        return Solution(np.nan, np.nan, Status.NO_FEASIBLE_POINT.value, message)

    def _conflict(self, network: Network) -> Solution | None:
        from credax.solver.outer import find_conflict

        if network not in self.conflicts:
            self.conflicts[network] = find_conflict(network, self.time_limit)
        if not (numbers := self.conflicts[network]):
            return None
        conflict = tuple(network.sentences[number] for number in numbers)
        message = f"no distribution meets these sentences: {', '.join(s.label for s in conflict)}"
        return Solution(np.nan, np.nan, Status.INCONSISTENT.value, message, conflict=conflict)


def _impossible(given: Formula) -> Solution:
    message = f"the evidence {given} has probability 0 in every distribution of the network"
    return Solution(np.nan, np.nan, Status.IMPOSSIBLE_EVIDENCE.value, message)


def _has_support(job: Job) -> bool:
    """Whether the boxes leave the evidence any world at all. Logic cannot underflow."""
    circuit = job.problem.circuit
    positive = [False] * circuit.size
    positive[ONE] = True
    positive[CONSTANTS : CONSTANTS + 2 * circuit.rows] = [
        *(job.ends.row_upper > 0),
        *(job.ends.row_lower < 1),
    ]
    for node, (a, b, c, d) in zip(circuit.nodes.tolist(), circuit.operands.tolist(), strict=True):
        positive[node] = (positive[a] and positive[b]) or (positive[c] and positive[d])
    return any(positive[node] for node in circuit.outputs[:2])
