"""Tables in text files and in workbooks: where they start, and their rows.

A workbook's cell is read as the text that it shows, unrounded. A table without a header is MMLU's.
"""

import csv
import datetime
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from fractions import Fraction
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from credax.errors import CredaxError, notify
from credax.inputs.fields.columns import header_score, list_keys
from credax.inputs.fields.values import as_text
from credax.inputs.formats.json_records import MAX_RECORD_CHARACTERS, limited_lines
from credax.inputs.rows import Origin, Row, SheetDate, excerpt
from credax.plumbing.limits import refuse_past

_SEPARATORS = ",\t;|"
_HEAD_LINES = 50
_MMLU_HEADER = ["question", "A", "B", "C", "D", "gold"]
_MMLU_SPLIT = re.compile(r"_(test|val|dev|train)$", re.IGNORECASE)

_ID = re.compile(r"[\w.#-]*[0-9][\w.-]*")  # 7, q7, #7, Mercury_7175875
# A cell this many times as long as any other in its row is hardly one of four options.
_STANDS_OUT = 2

MAX_UNPACKED_BYTES = 200_000_000  # some hundred thousand rows
_MAX_ROWS = 1_048_576  # as in Excel
_DIGITS = 15  # as many as Excel keeps
_LARGEST_DENOMINATOR = 9_999  # of a cell that is formatted as a fraction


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
    head = list(islice(lines, _HEAD_LINES))
    if not any(line.strip() for line in head):
        return
    usual = "\t" if origin.name.lower().endswith((".tsv", ".tsv.gz")) else ","
    tables = {}
    for separator in usual + _SEPARATORS:
        first = list(_split(head, separator, origin, strict=False))
        may_be_cut = (
            len(head) == _HEAD_LINES and len(first) > 1 and "\n" in "".join(first[-1].cells)
        )
        tables[separator] = first[:-1] if may_be_cut else first
    start = _find_start(tables, origin, columns)
    rows = _split(chain(head[start.line - 1 :], lines), start.separator, origin, start.line)
    yield from _rows_from(start, rows, origin, unit="line")


def _rows_from(
    start: TableStart, rows: Iterator[TableRow], origin: Origin, unit: str
) -> Iterator[Row]:
    """The records among `rows`, which begin at `start`. Messages count them in `unit`s."""
    if start.has_header:
        header, constant = [cell.strip() for cell in next(rows).cells], {}
    else:
        header, constant = _MMLU_HEADER, {"group": _MMLU_SPLIT.sub("", origin.file_stem)}
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise CredaxError(f"{origin.name}, line {start.line}: two columns are named {twice[0]!r}")
    width = max(place for place, name in enumerate(header, 1) if name)
    for line, cells in rows:
        if start.has_header and [cell.strip() for cell in cells] == header:
            continue  # tables joined with `cat`
        if len(cells) < width or any(cell.strip() for cell in cells[width:]):
            raise CredaxError(
                f"{origin.name}, line {line}: {len(cells)} cells where {width} are expected; "
                "a text that holds the separator or a line break needs quotes around it"
            )
        named = {name: cell for name, cell in zip(header, cells, strict=False) if name}
        yield Row(constant | named, origin, f"{unit} {line}", start.separator)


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


