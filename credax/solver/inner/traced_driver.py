"""`compile`: one query as a JAX function of the sentence bounds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from credax.errors import CredaxError
from credax.lcn import Formula, Network
from credax.solver.api import Method, check_options, exact_problems, read_query
from credax.solver.compiler.from_network import Intervals, Problem
from credax.solver.device.buckets import LANES, Bucket, Program, assemble
from credax.solver.inner import state as lanes
from credax.solver.inner.kernel import advance
from credax.solver.inner.lagrangian import MAX_ROUNDS
from credax.solver.inner.state import CONVERGED, DROPPED, FAINT, NO_SHARE, STARTS, State
from credax.solver.result import Bounds, Status

_FOREIGN_START = "`start` must be an earlier result of the same compiled query"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False, eq=False)
class Tracked(Bounds):
    """Bounds with the point where the search ended, from which a later call can start."""

    lanes: tuple[State, ...] = ()


def compile(
    network: Network,
    query: str | Formula,
    given: str | Formula | None = None,
    *,
    method: Method = "exact",
    starts: int = 16,
) -> Callable[..., Bounds]:
    """`f(lower, upper, start=None) -> Bounds`, for use under `jit`, `vmap` and `grad`.

    `lower` and `upper` hold one value per sentence, like `network.lower` and `network.upper`.
    Each bound is the best of `starts` local searches, or continues from `start`, an earlier
    result of `f`. First derivatives come from the envelope theorem; higher ones are not defined.
    """
    check_options(method)
    if starts < 1:
        raise CredaxError(f"`starts` must be at least 1, not {starts}")
    asked = read_query(network, query, given)
    if problems := exact_problems(asked, method):
        solve = jax.jit(partial(_bounds, problems, -(-starts // STARTS)))
    else:
        from credax.solver.propagation import compile_propagation

        propagate = compile_propagation(*asked)

        def solve(lower: Array, upper: Array, start: Tracked | None) -> Bounds:  # type: ignore[misc]
            return propagate(lower, upper)

    def compiled(
        lower: Float[ArrayLike, " sentences"],
        upper: Float[ArrayLike, " sentences"],
        start: Tracked | None = None,
    ) -> Bounds:
        ends = [jnp.asarray(end) for end in (lower, upper)]
        if not ends[0].shape == ends[1].shape == (len(network.sentences),):
            raise CredaxError(
                f"lower and upper need one value for each of the {len(network.sentences)} "
                f"sentences; got shapes {ends[0].shape} and {ends[1].shape}. Batch with jax.vmap."
            )
        dtype = jnp.result_type(*ends, jnp.float32)
        return solve(*(end.astype(dtype) for end in ends), start)

    return compiled


def _bounds(
    problems: list[Problem], attempts: int, lower: Array, upper: Array, start: Tracked | None
) -> Tracked:
    valid = ((lower >= 0) & (lower <= upper) & (upper <= 1)).all()
    lower, upper = jnp.where(valid, lower, 0), jnp.where(valid, upper, 1)
    if start is not None and not (isinstance(start, Tracked) and len(start.lanes) == len(problems)):
        raise CredaxError(_FOREIGN_START)
    shares = []
    states: list[State] = []
    for index, problem in enumerate(problems):
        ends = problem.intervals(lower, upper, jnp)
        earlier = start.lanes[index] if start else None
        to_beat = jnp.tile(lanes.converged_share(states[0], jnp), STARTS) if states else NO_SHARE
        best = _search(problem, attempts, *lax.stop_gradient((ends, earlier)), to_beat)
        shares.append(jnp.stack([_share(problem, ends, best, sense) for sense in (0, 1)]))
        states.append(best)

    leaders = jnp.stack([lanes.merit(state, jnp) for state in states]).argmax(0), jnp.arange(2)
    outcome = jnp.stack([state.outcome for state in states])[leaders]
    mass = jnp.stack([state.mass for state in states])[leaders]
    found = valid & (outcome != DROPPED)
    against, high = jnp.where(found, jnp.stack(shares)[leaders], jnp.nan)
    low = 1 - against
    low -= lax.stop_gradient(jnp.where(low > high, low - high, 0))
    converged = (outcome == CONVERGED) & ((mass >= FAINT) | (mass.dtype == jnp.float64))
    code = jnp.select(
        [~valid, converged.all(), found.any()],
        [Status.ERROR.value, Status.CONVERGED.value, Status.NOT_CONVERGED.value],
        Status.NO_FEASIBLE_POINT.value,
    )
    return Tracked(low, high, code.astype(jnp.int32), None, tuple(states))


def _share(problem: Problem, ends: Intervals, best: State, sense: int) -> Array:
    """The optimum's value, plus a term that is zero and has the optimum's derivatives."""
    slopes = lanes.interval_slopes(problem, best.row_slopes[:, sense], best.slopes[:, sense], jnp)
    return best.share[sense] + sum(
        (jnp.where(jnp.isfinite(slope), slope, 0) * (end - lax.stop_gradient(end))).sum()
        for slope, end in zip(slopes, ends, strict=True)
    )


def _search(
    problem: Problem, attempts: int, ends: Intervals, start: State | None, to_beat: Any
) -> State:
    """The best lane for each bound."""
    bucket = lanes.bucket_for(problem)
    ends = lanes.pad_intervals(ends, bucket, jnp)
    low, high = ends.row_lower, ends.row_upper
    fractions = np.stack([lanes.fractions(bucket, k) for k in range(1 if start else attempts)])
    rows = low + (high - low) * fractions
    multipliers = jnp.zeros((len(rows), 2, bucket.seeds // 2, LANES), rows.dtype)
    if start:
        if start.rows.shape != (bucket.rows, 2):
            raise CredaxError(_FOREIGN_START)
        warm = jnp.tile(start.outcome != DROPPED, STARTS)
        rows = jnp.where(warm, jnp.tile(start.rows.clip(low, high), STARTS), rows)
        multipliers = jnp.where(warm, jnp.tile(start.multipliers, STARTS), multipliers)
    ends = jax.tree.map(lambda end: jnp.broadcast_to(end, (len(rows), *end.shape)), ends)
    run = _runner(bucket, assemble(problem.circuit, bucket))
    state = run(ends, lanes.fresh_state(rows, multipliers, to_beat, jnp))
    state = jax.tree.map(lambda array: jnp.concatenate(list(array), -1), state)
    winners = 2 * lanes.merit(state, jnp).reshape(-1, 2).argmax(0) + jnp.arange(2)
    return jax.tree.map(lambda array: array[..., winners], state)


def _runner(bucket: Bucket, program: Program) -> Callable[[Intervals, State], State]:
    """Runs attempts to their end. `vmap` only adds attempts, which run chunk by chunk: a plain
    `vmap` would make every lane wait for the slowest in the whole batch.
    """

    @jax.custom_batching.custom_vmap
    def run(ends: Intervals, state: State) -> State:
        count = len(state.rows)
        size = min(count, lanes.chunk_size(bucket))
        slots = np.minimum(np.arange(count + -count % size), count - 1).reshape(-1, size)
        programs = Program(*(jnp.broadcast_to(a, (size, *a.shape)) for a in program))
        chunks = jax.tree.map(lambda array: array[slots], (ends, state))
        done = lax.map(lambda chunk: advance(bucket, MAX_ROUNDS, programs, *chunk), chunks)
        return jax.tree.map(lambda array: lax.collapse(array, 0, 2)[:count], done)

    @run.def_vmap
    def _(size: int, batched: list, *arguments: Any) -> tuple[State, State]:
        def flatten(is_batched: bool, array: Array) -> Array:
            return lax.collapse(array if is_batched else lax.broadcast(array, (size,)), 0, 2)

        state = run(*jax.tree.map(flatten, tuple(batched), arguments))
        state = jax.tree.map(lambda array: array.reshape(size, -1, *array.shape[1:]), state)
        return state, jax.tree.map(lambda _: True, state)

    return run
