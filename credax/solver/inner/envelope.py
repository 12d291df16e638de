"""Derivatives of optima, by the envelope theorem.

At an optimum a bound moves with each interval's end as if the witness stood still, so the slopes
that the search ended with are its derivatives. They form a sparse linear map, which is a JAX
primitive here: it transposes, so forward and reverse mode both work, and outside a trace it runs
in NumPy, so a batch of a new shape compiles nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Float, Int

from credax.solver.device.hardware import tracing


class Slopes(NamedTuple):
    """Entries of a Jacobian. `bounds` indexes the lower bounds followed by the upper bounds, and
    `ends` the intervals' lower ends followed by their upper ends. Repeated entries add up.
    """

    bounds: Int[Any, " entries"]
    ends: Int[Any, " entries"]
    slopes: Float[Any, " entries"]


def differentiable(
    solve: Callable[[Any, Any, Any], tuple[tuple[Any, Any, Any], Callable[[], Slopes]]],
) -> Callable[[Any, Any, Any], tuple[Any, Any, Any]]:
    """Give first derivatives to `solve(problem, lower, upper)`, in the two vectors of ends.

    `solve` returns `(lower bounds, upper bounds, anything else)`, and a function for their slopes.
    Only the bounds get derivatives, and second derivatives are zero.
    """

    @jax.custom_jvp
    def bounds(problem: Any, lower: Any, upper: Any) -> tuple[Any, Any, Any]:
        return solve(problem, lower, upper)[0]

    def with_tangents(primals: tuple, tangents: tuple) -> tuple[tuple, tuple]:
        still = jax.lax.stop_gradient(primals) if tracing(primals) else primals
        (low, high, rest), slopes = solve(*still)
        moves = [
            _dense(tangent, like) for tangent, like in zip(tangents[1:], primals[1:], strict=True)
        ]
        changes = _sparse.bind(*moves, *slopes(), size=len(low), dtype=low.dtype)
        nothing = jax.tree.map(lambda leaf: SymbolicZero(jax.typeof(leaf).to_tangent_aval()), rest)
        return (low, high, rest), (*changes, nothing)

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
    sums: Any
    if xp is np:
        sums = np.bincount(targets, terms, 2 * size).astype(dtype)
    else:
        sums = jnp.zeros(2 * size, dtype).at[targets].add(terms.astype(dtype))
    return [sums[:size], sums[size:]]


def _transposed(cotangents: list, *arguments: Any, size: int, dtype: Any) -> list[Any]:
    *moves, targets, sources, slopes = arguments
    like = next(move.aval for move in moves if ad.is_undefined_primal(move))
    weights = [_dense(each, jax.ShapeDtypeStruct((size,), dtype)) for each in cotangents]
    pulled = _sparse.bind(*weights, sources, targets, slopes, size=like.shape[0], dtype=like.dtype)
    wanted = zip(pulled, map(ad.is_undefined_primal, moves), strict=True)
    return [*(part if linear else None for part, linear in wanted), None, None, None]


def _pushed(primals: tuple, tangents: tuple, **settings: Any) -> tuple[list, list]:
    moves = [_dense(tangent, like) for tangent, like in zip(tangents[:2], primals, strict=False)]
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