def _find_start(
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
        f"{origin.name}: no header in the first {_HEAD_LINES} lines has a column for {wanted}; "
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
        notify(
            f"{origin.name} has no header, and is read as MMLU is: {','.join(_MMLU_HEADER)}. "
            "If the columns are others, add a first line that names them"
        )


def _asks_in_second_cell(cells: list[str]) -> bool:
    second, others = cells[1], [cells[0], *cells[2:5]]
    if any(cell.endswith("?") for cell in others):
        return False
    return second.endswith("?") or len(second) > _STANDS_OUT * max(map(len, others))


def workbook_rows(origin: Origin, columns: Mapping[str, str]) -> Iterator[Row]:
    """The rows of the first visible sheet that has a column for the question."""
    with _opened(origin, saved_values=True) as book:
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        filled = [sheet for sheet in sheets if next(_sheet_rows(sheet, origin), None)]
        refusals = []
        for sheet in filled:
            lines = _sheet_rows(sheet, origin)
            head = list(islice(lines, _HEAD_LINES))
            try:
                start = _find_start({",": head}, origin, columns)
            except CredaxError as error:
                refusals.append(error)
                continue
            if others := [other.title for other in filled if other is not sheet]:
                message = f"reading the sheet {sheet.title!r}, not {list_keys(others)}"
                notify(f"{origin.name}: {message}")
            _note_uncalculated(sheet, origin)
            width = max(len(line.cells) for line in head)
            padded = (
                TableRow(number, cells + [""] * (width - len(cells)))
                for number, cells in chain(head, lines)
                if number >= start.line
            )
            yield from _rows_from(start, padded, origin, unit="row")
            return
        if refusals:
            raise refusals[0]


def _opened(origin: Origin, saved_values: bool) -> AbstractContextManager[Any]:
    """The workbook, with each formula as its saved value or else as its text."""
    import openpyxl

    path = origin.path or origin.name
    with _reading(origin), warnings.catch_warnings(action="ignore"):  # on styles and macros
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        refuse_past(MAX_UNPACKED_BYTES, size, "bytes when unpacked", "it is too large")
        return closing(openpyxl.load_workbook(path, read_only=True, data_only=saved_values))


def _note_uncalculated(sheet: Any, origin: Origin) -> None:
    """Libraries save a formula as nothing or as 0, and take any text that opens with = for one."""
    with _opened(origin, saved_values=False) as book, _reading(origin):
        written = book[sheet.title]
        written.reset_dimensions()
        values = chain.from_iterable(islice(sheet.iter_rows(values_only=True), _MAX_ROWS))
        cells = zip(
            chain.from_iterable(islice(written.iter_rows(), _MAX_ROWS)), values, strict=False
        )
        found = next((c for c, value in cells if c.data_type == "f" and value in (None, 0)), None)
    if found is not None:
        notify(
            f"{origin.name}, cell {found.coordinate}: the formula {excerpt(found.value)} is saved "
            "as empty or 0. If that is wrong, open the workbook in a spreadsheet and save it again"
        )


@contextmanager
def _reading(origin: Origin) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the errors of the zip, of the XML parser and of openpyxl
        raise CredaxError(
            f"{origin.name}: not a readable workbook ({error}); save the sheet as CSV UTF-8"
        ) from None


def _sheet_rows(sheet: Any, origin: Origin) -> Iterator[TableRow]:
    with _reading(origin):
        sheet.reset_dimensions()  # some programs record the sheet's size wrongly
        for number, row in enumerate(sheet.iter_rows(), 1):
            refuse_past(_MAX_ROWS, number, "rows or more", "it is too long")
            if not row:  # openpyxl fills a gap with empty rows
                continue
            cells = [_shown(cell.value, cell.number_format or "") for cell in row]
            refuse_past(
                MAX_RECORD_CHARACTERS, sum(map(len, cells)), "characters", "a row is too long"
            )
            if any(cell.strip() for cell in cells):
                yield TableRow(number, cells)


def _shown(value: Any, number_format: str) -> str:
    from openpyxl.utils.escape import unescape

    if value is None or isinstance(value, str):
        return unescape(value or "")
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return SheetDate(str(value).removesuffix(" 00:00:00"))
    if isinstance(value, bool):
        return str(value).upper()
    if "?/" in number_format:
        return str(Fraction(value).limit_denominator(_LARGEST_DENOMINATOR))
    if number_format.endswith("%"):
        return f"{_rounded(100 * value)}%"
    return str(value) if isinstance(value, int) else _rounded(value)


def _rounded(number: float) -> str:
    return as_text(float(f"{number:.{_DIGITS}g}"), "number")
