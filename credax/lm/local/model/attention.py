"""Grouped-query attention over a packed prefix tree, and over a cache of keys and values."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from credax.lm.local.model.layers import contract, soft_cap

# Finite, so that a block in which a query sees nothing gives no NaN; a later block erases it.
_UNSEEN = -1e30
# Blocks that go through an MLP together. More are quicker, and fewer take less memory.
_BLOCKS_AT_ONCE = 16
# A fused kernel takes a mask of tokens by tokens, so longer rows go block by block.
_LONGEST_FUSED_ROW = 8192

Queries = Float[Array, "rows tokens kv_heads group head_dim"]
Keys = Float[Array, "rows tokens kv_heads head_dim"]
AttentionKernel = Literal["cudnn", "xla"] | None
"""An implementation of `jax.nn.dot_product_attention`, or None for credax's own."""


@dataclass(frozen=True)
class Sight:
    """How a layer attends: how many positions it sees, the cap on its logits, and its kernel."""

    window: int | None = None
    cap: float | None = None
    kernel: AttentionKernel = None


class Cache(NamedTuple):
    """One layer's keys and values, each at the slot of its position."""

    keys: Float[Array, "rows kv_heads slots head_dim"]
    values: Float[Array, "rows kv_heads slots head_dim"]


class Tree(NamedTuple):
    """Sequences that share their prefixes, in depth-first order.

    Token i sees token j when `j <= i < ends[j]`. Block b of the tokens sees only the blocks
    `visits[b, :counts[b]]`, so a long row of short sequences costs no more than they do.
    """

    positions: Int[Array, "rows tokens"]
    ends: Int[Array, "rows tokens"]
    visits: Int[Array, "blocks blocks"]
    counts: Int[Array, " blocks"]

    def attend(self, q: Queries, k: Keys, v: Keys, sight: Sight) -> tuple[Queries, Cache]:
        fuse = sight.kernel and sight.cap is None and q.shape[1] <= _LONGEST_FUSED_ROW
        mixed = self._fused(q, k, v, sight) if fuse else self._blockwise(q, k, v, sight)
        return mixed, Cache(k.swapaxes(1, 2), v.swapaxes(1, 2))

    def _fused(self, q: Queries, k: Keys, v: Keys, sight: Sight) -> Queries:
        rows, tokens, _, _, head_dim = q.shape
        seen = jnp.arange(tokens)[:, None] < self.ends[:, None]
        if sight.window is not None:
            seen &= self.positions[:, :, None] - self.positions[:, None] < sight.window
        mixed = jax.nn.dot_product_attention(
            q.reshape(rows, tokens, -1, head_dim),
            k,
            v,
            mask=seen[:, None],
            scale=1.0,
            is_causal=True,
            implementation=sight.kernel,
        )
        return mixed.reshape(q.shape)

    def _blockwise(self, q: Queries, k: Keys, v: Keys, sight: Sight) -> Queries:
        """A running softmax: the `mass` and the `mixed` values are relative to the `peak` logit."""
        rows, tokens, kv_heads, group, head_dim = q.shape
        blocks = len(self.counts)
        size = tokens // blocks

        def by_block(x: Array) -> Array:
            return x.reshape(rows, blocks, size, *x.shape[2:]).swapaxes(0, 1)

        queries = jnp.einsum("brtkgd->brkgtd", by_block(q))
        keys, values = (by_block(x).swapaxes(2, 3) for x in (k, v))
        positions, ends = by_block(self.positions), by_block(self.ends)
        index = jnp.arange(tokens).reshape(blocks, size)

        def attend_block(b: Array) -> Array:
            block = queries[b].reshape(rows, kv_heads, group * size, head_dim)
            own = jnp.tile(index[b], group)[:, None]
            own_positions = jnp.tile(positions[b], group)[:, :, None]

            def visit(step: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
                peak, mass, mixed = state
                c = self.visits[b, step]
                seen = (index[c] <= own) & (own < ends[c][:, None])
                if sight.window is not None:
                    seen &= own_positions - positions[c][:, None] < sight.window
                logits = soft_cap(contract("rktd,rksd->rkts", block, keys[c]), sight.cap)
                logits = jnp.where(seen[:, None], logits, _UNSEEN)
                higher = jnp.maximum(peak, logits.max(-1, keepdims=True))
                weights, decay = jnp.exp(logits - higher), jnp.exp(peak - higher)
                mass = decay * mass + weights.sum(-1, keepdims=True)
                added = contract("rkts,rksd->rktd", weights.astype(v.dtype), values[c])
                return higher, mass, decay * mixed + added

            zero = jnp.zeros((*block.shape[:-1], 1), jnp.float32)
            start = zero + _UNSEEN, zero, jnp.zeros(block.shape, jnp.float32)
            _, mass, mixed = lax.fori_loop(0, self.counts[b], visit, start)
            return (mixed / mass).astype(q.dtype).reshape(queries.shape[1:])

        mixed = jnp.einsum("brkgtd->rbtkgd", lax.map(attend_block, jnp.arange(blocks)))
        return mixed.reshape(q.shape)

    def tokenwise(self, function: Callable[[Array], Array], x: Array) -> Array:
        """`function` on a few blocks at a time, which bounds the size of its temporaries."""
        pieces, rest = divmod(len(self.counts), _BLOCKS_AT_ONCE)
        if rest or pieces == 1:
            return function(x)
        stacked = x.reshape(len(x), pieces, -1, x.shape[-1]).swapaxes(0, 1)
        return lax.map(function, stacked).swapaxes(0, 1).reshape(x.shape)


class NextToken(NamedTuple):
    """One new token a row, which sees the cache up to its own position."""

    positions: Int[Array, "rows 1"]
    cache: Cache

    def attend(self, q: Queries, k: Keys, v: Keys, sight: Sight) -> tuple[Queries, Cache]:
        @jax.vmap
        def write(old: Array, new: Array, position: Array) -> Array:
            return lax.dynamic_update_slice_in_dim(old, new.swapaxes(0, 1), position[0], axis=1)

        keys = write(self.cache.keys, k, self.positions)
        values = write(self.cache.values, v, self.positions)
        distance = self.positions - jnp.arange(keys.shape[2])
        seen = distance >= 0
        if sight.window is not None:
            seen &= distance < sight.window
        # The keys go on the left for the reason given in `layers.project`.
        logits = lax.optimization_barrier(contract("rksd,rkgd->rksg", keys, q[:, 0]))
        logits = jnp.where(seen[:, None, None], soft_cap(logits.swapaxes(2, 3), sight.cap), _UNSEEN)
        mixed = contract("rkgs,rksd->rkgd", jax.nn.softmax(logits).astype(v.dtype), values)
        return mixed[:, None].astype(q.dtype), Cache(keys, values)

    def tokenwise(self, function: Callable[[Array], Array], x: Array) -> Array:
        return function(x)
