"""One Flax decoder for the Llama, SmolLM2, Qwen and Mistral families.

Each block is a jitted call of its own. All the layers then share one compiled program, so a new
shape compiles in the time of one layer, and no weights are copied out of a stack as in a scan.
"""

from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from credax.lm.local.model.attention import Cache, Step, Tree
from credax.lm.local.model.config import Config

Fetch = Callable[[str, tuple[int, ...], int | None], Array]
"""Gives the tensor of a checkpoint name, from its shape and the axis on which it may be sharded."""

_FEW_ROWS = 64

Hidden = Float[Array, "rows tokens width"]
Rotation = Float[Array, "2 rows tokens half"]


def project(
    x: Float[Array, "... inputs"], weight: Float[Array, "outputs inputs"]
) -> Float[Array, "... outputs"]:
    """A product in the weight's dtype, summed in float32."""
    multiply = partial(
        jax.lax.dot_general,
        dimension_numbers=(((1,), (1,)), ((), ())),
        # Left alone, accelerators multiply float32 with fewer bits than were asked for.
        precision="highest" if weight.dtype == jnp.float32 else None,
        preferred_element_type=jnp.float32,
    )
    rows = x.reshape(-1, x.shape[-1]).astype(weight.dtype)
    if len(rows) > _FEW_ROWS:
        y = multiply(rows, weight)
    else:
        # XLA's CPU kernel repacks its right operand, and without the barrier would swap them back.
        y = jax.lax.optimization_barrier(multiply(weight, rows)).T
    return y.reshape(*x.shape[:-1], -1)


class Linear(nnx.Module):
    """A projection with its matrix as checkpoints store it: outputs by inputs."""

    def __init__(
        self, fetch: Fetch, name: str, shape: tuple[int, int], split: int, bias: bool = False
    ):
        self.weight = nnx.Param(fetch(f"{name}.weight", shape, split))
        self.bias = nnx.Param(fetch(f"{name}.bias", shape[:1], None)) if bias else None

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        y = project(x, self.weight[...])
        return y if self.bias is None else y + self.bias[...]


class Norm(nnx.Module):
    """Root-mean-square normalisation."""

    def __init__(self, fetch: Fetch, name: str, size: int, eps: float):
        self.weight = nnx.Param(fetch(f"{name}.weight", (size,), None))
        self.eps = eps

    def __call__(self, x: Float[Array, "... size"]) -> Float[Array, "... size"]:
        return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + self.eps) * self.weight[...]


class Block(nnx.Module):
    """Attention, then a gated MLP, each added to the float32 residual stream."""

    def __init__(self, config: Config, fetch: Fetch, layer: int):
        name, attention = f"model.layers.{layer}", f"model.layers.{layer}.self_attn"
        width, dim, eps = config.width, config.head_dim, config.norm_eps
        queries, keys, inner = config.heads * dim, config.kv_heads * dim, config.mlp_width
        self.window, self.kv_heads, self.head_dim = config.windows[layer], config.kv_heads, dim
        self.attention_norm = Norm(fetch, f"{name}.input_layernorm", width, eps)
        self.q = Linear(fetch, f"{attention}.q_proj", (queries, width), 0, config.qkv_bias)
        self.k = Linear(fetch, f"{attention}.k_proj", (keys, width), 0, config.qkv_bias)
        self.v = Linear(fetch, f"{attention}.v_proj", (keys, width), 0, config.qkv_bias)
        self.out = Linear(fetch, f"{attention}.o_proj", (width, queries), 1, config.out_bias)
        self.q_norm = Norm(fetch, f"{attention}.q_norm", dim, eps) if config.qk_norm else None
        self.k_norm = Norm(fetch, f"{attention}.k_norm", dim, eps) if config.qk_norm else None
        self.mlp_norm = Norm(fetch, f"{name}.post_attention_layernorm", width, eps)
        self.gate = Linear(fetch, f"{name}.mlp.gate_proj", (inner, width), 0, config.mlp_bias)
        self.up = Linear(fetch, f"{name}.mlp.up_proj", (inner, width), 0, config.mlp_bias)
        self.down = Linear(fetch, f"{name}.mlp.down_proj", (width, inner), 1, config.mlp_bias)

    def __call__(self, x: Hidden, rotation: Rotation, layout: Tree | Step) -> tuple[Hidden, Cache]:
        rows, tokens, _ = x.shape
        normed = self.attention_norm(x)
        q, k, v = (
            linear(normed).reshape(rows, tokens, -1, self.head_dim)
            for linear in (self.q, self.k, self.v)
        )
        if self.q_norm is not None and self.k_norm is not None:
            q, k = self.q_norm(q), self.k_norm(k)
        q, k = _rotate(q, rotation) * self.head_dim**-0.5, _rotate(k, rotation)
        q = q.reshape(rows, tokens, self.kv_heads, -1, self.head_dim)
        q, k, v = (part.astype(self.q.weight.dtype) for part in (q, k, v))
        mixed, cache = layout.attend(q, k, v, self.window)
        x = x + self.out(mixed.reshape(rows, tokens, -1))
        return layout.tokenwise(self._mlp, x), cache

    def _mlp(self, x: Hidden) -> Hidden:
        normed = self.mlp_norm(x)
        return x + self.down(jax.nn.silu(self.gate(normed)) * self.up(normed))


