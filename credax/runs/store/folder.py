"""The run folder: its files, its format version, and who may write to it."""

import errno
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from credax._run_files import CANDIDATES, DECISIONS, FORMAT, JOURNAL, MANIFEST, QUESTIONS
from credax.errors import CredaxError, CredaxWarning
from credax.runs.store.jsonl import encode, replace_file, whole_lines

VERSION = 1

_LABELS = ("gold", "group")
_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class Folder:
    """The paths of a run, and its manifest."""

    path: Path

    @property
    def manifest(self) -> Path:
        return self.path / MANIFEST

    @property
    def questions(self) -> Path:
        return self.path / QUESTIONS

    @property
    def candidates(self) -> Path:
        return self.path / CANDIDATES

    @property
    def decisions(self) -> Path:
        return self.path / DECISIONS

    @property
    def journal(self) -> Path:
        return self.path / JOURNAL

    def read_manifest(self) -> dict[str, Any]:
        if not self.manifest.is_file():
            cause = "it has no run.json" if self.path.is_dir() else "there is no such folder"
            raise CredaxError(f"{self.path} is not a run folder: {cause}")
        try:
            manifest = json.loads(self.manifest.read_bytes())
        except ValueError as error:
            raise CredaxError(f"{self.manifest}: not valid JSON: {error}") from None
        if not isinstance(manifest, dict) or manifest.get("format") != FORMAT:
            raise CredaxError(f"{self.manifest} was not written by credax")
        if manifest.get("version") != VERSION:
            raise CredaxError(
                f"{self.path} has run format version {manifest.get('version')!r}, and this credax "
                f"reads version {VERSION}: upgrade credax"
            )
        return manifest

    def write_manifest(self, fields: Mapping[str, Any]) -> None:
        manifest = {"format": FORMAT, "version": VERSION, **fields}
        replace_file(self.manifest, [json.dumps(manifest, indent=2).encode(), b"\n"])

    @contextmanager
    def writing(self, process: int = 0) -> Iterator[None]:
        """Hold the folder as writer number `process`. The system frees it if the process dies."""
        if self.path.exists() and not self.path.is_dir():
            raise CredaxError(f"{self.path} is a file; a run is written to a folder")
        lock = FileLock(self.path / f".lock-{process}", blocking=False)
        created = not self.path.exists()
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise CredaxError(
                    f"another credax run is writing to {self.path}: "
                    "wait for it to end, or choose another folder"
                ) from None
            yield
        except OSError as error:
            if error.errno not in _NO_SPACE:
                raise
            raise CredaxError(
                f"cannot write to {self.path}: {error.strerror}. Finished work is kept: "
                "make room, and repeat the command to resume"
            ) from None
        finally:
            if created and lock.is_locked and not self.manifest.exists():
                # A run that never started leaves nothing behind.
                with suppress(OSError):
                    Path(lock.lock_file).unlink()
                    self.path.rmdir()
            lock.release()

    def locked_manifest(self) -> dict[str, Any] | None:
        """The manifest of the run that this folder holds work of, if there is one."""
        if self.manifest.exists():
            manifest = self.read_manifest()
            worked = any(path.stat().st_size for path in self.journal.glob("*/*.jsonl"))
            return manifest if worked else None
        for path in (self.questions, self.candidates, self.decisions, self.journal):
            if path.exists():
                raise CredaxError(
                    f"{self.path} is not a run folder, and a run would overwrite its {path.name}: "
                    "choose another folder"
                )
        return None

    def check_settings(self, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
        if changes := list(_changes(stored, wanted)):
            listed = "".join(f"\n  {change}" for change in changes)
            raise CredaxError(
                f"{self.path} holds a run with other generation or scoring settings:{listed}\n"
                "Restore them to resume it, or choose another folder"
            )

    def extending(self, records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """Pass on questions, which must start with those the folder holds. Labels may differ."""
        stored = whole_lines(self.questions)
        count = relabelled = 0
        for count, record in enumerate(records, 1):
            if (line := next(stored, None)) and line != encode(record):
                relabelled += self._compare(line, record, count)
            yield record
        if rest := sum(1 for _ in stored):
            raise CredaxError(
                f"{self.path} holds a run on another input: it has {count + rest} questions, and "
                f"this input only {count}. Give all of them (is the limit lower?), "
                "or choose another folder"
            )
        if relabelled:
            message = f"the gold answer or group of {relabelled} question(s) is updated"
            warnings.warn(message, CredaxWarning, stacklevel=2)

    def _compare(self, line: bytes, record: Mapping[str, Any], number: int) -> bool:
        """Whether the labels differ. Any other difference is refused."""
        try:
            old = json.loads(line)
        except ValueError:
            # The stored calls are keyed by their prompts, so a damaged copy can be replaced.
            return False
        changed = [key for key in {**old, **record} if old.get(key) != record.get(key)]
        if locked := [key for key in changed if key not in _LABELS]:
            raise CredaxError(
                f"{self.path} holds a run on another input: question {number} "
                f"({record['id']!r}) differs in its {' and '.join(locked)}. "
                "Give the same input and agents to resume it, or choose another folder"
            )
        return bool(changed)


def _changes(stored: Any, wanted: Any, name: str = "") -> Iterator[str]:
    if isinstance(stored, Mapping) and isinstance(wanted, Mapping):
        for key in {**stored, **wanted}:
            yield from _changes(stored.get(key), wanted.get(key), f"{name}.{key}".lstrip("."))
    elif stored != wanted:
        yield f"{name} was {_brief(stored)}, and is now {_brief(wanted)}"


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        return "set"
    text = "not set" if value is None else json.dumps(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
