"""How often the estimates of `credax eval` hold the truth, and how wide they are.

Each draw gives a pool another random order, labels its start, fits with cross-fitting, decides
again and estimates. A pool's replies and graphs are read once for all its draws, so the first draw
also goes through `Run.label` and `evaluate`, and must agree.

Last, only the least sure questions are labelled.
"""

import argparse
import sys
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product
from pathlib import Path
from statistics import fmean

import numpy as np

import credax
from benchmarks import table
from credax.claims import Candidate
from credax.inputs import Question, read_questions
from credax.plumbing import statistics
from credax.runs.evaluation.estimates import estimate_all
from credax.runs.evaluation.polls import poll
from credax.runs.evaluation.result import Estimate, Estimates
from credax.runs.given import Read
from credax.runs.review.sample import Check, Sample, random_order
from credax.selection import Decision
from credax.selection.calibration.fit import decide_examples, decide_held_out, fit_examples

LABELS = (30, 100)
ROUNDING = 1e-9

Figures = dict[str, float]


def answers_alone(path: Path, first: int) -> Iterator[Question]:
    """Every second question from `first`, with right answers spelled as the gold is."""
    for question in islice(read_questions(path), first, None, 2):
        candidates = tuple(
            Candidate(
                each.agent, "", answer=question.gold if question.reply_is_right(at) else answer
            )
            for at, (each, (answer, _)) in enumerate(
                zip(question.candidates, question.found, strict=True)
            )
        )
        if question.gold is not None:
            kind = question.kind if question.classes or question.choices else "exact"
            yield replace(question, candidates=candidates, kind=kind, aliases=())


def halves(path: Path, even: bool) -> list[Question]:
    """A pool's odd or even lines; all of them if 100 labels would leave too few."""
    pool = list(answers_alone(path, 1 - even))
    return pool if len(pool) > 2 * max(LABELS) else [*pool, *answers_alone(path, int(even))]


def grades_by_agent(question: Question) -> dict[str, float]:
    """The share of each agent's samples that are right."""
    samples = defaultdict(list)
    for at, candidate in enumerate(question.candidates):
        samples[candidate.agent].append(question.reply_is_right(at))
    return {agent: fmean(own) for agent, own in samples.items()}


@dataclass(frozen=True)
class Drawn(Sample):
    """A sample in another random order than the run's own."""

    seed: int

    @cached_property
    def order(self) -> list[str]:
        ids = np.random.default_rng(self.seed).permutation(list(self.groups))
        renamed = random_order((f"{self.seed} {id}", self.groups[id]) for id in ids)
        return [name.partition(" ")[2] for name in renamed]


