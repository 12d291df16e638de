"""From paths, data set names and records to one stream of checked questions."""

import sqlite3
import unicodedata
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from itertools import islice
from os import PathLike
from typing import Any

from credax.errors import CredaxError, CredaxWarning
from credax.inputs.fields.columns import check_fields, header_score, list_keys
from credax.inputs.fields.gold import noting_unmatched, with_printed_list_read
from credax.inputs.fields.values import as_kind
from credax.inputs.formats.files import canonical_split, file_rows, find_files, named_splits
from credax.inputs.ids import IdRegister
from credax.inputs.joining import RowJoin
from credax.inputs.logs import lighteval
from credax.inputs.logs.openai_batch import BatchJoin, is_batch_line
from credax.inputs.own_answers import ReadAnswer, SameAnswer, with_own_answers
from credax.inputs.question import Question
from credax.inputs.records import Entry, RecordReader
from credax.inputs.rows import Origin, Row, excerpt

Source = str | PathLike[str] | Mapping[str, Any] | Question
Sources = Source | Iterable[Source]

_REMEMBERED_NAMES = 10_000


def read_questions(
    sources: Sources,
    *,
    split: str | None = None,
    columns: Mapping[str, str] | None = None,
    agents: Collection[str] | None = None,
    limit: int | None = None,
    kind: str | None = "auto",
    read_answer: ReadAnswer | None = None,
    same_answer: SameAnswer | None = None,
    seed: int = 0,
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
        limit: Stop after this many questions.
        kind: The kind of answer, for questions that name none: auto, maths, literal or text.
        read_answer: From a recorded reply's text to its answer or None, in place of credax's
            rules. It is tried on the gold too.
        same_answer: Whether two answers are the same, in place of credax's test.
        seed: Shuffles options where the right one has a column of its own, as in GPQA.

    Raises:
        CredaxError: On reaching a record that is faulty or ambiguous, or that repeats an id.
    """
    if limit is not None and limit < 1:
        raise CredaxError(f"the limit must be at least 1, not {limit}")
    check_fields(columns or {})
    verbatim = _are_given(read_answer, same_answer)
    reader = RecordReader(columns or {}, as_kind(kind or "auto"), verbatim, seed)
    questions = _checked(sources, split and canonical_split(split), reader, in_memory=False)
    limited = _noting_spellings(_checking_names(islice(questions, limit), reader))
    kept = limited if agents is None else _only_agents(limited, agents)
    return noting_unmatched(_answered(kept, read_answer, same_answer))


def read_records(
    records: Sources,
    kind: str | None = "auto",
    *,
    read_answer: ReadAnswer | None = None,
    same_answer: SameAnswer | None = None,
) -> Iterator[Question]:
    """As `read_questions`, for a few dicts, `Question`s or data frames: nothing goes to disk."""
    reader = RecordReader({}, as_kind(kind or "auto"), _are_given(read_answer, same_answer))
    return _answered(_checked(records, None, reader, in_memory=True), read_answer, same_answer)


def _are_given(read_answer: ReadAnswer | None, same_answer: SameAnswer | None) -> bool:
    for name, function in (("read_answer", read_answer), ("same_answer", same_answer)):
        if function is not None and not callable(function):
            raise CredaxError(f"{name} must be a function, not {excerpt(function)}")
    return read_answer is not None or same_answer is not None


def _answered(
    questions: Iterator[Question], read_answer: ReadAnswer | None, same_answer: SameAnswer | None
) -> Iterator[Question]:
    for question in questions:
        yield with_own_answers(with_printed_list_read(question), read_answer, same_answer)


def _checking_names(questions: Iterator[Question], reader: RecordReader) -> Iterator[Question]:
    yield from questions
    reader.details.check_names()


def _checked(
    sources: Sources, split: str | None, reader: RecordReader, in_memory: bool
) -> Iterator[Question]:
    origins: list[Origin] = []
    with ExitStack() as stack:

        def database() -> sqlite3.Connection:
            # An unnamed one spills to a temporary file, which no crash can leave behind.
            connection = sqlite3.connect(":memory:" if in_memory else "", check_same_thread=False)
            return stack.enter_context(closing(connection))

        ids = IdRegister(None if in_memory else database())
        join = None
        rows = _rows(sources, split, reader.columns, origins)
        for row in _with_logs_read(rows, reader.columns, database):
            entry = reader.read(row)
            if split and not _in_split(entry, row, split):
                continue
            if entry.sample is None:
                yield ids.register(entry.question, row.place, row.origin.stem)
            else:
                join = join or RowJoin(database())
                join.add(entry, row)
        for joined in join.questions() if join else ():
            yield ids.register(*joined)
    if not ids.counts:
        names = ", ".join(origin.name for origin in origins[:5]) or "the input"
        raise CredaxError(f"{names}: no questions" + (f" of the split {split!r}" if split else ""))


def _rows(
    sources: Sources, split: str | None, columns: Mapping[str, str], opened: list[Origin]
) -> Iterator[Row]:
    in_memory = Origin("the input", "question")
    for number, source in enumerate(each_source(sources), 1):
        if isinstance(source, Question | Mapping):
            data = source.to_json() if isinstance(source, Question) else source
            yield Row(data, in_memory, f"record {number}")
        elif isinstance(source, str | PathLike):
            for origin in find_files(source, split):
                if any(origin.name == other.name for other in opened):
                    raise CredaxError(f"{origin.name} is given twice")
                opened.append(origin)
                yield from file_rows(origin, columns)
        else:
            raise CredaxError(f"expected a path or a dict with a question, not {excerpt(source)}")


def _with_logs_read(
    rows: Iterator[Row], columns: Mapping[str, str], database: Callable[[], sqlite3.Connection]
) -> Iterator[Row]:
    """Give the rows of lighteval and of OpenAI batches their fields. A batch's rows come last."""
    batches = None
    for row in rows:
        is_log = is_batch_line(row.data) or lighteval.is_detail(row.data)
        if not is_log or _has_own_question(row, columns):
            yield row
        elif is_batch_line(row.data):
            batches = batches or BatchJoin(database())
            batches.add(row)
        elif detail := lighteval.detail_row(row):
            yield detail
    if batches:
        yield from batches.rows()


def _has_own_question(row: Row, columns: Mapping[str, str]) -> bool:
    keys = [key for key in row.data if isinstance(key, str)]
    return columns.get("question") in keys or header_score(keys, {}) > 0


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


def _in_split(entry: Entry, row: Row, split: str) -> bool:
    if entry.split is not None:
        return canonical_split(entry.split) == split
    if row.origin.split is not None:
        return row.origin.split == split
    path = row.origin.path
    if path is None or not (path.name.startswith(split) or named_splits(path)):
        raise CredaxError(
            f"{row.place}: cannot tell whether this is the split {split!r}, as neither the file's "
            "name nor a 'split' column says. Leave out --split to read all of it"
        )
    return True


def _noting_spellings(questions: Iterator[Question]) -> Iterator[Question]:
    """Names are kept as written, so one that is spelled in two ways splits a group or an agent."""
    seen: set[tuple[str, str]] = set()
    spellings: dict[tuple[str, str], str] = {}
    for question in questions:
        names = {("agents", c.agent) for c in question.candidates}
        names.add(("groups", question.group or ""))
        new_names = sorted(names - seen) if len(seen) < _REMEMBERED_NAMES else []
        for kind, name in new_names:
            seen.add((kind, name))
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            if (first := spellings.setdefault((kind, plain), name)) != name:
                warnings.warn(
                    f"{first!r} and {name!r} (question {question.id}) count as two {kind}; "
                    "spell them alike if they are one",
                    CredaxWarning,
                    stacklevel=2,
                )
        yield question


def _only_agents(questions: Iterator[Question], agents: Collection[str]) -> Iterator[Question]:
    wanted = [name.strip() for name in (agents.split(",") if isinstance(agents, str) else agents)]
    seen: dict[str, None] = {}
    for question in questions:
        seen |= dict.fromkeys(candidate.agent for candidate in question.candidates)
        kept = tuple(c for c in question.candidates if c.agent in wanted)
        yield replace(question, candidates=kept)
    if seen and (missing := [agent for agent in wanted if agent not in seen]):
        raise CredaxError(f"no candidate is by {list_keys(missing)}; found {list_keys(seen)}")
