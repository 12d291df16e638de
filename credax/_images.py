"""Telling an image's format from its content."""

import re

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
