"""Images as SmolVLM reads them: cut into tiles, and each tile embedded as some tokens."""

import hashlib
import io
from itertools import count, takewhile
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float
from PIL import Image, ImageOps

from credax.errors import CredaxError
from credax.lm.checkpoint import Checkpoint
from credax.lm.local.model.config import ACTIVATIONS, VisionConfig
from credax.lm.local.model.layers import Fetch, Linear, contract, project
from credax.lm.tokenizer import IMAGE, Tokenizer, without_pytorch_notice
from credax.plumbing.images import image_bytes

Patches = Float[Array, "patches width"]
Pictured = Float[np.ndarray, "tokens width"]
"""The embeddings of a batch's images. Token -1 stands for the first, -2 for the second."""

_NAME = "model.vision_model"
_COLOURS = 3

_BORDER = "<fake_token_around_image>"
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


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


class _Embedded(NamedTuple):
    """An image's tokens, and the embedding that stands for each `IMAGE` among them."""

    tokens: list[int]
    embeddings: Pictured


class Pictures:
    """The images of one agent's requests, scaled to a longer side of `size` and cut into tiles.

    Each image gets token numbers of its own, below 0, so that prompts share their work exactly
    where their images are the same. Embeddings are kept from one batch to the next, since the
    rounds of a debate and its scoring show the same images.
    """

    def __init__(self, checkpoint: Checkpoint, tokenizer: Tokenizer, tile: int, size: int | None):
        # This class needs Pillow alone, where the default one needs PyTorch.
        with without_pytorch_notice():
            from transformers import Idefics3ImageProcessorPil

        settings = checkpoint.json("preprocessor_config.json")
        if not settings:
            raise CredaxError(f"{checkpoint.model} has no preprocessor_config.json for its images")
        if size:
            settings["size"] = {"longest_edge": size}
        self._processor = Idefics3ImageProcessorPil.from_dict(settings)
        if self._processor.max_image_size["longest_edge"] != tile:
            raise CredaxError(
                f"{checkpoint.model}: preprocessor_config.json and config.json disagree on the "
                "size of a tile"
            )
        self._tokenizer = tokenizer
        self._earlier: dict[bytes, _Embedded] = {}
        self._current: dict[bytes, _Embedded] = {}

    def start_batch(self) -> None:
        self._earlier, self._current = self._current or self._earlier, {}

    def tokens(self, image: str, encoder: VisionEncoder) -> list[int]:
        """What stands for the image in a prompt."""
        data = image_bytes(image)
        key, known = hashlib.sha256(data).digest(), self._current
        if key not in known:
            known[key] = self._earlier.get(key) or self._embed(_decoded(data, image), encoder)
        taken = sum(len(known[other].embeddings) for other in takewhile(key.__ne__, known))
        numbers, placeholder = count(-1 - taken, -1), self._tokenizer.markup(IMAGE)
        return [next(numbers) if token in placeholder else token for token in known[key].tokens]

    @property
    def embeddings(self) -> Pictured | None:
        each = [embedded.embeddings for embedded in self._current.values()]
        return np.concatenate(each) if each else None

    def _embed(self, image: Image.Image, encoder: VisionEncoder) -> _Embedded:
        """Its tiles row by row, and then the whole image as one tile."""
        cut = self._processor([[image]], return_row_col_info=True, return_tensors="np")
        # A figure's blank tiles are all alike.
        distinct: dict[bytes, np.ndarray] = {}
        tiles = []
        for pixels in cut["pixel_values"][0]:
            key = hashlib.sha256(pixels.tobytes()).digest()
            if key not in distinct:
                distinct[key] = np.asarray(encoder(jnp.asarray(pixels, jnp.float32)))
            tiles.append(distinct[key])
        markup = _markup(int(cut["rows"][0][0]), int(cut["cols"][0][0]), IMAGE * len(tiles[0]))
        return _Embedded(self._tokenizer.markup(markup), np.concatenate(tiles))


def _markup(rows: int, columns: int, tile: str) -> str:
    """An image in a prompt, as SmolVLM's processor writes it."""
    lines = [
        "".join(f"{_BORDER}<row_{row}_col_{column}>{tile}" for column in range(1, columns + 1))
        for row in range(1, rows + 1)
    ]
    grid = "\n".join(lines) + "\n\n" if lines else ""
    return f"{grid}{_BORDER}<global-img>{tile}{_BORDER}"


def _decoded(data: bytes, name: str) -> Image.Image:
    """The picture as a viewer shows it: upright, and on white where it is transparent."""
    try:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(data), formats=_FORMATS))
        if image.mode.startswith("I;16"):
            # Pillow would clip these 16-bit greys to white.
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        white = Image.new("RGBA", image.size, "white")
        return Image.alpha_composite(white, image.convert("RGBA")).convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise CredaxError(f"the image {name[:200]} cannot be decoded: {error}") from None
