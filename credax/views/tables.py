"""The tables that `credax eval` prints, as plain cells for a page."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from rich.console import Group
from rich.table import Table as RichTable

from credax.runs.evaluation import Evaluation
from credax.runs.evaluation.text import report


class Table(NamedTuple):
    """`breaks` are the rows that start a new part. A list of facts has no `header`."""

    title: str
    header: list[str]
    rows: list[tuple[str, ...]]
    breaks: set[int]


def evaluation_tables(evaluation: Evaluation) -> list[Table]:
    """The comparison with the baselines comes first."""
    tables, title = [], ""
    for part in _flat(report(evaluation)):
        if not isinstance(part, RichTable):
            # A title's bracket is advice about the command line.
            title = str(part).partition(" (--")[0]
            continue
        header = [str(column.header) for column in part.columns] if part.show_header else []
        rows = list(zip(*(map(str, column.cells) for column in part.columns), strict=True))
        breaks = {number for number, row in enumerate(part.rows, 1) if row.end_section}
        tables.append(Table(title, header, rows, breaks))
    return tables


def _flat(renderable: Any) -> Iterator[Any]:
    if isinstance(renderable, Group):
        for part in renderable.renderables:
            yield from _flat(part)
    else:
        yield renderable
