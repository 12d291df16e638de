"""Records as a CSV file, a Parquet file or a workbook. In all three, a text stays a text."""

import csv
import io
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from typing import Any

from credax.errors import notify
from credax.plumbing.printing import counted, csv_text, showable
from credax.plumbing.text import well_formed

SUFFIXES = (".csv", ".parquet", ".xlsx")
_PARQUET_ROWS = 10_000  # in each row group
SHEET_ROWS, _CELL_LENGTH = 1_048_576, 32_767  # Excel's limits; it counts in UTF-16
_CUT = " […] "

Record = Mapping[str, Any]
Columns = Mapping[str, tuple[str, int]]
"""Each column's type in Arrow's words, and its width in a workbook."""


def table_chunks(
    suffix: str, columns: Columns, records: Iterable[Record], wrap: bool = False
) -> Iterator[bytes]:
    """The bytes of a file with one of the `SUFFIXES`. A cell that a record lacks is empty.

    A workbook's rows are one line high, unless `wrap` lets them grow to show their texts.
    """
    if suffix.lower() == ".xlsx":
        return _workbook(columns, records, wrap)
    return {".csv": _csv, ".parquet": _parquet}[suffix.lower()](columns, records)


def _csv(columns: Columns, records: Iterable[Record]) -> Iterator[bytes]:
    def line(cells: Iterable[Any]) -> bytes:
        buffer = io.StringIO()
        texts = (csv_text(cell) if isinstance(cell, str) else cell for cell in cells)
        csv.writer(buffer).writerow(texts)
        return buffer.getvalue().encode()

    yield "\ufeff".encode() + line(columns)  # without the mark, Excel misreads UTF-8
    yield from (line(map(record.get, columns)) for record in records)


def _parquet(columns: Columns, records: Iterable[Record]) -> Iterator[bytes]:
    import pyarrow as pa
    from pyarrow import parquet

    def encodable(record: Record) -> Record:
        return {k: well_formed(v) if isinstance(v, str) else v for k, v in record.items()}

    schema = pa.schema({name: pa.type_for_alias(kind) for name, (kind, _) in columns.items()})
    buffer, rows = io.BytesIO(), map(encodable, records)
    with parquet.ParquetWriter(buffer, schema) as writer:
        while batch := list(islice(rows, _PARQUET_ROWS)):
            writer.write_table(pa.Table.from_pylist(batch, schema))
    yield buffer.getvalue()


def _workbook(columns: Columns, records: Iterable[Record], wrap: bool) -> Iterator[bytes]:
    from xlsxwriter import Workbook

    buffer, row, cut = io.BytesIO(), 0, 0
    with Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet("decisions")
        sheet.write_row(0, 0, list(columns), book.add_format({"bold": True}))
        # A text stays one after someone edits its cell, and 3/4 typed in an empty cell is no date.
        layout = {"text_wrap": wrap, "valign": "top"}
        as_text = book.add_format({"quote_prefix": True, "num_format": "@", **layout})
        as_value = book.add_format(layout)
        for column, (kind, width) in enumerate(columns.values()):
            sheet.set_column(column, column, width, as_text if kind == "string" else as_value)
        for row, record in enumerate(records, 1):
            if not wrap:
                sheet.set_row(row, 15.5)
            for column, cell in enumerate(map(record.get, columns)):
                if isinstance(cell, str):
                    whole = showable(cell)
                    text = _fitting_a_cell(whole)
                    cut += text != whole
                    sheet.write_string(row, column, text, as_text)
                elif cell is not None:
                    sheet.write(row, column, cell, as_value)
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, row, len(columns) - 1)
    if cut:
        notify(
            f"a cell holds {_CELL_LENGTH:,} characters, so the middle of {counted(cut, 'text')} "
            "is left out; .csv and .parquet keep them whole"
        )
    yield buffer.getvalue()


def _fitting_a_cell(text: str) -> str:
    """A reply's answer comes last, so the cut is made in the middle."""
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _CELL_LENGTH:
        return text
    half = 2 * ((_CELL_LENGTH - len(_CUT)) // 2)
    return _CUT.join(end.decode("utf-16-le", "ignore") for end in (units[:half], units[-half:]))
