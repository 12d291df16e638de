"""Random panels drawn from the pools: those that the prior is fitted on, and those that test it.

The prior sees even-numbered questions alone. Its panels are of several sorts, so that it suits
several uses: plain ones, many samples, and debates.
"""

import pickle
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.pools import agents_of, labelled, with_agents
from credax.inputs import Question, read_questions
from credax.runs import chain
from credax.selection import Case
from credax.selection.calibration.fit import Example
from credax.selection.case import Ballot

TASKS = ("gsm8k", "math", "crux", "mmlupro")
TEST_SIZES = (3, 4, 5, 6, 7, 8)
SAMPLED = "samples_gpqa"

_PRIOR_SEED, _TEST_SEED = 0, 1
_MOST_QUESTIONS = 360
_PANELS_A_TASK, _LABELS_A_PANEL = 36, 32
_SIZES = (1, 2, 2, 3, 3, 3, 4, 4, 5, 5, 6, 7, 8, 10)
_SORTS = ("plain",) * 7 + ("samples", "debate", "debate")
_SURVEYED = (0, 0, 20, 60, 300, 300, 300, 300, 300, 300, 300)


class Task:
    """A pool with many agents."""

    def __init__(self, pools: Path, name: str) -> None:
        self.name = name
        stem = name if name == SAMPLED else f"many_{name}"
        self.questions = list(read_questions(pools / f"{stem}.jsonl.gz"))
        self.even, self.odd = self.questions[::2], self.questions[1::2]
        self.agents = agents_of(self.questions)

    @cached_property
    def even_answered(self) -> list[Question]:
        """With each candidate's answer written out, so that no panel has to find it again."""
        return [
            replace(
                question,
                candidates=tuple(
                    replace(candidate, answer=answer)
                    for candidate, (_, answer) in zip(
                        question.candidates, chain.votes(question), strict=True
                    )
                ),
            )
            for question in self.even
        ]

    @cached_property
    def by_accuracy(self) -> list[str]:
        right: Counter[str] = Counter()
        for question in self.even_answered:
            right.update(c.agent for c in question.candidates if question.is_right(c.answer))
        return sorted(self.agents, key=lambda agent: -right[agent])

    def test_panels(self, tuning: bool = False) -> list[list[str]]:
        """One panel of each size. Those for `tuning` are fewer, and others."""
        rng = np.random.default_rng([_TEST_SEED + tuning, TASKS.index(self.name)])
        sizes = TEST_SIZES[:: 1 + tuning]
        return [rng.choice(self.agents, size, replace=False).tolist() for size in sizes]


class Panel(NamedTuple):
    """Labelled questions with one panel's replies, and the ballots that a run would survey."""

    questions: list[Question]
    ballots: list[Ballot]


class Trial(NamedTuple):
    """A test panel. `questions` and their `cases` are those that are `tested`."""

    task: str
    agents: list[str]
    labelled: list[Example]
    tested: list[Example]
    questions: list[Question]
    cases: list[Case]


def trials(task: Task, tuning: bool, cache: Path | None) -> list[Trial]:
    """The task's test panels. For `tuning`, the even-numbered questions are split once more."""
    halves = (task.even[::2], task.even[1::2]) if tuning else (task.even, task.odd)

    def trial(agents: list[str]) -> Trial:
        for_labels, questions = (with_agents(half[:_MOST_QUESTIONS], agents) for half in halves)
        cases = [chain.read_case(question) for question in questions]
        tested = labelled(questions, cases)
        return Trial(task.name, agents, labelled(for_labels), tested, questions, cases)

    name = f"{task.name}-{'tuning' if tuning else 'test'}"
    return [cached(cache, f"{name}-{len(each)}", trial, each) for each in task.test_panels(tuning)]


def cached(folder: Path | None, name: str, make: Callable[[Any], Any], argument: Any) -> Any:
    """`make(argument)`, kept in `folder` if one is given. Empty the folder when credax changes."""
    if folder is None:
        return make(argument)
    path = folder / f"{name}.pkl"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make(argument)))
    return pickle.loads(path.read_bytes())


def prior_panels(task: Task) -> Iterator[Panel]:
    """Panels for the prior's fit. None is one of the task's test panels."""
    rng = np.random.default_rng([_PRIOR_SEED, *task.name.encode()])
    for number in range(_PANELS_A_TASK):
        order, sort = rng.permutation(len(task.even)), _SORTS[number % len(_SORTS)]
        questions = [task.even_answered[index] for index in order[: max(_SURVEYED)]]
        questions = with_agents(questions, _draw_agents(task, sort, rng))
        if sort == "samples":
            questions = list(map(_as_one_agent, questions))
        ballots = list(map(_ballot, questions[: rng.choice(_SURVEYED)]))

        questions = questions[:_LABELS_A_PANEL]
        if sort == "debate":
            rounds, copying = int(rng.choice([2, 3])), rng.uniform(0.3, 0.9)
            questions = [debated(question, rounds, copying, rng) for question in questions]
        yield Panel(questions, ballots)


def some_samples(
    question: Question, models: Sequence[str], samples: int, rng: np.random.Generator
) -> Question:
    """The question with so many samples of each of `models`, in random order."""
    drawn = [rng.permutation(chain.by_agents(question, [model]))[:samples] for model in models]
    return chain.only(question, np.concatenate(drawn).tolist())


def debated(question: Question, rounds: int, copying: float, rng: np.random.Generator) -> Question:
    """A simulated debate, as no pool has a real one.

    In each later round an agent repeats its reply or, with the chance `copying`, takes over that
    of an agent drawn at random. So the later rounds agree more, and know nothing more.
    """
    last, turns = list(question.candidates), list(question.candidates)
    for round in range(1, rounds):
        sources = [last[rng.integers(len(last))] if rng.random() < copying else own for own in last]
        last = [
            replace(source, agent=own.agent, round=round)
            for own, source in zip(last, sources, strict=True)
        ]
        turns += last
    return replace(question, candidates=tuple(turns))


def _draw_agents(task: Task, sort: str, rng: np.random.Generator) -> list[str]:
    """Half of the panels are of like strength, as the panels that people choose often are."""
    tested = [set(panel) for panel in task.test_panels()]
    while True:
        size = int(rng.integers(2, 5) if sort in ("debate", "samples") else rng.choice(_SIZES))
        reach = size + 1 if sort == "samples" or rng.random() < 0.5 else len(task.agents)
        first = rng.integers(max(len(task.agents) - reach, 0) + 1)
        agents = rng.choice(task.by_accuracy[first : first + reach], size, replace=False).tolist()
        if set(agents) not in tested:
            return agents


def _as_one_agent(question: Question) -> Question:
    """Agents of like strength stand in for one model's samples, on tasks that have none."""
    return replace(question, candidates=tuple(replace(c, agent="one") for c in question.candidates))


def _ballot(question: Question) -> Ballot:
    answers = [candidate.answer for candidate in question.candidates]
    return Ballot.of(question.candidates, answers, len(question.choices or ()), {})
