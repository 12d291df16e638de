"""Joining answers recorded one to a row, usually one file per model, by their question."""

import hashlib
import json
import sqlite3
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from string import ascii_uppercase
from typing import Any

from credax.answers import same_answer
from credax.errors import CredaxError, CredaxWarning
from credax.inputs.logs import harness
from credax.inputs.option_order import reordered
from credax.inputs.question import Question
from credax.inputs.records import Entry
from credax.inputs.rows import Notices, Origin, Row, excerpt

_SCHEMA = """
CREATE TABLE questions (number INTEGER PRIMARY KEY, digest, gold, record, place, stem);
CREATE INDEX by_digest ON questions (digest);
CREATE TABLE parts (question INTEGER, file INTEGER, id, part, replies, place);
CREATE INDEX by_question ON parts (question, file);
CREATE INDEX by_id ON parts (file, id);
"""
# The index is named because `by_id` would scan a whole file for each question.
_MATCH = """
SELECT number, gold, record, place FROM questions
WHERE digest = :digest AND NOT EXISTS (
    SELECT 1 FROM parts INDEXED BY by_question
    WHERE question = number AND file = :file AND id != :id
)
ORDER BY EXISTS (
    SELECT 1 FROM parts INDEXED BY by_question WHERE question = number AND id = :id
) DESC, number
LIMIT 1
"""
_PARTS = "SELECT file, part, replies, place FROM parts WHERE question = ? ORDER BY rowid"


class RowJoin:
    """Collects answers in a database on disk, so that files may list questions in any order.

    Rows belong together if their question and options read the same, since tools number
    questions differently. Where a file asks the same thing under two ids, those stay apart.
    Options may come in any order, and that of a question's first row is kept.
    """

    def __init__(self, database: sqlite3.Connection) -> None:
        database.executescript(_SCHEMA)
        self._run = database.execute
        self._files: dict[Origin, int] = {}
        self._notices = Notices()

    def add(self, entry: Entry, row: Row) -> None:
        """Keep one agent's part of a question. `row` is where it was found."""
        question = entry.question
        file = self._files.setdefault(row.origin, len(self._files))
        digest = _digest(question)
        match = self._run(_MATCH, {"digest": digest, "file": file, "id": question.id}).fetchone()
        if match and question.choices:
            question = self._in_order(question, tuple(json.loads(match[2])["choices"]), row)
        replies = json.dumps(question.to_json().get("candidates", []))
        part = json.dumps([entry.sample, *((c.agent, c.round) for c in question.candidates[:1])])
        earlier = None
        if question.id:
            earlier = self._run(
                "SELECT place FROM parts WHERE file = ? AND id = ? AND part = ?",
                (file, question.id, part),
            ).fetchone()
        if earlier:
            raise CredaxError(
                f"{row.place}: duplicate id {excerpt(question.id)} for one agent, first at "
                f"{earlier[0]}. If these are several samples, number them in a 'sample' column"
            )
        number = (
            self._update(match, question, row) if match else self._insert(digest, question, row)
        )
        self._run(
            "INSERT INTO parts VALUES (?, ?, ?, ?, ?, ?)",
            (number, file, question.id, part, replies, row.place),
        )

    def _in_order(self, question: Question, choices: tuple[str, ...], row: Row) -> Question:
        if question.choices == choices:
            return question
        self._notices.give(
            "order",
            f"{row.place} has its options in another order than an earlier row. In such rows, the "
            "letters of the gold and of the replies are changed to fit the earlier order",
        )
        return reordered(question, choices)

    def _insert(self, digest: bytes, question: Question, row: Row) -> int | None:
        record = json.dumps(replace(question, candidates=()).to_json())
        return self._run(
            "INSERT INTO questions VALUES (NULL, ?, ?, ?, ?, ?)",
            (digest, question.gold, record, row.place, row.origin.stem),
        ).lastrowid

    def _update(self, match: tuple[Any, ...], question: Question, row: Row) -> int:
        number, gold, record, place = match
        if question.aliases or question.kind != "auto":
            record = json.dumps(
                _completed(Question.from_json(json.loads(record)), question).to_json()
            )
            self._run("UPDATE questions SET record = ? WHERE number = ?", (record, number))
        if gold is None:
            self._run("UPDATE questions SET gold = ? WHERE number = ?", (question.gold, number))
        elif not _has_gold(question, gold):
            raise CredaxError(
                f"{row.place}: the gold is {excerpt(question.gold)}, "
                f"but {excerpt(gold)} for the same question at {place}"
            )
        return int(number)

    def questions(self) -> Iterator[tuple[Question, str, str]]:
        """Each joined question, with the place and the file stem of its first row."""
        names = _agent_names(list(self._files))
        answered: Counter[str] = Counter()
        total = doubled = 0
        stored = self._run("SELECT number, gold, record, place, stem FROM questions")
        for number, gold, record, place, stem in stored:
            parts = self._run(_PARTS, (number,)).fetchall()
            self._note_copies(parts)
            replies = [
                (file, reply | {"agent": reply["agent"] or names[file]})
                for file, _, listed, _ in parts
                for reply in json.loads(listed)
            ]
            turns_by_file = {(file, reply["agent"], reply["round"]) for file, reply in replies}
            turns = {(agent, turn) for _, agent, turn in turns_by_file}
            doubled += len(turns_by_file) > len(turns)
            answered.update({agent for agent, _ in turns})
            total += 1
            joined = {"gold": gold, "candidates": [reply for _, reply in replies]}
            yield Question.from_json(json.loads(record) | joined), place, stem
        _note_gaps(answered, total, doubled)

    def _note_copies(self, parts: list[tuple[Any, ...]]) -> None:
        """Rows without an id may be an agent's samples, or one row that was saved again."""
        copies = Counter(part[:3] for part in parts if part[2] != "[]")
        if repeated := next((part for part in parts if copies[part[:3]] > 1), None):
            self._notices.give(
                "copies",
                f"{repeated[3]}: this row stands {copies[repeated[:3]]} times, and each duplicate "
                "counts as a sample of its agent. Remove them, or number them in a 'sample' column",
            )


