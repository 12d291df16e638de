"""Notices for the fields of a record that go unused, but look as if they were meant for use."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from credax.claims.graph import Candidate
from credax.inputs.fields.columns import DETAILS, NO_COLUMN, candidate_layout, list_keys, plain_name
from credax.inputs.rows import Notices, Row

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_REPLIES = re.compile(r"(response|output|completion|generation)s?|reply|replies|answers|samples")
_ANSWERS = re.compile(r"(answer|prediction|pred)s?")
_SCORES = re.compile(r"(score|reward|rating|verdict|logprob|prob)s?|confidence|rm|prm")
_REFERENCE = re.compile(
    "solution|explanation|rationale|cot|reference|(in)?correct|wrong|gold|expected|prompt|input"
)
_ANNOUNCEMENT = re.compile(r"answer is|answer:|\\boxed", re.IGNORECASE)
_CANNOT_TELL = "cannot_tell"  # what the review page writes in the place of a gold
_LAST_CHARACTERS = 300  # of a cell, in which an announcement is looked for
# What each field holds, and any other way to name it.
_WORDING = {
    "candidates": ("replies", ", or text=NAME if each model has a file of its own"),
    "answer": ("each reply's answer", ""),
    "scores": ("scores", ""),
}


class UnusedFields:
    """Looks at each key once, in the first record that fills it."""

    def __init__(self, columns: Mapping[str, str], notices: Notices) -> None:
        self._columns = columns
        self._notices = notices
        self._seen: set[Any] = set()
        self._named = [
            plain_name(name.partition(".")[0])
            for detail in DETAILS
            for name in columns.get(detail, "").split(",")
            if name
        ]

    def note(self, rest: Mapping[str, Any], replies: list[Mapping[str, Any]], row: Row) -> None:
        """`rest` are the cells that no field has taken, and `replies` each reply's own cells."""
        found: dict[str, list[str]] = {}
        for cells in (rest, *replies):
            for key in self._new_keys(cells, has_replies=bool(replies)):
                if field := self._looks_like(key, cells[key], bool(replies), cells is rest):
                    found.setdefault(field, []).append(key)
        for field, keys in found.items():
            what, other_way = _WORDING[field]
            self._notices.give(
                f"unused {field}",
                f"{row.place}: {list_keys(keys)} went unused, and may hold {what}. "
                f"If so, name it in --column {field}=NAME{other_way}",
            )

    def note_no_gold(self, rest: Mapping[str, Any], candidates: list[Candidate], row: Row) -> None:
        """For a row without a gold, one of whose other cells may hold it."""
        # The other columns of a row with scores or answers are most likely those.
        has_details = DETAILS.keys() & self._columns or any(c.scores for c in candidates)
        is_undecided = _CANNOT_TELL in rest
        if rest and not has_details and not is_undecided:
            self._notices.give(
                "unused",
                f"{row.place} has no gold, and {list_keys(rest)} went unused. "
                "If the right answer is there, say --column gold=NAME",
            )

    def _new_keys(self, cells: Mapping[str, Any], has_replies: bool) -> Iterable[str]:
        if self._seen.issuperset(cells):
            return []
        new = [key for key in cells if key not in self._seen and cells[key] is not None]
        self._seen.update(new)
        usual = candidate_layout(tuple(cells)).values() if has_replies else ()
        return [
            key
            for key in new
            if isinstance(key, str)
            and key not in usual
            and not any(name in plain_name(key) for name in self._named)
        ]

    def _looks_like(self, key: str, cell: Any, has_replies: bool, in_row: bool) -> str | None:
        words = [word.lower() for word in _WORD.findall(key)] or [""]
        if any(map(_REFERENCE.fullmatch, words)):
            return None
        announces = isinstance(cell, str) and _ANNOUNCEMENT.search(cell[-_LAST_CHARACTERS:])
        if in_row and (announces or _REPLIES.fullmatch(words[-1]) or "generated" in words):
            return "candidates"
        if _ANSWERS.fullmatch(words[-1]):
            return "answer" if has_replies else "candidates"
        wants_scores = has_replies and self._columns.get("scores") != NO_COLUMN
        return "scores" if wants_scores and any(map(_SCORES.fullmatch, words)) else None