class Pool:
    """Questions with their golds, and a run on them without."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.truth = {question.id: question for question in questions}
        self.grades = {question.id: grades_by_agent(question) for question in questions}
        self.run = self.new_run()
        self.unlabelled = {decision.id: decision for decision in self.run}
        givens = ((question, None, True) for question in questions)
        self.examples = Read.of(givens, self.run.calibration, self.run.options).labelled

    def new_run(self) -> credax.Run:
        hidden = [replace(question, gold=None) for question in self.truth.values()]
        return credax.run(hidden, progress=False)

    def draw(self, seed: int) -> Iterator[tuple[int, Figures]]:
        """One draw's figures at each number of labels. The first is in the run's own order."""
        groups, run = self.run.sample.groups, self.run
        sample = Drawn(groups, set(), {}, Check(), seed) if seed else run.sample
        if seed == 0:
            run = self.new_run()
            yield 0, self.scored(credax.evaluate(run).estimates, self.unlabelled, ())
        for count in LABELS:
            labels = {id: self.truth[id].gold for id in sample.order[:count]}
            estimates, decisions = self.labelled(replace(sample, labels=labels))
            if seed == 0:
                run.label(labels, progress=False)
                check_same(estimates, credax.evaluate(run).estimates)
            yield count, self.scored(estimates, decisions, labels)

    def labelled(self, sample: Sample) -> tuple[Estimates, dict[str, Decision]]:
        """What `credax label` and `credax eval` make of these labels."""
        start, options = self.run.calibration, self.run.options
        known = [each for each in self.examples if each.question.id in sample.labelled]
        others = [each for each in self.examples if each.question.id not in sample.labelled]
        fitted = fit_examples(known, start, options)
        new = [*decide_held_out(known, start, options, fitted), *decide_examples(others, fitted)]
        decisions = self.unlabelled | {decision.id: decision for decision in new}
        polls = [
            poll(self.truth[id], decision, sample.grades(id), {}, fitted.per)
            for id, decision in decisions.items()
        ]
        return estimate_all(polls, sample, set(), fitted), decisions

    def scored(
        self, estimates: Estimates, decisions: Mapping[str, Decision], labelled: Collection[str]
    ) -> Figures:
        """The share of the intervals that hold the truth, and the agents' widths."""
        found = defaultdict(list)
        accepted = [d for id, d in decisions.items() if not d.review and id not in labelled]
        if grades := [self.truth[each.id].is_right(each.answer) for each in accepted]:
            found["accepted"].append(holds(estimates.accepted, grades))
            found["accepted width"].append(estimates.accepted.high - estimates.accepted.low)
        for agent, estimate in estimates.agents.items():
            own = {id: each[agent] for id, each in self.grades.items() if agent in each}
            found["agents"].append(holds(estimate, own.values()))
            if counted := [own[id] for id in own.keys() & labelled]:
                plain = statistics.wilson(fmean(counted), len(counted))
                found["width"].append(estimate.high - estimate.low)
                found["Wilson's"].append(plain.high - plain.low)
        return {figure: fmean(values) for figure, values in found.items()}

    def after_least_sure(self) -> dict[str, object]:
        """Whether the bounds of the other questions hold, before and after such labels."""
        run, count = self.new_run(), len(self.truth) // 4
        ids = [each.id for each in sorted(run, key=lambda each: each.confidence)]

        def held() -> str:
            answers = [
                (each.lower, each.upper, self.truth[id].is_right(each.answer))
                for id in ids[count:]
                for each in run[id].answers
            ]
            bands = statistics.bands(*np.array(answers, float).T)
            return f"{sum(band.holds for band in bands)} of {len(bands)}"

        before = held()
        run.label({id: self.truth[id].gold for id in ids[:count]}, progress=False)
        checked = credax.evaluate(run).estimates.checked
        return {"checked": checked, "bands that held before": before, "and after": held()}


def holds(estimate: Estimate, grades: Iterable[float]) -> bool:
    return estimate.low - ROUNDING <= fmean(grades) <= estimate.high + ROUNDING


def check_same(ours: Estimates, theirs: Estimates) -> None:
    rows = ([each.accepted, *each.agents.values()] for each in (ours, theirs))
    np.testing.assert_allclose(*rows, atol=1e-3)


def means(draws: list[Figures]) -> dict[str, object]:
    """The figures of some draws, of which a few may have accepted no pick."""

    def mean(figure: str) -> float:
        return fmean([draw[figure] for draw in draws if figure in draw] or [np.nan])

    return {
        "draws": len(draws),
        "agents": f"{mean('agents'):.1%}",
        "with accepted picks": sum("accepted" in draw for draw in draws),
        "accepted": f"{mean('accepted'):.1%}",
        "their width": mean("accepted width"),
        "agents' width ÷ Wilson's": mean("width") / mean("Wilson's"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="+", type=Path, metavar="POOL")
    parser.add_argument("--draws", type=int, default=20, help="for each pool")
    parser.add_argument("--even", action="store_true", help="the lines that settings are chosen on")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    pools = {path.name.split(".")[0]: Pool(halves(path, args.even)) for path in args.pools}
    found = defaultdict(list)
    for seed, (name, pool) in product(range(args.draws), pools.items()):
        for count, figures in pool.draw(seed):
            print(name, seed, count, figures, file=sys.stderr)
            for row in (name, name.partition("_")[0], "all"):
                found[row, count].append(figures)
    rows = ({"pool": name, "labels": n, **means(own)} for (name, n), own in sorted(found.items()))
    table.print_rows("The share of 95% intervals that hold the truth", rows)
    rows = ({"pool": name, **pool.after_least_sure()} for name, pool in pools.items())
    table.print_rows("Labels on the least sure quarter alone", rows)


if __name__ == "__main__":
    main()
