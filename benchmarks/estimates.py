"""How often the estimates of `credax eval` hold the truth, and how wide they are.

Each draw shuffles a pool, which gives the run another random order, and goes round the review loop
as a user would: run without gold, label the next questions, evaluate. Replies are read once, and
the runs get their answers alone. Fits are slow, so each also serves many *redraws*: fresh samples,
with replacement, of the questions that it did not see. Last, only the least sure are labelled.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

import credax
from benchmarks import table
from credax.claims import Candidate
from credax.inputs import Question, read_questions
from credax.plumbing import statistics
from credax.runs.evaluation.estimates import Prediction, of_agents, of_pick
from credax.runs.evaluation.polls import poll
from credax.runs.evaluation.result import Estimates

LABELS = (0, 30, 100)

REDRAWS = 20
FIGURES = ("agents", "accepted", "agents, redrawn", "accepted, redrawn", "width", "Wilson's")

Grades = Mapping[tuple[str, str], list[Prediction]]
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
    """A run on the pool without its gold, and the questions with it."""
    shuffled = np.random.default_rng(seed).permutation(len(pool))
    truth = {f"{seed}-{at}": replace(pool[at], id=f"{seed}-{at}") for at in shuffled}
    return credax.run([replace(each, gold=None) for each in truth.values()], progress=False), truth


def loop(pool: list[Question], seed: int) -> Iterator[tuple[int, Estimates, Grades, set[str]]]:
    """At each number of labels: the estimates, every answer's true grade, and the labelled ids."""
    run, truth = drawn(pool, seed)
    for count in LABELS:
        if ids := run.sample.to_label()[: count - len(run.sample.labels)]:
            run.label({id: truth[id].gold for id in ids}, progress=False)
        grades = defaultdict(list)
        for decision in run:
            graded = poll(truth[decision.id], decision, True, {}, "token")
            if run.final(decision.id).source == "accepted":
                grades["accepted", ""].append(of_pick(graded))
            for agent, prediction in of_agents(graded).items():
                grades["agents", agent].append(prediction)
        yield count, credax.evaluate(run).estimates, grades, set(run.sample.labelled)


def scored(estimates: Estimates, grades: Grades, labelled: set[str]) -> dict[str, float]:
    """One draw's share of intervals that hold the truth, and its agents' widths."""
    found, rng = defaultdict(list), np.random.default_rng(0)
    for (kind, name), answers in grades.items():
        estimate = estimates.agents[name] if name else estimates.accepted
        found[kind].append(estimate.low <= np.mean([a.grade for a in answers]) <= estimate.high)
        if name and (counted := [each.grade for each in answers if each.id in labelled]):
            plain = statistics.wilson(np.mean(counted), len(counted))
            found["width"].append(estimate.high - estimate.low)
            found["Wilson's"].append(plain.high - plain.low)

        unseen = [each[1:] for each in answers if each.id not in labelled]
        lower, upper, right = np.reshape(unseen, (-1, 3)).T
        centres = (lower + upper) / 2
        for _ in range(REDRAWS if estimate.checked and unseen else 0):
            misses = rng.choice(right - centres, estimate.checked)
            _, low, high = statistics.checked_accuracy(centres, misses)
            found[f"{kind}, redrawn"].append(low <= right.mean() <= high)
    return {figure: float(np.mean(values)) for figure, values in found.items()}


def means(draws: list[dict[str, float]]) -> dict[str, object]:
    """The figures of some draws, of which a few may have accepted no pick."""
    mean = {name: np.mean([d[name] for d in draws if name in d] or [np.nan]) for name in FIGURES}
    shares = {name: f"{mean[name]:.1%}" for name in FIGURES[:4]}
    return {
        "draws": len(draws),
        **shares,
        "width ÷ Wilson's": float(mean["width"] / mean["Wilson's"]),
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
    for name, pool in pools.items():
        for seed in range(args.draws):
            for count, *state in loop(pool, seed):
                found[name, count].append(figures := scored(*state))
                found["all", count].append(figures)
    rows = ({"pool": name, "labels": n, **means(own)} for (name, n), own in sorted(found.items()))
    table.print_rows("The share of 95% intervals that hold the truth", rows)
    rows = ({"pool": name, **after_least_sure(pool)} for name, pool in pools.items())
    table.print_rows("Labels on the least sure quarter alone", rows)


if __name__ == "__main__":
    main()
