"""Pools of recorded answers, and what the benchmarks of selection do with them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from credax.inputs import Question, read_questions
from credax.plumbing import statistics
from credax.runs import chain
from credax.runs.result import is_run, open_run
from credax.selection import Calibration, Case, Options
from credax.selection.calibration.fit import Example, decide_examples, examples, fit_examples
from credax.selection.evidence.survey import Survey

HELP = "a pool or a run folder; POOL:3 keeps a pool's first three agents"

Row = dict[str, str]

MISSING = -1
"""The code of a candidate without an answer, and of a gold that no candidate gives."""


def vote(
    answers: Int[np.ndarray, "questions candidates"],
    gold: Int[np.ndarray, " questions"],
    weights: ArrayLike = 1.0,
) -> Float[np.ndarray, " questions"]:
    """The credit of the answer of most weight. Each question numbers its answers from 0."""
    cast = np.where(answers == MISSING, 0.0, weights)
    codes = np.arange(answers.max(initial=0) + 1)
    totals = np.stack([(cast * (answers == code)).sum(axis=1) for code in codes], axis=1)
    highest = totals.max(axis=1)
    # Sums that differ only by their order are tied.
    winners = (totals > 0) & np.isclose(totals, highest[:, None], rtol=1e-9, atol=0)
    return (winners & (codes == gold[:, None])).sum(axis=1) / winners.sum(axis=1).clip(1)


def agents_of(questions: Iterable[Question]) -> list[str]:
    return list(dict.fromkeys(c.agent for question in questions for c in question.candidates))


def with_agents(questions: Iterable[Question], agents: Collection[str]) -> list[Question]:
    return [chain.only(question, chain.by_agents(question, agents)) for question in questions]


def labelled(questions: Sequence[Question], cases: Sequence[Case] | None = None) -> list[Example]:
    """The questions that have a readable answer, compiled for any calibration."""
    cases = cases or [chain.read_case(question) for question in questions]
    right = [
        list(filter(question.is_right, case.graph.answers))
        for question, case in zip(questions, cases, strict=True)
    ]
    return examples(cases, right, Calibration.default(), Options())


def load_pool(source: str) -> tuple[str, list[Question], list[Case]]:
    """The name, questions and cases of a source as `HELP` describes it."""
    path, _, first = source.rpartition(":")
    if not first.isdigit():
        path, first = source, ""
    if is_run(path):
        run = open_run(path)
        questions, cases = list(run.questions), list(run.cases())
    else:
        questions = list(read_questions(path))
        if first:
            questions = with_agents(questions, agents_of(questions)[: int(first)])
        cases = [chain.read_case(question) for question in questions]
    if any(question.gold is None for question in questions):
        raise SystemExit(f"{source}: every question needs a gold answer")
    name = Path(path).name.partition(".")[0]
    return name + (f", first {first}" if first else ""), questions, cases


class Graded(NamedTuple):
    """For the picks, and for all the answers: rows of lower bounds, upper bounds and grades."""

    picks: np.ndarray
    answers: np.ndarray
    texts: np.ndarray

    @classmethod
    def of(cls, tested: Sequence[Example], calibration: Calibration) -> "Graded":
        pairs = list(zip(decide_examples(tested, calibration), tested, strict=True))
        picks = [(d.lower, d.upper, example.is_right(d.answer)) for d, example in pairs]
        answers = [(a, example.is_right(a.answer)) for d, example in pairs for a in d.answers]
        rows = np.array([(a.lower, a.upper, right) for a, right in answers], float).T
        return cls(np.array(picks).T, rows, np.array([a.answer for a, _ in answers]))

    @property
    def accuracy(self) -> float:
        return float(self.picks[2].mean())


def holding(panels: Sequence[Graded]) -> Row:
    """The shares of the panels' bands and thirds that hold, and the picks' mean width."""
    bands = [band.holds for each in panels for band in statistics.bands(*each.answers)]
    thirds = [third.holds for each in panels for third in statistics.thirds(*each.picks)]
    width = np.mean([(each.picks[1] - each.picks[0]).mean() for each in panels])
    return {
        "Bands that hold": f"{np.mean(bands):.0%}" if bands else "-",
        "Thirds that hold": f"{np.mean(thirds):.0%}",
        "Width": f"{width:.2f}",
    }


def gain(differences: Sequence[float]) -> str:
    """The mean over the panels, in points, with its standard error."""
    mean = f"{100 * np.mean(differences):+.1f}"
    if len(differences) == 1:
        return mean
    return f"{mean} ± {100 * np.std(differences, ddof=1) / len(differences) ** 0.5:.1f}"


def cross_validated(questions: Sequence[Example], fold_of: np.ndarray) -> np.ndarray:
    """As `Graded.picks`, with each fold decided by a fit on the labels of the others."""
    picks = np.zeros((3, len(questions)))
    for fold in np.unique(fold_of):
        tested = list(compress(questions, fold_of == fold))
        fitted = list(compress(questions, fold_of != fold))
        unlabelled = [example.ballot for example in tested]
        calibration = fit_examples(fitted, Calibration.default(), unlabelled=unlabelled)
        picks[:, fold_of == fold] = Graded.of(tested, calibration).picks
    return picks


def surveyed(calibration: Calibration, questions: Sequence[Example]) -> Calibration:
    """What a run on these questions would decide with."""
    return replace(calibration, survey=Survey.of(example.ballot for example in questions))


class Votes:
    """The baselines on some questions, to which each agent gave one answer. Ties share credit."""

    def __init__(self, questions: Sequence[Example], agents: Sequence[str]) -> None:
        self._answers = np.full((len(questions), len(agents)), MISSING)
        self._gold = np.full(len(questions), MISSING)
        for row, example in enumerate(questions):
            graph = example.question.evidence.graph
            codes = {answer: code for code, answer in enumerate(graph.answers)}
            if any(example.right):
                self._gold[row] = example.right.index(True)
            for reading in graph.readings:
                if reading.answer is not None:
                    code = (
                        self._gold[row]
                        if example.is_right(reading.answer)
                        else codes[reading.answer]
                    )
                    self._answers[row, agents.index(reading.agent)] = code
        answered = self._answers != MISSING
        self.right = answered & (self._answers == self._gold[:, None])

    def vote(self, weights: np.ndarray | float = 1.0) -> np.ndarray:
        """Each question's credit under the majority, or with a weight for each agent."""
        return vote(self._answers, self._gold, weights)

    def best_agent(self, accuracies: np.ndarray) -> np.ndarray:
        """Each question's credit for the agent with the highest of these accuracies."""
        return self.right[:, accuracies == accuracies.max()].mean(axis=1)