class Head(nnx.Module):
    """From the residual stream to logits."""

    def __init__(self, config: Config, fetch: Fetch, embedding: Linear):
        self.norm = Norm(fetch, "model.norm", config.width, config.norm_eps)
        shape = config.vocab, config.width
        self.project = embedding if config.tied else Linear(fetch, "lm_head", shape, 0)

    def __call__(self, x: Float[Array, "... width"]) -> Float[Array, "... vocab"]:
        return self.project(self.norm(x))


class Decoder(nnx.Module):
    """A causal language model, built from `config` with the tensors that `fetch` gives."""

    def __init__(self, config: Config, fetch: Fetch):
        self.config = config
        self.embedding = Linear(fetch, "model.embed_tokens", (config.vocab, config.width), 0)
        self.blocks = nnx.List([Block(config, fetch, layer) for layer in range(config.layers)])
        self.head = Head(config, fetch, self.embedding)

    def __call__(self, tokens: Int[Array, "rows tokens"], tree: Tree) -> Hidden:
        """The residual stream after the last block."""
        x, rotation = _embed(self.embedding, tokens, tree.positions, self.config)
        for block in self.blocks:
            x = _read(block, x, rotation, tree)
        return x

    def prefill(
        self, tokens: Int[Array, "rows tokens"], tree: Tree
    ) -> Iterator[tuple[Hidden, Cache]]:
        """The residual stream and the keys and values of the tokens, layer by layer."""
        x, rotation = _embed(self.embedding, tokens, tree.positions, self.config)
        for block in self.blocks:
            x, cache = _prefill(block, x, rotation, tree)
            yield x, cache

    def step(
        self, tokens: Int[Array, "rows 1"], positions: Int[Array, "rows 1"], caches: list[Cache]
    ) -> Hidden:
        """Reads one more token a row, and updates `caches` in place."""
        x, rotation = _embed(self.embedding, tokens, positions, self.config)
        for layer, block in enumerate(self.blocks):
            x, caches[layer] = _step(block, x, rotation, positions, caches[layer])
        return x


def _rotate(x: Float[Array, "rows tokens heads head_dim"], rotation: Rotation) -> Array:
    cos, sin = rotation[:, :, :, None]
    first, second = jnp.split(x, 2, axis=-1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


@partial(jax.jit, static_argnames="config")
def _embed(
    embedding: Linear, tokens: Array, positions: Array, config: Config
) -> tuple[Hidden, Rotation]:
    angles = positions[..., None] * jnp.array(config.rope_frequencies, jnp.float32)
    rotation = config.rope_gain * jnp.stack([jnp.cos(angles), jnp.sin(angles)])
    return embedding.weight[...][tokens].astype(jnp.float32), rotation


@partial(jax.jit, donate_argnames="x")
def _read(block: Block, x: Hidden, rotation: Rotation, tree: Tree) -> Hidden:
    return block(x, rotation, tree)[0]


@jax.jit
def _prefill(block: Block, x: Hidden, rotation: Rotation, tree: Tree) -> tuple[Hidden, Cache]:
    return block(x, rotation, tree)


@partial(jax.jit, donate_argnames="cache")
def _step(
    block: Block, x: Hidden, rotation: Rotation, positions: Array, cache: Cache
) -> tuple[Hidden, Cache]:
    return block(x, rotation, Step(positions, cache))
