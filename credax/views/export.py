"""A run's decisions as one table, for a spreadsheet or a data frame."""

import csv
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from os import PathLike
from pathlib import Path
from string import ascii_uppercase
from typing import Any

from credax.answers import same_answer
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question
from credax.plumbing.files import Output
from credax.plumbing.printing import counted, csv_text, showable
from credax.plumbing.text import well_formed
from credax.runs.evaluation.polls import read_answers
from credax.runs.result import Run, as_run
from credax.selection import Decision

# Each column's type in Arrow's words, and its width in a workbook.
_COLUMNS = {
    "id": ("string", 16),
    "group": ("string", 12),
    "question": ("string", 50),
    "answer": ("string", 14),
    "option": ("string", 20),
    "lower": ("double", 9),
    "upper": ("double", 9),
    "confidence": ("double", 13),
    "review": ("bool", 10),
    "reasons": ("string", 18),
    "gold": ("string", 14),
    "correct": ("bool", 10),
    "votes": ("int64", 9),
    "used": ("int64", 8),
    "agent": ("string", 20),
    "reply": ("string", 80),
}
_PARQUET_ROWS = 10_000  # in each row group
_SHEET_ROWS, _CELL_LENGTH = 1_048_576, 32_767  # Excel's limits; it counts in UTF-16
_CUT = " […] "

Record = dict[str, Any]


def write_decisions(
    run: Run | str | PathLike[str], out: str | PathLike[str], *, force: bool = False
) -> Path:
    """Write a row for each question: the pick, its bounds, and a reply that gives it.

    Args:
        run: What `credax.run` returned, or the path of a run folder.
        out: The file to write. Its ending, `.csv`, `.parquet` or `.xlsx`, sets the format.
        force: Replace `out` even if it is not an export, or was changed since it was written.

    Returns:
        The path of the file.
    """
    run, path = as_run(run, "an export"), Path(out).expanduser()
    writer = _WRITERS.get(path.suffix.lower())
    if writer is None:
        raise CredaxError(f"cannot export to {path}: name a .csv, .parquet or .xlsx file")
    if writer is _workbook and len(run) >= _SHEET_ROWS:
        raise CredaxError(f"a sheet cannot hold {len(run):,} questions: export .csv or .parquet")
    Output("an export").write(path, writer(map(_record, run.questions, run.decisions)), force)
    return path


def _record(question: Question, decision: Decision) -> Record:
    """A question without a pick has empty cells for its bounds, not zeros."""
    record: Record = dict.fromkeys(_COLUMNS) | {
        "id": question.id,
        "group": question.group,
        "question": question.question,
        "review": decision.review,
        "reasons": "; ".join(decision.reasons) or None,
        "gold": question.gold,
        "correct": None if question.gold is None else question.is_right(decision.answer),
        "used": decision.used,
    }
    if decision.answer is None:
        return record

    backers = [question.candidates[place] for place in _backers(question, decision)]
    options = dict(zip(ascii_uppercase, question.choices or (), strict=False))
    return record | {
        "answer": decision.answer,
        "option": options.get(decision.answer),
        "lower": decision.lower,
        "upper": decision.upper,
        "confidence": decision.confidence,
        "votes": len(backers),
        "agent": backers[0].agent if backers else None,
        "reply": backers[0].text if backers else None,
    }


def _backers(question: Question, decision: Decision) -> list[int]:
    """Where the replies that were heard and give the pick stand among the question's."""
    for entry in decision.answers:
        if entry.answer == decision.answer and entry.candidates:
            return list(entry.candidates)
    # An older credax did not list them.
    return [
        place
        for place, answer in enumerate(read_answers(question, decision))
        if answer is not None and same_answer(answer, decision.answer or "", question.kind)
    ]


def _csv(records: Iterable[Record]) -> Iterator[bytes]:
    def line(cells: Iterable[Any]) -> bytes:
        buffer = io.StringIO()
        texts = (csv_text(cell) if isinstance(cell, str) else cell for cell in cells)
        csv.writer(buffer).writerow(texts)
        return buffer.getvalue().encode()

    yield "\ufeff".encode() + line(_COLUMNS)  # without the mark, Excel misreads UTF-8
    yield from (line(record.values()) for record in records)


def _parquet(records: Iterable[Record]) -> Iterator[bytes]:
    import pyarrow as pa
    from pyarrow import parquet

    def encodable(record: Record) -> Record:
        return {k: well_formed(v) if isinstance(v, str) else v for k, v in record.items()}

    schema = pa.schema({name: pa.type_for_alias(kind) for name, (kind, _) in _COLUMNS.items()})
    buffer, rows = io.BytesIO(), map(encodable, records)
    with parquet.ParquetWriter(buffer, schema) as writer:
        while batch := list(islice(rows, _PARQUET_ROWS)):
            writer.write_table(pa.Table.from_pylist(batch, schema))
    yield buffer.getvalue()


def _workbook(records: Iterable[Record]) -> Iterator[bytes]:
    from xlsxwriter import Workbook

    buffer, row, cut = io.BytesIO(), 0, 0
    with Workbook(buffer, {"in_memory": True}) as book:
        sheet = book.add_worksheet("decisions")
        sheet.write_row(0, 0, list(_COLUMNS), book.add_format({"bold": True}))
        for column, (_, width) in enumerate(_COLUMNS.values()):
            sheet.set_column(column, column, width)
        # With this format, a text stays one even after someone edits its cell.
        as_text = book.add_format({"quote_prefix": True})
        for row, record in enumerate(records, 1):
            sheet.set_row(row, 15.5)  # one line high, however long the reply
            for column, cell in enumerate(record.values()):
                if isinstance(cell, str):
                    whole = showable(cell)
                    text = _fitting_a_cell(whole)
                    cut += text != whole
                    sheet.write_string(row, column, text, as_text)
                elif cell is not None:
                    sheet.write(row, column, cell)
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, row, len(_COLUMNS) - 1)
    if cut:
        warnings.warn(
            f"a cell holds {_CELL_LENGTH:,} characters, so the middle of {counted(cut, 'text')} "
            "is left out; .csv and .parquet keep them whole",
            CredaxWarning,
            stacklevel=2,
        )
    yield buffer.getvalue()


def _fitting_a_cell(text: str) -> str:
    """A reply's answer comes last, so the cut is made in the middle."""
    units = text.encode("utf-16-le")
    if len(units) <= 2 * _CELL_LENGTH:
        return text
    half = 2 * ((_CELL_LENGTH - len(_CUT)) // 2)
    return _CUT.join(end.decode("utf-16-le", "ignore") for end in (units[:half], units[-half:]))


_WRITERS: dict[str, Callable[[Iterable[Record]], Iterator[bytes]]] = {
    ".csv": _csv,
    ".parquet": _parquet,
    ".xlsx": _workbook,
}
