"""Whom does a run trust, and do its bounds hold, on tasks that the prior never saw?

Each task's answers are decided by a prior that was trained without that task. Figures come from
the odd-numbered questions, and labels from the even ones.
"""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import pools, table
from benchmarks.bundled import for_bare_answers
from benchmarks.panels import cached
from benchmarks.pools import Graded, Row, gain, holding
from benchmarks.trust import keys, training
from benchmarks.trust.keys import EVEN, ODD, TASKS, Panel
from credax.answers import Found
from credax.claims import Candidate, build_graph
from credax.plumbing import statistics
from credax.selection import Calibration, Case, Options
from credax.selection.calibration.fit import Example, decide_examples, examples, fit_examples
from credax.selection.evidence.agreement import NO_ANSWER
from credax.selection.evidence.survey import Survey
from credax.selection.evidence.weighing import Layers, as_layers

MOST_QUESTIONS, SIZES = 360, (3, 4, 5, 6, 7, 8) * 2
SURE, ACCEPTED, FEWEST_SURE = (0.9, 0.95), 0.6, 30
SHARED_BIAS = "llmbar"
_ANY_CALIBRATION = Calibration.default()


class Blind(NamedTuple):
    """A prior and its network, which have not seen some task."""

    calibration: Calibration
    layers: Layers | None = None

    def surveyed(self, questions: Sequence[Example]) -> Calibration:
        survey = Survey.of((example.ballot for example in questions), self.layers)
        return replace(self.calibration, survey=survey)

    def result(self, panel: Panel, labels: Panel | None = None) -> "Result":
        tested, labelled = as_examples(panel), as_examples(labels) if labels else []
        calibration = self.surveyed([*tested, *labelled])
        if labelled:
            calibration = fit_examples(labelled, calibration)
        return Result.of(panel, Graded.of(tested, calibration))


class Result(NamedTuple):
    graded: Graded
    over_the_vote: float

    @classmethod
    def of(cls, panel: Panel, graded: Graded) -> "Result":
        vote = pools.vote(panel.answers, panel.gold).mean()
        return cls(graded, graded.picks[2].sum() / len(panel.gold) - vote)


def as_examples(panel: Panel, asked: bool = True) -> list[Example]:
    """Bare replies whose answers are already read. Unless all are `asked`, a gap is no reply."""
    found = []
    for row, gold, options in zip(*(x.tolist() for x in (panel.answers, *panel[2:])), strict=True):
        if not options:
            # An open answer's name means nothing, and questions with equal names are built once.
            names = {NO_ANSWER: NO_ANSWER, gold: 0}
            row, gold = [names.setdefault(at, len(names)) for at in row], 0
        pairs = zip(panel.agents.tolist(), row, strict=True)
        said = tuple((agent, at) for agent, at in pairs if asked or at != NO_ANSWER)
        found += _examples(said, gold, options)
    return found


@lru_cache(maxsize=8192)
def _examples(said: tuple[tuple[int, int], ...], gold: int, options: int) -> list[Example]:
    classes = tuple(f"k{at}" for at in range(options))
    found = [Found(None, "declined") if at < 0 else Found(f"k{at}", "bare") for _, at in said]
    replies = tuple(Candidate(f"{agent:03}", f"k{at}" * (at >= 0)) for agent, at in said)
    graph = build_graph("", None, replies, answers=found)
    case = Case("", "", graph, {}, replies, options, classes=classes)
    return examples([case], [[f"k{gold}"]], _ANY_CALIBRATION, Options())


def summary(name: str, results: Sequence[Result]) -> Row:
    graded = [result.graded for result in results]
    lower, _, right = np.hstack([each.picks for each in graded])
    row = {"Panels": name, "Over the vote": gain([result.over_the_vote for result in results])}
    row |= holding(graded) | {"Accepted and wrong": f"{np.mean((lower >= ACCEPTED) > right):.1%}"}
    for least in SURE:
        sure = right[lower >= least]
        share = f"{sure.mean():.1%} of {len(sure):,}" if len(sure) >= FEWEST_SURE else "-"
        row[f"Right at {least}"] = share
    return row


def left_out(pools: dict[str, Panel], priors: dict[str, Blind], lines: slice) -> Iterator[Row]:
    """Random panels, task by task and then together."""
    results, rng = {}, np.random.default_rng([1, lines.start])
    for task, pool in pools.items():
        questions = pool.on(lines).on(slice(MOST_QUESTIONS))
        chosen = [rng.permutation(len(pool.agents))[:size] for size in SIZES]
        results[task] = [priors[task].result(questions.of(questions.answers[:, c])) for c in chosen]
        yield summary(task, results[task])
        if task == SHARED_BIAS:
            labels = pool.on(slice(1 - lines.start, 60, 2))
            fitted = [
                priors[task].result(*(each.of(each.answers[:, c]) for each in (questions, labels)))
                for c in chosen
            ]
            yield summary(f"{task}, 30 labels", fitted)
    groups = {
        "Open": [task for task in pools if not pools[task].options.any()],
        "Multiple choice": [task for task in pools if pools[task].options.any()],
        f"All but {SHARED_BIAS}": [task for task in pools if task != SHARED_BIAS],
    }
    for name, tasks in groups.items():
        yield summary(name, [result for task in tasks for result in results[task]])


