"""JSON Lines and JSON lists, both read one record at a time."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TextIO

from credax.errors import CredaxError
from credax.inputs.columns import header_score
from credax.inputs.rows import MAX_NESTING, MAX_RECORD_CHARACTERS, Origin, Row, excerpt

_CHUNK = 1 << 18
_SEPARATORS = re.compile(r"[\s,\ufeff]*")  # files joined with `cat` keep their byte-order marks
_WRAPPERS = ("questions", "data", "rows", "records", "items", "examples")
_TOO_DEEP = f"the record is nested more than {MAX_NESTING} levels deep"


def json_rows(stream: TextIO, origin: Origin, columns: Mapping[str, str]) -> Iterator[Row]:
    """The objects of a file that holds them one after another, or in a list."""
    cursor = _Cursor(stream, origin.name)
    in_list = False
    count = 0
    while next_character := cursor.peek():
        if next_character == ("]" if in_list else "["):
            in_list = not in_list
            cursor.advance(cursor.index + 1)
            continue
        line = f"line {cursor.line}"
        value = cursor.decode()
        wrapped = None if count or in_list else _wrapped(value, columns)
        for record in [value] if wrapped is None else wrapped:
            count += 1
            position = f"{line}, record {count}" if in_list or wrapped else line
            if not isinstance(record, dict):
                raise CredaxError(
                    f"{origin.name}, {position}: expected a JSON object, found {excerpt(record)}"
                )
            if _too_deep(record):
                raise CredaxError(f"{origin.name}, {position}: {_TOO_DEEP}")
            yield Row(record, origin, position)
    if in_list:
        raise cursor.error("the JSON list is never closed; is the file cut off?")


def _wrapped(value: Any, columns: Mapping[str, str]) -> list[Any] | None:
    """The records of `{"questions": [...]}` and the like."""
    if not isinstance(value, dict) or header_score(list(value), columns):
        return None
    return next((value[key] for key in _WRAPPERS if isinstance(value.get(key), list)), None)


def _too_deep(record: dict[str, Any]) -> bool:
    level: list[Any] = [record]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if value is not record[key] and value != record[key]:
                raise CredaxError(f"the key {excerpt(key)} appears twice with different values")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


class _Cursor:
    """A place in a stream, with enough of the text after it to decode one value."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self.stream, self.name = stream, name
        self.text, self.index, self.line = "", 0, 1

    def error(self, cause: str) -> CredaxError:
        return CredaxError(f"{self.name}, line {self.line}: {cause}")

    def advance(self, index: int) -> None:
        self.line += self.text.count("\n", self.index, index)
        self.index = index

    def peek(self) -> str:
        """The next character after separators, or "" at the end."""
        while True:
            if gap := _SEPARATORS.match(self.text, self.index):
                self.advance(gap.end())
            if self.index < len(self.text):
                return self.text[self.index]
            if not self._extend():
                return ""

    def decode(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.index)
            except json.JSONDecodeError as error:
                # A value that runs past the buffer fails in its last token, or in an open string.
                at_end = error.pos > len(self.text) - 16 or error.msg.startswith("Unterminated")
                if at_end and self._extend():
                    continue
                raise self._invalid(error) from None
            except RecursionError:
                raise self.error(_TOO_DEEP) from None
            except CredaxError as error:
                raise self.error(str(error)) from None
            except ValueError:
                raise self.error("a number has too many digits; put it in quotes") from None
            self.advance(end)
            return value

    def _invalid(self, error: json.JSONDecodeError) -> CredaxError:
        last_line = self.line + self.text.count("\n", self.index, error.pos)
        cause = error.msg.removesuffix(" at").removesuffix(" starting").lower()
        found = self.text[error.pos : error.pos + 20].strip()
        where = f"at {found!r}" if found else "at the end of the file"
        if found and last_line != self.line:
            where += f" on line {last_line}"
        if not found or cause.startswith("unterminated"):
            where += "; is the file cut off?"
        return self.error(f"not valid JSON: {cause} {where}")

    def _extend(self) -> bool:
        pending = len(self.text) - self.index
        if pending >= MAX_RECORD_CHARACTERS:
            raise self.error(f"the record is longer than {MAX_RECORD_CHARACTERS:,} characters")
        more = self.stream.read(min(max(_CHUNK, pending), MAX_RECORD_CHARACTERS - pending))
        if more:
            self.text, self.index = self.text[self.index :] + more, 0
        return bool(more)
