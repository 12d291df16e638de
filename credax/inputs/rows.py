"""What every file format is reduced to."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from credax.errors import CredaxError, notify
from credax.plumbing.text import unzipped

_EXCERPT_LENGTH = 60


@dataclass(frozen=True)
class Origin:
    """A source of rows. `stem` starts the id of a question that has none.

    `split` is set where the source is known to hold just that one.
    """

    name: str
    stem: str
    path: Path | None = None
    split: str | None = None

    @cached_property
    def folder(self) -> Path:
        """Where the files that its rows name are looked for."""
        return self.path.parent if self.path else Path()

    @property
    def file_stem(self) -> str:
        """The file's name without its suffixes for format and compression."""
        return unzipped(self.path).stem if self.path else self.stem


class Row(NamedTuple):
    """One record as it was saved. `position` is for messages, such as "line 3".

    Only a table's row has a `separator`. Its cells are all text, so a list is a printed one.
    Only a row of another tool's log has `fields`, which are what its known layout says.
    """

    data: Mapping[str, Any]
    origin: Origin
    position: str
    separator: str | None = None
    fields: Mapping[str, Any] | None = None

    @property
    def place(self) -> str:
        return f"{self.origin.name}, {self.position}"


class SheetDate(str):
    """A workbook's cell that holds a date or a time, which may have been typed as 3/4 or 3:4."""


class CutOff(str):
    """A reply's text, of which its log says that it met the token limit."""


@contextmanager
def laid_out_as(layout: str, place: str) -> Iterator[None]:
    """Refuse a record whose parts are missing or are not of the types that `layout` has."""
    try:
        yield
    except CredaxError as error:
        raise CredaxError(f"{place}: {error}") from None
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        raise CredaxError(f"{place}: not laid out as in {layout} ({error!r})") from None


@contextmanager
def temporary_database(schema: str, spills: bool = True) -> Iterator[sqlite3.Connection]:
    """For what waits while rows stream by. If it `spills`, no crash can leave its file behind."""
    with closing(
        sqlite3.connect("" if spills else ":memory:", check_same_thread=False)
    ) as database:
        database.executescript(schema)
        yield database


class Notices:
    """Gives the first notice on each topic, so that a file's every row does not repeat it."""

    def __init__(self) -> None:
        self._topics: set[str] = set()

    def give(self, topic: str, message: str) -> None:
        if topic not in self._topics:
            self._topics.add(topic)
            notify(message)


def excerpt(value: object) -> str:
    """A value, quoted and short enough for a message."""
    text = repr(value)
    return text if len(text) <= _EXCERPT_LENGTH else f"{text[: _EXCERPT_LENGTH - 3]}..."
