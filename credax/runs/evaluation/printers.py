"""Tables of figures as data, and their printers. The printer for HTML is a template in `views`.

Names in a table come from users' files, so every printer keeps them as text.
"""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import rich.table
from rich import box
from rich.console import Console
from rich.text import Text

from credax.plumbing.printing import csv_text, plain, span

# In characters: a terminal's width, what the rows' names get of it, and the space between cells.
_COLUMNS, _FOR_NAMES, _GAP = 80, 20, 3
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]<>|$&~]")
_LATEX_SPECIAL = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    # At the start of a row, these two would be read as arguments of the line break before it.
    | {"[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "β": r"$\beta$", "\ufffd": "?"}
)
_LATEX_TABLE = r"""\begin{{table}}[htbp]
\centering
\caption{{{caption}}}
\begin{{tabular}}{{{columns}}}
\toprule
{rows}
\bottomrule
\end{{tabular}}
\end{{table}}"""


@dataclass(frozen=True)
class Figure:
    """A cell of numbers. People see `text`, and CSV has a column for each of `parts`.

    A part's name is added to the column's header, and is empty for the cell's main number.
    """

    text: str
    parts: Mapping[str, float]

    def __str__(self) -> str:
        return self.text


def count(value: int) -> Figure:
    return Figure(f"{value:,}", {"": value})


def number(value: float, form: str = "z.3f") -> Figure:
    return Figure("n/a" if math.isnan(value) else f"{value:{form}}", {"": value})


def percent(share: float, signed: bool = False) -> Figure:
    # Summation error is dropped first, or one share could round two ways in two tables.
    return number(100 * round(float(share), 10), "+z.1f" if signed else "z.1f")


def with_error(share: float, error: float) -> Figure:
    """A percentage with its standard error."""
    text = f"{percent(share)} ± {percent(error)}"
    return Figure(text, {"": 100 * share, "s.e.": 100 * error})


def ranged(share: float, low: float, high: float) -> Figure:
    """A percentage with its interval."""
    ends = percent_interval(low, high, signed=False)
    text = "n/a" if math.isnan(share) else f"{percent(share)} {ends}"
    return Figure(text, {"": 100 * share, **ends.parts})


def percent_interval(low: float, high: float, signed: bool = True) -> Figure:
    text = "n/a" if math.isnan(low + high) else span(100 * low, 100 * high, 1, signed)
    return Figure(text, {"low": 100 * low, "high": 100 * high})


Row = Sequence[str | Figure]


class Table:
    """Rows in `parts`, which rules set apart. Each row starts with its name.

    A table without a `header` is a list of facts, each a name and a sentence.
    """

    def __init__(self, title: str, header: Sequence[str], *parts: Sequence[Row]) -> None:
        self.title, self.header = title, header
        self.parts = [part for part in parts if part]
        self.rows = [row for part in parts for row in part]


def show(tables: Sequence[Table], console: Console) -> None:
    """Print to a terminal, with a blank line between tables."""
    for table in tables:
        if table.header:
            console.print(Text(plain(table.title), "bold"))
        for columns in _columns_that_fit(table):
            console.print(_rich_table(table, columns))
            console.line()


def as_text(tables: Sequence[Table]) -> str:
    """What a terminal of 80 columns shows, without colour."""
    buffer = io.StringIO()
    show(tables, Console(file=buffer, width=_COLUMNS, color_system=None, force_jupyter=False))
    return "\n".join(line.rstrip() for line in buffer.getvalue().rstrip().splitlines())


def as_markdown(table: Table) -> str:
    """One of GitHub's pipe tables, or facts as a list."""

    def escaped(cell: str | Figure) -> str:
        if isinstance(cell, Figure):
            return cell.text
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", plain(cell))

    if table.header:
        lines = [f"| {' | '.join(map(escaped, row))} |" for row in (table.header, *table.rows)]
        lines.insert(1, "|---|" + "--:|" * (len(table.header) - 1))
    else:
        lines = [f"- **{escaped(name)}:** {escaped(fact)}" for name, fact in table.rows]
    return "\n".join([f"### {escaped(table.title)}\n", *lines])


def as_latex(table: Table) -> str:
    """A `table` environment, ruled by the booktabs package."""

    def escaped(cell: str | Figure) -> str:
        text = plain(str(cell)).translate(_LATEX_SPECIAL)
        return text.replace("-", "$-$") if isinstance(cell, Figure) else text

    def lines(rows: Sequence[Row]) -> str:
        return "\n".join(" & ".join(map(escaped, row)) + r" \\" for row in rows)

    columns = "l" + "r" * (len(table.header) - 1) if table.header else r"lp{0.7\linewidth}"
    parts = [[table.header], *table.parts] if table.header else table.parts
    return _LATEX_TABLE.format(
        caption=escaped(table.title),
        columns=columns,
        rows="\n\\midrule\n".join(map(lines, parts)),
    )


def as_csv(tables: Sequence[Table]) -> str:
    """All rows under one header: `table`, `row`, and then every table's columns, unrounded."""
    records = [_csv_record(table, row) for table in tables for row in table.rows]
    columns = dict.fromkeys(column for record in records for column in record)
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return buffer.getvalue().removesuffix("\n")


def _columns_that_fit(table: Table) -> list[list[int]]:
    """A table's columns in pieces that fit a terminal. Each starts with the rows' names."""
    pieces, room = [], 0
    for at in range(1, len(table.header)):
        width = max(len(str(row[at])) for row in (table.header, *table.rows)) + _GAP
        if width > room:
            pieces.append([0])
            room = _COLUMNS - _FOR_NAMES
        pieces[-1].append(at)
        room -= width
    return pieces or [[0, 1]]


def _rich_table(table: Table, columns: Sequence[int]) -> rich.table.Table:
    if table.header:
        drawn = rich.table.Table(
            box=box.HORIZONTALS, show_edge=False, pad_edge=False, header_style="none"
        )
        drawn.add_column(Text(table.header[0]), overflow="fold")
        for at in columns[1:]:
            drawn.add_column(Text(plain(table.header[at])), justify="right", no_wrap=True)
    else:
        drawn = rich.table.Table.grid(padding=(0, 2))
        drawn.add_column(style="bold", no_wrap=True)
        drawn.add_column(overflow="fold")
    for part in table.parts:
        for row in part:
            drawn.add_row(*(Text(plain(str(row[at]))) for at in columns))
        drawn.add_section()
    return drawn


def _csv_record(table: Table, row: Row) -> dict[str, str | float]:
    name, *cells = row
    record: dict[str, str | float] = {"table": csv_text(table.title), "row": csv_text(str(name))}
    columns = map(csv_text, table.header[1:] or ["note"])
    for column, cell in zip(columns, cells, strict=True):
        if isinstance(cell, Figure):
            for part, value in cell.parts.items():
                record[f"{column} {part}".strip()] = "" if math.isnan(value) else value
        elif cell:
            record[column] = csv_text(cell)
    return record
