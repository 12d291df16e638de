"""How credax groups and grades the answers of recorded pools, beside each pool's own grades.

python -m benchmarks.answers POOL.jsonl.gz[:KIND]... [--half even|odd]
"""

import argparse
import gzip
import json
import time
from collections import Counter
from itertools import combinations
from pathlib import Path
from typing import Any

from credax.claims import candidate_answers
from credax.inputs import read_records

# An agent with fewer replies than this has no accuracy worth comparing.
FEWEST_REPLIES = 50


def measure(records: list[dict[str, Any]], kind: str) -> list[str]:
    """One row of the table, after the pool and the kind."""
    pairs: Counter[str] = Counter()
    surplus: Counter[str] = Counter()
    replies: Counter[str] = Counter()
    start = time.process_time()
    for record, question in zip(records, read_records(records, kind), strict=True):
        answers = candidate_answers(question.choices, question.candidates, kind, question.question)
        graded = list(zip(record["candidates"], answers, strict=True))
        for reference, answer in graded:
            replies[reference["agent"]] += 1
            surplus[reference["agent"]] += question.is_right(answer) - reference["correct"]
        for (first, one), (second, other) in combinations(graded, 2):
            together = one is not None and one == other
            if first["correct"] and second["correct"]:
                pairs.update(right=1, split=not together)
            elif first["correct"] or second["correct"]:
                # A reply in which the reference finds no answer is wrong by default.
                is_read = first.get("key", "") is not None and second.get("key", "") is not None
                pairs.update(mixed=1, merged=together, read=is_read, both=together and is_read)
    milliseconds = 1000 * (time.process_time() - start) / replies.total()
    gaps = [surplus[agent] / count for agent, count in replies.items() if count >= FEWEST_REPLIES]
    return [
        f"{pairs['split'] / pairs['right']:.1%}",
        f"{pairs['merged'] / pairs['mixed']:.1%}",
        f"{pairs['both'] / pairs['read']:.1%}",
        f"{100 * max(gaps, key=abs, default=0):+.1f}",
        f"{milliseconds:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="+")
    parser.add_argument("--half", choices=["even", "odd"], help="only these lines, counted from 0")
    arguments = parser.parse_args()
    lines = {"even": slice(0, None, 2), "odd": slice(1, None, 2), None: slice(None)}[arguments.half]
    print("| Pool | Kind | Split | Merged | Merged, both read | Largest gap | CPU ms a reply |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for pool in arguments.pools:
        path, _, kind = pool.partition(":")
        with gzip.open(path, "rt", encoding="utf-8") as file:
            records = [json.loads(line) for line in file][lines]
        name = Path(path).name.removesuffix(".jsonl.gz")
        cells = [name, kind or "auto", *measure(records, kind or "auto")]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
