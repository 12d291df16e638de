"""Labels that are given to `fit` beside the runs whose questions they answer."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question
from credax.runs import chain
from credax.runs.result import Run
from credax.runs.review.sheets import names_only_ids, read_labels, relabelled
from credax.runs.store.jsonl import digest
from credax.selection import Case


def label_files(runs: Sequence[Run], sources: list[Any]) -> tuple[list[Question], list[Any]]:
    """The questions of one run that files of ids and golds label, and the other `sources`."""
    labelled, others = [], []
    for source in sources:
        is_file = isinstance(source, str | PathLike) and Path(source).is_file()
        if len(runs) == 1 and is_file and names_only_ids(source):
            labelled += [
                Question(each.id, runs[0].question(each.id).question, gold=each.gold)
                for each in read_labels(source, runs[0])[0]
            ]
        else:
            others.append(source)
    return labelled, others


def with_labels(
    runs: Sequence[Run], questions: Iterable[Question], agents: Collection[str] | None = None
) -> Iterator[tuple[Question, Case | None, bool]]:
    """The `questions` that stand alone, and then the runs', each as the fit's `Given`.

    A question with the id and text of one in a run is a label, unless it brings other candidates.
    It gives its gold to the run's question, which counts once. A run's question comes with its
    stored case if it has a gold, as only a label's fit needs the claims and the scores.
    """
    labels: dict[str, Question] = {}
    replies_in_runs = defaultdict(set)
    for question in itertools.chain.from_iterable(run.questions for run in runs):
        replies_in_runs[_key(question)].add(_replies(question, agents))
    for question in questions:
        known = replies_in_runs.get(_key(question))
        if not known or (question.candidates and _replies(question, agents) not in known):
            yield question, None, True
        elif question.gold is not None:
            labels[_key(question)] = question

    overruled = 0
    for run in runs:
        labelled, new_labels = {}, {}
        for question, decision in zip(run.questions, run.decisions, strict=True):
            if label := labels.get(_key(question)):
                labelled[question.id] = now = _labelled(question, label)
                new_labels[question.id] = now.gold
                overruled += question.gold is not None and not question.is_right(now.gold)
            elif question.gold is not None:
                labelled[question.id] = question
            else:
                yield chain.only(question, chain.heard_from(question, decision, agents)), None, True
        sample = replace(run.sample, labels={**run.sample.labels, **new_labels})
        for case in run.cases(agents, ids=labelled):
            yield labelled[case.id], case, sample.grades(case.id)
    if overruled:
        message = f"labels replace a different gold answer in {overruled:,} of the run's questions"
        warnings.warn(message, CredaxWarning, stacklevel=2)


def _labelled(question: Question, label: Question) -> Question:
    try:
        read = [relabelled(question, each, label.choices) for each in (label.gold, *label.aliases)]
    except CredaxError as error:
        raise CredaxError(f"the label of question {question.id!r}: {error}") from None
    aliases = (*read[0].aliases, *(each.gold for each in read[1:] if each.gold))
    return replace(read[0], aliases=aliases)


def _key(question: Question) -> str:
    return digest([question.id, question.question])


def _replies(question: Question, agents: Collection[str] | None) -> str:
    kept = [c for c in question.candidates if agents is None or c.agent in agents]
    return digest([(c.agent, c.round, c.text.strip()) for c in kept])
