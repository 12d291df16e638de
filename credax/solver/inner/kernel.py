"""One call's worth of search on a chunk of attempts. Both drivers go through it."""

import jax
import jax.numpy as jnp

from credax.solver.compiler.from_network import Intervals
from credax.solver.device.buckets import Bucket, Program
from credax.solver.device.interpreter import Machine, from_lanes, to_lanes
from credax.solver.inner.lagrangian import descend
from credax.solver.inner.state import CONVERGED, DROPPED, FEASIBLE, RUNNING, State
from credax.solver.inner.vertex import climb


def advance(
    bucket: Bucket, rounds: int | jax.Array, program: Program, ends: Intervals, state: State
) -> State:
    """Solve box-only problems outright; take others up to `rounds` rounds further."""
    ends, state = jax.tree.map(to_lanes, (ends, state))
    if bucket.outputs > bucket.seeds:
        state = descend(Machine(program, bucket), ends, state, rounds)
    else:
        targets = jnp.arange(len(state.share)) % 2
        idle = state.outcome != RUNNING
        found = climb(bucket, program, targets, ends.row_lower, ends.row_upper, state.rows, idle)
        mass = found.favoured + found.opposed
        outcome = jnp.where(mass > 0, jnp.where(found.converged, CONVERGED, FEASIBLE), DROPPED)
        state = state._replace(
            rows=found.rows,
            row_slopes=found.gradient,
            share=found.favoured / mass,
            mass=mass,
            outcome=outcome.astype(jnp.int32),
        )
    return jax.tree.map(from_lanes, state)
