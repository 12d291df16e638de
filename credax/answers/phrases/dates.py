"""Dates, which are kept whole and compared by the day that they name."""

import re
from collections.abc import Hashable
from datetime import datetime

_MONTH = r"""
    (?: jan(?:uary)? | feb(?:ruary)? | mar(?:ch)? | apr(?:il)? | may | june? | july? | aug(?:ust)?
      | sep(?:t|tember)? | oct(?:ober)? | nov(?:ember)? | dec(?:ember)? )\b \.?
"""
_DAY = r"[0-9]{1,2} (?:st|nd|rd|th)? \b"
DATE = re.compile(
    rf"""
    \b(?: (?:mon|tues|wednes|thurs|fri|satur|sun)day,?\ )? (?:the\ )?
    (?: {_DAY} (?:\ of)? [-\ ] {_MONTH} (?:,?[-\ ][0-9]{{4}}\b)?     # 21st of June, 1990
      | {_MONTH} \ (?:the\ )? {_DAY} (?:,?\ [0-9]{{4}}\b)?           # June 21, 1990
      | {_MONTH} ,?\ [0-9]{{4}}\b                                    # June 1990
      | [0-9]{{4}} ([-/.]) [0-9]{{1,2}} \1 [0-9]{{1,2}}\b            # 1990-06-21
      | (?P<first>[0-9]{{1,2}}) ([-/.]) (?P<second>[0-9]{{1,2}}) \3 (?P<year>[0-9]{{4}})\b
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A part that a date leaves out comes back different under these two, both in leap years.
_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))
_MONTHS = 12


def date_key(text: str) -> Hashable | None:
    """The year, month and day of a text that is a date, with None for a part that it lacks."""
    date = DATE.fullmatch(text)
    if date is None:
        return None
    if date["year"]:
        first, second = int(date["first"]), int(date["second"])
        if first != second and max(first, second) <= _MONTHS:
            return "day and month in either order", first, second, date["year"]
    # The parser takes a moment to load, and most questions never need it.
    from dateutil.parser import parse

    written = text.replace("the ", "")
    try:
        one, other = (parse(written, default=each).timetuple() for each in _DEFAULTS)
    except (ValueError, OverflowError):
        return None
    return "date", *(a if a == b else None for a, b in zip(one[:3], other[:3], strict=True))
