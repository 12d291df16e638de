"""Where a table starts, what separates its cells, and whether its columns have names."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from credax.errors import CredaxError
from credax.inputs.fields.columns import header_score, list_keys
from credax.inputs.rows import Origin, excerpt, notice

HEAD_LINES = 50
MMLU_HEADER = ["question", "A", "B", "C", "D", "gold"]
MMLU_SPLIT = re.compile(r"_(test|val|dev|train)$", re.IGNORECASE)

_ID = re.compile(r"[\w.#-]*[0-9][\w.-]*")  # 7, q7, #7, Mercury_7175875
# A cell this many times as long as any other in its row is hardly one of four options.
_STANDS_OUT = 2


class TableRow(NamedTuple):
    """The cells of a row, and the line on which it starts."""

    number: int
    cells: list[str]


class TableStart(NamedTuple):
    """A table's separator and first line. Without `has_header`, the columns are MMLU's."""

    separator: str
    line: int
    has_header: bool


def find_start(
    tables: Mapping[str, list[TableRow]], origin: Origin, columns: Mapping[str, str]
) -> TableStart:
    """Choose among `tables`: a file's first rows as each separator cuts them, the usual first."""
    for separator, rows in tables.items():
        if body := _mmlu_rows(rows, columns):
            _check_headerless(body, origin)
            return TableStart(separator, body[0].number, has_header=False)

    def merit(found: tuple[str, TableRow]) -> tuple[int, int]:
        """The most known names wins, then the most cells, then the first."""
        return header_score(found[1].cells, columns), _filled(found[1])

    separator, header = max(((mark, row) for mark in tables for row in tables[mark]), key=merit)
    names, width = merit((separator, header))
    # One usual name, below rows as wide, is a cell that happens to read "problem" or "input".
    above = [_filled(row) for row in tables[separator] if row.number < header.number]
    by_chance = names == 1 and "question" not in columns and 1 < width <= max(above, default=0)
    if names and not by_chance:
        return TableStart(separator, header.number, has_header=True)
    widest = max((row.cells for rows in tables.values() for row in rows[:5]), key=len)
    wanted = repr(columns["question"]) if "question" in columns else "the question"
    raise CredaxError(
        f"{origin.name}: no header in the first {HEAD_LINES} lines has a column for {wanted}; "
        f"found {list_keys(widest)}. Name it with --column question=NAME"
    )


def _filled(row: TableRow) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _mmlu_rows(rows: list[TableRow], columns: Mapping[str, str]) -> list[TableRow]:
    """The rows of six cells that end in a letter, if they are the first and at least half."""
    stripped = [TableRow(row.number, [cell.strip() for cell in row.cells]) for row in rows]
    body = [row for row in stripped if any(row.cells[1:])]  # without a title
    if not body:
        return []
    first = [cell.upper() for cell in body[0].cells]
    if header_score(first, columns) and {"A", "B"} <= set(first):
        return []
    fitting = [row for row in body if _ends_in_a_letter(row.cells)]
    return fitting if fitting[:1] == body[:1] and 2 * len(fitting) >= len(body) else []


def _ends_in_a_letter(cells: list[str]) -> bool:
    gold, *beyond = cells[len(MMLU_HEADER) - 1 :] or [""]
    return gold.upper() in ("A", "B", "C", "D") and not any(beyond)


def _check_headerless(rows: list[TableRow], origin: Origin) -> None:
    """An id, a question, three options and a letter are six cells too."""
    numbered = all(_ID.fullmatch(row.cells[0]) for row in rows)
    if numbered or all(_asks_in_second_cell(row.cells) for row in rows):
        raise CredaxError(
            f"{origin.name}, line {rows[0].number}: the table has no header, and its first cell, "
            f"{excerpt(rows[0].cells[0])}, does not look like the question. Add a first line that "
            "names the columns, such as id,question,A,B,C,gold"
        )
    if not MMLU_SPLIT.search(origin.file_stem):
        notice(
            f"{origin.name} has no header, and is read as MMLU is: {','.join(MMLU_HEADER)}. "
            "If the columns are others, add a first line that names them"
        )


def _asks_in_second_cell(cells: list[str]) -> bool:
    second, others = cells[1], [cells[0], *cells[2:5]]
    if any(cell.endswith("?") for cell in others):
        return False
    return second.endswith("?") or len(second) > _STANDS_OUT * max(map(len, others))
