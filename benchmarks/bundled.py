"""Fit the calibrations in models/ again: the prior that a run and a fit start from.

The survey's network and the numbers for bare answers are trained on the pools of keys. What a
reply's text adds is then fitted through the solver, by the loss and optimiser of `credax.fit`.
"""

import argparse
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from benchmarks.panels import TASKS, Task, cached, prior_panels
from benchmarks.pools import labelled, load_pool
from benchmarks.trust import training
from credax.claims import CANDIDATE_FEATURES, CLAIM_FEATURES
from credax.plumbing.data import MODELS
from credax.selection import Calibration
from credax.selection.calibration.fit import Example, fit_examples
from credax.selection.calibration.loss import Loss, minimise
from credax.selection.calibration.parts import Doubt, Provenance, Review, Sigmoid, Standard
from credax.selection.calibration.prior import Prior
from credax.selection.evidence import weighing
from credax.selection.evidence.judges import AGENT, SCORE, SCORER
from credax.selection.evidence.survey import Survey
from credax.selection.intervals import as_vector

# `python -m benchmarks.bounds --even` shows what other values would give.
BETA, REVIEW = 0.5, Review(min_confidence=0.6, max_width=0.5)
# Chosen with `python -m benchmarks.trust --even`, as nothing bundled is fitted on classes.
HABITS = {"accuracy": 0.4, "confusion": 0.5, "frequency": 0.2}
# Habits weigh the votes again, so the log of each vote's own weight falls by this much.
BESIDE_HABITS = -1.5

# How far one panel lies from the prior, as standard deviations. The loss would shrink them to
# nothing, so they are set, and tested on unseen panels.
DOUBT = training.DOUBT | {
    "candidate.weights.spread": 1.0,
    "candidate.weights.unheard_agents": 0.4,
    "candidate.slopes.scorer": 0.2,
    "candidate.slopes.score": 0.7,
    "habits.accuracy": 0.5,
    "habits.confusion": 0.3,
    "none.weights.spread": 1.0,
    "none.weights.unheard_agents": 0.7,
}

# The network allows for the first three. The others speak of the task more than of the reply: every
# GSM8K answer is a whole positive number, and replies are long where questions are hard.
_LEFT_TO_A_PANELS_FIT = (
    "skill",
    "behind_best",
    "same_answer",
    "odd_answer",
    "odd_result",
    "length",
)
_OF_TEXT = {
    **{name: 0.0 for name in CANDIDATE_FEATURES if name != "round"},
    "failed_arithmetic": -0.5,
    "relative_length": 0.0,
    "later_round": -0.9,
    "changed_answer": 0.0,
}
_TEXT_LEEWAY, _STRENGTH_LEEWAY = 0.5, 0.1
# Whatever text adds to a bias is taken off again for bare answers, which keep what was trained.
_UNDONE_BY = {
    "candidate.bias": "candidate.weights.bare",
    "claim.bias": "claim.weights.stand_in",
    "none.bias": "none.weights.bare",
}


def for_bare_answers(trained: Mapping[str, float]) -> Calibration:
    """The prior with the `trained` numbers, and starting values for all that concerns text."""
    standards = Standard(AGENT, 0.5, 0.5), Standard(SCORE, None, 1.0), Standard(SCORER, None, 0.5)
    both = {"standing": 1.0} | dict.fromkeys(
        ("spread", "guessing", "panel_size", "unknown_panel", "unheard_agents", "bare"), 0.0
    )
    candidate = both | _OF_TEXT | {"skill": 0.0, "behind_best": 0.0, "allies": 0.0, "guess": -0.5}
    candidate["habits"] = BESIDE_HABITS
    claim = dict.fromkeys(CLAIM_FEATURES, 0.0) | {
        "failed_arithmetic": -3.0,
        "stand_in": 3.0,
        "restates": 4.0,
    }
    slopes = {AGENT: training.AGENT_SLOPE, SCORE: 1.0, SCORER: 0.1}
    prior = Calibration(
        beta=BETA,
        temperature=0.2,
        candidate=Sigmoid(0.0, slopes, candidate, standards),
        claim=Sigmoid(2.5, {AGENT: 1.0, SCORE: 1.0, SCORER: 0.25}, claim, standards),
        none=Sigmoid(0.0, {}, both | {"distinct_answers": 0.0, "options_left": 1.0}),
        reliability={},
        strengths={"leak": training.LEAK, "support": 0.27, "contradict": 0.1, "refine": 0.5},
        repeat=0.0,
        habits=HABITS,
        doubt=Doubt.of(list(DOUBT), np.diag(list(DOUBT.values())) ** 2),
        review=REVIEW,
    )
    leaves = dict(zip(prior.names(), jax.tree.leaves(prior), strict=True)) | dict(trained)
    return prior.with_leaves(np.array(list(leaves.values())))


