"""Fit the calibrations in models/ again, on even-numbered questions and without agent names."""

import argparse

from benchmarks.pools import HELP, load_pool
from credax._data import MODELS
from credax.selection import Options
from credax.selection.fitting import examples, fit_examples


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=["default", "tiny"])
    parser.add_argument("pools", nargs="+", metavar="POOL", help=HELP)
    args = parser.parse_args()
    pools = [load_pool(source) for source in args.pools]
    labelled = [
        example
        for pool in pools
        for example in examples(pool.cases[::2], pool.golds[::2], Options())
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
