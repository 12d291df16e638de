"""Fit the calibrations in models/ again, on even-numbered questions and without agent names."""

import argparse
from dataclasses import replace

from benchmarks.pools import HELP, load_pool
from credax._data import MODELS
from credax.selection import Case, Options
from credax.selection.fitting import examples, fit_examples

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
        + (f"scored by {' and '.join(scorers)}" if scorers else "judged from their text")
    )
    calibration = fit_examples(labelled, named=False, description=description)
    calibration.save(MODELS / f"{args.name}.json")
    print(description)


if __name__ == "__main__":
    main()
