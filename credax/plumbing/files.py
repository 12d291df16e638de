"""Writing a file whole or not at all, and never over somebody's work."""

import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from credax.errors import CredaxError
from credax.plumbing.interrupts import unwinding_on_sigterm

_OPENING_BYTES = 4096
_MICROSECONDS = 1_000_000  # in a second


@dataclass(frozen=True)
class Output:
    """A kind of file that a user asks for. It replaces only an earlier one of its kind.

    A table has no place to say who wrote it, and a person may fill it in. So each file is stamped:
    the microseconds of its modification time are a checksum of its kind and bytes. Editing or
    copying it breaks the stamp, and the file then counts as the person's.

    Attributes:
        name: As messages call it, such as "an export".
        opening: A pattern for the first bytes of a kind that says what it is, as a calibration
            does. Such a file needs no stamp.
    """

    name: str
    opening: bytes | None = None

    def check(self, path: Path, force: bool = False) -> None:
        """Refuse a path that `write` would fail on. Call it before slow work."""
        if path.exists() and not path.is_file():
            raise CredaxError(f"cannot write {self.name} to {path}, which is a folder or a device")
        if path.exists() and path.stat().st_size and not force and not self._wrote(path):
            raise CredaxError(
                f"{path} exists, and is not {self.name} as credax left it. Name another file, or "
                "overwrite it with --force (force=True in Python)"
            )
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            tempfile.NamedTemporaryFile(prefix=path.name, dir=path.parent).close()
        except OSError as error:
            raise CredaxError(f"cannot write {path}: {error.strerror}") from None

    def write(self, path: Path, chunks: Iterable[bytes], force: bool = False) -> None:
        """Write `chunks` to `path`. With `force`, whatever file is there is replaced."""
        self.check(path, force)
        replace_file(path, chunks)
        now = time.time_ns() // 1000
        stamped = now - (now - self._checksum(path)) % _MICROSECONDS  # within the last second
        os.utime(path, ns=(1000 * now, 1000 * stamped))

    def _wrote(self, path: Path) -> bool:
        if self.opening is None:
            return path.stat().st_mtime_ns // 1000 % _MICROSECONDS == self._checksum(path)
        with path.open("rb") as file:
            return re.match(self.opening, file.read(_OPENING_BYTES), re.DOTALL) is not None

    def _checksum(self, path: Path) -> int:
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, lambda: hashlib.sha256(self.name.encode()))
        return int.from_bytes(digest.digest()) % _MICROSECONDS


def replace_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Write `chunks` beside `path`, and put them in its place once they are on the disk.

    The file keeps its mode, and a link to it stays a link.
    """
    target = path.resolve()
    draft = target.with_name(f".{target.name}.draft")
    with unwinding_on_sigterm():
        try:
            with draft.open("wb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                file.writelines(chunks)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        except OSError as error:
            if error.errno and error.filename in (None, str(draft)):
                raise OSError(error.errno, error.strerror, str(path)) from None
            raise
        finally:
            draft.unlink(missing_ok=True)