def text_panels(task: Task) -> list[tuple[list[Example], list]]:
    return [(labelled(panel.questions), panel.ballots) for panel in prior_panels(task)]


def with_text(start: Calibration, panels: Sequence[tuple[list[Example], list]]) -> Calibration:
    """One set of numbers for all the panels, each of which brings its own survey."""

    def surveyed() -> Iterator[Example]:
        for examples, ballots in panels:
            survey = Survey.of(ballots)
            for example in examples:
                evidence = replace(example.question.evidence, survey=survey)
                yield example._replace(question=replace(example.question, evidence=evidence))

    leeway = {f"candidate.weights.{name}": _TEXT_LEEWAY for name in _OF_TEXT}
    leeway |= {f"claim.weights.{name}": _TEXT_LEEWAY for name in CLAIM_FEATURES}
    leeway |= {
        f"strengths.{name}": _STRENGTH_LEEWAY for name in ("support", "contradict", "refine")
    }
    leeway |= dict.fromkeys(["claim.slopes.agent", *_UNDONE_BY], _TEXT_LEEWAY)
    names = [name for name in leeway if name.rpartition(".")[2] not in _LEFT_TO_A_PANELS_FIT]
    mixing = np.diag([leeway[name] for name in names] + [1e-3] * len(_UNDONE_BY))
    names += _UNDONE_BY.values()
    for bias, undoing in _UNDONE_BY.items():
        mixing[names.index(undoing), names.index(bias)] = -leeway[bias]

    examples = list(surveyed())
    prior = Prior.of(start, names, mixing @ mixing.T)
    loss = Loss([e.question for e in examples], [e.right for e in examples], start, prior)
    (information,) = loss.information(as_vector(start), np.ones(len(examples)))
    fitted, history = minimise(loss, start, information)
    description = (
        f"{training.RECORDED:,} panels of final answers on eight tasks, "
        f"{training.SIMULATED + training.INDEPENDENT:,} simulated ones, and {len(panels)} with "
        f"their reasoning on {', '.join(TASKS)}; even-numbered questions"
    )
    keys = frozenset(example.key for example in examples)
    return replace(fitted, fitted_on=Provenance(description, 0, history, keys))


def fit_default(pools: Path, cache: Path | None) -> Calibration:
    """Write the network, and return the calibration that goes with it."""
    trained = cached(cache, "priors", training.priors, pools)[None]
    weighing.BUNDLED.write_text(json.dumps(trained["layers"]) + "\n")
    panels = [
        panel
        for name in TASKS
        for panel in cached(cache, f"prior-{name}", lambda n: text_panels(Task(pools, n)), name)
    ]
    return with_text(for_bare_answers(trained["numbers"]), panels)


def for_tiny(prior: Calibration, fitted: Calibration) -> Calibration:
    """The prior, with what a fit to the two small models' debates told of them.

    Their numbers go to their names alone, since the same models also score other agents' answers.
    """

    def with_scorers(own: Sigmoid, named: Sigmoid) -> Sigmoid:
        # Others' texts are less likely than the models' own, so each question supplies its mean.
        standards = [s._replace(mean=None) if ":" in s.judge else s for s in named.standards]
        return replace(own, slopes=named.slopes | own.slopes, standards=tuple(standards))

    description = f"{prior.fitted_on.description}; the tiny models on some of their debates"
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
    parser.add_argument("--cache", type=Path, help="a folder that keeps the slow steps' results")
    args = parser.parse_args()
    if args.name == "tiny":
        prior, debates = Calibration.default(), []
        for _, questions, cases in map(load_pool, args.sources):
            debates += labelled(questions[::2], cases[::2])
        of_models = fit_examples(debates, prior)
    else:
        prior = fit_default(Path(args.sources[0]), args.cache)
        prior.save(MODELS / "default.json")
        of_models = Calibration.default("tiny")
    for_tiny(prior, of_models).save(MODELS / "tiny.json")
    print(prior.fitted_on.description)


if __name__ == "__main__":
    main()
