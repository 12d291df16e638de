"""A run's decisions and their questions, matched by id and read when they are asked for."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, overload

from credax.errors import CredaxError
from credax.inputs import Question
from credax.plumbing.run_files import CLASSES
from credax.runs.store import schema
from credax.runs.store.jsonl import digest, whole_lines
from credax.selection import Decision

Record = TypeVar("Record")

_CLASSES_ON_A_LINE = 30
_REMEDY = "Open the run again if it is being written, or repeat its `credax run` command"


class LineStart(NamedTuple):
    """Where a record lies: its line's number, from 1, and the offset of its first byte."""

    number: int
    offset: int


@dataclass(eq=False, repr=False)
class Records(Sequence[Record]):
    """Some lines of a JSON Lines file. The owner is what must stay alive for the file to exist."""

    _path: Path
    _lines: Sequence[LineStart]
    _read: Callable[[Any, str], Record]
    _owner: object

    def __len__(self) -> int:
        return len(self._lines)

    def __repr__(self) -> str:
        return f"<{len(self)} records in {self._path}>"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Sequence)
            and len(self) == len(other)
            and all(mine == theirs for mine, theirs in zip(self, other, strict=True))
        )

    def __iter__(self) -> Iterator[Record]:
        return self._records(self._lines)

    @overload
    def __getitem__(self, index: int) -> Record: ...
    @overload
    def __getitem__(self, index: slice) -> list[Record]: ...
    def __getitem__(self, index: int | slice) -> Record | list[Record]:
        if isinstance(index, slice):
            return list(self._records(self._lines[index]))
        (record,) = self._records([self._lines[index]])
        return record

    def _records(self, lines: Sequence[LineStart]) -> Iterator[Record]:
        if not lines:
            return
        with self._path.open("rb") as file:
            for number, offset in lines:
                file.seek(offset)
                place = f"{self._path}, line {number}"
                yield self._read(_parsed(file.readline(), place), place)


@dataclass(frozen=True)
class Decided:
    """The questions that have a decision, in input order.

    `index_of` gives an id's place among them, and `positions` their places in the whole input.
    `groups` has each id's group, and `golds` the ids that came with a gold.
    """

    questions: Records[Question]
    decisions: Records[Decision]
    index_of: dict[str, int]
    positions: list[int]
    groups: dict[str, str | None]
    golds: set[str]


def decided(
    questions: Path, decisions: Path, amend: Callable[[Question], Question], owner: object = None
) -> Decided:
    """Match the two files by id, in any order. Each question is read through `amend`."""
    # Decisions are read first, as a running writer stores each one after its question.
    unmatched: dict[str, LineStart] = {}
    for line, record in scan(decisions):
        if first := unmatched.get(record["id"]):
            raise CredaxError(
                f"{decisions}, line {line.number} is damaged: the id {record['id']!r} was decided "
                f"on line {first.number} already. {_REMEDY}"
            )
        unmatched[record["id"]] = line

    question_lines: list[LineStart] = []
    decision_lines, index_of, candidates = [], {}, {}
    groups, golds = {}, set()
    for line, record in scan(questions):
        if decision_line := unmatched.pop(record["id"], None):
            index_of[record["id"]] = len(question_lines)
            candidates[record["id"]] = len(record.get("candidates") or ())
            groups[record["id"]] = str(record["group"]) if record.get("group") else None
            if record.get("gold") is not None:
                golds.add(record["id"])
            question_lines.append(line)
            decision_lines.append(decision_line)
    for id, line in unmatched.items():
        raise CredaxError(
            f"{decisions}, line {line.number} is damaged: {questions.name} has no question with "
            f"the id {id!r}. {_REMEDY}"
        )

    def read_decision(record: Any, place: str) -> Decision:
        stored = schema.checked(schema.Decision, record, place)
        if stored.used is None:
            stored.used = candidates.get(stored.id, 0)
        return Decision.from_json(stored.model_dump())

    def read_question(record: Any, place: str) -> Question:
        schema.checked(schema.Question, record, place)
        return amend(Question.from_json(_with_classes(record, questions.parent)))

    return Decided(
        questions=Records(questions, question_lines, read_question, owner),
        decisions=Records(decisions, decision_lines, read_decision, owner),
        index_of=index_of,
        positions=[line.number - 1 for line in question_lines],
        groups=groups,
        golds=golds,
    )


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


def scan(path: Path) -> Iterator[tuple[LineStart, dict[str, Any]]]:
    """Each record of a file whose lines have an id."""
    offset = 0
    for number, text in enumerate(whole_lines(path), 1):
        if text.strip():
            yield LineStart(number, offset), _parsed(text, f"{path}, line {number}")
        offset += len(text)


def _parsed(text: bytes, place: str) -> dict[str, Any]:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise CredaxError(f"{place} is damaged: not valid JSON ({error}). {_REMEDY}") from None
    if not isinstance(record, dict) or not isinstance(record.get("id"), str):
        raise CredaxError(f"{place} is damaged: it has no id. {_REMEDY}")
    if not isinstance(record.get("candidates", []), list):
        raise CredaxError(f"{place} is damaged: its candidates are no list. {_REMEDY}")
    return record
