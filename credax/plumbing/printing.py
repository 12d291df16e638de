"""Text and numbers as people see them, in a terminal, a page or a spreadsheet."""

import math
import re

# Control codes, halves of surrogate pairs, and overrides that would reverse the text beside them.
_UNSHOWABLE = re.compile(
    "[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff\u202a-\u202e\u2066-\u2069]"
)
_BREAKS = re.compile("[\t\r\n\u2028\u2029]+")
_STARTS_FORMULA = re.compile(r"\s*[-+=@＝＋－＠]|[\t\r\n]")
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?")


def showable(text: str) -> str:
    """`text` with a visible mark for each character that a terminal, page or font would obey."""
    return _UNSHOWABLE.sub("\ufffd", text)


def plain(text: str) -> str:
    """`showable`, on one line."""
    return showable(_BREAKS.sub(" ", text))


def csv_text(text: str) -> str:
    """`showable`, with an apostrophe before what a spreadsheet would run as a formula."""
    runs = _STARTS_FORMULA.match(text) and not _NUMBER.fullmatch(text)
    return showable(f"'{text}" if runs else text)


def span(lower: float | None, upper: float | None, digits: int = 3, signed: bool = False) -> str:
    """An interval, such as "[0.250, 0.500]"."""
    if lower is None or upper is None or math.isnan(lower + upper):
        return "no bounds"
    form = f"{'+' if signed else ''}z.{digits}f"
    return f"[{lower:{form}}, {upper:{form}}]"


def counted(count: int, one: str, several: str = "") -> str:
    """A count with its noun, such as "1,200 replies"."""
    return f"{count:,} {one if count == 1 else several or one + 's'}"
