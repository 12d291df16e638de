"""What every file format is reduced to."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from credax._text import unzipped
from credax.errors import CredaxWarning


@dataclass(frozen=True, eq=False)
class Origin:
    """A source of rows. `stem` starts the id of a question that has none."""

    name: str
    stem: str
    path: Path | None = None

    @property
    def file_stem(self) -> str:
        """The file's name without its suffixes for format and compression."""
        return unzipped(self.path).stem if self.path else self.stem


class Row(NamedTuple):
    """One record as it was saved. `position` is for messages, such as "line 3".

    Only a table's row has a `separator`. Its cells are all text, so a list is a printed one.
    """

    data: Mapping[str, Any]
    origin: Origin
    position: str
    separator: str | None = None

    @property
    def place(self) -> str:
        return f"{self.origin.name}, {self.position}"


class Notices:
    """Gives the first notice on each topic, so that a file's every row does not repeat it."""

    def __init__(self) -> None:
        self._topics: set[str] = set()

    def give(self, topic: str, message: str) -> None:
        if topic not in self._topics:
            self._topics.add(topic)
            warnings.warn(message, CredaxWarning, stacklevel=2)


def excerpt(value: object) -> str:
    """A value, quoted and short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
