"""Reading an image, telling its format from its content, and writing it as a URL."""

import base64
import re
from pathlib import Path

from credax.errors import CredaxError

MAX_IMAGE_BYTES = 50_000_000  # of a file
_MAX_SENT_BYTES = 20 << 20  # of one that a model or a page is given

# How an image that is given as a URL starts. Any other is a file's path.
IMAGE_URLS = ("http://", "https://", "data:image/")

_SIGNATURES = {
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
}


def image_format(data: bytes) -> str | None:
    """The subtype in "image/png" and the like, or None for a format that servers do not take."""
    for name, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return name
    return None


def data_url(data: bytes, subtype: str | None = None) -> str:
    """A URL that holds the image. Only one that `image_format` does not know needs a `subtype`."""
    return f"data:image/{subtype or image_format(data)};base64,{base64.b64encode(data).decode()}"


def image_bytes(image: str) -> bytes:
    """The content of an image file or a data URL. No other URL is fetched."""
    if image.startswith(("http://", "https://")):
        raise CredaxError(
            f"a local agent does not fetch {image[:200]}; download it, and give the file's path"
        )
    try:
        if image.startswith("data:image/"):
            data = base64.b64decode(image.partition(";base64,")[2])
        else:
            with Path(image).open("rb") as file:
                data = file.read(_MAX_SENT_BYTES + 1)
    except OSError as error:
        raise CredaxError(f"cannot read the image {image[:200]}: {error.strerror}") from None
    except ValueError:
        raise CredaxError(f"the image {image[:200]} is not valid base64") from None
    if len(data) > _MAX_SENT_BYTES:
        raise CredaxError(
            f"the image {image[:200]} is larger than {_MAX_SENT_BYTES >> 20} MB; scale it down"
        )
    # By content, not by suffix: a data set must not be able to send any other file to a server.
    if image_format(data) is None:
        raise CredaxError(f"{image[:200]} is not a PNG, JPEG, GIF or WebP image")
    return data
