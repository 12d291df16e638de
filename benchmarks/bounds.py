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
from benchmarks.bundled import compile_panels, fit_prior
from benchmarks.panels import SAMPLED, TASKS, Task, Trial, cached, debated, some_samples, trials
from benchmarks.pools import Votes, labelled, picked, surveyed, with_agents
from credax.inputs import Question
from credax.plumbing import statistics
from credax.selection import Calibration
from credax.selection.calibration.fit import Example, fit_examples
from credax.selection.decision import confidence
from credax.selection.network.noisy_or import final_steps

LABELS = (0, 50, 350)
BETAS, THRESHOLDS = (0.0, 0.25, 0.5), (0.5, 0.6, 0.7, 0.8)
SAMPLES = (4, 16, 40)

Row = dict[str, str]


def holding(picks: Sequence[np.ndarray]) -> Row:
    """The share of the panels' thirds that hold, and the mean width."""
    thirds = [third.holds for each in picks for third in statistics.thirds(*each)]
    width = np.mean([(upper - lower).mean() for lower, upper, _ in picks])
    return {"Thirds that hold": f"{np.mean(thirds):.0%}", "Width": f"{width:.2f}"}


def gain(differences: Sequence[float]) -> str:
    """The mean over the panels, in points, with its standard error."""
    error = np.std(differences, ddof=1) / len(differences) ** 0.5
    return f"{100 * np.mean(differences):+.1f} ± {100 * error:.1f}"


def with_labels(trial: Trial, count: int) -> Calibration:
    if not count:
        return surveyed(Calibration.default(), trial.tested)
    rest = [example.ballot for example in trial.tested]
    return fit_examples(trial.labelled[:count], Calibration.default(), unlabelled=rest)


def beside_the_baselines(
    name: str, panels: Sequence[Trial], picks: Sequence[np.ndarray], count: int
) -> Row:
    """The weighted vote and the best agent are chosen from the same labels."""
    gains = defaultdict(list)
    for trial, (_, _, right) in zip(panels, picks, strict=True):
        votes = Votes(trial.tested, trial.agents)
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


def ablations(panels: Sequence[Trial], full: Sequence[np.ndarray]) -> Iterator[Row]:
    """Each part is taken out of the prior, with no new fit."""
    prior = Calibration.default()
    assert prior.doubt is not None

    def without_claims(trial: Trial) -> list[Example]:
        cases = [replace(case, graph=final_steps(case.graph, 0)) for case in trial.cases]
        return labelled(trial.questions, cases)

    def sure(trial: Trial) -> Calibration:
        no_doubt = replace(prior.doubt, names=(), covariance=())
        known = dict.fromkeys(trial.agents, 0.0)
        return replace(with_labels(trial, 0), doubt=no_doubt, reliability=known)

    variants = {
        "the survey": lambda trial: picked(trial.tested, prior),
        "claims": lambda trial: picked(without_claims(trial), with_labels(trial, 0)),
        "doubt": lambda trial: picked(trial.tested, sure(trial)),
        "β": lambda trial: picked(trial.tested, replace(with_labels(trial, 0), beta=0.0)),
    }
    for name, variant in variants.items():
        picks = [variant(trial) for trial in panels]
        lost = [own[2].mean() - whole[2].mean() for own, whole in zip(picks, full, strict=True)]
        yield {"Without": name, "Accuracy": gain(lost), **holding(picks)}


def other_uses(pools: Path, tasks: Sequence[Task], lines: slice) -> Iterator[Row]:
    """Many samples of one model, and simulated debates, with no labels."""
    rng, gpqa = np.random.default_rng(0), Task(pools, SAMPLED)

    def decided(questions: Sequence[Question]) -> np.ndarray:
        tested = labelled(questions)
        return picked(tested, surveyed(Calibration.default(), tested))

    for samples in SAMPLES:
        picks = [
            decided([some_samples(q, [model], samples, rng) for q in gpqa.questions[lines]])
            for model in gpqa.sampled_models(fitted=False)
        ]
        yield {"Replies": f"{samples} samples of one model, GPQA", **holding(picks)}
    picks = []
    for task in tasks:
        questions = with_agents(task.questions[lines][:150], task.test_panels()[0])
        picks.append(decided([debated(question, 3, 0.6, rng) for question in questions]))
    yield {"Replies": "3 agents in 3 simulated rounds", **holding(picks)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", type=Path, help="the folder of pools")
    parser.add_argument("--even", action="store_true", help="use no odd question, for tuning")
    parser.add_argument(
        "--left-out", action="store_true", help="also fit a prior without each task"
    )
    parser.add_argument("--cache", type=Path, help="a folder that keeps the compiled panels")
    args = parser.parse_args()
    tasks = [Task(args.pools, name) for name in TASKS]
    panels = [trial for task in tasks for trial in trials(task, args.even, args.cache)]

    picks = {n: [picked(trial.tested, with_labels(trial, n)) for trial in panels] for n in LABELS}
    rows = [beside_the_baselines(str(count), panels, picks[count], count) for count in LABELS]
    if args.left_out:
        fitted = [
            panel
            for task in (*tasks, Task(args.pools, SAMPLED))
            for panel in cached(args.cache, f"prior-{task.name}", compile_panels, [task])
        ]
        priors = {name: fit_prior([p for p in fitted if p.task != name]) for name in TASKS}
        blind = [picked(t.tested, surveyed(priors[t.task], t.tested)) for t in panels]
        rows.append(beside_the_baselines("0, task left out", panels, blind, 0))
    table.print_rows("Gains in points, with standard errors over the panels.", rows)
    table.print_rows(
        "No labels: accepted / right among those, mean / right among those, worst panel.",
        thresholds(picks[0]),
    )
    table.print_rows("No labels, and one part taken out.", ablations(panels, picks[0]))
    lines = slice(0 if args.even else 1, None, 2)
    table.print_rows("No labels, on other kinds of panel.", other_uses(args.pools, tasks, lines))


if __name__ == "__main__":
    main()
