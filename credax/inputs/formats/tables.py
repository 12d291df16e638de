"""CSV and TSV files, as spreadsheets save them and as MMLU is published."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import TextIO

from credax._text import unzipped
from credax.errors import CredaxError, CredaxWarning
from credax.inputs.columns import find_layout, header_score, list_keys
from credax.inputs.rows import MAX_RECORD_CHARACTERS, Origin, Row

_DELIMITERS = ",\t;|"
_HEAD_LINES = 50
_MMLU_HEADER = ["question", "A", "B", "C", "D", "gold"]
_MMLU_SPLIT = re.compile(r"_(test|val|dev|train)$", re.IGNORECASE)
_THOUSANDS_OR_DECIMALS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")

Numbered = tuple[int, list[str]]


def table_rows(stream: TextIO, origin: Origin, columns: Mapping[str, str]) -> Iterator[Row]:
    """The rows below the header, which may have a title above it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    lines = _lines(stream, origin)
    head = list(islice(lines, _HEAD_LINES))
    if not any(line.strip() for line in head):
        return
    delimiter, header_line, named = _find_header(head, origin, columns)
    rows = _split(chain(head[header_line - 1 :], lines), delimiter, origin, header_line)
    if named:
        header, constant = _column_names(next(rows), origin), {}
    else:
        header = _MMLU_HEADER
        constant = {
            "group": _MMLU_SPLIT.sub("", unzipped(origin.path).stem if origin.path else origin.stem)
        }
    records = (
        Row(constant | _record(header, row, origin), origin, f"line {row[0]}", of_text=True)
        for row in rows
        if not (named and [cell.strip() for cell in row[1]] == header)  # tables joined with `cat`
    )
    yield from _noting_decimal_marks(records, columns) if delimiter == ";" else records


def _lines(stream: TextIO, origin: Origin) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: stream.readline(MAX_RECORD_CHARACTERS), ""), 1):
        if len(line) == MAX_RECORD_CHARACTERS:
            raise CredaxError(
                f"{origin.name}, line {number}: "
                f"the record is longer than {MAX_RECORD_CHARACTERS:,} characters"
            )
        if number == 1 and line.startswith("```"):
            raise CredaxError(f"{origin.name}, line 1: remove the ``` fence around the table")
        yield line.removeprefix("\ufeff")


def _split(
    lines: Iterable[str], delimiter: str, origin: Origin, first: int = 1, strict: bool = True
) -> Iterator[Numbered]:
    """The rows that hold anything, each with the line that it starts on."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    start = first
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield start, cells
            start = first + reader.line_num
    except csv.Error as error:
        raise CredaxError(
            f"{origin.name}, line {start}: a quoted cell is not closed properly ({error}); "
            'inside quotes, write " as ""'
        ) from None


def _find_header(
    head: list[str], origin: Origin, columns: Mapping[str, str]
) -> tuple[str, int, bool]:
    """The delimiter, the table's first line, and whether that line names the columns."""
    preferred = "\t" if origin.name.lower().endswith(".tsv") else ","
    tables = {
        delimiter: list(_split(head, delimiter, origin, strict=False))
        for delimiter in preferred + _DELIMITERS
    }
    for delimiter, rows in tables.items():
        if mmlu_line := _mmlu_start(rows, columns, complete=len(head) < _HEAD_LINES):
            return delimiter, mmlu_line, False
    # Of equal rows, the one that some delimiter cuts into most cells; then the first.
    score, width, line, delimiter = max(
        (
            (header_score(cells, columns), _filled(cells), line, delimiter)
            for delimiter, rows in tables.items()
            for line, cells in rows
        ),
        key=lambda found: found[:2],
    )
    # One usual name, below rows as wide, is a cell that happens to read "problem" or "input".
    above = [_filled(cells) for start, cells in tables[delimiter] if start < line]
    by_chance = score == 1 and "question" not in columns and 1 < width <= max(above, default=0)
    if score and not by_chance:
        return delimiter, line, True
    widest = max((cells for rows in tables.values() for _, cells in rows[:5]), key=len)
    wanted = repr(columns["question"]) if "question" in columns else "the question"
    raise CredaxError(
        f"{origin.name}: no header in the first {_HEAD_LINES} lines has a column for {wanted}; "
        f"found {list_keys(widest)}. Name it with --column question=NAME"
    )


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _mmlu_start(rows: list[Numbered], columns: Mapping[str, str], complete: bool) -> int | None:
    """The first line of a table without a header: a question, four options and a letter."""
    rows = rows if complete else rows[:-1]  # the last may be cut in a quoted cell
    body = [(line, [cell.strip().upper() for cell in cells]) for line, cells in rows]
    body = [(line, cells) for line, cells in body if any(cells[1:])]
    if not body or (header_score(body[0][1], columns) and {"A", "B"} <= set(body[0][1])):
        return None
    fits = [
        len(cells) > 5 and cells[5] in tuple("ABCD") and not any(cells[6:]) for _, cells in body
    ]
    return body[0][0] if fits[0] and 2 * sum(fits) >= len(body) else None


def _column_names(row: Numbered, origin: Origin) -> list[str]:
    names = [cell.strip() for cell in row[1]]
    named = [name for name in names if name]
    if len(set(named)) < len(named):
        repeated = next(name for name in named if named.count(name) > 1)
        raise CredaxError(f"{origin.name}, line {row[0]}: two columns are named {repeated!r}")
    return names


def _record(header: list[str], row: Numbered, origin: Origin) -> dict[str, str]:
    line, cells = row
    width = len(header)
    while not header[width - 1]:
        width -= 1
    if len(cells) < width or any(cell.strip() for cell in cells[width:]):
        raise CredaxError(
            f"{origin.name}, line {line}: {len(cells)} cells where {width} are expected; "
            "a text that holds the separator or a line break needs quotes around it"
        )
    return {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _noting_decimal_marks(rows: Iterator[Row], columns: Mapping[str, str]) -> Iterator[Row]:
    """Semicolons suggest a locale in which 1,250 is little more than one."""
    gold: tuple[str, ...] | None = None
    for row in rows:
        if gold is None:
            gold = ()
            with suppress(CredaxError):  # reported, with its place, when the row is read
                gold = find_layout(list(row.data), columns).get("gold", ())
        if gold and _THOUSANDS_OR_DECIMALS.fullmatch(value := row.data[gold[0]].strip()):
            gold = ()
            warnings.warn(
                f"{row.place}: the gold {value} is read as {value.replace(',', '')}, since a comma "
                "marks thousands and a point decimals. Save the file that way if it is not",
                CredaxWarning,
                stacklevel=2,
            )
        yield row
