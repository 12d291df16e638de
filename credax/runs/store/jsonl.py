"""JSON Lines files that stay readable whenever their writer dies, as lines are added whole."""

import hashlib
import json
import os
import time
from collections.abc import Generator
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import Any

_SYNC_SECONDS = 1.0


def encode(record: Any) -> bytes:
    """One line of JSON. ASCII, so that no character in a model's text can end the line."""
    return json.dumps(record).encode() + b"\n"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def image_key(image: str) -> str:
    """A file counts by its content, so that a redrawn figure is not taken for the old one."""
    if not image.startswith(("data:", "http://", "https://")):
        with suppress(OSError), Path(image).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return hashlib.sha256(image.encode(errors="replace")).hexdigest()


def whole_lines(path: Path) -> Generator[bytes, None, None]:
    """The lines of `path`, if it exists, without a last one that its writer did not finish."""
    if path.exists():
        with path.open("rb") as lines:
            yield from (line for line in lines if line.endswith(b"\n"))


class Writer:
    """Adds lines to a file after its last whole one, or writes it `anew` from its first.

    Lines that are already right then stay in place, so a resumed run never holds fewer results
    than it had, unless they have changed.
    """

    def __init__(self, path: Path, anew: bool = False) -> None:
        self._path, self._old = path, whole_lines(path)
        self._size = 0 if anew else sum(map(len, self._old))
        self._file: FileIO | None = None
        self._synced = time.monotonic()

    def write(self, line: bytes) -> None:
        if self._file or next(self._old, None) != line:
            self._append(self._file or self._open(), line)
        self._size += len(line)

    def cut(self) -> None:
        """Drop whatever the file held beyond the lines written."""
        if not self._file and self._path.exists():
            self._open()

    def close(self) -> None:
        self._old.close()
        if self._file:
            with self._file:
                os.fsync(self._file.fileno())

    def _open(self) -> FileIO:
        self._file = self._path.open("ab", buffering=0)
        self._file.truncate(self._size)
        return self._file

    def _append(self, file: FileIO, line: bytes) -> None:
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[file.write(rest) :]
        except OSError:
            with suppress(OSError):
                file.truncate(self._size)
            raise
        # A killed process loses nothing once `write` returns; a lost machine needs the sync.
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(file.fileno())
            self._synced = time.monotonic()
