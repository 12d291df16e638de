"""What a user declares about the answers, for a whole input or in a question's record.

A question with `fields` is split into one for each field of its JSON replies. The user's own
functions run once, here, and leave their results as data, so that a run opens without them.
"""

import csv
import json
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

from credax.answers import UNDECLARED, AnswerForm, normalise_gold
from credax.claims import candidate_answers
from credax.claims.graph import NOT_GIVEN, Candidate
from credax.errors import CredaxError
from credax.inputs.fields.columns import at_paths
from credax.inputs.fields.gold import DoubtfulGoldError, Golds
from credax.inputs.fields.values import as_answer, as_kind, as_name, is_blank, is_list, unpacked
from credax.inputs.question import Question
from credax.inputs.rows import Notices, Row, excerpt
from credax.plumbing.limits import refuse_past
from credax.plumbing.text import read_text

MAX_FIELDS = 100
_IN_RECORDS = ("kind", "classes", "answer_at", "answer_pattern", "abstain", "fields")
# Classes go into prompts, so a data file must not be able to name any other local file.
_CLASS_FILE = re.compile(r"classes[\w.-]*\.(?:json|txt)")

ReadAnswer = Callable[[str], object]
SameAnswer = Callable[[str, str], object]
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
        declared = cls()
        for name, value in declarations.items():
            if name == "classes" and isinstance(value, str | PathLike) and os.path.isfile(value):  # noqa: PTH113
                value = _listed_in(Path(value))
            declared = declared if value is None else declared.changed(name, value)
        return declared

    @property
    def has_own_rules(self) -> bool:
        """Whether the user's functions read or compare the answers."""
        return self.read_answer is not None or self.same_answer is not None

    def changed(self, name: str, value: Any) -> "Declared":
        """With one of the `Declarations` checked and put in."""
        parts = {name: _checked(name, value)}
        if hasattr(self.form, name):
            parts = {"form": AnswerForm.checked(**vars(self.form) | parts)}
        changed = replace(self, **parts)
        if changed.fields and (changed.read_answer or changed.form.answer_pattern):
            raise CredaxError("fields are read from JSON, so give no answer_pattern or read_answer")
        return changed

    def with_own_answers(self, question: Question) -> Question:
        """The question with the answers that the user's functions give. Its gold is as written."""
        try:
            if self.read_answer is not None:
                question = _read(question, self.read_answer)
            if self.same_answer is not None and not question.choices:
                question = _grouped(question, self.same_answer)
        except CredaxError:
            raise
        except Exception as error:
            cause = f"your read_answer or same_answer raised {error!r}"
            raise CredaxError(f"question {question.id}: {cause}") from error
        return question


class RecordDeclarations:
    """Puts what a record declares in the place of what is declared for the `whole` input.

    Data sets use names such as "kind" for their own ends. So a cell that makes no sense gets
    just a notice, unless the user has `named` its column or it can mean nothing else.
    """

    def __init__(self, whole: Declared, named: Collection[str], notices: Notices) -> None:
        self._whole, self._named, self._notices = whole, named, notices
        self._known: dict[str, Declared] = {}  # records mostly repeat each other

    def of(self, fields: Mapping[str, Any], row: Row) -> Declared:
        """What holds for the `row` that has these `fields`."""
        cells = {name: unpacked(fields[name]) for name in _IN_RECORDS if name in fields}
        if not cells:
            return self._whole
        if fields.get("classes_found") is True:  # by an earlier run, as this one will again
            cells.pop("classes", None)
        said = repr([row.origin.folder, cells])
        if said not in self._known:
            if len(self._known) > MAX_FIELDS:
                self._known.clear()
            self._known[said] = self._read(cells, row)
        return self._known[said]

    def _read(self, cells: Mapping[str, Any], row: Row) -> Declared:
        declared = self._whole
        for name, cell in cells.items():
            is_named = name in self._named
            if name == "classes" and isinstance(cell, str) and _CLASS_FILE.fullmatch(cell):
                cell = _listed_in(row.origin.folder / cell)
            # A run writes `fields` beside `answer_at`. Data sets have flags under "abstain".
            is_foreign = {"fields": "answer_at" not in cells, "abstain": not is_list(cell)}
            if is_blank(cell) or (is_foreign.get(name) and not is_named):
                continue
            try:
                declared = declared.changed(name, cell)
            except CredaxError as error:
                if is_named or name.startswith("answer_") or (is_list(cell) and len(cell) > 1):
                    raise
                self._notices.give(name, f"{row.place}: {name!r} is not read: {error}")
        return declared


def _checked(name: str, value: Any) -> Any:
    if name in ("read_answer", "same_answer") and not callable(value):
        raise CredaxError(f"{name} must be a function, not {excerpt(value)}")
    if name not in ("classes", "abstain", "fields"):
        return as_kind(value) if name == "kind" else value
    names = _names(value, name)
    if name == "classes" and len(names) < 2:
        raise CredaxError(f"the classes must be two or more, or a file, not {excerpt(value)}")
    if name == "fields":
        refuse_past(MAX_FIELDS, len(names), "fields", "decide them in several runs")
        for path in names:
            AnswerForm.checked(answer_at=path)
    return names


