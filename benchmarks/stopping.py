"""Accuracy against calls: stopping early, beside Adaptive-Consistency and a fixed number of calls.

Every rule hears recorded replies in the same order. credax picks by its bounds, and the others by
majority, with ties sharing the credit.
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from scipy.special import betainc

from benchmarks import table
from benchmarks.bounds import holding, with_labels
from benchmarks.panels import SAMPLED, TASKS, Task, some_samples, trials
from benchmarks.pools import labelled, picked
from credax.inputs import Question
from credax.runs import chain
from credax.selection import Calibration
from credax.selection.stopping import Stopping

SAMPLES, ORDERS = 40, 2
MARGINS = (0.5, 1.0, 2.0)
BETA_THRESHOLDS = (0.8, 0.9, 0.95)
FIXED = (1, 3, 5, 10, 20, 40)
LARGE_PANEL = 6


class Point(NamedTuple):
    """A rule's mean calls and accuracy on one panel, and credax's picks there."""

    calls: float
    accuracy: float
    picks: np.ndarray | None = None


def stopped(questions: Sequence[Question], calibration: Calibration, margin: float) -> Point:
    """What `credax run --stop-margin` gives on these questions."""
    stopping = Stopping(calibration, margin)
    if calibration.learns:
        first = (chain.first_wave(question, stopping) for question in questions)
        calibration = replace(calibration, survey=chain.survey(first, len(questions)))
    heard = [chain.only(question, chain.replay(question, stopping)) for question in questions]
    picks = picked(labelled(heard), calibration)
    calls = np.mean([len(question.candidates) for question in heard])
    return Point(float(calls), picks[2].sum() / len(questions), picks)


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
    """Print what stopping saves and loses on the larger test panels, fitted on 350 labels."""
    shares, losses, picks = [], [], []
    for name in TASKS:
        for trial in trials(Task(pools, name), False, cache):
            if len(trial.agents) >= LARGE_PANEL:
                calibration = with_labels(trial, 350)
                point = stopped(trial.questions, calibration, 1.0)
                whole = picked(trial.tested, calibration)[2].sum() / len(trial.questions)
                shares.append(point.calls / len(trial.agents))
                losses.append(100 * (whole - point.accuracy))
                picks.append(point.picks)
    row = {"Fitted panels": str(len(picks)), "Calls": f"{np.mean(shares):.0%}"}
    row |= {"Points lost": f"{np.mean(losses):.2f}", **holding(picks)}
    table.print_rows("The larger panels.", [row])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path, help="the folder of pools")
    parser.add_argument("--plot", type=Path, help="where to save the plot of the samples")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the compiled panels")
    args = parser.parse_args()

    points = on_samples(args.pools)
    table.header(
        "Samples of one model.", "Rule", "Calls", "Accuracy %", "Thirds that hold", "Width"
    )
    for (rule, setting), each in points.items():
        calls, accuracy = np.mean([(point.calls, point.accuracy) for point in each], axis=0)
        held = holding([point.picks for point in each]).values() if rule == "credax" else ("", "")
        table.row(f"{rule}, {setting}", f"{calls:.1f}", f"{100 * accuracy:.1f}", *held)
    if args.plot:
        plot(points, args.plot)
    on_panels(args.pools, args.cache)


if __name__ == "__main__":
    main()
