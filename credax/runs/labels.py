"""Labels from a report, joined to the runs whose questions they answer."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from credax.answers import normalise_gold
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question
from credax.runs import chain
from credax.runs.result import Run
from credax.runs.store.jsonl import digest
from credax.selection import Case


def with_labels(
    runs: Sequence[Run], questions: Iterable[Question], agents: Collection[str] | None = None
) -> Iterator[tuple[Question, Case | None]]:
    """The `questions` that stand alone, and then those of the runs.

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
            yield question, None
        elif question.gold is not None:
            labels[_key(question)] = question

    overruled = 0
    for run in runs:
        labelled = {}
        for question, decision in zip(run.questions, run.decisions, strict=True):
            if label := labels.get(_key(question)):
                labelled[question.id] = relabelled = _labelled(question, label)
                overruled += question.gold is not None and not question.is_right(relabelled.gold)
            elif question.gold is not None:
                labelled[question.id] = question
            else:
                yield chain.only(question, chain.heard_from(question, decision, agents)), None
        yield from zip(labelled.values(), run.cases(agents, ids=labelled), strict=True)
    if overruled:
        message = f"labels replace a different gold answer in {overruled:,} of the run's questions"
        warnings.warn(message, CredaxWarning, stacklevel=2)


def _labelled(question: Question, label: Question) -> Question:
    """The question's own gold and aliases stay right too, unless the label contradicts them."""
    gold, *aliases = (_in_runs_terms(each, label, question) for each in _golds(label))
    if question.is_right(gold):
        aliases += _golds(question)
    others = tuple(alias for alias in dict.fromkeys(aliases) if alias != gold)
    return replace(question, gold=gold, aliases=others)


def _key(question: Question) -> str:
    return digest([question.id, question.question])


def _replies(question: Question, agents: Collection[str] | None) -> str:
    kept = [c for c in question.candidates if agents is None or c.agent in agents]
    return digest([(c.agent, c.round, c.text.strip()) for c in kept])


def _golds(question: Question) -> list[str]:
    return [] if question.gold is None else [question.gold, *question.aliases]


def _in_runs_terms(gold: str, label: Question, question: Question) -> str:
    """A label's gold by the run's options and kind, which its own record may lack or reorder."""
    if (label.choices, label.kind) == (question.choices, question.kind):
        return gold
    text = label.choices[ord(gold) - ord("A")] if label.choices else gold
    try:
        return normalise_gold(text, question.choices, question.kind)
    except CredaxError as error:
        raise CredaxError(f"the label of question {question.id!r}: {error}") from None
