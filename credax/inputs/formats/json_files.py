"""JSON Lines, JSON lists and lists under a key, as rows."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any, TextIO

from credax.errors import CredaxError
from credax.inputs.fields.columns import header_score
from credax.inputs.formats.json_records import Record, json_records
from credax.inputs.rows import Origin, Row, excerpt

_WRAPPERS = ("questions", "data", "rows", "records", "items", "examples")


def json_rows(stream: TextIO, origin: Origin, columns: Mapping[str, str]) -> Iterator[Row]:
    """The objects of a file that holds them one after another, or in a list."""
    records = json_records(stream, origin.name)
    first = next(records, None)
    if first is None:
        return
    for value, line, item in chain(_unwrapped(first, columns), records):
        row = Row(value, origin, f"line {line}, record {item}" if item else f"line {line}")
        if not isinstance(value, dict):
            raise CredaxError(f"{row.place}: expected a JSON object, found {excerpt(value)}")
        yield row


def _unwrapped(record: Record, columns: Mapping[str, str]) -> list[Record]:
    """The records inside `{"questions": [...]}` and the like; any other record by itself."""
    value: Any = record.value
    if record.item is None and isinstance(value, dict) and not header_score(list(value), columns):
        for key in _WRAPPERS:
            if isinstance(value.get(key), list):
                return [Record(each, record.line, item) for item, each in enumerate(value[key], 1)]
    return [record]
