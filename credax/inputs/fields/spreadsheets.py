"""What a spreadsheet does to a cell: dates made of fractions, and its locale's decimal marks."""

import re
from decimal import Decimal

from credax.inputs.fields.columns import Layout
from credax.inputs.fields.values import READS_TWO_WAYS
from credax.inputs.rows import Notices, Row, SheetDate

# As spreadsheets abbreviate them in English, German, Dutch and the Romance languages.
_MONTH = r"""
    (?: janv? | ene | gen | feb | f[eé]vr? | mars? | mär | mrz | mrt | a[bpv]r | ma[giy] | mei
      | jui?n | giu | jui?l | lug | aug | ago | août | sept? | set | o[cktu]t | nov | d[eé][cz]
      | dic ) \.?
"""
_SHORT_DATE = re.compile(
    rf"""
      [0-9]{{1,2}} (?:[-/]|\.\ ) {_MONTH} (?:-[0-9]{{2}})?      # 04-Mar, 04. Mär, 04-Mar-25
    | {_MONTH} -[0-9]{{2}}                                      # Mar-25
    | [-0-9]{{10}}\ 00:00:00                                    # 2025-03-04 00:00:00
    """,
    re.VERBOSE | re.IGNORECASE,
)
_DATE_OR_TIME = re.compile(
    r"""
      (?: [0-9]{1,2} ([/.]) [0-9]{1,2} \1 (?:20)?[0-9]{2} | 20[0-9]{2}-[0-9]{2}-[0-9]{2} )
      (?:[T\ ]0?0:00(?::00)?)?                                  # 3/4/2025, 2025-03-04T00:00:00
    | 0[0-9]:[0-9]{2} | [0-9]{1,2}:[0-9]{2}:00                  # 03:04, 3:04:00
    """,
    re.VERBOSE,
)
_ASKS_WHEN = re.compile(r"\b(?:when|date|day|time|clock|how long)\b", re.IGNORECASE)
_TYPED_FIELDS = ("choices", "wrong_options", "candidates", "text")


def is_spreadsheet_date(cell: object) -> bool:
    """Whether a cell is a date in a form that spreadsheets write and people hardly do."""
    if isinstance(cell, SheetDate):
        return True
    return isinstance(cell, str) and _SHORT_DATE.fullmatch(cell.strip()) is not None


def note_changed_cells(row: Row, layout: Layout, notices: Notices) -> None:
    """Give a notice for a table's option, reply or gold that may not be as it was typed.

    A gold that is surely such a date is left out, with a notice of its own.
    """
    keys = [key for field in _TYPED_FIELDS for key in layout.get(field, ())]
    dates = [key for key in keys if is_spreadsheet_date(row.data[key])]
    cell = row.data[layout["gold"][0]] if "gold" in layout else ""
    gold = str(cell).strip()
    is_plain_date = _DATE_OR_TIME.fullmatch(gold) and not is_spreadsheet_date(cell)
    if is_plain_date and not _ASKS_WHEN.search(str(row.data[layout["question"][0]])):
        dates += layout["gold"]
    if dates:
        notices.give(
            "date",
            f"{row.place}: {dates[0]!r} holds the date or time {row.data[dates[0]]}. If it was "
            "typed as a fraction or a ratio, type it again as text",
        )
    note_doubtful_marks(gold, row, notices)


def note_doubtful_marks(cell: object, row: Row, notices: Notices) -> None:
    """Semicolons between cells suggest a locale in which 1,250 is little more than one."""
    gold = str(cell).strip()
    if row.separator == ";" and READS_TWO_WAYS.fullmatch(gold):
        value = Decimal(gold.replace(",", "")).normalize()
        notices.give(
            f"decimal marks in {row.origin.name}",
            f"{row.place}: the gold {gold} is read as {value:f}, since a comma "
            "marks thousands and a point decimals. Save the file that way if it is not",
        )
