"""Images as a vision model reads them: cut into tiles, and each tile embedded as some tokens."""

import hashlib
import io
from itertools import count, takewhile
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from PIL import Image, ImageOps

from credax.errors import CredaxError
from credax.lm.checkpoint import Checkpoint
from credax.lm.images import image_bytes
from credax.lm.local.model.vision import VisionEncoder
from credax.lm.local.packing import Pictured
from credax.lm.tokenizer import IMAGE, Tokenizer, without_pytorch_notice

_BORDER = "<fake_token_around_image>"
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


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
