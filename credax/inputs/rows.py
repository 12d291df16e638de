"""What every file format is reduced to, and the limits on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

MAX_RECORD_CHARACTERS = 32_000_000  # leaves room for images as data URLs
MAX_NESTING = 32


@dataclass(frozen=True, eq=False)
class Origin:
    """A source of rows. `stem` starts the id of a question that has none."""

    name: str
    stem: str
    path: Path | None = None


class Row(NamedTuple):
    """One record as it was saved. `position` is for messages, such as "line 3"."""

    data: Mapping[str, Any]
    origin: Origin
    position: str

    @property
    def place(self) -> str:
        return f"{self.origin.name}, {self.position}"


def excerpt(value: object) -> str:
    """A value, quoted and short enough for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
