"""Images as a vision model reads them: cut into tiles, and each tile embedded as some tokens."""

import hashlib
import io
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from PIL import Image, ImageOps

from credax.errors import CredaxError
from credax.lm.checkpoint import Checkpoint
from credax.lm.images import image_bytes
from credax.lm.local.model.config import VisionConfig
from credax.lm.local.model.vision import VisionEncoder
from credax.lm.local.packing import Pictured
from credax.lm.tokenizer import ImageTokens, without_pytorch_notice

_PLACEHOLDER, _BORDER = "<image>", "<fake_token_around_image>"
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP")


@dataclass(frozen=True)
class _Embedded:
    """The embeddings of an image's tiles, row by row, and then of the whole image as one tile."""

    tiles: list[Float[np.ndarray, "tokens width"]]
    rows: int
    columns: int

    @property
    def markup(self) -> str:
        """What stands for the image in a prompt, as SmolVLM's processor writes it."""
        tile = _PLACEHOLDER * len(self.tiles[0])
        lines = [
            "".join(f"{_BORDER}<row_{row}_col_{c}>{tile}" for c in range(1, self.columns + 1))
            for row in range(1, self.rows + 1)
        ]
        grid = "\n".join(lines) + "\n\n" if lines else ""
        return f"{grid}{_BORDER}<global-img>{tile}{_BORDER}"


class Pictures:
    """The images of one agent's requests.

    Each image gets token numbers of its own, below 0, so that prompts share their work exactly
    where their images are the same. Embeddings are kept from one batch to the next, since the
    rounds of a debate and its scoring show the same images.
    """

    def __init__(self, checkpoint: Checkpoint, config: VisionConfig, longest_edge: int | None):
        # This class needs Pillow alone, where the default one needs PyTorch.
        with without_pytorch_notice():
            from transformers import Idefics3ImageProcessorPil

        settings = checkpoint.json("preprocessor_config.json")
        if not settings:
            raise CredaxError(f"{checkpoint.model} has no preprocessor_config.json for its images")
        if longest_edge:
            settings["size"] = {"longest_edge": longest_edge}
        self._processor = Idefics3ImageProcessorPil.from_dict(settings)
        if self._processor.max_image_size["longest_edge"] != config.tile:
            raise CredaxError(
                f"{checkpoint.model}: preprocessor_config.json and config.json disagree on the "
                "size of a tile"
            )
        self._earlier: dict[bytes, _Embedded] = {}
        self._current: dict[bytes, _Embedded] = {}
        self._tokens: dict[bytes, ImageTokens] = {}

    def start_batch(self) -> None:
        self._earlier, self._current, self._tokens = self._current or self._earlier, {}, {}

    def tokens(self, image: str, encoder: VisionEncoder) -> ImageTokens:
        data = image_bytes(image)
        key = hashlib.sha256(data).digest()
        if key not in self._tokens:
            embedded = self._earlier.get(key) or self._embed(_decoded(data, image), encoder)
            taken = sum(len(other.numbers) for other in self._tokens.values())
            count = sum(map(len, embedded.tiles))
            numbers = range(-1 - taken, -1 - taken - count, -1)
            self._current[key] = embedded
            self._tokens[key] = ImageTokens(_PLACEHOLDER, embedded.markup, numbers)
        return self._tokens[key]

    @property
    def embeddings(self) -> Pictured | None:
        tiles = [tile for embedded in self._current.values() for tile in embedded.tiles]
        return np.concatenate(tiles) if tiles else None

    def _embed(self, image: Image.Image, encoder: VisionEncoder) -> _Embedded:
        cut = self._processor([[image]], return_row_col_info=True, return_tensors="np")
        # A figure's blank tiles are all alike.
        distinct: dict[bytes, np.ndarray] = {}
        tiles = []
        for pixels in cut["pixel_values"][0]:
            key = hashlib.sha256(pixels.tobytes()).digest()
            if key not in distinct:
                distinct[key] = np.asarray(encoder(jnp.asarray(pixels, jnp.float32)))
            tiles.append(distinct[key])
        return _Embedded(tiles, rows=int(cut["rows"][0][0]), columns=int(cut["cols"][0][0]))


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
