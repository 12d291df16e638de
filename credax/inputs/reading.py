"""From paths, data set names and records to one stream of checked questions."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any, Unpack, cast

from credax.errors import CredaxError
from credax.inputs.classes import with_classes_found
from credax.inputs.declared import Declarations, Declared
from credax.inputs.fields.columns import check_fields, header_score, list_keys
from credax.inputs.formats.files import canonical_split, file_rows, find_files, is_of_split
from credax.inputs.joining import assembled
from credax.inputs.logs import harness, lighteval, openai_batch
from credax.inputs.notices import noting_spellings, noting_unmatched
from credax.inputs.question import Question
from credax.inputs.records import RecordReader
from credax.inputs.rows import Notices, Origin, Row, excerpt, temporary_database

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
    split, origins = split and canonical_split(split), list[Origin]()
    rows = _rows(sources, split, reader.columns, origins)
    entries = map(reader.read, _logged_once(_with_logs_read(rows, reader.columns)))
    whole = assembled(e for e in entries if not split or is_of_split(e.row, e.split, split))
    if limit is not None:  # `islice` takes no number past the machine's word
        whole = (question for _, question in zip(range(limit), whole, strict=False))
    whole = noting_spellings(whole)
    kept = whole if agents is None else _only_agents(whole, agents)

    def checked_at_the_end() -> Iterator[Question]:
        question = None
        for question in noting_unmatched(with_classes_found(reader.finished(kept))):
            yield question
        if question is None:
            names = ", ".join(origin.name for origin in origins[:5]) or "the input"
            of_split = f" of the split {split!r}" if split else ""
            raise CredaxError(f"{names}: no questions{of_split}")
        reader.replies.check_names()

    return checked_at_the_end()


def read_records(records: Sources, kind: str | None = None, **declared: Any) -> Iterator[Question]:
    """As `read_questions`, for a few dicts, `Question`s or data frames. No file is involved."""
    reader = RecordReader(Declared.of(cast(Declarations, {"kind": kind, **declared})), columns={})
    rows = (_record_row(record, number) for number, record in enumerate(each_source(records), 1))
    questions = list(reader.finished(assembled(map(reader.read, rows), spills=False)))
    return with_classes_found(iter(questions), spills=False)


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


def _with_logs_read(rows: Iterator[Row], columns: Mapping[str, str]) -> Iterator[Row]:
    """The rows, with `fields` on those of another tool's log."""
    with temporary_database(openai_batch.SCHEMA) as database:
        batches = openai_batch.BatchJoin(database)
        for row in rows:
            is_log = openai_batch.is_line(row.data) or lighteval.is_detail(row.data)
            if harness.is_sample(row.data):
                yield harness.sample_row(row, columns)
            elif not is_log or _has_own_question(row, columns):
                yield row
            elif openai_batch.is_line(row.data):
                batches.add(row)
            elif detail := lighteval.detail_row(row):
                yield detail
        yield from batches.rows()  # a result may come before its request, so these rows come last


def _has_own_question(row: Row, columns: Mapping[str, str]) -> bool:
    keys = [key for key in row.data if isinstance(key, str)]
    return columns.get("question") in keys or header_score(keys, {}) > 0


def _logged_once(rows: Iterator[Row]) -> Iterator[Row]:
    """Without what a tool has logged twice, and with notices for what its log lacks."""
    notices, seen = Notices(), set[int]()
    for row in rows:
        fields = row.fields or {}
        if identity := fields.get("identity"):
            if hash(identity) in seen:
                continue
            seen.add(hash(identity))
        if fields.get("ranked"):
            notices.give(
                "ranking",
                f"{row.origin.name} holds log-likelihoods and no reasoning: "
                "each model's likeliest option is taken as its reply",
            )
        if fields and not fields["text"]:
            notices.give(
                f"no reply in {row.origin.name}",
                f"{row.place} has no reply, as it failed or was withdrawn. "
                "The model is left out of each such question",
            )
        yield row


def _only_agents(questions: Iterator[Question], agents: Collection[str]) -> Iterator[Question]:
    wanted = [name.strip() for name in (agents.split(",") if isinstance(agents, str) else agents)]
    seen: dict[str, None] = {}
    for question in questions:
        seen |= dict.fromkeys(candidate.agent for candidate in question.candidates)
        kept = tuple(c for c in question.candidates if c.agent in wanted)
        yield replace(question, candidates=kept)
    if seen and (missing := [agent for agent in wanted if agent not in seen]):
        raise CredaxError(f"no candidate is by {list_keys(missing)}; found {list_keys(seen)}")
