"""Markdown tables, printed a row at a time because rows can take minutes."""

import math
from collections.abc import Iterable, Mapping


def header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|" + "---|" * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(_text, cells)) + " |", flush=True)


def print_rows(title: str, rows: Iterable[Mapping[str, object]]) -> None:
    """A whole table, from rows that have the same keys."""
    for number, cells in enumerate(rows):
        if number == 0:
            header(title, *cells)
        row(*cells.values())


def share(hits: float, total: float) -> str:
    return f"{hits / total:.1%}" if total else "-"


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    return "-" if math.isnan(cell) else f"{cell:,.0f}" if abs(cell) >= 100 else f"{cell:.3g}"
