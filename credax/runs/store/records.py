"""A run's decisions and their questions, matched by id and read when they are asked for."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from credax.errors import CredaxError
from credax.inputs import Question
from credax.plumbing.run_files import CLASSES
from credax.runs.store.jsonl import digest, whole_lines
from credax.runs.store.schema import Record, checked
from credax.selection.decision import AnswerInterval, Decision, RemovedEdge

_CLASSES_ON_A_LINE = 30
_REMEDY = "Open the run again if it is being written, or repeat its `credax run` command"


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
    return CLASSES.format(digest(classes))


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
