"""Notices for input that reads without an error, but probably not as it was meant."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

from credax.errors import notify
from credax.inputs.fields.columns import (
    DETAILS,
    NO_COLUMN,
    Layout,
    candidate_layout,
    detail_names,
    list_keys,
    plain_name,
)
from credax.inputs.fields.gold import answers_of
from credax.inputs.fields.replies import Draft
from credax.inputs.fields.values import READS_TWO_WAYS, is_spreadsheet_date
from credax.inputs.question import Question
from credax.inputs.rows import Notices, Row, excerpt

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

# So many labelled questions are looked at to see whether the golds fit the replies at all.
_FEWEST_COMPARED, _MOST_COMPARED = 5, 60
_ALMOST_NONE = 0.05  # of those questions
_REMEMBERED_NAMES = 10_000  # of agents and groups, whose spellings are compared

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


class UnusedFields:
    """Names the keys that go unused but look like replies or scores, where each is first filled."""

    def __init__(self, columns: Mapping[str, str], notices: Notices) -> None:
        self._columns = columns
        self._notices = notices
        self._seen: set[Any] = set()
        self._named = [plain_name(name.partition(".")[0]) for name in detail_names(columns)]

    def note(
        self, rest: Mapping[str, Any], fields: Mapping[str, Any], drafts: list[Draft], row: Row
    ) -> None:
        """`rest` are the cells of `row` that none of its `fields` has taken."""
        if rest and fields.keys().isdisjoint(("gold", "gold_index")) and _CANNOT_TELL not in rest:
            # The other columns of a row with scores or answers are most likely those.
            has_scores = any(draft.details.get("scores") for draft in drafts)
            if not has_scores and DETAILS.keys().isdisjoint(self._columns):
                self._notices.give(
                    "unused",
                    f"{row.place} has no gold, and {list_keys(rest)} went unused. "
                    "If the right answer is there, say --column gold=NAME",
                )
        if "wrong_options" in fields and not drafts:
            return  # GPQA keeps its reviewers' answers too
        found: dict[str, list[str]] = {}
        for cells in (rest, *(draft.cells for draft in drafts)):
            for key in self._new_keys(cells, has_replies=bool(drafts)):
                if field := self._looks_like(key, cells[key], bool(drafts), cells is rest):
                    found.setdefault(field, []).append(key)
        for field, keys in found.items():
            what, other_way = _WORDING[field]
            self._notices.give(
                f"unused {field}",
                f"{row.place}: {list_keys(keys)} went unused, and may hold {what}. "
                f"If so, name it in --column {field}=NAME{other_way}",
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
        """The field that a key's words, or its cell, suggest."""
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


def noting_unmatched(questions: Iterable[Question]) -> Iterator[Question]:
    """Pass the questions on, with a notice if almost no recorded reply matches any gold."""
    compared = matched = 0
    example = ""
    for question in questions:
        is_settled = compared >= _MOST_COMPARED or matched > _ALMOST_NONE * _MOST_COMPARED
        if not is_settled and question.gold is not None and (answers := answers_of(question)):
            compared += 1
            if any(map(question.is_right, answers)):
                matched += 1
            elif not example:
                example = (
                    f"question {question.id} has the gold {excerpt(question.gold)} "
                    f"and the answers {excerpt(list(dict.fromkeys(answers)))}"
                )
        yield question
    if compared >= _FEWEST_COMPARED and matched <= _ALMOST_NONE * compared:
        notify(
            f"almost no reply matches any gold: only on {matched} of the first {compared} labelled "
            f"questions. For one, {example}. Check the gold's column, and the kind (--kind)"
        )


def noting_spellings(questions: Iterator[Question]) -> Iterator[Question]:
    """Names are kept as written, so one that is spelled in two ways splits a group or an agent."""
    seen: set[tuple[str, str]] = set()
    spellings: dict[tuple[str, str], str] = {}
    for question in questions:
        names = {("agents", c.agent) for c in question.candidates}
        names.add(("groups", question.group or ""))
        new_names = sorted(names - seen) if len(seen) < _REMEMBERED_NAMES else []
        for kind, name in new_names:
            seen.add((kind, name))
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            if (first := spellings.setdefault((kind, plain), name)) != name:
                notify(
                    f"{first!r} and {name!r} (question {question.id}) count as two {kind}; "
                    "spell them alike if they are one"
                )
        yield question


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
