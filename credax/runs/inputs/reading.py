"""From paths, data set names and records to one stream of checked questions."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from credax.errors import CredaxError
from credax.runs.inputs.question import Question

Source = str | PathLike[str] | Mapping[str, Any] | Question
Sources = Source | Iterable[Source]


def read_questions(
    sources: Sources,
    *,
    split: str | None = None,
    columns: Mapping[str, str] | None = None,
    agents: Collection[str] | None = None,
    limit: int | None = None,
) -> Iterator[Question]:
    """Stream the questions of `sources`, in order."""
    if isinstance(sources, str | PathLike | Mapping | Question):
        sources = [sources]
    for question in islice((q for source in sources for q in _read(source)), limit):
        kept = tuple(c for c in question.candidates if agents is None or c.agent in agents)
        gold = question.gold and question.gold.replace(",", "")
        yield replace(question, candidates=kept, gold=gold)


def _read(source: Source) -> Iterator[Question]:
    if isinstance(source, Question):
        yield source
    elif isinstance(source, Mapping):
        yield Question.from_json(source)
    else:
        with Path(source).open(encoding="utf-8-sig") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    if line.strip():
                        yield Question.from_json(json.loads(line))
                except (ValueError, KeyError) as error:
                    raise CredaxError(f"{source}, line {number}: {error}") from None
