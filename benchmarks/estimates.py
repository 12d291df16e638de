"""How often the estimates of `credax eval` hold the truth, and how wide they are.

Each draw shuffles a pool, which gives the run another random order, and goes round the review loop
as a user would: run without gold, label the next questions, evaluate. Replies are read once, and
the runs get their answers alone. Last, only the least sure questions of each pool are labelled.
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

LABELS = (0, 30, 100)

Truth = Mapping[str, Question]


def answers_alone(path: Path, first: int, count: int) -> Iterator[Question]:
    """Every second question from `first`, with right answers spelled as the gold is."""
    for question in islice(read_questions(path), first, 2 * count, 2):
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


def intervals(run: credax.Run, truth: Truth) -> Iterator[tuple[str, bool, float, float]]:
    """For each estimate: its kind, whether it holds the truth, its width, and Wilson's width."""
    estimates = credax.evaluate(run).estimates
    picks = {id: question.is_right(run[id].answer) for id, question in truth.items()}
    accepted = {id: right for id, right in picks.items() if run.final(id).source == "accepted"}
    agents = defaultdict(dict)
    for id, question in truth.items():
        for at, candidate in enumerate(question.candidates):
            agents[candidate.agent][id] = question.reply_is_right(at)
    cases = [("picks", estimates.picks, picks), ("accepted", estimates.accepted, accepted)]
    cases += [("agents", estimates.agents[name], own) for name, own in agents.items()]
    for kind, estimate, grades in cases:
        if not grades:
            continue
        counted = [right for id, right in grades.items() if id in run.sample.checked]
        plain = statistics.wilson(np.mean(counted), len(counted)) if counted else None
        holds = estimate.low <= np.mean(list(grades.values())) <= estimate.high
        yield kind, holds, estimate.high - estimate.low, plain.high - plain.low if plain else np.nan


def coverage(pool: list[Question], draws: int) -> dict[tuple[int, str], list[list[float]]]:
    """By number of labels and kind of estimate, each draw's mean figures."""
    found = defaultdict(list)
    for seed in range(draws):
        run, truth = drawn(pool, seed)
        for count in LABELS:
            if ids := run.sample.to_label()[: count - len(run.sample.labels)]:
                run.label({id: truth[id].gold for id in ids}, progress=False)
            by_kind = defaultdict(list)
            for kind, *figures in intervals(run, truth):
                by_kind[kind].append(figures)
            for kind, rows in by_kind.items():
                holds, width, plain = np.array(rows, float).T
                both = ~np.isnan(plain)  # an agent may have no labelled question
                ratio = width[both].mean() / plain[both].mean()
                found[count, kind].append([holds.mean(), width.mean(), ratio])
    return found


def after_least_sure(pool: list[Question], count: int) -> dict[str, object]:
    """Whether the bounds of the other questions hold, before and after such labels."""
    run, truth = drawn(pool, seed=0)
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
    parser.add_argument("--questions", type=int, default=400, help="the most taken from a pool")
    parser.add_argument("--even", action="store_true", help="the lines that settings are chosen on")
    args = parser.parse_args()
    warnings.simplefilter("ignore")

    columns = [(count, kind) for count in LABELS for kind in ("agents", "accepted")]
    headings = [f"{kind}, {count}" for count, kind in columns]
    table.header("Intervals that hold, by labels", "pool", *headings, "width ÷ Wilson's, 100")
    totals, least_sure = defaultdict(list), []
    for path in args.pools:
        pool, name = (
            list(answers_alone(path, 1 - args.even, args.questions)),
            path.name.split(".")[0],
        )
        if len(pool) < 2 * max(LABELS):  # too few to leave any unlabelled, so both halves serve
            pool += answers_alone(path, int(args.even), args.questions)
        found = coverage(pool, args.draws)
        for key, rows in found.items():
            totals[key] += rows
        shares = [
            table.share(sum(row[0] for row in found[key]), len(found[key])) for key in columns
        ]
        table.row(name, *shares, float(np.mean(found[max(LABELS), "agents"], axis=0)[2]))
        least_sure.append({"pool": name, **after_least_sure(pool, min(100, len(pool) // 3))})

    table.header("All draws", "labels", "estimate", "draws", "hold", "width", "÷ Wilson's")
    for (count, kind), rows in sorted(totals.items()):
        holds, width, ratio = np.mean(rows, axis=0).tolist()
        table.row(
            count, kind, len(rows), f"{holds:.1%}", width, ratio if kind != "accepted" else "-"
        )
    table.print_rows("Labels on the least sure questions alone", least_sure)


if __name__ == "__main__":
    main()
