"""Draws the next token: temperature, then top-k, then top-p."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, UInt32

from credax.lm.records import Sampling

NOT_FINITE = -1
"""Drawn in place of a token where the logits hold NaN or infinity."""

# Tokens in a group. Near the square root of a vocabulary's size, a draw takes the least noise.
_GROUP = 256
# A float32 of at most 1 has only this many low bits set.
_WEIGHT_BITS = 30


def seed_key(seed: int) -> UInt32[np.ndarray, "2"]:
    """All 64 bits of a seed, where `jax.random.key` would keep 32."""
    return np.array(divmod(seed % 2**64, 2**32), np.uint32)


@partial(jax.jit, static_argnames="sampling")
def draw(
    logits: Float[Array, "rows vocab"],
    keys: UInt32[Array, "rows 2"],
    steps: Int[Array, " rows"] | int,
    sampling: Sampling,
) -> Int[Array, " rows"]:
    """A row's token depends only on its own logits, its key and its step."""
    if sampling.temperature == 0:
        tokens = logits.argmax(-1)
    else:
        weights = jnp.exp((logits - logits.max(-1, keepdims=True)) / sampling.temperature)
        if sampling.top_k:
            weights = _largest(weights, jnp.ones_like(weights), sampling.top_k)
        if sampling.top_p < 1:
            weights = _largest(weights, weights, sampling.top_p * weights.sum(-1, keepdims=True))
        tokens = jax.vmap(_pick)(weights, keys, jnp.broadcast_to(steps, len(keys)))
    return jnp.where(jnp.isfinite(logits.sum(-1)), tokens, NOT_FINITE)


def _pick(weights: Float[Array, " vocab"], data: UInt32[Array, "2"], step: Array) -> Array:
    """A group of tokens, then a token in it: a hundredth of the noise that one draw would take.

    Gumbel draws, unlike an inverse CDF, hardly ever turn on the logits' rounding.
    """
    groups = jnp.pad(weights, (0, -len(weights) % _GROUP)).reshape(-1, _GROUP)
    key = jax.random.fold_in(jax.random.wrap_key_data(data, impl="threefry2x32"), step)
    noise = jax.random.gumbel(key, (len(groups) + _GROUP,), jnp.float32)
    group = (jnp.log(groups.sum(-1)) + noise[_GROUP:]).argmax()
    return group * _GROUP + (jnp.log(groups[group]) + noise[:_GROUP]).argmax()


def _largest(
    weights: Float[Array, "rows vocab"], worth: Float[Array, "rows vocab"], needed: Array | int
) -> Float[Array, "rows vocab"]:
    """Keeps the fewest of the largest weights (at most 1) that are together worth `needed`.

    Positive floats order as their bits do, so the cut is found bit by bit, without a sort.
    """
    bits = lax.bitcast_convert_type(weights, jnp.int32)

    def try_bit(i: Array, cut: Array) -> Array:
        higher = cut | (jnp.int32(1 << (_WEIGHT_BITS - 1)) >> jnp.int32(i))
        enough = jnp.where(bits >= higher, worth, 0).sum(-1, keepdims=True) >= needed
        return jnp.where(enough, higher, cut)

    cut = lax.fori_loop(0, _WEIGHT_BITS, try_bit, jnp.zeros_like(bits[:, :1]))
    return jnp.where(bits >= cut, weights, 0)
