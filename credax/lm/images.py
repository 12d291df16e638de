"""Images as the parts of a chat message that servers take."""

import base64
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from credax._text import well_formed
from credax.errors import CredaxError
from credax.lm.records import Message

MAX_BYTES = 20 << 20
_SIGNATURES = {
    "png": rb"\x89PNG\r\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
}


def with_images(messages: Sequence[Message], images: Sequence[str]) -> list[dict[str, Any]]:
    """The chat as JSON, with the images at the head of its first user turn."""
    chat: list[dict[str, Any]] = [
        {**message, "content": well_formed(message["content"])} for message in messages
    ]
    if images:
        turn = next((message for message in chat if message["role"] == "user"), None)
        if turn is None:
            raise CredaxError("the chat has no user turn to carry its images")
        parts = [{"type": "image_url", "image_url": {"url": _url(image)}} for image in images]
        turn["content"] = [*parts, {"type": "text", "text": turn["content"]}]
    return chat


def _url(image: str) -> str:
    if image.startswith(("data:image/", "http://", "https://")):
        return image
    try:
        with Path(image).open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CredaxError(f"cannot read the image {image[:200]}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise CredaxError(f"the image {image} is larger than {MAX_BYTES >> 20} MB; scale it down")
    # By content, not by suffix: a data set must not be able to send any other file to a server.
    for kind, signature in _SIGNATURES.items():
        if re.match(signature, data, re.DOTALL):
            return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
    raise CredaxError(f"{image} is not a PNG, JPEG, GIF or WebP image")
