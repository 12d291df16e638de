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
from credax.lm.local.model.config import ACTIVATIONS, Config, Rotation
from credax.lm.local.model.layers import Fetch, Hidden, Linear, contract, project, soft_cap
from credax.lm.local.model.vision import VisionEncoder

# Larger groups of tokens copy an expert's matrices less often, and smaller ones pad less.
_LARGEST_GROUP = 256
# More groups at once fill an accelerator, but each holds a copy of its expert.
_GROUPS_AT_ONCE = 16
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


class Norm(nnx.Module):
    """Root-mean-square normalisation, with a gain of the stored weight plus `offset`."""

    def __init__(self, config: Config, fetch: Fetch, name: str, size: int):
        self.weight = nnx.Param(fetch(f"{name}.weight", (size,), None))
        self.eps, self.offset = config.norm_eps, config.family.norm_offset

    def __call__(self, x: Float[Array, "... size"]) -> Float[Array, "... size"]:
        gain = self.weight[...].astype(jnp.float32) + self.offset
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + self.eps) * gain


class Mlp(nnx.Module):
    def __init__(self, config: Config, fetch: Fetch, name: str):
        inner, width, bias = config.mlp_width, config.width, config.mlp_bias
        self.activation = config.activation
        self.gate = Linear(fetch, f"{name}.gate_proj", (inner, width), 0, bias)
        self.up = Linear(fetch, f"{name}.up_proj", (inner, width), 0, bias)
        self.down = Linear(fetch, f"{name}.down_proj", (width, inner), 1, bias)

    def __call__(self, x: Hidden) -> Hidden:
        return self.down(ACTIVATIONS[self.activation](self.gate(x)) * self.up(x))


class Experts(nnx.Module):
    """Gated MLPs, of which a router picks a few for each token. No token is ever dropped."""

    def __init__(self, config: Config, fetch: Fetch, name: str):
        def stacked(matrix: str, shape: tuple[int, int], split: int) -> nnx.Param:
            names = [f"{name}.experts.{e}.{matrix}.weight" for e in range(config.experts)]
            return nnx.Param(jnp.stack([fetch(each, shape, split) for each in names]))

        self.count, self.chosen = config.experts, config.chosen_experts
        self.shares_sum_to_one, self.activation = config.shares_sum_to_one, config.activation
        self.router = Linear(fetch, f"{name}.gate", (config.experts, config.width), None)
        self.gate = stacked("gate_proj", (config.expert_width, config.width), 0)
        self.up = stacked("up_proj", (config.expert_width, config.width), 0)
        self.down = stacked("down_proj", (config.width, config.expert_width), 1)

    def __call__(self, x: Hidden) -> Hidden:
        rows, tokens, _ = x.shape
        shares, chosen = jax.lax.top_k(jax.nn.softmax(self.router(x)), self.chosen)
        if self.shares_sum_to_one:
            shares /= shares.sum(-1, keepdims=True)
        x = x.astype(self.gate.dtype)
        # A full batch of decoding lanes needs nearly every matrix, and reading them is the cost.
        if tokens == 1 and 2 * rows * self.chosen >= self.count:
            matrices = self.gate[...], self.up[...], self.down[...]
            of_all = jax.vmap(partial(self._expert, x[:, 0]), out_axes=1)(*matrices)
            outputs = jnp.take_along_axis(of_all[:, None], chosen[..., None], axis=2)
        else:
            outputs = jax.vmap(self._through_chosen)(x, chosen)
        return (shares[..., None] * outputs).sum(-2)

    def _expert(self, x: Array, gate: Array, up: Array, down: Array) -> Array:
        """Tokens through the MLP that has these matrices."""
        gates = ACTIVATIONS[self.activation](contract("tw,iw->ti", x, gate))
        inner = (gates * contract("tw,iw->ti", x, up)).astype(x.dtype)
        return contract("ti,wi->tw", inner, down)

    def _through_chosen(
        self, x: Float[Array, "tokens width"], chosen: Int[Array, "tokens chosen"]
    ) -> Float[Array, "tokens chosen width"]:
        """Sorts the visits of tokens to experts into groups of one size, each for one expert."""
        count, visits = self.count, chosen.size
        size = min(max(visits // count, 1), _LARGEST_GROUP)
        groups = min(visits // size + count, visits)

        expert_of_visit = chosen.ravel()
        seen_so_far = jax.nn.one_hot(expert_of_visit, count, dtype=jnp.int32).cumsum(0)
        groups_of_expert = -(-seen_so_far[-1] // size)
        ends = groups_of_expert.cumsum()
        first_seat = (ends - groups_of_expert)[expert_of_visit] * size
        seats = first_seat + seen_so_far[jnp.arange(visits), expert_of_visit] - 1
        token_of_visit = jnp.arange(visits, dtype=jnp.int32) // chosen.shape[1]
        token_in_seat = jnp.zeros(groups * size, jnp.int32).at[seats].set(token_of_visit)
        expert_of_group = (jnp.arange(groups)[:, None] >= ends[:-1]).sum(-1)

        def through_expert(group: tuple[Array, Array]) -> Float[Array, "size width"]:
            expert, tokens = group
            matrices = (stacked[...][expert] for stacked in (self.gate, self.up, self.down))
            return self._expert(x[tokens], *matrices)

        work = expert_of_group, token_in_seat.reshape(groups, size)
        outputs = jax.lax.map(through_expert, work, batch_size=min(groups, _GROUPS_AT_ONCE))
        return outputs.reshape(groups * size, -1)[seats].reshape(*chosen.shape, -1)


def _normed(norm: Norm | None, x: Array) -> Array:
    return x if norm is None else norm(x)


def _rotate(x: Float[Array, "rows tokens heads head_dim"], rotation: Rotation) -> Array:
    cos, sin = rotation[:, :, :, None]
    pairs = cos.shape[-1]
    first, second, still = jnp.split(x, [pairs, 2 * pairs], axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin, still], axis=-1)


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
            q, k = _rotate(q, rotation), _rotate(k, rotation)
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
