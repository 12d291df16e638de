"""How often the review threshold of `credax fit --risk` keeps its promise.

Each fit learns from 3/8 of a pool. Its threshold is then chosen many times over, on as many of
the other questions, in two ways. A split tests on the quarter that is left, whose own sampling
error counts against the promise. A draw with replacement makes the other questions the whole
population, so the true risk is known.
"""

import argparse
from collections import defaultdict

import numpy as np

from benchmarks import table
from benchmarks.pools import HELP, labelled, load_pool
from credax.selection import Calibration
from credax.selection.calibration.fit import decide_examples, fit_examples
from credax.selection.calibration.risk import acceptable_at, choose_threshold


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pool", metavar="POOL", help=HELP)
    parser.add_argument("--risk", type=float, default=0.05)
    parser.add_argument("--fits", type=int, default=10)
    parser.add_argument("--draws", type=int, default=50, help="thresholds chosen per fit and way")
    args = parser.parse_args()
    name, questions, cases = load_pool(args.pool)
    examples = labelled(questions, cases)
    size = 3 * len(examples) // 8

    trials = defaultdict(list)
    for seed in range(args.fits):
        rng = np.random.default_rng(seed)
        shuffled = [examples[index] for index in rng.permutation(len(examples))]
        decisions = decide_examples(shuffled, fit_examples(shuffled[:size], Calibration.default()))
        right = np.array([e.is_right(d.answer) for d, e in zip(decisions, shuffled, strict=True)])
        confidence = np.array([acceptable_at(decision) for decision in decisions])
        others = np.arange(size, len(examples))
        for _ in range(args.draws):
            ways = {
                "split": np.split(rng.permutation(others), [size]),
                "known population": (rng.choice(others, size), others),
            }
            for way, (held, tested) in ways.items():
                threshold = choose_threshold(
                    decisions[:size], [decisions[i] for i in held], right[held], args.risk
                ).min_confidence
                accepted = tested[
                    confidence[tested] >= (np.inf if threshold is None else threshold)
                ]
                risk = 1 - right[accepted].mean() if len(accepted) else 0.0
                trials[way].append((risk, len(accepted) / len(tested)))

    title = f"{name}, risk {args.risk:.1%}, {size} questions fitted and {size} held back."
    table.header(title, "Way", "Trials", "Promise kept", "Median risk", "Median accepted")
    for way, found in trials.items():
        risk, accepted = np.array(found).T
        cells = (risk <= args.risk).mean(), np.median(risk), np.median(accepted)
        table.row(way, len(found), *(f"{cell:.1%}" for cell in cells))


if __name__ == "__main__":
    main()
