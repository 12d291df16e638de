"""The run folder: who may write to it, its manifest, and its questions and decisions.

Those are matched by id, and read when they are asked for.
"""

import errno
import json
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from credax.errors import CredaxError
from credax.inputs import Question
from credax.plumbing import run_files
from credax.plumbing.files import replace_file
from credax.runs.store.jsonl import digest, encode, whole_lines
from credax.runs.store.schema import VERSION, Label, Manifest, Record, checked, upgraded
from credax.selection.decision import AnswerInterval, Decision, RemovedEdge

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CLASSES_ON_A_LINE = 30
_REMEDY = "Open the run again if it is being written, or repeat its `credax run` command"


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


class Line(NamedTuple):
    """Where the record with this `id` lies: its line's number, from 1, and its bytes."""

    id: str
    path: Path
    number: int
    offset: int
    size: int

    def __str__(self) -> str:
        return f"{self.path}, line {self.number}"

    def damaged(self, cause: str) -> CredaxError:
        return CredaxError(f"{self} is damaged: {cause}. {_REMEDY}")

    def read(self) -> dict[str, Any]:
        with self.path.open("rb", buffering=0) as file, suppress(ValueError, TypeError, KeyError):
            file.seek(self.offset)
            if (record := json.loads(file.read(self.size)))["id"] == self.id:
                return record
        raise self.damaged("it has changed since the run was opened")


def scan(path: Path) -> Iterator[tuple[Line, dict[str, Any]]]:
    """Each record of a file whose lines have an id."""
    offset = 0
    for number, text in enumerate(whole_lines(path), 1):
        line, offset = Line("", path, number, offset, len(text)), offset + len(text)
        if not text.strip():
            continue
        try:
            record = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise line.damaged(f"not valid JSON ({error})") from None
        if not isinstance(record, dict) or not isinstance(record.get("id"), str):
            raise line.damaged("it has no id")
        if not isinstance(record.get("candidates", []), list):
            raise line.damaged("its candidates are no list")
        yield line._replace(id=record["id"]), record


class Decided(NamedTuple):
    """Where a question and its decision lie, and the little that is kept of it in memory."""

    question_line: Line
    decision_line: Line
    group: str | None
    has_gold: bool
    replies: int

    def question(self) -> Question:
        line = self.question_line
        return checked(Question, _with_classes(line.read(), line.path.parent), line)

    def decision(self) -> Decision:
        """A line without `used` was decided from all of the question's replies."""
        defaults = {"reasons": (), "method": None, "status": None, "used": self.replies}
        record: dict[str, Any] = {**defaults, **self.decision_line.read()}
        # pydantic passes over an unknown key everywhere but in a named tuple.
        for name, known in (("answers", AnswerInterval._fields), ("pruned", RemovedEdge._fields)):
            with suppress(KeyError, TypeError):
                record[name] = [{k: item[k] for k in item if k in known} for item in record[name]]
        return checked(Decision, record, self.decision_line)


def decided(questions: Path, decisions: Path) -> dict[str, Decided]:
    """By id, in input order, the questions that have a decision. Those may be in any order."""
    # Decisions are read first, as a running writer stores each one after its question.
    unmatched: dict[str, Line] = {}
    for line, _ in scan(decisions):
        if (first := unmatched.setdefault(line.id, line)) != line:
            raise line.damaged(f"the id {line.id!r} was decided on line {first.number} already")
    found = {
        line.id: Decided(
            question_line=line,
            decision_line=unmatched.pop(line.id),
            group=str(record["group"]) if record.get("group") else None,
            has_gold=record.get("gold") is not None,
            replies=len(record.get("candidates", ())),
        )
        for line, record in scan(questions)
        if line.id in unmatched
    }
    for id, line in unmatched.items():
        raise line.damaged(f"{questions.name} has no question with the id {id!r}")
    return found


@dataclass(eq=False, repr=False)
class Records(Sequence[Record]):
    """A record for each of some ids, which is read when it is asked for."""

    _ids: Sequence[str]
    _read: Callable[[str], Record]

    def __len__(self) -> int:
        return len(self._ids)

    def __repr__(self) -> str:
        return f"<{len(self)} records of a run>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __iter__(self) -> Iterator[Record]:
        return map(self._read, self._ids)

    def __getitem__(self, index: Any) -> Any:
        ids = self._ids[index]
        return list(map(self._read, ids)) if isinstance(index, slice) else self._read(ids)


def stored_questions(path: Path) -> Iterator[Question]:
    """Every question in a file that this command has written, and so need not check."""
    return (Question.from_json(_with_classes(record, path.parent)) for _, record in scan(path))


def stored_form(question: Question) -> dict[str, Any]:
    """A question's line. A long list of classes is there by the name of a file that holds it."""
    if len(question.classes) <= _CLASSES_ON_A_LINE:
        return question.to_json()
    return replace(question, classes=()).to_json() | {"classes": classes_file(question.classes)}


@lru_cache(maxsize=64)
def classes_file(classes: tuple[str, ...]) -> str:
    """The name of the file for a list of classes."""
    return run_files.CLASSES.format(digest(classes))


def _with_classes(record: dict[str, Any], folder: Path) -> dict[str, Any]:
    if isinstance(name := record.get("classes"), str):
        return record | {"classes": _classes_in(folder / Path(name).name)}
    return record


@lru_cache(maxsize=64)
def _classes_in(path: Path) -> tuple[str, ...]:
    """One tuple for all the questions that name a file, whose name is a digest of its content."""
    with suppress(OSError, ValueError, TypeError):
        if classes_file(classes := tuple(json.loads(path.read_bytes()))) == path.name:
            return classes
    raise CredaxError(f"{path} is missing or damaged. {_REMEDY}")
