"""Excel workbooks, with each cell as the text that it shows, unrounded."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager
from fractions import Fraction
from itertools import chain, islice
from typing import Any

from credax.errors import CredaxError
from credax.inputs.fields.columns import list_keys
from credax.inputs.fields.values import as_text
from credax.inputs.formats.json_records import MAX_RECORD_CHARACTERS
from credax.inputs.formats.tables import HEAD_LINES, TableRow, find_start, rows_from
from credax.inputs.rows import Origin, Row, SheetDate, excerpt, notice
from credax.plumbing.limits import refuse_past

MAX_UNPACKED_BYTES = 200_000_000  # some hundred thousand rows
_MAX_ROWS = 1_048_576  # as in Excel
_DIGITS = 15  # as many as Excel keeps
_LARGEST_DENOMINATOR = 9_999  # of a cell that is formatted as a fraction


def workbook_rows(origin: Origin, columns: Mapping[str, str]) -> Iterator[Row]:
    """The rows of the first visible sheet that has a column for the question."""
    with _opened(origin, saved_values=True) as book:
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        filled = [sheet for sheet in sheets if next(_lines(sheet, origin), None)]
        refusals = []
        for sheet in filled:
            lines = _lines(sheet, origin)
            head = list(islice(lines, HEAD_LINES))
            try:
                start = find_start({",": head}, origin, columns)
            except CredaxError as error:
                refusals.append(error)
                continue
            if others := [other.title for other in filled if other is not sheet]:
                message = f"reading the sheet {sheet.title!r}, not {list_keys(others)}"
                notice(f"{origin.name}: {message}")
            _note_uncalculated(sheet, origin)
            width = max(len(line.cells) for line in head)
            padded = (
                TableRow(number, cells + [""] * (width - len(cells)))
                for number, cells in chain(head, lines)
                if number >= start.line
            )
            yield from rows_from(start, padded, origin, unit="row")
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
        notice(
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


def _lines(sheet: Any, origin: Origin) -> Iterator[TableRow]:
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
