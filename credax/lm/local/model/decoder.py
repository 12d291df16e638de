"""One Flax decoder for every family.

To read many tokens, each block is a jitted call of its own: the layers then share one compiled
program, so a new length compiles in the time of one layer. To write, `Decoder.step` is traced
whole, since a call for each layer would take the host longer than the device.
"""

from collections.abc import Iterator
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
from credax.lm.local.model.rotation import Rope, Rotation, rotate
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
        width, dim, qk_norm = config.width, config.head_dim, config.traits.qk_norm
        queries, keys = config.heads * dim, config.kv_heads * dim
        bias = config.attention_bias or config.traits.qkv_bias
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
        name, own = f"model.layers.{layer}", config.blocks[layer]
        self.scale = config.residual_scale
        self.before_attention, self.after_attention, self.before_mlp, self.after_mlp = (
            Norm(config, fetch, f"{name}.{place}_layernorm", config.width) if place else None
            for place in _NORM_NAMES[config.traits.norms]
        )
        sight = Sight(window=own.window, cap=config.attention_cap, kernel=kernel)
        self.attention = Attention(config, fetch, f"{name}.self_attn", sight)
        self.mlp = (
            Experts(config, own.experts, fetch, f"{name}.mlp")
            if own.experts
            else Mlp(config, fetch, f"{name}.mlp")
        )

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
        self.scale = 1.0 if config.reward else config.logit_scale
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
        twin.config = self.config.long
        return twin

    def __call__(self, packed: Packed) -> Hidden:
        """The residual stream after the last block."""
        x, rotations = self._embed(packed.tokens, packed.tree.positions, packed.pictured)
        for block, rotation in zip(self.blocks, rotations, strict=True):
            x = _read(block, x, rotation, packed.tree)
        return x

    def prefill(self, packed: Packed) -> Iterator[Cache]:
        """The keys and values of the tokens, layer by layer."""
        x, rotations = self._embed(packed.tokens, packed.tree.positions, packed.pictured)
        for block, rotation in zip(self.blocks, rotations, strict=True):
            x, cache = _read_and_keep(block, x, rotation, packed.tree)
            yield cache

    def step(
        self, tokens: Int[Array, " rows"], positions: Int[Array, " rows"], caches: list[Cache]
    ) -> tuple[Float[Array, "rows vocab"], list[Cache]]:
        """Reads one more token a row. Gives the logits of the next, and the caches with it in."""
        x, rotations = self._embed(tokens[:, None], positions[:, None], None)
        written = []
        for block, rotation, cache in zip(self.blocks, rotations, caches, strict=True):
            x, cache = _read_and_keep(block, x, rotation, NextToken(positions, cache))
            written.append(cache)
        return self.head(x[:, 0]), written

    def _embed(
        self, tokens: Array, positions: Array, pictured: Hidden | None
    ) -> tuple[Hidden, list[Rotation | None]]:
        """The stream before the first block, and each block's rotation."""
        ropes = [block.rope for block in self.config.blocks]
        rotations = {rope: _rotation(rope, positions) for rope in dict.fromkeys(ropes) if rope}
        x = _look_up(self.embedding, tokens, pictured, self.config.embedding_scale)
        return x, [rotations[rope] if rope else None for rope in ropes]


_rotation = jax.jit(Rope.at, static_argnums=0)


@partial(jax.jit, static_argnames="scale")
def _look_up(embedding: Linear, tokens: Array, pictured: Hidden | None, scale: float) -> Hidden:
    x = scale * embedding.weight[...][tokens].astype(jnp.float32)
    return x if pictured is None else jnp.where(tokens[..., None] < 0, pictured, x)


@partial(jax.jit, donate_argnames="x")
def _read(block: Block, x: Hidden, rotation: Rotation | None, tree: Tree) -> Hidden:
    return block(x, rotation, tree)[0]


@jax.jit
def _read_and_keep(
    block: Block, x: Hidden, rotation: Rotation | None, layout: Tree | NextToken
) -> tuple[Hidden, Cache]:
    return block(x, rotation, layout)
