"""Sheets of questions go out, and labels come back: on those, from the page or by id."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any

from credax.errors import CredaxError, notify
from credax.inputs import Question, each_source
from credax.inputs.fields.columns import find_key
from credax.inputs.fields.gold import read_gold
from credax.inputs.fields.values import as_choices, as_name, as_text, is_blank
from credax.inputs.formats.files import file_rows
from credax.inputs.notices import note_doubtful_marks
from credax.inputs.rows import Notices, Origin, Row, excerpt
from credax.plumbing.files import Output
from credax.plumbing.tables import SHEET_ROWS, table_chunks
from credax.runs.store.jsonl import encode
from credax.runs.store.schema import Label

if TYPE_CHECKING:
    from credax.runs.result import Run

Labels = str | PathLike[str] | Mapping[str, Any] | Iterable[Any]

CANNOT_TELL = "?"
_SKIPS_NAMED = 20  # further ones are only counted
_COMPARED = 200  # letters and digits from each end of a question, as a long cell loses its middle
_SAYS_NOTHING = re.compile(r"[-–—!?.…,;:_#\s]+|idk|dunno|unsure|not sure|tbd|todo|skip", re.I)
_SHEET = Output("a label sheet")
_WIDTHS = {"id": 16, "question": 80, "options": 40, "pick": 20, "gold": 20}  # in a workbook


def write_sheet(run: "Run", out: str | PathLike[str], count: int, *, force: bool = False) -> Path:
    """Write the next `count` questions of the run's random order, each with an empty `gold`.

    Args:
        out: A `.csv`, `.xlsx` or `.jsonl` file, to fill in and give to `label`.
        count: How many questions. 30 give a first check.
        force: Replace `out` even if it is not an untouched sheet.
    """
    path = Path(out).expanduser()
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


def read_label(question: Question, value: Any) -> tuple[str, tuple[str, ...]]:
    """The gold that a person's `value` stands for, and the other answers that it makes right.

    Raises:
        CredaxError: If it is no answer to this question, or can be read in two ways.
    """
    if isinstance(value, str) and not question.choices:
        value = value.strip()
        with suppress(CredaxError):  # a question past the limits has no answers
            if any(found.answer == value for found in question.found):
                return value, ()
        is_free = question.kind not in ("literal", "exact") and value not in question.classes
        if is_free and _SAYS_NOTHING.fullmatch(value):
            raise CredaxError(f"{excerpt(value)} is not an answer")
    gold, aliases = read_gold(question, value)
    if gold is None:
        raise CredaxError(f"{excerpt(value)} is not an answer")
    return gold, aliases


def relabelled(question: Question, value: Any, choices: Sequence[str] | None) -> Question:
    """The question with a label as its gold. Its own golds stay right unless they disagree.

    A letter means one of the label's own `choices`, which may stand elsewhere in the question.
    """
    if choices and tuple(choices) != question.choices and question.kind != "set":
        letter, _ = read_label(replace(question, choices=tuple(choices)), value)
        value = choices[ascii_uppercase.index(letter)]
    gold, aliases = read_label(question, value)
    if question.gold is not None and question.is_right(gold):
        aliases += (question.gold, *question.aliases)
    return replace(question, gold=gold, aliases=tuple(sorted(set(aliases) - {gold})))


def read_labels(sources: Labels, run: "Run") -> tuple[list[Label], int]:
    """The labels for `run` in the order given, and how many rows were skipped with a notice."""
    labels, skips, notices = [], [], Notices()
    by_text: dict[str, list[str]] = {}
    for row in _rows(sources):
        value, cannot_tell = _gold_cell(row)
        if is_blank(value) and not cannot_tell:
            continue
        try:
            question = _question_of(row, run, by_text)
            labels.append(Label(id=question.id) if cannot_tell else _label(question, value, row))
            note_doubtful_marks(value, row, notices)
        except CredaxError as error:
            skips.append(
                f"{row.place}: the label for {excerpt(_cell(row, 'id'))} is skipped: {error}"
            )
    for message in skips[:_SKIPS_NAMED]:
        notify(message)
    return labels, len(skips)


def _rows(sources: Labels) -> Iterator[Row]:
    in_memory = Origin("the labels", "label")
    if isinstance(sources, Mapping) and "id" not in sources:
        sources = [{"id": id, "gold": gold} for id, gold in sources.items()]
    for number, source in enumerate(each_source(sources), 1):
        if isinstance(source, Mapping):
            yield Row(source, in_memory, f"record {number}")
        elif isinstance(source, str | PathLike):
            path = Path(source).expanduser()
            if not path.is_file():
                raise CredaxError(f"{source}: no such file")
            # The readers find a table's header by its question, which here is named by its id.
            yield from file_rows(Origin(str(source), path.stem, path), {"question": "id"})
        else:
            raise CredaxError(f"expected a file or a dict with an id, not {excerpt(source)}")


def _cell(row: Row, *names: str) -> Any:
    """What a row holds under the first of `names` that it has, in any case."""
    return next((row.data[key] for name in names if (key := find_key(row.data, name))), None)


def _gold_cell(row: Row) -> tuple[Any, bool]:
    """What a row gives as the right answer, and whether it says that nobody could tell."""
    if _cell(row, "cannot_tell") is True:
        return None, True
    value = _cell(row, "gold", "label")
    return value, isinstance(value, str) and value.strip() == CANNOT_TELL


def _label(question: Question, value: Any, row: Row) -> Label:
    read = relabelled(question, value, list(as_choices(_cell(row, "choices")).values()))
    return Label(id=question.id, gold=read.gold, aliases=read.aliases)


def _question_of(row: Row, run: "Run", by_text: dict[str, list[str]]) -> Question:
    """The question that a row means, though a spreadsheet has changed its id from 007 into 7.

    `by_text` has the run's ids for each text, from the first row that needs them on.
    """
    id = as_name(_cell(row, "id"), "id")
    text = _gist(as_text(_cell(row, "question"), "question"))
    found = [each for each in (id, id.removeprefix("'"), id.removesuffix(".0")) if each in run][:1]
    if text and not found:
        for question in () if by_text else run.questions:
            by_text.setdefault(_gist(question.question), []).append(question.id)
        found = by_text.get(text, [])
    if len(found) != 1:
        raise CredaxError("the run has no question with that id")
    question = run.question(found[0])
    if text and text != _gist(question.question):
        raise CredaxError(f"in this run that id asks {excerpt(question.question)}")
    return question


def _gist(text: str) -> str:
    """What is left of a text in whichever way a spreadsheet has saved it."""
    kept = re.sub("[^a-z0-9]", "", text.lower())
    return kept[:_COMPARED] + kept[-_COMPARED:]
