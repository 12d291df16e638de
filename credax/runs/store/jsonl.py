"""JSON Lines files that stay readable whenever their writer dies, as lines are added whole."""

import hashlib
import json
import os
import time
from collections.abc import Generator
from contextlib import suppress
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


class Appender:
    """Adds lines to a file, from byte `keep` on, or else after its last whole line."""

    def __init__(self, path: Path, keep: int | None = None) -> None:
        self._size = sum(map(len, whole_lines(path))) if keep is None else keep
        self._file = path.open("ab", buffering=0)
        self._file.truncate(self._size)
        self._synced = time.monotonic()

    def write(self, lines: bytes) -> None:
        rest = memoryview(lines)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            with suppress(OSError):
                self._file.truncate(self._size)
            raise
        self._size += len(lines)
        # A killed process loses nothing once `write` returns; a lost machine needs the sync.
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())


class Rewriter:
    """Writes a file from its first line, leaving in place the lines that are already right.

    A resumed run thus never holds fewer results than it had, unless they have changed.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._old = whole_lines(path)
        self._kept = 0
        self._appender: Appender | None = None

    def write(self, line: bytes) -> None:
        if self._appender is None:
            if next(self._old, None) == line:
                self._kept += len(line)
                return
            self._appender = Appender(self._path, self._kept)
        self._appender.write(line)

    def cut(self) -> None:
        """Drop whatever the file held beyond the lines written."""
        if self._appender is None and self._path.exists():
            self._appender = Appender(self._path, self._kept)

    def close(self) -> None:
        self._old.close()
        if self._appender:
            self._appender.close()
