"""How credax groups and grades the answers of recorded pools, beside each pool's own grades.

python -m benchmarks.answers POOL.jsonl.gz[:KIND]... [--half even|odd]
python -m benchmarks.answers POOL.jsonl.gz[:KIND]... --picks
python -m benchmarks.answers POOL.jsonl.gz[:KIND]... --agents [--half even|odd]

With --picks, a calibration is fitted on the even lines, and the pool grades the picks on the odd.
With --agents, each agent's accuracy is also graded by a plain search for the gold in its reply.
"""

import argparse
import gzip
import json
import time
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from statistics import fmean, stdev
from string import punctuation
from typing import Any

import credax
from benchmarks import table
from credax.inputs import read_records

# An agent with fewer replies than this has no accuracy worth comparing.
FEWEST_REPLIES = 50
Z_95 = 1.96
GROUPING = [
    "Split",
    "Merged",
    "Merged, both read",
    "Largest gap",
    "Same grade",
    "Too kind",
    "CPU ms",
]
AGENTS = ["Agents", "By the pool", "By credax", "By a plain search"]
PICKS = ["Picks right", "Best agent", "Lead", "Picks right by credax's grade"]


def measure(records: list[dict[str, Any]], kind: str) -> list[str]:
    """One row of the table, after the pool and the kind."""
    pairs: Counter[str] = Counter()
    surplus: Counter[str] = Counter()
    replies: Counter[str] = Counter()
    differences: Counter[int] = Counter()
    start = time.process_time()
    for record, question in zip(records, read_records(records, kind), strict=True):
        answers = [found.answer for found in replace(question, kind=kind).found]
        graded = list(zip(record["candidates"], answers, strict=True))
        for position, (reference, _) in enumerate(graded):
            replies[reference["agent"]] += 1
            difference = question.reply_is_right(position) - reference["correct"]
            surplus[reference["agent"]] += difference
            differences[difference] += 1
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
        f"{differences[0] / replies.total():.1%}",
        f"{differences[1] / replies.total():.1%}",
        f"{milliseconds:.2f}",
    ]


def measure_picks(records: list[dict[str, Any]], kind: str) -> list[str]:
    """One row of the table of picks, after the pool and the kind."""
    unseen = records[1::2]
    calibration = credax.fit(records[0::2], kind=kind, progress=False)
    decisions = credax.decide(unseen, calibration=calibration, kind=kind)
    by_pool, by_credax = [], []
    for record, question, decision in zip(
        unseen, read_records(unseen, kind), decisions, strict=True
    ):
        picked = [each for each in decision.answers if each.answer == decision.answer]
        grades = [record["candidates"][n]["correct"] for each in picked for n in each.candidates]
        # The pool may grade replies with one answer differently, so each counts for its share.
        by_pool.append(fmean(grades or [0]))
        by_credax.append(question.is_right(decision.answer))
    by_agent = defaultdict(list)
    for record in unseen:
        for candidate in record["candidates"]:
            by_agent[candidate["agent"]].append(candidate["correct"])
    best = max(by_agent.values(), key=sum)
    leads = [pick - alone for pick, alone in zip(by_pool, best, strict=True)]
    margin = Z_95 * stdev(leads) / len(leads) ** 0.5
    return [
        f"{fmean(by_pool):.1%}",
        f"{fmean(best):.1%}",
        f"{100 * fmean(leads):+.1f} ± {100 * margin:.1f}",
        f"{fmean(by_credax):.1%}",
    ]


def measure_agents(records: list[dict[str, Any]], kind: str) -> list[str]:
    """The accuracies of the agents, in the pool's order, by each way of grading."""
    grades = defaultdict(list)
    for record, question in zip(records, read_records(records, kind), strict=True):
        golds = [searchable(gold) for gold in (record["gold"], *record.get("aliases", ()))]
        for position, reply in enumerate(record["candidates"]):
            by_search = any(gold and gold in searchable(reply["text"]) for gold in golds)
            by_credax = question.reply_is_right(position)
            grades[reply["agent"]].append((reply["correct"], by_credax, by_search))
    accuracies = [list(map(fmean, zip(*each, strict=True))) for each in grades.values()]
    columns = zip(*accuracies, strict=True)
    return [", ".join(grades), *(", ".join(f"{each:.1%}" for each in way) for way in columns)]


def searchable(text: str) -> str:
    """Without case, punctuation and articles."""
    words = text.lower().translate(str.maketrans("", "", punctuation)).split()
    return " ".join(word for word in words if word not in ("a", "an", "the"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pools", nargs="+")
    parser.add_argument("--half", choices=["even", "odd"], help="only these lines, counted from 0")
    parser.add_argument("--picks", action="store_true", help="fit, decide and grade the picks")
    parser.add_argument("--agents", action="store_true", help="grade each agent in three ways")
    arguments = parser.parse_args()
    lines = {"even": slice(0, None, 2), "odd": slice(1, None, 2), None: slice(None)}[arguments.half]
    header, row = (PICKS, measure_picks) if arguments.picks else (GROUPING, measure)
    if arguments.agents:
        header, row = AGENTS, measure_agents
    table.header("Beside each pool's own grades.", "Pool", "Kind", *header)
    for pool in arguments.pools:
        path, _, kind = pool.partition(":")
        with gzip.open(path, "rt", encoding="utf-8") as file:
            records = [json.loads(line) for line in file][lines]
        name = Path(path).name.removesuffix(".jsonl.gz")
        table.row(name, kind or "auto", *row(records, kind or "auto"))


if __name__ == "__main__":
    main()
