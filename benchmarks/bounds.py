"""Do the bounds hold on panels that the prior was not fitted on, and how good are the picks?

Each panel's labels come from the even-numbered questions, and all figures from the odd ones.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import table
from benchmarks.panels import TASKS, Task, Trial, debated, trials
from benchmarks.pools import Graded, Row, Votes, gain, holding, labelled, surveyed, with_agents
from credax.selection import Calibration
from credax.selection.calibration.fit import Example, fit_examples
from credax.selection.calibration.parts import Doubt
from credax.selection.decision import confidence
from credax.selection.network.noisy_or import final_steps

LABELS = (0, 50, 350)
BETAS, THRESHOLDS = (0.0, 0.25, 0.5), (0.5, 0.6, 0.7, 0.8)


def with_labels(trial: Trial, count: int) -> Calibration:
    if not count:
        return surveyed(Calibration.default(), trial.tested)
    rest = [example.ballot for example in trial.tested]
    return fit_examples(trial.labelled[:count], Calibration.default(), unlabelled=rest)


def beside_the_baselines(
    name: str, panels: Sequence[Trial], picks: Sequence[Graded], count: int
) -> Row:
    """The weighted vote and the best agent are chosen from the same labels."""
    gains = defaultdict(list)
    for trial, graded in zip(panels, picks, strict=True):
        votes, right = Votes(trial.tested, trial.agents), graded.picks[2]
        gains["majority"].append(right.mean() - votes.vote().mean())
        if count:
            accuracies = Votes(trial.labelled[:count], trial.agents).right.mean(axis=0)
            gains["weighted"].append(right.mean() - votes.vote(accuracies).mean())
            gains["best"].append(right.mean() - votes.best_agent(accuracies).mean())
    return {
        "Labels": name,
        "Over the majority": gain(gains["majority"]),
        "Over the weighted vote": gain(gains["weighted"]) if count else "",
        "Over the best agent": gain(gains["best"]) if count else "",
        **holding(picks),
    }


def thresholds(picks: Sequence[np.ndarray]) -> Iterator[Row]:
    """What accepting at each confidence gives, from the midpoint to the lower bound."""
    for beta in BETAS:
        row = {"β": str(beta)}
        for threshold in THRESHOLDS:
            kept = [right[confidence(low, high, beta) >= threshold] for low, high, right in picks]
            accepted = np.mean(
                [len(k) / each.shape[1] for k, each in zip(kept, picks, strict=True)]
            )
            accuracies = np.array([each.mean() for each in kept if len(each)])
            row[f"At {threshold}"] = (
                f"{accepted:.0%} / {accuracies.mean():.0%} / {accuracies.min():.0%}"
            )
        yield row


def ablations(panels: Sequence[Trial], full: Sequence[Graded]) -> Iterator[Row]:
    """Each part is taken out of the prior, with no new fit."""
    prior = Calibration.default()

    def without_claims(trial: Trial) -> list[Example]:
        cases = [replace(case, graph=final_steps(case.graph, 0)) for case in trial.cases]
        return labelled(trial.questions, cases)

    def sure(trial: Trial) -> Calibration:
        names = [f"reliability.{agent}" for agent in trial.agents]
        no_doubt = Doubt.of(names, np.zeros((len(names), len(names))))
        return replace(with_labels(trial, 0), doubt=no_doubt, tail=0.0)

    variants = {
        "the survey": lambda trial: Graded.of(trial.tested, prior),
        "claims": lambda trial: Graded.of(without_claims(trial), with_labels(trial, 0)),
        "doubt": lambda trial: Graded.of(trial.tested, sure(trial)),
        "β": lambda trial: Graded.of(trial.tested, replace(with_labels(trial, 0), beta=0.0)),
    }
    for name, variant in variants.items():
        picks = [variant(trial) for trial in panels]
        lost = [own.accuracy - whole.accuracy for own, whole in zip(picks, full, strict=True)]
        yield {"Without": name, "Accuracy": gain(lost), **holding(picks)}


def debates(tasks: Sequence[Task], lines: slice) -> Row:
    """Simulated debates, with no labels."""
    rng, found = np.random.default_rng(0), []
    for task in tasks:
        questions = with_agents(task.questions[lines][:150], task.test_panels()[0])
        tested = labelled([debated(question, 3, 0.6, rng) for question in questions])
        found.append(Graded.of(tested, surveyed(Calibration.default(), tested)))
    return {"Replies": "3 agents in 3 simulated rounds", **holding(found)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path, help="the folder of pools")
    parser.add_argument("--even", action="store_true", help="use no odd question, for tuning")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the compiled panels")
    args = parser.parse_args()
    tasks = [Task(args.pools, name) for name in TASKS]
    panels = [trial for task in tasks for trial in trials(task, args.even, args.cache)]

    picks = {
        n: [Graded.of(trial.tested, with_labels(trial, n)) for trial in panels] for n in LABELS
    }
    rows = [beside_the_baselines(str(count), panels, picks[count], count) for count in LABELS]
    table.print_rows("Gains in points, with standard errors over the panels.", rows)
    table.print_rows(
        "No labels: accepted / right among those, mean / right among those, worst panel.",
        thresholds([each.picks for each in picks[0]]),
    )
    table.print_rows("No labels, and one part taken out.", ablations(panels, picks[0]))
    lines = slice(0 if args.even else 1, None, 2)
    table.print_rows("No labels, in debates.", [debates(tasks, lines)])


if __name__ == "__main__":
    main()
