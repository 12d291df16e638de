"""Witnesses that are known to be optimal need no search, and so no compiled program."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.by_table import Outline
from credax.solver.device import tape as tapes
from credax.solver.device.padding import padded
from credax.solver.inner.checks import check
from credax.solver.inner.jobs import Extremes, Job, extremes
from credax.solver.inner.optimum import CONVERGED, LocalOptimum


def evaluate(jobs: Sequence[Job]) -> list[Extremes]:
    """The values and slopes at the `warm` rows: of small jobs of one size, or of one large job."""
    if len(jobs) > (most := tapes.DIFFERENTIATED_AT_ONCE):
        return [pair for at in range(0, len(jobs), most) for pair in evaluate(jobs[at : at + most])]
    at_witnesses = _on_tapes if isinstance(jobs[0].problem.circuit, Outline) else _on_circuit
    rows, (fails, holds), (by_fails, by_holds) = at_witnesses(jobs)
    affirmed = np.array([False, True])
    with np.errstate(all="ignore"):
        mass = (fails + holds)[..., None]
        gradient = (fails[..., None] / mass * by_holds - holds[..., None] / mass * by_fails) / mass
    nothing = np.zeros((*fails.shape, 0))
    optima = LocalOptimum(
        rows=rows,
        row_slopes=np.where(affirmed[:, None], gradient, -gradient),
        slopes=nothing,
        favoured=np.where(affirmed, holds, fails),
        opposed=np.where(affirmed, fails, holds),
        outcome=np.full(fails.shape, CONVERGED),
        steps=np.zeros(fails.shape, int),
    )
    pairs = np.stack([fails, holds], -1)[..., None, :]
    return extremes(jobs, optima, check(pairs, nothing, nothing))


# The witnesses' rows; the query's two masses there; and the gradient of each mass.
_Evaluated = tuple[
    Float[np.ndarray, "jobs bound=2 rows"],
    Float[np.ndarray, "side=2 jobs bound=2"],
    Float[np.ndarray, "side=2 jobs bound=2 rows"],
]


def _on_tapes(jobs: Sequence[Job]) -> _Evaluated:
    problems = [job.problem for job in jobs]
    tape, *_ = tapes.pack(problems, size := tapes.tape_size(problems[0]))
    rows = np.array([[padded(start.rows, size.rows) for start in job.warm or ()] for job in jobs])
    pairs, slopes = tapes.differentiate_on_host(tape, rows)
    return rows, np.moveaxis(pairs[..., 0, :], -1, 0), np.moveaxis(slopes[..., 0, :], -1, 0)


def _on_circuit(jobs: Sequence[Job]) -> _Evaluated:
    (job,) = jobs
    circuit: Any = job.problem.circuit
    rows = np.array([start.rows for start in job.warm or ()])
    values = circuit.evaluate(rows.T)
    gradients = np.array([circuit.jacobian(values[:, [bound]], np.eye(2)) for bound in (0, 1)])
    return rows[None], values[circuit.outputs][:, None], gradients.transpose(2, 0, 1)[:, None]