def _names(value: Any, field: str) -> tuple[str, ...]:
    """The distinct names in a list, or in a text. There, one that holds a comma is in quotes."""
    items = unpacked(value)
    if isinstance(items, str | PathLike):
        items = chain(*csv.reader(str(items).splitlines(), skipinitialspace=True))
    elif isinstance(items, Mapping):
        raise CredaxError(f"{field} must be a list, not {excerpt(value)}")
    names = (as_name(item, field) for item in (items if isinstance(items, Iterable) else [items]))
    return tuple(dict.fromkeys(filter(None, names)))


def _listed_in(path: Path) -> list[str]:
    """The lines of a file, or the JSON list that it holds."""
    text = read_text(path)
    return items if is_list(items := unpacked(text)) else text.splitlines()


def is_whole(fields: tuple[str, ...], answer_at: str | None) -> bool:
    """Whether a question has yet to be split. One that a run has stored is a field's already."""
    return bool(fields) and answer_at not in fields


def whole_gold(fields: Mapping[str, Any]) -> Golds:
    """The object with each field's gold, as the text that it is kept in until the split."""
    if is_blank(cell := fields.get("gold")):
        return None, ()
    if not isinstance(golds := unpacked(cell), Mapping):
        raise DoubtfulGoldError(
            f"the gold {excerpt(cell)} is no object with a value for each field"
        )
    return json.dumps({str(key): golds[key] for key in sorted(golds, key=str)}, default=str), ()


def by_field(question: Question) -> Iterator[tuple[Question, Any]]:
    """Each field's question, and its gold as it was written. The paths start at `answer_at`."""
    start = f"{question.answer_at}." if question.answer_at else ""
    paths = tuple(start + field for field in question.fields)
    written = json.loads(question.gold or "{}")
    golds = {**written, **at_paths(written, [*question.fields, *paths])}
    shared = replace(
        question, fields=paths, gold=None, candidates=tuple(map(_as_json, question.candidates))
    )
    for field, path in zip(question.fields, paths, strict=True):
        own = replace(shared, id=f"{question.id}/{field}", group=field, answer_at=path)
        yield own, golds.get(field, golds.get(path))


def _as_json(candidate: Candidate) -> Candidate:
    """An answer that came with a reply holds all the fields, so it is read in the text's place."""
    if not isinstance(candidate.answer, str):
        return candidate
    return replace(candidate, text=candidate.answer, answer=NOT_GIVEN, steps=(), step_scores={})


def _read(question: Question, read_answer: ReadAnswer) -> Question:
    def read_candidate(candidate: Candidate) -> Candidate:
        if candidate.answer is not NOT_GIVEN:
            return candidate
        return replace(candidate, answer=as_answer(read_answer(candidate.text)))

    def read_gold(gold: str) -> str:
        # A reader is made for replies, and may find nothing in a bare answer, or fail on it.
        with suppress(Exception):
            return as_answer(read_answer(gold)) or gold
        return gold

    question = replace(question, candidates=tuple(map(read_candidate, question.candidates)))
    if question.gold is None or question.choices:
        return question
    aliases = tuple(map(read_gold, question.aliases))
    return replace(question, gold=read_gold(question.gold), aliases=aliases)


def _grouped(question: Question, same_answer: SameAnswer) -> Question:
    """Give each group one spelling, and the question the kind that compares nothing else."""
    answers = [_own_answer(candidate, question) for candidate in question.candidates]
    counts = Counter(answer for answer in answers if answer is not None)
    shown: dict[str, str] = {}
    groups: list[str] = []
    # The commonest spelling stands for its group, whatever the order of the replies.
    for answer in sorted(counts, key=lambda each: (-counts[each], each)):
        shown[answer] = next((group for group in groups if same_answer(answer, group)), answer)
        if shown[answer] == answer:
            groups.append(answer)
    golds = _golds_to_compare(question)
    right = [group for group in groups if any(same_answer(group, gold) for gold in golds)]
    accepted = tuple(dict.fromkeys(golds + right))
    return replace(
        question,
        kind="exact",
        gold=accepted[0] if accepted else None,
        aliases=accepted[1:],
        candidates=tuple(
            replace(candidate, answer=None if answer is None else shown[answer])
            for candidate, answer in zip(question.candidates, answers, strict=True)
        ),
    )


def _own_answer(candidate: Candidate, question: Question) -> str | None:
    """Read alone, so that credax joins it with no other. A given answer keeps its spelling."""
    answer = candidate_answers(None, [candidate], question.form)[0].answer
    return candidate.answer if answer and isinstance(candidate.answer, str) else answer


def _golds_to_compare(question: Question) -> list[str]:
    """As written beside the user's answers, and in credax's spelling beside those that it read."""
    golds = [] if question.gold is None else [question.gold, *question.aliases]
    if not question.candidates or any(each.answer is NOT_GIVEN for each in question.candidates):
        with suppress(CredaxError):
            return [normalise_gold(gold, None, question.form) for gold in golds]
    return golds
