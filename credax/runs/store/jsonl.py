"""Files that stay readable whenever their writer dies: whole-file swaps and whole-line appends."""

import hashlib
import json
import os
import time
from array import array
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, overload

from credax.errors import CredaxError

Record = TypeVar("Record")

_SYNC_SECONDS = 1.0


def encode(record: Any) -> bytes:
    """One line of JSON. ASCII, so that no character in a model's text can end the line."""
    return json.dumps(record).encode() + b"\n"


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def image_key(image: str) -> str:
    """A file counts by its content, so that a redrawn figure is not taken for the old one."""
    if not image.startswith(("data:", "http://", "https://")):
        with suppress(OSError):
            return hashlib.sha256(Path(image).read_bytes()).hexdigest()
    return hashlib.sha256(image.encode(errors="replace")).hexdigest()


def whole_lines(path: Path) -> Generator[bytes, None, None]:
    """The lines of `path`, if it exists, without a last one that its writer did not finish."""
    if path.exists():
        with path.open("rb") as lines:
            yield from (line for line in lines if line.endswith(b"\n"))


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Write `path` whole or not at all."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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


class Records(Sequence[Record]):
    """The first `length` lines of a JSON Lines file, read when they are asked for.

    `owner` is whatever must stay alive for the file to exist.
    """

    def __init__(
        self, path: Path, parse: Callable[[Any], Record], length: int, owner: object = None
    ) -> None:
        self._path, self._parse, self._length, self._owner = path, parse, length, owner

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"<{self._length} records in {self._path}>"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Sequence)
            and len(self) == len(other)
            and all(mine == theirs for mine, theirs in zip(self, other, strict=True))
        )

    def __iter__(self) -> Iterator[Record]:
        lines = whole_lines(self._path)
        for index in range(self._length):
            yield self._read(next(lines, b""), index)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        if isinstance(index, slice):
            return [self[i] for i in range(self._length)[index]]
        index = range(self._length)[index]
        with self._path.open("rb") as file:
            file.seek(self._offsets[index])
            return self._read(file.readline(), index)

    @cached_property
    def _offsets(self) -> Sequence[int]:
        offsets = array("q", [0])
        for line in islice(whole_lines(self._path), self._length):
            offsets.append(offsets[-1] + len(line))
        return offsets

    def _read(self, line: bytes, index: int) -> Record:
        try:
            return self._parse(json.loads(line))
        except (ValueError, KeyError, TypeError):
            raise CredaxError(
                f"{self._path}, line {index + 1}: damaged, or changed since the run was opened; "
                "open it again, or repeat its `credax run` command to restore the file"
            ) from None
