"""The next questions of a run's random order, as a sheet to fill in."""

from pathlib import Path
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any

from credax.errors import CredaxError
from credax.inputs import Question
from credax.plumbing.files import Output
from credax.plumbing.tables import SHEET_ROWS, table_chunks
from credax.runs.store.jsonl import encode

if TYPE_CHECKING:
    from credax.runs.result import Run

_SHEET = Output("a label sheet")
_WIDTHS = {"id": 16, "question": 80, "options": 40, "pick": 20, "gold": 20}  # in a workbook


def write_sheet(run: "Run", path: Path, count: int, force: bool) -> Path:
    """See `Run.write_sheet`."""
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".xlsx", ".jsonl"):
        raise CredaxError(f"cannot write a sheet to {path}: name a .csv, .xlsx or .jsonl file")
    if not 0 < count < SHEET_ROWS:
        raise CredaxError(f"a sheet holds from 1 to {SHEET_ROWS - 1:,} questions, not {count:,}")
    rows = [_row(run.question(id), run[id].answer) for id in run.sample.to_label()[:count]]
    if not rows:
        raise CredaxError(f"every question of {run.path} has a label already")
    names = [name for name in _WIDTHS if name != "options" or any(row[name] for row in rows)]
    rows = [{name: row.get(name) for name in names} for row in rows]
    columns = {name: ("string", _WIDTHS[name]) for name in names}
    chunks = (
        map(encode, rows) if suffix == ".jsonl" else table_chunks(suffix, columns, rows, wrap=True)
    )
    _SHEET.write(path, chunks, force)
    return path


def _row(question: Question, pick: str | None) -> dict[str, Any]:
    lettered = zip(ascii_uppercase, question.choices or (), strict=False)
    options = "\n".join(f"{letter}. {text}" for letter, text in lettered) or None
    return {"id": question.id, "question": question.question, "options": options, "pick": pick}
