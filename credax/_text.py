"""Reading text files as people save them: Unicode or Windows-1252, gzipped or not."""

import gzip
import io
import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any, TextIO

from credax.errors import CredaxError, CredaxWarning

# The start of a file tells its encoding. A longer start finds a later accent, and takes memory.
_START_BYTES = 4 << 20
_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "cp1252",
    "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be",
)  # fmt: skip
_SURROGATE = re.compile("[\ud800-\udfff]")


def well_formed(text: str) -> str:
    """With U+FFFD for each half of a character, which JSON can hold and UTF-8 cannot."""
    return _SURROGATE.sub("\ufffd", text)


def unzipped(path: Path) -> Path:
    """The path without a final ".gz", which leaves the suffix that tells the format."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


@contextmanager
def open_text(path: str | PathLike[str]) -> Iterator[TextIO]:
    """Open a text file or a pipe for streaming. Line ends are left as they are, as `csv` needs.

    Raises:
        CredaxError: If the file cannot be read or unzipped, or a byte does not fit its encoding.
    """
    import chardet

    opener: Any = open if unzipped(Path(path)) == Path(path) else gzip.open
    try:
        with opener(path, "rb") as file:
            source = _Source(file)
            encoding = chardet.detect(
                source.start,
                max_bytes=2 * _START_BYTES,
                include_encodings=_ENCODINGS,
                compat_names=False,
            )["encoding"]
            if encoding == "cp1252":
                message = f"{path} is read as Windows-1252. If that is wrong, save it as UTF-8"
                warnings.warn(message, CredaxWarning, stacklevel=3)
            # ASCII may go on as UTF-8, and chardet gives no name to text with terminal colours.
            encoding = "utf-8" if encoding in ("ascii", None) else encoding
            yield io.TextIOWrapper(io.BufferedReader(source), encoding=encoding, newline="")
    except UnicodeDecodeError as error:
        line = 1 + source.line_ends - error.object[error.start :].count(b"\n")
        raise CredaxError(
            f"{path}, line {line}: the text is not valid {str(encoding).upper()}. "
            "Save the file as UTF-8."
        ) from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise CredaxError(f"{path}: not a whole gzip file ({error})") from None
    except OSError as error:
        raise CredaxError(f"{path}: {error.strerror or error}") from None


def read_text(path: str | PathLike[str]) -> str:
    with open_text(path) as file:
        return file.read()


class _Source(io.RawIOBase):
    """A file's bytes, of which the `start` is read ahead, since a pipe cannot be rewound."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        self.start = file.read(_START_BYTES) + file.readline(_START_BYTES)  # no half character
        self.line_ends = 0
        self._ahead, self._file = io.BytesIO(self.start), file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._ahead.read(len(buffer)) or self._file.read(len(buffer))
        buffer[: len(block)] = block
        self.line_ends += block.count(b"\n")
        return len(block)
