"""One Flax decoder for every family.

To read many tokens, each block is a jitted call of its own: the layers then share one compiled
program, so a new length compiles in the time of one layer. To write, `Decoder.step` is traced
whole, since a call for each layer would take the host longer than the device.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from credax.lm.local.model.attention import AttentionKernel, Cache, NextToken, Sight, Tree
from credax.lm.local.model.config import Config
from credax.lm.local.model.layers import (
    Experts,
    Fetch,
    Hidden,
    Linear,
    Mlp,
    Norm,
    project,
    soft_cap,
)
from credax.lm.local.model.rotation import Rotation, rotate
from credax.lm.local.model.vision import VisionEncoder

# By where a family has its norms: those of attention's input and output, then those of the MLP's.
_NORM_NAMES = {
    "input": ("input", None, "post_attention", None),
    "output": (None, "post_attention", None, "post_feedforward"),
    "both": ("input", "post_attention", "pre_feedforward", "post_feedforward"),
}


class Packed(NamedTuple):
    """Rows of tokens to read. A token below 0 is part of an image, and `pictured` embeds it."""

    tokens: Int[Array, "rows tokens"]
    tree: Tree
    pictured: Hidden | None = None


def _normed(norm: Norm | None, x: Array) -> Array:
    return x if norm is None else norm(x)


class Attention(nnx.Module):
    def __init__(self, config: Config, fetch: Fetch, name: str, sight: Sight):
        width, dim, qk_norm = config.width, config.head_dim, config.family.qk_norm
        queries, keys = config.heads * dim, config.kv_heads * dim
        bias = config.attention_bias or config.family.qkv_bias
        self.sight, self.scale = sight, config.query_scale
        self.kv_heads, self.head_dim = config.kv_heads, dim
        self.q = Linear(fetch, f"{name}.q_proj", (queries, width), 0, bias)
        self.k = Linear(fetch, f"{name}.k_proj", (keys, width), 0, bias)
        self.v = Linear(fetch, f"{name}.v_proj", (keys, width), 0, bias)
        self.out = Linear(fetch, f"{name}.o_proj", (width, queries), 1, config.attention_bias)
        q_size, k_size = (queries, keys) if qk_norm == "all heads" else (dim, dim)
        self.q_norm = Norm(config, fetch, f"{name}.q_norm", q_size) if qk_norm else None
        self.k_norm = Norm(config, fetch, f"{name}.k_norm", k_size) if qk_norm else None

    def __call__(
        self, x: Hidden, rotation: Rotation | None, layout: Tree | NextToken
    ) -> tuple[Hidden, Cache]:
        rows, tokens, _ = x.shape

        def heads(linear: Linear, norm: Norm | None) -> Float[Array, "rows tokens heads head_dim"]:
            y = linear(x)
            if norm is not None:
                y = norm(y.reshape(rows, tokens, -1, norm.weight.shape[0]))
            return y.reshape(rows, tokens, -1, self.head_dim)

        q, k, v = heads(self.q, self.q_norm), heads(self.k, self.k_norm), heads(self.v, None)
        if rotation is not None:
            q, k = rotate(q, rotation), rotate(k, rotation)
        q = self.scale * q.reshape(rows, tokens, self.kv_heads, -1, self.head_dim)
        q, k, v = (part.astype(self.q.weight.dtype) for part in (q, k, v))
        mixed, cache = layout.attend(q, k, v, self.sight)
        return self.out(mixed.reshape(rows, tokens, -1)), cache


class Block(nnx.Module):
    """Attention, then an MLP, each added to the float32 residual stream."""

    def __init__(self, config: Config, fetch: Fetch, layer: int, kernel: AttentionKernel):
        name = f"model.layers.{layer}"
        self.scale = config.residual_scale
        self.before_attention, self.after_attention, self.before_mlp, self.after_mlp = (
            Norm(config, fetch, f"{name}.{place}_layernorm", config.width) if place else None
            for place in _NORM_NAMES[config.family.norms]
        )
        sight = Sight(window=config.windows[layer], cap=config.attention_cap, kernel=kernel)
        self.attention = Attention(config, fetch, f"{name}.self_attn", sight)
        kind_of_mlp = Experts if config.routed[layer] else Mlp
        self.mlp = kind_of_mlp(config, fetch, f"{name}.mlp")

    @jax.jit
    def __call__(
        self, x: Hidden, rotation: Rotation | None, layout: Tree | NextToken
    ) -> tuple[Hidden, Cache]:
        attended, cache = self.attention(_normed(self.before_attention, x), rotation, layout)
        x = x + self.scale * _normed(self.after_attention, attended)
        return layout.tokenwise(self._add_mlp, x), cache

    def _add_mlp(self, x: Hidden) -> Hidden:
        return x + self.scale * _normed(self.after_mlp, self.mlp(_normed(self.before_mlp, x)))


class Head(nnx.Module):
    """From the residual stream to logits, or to a reward model's one score."""

    def __init__(self, config: Config, fetch: Fetch, embedding: Linear):
        self.norm = Norm(config, fetch, "model.norm", config.width)
        self.scale = 1.0 if config.reward else 1 / config.logit_divisor
        self.cap = None if config.reward else config.logit_cap
        if config.reward:
            self.output = Linear(fetch, "score", (1, config.width), None)
        elif config.tied:
            self.output = embedding
        else:
            self.output = Linear(fetch, "lm_head", (config.vocab, config.width), 0)

    @property
    def size(self) -> int:
        return self.output.weight.shape[0]

    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... size"]:
        return self.part(self.norm(x), 0, self.size)

    def part(
        self, normed: Float[Array, "... width"], start: Array | int, size: int
    ) -> Float[Array, "... size"]:
        """The `size` logits from `start` on, of a stream that has been through `norm`."""
        weight = self.output.weight[...]
        if size < self.size:
            weight = jax.lax.dynamic_slice_in_dim(weight, start, size)
        return soft_cap(self.scale * project(normed, weight), self.cap)


