"""Telling an image's format from its content, and writing an image as a URL."""

import base64
import re

MAX_IMAGE_BYTES = 50_000_000  # of a file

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