def _digest(question: Question) -> bytes:
    """Equal for questions that differ only in their spacing and in the order of their options."""
    wording = [question.question.split(), sorted(question.choices or ()), question.images]
    return hashlib.blake2b(json.dumps(wording).encode(), digest_size=16).digest()


def _has_gold(question: Question, gold: str) -> bool:
    """Whether the question's gold, if any, is `gold`. Two options may have one text."""
    if question.gold is None or question.gold == gold:
        return True
    texts = dict(zip(ascii_uppercase, question.choices or (), strict=False))
    if question.gold in texts and gold in texts:
        return texts[question.gold] == texts[gold]
    return same_answer(question.gold, gold, question.kind)


def _completed(first: Question, later: Question) -> Question:
    """A question with the kind and the aliases that a later row adds."""
    return replace(
        first,
        kind=later.kind if first.kind == "auto" else first.kind,
        aliases=tuple(dict.fromkeys(first.aliases + later.aliases)),
    )


def _agent_names(files: list[Origin]) -> list[str]:
    """For rows that name no agent: their file's name, or its folder's where that tells more."""
    stems = Counter(file.file_stem for file in files if file.path)

    def name(file: Origin) -> str:
        if file.path is None:
            return file.stem
        if harness.task_of(file.path) or stems[file.file_stem] > 1:
            return file.path.absolute().parent.name
        return file.file_stem

    return [name(file) for file in files]


def _note_gaps(answered: Counter[str], total: int, doubled: int) -> None:
    if gaps := [f"{agent} {count:,}" for agent, count in sorted(answered.items()) if count < total]:
        warnings.warn(
            f"of {total:,} joined questions, some agents answered fewer: {', '.join(gaps)}. "
            "Rows are joined where their question and options read the same",
            CredaxWarning,
            stacklevel=2,
        )
    if doubled:
        warnings.warn(
            f"one agent answers in several files on {doubled:,} questions, and these count as its "
            "samples. If they are different models, give each its own name or folder",
            CredaxWarning,
            stacklevel=2,
        )
