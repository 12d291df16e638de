"""The records of a JSON file, one at a time: `json` reads lines, and `ijson` the rest."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

import ijson

from credax.errors import CredaxError
from credax.plumbing.text import start_of

MAX_RECORD_CHARACTERS = 32_000_000  # leaves room for images as data URLs
_MAX_DEPTH = 32

_CHUNK = 1 << 17  # characters that `ijson` is given at a time
_BETWEEN_RECORDS = " \t\r\n,\ufeff"  # files joined with `cat` keep their byte-order marks
_UNFINISHED_LINE = re.compile(r"\{(?:[^\r\n]*[^\s,}])?[ \t,]*[\r\n]")
_LEVELS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_HINTS = {
    "premature EOF": ". Is the file cut off?",
    "Unterminated": ". Is the file cut off?",
    "NaN": ". Write null for NaN, or save one record on each line",
    "overflow": ". Put so long a number in quotes, or save one record on each line",
}
_TOO_LONG = "the record is longer than {:,} characters"
_TOO_DEEP = f"the record is nested more than {_MAX_DEPTH} levels deep"


class Record(NamedTuple):
    """A value and the line it ends on. `item` counts from 1 in a list, and is None outside."""

    value: Any
    line: int
    item: int | None = None


def json_records(stream: TextIO, name: str, *, keep_going: bool = False) -> Iterator[Record]:
    """The values of a file that has just been opened: one on each line, indented, or in a list.

    Args:
        stream: The open file.
        name: Its name, for messages.
        keep_going: In JSON Lines, give a faulty line's `CredaxError` as its value and read on.
            No record may then span lines, unless the file is a list.

    Raises:
        CredaxError: If the JSON is broken, or a record is too long or too deep.
    """
    start = start_of(stream).lstrip(_BETWEEN_RECORDS)
    if start.startswith("[") or (_UNFINISHED_LINE.match(start) and not keep_going):
        yield from _streamed(_Feed(stream), name, in_list=start.startswith("["))
        return
    for number, line in enumerate(limited_lines(stream, name), 1):
        if text := line.strip(_BETWEEN_RECORDS):
            try:
                value = _DECODER.decode(text)
                if text.count("{") + text.count("[") > _MAX_DEPTH and _depth(value) > _MAX_DEPTH:
                    raise CredaxError(_TOO_DEEP)
            except (CredaxError, ValueError, RecursionError) as error:
                if not keep_going:
                    raise CredaxError(f"{name}, line {number}: {_cause(error)}") from None
                value = CredaxError(_cause(error))
            yield Record(value, number)


def limited_lines(stream: TextIO, name: str) -> Iterator[str]:
    """The lines of a file. One that is too long for a record is refused before it is all read."""
    for number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD_CHARACTERS + 1), ""), 1):
        if len(line) > MAX_RECORD_CHARACTERS:
            raise CredaxError(f"{name}, line {number}: {_TOO_LONG.format(MAX_RECORD_CHARACTERS)}")
        yield line


class _Feed:
    """A file for `ijson`, a line at most at a time so that `line` is known."""

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._ended_line = stream, True
        self.line = self.record_length = 0

    def read(self, size: int) -> bytes:
        text = self._stream.readline(size)
        if text:
            self.line += self._ended_line
            self._ended_line = text.endswith(("\n", "\r"))
        self.record_length += len(text)
        if self.record_length > MAX_RECORD_CHARACTERS:
            raise CredaxError(_TOO_LONG.format(MAX_RECORD_CHARACTERS))
        return text.encode()


def _streamed(feed: _Feed, name: str, in_list: bool) -> Iterator[Record]:
    # `ijson.items` keeps each level's path, which takes gigabytes for 100,000 open brackets.
    events = ijson.basic_parse(feed, multiple_values=True, use_float=True, buf_size=_CHUNK)
    builder, depth, item = ijson.ObjectBuilder(_Object), 0, 0
    try:
        for event, value in events:
            before, depth = depth, depth + _LEVELS.get(event, 0)
            if depth > _MAX_DEPTH + in_list:
                raise CredaxError(_TOO_DEEP)
            if in_list and event.endswith("array") and 0 in (before, depth):
                continue
            builder.event(event, value)
            if depth <= in_list:
                item, feed.record_length = item + 1, 0
                yield Record(builder.value, feed.line, item if in_list else None)
    except (CredaxError, ijson.JSONError) as error:
        raise CredaxError(f"{name}, line {feed.line}: {_cause(error)}") from None


class _Object(dict[str, Any]):
    """A JSON object, in which a key may not come again with another value."""

    def __setitem__(self, key: str, value: Any) -> None:
        if self.setdefault(key, value) is not value and self[key] != value:
            raise CredaxError(f"the key {key[:60]!r} appears twice with different values")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        checked = _Object()
        for key, value in pairs:
            checked[key] = value
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _depth(value: Any) -> int:
    """How deeply a value is nested. Past `_MAX_DEPTH`, later steps might run out of stack."""
    children = value.values() if isinstance(value, dict) else value
    return 1 + max(map(_depth, children), default=0) if isinstance(value, dict | list) else 0


def _cause(error: Exception) -> str:
    if isinstance(error, CredaxError | RecursionError):
        return _TOO_DEEP if isinstance(error, RecursionError) else str(error)
    cause = " ".join(str(error).partition("(right here)")[0].split())[:200]
    if isinstance(error, json.JSONDecodeError):
        cause = f"{error.msg.removesuffix(' at')} at {error.doc[error.pos : error.pos + 20]!r}"
    hint = next((hint for sign, hint in _HINTS.items() if sign in cause), "")
    return f"not valid JSON: {cause}{hint}"
