"""Cross-validated accuracy of the fitted rule beside the votes, with ablations.

Each cell is accuracy % / AUROC for spotting a wrong pick / accuracy % on the most confident 80%,
averaged over the splits. Lines are numbered from 0. The lead is in points of accuracy, with a
paired 95% interval.
"""

import argparse
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.pools import HELP, Pool, load_pool
from credax import _statistics as statistics
from credax.selection import Case, Options
from credax.selection.calibration.fit import Example, decide_examples, examples, fit_examples
from credax.selection.calibration.parameters import AGENT
from credax.selection.evidence import Judged
from credax.selection.network.noisy_or import final_steps

Result = tuple[np.ndarray, np.ndarray]
"""Each question's credit and confidence."""


def without_claims(case: Case) -> Case:
    """One node per candidate. The candidates' features stay."""
    return replace(case, graph=final_steps(case.graph, 0))


def without_width(example: Example) -> Example:
    """One judge, who says what the judges say on average."""

    def averaged(judged: Judged) -> Judged:
        mean = np.ma.masked_invalid(judged.scores).mean(axis=1, keepdims=True).filled(np.nan)
        return Judged((f"{AGENT}:mean",), mean, judged.features)

    scored = example.problem.scored
    scored = replace(scored, candidates=averaged(scored.candidates), claims=averaged(scored.claims))
    return example._replace(problem=replace(example.problem, scored=scored))


def variants(pool: Pool, options: Options, ablations: bool) -> dict[str, list[Example]]:
    def compiled(change: Callable[[Case], Case]) -> list[Example]:
        return examples([change(case) for case in pool.cases], pool.golds, options)

    found = {"credax": compiled(lambda case: case)}
    if ablations:
        found["without claims"] = compiled(without_claims)
        found["without width"] = [without_width(example) for example in found["credax"]]
    if any(case.scores for case in pool.cases):
        found["without scorers"] = compiled(lambda case: replace(case, scores={}))
    return found


def votes(pool: Pool, folds: np.ndarray) -> dict[str, Result]:
    """The votes on the last round, and the best that any selector could do."""
    agents = list(dict.fromkeys(r.agent for case in pool.cases for r in case.graph.readings))
    answers = np.full((len(pool.cases), len(agents)), statistics.MISSING)
    gold = np.full(len(pool.cases), statistics.MISSING)
    for row, (case, right) in enumerate(zip(pool.cases, pool.golds, strict=True)):
        codes = {answer: code for code, answer in enumerate(case.graph.answers)}
        gold[row] = codes.get(right, statistics.MISSING)
        for reading in case.graph.readings:
            answers[row, agents.index(reading.agent)] = codes.get(
                reading.answer, statistics.MISSING
            )
    correct = (answers == gold[:, None]) & (answers != statistics.MISSING)
    best = correct.any(axis=1).astype(float)
    return {
        "majority vote": statistics.vote(answers, gold),
        "weighted vote": statistics.vote(
            answers, gold, statistics.held_out_accuracy(correct, folds)
        ),
        "any agent right": (best, best),
    }


def cross_validate(
    pool: Pool, labelled: list[Example], folds: np.ndarray, seed: int
) -> tuple[Result, Result, float]:
    """Out-of-fold results with the fitted β and with β = 0, and the mean fitted β."""
    rows = np.array([row for row, case in enumerate(pool.cases) if case.graph.answers])
    credit, confidence = np.zeros((2, len(folds))), np.full((2, len(folds)), -1.0)
    betas = []
    for fold in np.unique(folds):
        tested = folds[rows] == fold
        calibration = fit_examples([labelled[i] for i in np.flatnonzero(~tested)], seed=seed)
        betas.append(calibration.beta)
        held_out = [labelled[i] for i in np.flatnonzero(tested)]
        for which, rule in enumerate([calibration, replace(calibration, beta=0.0)]):
            decisions = decide_examples(held_out, rule)
            right = [d.answer == e.gold for d, e in zip(decisions, held_out, strict=True)]
            credit[which, rows[tested]] = right
            confidence[which, rows[tested]] = [decision.confidence for decision in decisions]
    return (credit[0], confidence[0]), (credit[1], confidence[1]), float(np.mean(betas))


def figures(results: list[Result], lines: slice) -> np.ndarray:
    return np.mean(
        [
            (
                100 * credit[lines].mean(),
                statistics.auroc(confidence[lines], credit[lines]),
                100 * statistics.accuracy_at_coverage(confidence[lines], credit[lines]),
            )
            for credit, confidence in results
        ],
        axis=0,
    )


def report(pool: Pool, args: argparse.Namespace) -> None:
    started = time.process_time()
    results: dict[str, list[Result]] = defaultdict(list)
    betas = []
    compiled = variants(pool, Options(method=args.method), args.ablations)
    for seed in range(args.splits):
        folds = np.random.default_rng(seed).permutation(len(pool.cases)) % args.folds
        for name, result in votes(pool, folds).items():
            results[name].append(result)
        for name, labelled in compiled.items():
            fitted, midpoint, beta = cross_validate(pool, labelled, folds, seed)
            results[name].append(fitted)
            if name == "credax":
                results["with β = 0"].append(midpoint)
                betas.append(beta)

    print(f"\n### {pool.name}: {len(pool.cases):,} questions, mean fitted β {np.mean(betas):.2f}\n")
    print("| Method | All | Even lines | Odd lines | credax's lead |\n|---|---|---|---|---|")
    credits = {name: np.mean([c for c, _ in found], axis=0) for name, found in results.items()}
    for name, found in results.items():
        form = "{:.1f}" if name == "any agent right" else "{:.1f} / {:.2f} / {:.1f}"
        cells = [
            form.format(*figures(found, part))
            for part in (slice(None), slice(0, None, 2), slice(1, None, 2))
        ]
        lead = 100 * np.array(statistics.paired_accuracy_interval(credits["credax"], credits[name]))
        cells.append("" if name == "credax" else "{:+.2f} [{:+.2f}, {:+.2f}]".format(*lead))
        print(f"| {name} | {' | '.join(cells)} |")
    print(f"\nCPU time: {time.process_time() - started:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="+", metavar="POOL", help=HELP)
    parser.add_argument("--splits", type=int, default=3, help="random partitions into folds")
    parser.add_argument("--folds", type=int, default=4)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--ablations", action="store_true", help="also fit without each part")
    parser.add_argument("--even", action="store_true", help="leave out odd lines, for tuning")
    args = parser.parse_args()
    for pool in map(load_pool, args.pools):
        report(Pool(pool.name, pool.cases[::2], pool.golds[::2]) if args.even else pool, args)


if __name__ == "__main__":
    main()
