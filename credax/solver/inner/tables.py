"""Differentiable bounds for a batch of compiled tables: the entry for claim graphs."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float

from credax.errors import CredaxError
from credax.solver.compiler.from_tables import TableCircuit
from credax.solver.device.hardware import tracing
from credax.solver.inner.batch import Batch
from credax.solver.inner.envelope import Slopes, differentiable
from credax.solver.inner.plan import VERTEX, Plan, Stage
from credax.solver.inner.solve import Effort
from credax.solver.result import Bounds, Status, are_intervals, status_code

# Claim graphs hardly ever have a second local optimum, so one round of lanes is enough.
EFFORT = Effort(least=4, most=16)


@jax.tree_util.register_static
class TableBatch:
    """The queries of some circuits, and where each one's slots start and stop."""

    def __init__(self, batch: Batch, stops: np.ndarray) -> None:
        self.batch, self.starts, self.stops = batch, batch.offsets, stops


def pack_tables(
    circuits: Sequence[TableCircuit], slot_offsets: Sequence[int], effort: Effort = EFFORT
) -> TableBatch:
    """Make a batch in which circuit i reads `lower[offset_i + slot]`."""
    plans = [Plan(Stage(each, VERTEX, effort)) for circuit in circuits for each in circuit.problems]
    queries = [len(circuit.problems) for circuit in circuits]
    starts = np.repeat(slot_offsets[: len(circuits)], queries).astype(int)
    stops = starts + np.repeat([circuit.slots for circuit in circuits], queries).astype(int)
    return TableBatch(Batch(plans, starts), stops)


def table_bounds(
    batch: TableBatch, lower: Float[ArrayLike, " slots"], upper: Float[ArrayLike, " slots"]
) -> Bounds:
    """Bounds on every query of the batch, in order, differentiable in `lower` and `upper`.

    A network with an interval outside 0 <= lower <= upper <= 1 gets the status `error`.
    """
    slots = batch.stops.max()
    if np.shape(lower) != np.shape(upper) or np.ndim(lower) != 1 or np.size(lower) < slots:
        raise CredaxError(
            f"lower and upper must be vectors of one length, at least {slots}; "
            f"got shapes {np.shape(lower)} and {np.shape(upper)}"
        )
    return Bounds(*_bounds(batch, lower, upper))


@differentiable
def _bounds(tables: TableBatch, lower: Any, upper: Any) -> tuple[tuple, Callable[[], Slopes]]:
    xp: Any = jnp if tracing(lower, upper) else np
    dtype = jax.dtypes.canonicalize_dtype(jnp.result_type(lower, upper, jnp.float32))
    lower, upper = xp.asarray(lower, dtype), xp.asarray(upper, dtype)
    is_interval = are_intervals(lower, upper)
    faults_before = xp.pad(xp.cumsum(~is_interval), (1, 0))
    valid = faults_before[tables.stops] == faults_before[tables.starts]

    outcome = tables.batch.solve(*(xp.where(is_interval, end, 0.5) for end in (lower, upper)))
    found = outcome.found & valid[:, None]
    low, high = xp.where(found, outcome.values, np.nan).astype(dtype).T
    # The midpoint of the boxes gives the evidence mass if any point does.
    code = status_code(valid, found, outcome.converged, Status.IMPOSSIBLE_EVIDENCE, xp)
    # Rounding can leave the ends of a point interval an ulp out of order.
    return (xp.minimum(low, high), high, code), lambda: outcome.slopes(found, len(lower))
