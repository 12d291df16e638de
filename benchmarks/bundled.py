"""Fit the calibrations in models/ again, on even-numbered questions and without agent names."""

import argparse
from dataclasses import replace

from benchmarks.pools import HELP, load_pool
from credax._data import MODELS
from credax.selection import Calibration, Case, Options
from credax.selection.calibration.fit import examples, fit_examples
from credax.selection.calibration.parameters import SCORER, Sigmoid

# Every GSM8K answer is a whole positive number. A default must not expect that of other data.
LEFT_OUT = ("odd_answer", "odd_result")


def general(case: Case) -> Case:
    def stripped(items: tuple) -> tuple:
        return tuple(
            replace(item, features={k: v for k, v in item.features.items() if k not in LEFT_OUT})
            for item in items
        )

    graph = case.graph
    graph = replace(graph, readings=stripped(graph.readings), claims=stripped(graph.claims))
    return replace(case, graph=graph)


def heeding_scorers(fitted: Sigmoid, initial: Sigmoid) -> Sigmoid:
    """One pool may show no use for a scorer, but a slope of 0 makes every interval a point."""
    slopes = {
        judge: max(slope, initial.slopes[SCORER]) if judge.startswith(SCORER) else slope
        for judge, slope in fitted.slopes.items()
    }
    return replace(fitted, slopes=slopes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["default", "tiny"])
    parser.add_argument("pools", nargs="+", metavar="POOL", help=HELP)
    args = parser.parse_args()
    pools = [load_pool(source) for source in args.pools]
    labelled = [
        example
        for pool in pools
        for example in examples(
            [general(case) for case in pool.cases[::2]], pool.golds[::2], Options()
        )
    ]
    scorers = sorted({name for pool in pools for case in pool.cases for name in case.scores})
    description = (
        f"{len(labelled)} even-numbered questions of {'; '.join(pool.name for pool in pools)}, "
        + (f"the last scored by {' and '.join(scorers)}" if scorers else "judged from their text")
    )
    if scorers:
        description += "; scorers' slopes raised to at least their starting value"
    calibration = fit_examples(labelled, named=False, description=description)
    initial = Calibration.initial()
    calibration = replace(
        calibration,
        candidate=heeding_scorers(calibration.candidate, initial.candidate),
        claim=heeding_scorers(calibration.claim, initial.claim),
    )
    calibration.save(MODELS / f"{args.name}.json")
    print(description)


if __name__ == "__main__":
    main()
