"""What every file format is reduced to, and the limits on it."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from credax.errors import CredaxWarning

MAX_RECORD_CHARACTERS = 32_000_000  # leaves room for images as data URLs
MAX_NESTING = 32


@dataclass(frozen=True, eq=False)
class Origin:
    """A source of rows. `stem` starts the id of a question that has none."""

    name: str
    stem: str
    path: Path | None = None


class Row(NamedTuple):
    """One record as it was saved. `position` is for messages, such as "line 3".

    In a row `of_text`, as a table's is, a list can only have been saved as its printed form.
    """

    data: Mapping[str, Any]
    origin: Origin
    position: str
    of_text: bool = False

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
