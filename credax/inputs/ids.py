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
        self._database = database
        self._places: dict[bytes, str] = {}
        self.counts: Counter[str] = Counter()
        if database:
            database.execute("CREATE TABLE ids (id PRIMARY KEY, place) WITHOUT ROWID")

    def register(self, question: Question, place: str, stem: str) -> Question:
        """The question with an id that no earlier one has. `place` is where it was found."""
        if not question.id:
            question = replace(question, id=f"{stem}-{self.counts[stem]}")
        self.counts[stem] += 1
        if first := self._earlier_place(question.id.encode(errors="backslashreplace"), place):
            raise CredaxError(f"{place}: duplicate id {excerpt(question.id)}, first at {first}")
        return question

    def _earlier_place(self, key: bytes, place: str) -> str | None:
        if self._database is None:
            earlier, self._places[key] = self._places.get(key), place
            return earlier
        run = self._database.execute
        if run("INSERT OR IGNORE INTO ids VALUES (?, ?)", (key, place)).rowcount:
            return None
        return str(run("SELECT place FROM ids WHERE id = ?", (key,)).fetchone()[0])
