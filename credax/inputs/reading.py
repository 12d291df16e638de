"""From paths, data set names and records to one stream of checked questions."""

import io
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, Unpack, cast

from credax.errors import CredaxError
from credax.inputs.classes import with_classes_found
from credax.inputs.declared import Declarations, Declared
from credax.inputs.fields.columns import check_fields, list_keys
from credax.inputs.formats.files import canonical_split, file_rows, find_files, is_of_split
from credax.inputs.joining import RowJoin
from credax.inputs.logs.recognising import with_logs_read
from credax.inputs.notices import noting_spellings, noting_unmatched
from credax.inputs.question import Question
from credax.inputs.records import RecordReader
from credax.inputs.rows import Origin, Row, excerpt

Source = str | PathLike[str] | Mapping[str, Any] | Question
Sources = Source | Iterable[Source]

_IN_MEMORY = Origin("the input", "question")


def read_questions(
    sources: Sources,
    *,
    split: str | None = None,
    columns: Mapping[str, str] | None = None,
    agents: Collection[str] | None = None,
    limit: int | None = None,
    seed: int = 0,
    **declared: Unpack[Declarations],
) -> Iterator[Question]:
    """Stream the questions of `sources` in order, in memory that does not grow with their number.

    A source is a file, a folder, "-" for standard input, a data set's name on the Hugging Face
    hub, a dict, a `Question` or a pandas data frame. Answers recorded one to a row are joined by
    question and come last.

    Args:
        sources: One source, or several.
        split: Keep the files or rows of this split. Folders and the hub default to "test".
        columns: The user's name for each field, such as `{"question": "doc.prompt"}`.
        agents: Keep only these agents' candidates.
        limit: Stop after this many questions, counted before they are split into fields.
        seed: Shuffles options where the right one has a column of its own, as in GPQA.
        **declared: `Declarations` about the answers, for the questions that make none.

    Raises:
        CredaxError: On reaching a record that is faulty or ambiguous, or that repeats an id.
    """
    if limit is not None and limit < 1:
        raise CredaxError(f"the limit must be at least 1, not {limit}")
    check_fields(columns or {})
    reader = RecordReader(Declared.of(declared), columns or {}, seed)
    return _streamed(sources, reader, split and canonical_split(split), agents, limit)


def read_records(records: Sources, kind: str | None = None, **declared: Any) -> Iterator[Question]:
    """As `read_questions`, for a few dicts, `Question`s or data frames. No file is involved."""
    reader = RecordReader(Declared.of(cast(Declarations, {"kind": kind, **declared})), columns={})
    rows = (_record_row(record, number) for number, record in enumerate(each_source(records), 1))
    with ExitStack() as stack:
        whole = _assembled(rows, reader, _Ids(None), partial(_database, stack, ":memory:"))
        questions = [question for each in whole for question in reader.finish(each)]
    return with_classes_found(iter(questions), io.BytesIO())


def each_source(sources: Any) -> Iterator[Any]:
    """One source, or each of several. A data frame gives a dict for each row."""
    single = isinstance(sources, str | bytes | Mapping) or not isinstance(sources, Iterable)
    for source in [sources] if single or hasattr(sources, "itertuples") else sources:
        if hasattr(source, "itertuples"):
            frame = source.astype(object).where(source.notna(), None)
            names = [str(name) for name in frame.columns]
            yield from (dict(zip(names, row, strict=True)) for row in frame.itertuples(index=False))
        else:
            yield source


class _Ids:
    """The ids seen so far. With a `database`, they take no memory.

    `counts` tells how many questions have come under each file's stem.
    """

    def __init__(self, database: sqlite3.Connection | None) -> None:
        self._database = database
        self._places: dict[bytes, str] = {}
        self.counts: Counter[str] = Counter()
        if database:
            database.execute("CREATE TABLE ids (id PRIMARY KEY, place) WITHOUT ROWID")

    def register(self, question: Question, place: str, stem: str) -> Question:
        """The question with an id that no earlier one has. `place` is where it was found."""
        if not question.id:
            question = replace(question, id=f"{stem}-{self.counts[stem]}")
        self.counts[stem] += 1
        if first := self._earlier_place(question.id.encode(errors="backslashreplace"), place):
            raise CredaxError(f"{place}: duplicate id {excerpt(question.id)}, first at {first}")
        return question

    def _earlier_place(self, key: bytes, place: str) -> str | None:
        if self._database is None:
            earlier, self._places[key] = self._places.get(key), place
            return earlier
        run = self._database.execute
        if run("INSERT OR IGNORE INTO ids VALUES (?, ?)", (key, place)).rowcount:
            return None
        return str(run("SELECT place FROM ids WHERE id = ?", (key,)).fetchone()[0])


