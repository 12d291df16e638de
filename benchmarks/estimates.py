"""How often the estimates of `credax eval` hold the truth, and how wide they are.

Each draw shuffles a pool, which gives the run another random order, and goes round the review loop
as a user would: run without gold, label the next questions, evaluate. Replies are read once, and
the runs get their answers alone. Last, only the least sure are labelled.
"""

import argparse
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice, product
from pathlib import Path
from statistics import fmean

import numpy as np

import credax
from benchmarks import table
from credax.claims import Candidate
from credax.inputs import Question, read_questions
from credax.plumbing import statistics
from credax.runs.evaluation.result import Estimate

LABELS = (30, 100)
ROUNDING = 1e-9

Truth = Mapping[str, Question]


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


def drawn(pool: list[Question], seed: int) -> tuple[credax.Run, Truth]:
    """A run on the pool without its gold, and by id the questions with it."""
    shuffled = np.random.default_rng(seed).permutation(len(pool))
    truth = {f"{seed}-{at}": pool[at] for at in shuffled}
    hidden = [replace(question, id=id, gold=None) for id, question in truth.items()]
    return credax.run(hidden, progress=False), truth


def grades_by_agent(question: Question) -> dict[str, float]:
    """The share of each agent's samples that are right."""
    samples = defaultdict(list)
    for at, candidate in enumerate(question.candidates):
        samples[candidate.agent].append(question.reply_is_right(at))
    return {agent: fmean(own) for agent, own in samples.items()}


def scored(run: credax.Run, truth: Truth) -> dict[str, float]:
    """The share of a run's intervals that hold the truth, and their widths."""
    estimates, found = credax.evaluate(run).estimates, defaultdict(list)

    def holds(estimate: Estimate, grades: Iterable[float]) -> bool:
        return estimate.low - ROUNDING <= fmean(grades) <= estimate.high + ROUNDING

    accepted = [each for each in run if not each.review and each.id not in run.sample.labelled]
    if grades := [truth[each.id].is_right(each.answer) for each in accepted]:
        found["accepted"].append(holds(estimates.accepted, grades))
    by_question = {id: grades_by_agent(question) for id, question in truth.items()}
    for agent, estimate in estimates.agents.items():
        own = {id: each[agent] for id, each in by_question.items() if agent in each}
        found["agents"].append(holds(estimate, own.values()))
        if counted := [own[id] for id in own.keys() & run.sample.labelled]:
            plain = statistics.wilson(fmean(counted), len(counted))
            found["width"].append(estimate.high - estimate.low)
            found["Wilson's"].append(plain.high - plain.low)
    return {figure: fmean(values) for figure, values in found.items()}


def loop(pool: list[Question], seed: int) -> Iterator[tuple[int, dict[str, float]]]:
    """One draw's figures at each number of labels."""
    run, truth = drawn(pool, seed)
    if seed == 0:  # without labels, every draw gives the same
        yield 0, scored(run, truth)
    for count in LABELS:
        ids = run.sample.to_label()[: count - len(run.sample.labels)]
        run.label({id: truth[id].gold for id in ids}, progress=False)
        yield count, scored(run, truth)


def means(draws: list[dict[str, float]]) -> dict[str, object]:
    """The figures of some draws, of which a few may have accepted no pick."""

    def mean(figure: str) -> float:
        return fmean([draw[figure] for draw in draws if figure in draw] or [np.nan])

    return {
        "draws": len(draws),
        "agents": f"{mean('agents'):.1%}",
        "with accepted picks": sum("accepted" in draw for draw in draws),
        "accepted": f"{mean('accepted'):.1%}",
        "width ÷ Wilson's": mean("width") / mean("Wilson's"),
    }


def halves(path: Path, even: bool) -> list[Question]:
    """A pool's odd or even lines; all of them if 100 labels would leave too few."""
    pool = list(answers_alone(path, 1 - even))
    return pool if len(pool) > 2 * max(LABELS) else [*pool, *answers_alone(path, int(even))]


def after_least_sure(pool: list[Question]) -> dict[str, object]:
    """Whether the bounds of the other questions hold, before and after such labels."""
    run, truth = drawn(pool, seed=0)
    count = len(pool) // 4
    ids = [each.id for each in sorted(run, key=lambda each: each.confidence)]

    def held() -> str:
        answers = [
            (each.lower, each.upper, truth[id].is_right(each.answer))
            for id in ids[count:]
            for each in run[id].answers
        ]
        bands = statistics.bands(*np.array(answers, float).T)
        return f"{sum(band.holds for band in bands)} of {len(bands)}"

    before = held()
    run.label({id: truth[id].gold for id in ids[:count]}, progress=False)
    checked = credax.evaluate(run).estimates.checked
    return {"checked": checked, "bands that held before": before, "and after": held()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="+", type=Path, metavar="POOL")
    parser.add_argument("--draws", type=int, default=20, help="for each pool")
    parser.add_argument("--even", action="store_true", help="the lines that settings are chosen on")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    pools = {path.name.split(".")[0]: halves(path, args.even) for path in args.pools}
    found = defaultdict(list)
    for seed, (name, pool) in product(range(args.draws), pools.items()):
        for count, figures in loop(pool, seed):
            print(name, seed, count, figures, file=sys.stderr)
            for row in (name, name.partition("_")[0], "all"):
                found[row, count].append(figures)
    rows = ({"pool": name, "labels": n, **means(own)} for (name, n), own in sorted(found.items()))
    table.print_rows("The share of 95% intervals that hold the truth", rows)
    rows = ({"pool": name, **after_least_sure(pool)} for name, pool in pools.items())
    table.print_rows("Labels on the least sure quarter alone", rows)


if __name__ == "__main__":
    main()
