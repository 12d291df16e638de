"""What given scores add: accuracy % without a fit, and over two folds with one."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from benchmarks import table
from benchmarks.pools import Graded, cross_validated, labelled, load_pool, surveyed
from credax.claims import Candidate
from credax.inputs import Question
from credax.selection import Calibration, Case


def reversed_scores(candidate: Candidate) -> Candidate:
    scores = {name: -score for name, score in candidate.scores.items()}
    return replace(candidate, scores=scores, step_scores={})


VARIANTS: dict[str, Callable[[Candidate], Candidate]] = {
    "all scores": lambda candidate: candidate,
    "no step scores": lambda candidate: replace(candidate, step_scores={}),
    "no scores": lambda candidate: replace(candidate, scores={}, step_scores={}),
    "reversed scores": reversed_scores,
}


def best_of_n(questions: Sequence[Question], cases: Sequence[Case], scorer: str) -> float:
    """The accuracy of the reply that one scorer rates highest. Ties share the credit."""
    credits = []
    for question, case in zip(questions, cases, strict=True):
        scores = np.array([c.scores.get(scorer, -np.inf) for c in question.candidates])
        right = np.array([question.is_right(reading.answer) for reading in case.graph.readings])
        credits.append(right[scores == scores.max()].mean())
    return float(np.mean(credits))


def report(source: str) -> None:
    name, questions, cases = load_pool(source)
    scorers = {name for q in questions for candidate in q.candidates for name in candidate.scores}
    best = max(best_of_n(questions, cases, scorer) for scorer in scorers)
    title = f"{name}: the best of {len(scorers)} scorers alone gets {100 * best:.1f}."
    table.header(title, "With", "No labels", "Fitted")
    for variant, change in VARIANTS.items():
        changed = [replace(case, candidates=tuple(map(change, case.candidates))) for case in cases]
        examples = labelled(questions, changed)
        unfitted = Graded.of(examples, surveyed(Calibration.default(), examples)).picks[2]
        fitted = cross_validated(examples, np.arange(len(examples)) % 2)[2]
        cells = (f"{100 * right.sum() / len(questions):.1f}" for right in (unfitted, fitted))
        table.row(variant, *cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="+", metavar="POOL", help="a pool with scores")
    for source in parser.parse_args().pools:
        report(source)


if __name__ == "__main__":
    main()
