"""`compile`: queries as a JAX function of the sentences' intervals."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from credax.errors import CredaxError
from credax.lcn import Formula, ManyValuedNetwork, Network
from credax.plumbing.forks import refuse_after_fork
from credax.solver.compiler.structure.parts import Part, side_part, split
from credax.solver.compiler.structure.rows import Numbered
from credax.solver.compiler.treewidth import TooWide
from credax.solver.device.padding import padded
from credax.solver.inner.batch import Batch, Ending
from credax.solver.inner.envelope import Slopes, differentiable
from credax.solver.inner.plan import Algorithm, Plan, plan_for
from credax.solver.inner.stack import Stack
from credax.solver.many_valued.forms import Forms, in_bits
from credax.solver.many_valued.search import traced_bounds
from credax.solver.many_valued.tables import NotTables
from credax.solver.propagation import compile_propagation, refuse_unless_propagated
from credax.solver.queries import Method, Query, Settings, read_query
from credax.solver.result import Bounds, Status, are_intervals, status_code

# From an earlier state and both ends, to vectors of lower and upper bounds, and (codes, state).
_Solver = Callable[[Any, Array, Array], tuple[Array, Array, tuple[Array, Any]]]
# Solvers, each with the positions of the queries that it answers.
_Solvers = list[tuple[list[int], _Solver]]

_FOREIGN_START = "`start` must be an earlier result of the same compiled query"


def compile(
    network: Network,
    query: str | Formula | Sequence[str | Formula],
    given: str | Formula | None = None,
    *,
    method: Method = "exact",
    algorithm: Algorithm = "auto",
    starts: int | None = None,
) -> "CompiledQuery":
    """A function from the sentences' intervals to bounds, for `jit`, `vmap`, `grad` and `jvp`.

    First derivatives come from the envelope theorem. Higher ones are not defined.

    Args:
        network: Gives the sentences. Their intervals are the function's arguments.
        query: A formula or its text. With a list of them, each bound is a vector.
        given: The evidence for every query.
        method: "exact", "propagate" or "auto", as for `bounds`.
        algorithm: "auto", "slp" or "lagrangian", as for `bounds`.
        starts: The local searches for each bound. The default depends on the kind of network.

    Raises:
        CredaxError: If an argument is at fault, or the network is past the size limit.

    Example:
        f = credax.compile(network, "rain", given="wet")
        slopes = jax.grad(lambda upper: f(network.lower, upper).upper)(network.upper)
    """
    refuse_after_fork()
    several = isinstance(query, list | tuple)
    formulas: list[Any] = list(query) if isinstance(query, list | tuple) else [query]
    if not formulas:
        raise CredaxError("the list of queries is empty")
    queries = [read_query(network, formula, given) for formula in formulas]
    return CompiledQuery(queries, Settings(method, algorithm, starts), several)


class CompiledQuery:
    """What `compile` returns. Call it with the sentences' intervals."""

    def __init__(self, queries: list[Query], settings: Settings, several: bool) -> None:
        self._sentences, self._several = len(queries[0].network.sentences), several
        is_boolean = not isinstance(queries[0].network, ManyValuedNetwork)
        solvers = (_boolean if is_boolean else _many_valued)(queries, settings)
        self._solvers = [jax.jit(solver) for _, solver in solvers]
        self._order = np.argsort([number for numbers, _ in solvers for number in numbers])

    def __call__(
        self,
        lower: Float[ArrayLike, " sentences"],
        upper: Float[ArrayLike, " sentences"],
        start: Bounds | None = None,
    ) -> Bounds:
        """The bounds for these intervals, in the precision of the arguments.

        Args:
            lower: One value for each sentence, like `network.lower`.
            upper: Likewise.
            start: An earlier result of this function, to continue from.
        """
        low, high = jnp.asarray(lower), jnp.asarray(upper)
        if not low.shape == high.shape == (self._sentences,):
            raise CredaxError(
                f"lower and upper need one value for each of the {self._sentences} "
                f"sentences; got shapes {low.shape} and {high.shape}. Batch with jax.vmap."
            )
        dtype = jnp.result_type(low, high, jnp.float32)
        low, high = low.astype(dtype), high.astype(dtype)
        earlier = [None] * len(self._solvers) if start is None else getattr(start, "state", None)
        if earlier is None or len(earlier) != len(self._solvers):
            raise CredaxError(_FOREIGN_START)
        solved = [each(own, low, high) for each, own in zip(self._solvers, earlier, strict=True)]
        lowers, uppers, rest = zip(*solved, strict=True)
        codes, states = zip(*rest, strict=True)
        return Bounds(*map(self._arranged, (lowers, uppers, codes)), state=states)

    def _arranged(self, parts: tuple[Array, ...]) -> Array:
        if not self._several:
            return jnp.reshape(parts[0], ())
        return jnp.hstack(parts)[self._order] if len(parts) > 1 else parts[0]


