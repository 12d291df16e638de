"""`compile`: queries as a JAX function of the sentences' intervals."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from credax.errors import CredaxError
from credax.lcn import Formula, ManyValuedNetwork, Network
from credax.solver.compiler.from_network import Algorithm, QueryPlan
from credax.solver.compiler.structure.parts import Part, side_part, split
from credax.solver.compiler.structure.rows import Numbered
from credax.solver.compiler.treewidth import TooWide
from credax.solver.inner.traced_driver import TracedSolver
from credax.solver.queries import Method, Query, Settings, read_query, refuse_unless_propagated
from credax.solver.result import Bounds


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
        self._propagated: dict[int, Callable[[Array, Array], Bounds]] = {}
        self._exact: Callable[[Array, Array, Bounds | None], Bounds] | None
        if isinstance(queries[0].network, ManyValuedNetwork):
            from credax.solver.many_valued.traced import traced_solver

            self._exact = traced_solver(queries, settings)
            return
        whole = Numbered(queries[0].network)
        own: list[tuple[Part, QueryPlan]] = []
        sides: dict[int, tuple[Part, QueryPlan]] = {}
        for number, asked in enumerate(queries):
            if planned := _plan(whole, asked, settings, sides):
                own.append(planned)
            else:
                from credax.solver.propagation import compile_propagation

                self._propagated[number] = compile_propagation(*asked)
        self._exact = TracedSolver(own, list(sides.values()), settings.starts) if own else None
        exact = [number for number in range(len(queries)) if number not in self._propagated]
        self._order = np.argsort([*exact, *self._propagated])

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
        results = [self._exact(low, high, start)] if self._exact else []
        results += [propagate(low, high) for propagate in self._propagated.values()]
        fields = zip(*((each.lower, each.upper, each.code) for each in results), strict=True)
        return Bounds(*map(self._arranged, fields), state=results[0].state)

    def _arranged(self, parts: tuple[Array, ...]) -> Array:
        if not self._several:
            return jnp.reshape(parts[0], ())
        return jnp.hstack(parts)[self._order] if self._propagated else parts[0]


def _plan(
    whole: Numbered, asked: Query, settings: Settings, sides: dict[int, tuple[Part, QueryPlan]]
) -> tuple[Part, QueryPlan] | None:
    """A query's part and plan, or None if it is to be propagated. Other parts join `sides`."""
    if settings.method == "propagate":
        return None
    part, apart = split(whole, asked.query, asked.given, intervals_fixed=False)
    try:
        plan = QueryPlan(part, settings.algorithm)
        for atoms in (atoms for atoms in apart if min(atoms) not in sides):
            side = side_part(whole, atoms)
            sides[min(atoms)] = side, QueryPlan(side, "auto")
    except TooWide as refusal:
        refuse_unless_propagated(asked, settings.method, refusal)
        return None
    return part, plan
