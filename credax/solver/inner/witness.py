"""Witnesses evaluated afresh, in NumPy and float64, from their table rows and nothing else."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.circuit import CONSTANTS
from credax.solver.compiler.from_network import Intervals
from credax.solver.device.buckets import Bucket, Program
from credax.solver.inner.lagrangian import residuals

# The largest residual that a witness may have.
TOLERANCE = 1e-5


class Recheck(NamedTuple):
    """For the witness of each bound: the query's probability, and the largest residual."""

    rows: Float[np.ndarray, "... rows 2"]
    probability: Float[np.ndarray, "... 2"]
    mass: Float[np.ndarray, "... 2"]
    violation: Float[np.ndarray, "... 2"]


def recheck(
    bucket: Bucket, programs: Program, ends: Intervals, rough: Float[np.ndarray, "jobs rows 2"]
) -> Recheck:
    rows = rough.astype(np.float64).clip(ends.row_lower, ends.row_upper)
    for end in (ends.row_lower, ends.row_upper):
        rows = np.where(rough == end.astype(rough.dtype), end, rows)

    jobs = np.arange(len(rows))[:, None]
    values = np.zeros((len(rows), bucket.nodes, 2))
    values[:, :CONSTANTS] = [[0], [1], [-1]]
    values[:, CONSTANTS : CONSTANTS + 2 * bucket.rows] = np.concatenate([rows, 1 - rows], 1)
    for wave in range(programs.forward.max()):
        a, b, c, d = values[jobs, programs.operands[:, wave].swapaxes(0, 1)]
        first = bucket.first_gate + wave * bucket.width
        values[:, first : first + bucket.width] = a * b + c * d

    fails, holds = np.split(values[jobs, programs.outputs[:, : bucket.seeds]], 2, axis=1)
    mass = fails[:, 0] + holds[:, 0]
    with np.errstate(all="ignore"):
        found = residuals(fails, holds, mass[:, None], ends.lower, ends.upper)
        violation = np.maximum(found.under, found.over).max(1, initial=0)
        return Recheck(rows, holds[:, 0] / mass, mass, violation)
