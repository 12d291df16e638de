"""Accuracy against calls: stopping early, beside Adaptive-Consistency and a fixed number of calls.

Every rule hears recorded replies in the same order. credax picks by its bounds, and the others by
majority, with ties sharing the credit.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.special import betainc

from benchmarks import table
from benchmarks.bounds import with_labels
from benchmarks.panels import SAMPLED, TASKS, Task, some_samples, trials
from benchmarks.pools import Graded, holding, labelled
from credax.inputs import Question
from credax.runs import chain
from credax.selection import Calibration

SAMPLES, ORDERS = 40, 2
MARGINS = (0.5, 1.0, 2.0)
BETA_THRESHOLDS = (0.8, 0.9, 0.95)
FIXED = (1, 3, 5, 10, 20, 40)
LARGE_PANEL = 6


class Point(NamedTuple):
    """A rule's mean calls and accuracy on one panel, and credax's picks there."""

    calls: float
    accuracy: float
    picks: Graded | None = None


def stopped(questions: Sequence[Question], calibration: Calibration, margin: float) -> Point:
    """What `credax run --stop-margin` gives on these questions."""
    calibration, stopping = chain.learnt(questions, calibration, margin, learn=True)
    heard = [chain.only(q, chain.replay(q, stopping.at(at))) for at, q in enumerate(questions)]
    picks = Graded.of(labelled(heard), calibration)
    calls = np.mean([len(question.candidates) for question in heard])
    return Point(float(calls), picks.picks[2].sum() / len(questions), picks)


def beta_rule(answers: Sequence[str | None], threshold: float) -> int:
    """Adaptive-Consistency's calls: until the leader is likely enough to beat the runner-up."""
    counts: Counter[str] = Counter()
    for calls, answer in enumerate(answers, 1):
        counts.update([answer] if answer else [])
        leader, runner_up = sorted([*counts.values(), 0, 0], reverse=True)[:2]
        if 1 - betainc(leader + 1, runner_up + 1, 0.5) >= threshold:
            return calls
    return len(answers)


def majority(question: Question, answers: Sequence[str | None]) -> float:
    counts = Counter(filter(None, answers))
    leaders = [answer for answer, count in counts.items() if count == max(counts.values())]
    return float(np.mean([question.is_right(answer) for answer in leaders or [None]]))


def on_samples(pools: Path) -> dict[tuple[str, float], list[Point]]:
    """By rule and setting, the result for each model and each order of its samples."""
    task, rng, points = Task(pools, SAMPLED), np.random.default_rng(0), defaultdict(list)
    for model in task.agents * ORDERS:
        questions = [some_samples(question, [model], SAMPLES, rng) for question in task.questions]
        answers = [[answer for _, answer in chain.votes(question)] for question in questions]
        for margin in MARGINS:
            points["credax", margin].append(stopped(questions, Calibration.default(), margin))
        rules = {("Beta rule", x): [beta_rule(a, x) for a in answers] for x in BETA_THRESHOLDS}
        rules |= {("Fixed", count): [count] * len(questions) for count in FIXED}
        for rule, calls in rules.items():
            credits = [
                majority(q, a[:n]) for q, a, n in zip(questions, answers, calls, strict=True)
            ]
            points[rule].append(Point(float(np.mean(calls)), float(np.mean(credits))))
    return points


def plot(points: dict[tuple[str, float], list[Point]], path: Path) -> None:
    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for rule in dict.fromkeys(rule for rule, _ in points):
        means = [
            np.mean([p[:2] for p in each], 0) for key, each in points.items() if key[0] == rule
        ]
        calls, accuracy = np.transpose(means)
        axes.plot(calls, 100 * accuracy, marker="o", label=rule)
    axes.set(xscale="log", xlabel="Samples a question", ylabel="Accuracy %")
    axes.set_xticks(FIXED, map(str, FIXED))
    axes.legend(frameon=False)
    figure.savefig(path, dpi=130)


def on_panels(pools: Path, cache: Path | None) -> None:
    """Print what stopping saves and loses on the larger test panels."""
    panels = [trial for name in TASKS for trial in trials(Task(pools, name), False, cache)]
    rows = []
    for labels in (0, 350):
        shares, losses, picks = [], [], []
        for trial in (trial for trial in panels if len(trial.agents) >= LARGE_PANEL):
            calibration = with_labels(trial, labels)
            point = stopped(trial.questions, calibration if labels else Calibration.default(), 1.0)
            whole = Graded.of(trial.tested, calibration).picks[2].sum() / len(trial.questions)
            shares.append(point.calls / len(trial.agents))
            losses.append(100 * (whole - point.accuracy))
            picks.append(point.picks)
        row = {"Labels": str(labels), "Calls": f"{np.mean(shares):.0%}"}
        rows.append(row | {"Points lost": f"{np.mean(losses):.2f}", **holding(picks)})
    table.print_rows("The larger panels.", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path, help="the folder of pools")
    parser.add_argument("--plot", type=Path, help="where to save the plot of the samples")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the compiled panels")
    args = parser.parse_args()

    points = on_samples(args.pools)
    table.header("Samples of one model.", "Rule", "Calls", "Accuracy %", "Bands", "Thirds", "Width")
    for (rule, setting), each in points.items():
        calls, accuracy = np.mean([(point.calls, point.accuracy) for point in each], axis=0)
        held = holding([point.picks for point in each]).values() if rule == "credax" else [""] * 3
        table.row(f"{rule}, {setting}", f"{calls:.1f}", f"{100 * accuracy:.1f}", *held)
    if args.plot:
        plot(points, args.plot)
    on_panels(args.pools, args.cache)


if __name__ == "__main__":
    main()
