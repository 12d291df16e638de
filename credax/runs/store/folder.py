"""The run folder: its files, its format version, and who may write to it."""

import errno
import json
import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from credax.errors import CredaxError
from credax.plumbing import run_files
from credax.plumbing.files import replace_file
from credax.runs.store.jsonl import encode
from credax.runs.store.records import scan
from credax.runs.store.schema import VERSION, Label, Manifest, checked, upgraded

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class Folder:
    """The paths of a run, and its manifest. Without a `path` it is a temporary folder."""

    def __init__(self, path: str | PathLike[str] | None) -> None:
        if path is None:
            path = tempfile.mkdtemp(prefix="credax-")
            weakref.finalize(self, shutil.rmtree, path, ignore_errors=True)
        self.path = Path(path).expanduser().absolute()
        self.manifest = self.path / run_files.MANIFEST
        self.questions = self.path / run_files.QUESTIONS
        self.candidates = self.path / run_files.CANDIDATES
        self.decisions = self.path / run_files.DECISIONS
        self.journal = self.path / run_files.JOURNAL
        self.labels = self.path / run_files.LABELS

    def read_labels(self) -> dict[str, Label]:
        """By id, the labels that were kept."""
        return {line.id: checked(Label, record, line) for line, record in scan(self.labels)}

    def write_labels(self, labels: Iterable[Label]) -> None:
        replace_file(self.labels, (encode(label.model_dump()) for label in labels))

    def read_manifest(self) -> Manifest:
        """The manifest, in today's format whichever release wrote it."""
        if not self.manifest.is_file():
            cause = "it has no run.json" if self.path.is_dir() else "there is no such folder"
            raise CredaxError(f"{self.path} is not a run folder: {cause}")
        try:
            manifest = json.loads(self.manifest.read_bytes())
        except (ValueError, RecursionError) as error:
            raise CredaxError(f"{self.manifest}: not valid JSON: {error}") from None
        if not isinstance(manifest, dict) or manifest.get("format") != run_files.FORMAT:
            raise CredaxError(f"{self.manifest} was not written by credax")
        if manifest.get("version") not in range(1, VERSION + 1):
            raise CredaxError(
                f"{self.path} has run format version {manifest.get('version')!r}, and this credax "
                f"reads versions up to {VERSION}: upgrade credax"
            )
        return upgraded(checked(Manifest, manifest, self.manifest), manifest["version"])

    def write_manifest(self, manifest: Manifest) -> None:
        fields = {"format": run_files.FORMAT, "version": VERSION, **manifest.model_dump()}
        replace_file(self.manifest, [json.dumps(fields, indent=2).encode(), b"\n"])

    def begin(self, manifest: Manifest) -> None:
        """Take up the plan of `manifest`, and drop any decisions that another plan made."""
        if not self.manifest.exists() or self.read_manifest().fingerprint != manifest.fingerprint:
            self.decisions.unlink(missing_ok=True)
        self.write_manifest(manifest)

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

    def locked_manifest(self) -> Manifest | None:
        """The manifest of the run that this folder holds work of, if there is one."""
        if self.manifest.exists():
            manifest = self.read_manifest()
            if any(map(_is_filled, self.journal.glob("*/*.jsonl"))):
                return manifest
            if _is_filled(self.candidates):
                raise CredaxError(
                    f"{self.path} has lost its journal folder, so a run would ask the models "
                    f"again and replace their replies. Put it back, or run {self.candidates} into "
                    "another folder"
                )
            return manifest if _is_filled(self.decisions) or _is_filled(self.labels) else None
        for path in (self.questions, self.candidates, self.decisions, self.journal, self.labels):
            if path.exists():
                raise CredaxError(
                    f"{self.path} is not a run folder, and a run would overwrite its {path.name}: "
                    "choose another folder"
                )
        return None


def _is_filled(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