def misleading(pools: dict[str, Panel], priors: dict[str, Blind], lines: slice) -> Iterator[Row]:
    """Panels whose agreement misleads, on the four large tasks."""
    rng = np.random.default_rng([2, lines.start])

    def copied(pool: Panel, size: int) -> Panel:
        chosen = rng.permutation(len(pool.agents))[:size]
        weakest = chosen[pool.right.mean(axis=0)[chosen].argmin()]
        panel = keys.with_copies(pool, chosen, weakest, rng.uniform(0.6, 0.95, 2), rng)
        return panel.on(slice(MOST_QUESTIONS))

    def contested(pool: Panel, size: int) -> Panel:
        panel = pool.of(pool.answers[:, rng.permutation(len(pool.agents))[:size]])
        return panel.on(np.flatnonzero(np.ptp(panel.answers, axis=1))[:MOST_QUESTIONS])

    tasks = [task for task in pools if task.startswith("wide_")]
    for name, draw in {"Two partial copies": copied, "Contested questions only": contested}.items():
        drawn = [(task, draw(pools[task].on(lines), n)) for task in tasks for n in (3, 4, 5) * 3]
        yield summary(name, [priors[task].result(panel) for task, panel in drawn])


def sampled(path: Path, prior: Blind, lines: slice) -> Row:
    """All of each model's samples, as one agent's."""
    rows = keys.read_lines(path)[lines]
    results = []
    for model in dict.fromkeys(candidate["agent"] for candidate in rows[0]["candidates"]):
        said = [[c["key"] for c in row["candidates"] if c["agent"] == model] for row in rows]
        answers = np.array([["ABCD".find(key or "?") for key in own] for own in said])
        gold = np.array(["ABCD".index(row["gold"]) for row in rows])
        results.append(prior.result(Panel(answers, 0 * answers[0], gold, np.full(len(rows), 4))))
    return summary("40 samples of one model, GPQA", results)


def read_classes(path: Path) -> Panel:
    rows = keys.read_lines(path)
    classes, agents = (
        rows[0]["classes"],
        sorted({c["agent"] for r in rows for c in r["candidates"]}),
    )
    answers = np.full((len(rows), len(agents)), NO_ANSWER)
    for own, row in zip(answers, rows, strict=True):
        for candidate in row["candidates"]:
            own[agents.index(candidate["agent"])] = classes.index(candidate["key"])
    gold = np.array([classes.index(row["gold"]) for row in rows])
    return Panel(answers, np.arange(len(agents)), gold, np.full(len(rows), len(classes)))


def with_classes(pools: Path, even: bool, draws: int = 2) -> Iterator[Row]:
    """Questions that share their classes, under the bundled prior, which saw none of them."""
    prior, rng = Blind(Calibration.default()), np.random.default_rng(0)
    results: dict[str, list[Result]] = {"No labels": [], "100 labels": [], "The 100 least sure": []}
    copied = []
    for path in sorted(pools.glob("classes_*")):
        pool = read_classes(path).on(EVEN if even else slice(None))
        spare, tested = (as_examples(pool.on(lines), asked=False) for lines in (EVEN, ODD))
        start = prior.surveyed([*spare, *tested])
        doubts = np.argsort([decision.confidence for decision in decide_examples(spare, start)])
        labels = {
            "No labels": [[]],
            "100 labels": [
                [spare[at] for at in rng.permutation(doubts)[:100]] for _ in range(draws)
            ],
            "The 100 least sure": [[spare[at]._replace(random=False) for at in doubts[:100]]],
        }
        for name, sets in labels.items():
            fits = [fit_examples(each, start) for each in sets]
            own = [Result.of(pool.on(ODD), Graded.of(tested, fit)) for fit in fits]
            results[name] += own
            yield _by_class(f"{path.name.partition('.')[0]}, {name.lower()}", own)
        # Two partial copies of the weakest agent, who otherwise guess.
        panel, shares = pool.on(ODD), rng.uniform(0.6, 0.95, 2)
        if len(panel.agents) <= max(SIZES):
            weakest = panel.answers[:, [panel.right.mean(axis=0).argmin()]]
            guesses = rng.integers(panel.options[0], size=(len(weakest), 2))
            copies = np.where(rng.random(guesses.shape) < shares, weakest, guesses)
            copied.append(prior.result(panel.of(np.hstack([panel.answers, copies]))))
    yield _by_class("No labels, two partial copies", copied)
    yield from (_by_class(name, own) for name, own in results.items())


def _by_class(name: str, results: Sequence[Result]) -> Row:
    bands = [
        band.holds
        for _, answers, texts in (result.graded for result in results)
        for text in np.unique(texts)
        for band in statistics.bands(*answers[:, texts == text])
    ]
    return summary(name, results) | {"Class by class": f"{np.mean(bands):.0%}" if bands else "-"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path, help="the folder of pools")
    parser.add_argument("--even", action="store_true", help="use no odd question, for tuning")
    parser.add_argument("--only", choices=["keys", "classes"], help="make one of the tables")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the trained priors")
    args = parser.parse_args()
    if args.only != "classes":
        trained = cached(args.cache, "priors", training.priors, args.pools)
        lines = EVEN if args.even else ODD
        priors = {
            task: Blind(
                for_bare_answers(trained[fold]["numbers"]), as_layers(trained[fold]["layers"])
            )
            for task, (_, fold) in TASKS.items()
        }
        pools = {task: keys.read_pool(args.pools / "keys" / f"{task}.jsonl.gz") for task in TASKS}
        samples = sampled(args.pools / "samples_gpqa.jsonl.gz", priors["gpqa"], lines)
        rows = chain([samples], misleading(pools, priors, lines), left_out(pools, priors, lines))
        table.print_rows("No labels, and the task left out of the prior.", rows)
    if args.only != "keys":
        table.print_rows("Questions that share their classes.", with_classes(args.pools, args.even))


if __name__ == "__main__":
    main()
