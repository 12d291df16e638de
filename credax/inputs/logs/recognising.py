"""Telling the rows of other tools' logs from a user's own, and giving them their fields."""

import sqlite3
from collections.abc import Callable, Iterator, Mapping

from credax.inputs.fields.columns import header_score
from credax.inputs.logs import harness, lighteval
from credax.inputs.logs.openai_batch import BatchJoin, is_batch_line
from credax.inputs.rows import Notices, Row


def with_logs_read(
    rows: Iterator[Row], columns: Mapping[str, str], database: Callable[[], sqlite3.Connection]
) -> Iterator[Row]:
    """The rows, with `fields` on those of a log. What a tool has logged twice comes once."""
    notices, seen = Notices(), set[int]()
    for row in _recognised(rows, columns, database):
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


def _recognised(
    rows: Iterator[Row], columns: Mapping[str, str], database: Callable[[], sqlite3.Connection]
) -> Iterator[Row]:
    batches = None
    for row in rows:
        is_log = is_batch_line(row.data) or lighteval.is_detail(row.data)
        if harness.is_sample(row.data):
            yield harness.sample_row(row, columns)
        elif not is_log or _has_own_question(row, columns):
            yield row
        elif is_batch_line(row.data):
            batches = batches or BatchJoin(database())
            batches.add(row)
        elif detail := lighteval.detail_row(row):
            yield detail
    if batches:  # a result may come before its request, so these rows come last
        yield from batches.rows()


def _has_own_question(row: Row, columns: Mapping[str, str]) -> bool:
    keys = [key for key in row.data if isinstance(key, str)]
    return columns.get("question") in keys or header_score(keys, {}) > 0
