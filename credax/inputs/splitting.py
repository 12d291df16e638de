"""A question for each field of the JSON replies to one question."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from credax.claims.graph import NOT_GIVEN, Candidate
from credax.inputs.fields.gold import DoubtfulGoldError
from credax.inputs.fields.paths import at_paths
from credax.inputs.fields.values import is_blank, unpacked
from credax.inputs.question import Question
from credax.inputs.rows import excerpt


def is_whole(fields: tuple[str, ...], answer_at: str | None) -> bool:
    """Whether a question has yet to be split. One that a run has stored is a field's already."""
    return bool(fields) and answer_at not in fields


def whole_gold(cell: Any) -> str | None:
    """The object with each field's gold, as the text that it is kept in until the split."""
    if is_blank(cell):
        return None
    if not isinstance(golds := unpacked(cell), Mapping):
        raise DoubtfulGoldError(
            f"the gold {excerpt(cell)} is no object with a value for each field"
        )
    return json.dumps({str(key): golds[key] for key in sorted(golds, key=str)}, default=str)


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
