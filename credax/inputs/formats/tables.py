"""CSV and TSV files, as spreadsheets save them and as MMLU is published."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import TextIO

from credax.errors import CredaxError
from credax.inputs.formats.headers import (
    HEAD_LINES,
    MMLU_HEADER,
    MMLU_SPLIT,
    TableRow,
    TableStart,
    find_start,
)
from credax.inputs.formats.json_records import MAX_RECORD_CHARACTERS, limited_lines
from credax.inputs.rows import Origin, Row

_SEPARATORS = ",\t;|"


def table_rows(stream: TextIO, origin: Origin, columns: Mapping[str, str]) -> Iterator[Row]:
    """The rows below the header, which may have a title above it."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    lines = _lines(stream, origin)
    head = list(islice(lines, HEAD_LINES))
    if not any(line.strip() for line in head):
        return
    start = _start(head, origin, columns)
    rows = _split(chain(head[start.line - 1 :], lines), start.separator, origin, start.line)
    yield from rows_from(start, rows, origin, unit="line")


def rows_from(
    start: TableStart, rows: Iterator[TableRow], origin: Origin, unit: str
) -> Iterator[Row]:
    """The records among `rows`, which begin at `start`. Messages count them in `unit`s."""
    if start.has_header:
        header, constant = _column_names(next(rows), origin), {}
    else:
        header, constant = MMLU_HEADER, {"group": MMLU_SPLIT.sub("", origin.file_stem)}
    for row in rows:
        if start.has_header and [cell.strip() for cell in row.cells] == header:
            continue  # tables joined with `cat`
        cells = constant | _record(header, row, origin)
        yield Row(cells, origin, position=f"{unit} {row.number}", separator=start.separator)


def _start(head: list[str], origin: Origin, columns: Mapping[str, str]) -> TableStart:
    usual = "\t" if origin.name.lower().endswith((".tsv", ".tsv.gz")) else ","
    tables = {}
    for separator in usual + _SEPARATORS:
        rows = list(_split(head, separator, origin, strict=False))
        may_be_cut = len(head) == HEAD_LINES and len(rows) > 1 and "\n" in "".join(rows[-1].cells)
        tables[separator] = rows[:-1] if may_be_cut else rows
    return find_start(tables, origin, columns)


def _lines(stream: TextIO, origin: Origin) -> Iterator[str]:
    for number, line in enumerate(limited_lines(stream, origin.name), 1):
        if number == 1 and line.startswith("```"):
            raise CredaxError(f"{origin.name}, line 1: remove the ``` fence around the table")
        yield line.removeprefix("\ufeff")


def _split(
    lines: Iterable[str], separator: str, origin: Origin, first: int = 1, strict: bool = True
) -> Iterator[TableRow]:
    """The rows that hold anything, each with the line that it starts on."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    start = first
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield TableRow(start, cells)
            start = first + reader.line_num
    except csv.Error as error:
        raise CredaxError(
            f"{origin.name}, line {start}: a quoted cell is not closed properly ({error}); "
            'inside quotes, write " as ""'
        ) from None


def _column_names(row: TableRow, origin: Origin) -> list[str]:
    names = [cell.strip() for cell in row.cells]
    named = [name for name in names if name]
    if len(set(named)) < len(named):
        repeated = next(name for name in named if named.count(name) > 1)
        raise CredaxError(f"{origin.name}, line {row.number}: two columns are named {repeated!r}")
    return names


def _record(header: list[str], row: TableRow, origin: Origin) -> dict[str, str]:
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
