"""The driver as a differentiable function of intervals, for claim graphs and for `compile`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float

from credax.errors import CredaxError
from credax.solver.compiler.from_tables import TableCircuit
from credax.solver.device.hardware import tracing
from credax.solver.inner.batch import Batch, Ending
from credax.solver.inner.envelope import Slopes, differentiable
from credax.solver.inner.plan import VERTEX, Plan, Stage
from credax.solver.inner.solve import Effort
from credax.solver.inner.stack import Stack
from credax.solver.optimum import CONVERGED
from credax.solver.result import Bounds, Status, are_intervals

# Claim graphs hardly ever have a second local optimum, so one round of lanes is enough.
EFFORT = Effort(least=4, most=16)
FOREIGN_START = "`start` must be an earlier result of the same compiled query"


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False)
class TableBatch:
    """Some plans, where each one's intervals stop, and the status of one that has no witness."""

    batch: Batch
    stops: np.ndarray
    failure: Status


def pack_tables(
    circuits: Sequence[TableCircuit], slot_offsets: Sequence[int], effort: Effort = EFFORT
) -> TableBatch:
    """Make a batch in which circuit i reads `lower[offset_i + slot]`."""
    plans = [Plan(Stage(each, VERTEX, effort)) for circuit in circuits for each in circuit.problems]
    queries = [len(circuit.problems) for circuit in circuits]
    starts = np.repeat(slot_offsets[: len(circuits)], queries).astype(int)
    stops = starts + np.repeat([circuit.slots for circuit in circuits], queries).astype(int)
    # The midpoint of the boxes gives the evidence mass if any point does.
    return TableBatch(Batch(plans, starts), stops, Status.IMPOSSIBLE_EVIDENCE)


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
    return replace(batch_bounds((batch, None), lower, upper), state=None)


@differentiable
def batch_bounds(known: tuple, lower: Any, upper: Any) -> tuple[Bounds, Callable[[], Slopes]]:
    """`known` is a `TableBatch`, and the `state` of an earlier result to continue from or None."""
    tables, earlier = known
    xp: Any = jnp if tracing(lower, upper) else np
    dtype = jax.dtypes.canonicalize_dtype(jnp.result_type(lower, upper, jnp.float32))
    lower, upper = xp.asarray(lower, dtype), xp.asarray(upper, dtype)
    is_interval = are_intervals(lower, upper)
    faults_before = xp.pad(xp.cumsum(~is_interval), (1, 0))
    valid = faults_before[tables.stops] == faults_before[tables.batch.offsets]

    lower = xp.where(is_interval, lower, 0)
    upper = xp.where(is_interval, upper, 1)
    outcome = tables.batch.solve(lower, upper, earlier and partial(_continued, earlier))
    converged = outcome.best.outcome == CONVERGED
    found = Bounds.searched(outcome.values.astype(dtype), converged, valid, tables.failure)
    state = tuple(result.ending for result in outcome.results) if xp is jnp else None
    return replace(found, state=state), partial(outcome.slopes, valid, len(lower))


def _continued(earlier: tuple[Ending, ...], stack: Stack, number: int) -> Ending:
    shapes = [(len(stack.problems), 2, size) for size in (stack.size.rows, stack.size.constraints)]
    if number >= len(earlier) or [each.shape for each in earlier[number][:2]] != shapes:
        raise CredaxError(FOREIGN_START)
    return earlier[number]
