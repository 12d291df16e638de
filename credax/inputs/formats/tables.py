"""Tables as spreadsheets save them and as MMLU is published: where they start, and their rows."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple, TextIO

from credax.errors import CredaxError
from credax.inputs.fields.columns import header_score, list_keys
from credax.inputs.formats.json_records import MAX_RECORD_CHARACTERS, limited_lines
from credax.inputs.rows import Origin, Row, excerpt, notice

_SEPARATORS = ",\t;|"

HEAD_LINES = 50
_MMLU_HEADER = ["question", "A", "B", "C", "D", "gold"]
_MMLU_SPLIT = re.compile(r"_(test|val|dev|train)$", re.IGNORECASE)

_ID = re.compile(r"[\w.#-]*[0-9][\w.-]*")  # 7, q7, #7, Mercury_7175875
# A cell this many times as long as any other in its row is hardly one of four options.
_STANDS_OUT = 2


class TableRow(NamedTuple):
    """The cells of a row, and the line on which it starts."""

    number: int
    cells: list[str]


class TableStart(NamedTuple):
    """A table's separator and first line. Without `has_header`, the columns are MMLU's."""

    separator: str
    line: int
    has_header: bool


def table_rows(stream: TextIO, origin: Origin, columns: Mapping[str, str]) -> Iterator[Row]:
    """The rows of a CSV or TSV file, below a header that may have a title above it."""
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
        header, constant = _MMLU_HEADER, {"group": _MMLU_SPLIT.sub("", origin.file_stem)}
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


def find_start(
    tables: Mapping[str, list[TableRow]], origin: Origin, columns: Mapping[str, str]
) -> TableStart:
    """Choose among `tables`: a file's first rows as each separator cuts them, the usual first."""
    for separator, rows in tables.items():
        if body := _mmlu_rows(rows, columns):
            _check_headerless(body, origin)
            return TableStart(separator, body[0].number, has_header=False)

    def merit(found: tuple[str, TableRow]) -> tuple[int, int]:
        """The most known names wins, then the most cells, then the first."""
        return header_score(found[1].cells, columns), _filled(found[1])

    separator, header = max(((mark, row) for mark in tables for row in tables[mark]), key=merit)
    names, width = merit((separator, header))
    # One usual name, below rows as wide, is a cell that happens to read "problem" or "input".
    above = [_filled(row) for row in tables[separator] if row.number < header.number]
    by_chance = names == 1 and "question" not in columns and 1 < width <= max(above, default=0)
    if names and not by_chance:
        return TableStart(separator, header.number, has_header=True)
    widest = max((row.cells for rows in tables.values() for row in rows[:5]), key=len)
    wanted = repr(columns["question"]) if "question" in columns else "the question"
    raise CredaxError(
        f"{origin.name}: no header in the first {HEAD_LINES} lines has a column for {wanted}; "
        f"found {list_keys(widest)}. Name it with --column question=NAME"
    )


def _filled(row: TableRow) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _mmlu_rows(rows: list[TableRow], columns: Mapping[str, str]) -> list[TableRow]:
    """The rows of six cells that end in a letter, if they are the first and at least half."""
    stripped = [TableRow(row.number, [cell.strip() for cell in row.cells]) for row in rows]
    body = [row for row in stripped if any(row.cells[1:])]  # without a title
    if not body:
        return []
    first = [cell.upper() for cell in body[0].cells]
    if header_score(first, columns) and {"A", "B"} <= set(first):
        return []
    fitting = [row for row in body if _ends_in_a_letter(row.cells)]
    return fitting if fitting[:1] == body[:1] and 2 * len(fitting) >= len(body) else []


def _ends_in_a_letter(cells: list[str]) -> bool:
    gold, *beyond = cells[len(_MMLU_HEADER) - 1 :] or [""]
    return gold.upper() in ("A", "B", "C", "D") and not any(beyond)


def _check_headerless(rows: list[TableRow], origin: Origin) -> None:
    """An id, a question, three options and a letter are six cells too."""
    numbered = all(_ID.fullmatch(row.cells[0]) for row in rows)
    if numbered or all(_asks_in_second_cell(row.cells) for row in rows):
        raise CredaxError(
            f"{origin.name}, line {rows[0].number}: the table has no header, and its first cell, "
            f"{excerpt(rows[0].cells[0])}, does not look like the question. Add a first line that "
            "names the columns, such as id,question,A,B,C,gold"
        )
    if not _MMLU_SPLIT.search(origin.file_stem):
        notice(
            f"{origin.name} has no header, and is read as MMLU is: {','.join(_MMLU_HEADER)}. "
            "If the columns are others, add a first line that names them"
        )


def _asks_in_second_cell(cells: list[str]) -> bool:
    second, others = cells[1], [cells[0], *cells[2:5]]
    if any(cell.endswith("?") for cell in others):
        return False
    return second.endswith("?") or len(second) > _STANDS_OUT * max(map(len, others))
