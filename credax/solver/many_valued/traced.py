"""Queries on a many-valued network as a JAX function of the sentences' intervals."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from credax.lcn import Formula, ManyValuedNetwork
from credax.solver.compiled import CompiledQuery
from credax.solver.compiler.treewidth import TooWide
from credax.solver.inner.envelope import Slopes, differentiable
from credax.solver.inner.optimum import FAINT
from credax.solver.many_valued import climb
from credax.solver.many_valued.batch import Forms, in_bits
from credax.solver.many_valued.climb import NO_MERIT, Climb
from credax.solver.many_valued.objective import Objective, scopes_of
from credax.solver.many_valued.tables import FREE, NotTables, SentenceEnds, ValueTables
from credax.solver.queries import Query, Settings
from credax.solver.result import Bounds, Status, are_intervals, status_code

_STARTS = 64

# From lower ends, upper ends and an earlier result, to a vector of bounds.
Solver = Callable[[Array, Array, Bounds | None], Bounds]


def traced_solver(queries: Sequence[Query], settings: Settings) -> Solver:
    """The solver for queries that share a many-valued network and their evidence."""
    network, _, given = queries[0]
    assert isinstance(network, ManyValuedNetwork)
    forms = Forms(network, settings)
    if forms.tables:
        with suppress(NotTables):
            formulas = [asked.query for asked in queries]
            return _by_tables(forms.tables, formulas, given, settings.starts or _STARTS)
    with in_bits():
        encoded = CompiledQuery(list(map(forms.encoding.query, queries)), settings, several=True)
    boolean = forms.encoding.boolean
    fixed = np.array([boolean.lower, boolean.upper])[:, len(network.sentences) :]

    def by_bits(lower: Array, upper: Array, start: Bounds | None) -> Bounds:
        low, high = jnp.hstack([jnp.stack([lower, upper]), fixed.astype(lower.dtype)])
        return encoded(low, high, start)

    return by_bits


def _by_tables(
    tables: ValueTables, queries: list[Formula], given: Formula | None, starts: int
) -> Solver:
    """All queries share one elimination, unless that is too large and theirs alone are not."""
    scopes = [scopes_of(tables, query) for query in queries]
    try:
        groups = [(Objective(tables, frozenset().union(*scopes), given), queries)]
    except TooWide:
        pairs = zip(scopes, queries, strict=True)
        groups = [(Objective(tables, own, given), [query]) for own, query in pairs]
    solvers = [jax.jit(differentiable(partial(_bounds, *group, starts))) for group in groups]

    def solve(lower: Array, upper: Array, start: Bounds | None) -> Bounds:
        found = [solver(None, lower, upper) for solver in solvers]
        fields = found[0] if len(found) == 1 else map(jnp.concatenate, zip(*found, strict=True))
        return Bounds(*fields)

    return solve


def _bounds(
    objective: Objective, queries: list[Formula], starts: int, _: None, lower: Array, upper: Array
) -> tuple[tuple[Array, Array, Array], Callable[[], Slopes]]:
    valid = are_intervals(lower, upper).all()
    valid &= objective.tables.can_sum_to_one(SentenceEnds.of(lower, upper, jnp))
    ends = SentenceEnds.of(jnp.where(valid, lower, 0), jnp.where(valid, upper, 1), jnp)
    best = _search(objective, queries, ends, starts)

    found = valid & (best.merit > NO_MERIT)
    converged = best.converged & (best.mass >= (FAINT if lower.dtype == np.float32 else 0))
    low, high = jnp.where(found, jnp.minimum(jnp.abs(best.merit), 1), jnp.nan).reshape(2, -1)
    by_query = found.reshape(2, -1).T, converged.reshape(2, -1).T
    code = status_code(valid, *by_query, Status.NO_FEASIBLE_POINT, jnp)

    def slopes() -> Slopes:
        stated = np.flatnonzero(objective.rows.sentence != FREE)
        rising = jnp.where(found, objective.rows.slopes(best.gradient, ends, jnp)[stated], 0)
        # A lower bound is the maximum of minus the probability.
        sign = np.repeat(np.array([-1, 1], lower.dtype), len(queries))
        return Slopes(
            bounds=jnp.tile(jnp.arange(len(sign)), len(stated)),
            ends=(objective.rows.sentence[stated, None] + len(lower) * (rising > 0)).ravel(),
            slopes=(rising * sign).ravel(),
        )

    return (jnp.where(low > high, high, low), high, code), slopes


def _search(objective: Objective, queries: list[Formula], ends: SentenceEnds, starts: int) -> Climb:
    """The best climb for each lower bound, and then for each upper bound."""
    rows, count = objective.rows, 2 * len(queries)
    rounds = -(-starts // max(objective.lanes_at_once // count, 1))
    at_once = -(-starts // rounds)
    aims = objective.aims(queries, ends.lower.dtype).take(np.tile(np.arange(count), at_once))

    def unfinished(carry: tuple[Any, Climb]) -> Array:
        steps, state = carry
        return (steps < climb.MAX_STEPS) & ~state.converged.all()

    def step(carry: tuple[Any, Climb]) -> tuple[Any, Climb]:
        steps, state = carry
        return steps + 1, climb.step(objective, ends, aims, state, jnp)

    def one_round(number: Array, best: Climb) -> Climb:
        draws = jnp.minimum(number * at_once + jnp.arange(at_once), starts - 1)
        near = climb.drawn(rows, ends, draws, jnp).repeat(count, 1)
        start = climb.begin(rows, ends, near, draws.repeat(count), jnp)
        _, found = lax.while_loop(unfinished, step, (0, start))
        found = found.take(count * found.merit.reshape(-1, count).argmax(0) + jnp.arange(count))
        return jax.tree.map(partial(jnp.where, found.merit > best.merit), found, best)

    nothing = climb.begin(rows, ends, rows.centre(ends, jnp).repeat(count, 1), xp=jnp)
    return lax.fori_loop(0, rounds, one_round, nothing)
