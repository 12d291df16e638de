"""Cross-validated accuracy of the fitted rule beside the votes, on pools of single answers.

The lead is over the better vote, in points of accuracy, with a paired 95% interval.
"""

import argparse

import numpy as np

from benchmarks import table
from benchmarks.pools import (
    HELP,
    Graded,
    Votes,
    agents_of,
    cross_validated,
    labelled,
    load_pool,
    surveyed,
)
from credax.plumbing import statistics
from credax.selection import Calibration


def row(source: str, folds: int, splits: int) -> dict[str, str]:
    name, questions, cases = load_pool(source)
    examples = labelled(questions, cases)
    votes = Votes(examples, agents_of(questions))
    fitted, weighted = [], []
    for seed in range(splits):
        fold_of = np.random.default_rng(seed).permutation(len(examples)) % folds
        fitted.append(cross_validated(examples, fold_of)[2])
        weighted.append(votes.vote(statistics.held_out_accuracy(votes.right, fold_of)))
    credits = {
        "Majority": votes.vote(),
        "Weighted vote": np.mean(weighted, axis=0),
        "Best agent": votes.best_agent(votes.right.mean(axis=0)),
        "credax, no labels": Graded.of(examples, surveyed(Calibration.default(), examples)).picks[
            2
        ],
        "credax, fitted": np.mean(fitted, axis=0),
    }
    better = max(credits["Majority"], credits["Weighted vote"], key=np.mean)
    lead = 100 * np.array(statistics.paired_accuracy_interval(credits["credax, fitted"], better))
    # A question with no readable answer counts against every method.
    cells = {
        method: f"{100 * credit.sum() / len(questions):.1f}" for method, credit in credits.items()
    }
    return {"Panel": name, **cells, "Lead": "{:+.1f} [{:+.1f}, {:+.1f}]".format(*lead)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="+", metavar="POOL", help=HELP)
    parser.add_argument("--splits", type=int, default=1, help="random partitions into folds")
    parser.add_argument("--folds", type=int, default=4)
    args = parser.parse_args()
    rows = (row(source, args.folds, args.splits) for source in args.pools)
    table.print_rows("Accuracy in percent.", rows)


if __name__ == "__main__":
    main()
