"""Tables as data, and their printers. The printer for HTML is a template in `views`.

Names in a table come from users' files, so every printer keeps them as text.
"""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import rich.table
from rich import box
from rich.console import Console, Group
from rich.text import Text

from credax.plumbing.printing import csv_text, plain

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


@dataclass(frozen=True)
class Figure:
    """A cell of numbers. People see `text`, and CSV has a column for each of `parts`.

    A part's name is added to the column's header, and is empty for the cell's main number.
    """

    text: str
    parts: Mapping[str, float]

    def __str__(self) -> str:
        return self.text


Row = Sequence[str | Figure]


@dataclass(frozen=True)
class Table:
    """Each row starts with its name. `breaks` are the rows that start a new part.

    A table without a `header` is a list of facts, each a name and a sentence.
    """

    title: str
    header: Sequence[str]
    rows: Sequence[Row]
    breaks: Sequence[int] = ()


def for_terminal(tables: Sequence[Table]) -> Group:
    """What a rich console prints."""
    parts: list[Text | rich.table.Table] = []
    for table in tables:
        if table.header:
            parts.append(Text(plain(table.title), "bold"))
        for piece in _in_pieces(table):
            parts += [_rich_table(piece), Text()]
    return Group(*parts[:-1])


def as_text(tables: Sequence[Table]) -> str:
    """What a terminal of 80 columns shows, without colour."""
    buffer = io.StringIO()
    console = Console(file=buffer, width=_COLUMNS, color_system=None, force_jupyter=False)
    console.print(for_terminal(tables))
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def as_markdown(tables: Sequence[Table]) -> str:
    """GitHub's pipe tables, with facts as a list."""
    return "\n\n".join("\n".join(_markdown_lines(table)) for table in tables)


def as_latex(tables: Sequence[Table]) -> str:
    """A `table` environment for each, ruled by the booktabs package."""
    return "\n\n".join("\n".join(_latex_lines(table)) for table in tables)


def as_csv(tables: Sequence[Table]) -> str:
    """All rows under one header: `table`, `row`, and then every table's columns, unrounded."""
    records = [_csv_record(table, row) for table in tables for row in table.rows]
    columns = dict.fromkeys(column for record in records for column in record)
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows(records)
    return buffer.getvalue().removesuffix("\n")


PRINTERS: Mapping[str, Callable[[Sequence[Table]], str]] = {
    "markdown": as_markdown,
    "latex": as_latex,
    "csv": as_csv,
}


def _in_pieces(table: Table) -> Iterator[Table]:
    """A table of many columns as several that fit a terminal, each with the rows' names."""
    if not table.header:
        yield table
        return
    lines = [table.header, *table.rows]
    pieces, room = [], 0
    for at in range(1, len(table.header)):
        width = max(len(str(line[at])) for line in lines) + _GAP
        if width > room:
            pieces.append([0])
            room = _COLUMNS - _FOR_NAMES
        pieces[-1].append(at)
        room -= width
    for piece in pieces:
        header, *rows = ([line[at] for at in piece] for line in lines)
        yield Table(table.title, list(map(str, header)), rows, table.breaks)


def _rich_table(table: Table) -> rich.table.Table:
    if table.header:
        drawn = rich.table.Table(
            box=box.HORIZONTALS, show_edge=False, pad_edge=False, header_style="none"
        )
        drawn.add_column(Text(table.header[0]), overflow="fold")
        for name in table.header[1:]:
            drawn.add_column(Text(name), justify="right", no_wrap=True)
    else:
        drawn = rich.table.Table.grid(padding=(0, 2))
        drawn.add_column(style="bold", no_wrap=True)
        drawn.add_column(overflow="fold")
    for number, row in enumerate(table.rows):
        if number in table.breaks:
            drawn.add_section()
        drawn.add_row(*(Text(plain(str(cell))) for cell in row))
    return drawn


def _markdown_lines(table: Table) -> Iterator[str]:
    def escaped(cell: str | Figure) -> str:
        if isinstance(cell, Figure):
            return cell.text
        return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", plain(cell))

    def line(row: Row) -> str:
        return f"| {' | '.join(map(escaped, row))} |"

    yield f"### {escaped(table.title)}\n"
    if table.header:
        yield line(table.header)
        yield "|---|" + "--:|" * (len(table.header) - 1)
        yield from map(line, table.rows)
    else:
        yield from (f"- **{escaped(name)}:** {escaped(fact)}" for name, fact in table.rows)


def _latex_lines(table: Table) -> Iterator[str]:
    def escaped(cell: str | Figure) -> str:
        text = plain(str(cell)).translate(_LATEX_SPECIAL)
        return text.replace("-", "$-$") if isinstance(cell, Figure) else text

    def line(row: Row) -> str:
        return " & ".join(map(escaped, row)) + r" \\"

    columns = "l" + "r" * (len(table.header) - 1) if table.header else r"lp{0.7\linewidth}"
    yield from (r"\begin{table}[htbp]", r"\centering", rf"\caption{{{escaped(table.title)}}}")
    yield from (rf"\begin{{tabular}}{{{columns}}}", r"\toprule")
    if table.header:
        yield from (line(table.header), r"\midrule")
    for number, row in enumerate(table.rows):
        if number in table.breaks:
            yield r"\midrule"
        yield line(row)
    yield from (r"\bottomrule", r"\end{tabular}", r"\end{table}")


def _csv_record(table: Table, row: Row) -> dict[str, str | float]:
    record: dict[str, str | float] = {"table": csv_text(table.title), "row": csv_text(str(row[0]))}
    for column, cell in zip(table.header[1:] or ["note"], row[1:], strict=True):
        if isinstance(cell, Figure):
            for part, number in cell.parts.items():
                record[f"{column} {part}".strip()] = "" if math.isnan(number) else number
        elif cell:
            record[column] = csv_text(cell)
    return record
