"""Numbers that may come from a locale in which a comma marks decimals and a point thousands."""

import re
from decimal import Decimal

from credax.inputs.rows import Notices, Row

_EITHER_WAY = re.compile(r"[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_BOTH_MARKS = re.compile(
    r"""
    [-+]?[1-9][0-9]{0,2}
    (?P<thousands>[ .,'])[0-9]{3} (?:(?P=thousands)[0-9]{3})*
    (?!(?P=thousands))[.,][0-9]+        # 1,250.5 or 1.250,5 or 1 250,5
    """,
    re.VERBOSE,
)


def without_thousands(text: str) -> str:
    """A number that has both marks, which shows which is which, without that for thousands."""
    match = _BOTH_MARKS.fullmatch(text)
    return text.replace(match["thousands"], "") if match else text


def reads_two_ways(text: str) -> bool:
    """Whether a number is like 1,250 or 1.250, which is above a thousand in one locale only."""
    return bool(_EITHER_WAY.fullmatch(text))


def note_doubtful_marks(gold: object, row: Row, notices: Notices) -> None:
    """Semicolons between cells suggest a locale in which 1,250 is little more than one."""
    text = gold.strip() if isinstance(gold, str) else ""
    if row.separator == ";" and reads_two_ways(text):
        value = Decimal(text.replace(",", "")).normalize()
        notices.give(
            f"decimal marks in {row.origin.name}",
            f"{row.place}: the gold {text} is read as {value:f}, since a comma "
            "marks thousands and a point decimals. Save the file that way if it is not",
        )