def _boolean(queries: Sequence[Query], settings: Settings) -> _Solvers:
    """One solver for all the queries that are searched, and one for each that is propagated."""
    whole = Numbered(queries[0].network)
    solvers: _Solvers = []
    own: dict[int, tuple[Part, Plan]] = {}
    sides: dict[int, tuple[Part, Plan]] = {}
    for number, asked in enumerate(queries):
        if settings.method != "propagate":
            try:
                part, apart = split(whole, asked.query, asked.given, intervals_fixed=False)
                plan = plan_for(part, settings.algorithm)
                for atoms in (atoms for atoms in apart if min(atoms) not in sides):
                    side = side_part(whole, atoms)
                    sides[min(atoms)] = side, plan_for(side, "auto", any_member=True)
                own[number] = part, plan
                continue
            except TooWide as refusal:
                refuse_unless_propagated(*asked, settings.method, refusal)
        solvers.append(([number], partial(_propagated, compile_propagation(*asked))))
    if own:
        parts, plans = zip(*own.values(), *sides.values(), strict=True)
        solvers.append((list(own), _searched(parts, plans, len(own), settings.starts)))
    return solvers


def _propagated(propagate: Callable, _: None, lower: Array, upper: Array) -> tuple:
    found = propagate(lower, upper)
    return found.lower, found.upper, (found.code, None)


def _searched(
    parts: Sequence[Part], plans: Sequence[Plan], queries: int, starts: int | None
) -> _Solver:
    """The first plans are those of the queries. The others' parts need only have some member."""
    # Each part reads its sentences from the whole. Its further ones are [0, 1], and stand at -1.
    counts = [len(part.numbered.network.sentences) for part in parts]
    pairs = zip(parts, counts, strict=True)
    read = np.concatenate([padded(np.array(part.sentences, int), n, -1) for part, n in pairs])
    batch = Batch(plans, np.cumsum(counts) - counts, starts)

    @differentiable
    def bounds(known: tuple, lower: Array, upper: Array) -> tuple[tuple, Callable[[], Slopes]]:
        valid, earlier = known
        outcome = batch.solve(lower, upper, earlier and partial(_continued, earlier))
        consistent = outcome.found[queries:].any(1).all()
        found = valid & consistent & outcome.found[:queries]
        low, high = jnp.where(found, outcome.values[:queries], jnp.nan).T
        code = status_code(valid, found, outcome.converged[:queries], Status.NO_FEASIBLE_POINT, jnp)
        state = tuple(result.ending for result in outcome.results)
        slopes = partial(outcome.slopes, found, len(lower))
        return (jnp.where(low > high, high, low), high, (code, state)), slopes

    def solver(earlier: Any, lower: Array, upper: Array) -> Any:
        valid = are_intervals(lower, upper).all()
        is_stated = valid & (read >= 0)
        low, high = jnp.where(is_stated, lower[read], 0), jnp.where(is_stated, upper[read], 1)
        return bounds((valid, earlier), low, high)

    return solver


def _continued(earlier: tuple[Ending, ...], stack: Stack, number: int) -> Ending:
    shapes = [(len(stack.problems), 2, size) for size in (stack.size.rows, stack.size.constraints)]
    if number >= len(earlier) or [each.shape for each in earlier[number][:2]] != shapes:
        raise CredaxError(_FOREIGN_START)
    return earlier[number]


def _many_valued(queries: Sequence[Query], settings: Settings) -> _Solvers:
    network, _, given = queries[0]
    assert isinstance(network, ManyValuedNetwork)
    forms, numbers = Forms(network, settings), list(range(len(queries)))

    def by_tables(group: list[int]) -> tuple[list[int], _Solver]:
        formulas = [queries[number].query for number in group]
        objective = forms.objective(formulas, given)
        return group, differentiable(partial(traced_bounds, objective, formulas, settings.starts))

    # All queries share one elimination, unless that is too large and theirs alone are not.
    with suppress(NotTables):
        with suppress(TooWide):
            return [by_tables(numbers)]
        return [by_tables([number]) for number in numbers]

    with in_bits():
        solvers = _boolean(list(map(forms.encoding.query, queries)), settings)
    boolean = forms.encoding.boolean
    fixed = np.array([boolean.lower, boolean.upper])[:, len(network.sentences) :]

    def by_bits(solver: _Solver, earlier: Any, lower: Array, upper: Array) -> Any:
        return solver(earlier, *jnp.hstack([jnp.stack([lower, upper]), fixed.astype(lower.dtype)]))

    return [(group, partial(by_bits, solver)) for group, solver in solvers]
