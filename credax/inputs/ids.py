"""Numbering the questions that have no id, and refusing an id that comes twice."""

import sqlite3
from collections import Counter
from dataclasses import replace

from credax.errors import CredaxError
from credax.inputs.question import Question
from credax.inputs.rows import excerpt


class IdRegister:
    """The ids seen so far. With a `database`, they take no memory.

    `counts` tells how many questions have come under each file's stem.
    """

    def __init__(self, database: sqlite3.Connection | None) -> None:
        self._places: dict[bytes, str] | _PlacesOnDisk = _PlacesOnDisk(database) if database else {}
        self.counts: Counter[str] = Counter()

    def register(self, question: Question, place: str, stem: str) -> Question:
        """The question with an id that no earlier one has. `place` is where it was found."""
        if not question.id:
            question = replace(question, id=f"{stem}-{self.counts[stem]}")
        self.counts[stem] += 1
        key = question.id.encode(errors="backslashreplace")
        if first := self._places.get(key):
            raise CredaxError(f"{place}: duplicate id {excerpt(question.id)}, first at {first}")
        self._places[key] = place
        return question


class _PlacesOnDisk:
    """Where each id was found, as a dict would hold it, but in constant memory."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute
        self._run("CREATE TABLE ids (id PRIMARY KEY, place) WITHOUT ROWID")

    def get(self, key: bytes) -> str | None:
        found = self._run("SELECT place FROM ids WHERE id = ?", (key,)).fetchone()
        return found[0] if found else None

    def __setitem__(self, key: bytes, place: str) -> None:
        self._run("INSERT INTO ids VALUES (?, ?)", (key, place))
