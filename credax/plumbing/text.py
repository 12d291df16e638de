"""Reading text files as people save them: Unicode or Windows-1252, gzipped or not."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

from credax.errors import CredaxError, notify

STANDARD_INPUT = "-"
MAX_TEXT_CHARACTERS = 16_000_000  # of a file that is read whole

# The start of a file tells its encoding. A longer start finds a later accent, and takes memory.
_START_BYTES = 4 << 20
_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "cp1252",
    "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be",
)  # fmt: skip
_SHOWN_BYTES = 30
_PEEKED_BYTES = 4096
_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """With U+FFFD for each half of a character, which JSON can hold and UTF-8 cannot."""
    return _SURROGATE.sub("\ufffd", text)


def unzipped(path: Path) -> Path:
    """The path without a final ".gz", which leaves the suffix that tells the format."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


@contextmanager
def open_text(path: str | PathLike[str]) -> Iterator[io.TextIOWrapper]:
    """Open a text file, a pipe or "-" for streaming. Line ends stay as they are, as `csv` needs.

    Raises:
        CredaxError: If the file cannot be read or unzipped, or a byte does not fit its encoding.
    """
    import chardet

    try:
        with _open_bytes(Path(path)) as file:
            buffer = io.BufferedReader(file, 2 * _START_BYTES)
            encoding = chardet.detect(
                buffer.peek(),
                max_bytes=_START_BYTES,
                include_encodings=_ENCODINGS,
                compat_names=False,
            )["encoding"]
            if encoding == "cp1252":
                notify(f"{path} is read as Windows-1252. If that is wrong, save it as UTF-8")
            # ASCII may go on as UTF-8, and chardet gives no name to text with terminal colours.
            encoding = "utf-8" if encoding in ("ascii", None) else encoding
            stream = io.TextIOWrapper(buffer, encoding=encoding, newline="")
            try:
                yield stream
            finally:
                stream.detach()
                buffer.detach()  # so that standard input stays open
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - _SHOWN_BYTES, 0) : error.end]
        raise CredaxError(
            f"{path}: the text is not valid {error.encoding.upper()} at {repr(near)[1:]}. "
            "Save the file as UTF-8."
        ) from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise CredaxError(f"{path}: not a whole gzip file ({error})") from None
    except OSError as error:
        raise CredaxError(f"{path}: {error.strerror or error}") from None


def read_text(path: str | PathLike[str], most: int = MAX_TEXT_CHARACTERS) -> str:
    """All of a file that `open_text` can open. Past `most` characters it is refused unread."""
    with open_text(path) as file:
        text = file.read(most + 1)
    if len(text) > most:
        raise CredaxError(f"{path}: the text is longer than {most:,} characters")
    return text


def start_of(stream: Any) -> str:
    """The first characters of a file that `open_text` has just opened. They stay to be read."""
    return str(stream.buffer.peek()[:_PEEKED_BYTES], stream.encoding, errors="ignore")


def _open_bytes(path: Path) -> Any:
    if str(path) == STANDARD_INPUT and not path.exists():
        return nullcontext(sys.stdin.buffer)
    return path.open("rb") if unzipped(path) == path else gzip.open(path)
