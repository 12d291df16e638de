"""Derivatives of optima, by the envelope theorem.

At an optimum a bound moves with each interval's end as if the witness stood still, so the slopes
that the search ended with are its derivatives. They form a sparse linear map, which is a JAX
primitive here: it transposes, so forward and reverse mode both work, and outside a trace it runs
in NumPy, so a batch of a new shape compiles nothing.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Float, Int

from credax.solver.device.launch import tracing
from credax.solver.device.padding import sums
from credax.solver.result import Bounds


class Slopes(NamedTuple):
    """Entries of a Jacobian, each for the lower and the upper bound of a query. They add up.

    `ends` indexes the intervals' lower ends followed by their upper ends.
    """

    query: Int[Any, " entries"]
    ends: Int[Any, "entries 2"]
    slopes: Float[Any, "entries 2"]

    @staticmethod
    def of_shares(query: Any, sources: Any, slopes: Any, sentences: int) -> "Slopes":
        """From the slopes of both optimal shares by the `sources` that hold them back.

        A positive slope belongs to a source's upper end, and a negative one to its lower end.
        """
        xp, sources = slopes.__array_namespace__(), sources[:, None]
        slopes = xp.where((sources >= 0) & xp.isfinite(slopes), slopes, 0)
        slopes = xp.where(sources % 2 == 1, -slopes, slopes)
        ends = np.maximum(sources // 2, 0) + sentences * (slopes > 0)
        # A lower bound is one less the largest share of the query's negation.
        return Slopes(query, ends, slopes * np.array([-1, 1], slopes.dtype))

    def dense(self, sense: int, sentences: int) -> Float[np.ndarray, "end=2 sentences"]:
        """The derivatives of the only query's lower (0) or upper (1) bound."""
        return np.bincount(self.ends[:, sense], self.slopes[:, sense], 2 * sentences).reshape(2, -1)


def differentiable(
    solve: Callable[[Any, Any, Any], tuple[Bounds, Callable[[], Slopes]]],
) -> Callable[[Any, Any, Any], Bounds]:
    """Give first derivatives to `solve(problem, lower, upper)`, in the two vectors of ends.

    `solve` returns a vector of bounds, and a function for their slopes. Second derivatives are 0.
    """

    @jax.custom_jvp
    def bounds(problem: Any, lower: Any, upper: Any) -> Bounds:
        return solve(problem, lower, upper)[0]

    def with_tangents(primals: tuple, tangents: tuple) -> tuple[Bounds, Bounds]:
        found, slopes = solve(*(jax.lax.stop_gradient(primals) if tracing(primals) else primals))
        (query, ends, by_end), size = slopes(), len(found.lower)
        entries = query[:, None] + np.array([0, size]), ends, by_end
        moves = map(_dense, tangents[1:], primals[1:])
        lower, upper = _sparse.bind(*moves, *entries, size=size, dtype=found.lower.dtype)
        still = jax.tree.map(lambda leaf: SymbolicZero(jax.typeof(leaf).to_tangent_aval()), found)
        return found, replace(still, lower=lower, upper=upper)

    # With symbolic zeros JAX builds no array of zeros, which it would compile for each batch size.
    bounds.defjvp(with_tangents, symbolic_zeros=True)
    return bounds


def _dense(tangent: Any, like: Any) -> Any:
    missing = isinstance(tangent, SymbolicZero | ad.Zero)
    return np.zeros(like.shape, like.dtype) if missing else tangent


def _apply(xp: Any, *arguments: Any, size: int, dtype: Any) -> list[Any]:
    """Two vectors in and two of `size` out, each pair counted as one vector."""
    first, second, targets, sources, slopes = map(xp.asarray, arguments)
    # A bound that was not found has no slope, and must not pass on the NaN that it is given.
    terms = xp.where(slopes == 0, 0, slopes * xp.concatenate([first, second])[sources])
    both = sums(terms.reshape(-1, 1), targets.ravel(), 2 * size)
    return list(both.astype(dtype).reshape(2, size))


def _transposed(cotangents: list, *arguments: Any, size: int, dtype: Any) -> list[Any]:
    *moves, targets, sources, slopes = arguments
    like = next(move.aval for move in moves if ad.is_undefined_primal(move))
    weights = [_dense(each, jax.ShapeDtypeStruct((size,), dtype)) for each in cotangents]
    pulled = _sparse.bind(*weights, sources, targets, slopes, size=like.shape[0], dtype=like.dtype)
    wanted = zip(pulled, map(ad.is_undefined_primal, moves), strict=True)
    return [*(part if linear else None for part, linear in wanted), None, None, None]


def _pushed(primals: tuple, tangents: tuple, **settings: Any) -> tuple[list, list]:
    moves = map(_dense, tangents[:2], primals)
    return _sparse.bind(*primals, **settings), _sparse.bind(*moves, *primals[2:], **settings)


def _batched(arguments: tuple, axes: tuple, **settings: Any) -> tuple[list, tuple[int, int]]:
    return jax.vmap(partial(_apply, jnp, **settings), tuple(axes))(*arguments), (0, 0)


_sparse = Primitive("credax_envelope")
_sparse.multiple_results = True
_sparse.def_impl(partial(_apply, np))
_sparse.def_abstract_eval(lambda *_, size, dtype: [jax.core.ShapedArray((size,), dtype)] * 2)
mlir.register_lowering(_sparse, mlir.lower_fun(partial(_apply, jnp)))
ad.primitive_jvps[_sparse] = _pushed
ad.primitive_transposes[_sparse] = _transposed
batching.primitive_batchers[_sparse] = _batched
