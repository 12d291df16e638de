"""The records of a JSON file, one at a time: `json` reads lines, and `json_stream` the rest."""

import json
import math
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TextIO

import json_stream
from json_stream.base import StreamingJSONList, StreamingJSONObject
from json_stream.select_tokenizer import default_tokenizer
from json_stream.tokenizer import TokenType

from credax.errors import CredaxError

MAX_RECORD_CHARACTERS = 32_000_000  # leaves room for images as data URLs
_MAX_DEPTH = 32

_CHUNK = 1 << 16  # characters read at a time
_BETWEEN_RECORDS = " \t\r\n,\ufeff"  # files joined with `cat` keep their byte-order marks
_TOO_DEEP = f"the record is nested more than {_MAX_DEPTH} levels deep"
_ESCAPE = re.compile(
    r"""
      \\\\                                              # a backslash, which starts no escape
    | \\ud[89ab][0-9a-f]{2} \\ud[c-f][0-9a-f]{2}        # a whole emoji: \ud83d\ude00
    | (?P<half> \\ud[89a-f][0-9a-f]{2} )                # a reply cut off inside one: \ud83d
    """,
    re.VERBOSE | re.IGNORECASE,
)
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


class Record(NamedTuple):
    """A value and the line it starts on. `item` counts from 1 in a list, and is None outside."""

    value: Any
    line: int
    item: int | None = None


def json_records(stream: TextIO, name: str, *, keep_going: bool = False) -> Iterator[Record]:
    """The values of a file that holds them one after another, or in a list.

    Args:
        stream: The open file.
        name: Its name, for messages.
        keep_going: In JSON Lines, give a faulty line's `CredaxError` as its value and read on.
            No record may then span lines, unless the file is a list.

    Raises:
        CredaxError: If the JSON is broken, or a record is too long or too deep.
    """
    number, started = 0, False
    while line := stream.readline(_CHUNK):
        number += 1
        is_list = line.lstrip(_BETWEEN_RECORDS).startswith("[")
        if is_list and not (keep_going and started):
            yield from _streamed(_Feed(line, stream, number), name)
            return
        if not line.endswith(("\n", "\r")):
            line += stream.readline(max(MAX_RECORD_CHARACTERS - len(line), 0) + 1)
        if len(line) > MAX_RECORD_CHARACTERS:
            raise CredaxError(f"{name}, line {number}: {_too_long()}")
        started = started or bool(line.strip(_BETWEEN_RECORDS))
        try:
            values = list(_line_values(line))
        except (CredaxError, ValueError, RecursionError) as error:
            if keep_going:
                values = [CredaxError(_cause(error))]
            elif isinstance(error, json.JSONDecodeError) and error.pos == len(error.doc):
                # Sound as far as it goes, so the record goes on in the next line.
                yield from _streamed(_Feed(line, stream, number), name)
                return
            else:
                raise CredaxError(f"{name}, line {number}: {_cause(error)}") from None
        yield from (Record(value, number) for value in values)


def json_members(
    stream: TextIO, name: str, listed: str | None, skipped: Collection[str]
) -> Iterator[tuple[str, Any]]:
    """The keys and values of a file that is one object, which may be longer than a record.

    Args:
        stream: The open file.
        name: Its name, for messages.
        listed: The key of a list whose items are given one at a time, each with that key.
        skipped: Keys that are passed over, in the object and in those items.
    """
    feed = _Feed(stream.readline(_CHUNK), stream, line=1)

    def members(value: Any) -> Iterator[tuple[str, Any]]:
        if not isinstance(value, StreamingJSONObject):
            raise CredaxError("expected a JSON object")
        for key, member in value.items():
            feed.start_record(is_kept=key not in skipped)
            if key not in skipped:
                yield key, member

    with feed.naming_faults(name):
        for document in json_stream.load_many(feed.chunks(), tokenizer=_tokens):
            for key, value in members(document):
                if key == listed and isinstance(value, StreamingJSONList):
                    for item in value:
                        yield key, {inner: _built(member) for inner, member in members(item)}
                else:
                    yield key, _built(value)


def _line_values(line: str) -> Iterator[Any]:
    while line := line.lstrip(_BETWEEN_RECORDS):
        value, end = _DECODER.raw_decode(line)
        _check_depth(value)
        yield value
        line = line[end:]


def _streamed(feed: "_Feed", name: str) -> Iterator[Record]:
    count = 0
    with feed.naming_faults(name):
        for document in json_stream.load_many(feed.chunks(), tokenizer=_tokens):
            in_list = isinstance(document, StreamingJSONList)
            for value in document if in_list else [document]:
                feed.start_record()
                count += 1
                yield Record(_built(value), feed.start, count if in_list else None)


