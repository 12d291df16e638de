"""What a user declares about the answers: once for a whole input, or in a question's record."""

import csv
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

from credax.answers import UNDECLARED, AnswerForm
from credax.errors import CredaxError
from credax.inputs.fields.values import as_kind, as_name, is_list, unpacked
from credax.inputs.own_answers import ReadAnswer, SameAnswer
from credax.inputs.rows import excerpt
from credax.plumbing.limits import refuse_past
from credax.plumbing.text import read_text

MAX_FIELDS = 100
IN_RECORDS = ("kind", "classes", "answer_at", "answer_pattern", "abstain", "fields")
# Classes go into prompts, so a data file must not be able to name any other local file.
_CLASS_FILE = re.compile(r"classes[\w.-]*\.(?:json|txt)")

Names = str | Iterable[object]
"""A list, or one text with commas between its items."""


class Declarations(TypedDict, total=False):
    """The keywords with which `run`, `decide` and `fit` are told about the answers.

    Attributes:
        kind: How answers are compared: "auto", "maths", "literal", "text", "exact" or "set".
        classes: The names of all possible answers, or a file with one on each line.
        answer_at: A dotted path to the answer in a JSON reply.
        answer_pattern: A regular expression whose first group, in its last match, is the answer.
        fields: The fields of a JSON reply. Each becomes a question, with the id `ID/FIELD`.
        abstain: The replies that mean "no answer".
        read_answer: From a recorded reply's text to its answer or None, in place of the rules.
        same_answer: Whether two answers are the same, in place of credax's test.
    """

    kind: str | None
    classes: Names | PathLike[str] | None
    answer_at: str | None
    answer_pattern: str | None
    fields: Names | None
    abstain: Names | float | None
    read_answer: ReadAnswer | None
    same_answer: SameAnswer | None


@dataclass(frozen=True)
class Declared:
    """`Declarations` that have been checked."""

    form: AnswerForm = UNDECLARED
    fields: tuple[str, ...] = ()
    read_answer: ReadAnswer | None = None
    same_answer: SameAnswer | None = None

    @classmethod
    def of(cls, declarations: Declarations) -> "Declared":
        """Check a caller's keywords. A mistake is refused before any input is read."""
        if unknown := declarations.keys() - Declarations.__optional_keys__:
            raise TypeError(f"got an unexpected keyword argument {min(unknown)!r}")
        given: dict[str, Any] = {k: v for k, v in declarations.items() if v is not None}
        classes = given.get("classes")
        if isinstance(classes, PathLike) or (isinstance(classes, str) and os.path.isfile(classes)):  # noqa: PTH113
            given["classes"] = _listed_in(Path(classes))
        return cls()._changed(given)

    @property
    def has_own_rules(self) -> bool:
        """Whether the user's functions read or compare the answers."""
        return self.read_answer is not None or self.same_answer is not None

    def with_cell(self, name: str, cell: Any, folder: Path) -> "Declared":
        """With what a record in `folder` says under `name`, which is one of `IN_RECORDS`."""
        if name == "classes" and isinstance(cell, str) and _CLASS_FILE.fullmatch(cell):
            cell = _listed_in(folder / cell)
        return self._changed({name: cell})

    def _changed(self, given: Mapping[str, Any]) -> "Declared":
        parts = {name: _checked(name, value) for name, value in given.items()}
        of_form = {name: parts.pop(name) for name in vars(self.form) if name in parts}
        changed = replace(self, form=_checked_form(**vars(self.form) | of_form), **parts)
        if changed.fields and (changed.read_answer or changed.form.answer_pattern):
            raise CredaxError("fields are read from JSON, so give no answer_pattern or read_answer")
        return changed


# The questions of a file mostly repeat one list of classes, and so come to share one tuple.
_checked_form = lru_cache(maxsize=64)(AnswerForm.checked)


def _checked(name: str, value: Any) -> Any:
    if name == "kind":
        return as_kind(value)
    if name in ("answer_at", "answer_pattern"):
        if not isinstance(value, str):
            raise CredaxError(f"{name} must be text, not {excerpt(value)}")
        return value
    if name in ("read_answer", "same_answer"):
        if not callable(value):
            raise CredaxError(f"{name} must be a function, not {excerpt(value)}")
        return value
    names = listed(value, name)
    if name == "classes" and len(names) < 2:
        raise CredaxError(f"the classes must be two or more, or a file, not {excerpt(value)}")
    if name == "fields":
        if not all(step for field in names for step in field.split(".")):
            raise CredaxError(f"each field must be a key or a dotted path, not {excerpt(value)}")
        refuse_past(MAX_FIELDS, len(names), "fields", "decide them in several runs")
    return names


def listed(value: Any, field: str) -> tuple[str, ...]:
    """The distinct names in a list, or in a text. There, one that holds a comma is in quotes."""
    items = unpacked(value)
    if isinstance(items, str):
        items = next(
            csv.reader([items.replace("\n", ",").replace("\r", "")], skipinitialspace=True)
        )
    elif isinstance(items, bool | Mapping):
        raise CredaxError(f"{field} must be a list, not {excerpt(value)}")
    elif not isinstance(items, Iterable):
        items = [items]
    return tuple(dict.fromkeys(filter(None, (as_name(item, field) for item in items))))


def _listed_in(path: Path) -> list[str]:
    """The lines of a file, or the JSON list that it holds."""
    text = read_text(path)
    return items if is_list(items := unpacked(text)) else text.splitlines()
