"""A cell that holds several replies, as pandas prints a list into a table."""

import re
from typing import Any

from credax.inputs.fields.values import is_list, unpacked
from credax.inputs.rows import Notices, Row, excerpt

_OPENS_LIST = re.compile(r"""\s*+(?:[\[(]\s*+['"]|\[[-0-9. ]++,)""")  # ['a', ("a" or [1,


def replies_in(cell: Any, kind: str, row: Row, notices: Notices) -> Any:
    """The replies of a table's cell that is a list of texts. Any other cell stays as it is."""
    if not isinstance(cell, str) or kind == "literal" or row.fields is not None:
        return cell
    listed: Any = unpacked(cell) if row.separator else None
    if is_list(listed) and _are_texts(listed):
        notices.give(
            "printed list",
            f"{row.place}: a list of texts in a cell is read as several replies. "
            "If the list is itself the answer, say --kind literal",
        )
        return listed
    if _OPENS_LIST.match(cell):
        notices.give(
            "unread list",
            f"{row.place}: {excerpt(cell)} is read as one reply. "
            'If it holds several, save them as a JSON list of texts: ["...", "..."]',
        )
    return cell


def _are_texts(items: list[Any]) -> bool:
    """A failed call leaves None among them."""
    given = [item for item in items if item is not None]
    return bool(given) and all(isinstance(item, str) for item in given)