class _Feed:
    """The rest of a file for the tokenizer, a line at most at a time so that `line` is known."""

    def __init__(self, first: str, stream: TextIO, line: int) -> None:
        self._first, self._stream = first, stream
        self.line = self.start = line  # `start` is the line of the latest record
        self._room: float = MAX_RECORD_CHARACTERS
        self._failure: Exception | None = None  # kept here, as the tokenizer would reword it

    def start_record(self, is_kept: bool = True) -> None:
        """A record that is not kept takes no memory, and may be of any length."""
        self.start = self.line
        self._room = MAX_RECORD_CHARACTERS if is_kept else math.inf

    @contextmanager
    def naming_faults(self, name: str) -> Iterator[None]:
        """Turn what goes wrong in parsing into an error with the file's `name` and line."""
        try:
            yield
        except (CredaxError, ValueError, OSError, RecursionError) as error:
            if not self._failure:
                where = f" (in or after the record of line {self.start})" * (self.start < self.line)
                raise CredaxError(f"{name}, line {self.line}: {_cause(error)}{where}") from None
        if isinstance(self._failure, CredaxError):
            raise CredaxError(f"{name}, line {self.start}: {self._failure}")
        if self._failure:
            raise self._failure

    def chunks(self) -> Iterator[bytes]:
        try:
            chunk = self._first
            while chunk:
                chunk = self._to_end_of_escape(chunk)
                self._room -= len(chunk)
                if self._room < 0:
                    raise CredaxError(_too_long())
                yield _without_half_characters(chunk.removeprefix("\ufeff")).encode() or b" "
                ended_line = chunk.endswith(("\n", "\r"))
                chunk = self._stream.readline(_CHUNK)
                self.line += bool(chunk) and ended_line
        except Exception as error:
            self._failure = error

    def _to_end_of_escape(self, chunk: str) -> str:
        while (
            "\\" in chunk[-_LONGEST_ESCAPE:]
            and not chunk.endswith(("\n", "\r"))
            and len(chunk) <= MAX_RECORD_CHARACTERS
            and (more := self._stream.readline(_CHUNK))
        ):
            chunk += more
        return chunk


def _without_half_characters(text: str) -> str:
    """The tokenizer refuses what `json` lets through, so it gets U+FFFD for those escapes."""
    return _ESCAPE.sub(lambda escape: r"\ufffd" if escape["half"] else escape[0], text)


def _tokens(file: Any) -> Iterator[tuple[int, Any]]:
    """Without commas, which `json_stream` does not need, so that a spare one does no harm."""
    tokens = default_tokenizer(file, buffering=_CHUNK + 4, correct_cursor=False)
    return (token for token in tokens if token != (TokenType.OPERATOR, ","))


def _built(value: Any, depth: int = 0) -> Any:
    """A streamed value as plain lists and dicts."""
    if isinstance(value, int):
        str(value)  # raises, as `json` does, for more digits than Python will print
    if not isinstance(value, StreamingJSONObject | StreamingJSONList):
        return value
    if depth == _MAX_DEPTH:
        raise CredaxError(_TOO_DEEP)
    if isinstance(value, StreamingJSONList):
        return [_built(item, depth + 1) for item in value]
    return _without_repeats([(key, _built(item, depth + 1)) for key, item in value.items()])


def _check_depth(value: Any) -> None:
    level: Iterable[Any] = [[value]]
    for _ in range(_MAX_DEPTH + 1):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise CredaxError(_TOO_DEEP)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        for key, value in pairs:
            if value is not record[key] and value != record[key]:
                raise CredaxError(f"the key {key[:60]!r} appears twice with different values")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)


def _too_long() -> str:
    return f"the record is longer than {MAX_RECORD_CHARACTERS:,} characters"


def _cause(error: Exception) -> str:
    """Either library's error in words for the file's owner."""
    if isinstance(error, CredaxError):
        return str(error)
    if isinstance(error, RecursionError):
        return _TOO_DEEP
    if isinstance(error, json.JSONDecodeError):
        found = error.doc[error.pos : error.pos + 20].strip()
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        cause += f" at {found!r}" if found else " at the end of the line"
    else:
        cause = str(error)[:200].partition(" at index")[0]
    if "integer string conversion" in cause:
        return "a number has too many digits; put it in quotes"
    if cause.startswith("Unterminated"):
        cause += "; it is never closed, so is the file cut off?"
    return f"not valid JSON: {cause[:1].lower()}{cause[1:]}"
