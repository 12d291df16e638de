"""SmolVLM's vision encoder: from one square tile of an image to the embeddings of its tokens."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from credax.lm.local.model.config import ACTIVATIONS, VisionConfig
from credax.lm.local.model.layers import Fetch, Linear, contract, project

Patches = Float[Array, "patches width"]

_NAME = "model.vision_model"
_COLOURS = 3


class _LayerNorm(nnx.Module):
    def __init__(self, config: VisionConfig, fetch: Fetch, name: str):
        self.weight = nnx.Param(fetch(f"{name}.weight", (config.width,), None))
        self.bias = nnx.Param(fetch(f"{name}.bias", (config.width,), None))
        self.eps = config.norm_eps

    def __call__(self, x: Patches) -> Patches:
        # Centred first, as its variance of the raw values would lose digits.
        standard = jax.nn.standardize(x - x.mean(-1, keepdims=True), epsilon=self.eps)
        return standard * self.weight[...] + self.bias[...]


class _VisionBlock(nnx.Module):
    """Attention among all the patches of a tile, then an MLP."""

    def __init__(self, config: VisionConfig, fetch: Fetch, name: str):
        def linear(part: str, outputs: int = config.width, inputs: int = config.width) -> Linear:
            return Linear(fetch, f"{name}.{part}", (outputs, inputs), None, bias=True)

        self.heads, self.activation = config.heads, config.activation
        self.attention_norm = _LayerNorm(config, fetch, f"{name}.layer_norm1")
        self.q = linear("self_attn.q_proj")
        self.k = linear("self_attn.k_proj")
        self.v = linear("self_attn.v_proj")
        self.out = linear("self_attn.out_proj")
        self.mlp_norm = _LayerNorm(config, fetch, f"{name}.layer_norm2")
        self.up = linear("mlp.fc1", outputs=config.mlp_width)
        self.down = linear("mlp.fc2", inputs=config.mlp_width)

    @jax.jit
    def __call__(self, x: Patches) -> Patches:
        normed, dtype = self.attention_norm(x), self.q.weight.dtype
        q, k, v = (
            linear(normed).reshape(len(x), self.heads, -1).swapaxes(0, 1).astype(dtype)
            for linear in (self.q, self.k, self.v)
        )
        weights = jax.nn.softmax(contract("htd,hsd->hts", q, k) * q.shape[-1] ** -0.5)
        mixed = contract("hts,hsd->htd", weights.astype(dtype), v)
        x = x + self.out(mixed.swapaxes(0, 1).reshape(x.shape))
        return x + self.down(ACTIVATIONS[self.activation](self.up(self.mlp_norm(x))))


class VisionEncoder(nnx.Module):
    """A SigLIP encoder, and the projection of its patches to the decoder's `width`."""

    def __init__(self, config: VisionConfig, fetch: Fetch, width: int):
        self.config, self.side = config, config.tile // config.patch
        embeddings = f"{_NAME}.embeddings"
        filters = config.width, _COLOURS, config.patch, config.patch
        self.filters = nnx.Param(fetch(f"{embeddings}.patch_embedding.weight", filters, None))
        self.bias = nnx.Param(fetch(f"{embeddings}.patch_embedding.bias", filters[:1], None))
        self.places = nnx.Param(
            fetch(f"{embeddings}.position_embedding.weight", (self.side**2, config.width), None)
        )
        names = [f"{_NAME}.encoder.layers.{layer}" for layer in range(config.layers)]
        self.blocks = nnx.List([_VisionBlock(config, fetch, name) for name in names])
        self.norm = _LayerNorm(config, fetch, f"{_NAME}.post_layernorm")
        shape = width, config.width * config.merged**2
        self.connector = Linear(fetch, "model.connector.modality_projection.proj", shape, None)

    def __call__(self, tile: Float[Array, "colours height width"]) -> Float[Array, "tokens width"]:
        x = self._embed(tile)
        for block in self.blocks:
            x = block(x)
        return self._merge(x)

    @jax.jit
    def _embed(self, tile: Array) -> Patches:
        patch, side = self.config.patch, self.side
        grid = tile[:, : side * patch, : side * patch].reshape(_COLOURS, side, patch, side, patch)
        patches = jnp.einsum("cyhxw->yxchw", grid).reshape(side**2, -1)
        filters = self.filters[...].reshape(self.config.width, -1)
        return project(patches, filters) + self.bias[...] + self.places[...]

    @jax.jit
    def _merge(self, x: Patches) -> Float[Array, "tokens width"]:
        merged, side = self.config.merged, self.side // self.config.merged
        squares = self.norm(x).reshape(side, merged, side, merged, -1).swapaxes(1, 2)
        return self.connector(squares.reshape(side**2, -1))
