"""Fit the calibrations in models/ again: the prior that a run and a fit start from."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.panels import SAMPLED, TASKS, Task, prior_panels
from benchmarks.pools import labelled, load_pool
from credax.claims import CANDIDATE_FEATURES, CLAIM_FEATURES
from credax.plumbing.data import MODELS
from credax.selection import Calibration
from credax.selection.calibration.fit import Example, fit_examples, likelihoods
from credax.selection.calibration.optimiser import Posterior
from credax.selection.calibration.parameters import Doubt, Provenance, Review, Sigmoid, Standard
from credax.selection.evidence.judges import AGENT, SCORE, SCORER
from credax.selection.evidence.survey import Survey
from credax.selection.evidence.traits import CANDIDATE_TRAITS, NONE_TRAITS

# `python -m benchmarks.bounds --even` shows what other values would give.
BETA, REVIEW = 0.5, Review(min_confidence=0.6, max_width=0.5)

# How far one panel lies from the prior, as standard deviations. The loss would shrink them to
# nothing, so they are set, and tested on unseen panels.
DOUBT = {
    "candidate.bias": 0.3,
    "candidate.weights.unknown_panel": 0.4,
    "candidate.weights.unheard_agents": 0.4,
    "candidate.slopes.scorer": 0.2,
    "candidate.slopes.score": 0.7,
    "none.bias": 0.7,
    "none.weights.distinct_answers": 0.4,
    "none.weights.unknown_panel": 0.7,
    "none.weights.unheard_agents": 0.7,
}

# Traits say what `round` does. The others speak of the task more than of the reply: every GSM8K
# answer is a whole positive number, and replies are long where questions are hard.
_REPLACED = ("round",)
_LEFT_TO_A_PANELS_FIT = ("odd_answer", "odd_result", "length")
# No pool that the prior is fitted on has a scorer or a given score.
_UNSEEN = (SCORER, SCORE)
_LEEWAY = {"candidate": 0.5, "claim": 0.5, "none": 1.0, "strengths": 0.1, "repeat": 0.2}


class Compiled(NamedTuple):
    task: str
    examples: list[Example]
    survey: Survey | None

    def surveyed(self) -> Iterator[Example]:
        for example in self.examples:
            evidence = replace(example.question.evidence, survey=self.survey)
            yield example._replace(question=replace(example.question, evidence=evidence))


def unfitted() -> Calibration:
    """The values that the prior's own fit starts from."""
    standards = Standard(AGENT, 0.5, 0.5), Standard(SCORE, None, 1.0), Standard(SCORER, None, 0.5)
    candidate = {
        name: 0.0 for name in (*CANDIDATE_FEATURES, *CANDIDATE_TRAITS) if name not in _REPLACED
    }
    candidate |= {"failed_arithmetic": -0.5, "later_round": -0.9}
    claim = dict.fromkeys(CLAIM_FEATURES, 0.0) | {"failed_arithmetic": -3.0, "stand_in": 3.0}
    none = dict.fromkeys(NONE_TRAITS, 0.0) | {"options_left": 1.0}
    covariance = np.diag(list(DOUBT.values())) ** 2
    return Calibration(
        beta=BETA,
        temperature=0.2,
        candidate=Sigmoid(0.0, {AGENT: 0.1, SCORE: 1.0, SCORER: 0.1}, candidate, standards),
        claim=Sigmoid(2.5, {AGENT: 1.0, SCORE: 1.0, SCORER: 0.25}, claim, standards),
        reliability={},
        strengths={"leak": 0.2, "support": 0.27, "contradict": 0.1, "refine": 0.5},
        review=REVIEW,
        none=Sigmoid(0.0, {}, none, ()),
        repeat=0.5,
        doubt=Doubt(tuple(DOUBT), tuple(map(tuple, covariance.round(6).tolist()))),
    )


def compile_panels(tasks: Sequence[Task]) -> list[Compiled]:
    return [
        Compiled(panel.task, labelled(panel.questions), panel.survey)
        for task in tasks
        for panel in prior_panels(task)
    ]


def fit_prior(panels: Sequence[Compiled], start: Calibration | None = None) -> Calibration:
    """One set of numbers for all the panels, each of which brings its own survey."""
    start = start or unfitted()
    fixed = ("beta", "temperature", "options_left", *_LEFT_TO_A_PANELS_FIT, *_UNSEEN)
    names = [name for name in start.names() if name.rpartition(".")[2] not in fixed]
    covariance = np.diag([_LEEWAY[name.partition(".")[0]] ** 2 for name in names])
    batches = likelihoods([example for panel in panels for example in panel.surveyed()], start)
    optimum = Posterior(start, Doubt(tuple(names), tuple(covariance)), batches).maximise()
    tasks = ", ".join(dict.fromkeys(panel.task for panel in panels))
    keys = frozenset(example.key for panel in panels for example in panel.examples)
    description = f"{len(panels)} random panels on the even-numbered questions of {tasks}"
    provenance = Provenance(description, 0, tuple(optimum.history), keys)
    return replace(optimum.calibration, fitted_on=provenance)


def fit_tiny(folders: Sequence[str]) -> Calibration:
    """The prior, with what the even-numbered questions of some debates tell of the two models.

    Their numbers go to their names alone, since the same models also score other agents' answers.
    """
    prior, debates = Calibration.default(), []
    for _, questions, cases in map(load_pool, folders):
        debates += labelled(questions[::2], cases[::2])
    fitted = fit_examples(debates, prior)

    def with_scorers(own: Sigmoid, named: Sigmoid) -> Sigmoid:
        # Others' texts are less likely than the models' own, so each question supplies its mean.
        standards = [s._replace(mean=None) if ":" in s.judge else s for s in named.standards]
        return replace(own, slopes=named.slopes | own.slopes, standards=tuple(standards))

    description = (
        f"{prior.fitted_on.description}; the tiny models on {len(debates)} of their debates"
    )
    keys = prior.fitted_on.questions | fitted.fitted_on.questions
    return replace(
        prior,
        candidate=with_scorers(prior.candidate, fitted.candidate),
        claim=with_scorers(prior.claim, fitted.claim),
        reliability=fitted.reliability,
        fitted_on=replace(prior.fitted_on, description=description, questions=keys),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["default", "tiny"])
    parser.add_argument(
        "sources", nargs="+", help="the folder of pools; for tiny, run folders of its debates"
    )
    args = parser.parse_args()
    if args.name == "tiny":
        calibration = fit_tiny(args.sources)
    else:
        tasks = [Task(Path(args.sources[0]), name) for name in (*TASKS, SAMPLED)]
        calibration = fit_prior(compile_panels(tasks))
    calibration.save(MODELS / f"{args.name}.json")
    print(calibration.fitted_on.description)


if __name__ == "__main__":
    main()
