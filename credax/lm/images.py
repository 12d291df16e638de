"""A question's images: their bytes, and the parts of a chat message that servers take."""

import base64
from pathlib import Path

from credax.errors import CredaxError
from credax.plumbing.images import image_format

_MAX_BYTES = 20 << 20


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
                data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise CredaxError(f"cannot read the image {image[:200]}: {error.strerror}") from None
    except ValueError:
        raise CredaxError(f"the image {image[:200]} is not valid base64") from None
    if len(data) > _MAX_BYTES:
        raise CredaxError(
            f"the image {image[:200]} is larger than {_MAX_BYTES >> 20} MB; scale it down"
        )
    # By content, not by suffix: a data set must not be able to send any other file to a server.
    if image_format(data) is None:
        raise CredaxError(f"{image[:200]} is not a PNG, JPEG, GIF or WebP image")
    return data