def _streamed(
    sources: Sources,
    reader: RecordReader,
    split: str | None,
    agents: Collection[str] | None,
    limit: int | None,
) -> Iterator[Question]:
    origins: list[Origin] = []
    with ExitStack() as stack:
        database = partial(_database, stack)
        ids = _Ids(database())
        rows = _rows(sources, split, reader.columns, origins)
        rows = with_logs_read(rows, reader.columns, database)
        whole = _assembled(rows, reader, ids, database, split)
        if limit is not None:  # `islice` takes no number past the machine's word
            whole = (question for _, question in zip(range(limit), whole, strict=False))
        whole = noting_spellings(whole)
        kept = whole if agents is None else _only_agents(whole, agents)
        questions = (question for each in kept for question in reader.finish(each))
        spool = stack.enter_context(tempfile.TemporaryFile())
        yield from noting_unmatched(with_classes_found(questions, spool))
    if not ids.counts:
        names = ", ".join(origin.name for origin in origins[:5]) or "the input"
        raise CredaxError(f"{names}: no questions" + (f" of the split {split!r}" if split else ""))
    reader.details.check_names()


def _database(stack: ExitStack, name: str = "") -> sqlite3.Connection:
    """One without a name spills to a temporary file, which no crash can leave behind."""
    return stack.enter_context(closing(sqlite3.connect(name, check_same_thread=False)))


def _rows(
    sources: Sources, split: str | None, columns: Mapping[str, str], opened: list[Origin]
) -> Iterator[Row]:
    for number, source in enumerate(each_source(sources), 1):
        if not isinstance(source, str | PathLike):
            yield _record_row(source, number)
            continue
        for origin in find_files(source, split):
            if any(origin.name == other.name for other in opened):
                raise CredaxError(f"{origin.name} is given twice")
            opened.append(origin)
            yield from file_rows(origin, columns)


def _record_row(record: Any, number: int) -> Row:
    if not isinstance(record, Question | Mapping):
        raise CredaxError(f"record {number} is no dict with a question, but {excerpt(record)}")
    data = record.to_json() if isinstance(record, Question) else record
    return Row(data, _IN_MEMORY, f"record {number}")


def _assembled(
    rows: Iterable[Row],
    reader: RecordReader,
    ids: _Ids,
    database: Callable[[], sqlite3.Connection],
    split: str | None = None,
) -> Iterator[Question]:
    """The questions of `rows`, each with an id of its own and with all its replies."""
    join = None
    for row in rows:
        entry = reader.read(row)
        if split and not is_of_split(row, entry.split, split):
            continue
        if entry.sample is None:
            yield ids.register(entry.question, row.place, row.origin.stem)
        else:
            join = join or RowJoin(database())
            join.add(entry.question, entry.sample, row)
    for joined in join.questions() if join else ():
        yield ids.register(*joined)


def _only_agents(questions: Iterator[Question], agents: Collection[str]) -> Iterator[Question]:
    wanted = [name.strip() for name in (agents.split(",") if isinstance(agents, str) else agents)]
    seen: dict[str, None] = {}
    for question in questions:
        seen |= dict.fromkeys(candidate.agent for candidate in question.candidates)
        kept = tuple(c for c in question.candidates if c.agent in wanted)
        yield replace(question, candidates=kept)
    if seen and (missing := [agent for agent in wanted if agent not in seen]):
        raise CredaxError(f"no candidate is by {list_keys(missing)}; found {list_keys(seen)}")
