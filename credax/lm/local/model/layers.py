"""What the decoder and the vision encoder share: products that are summed in float32."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

Fetch = Callable[[str, tuple[int, ...], int | None], Array]
"""Gives the tensor of a checkpoint name, from its shape and the axis on which it may be sharded."""

Hidden = Float[Array, "rows tokens width"]

# Up to this many rows, reading a matrix takes a CPU longer than multiplying by it.
_FEW_ROWS = 64


def contract(subscripts: str, a: Array, b: Array) -> Array:
    """An einsum that is summed in float32."""
    # Left alone, accelerators multiply float32 with fewer bits than were asked for.
    precision = "highest" if a.dtype == jnp.float32 else None
    return jnp.einsum(subscripts, a, b, precision=precision, preferred_element_type=jnp.float32)


def project(
    x: Float[Array, "... inputs"], weight: Float[Array, "outputs inputs"]
) -> Float[Array, "... outputs"]:
    """A product in the weight's dtype, summed in float32."""
    rows = x.reshape(-1, x.shape[-1]).astype(weight.dtype)
    if len(rows) > _FEW_ROWS:
        y = contract("ri,oi->ro", rows, weight)
    else:
        # XLA's CPU kernel repacks its right operand, and without the barrier would swap them back.
        y = jax.lax.optimization_barrier(contract("oi,ri->or", weight, rows)).T
    return y.reshape(*x.shape[:-1], -1)


def soft_cap(logits: Array, cap: float | None) -> Array:
    return logits if cap is None else cap * jnp.tanh(logits / cap)


class Linear(nnx.Module):
    """A projection with its matrix as checkpoints store it: outputs by inputs."""

    def __init__(
        self, fetch: Fetch, name: str, shape: tuple[int, int], split: int | None, bias: bool = False
    ):
        self.weight = nnx.Param(fetch(f"{name}.weight", shape, split))
        self.bias = nnx.Param(fetch(f"{name}.bias", shape[:1], None)) if bias else None

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        y = project(x, self.weight[...])
        return y if self.bias is None else y + self.bias[...]
