"""Labels from a report, joined to the runs whose questions they answer."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

from credax.claims import normalise_gold
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question
from credax.runs.result import Run
from credax.runs.store.jsonl import digest
from credax.selection import Case


def with_labels(
    runs: Sequence[Run], questions: Iterable[Question], agents: Collection[str] | None = None
) -> Iterator[tuple[Question, Case | None]]:
    """The `questions` that stand alone, then the runs' questions with their stored cases.

    A question with the id and text of one in a run is a label, unless it brings other candidates.
    It gives its gold to the run's question, which keeps its scores and counts once.
    """
    labels: dict[str, Question] = {}
    rest = iter(questions)
    if (first := next(rest, None)) is not None:
        held = defaultdict(set)
        for question in chain.from_iterable(run.questions for run in runs):
            held[_key(question)].add(_replies(question, agents))
        for question in chain([first], rest):
            known = held.get(_key(question))
            if not known or (question.candidates and _replies(question, agents) not in known):
                yield question, None
            elif question.gold is not None:
                labels[_key(question)] = question

    overruled = 0
    for run in runs:
        for question, case in zip(run.questions, run.cases(agents), strict=True):
            if labels and (label := labels.get(_key(question))):
                gold = _gold(label, question)
                overruled += question.gold not in (None, gold)
                question = replace(question, gold=gold)
            yield question, case
    if overruled:
        message = f"labels replace a different gold answer in {overruled:,} of the run's questions"
        warnings.warn(message, CredaxWarning, stacklevel=2)


def _key(question: Question) -> str:
    return digest([question.id, question.question])


def _replies(question: Question, agents: Collection[str] | None) -> str:
    kept = [c for c in question.candidates if agents is None or c.agent in agents]
    return digest([(c.agent, c.round, c.text.strip()) for c in kept])


def _gold(label: Question, question: Question) -> str | None:
    """The label in the terms of the run's options, which its own record may lack or reorder."""
    if label.gold is None or label.choices == question.choices:
        return label.gold
    text = label.choices[ord(label.gold) - ord("A")] if label.choices else label.gold
    try:
        return normalise_gold(text, question.choices)
    except CredaxError as error:
        raise CredaxError(f"the label of question {question.id!r}: {error}") from None