class Decoder(nnx.Module):
    """A causal language model, built from `config` with the tensors that `fetch` gives."""

    def __init__(self, config: Config, fetch: Fetch, kernel: AttentionKernel = None):
        self.config = config
        self.embedding = Linear(fetch, "model.embed_tokens", (config.vocab, config.width), 0)
        self.blocks = nnx.List([Block(config, fetch, i, kernel) for i in range(config.layers)])
        self.head = Head(config, fetch, self.embedding)
        self.vision = VisionEncoder(config.vision, fetch, config.width) if config.vision else None

    @property
    def dtype(self) -> jnp.dtype:
        return self.embedding.weight.dtype

    def long(self) -> "Decoder":
        """The same weights, for the sequences that are longer than `config.short_context`."""
        twin = nnx.clone(self)
        ropes = tuple(rope and (rope.beyond or rope) for rope in self.config.ropes)
        twin.config = self.config.model_copy(update={"ropes": ropes})
        return twin

    def __call__(self, packed: Packed) -> Iterator[tuple[Hidden, Cache]]:
        """After each block in turn: the residual stream, and the block's keys and values."""
        return self._read(packed.tokens, [packed.tree] * len(self.blocks), packed.pictured)

    def step(
        self, tokens: Int[Array, " rows"], positions: Int[Array, " rows"], caches: list[Cache]
    ) -> tuple[Float[Array, "rows vocab"], list[Cache]]:
        """Reads one more token a row. Gives the logits of the next, and the caches with it in."""
        layouts = [NextToken(positions[:, None], cache) for cache in caches]
        streams, written = zip(*self._read(tokens[:, None], layouts, None), strict=True)
        return self.head(streams[-1][:, 0]), list(written)

    def _read(
        self, tokens: Array, layouts: Sequence[Tree | NextToken], pictured: Hidden | None
    ) -> Iterator[tuple[Hidden, Cache]]:
        ropes, positions = self.config.ropes, layouts[0].positions
        rotations = {rope: rope and rope.at(positions) for rope in dict.fromkeys(ropes)}
        x = _look_up(self.embedding, tokens, pictured, self.config.embedding_scale)
        for block, rope, layout in zip(self.blocks, ropes, layouts, strict=True):
            x, cache = block(x, rotations[rope], layout)
            yield x, cache


@partial(jax.jit, static_argnames="scale")
def _look_up(embedding: Linear, tokens: Array, pictured: Hidden | None, scale: float) -> Hidden:
    x = scale * embedding.weight[...][tokens].astype(jnp.float32)
    return x if pictured is None else jnp.where(tokens[..., None] < 0, pictured, x)
