"""The CPU time of `credax run` from a file to a folder, beside another checkout's."""

import json
import os
import random
import resource
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import table

_HERE = Path(__file__).parents[2]
# Questions of a first run, which only fills the cache of compiled programs.
_REHEARSED = 300


def report(pools: Sequence[Path], short: int, beside: Path | None, seed: int) -> None:
    table.header(
        "CPU seconds of the whole process, with XLA's programs in its cache.",
        *("Input", "This checkout", "The other", "Ratio"),
    )
    with TemporaryDirectory() as scratch:
        made_up = Path(scratch, f"{short} questions with five short replies.jsonl")
        _write_short_replies(made_up, short, random.Random(seed))
        for file in [made_up] * bool(short) + [pool.resolve() for pool in pools]:
            ours, theirs = _seconds(_HERE, file), _seconds(beside, file) if beside else float("nan")
            table.row(file.name.partition(".")[0], ours, theirs, ours / theirs)


def _write_short_replies(file: Path, count: int, rng: random.Random) -> None:
    with file.open("w") as lines:
        for number in range(count):
            gold = rng.randint(1, 999)
            answers = [gold if rng.random() < 0.7 else gold + rng.randint(1, 3) for _ in range(5)]
            replies = [
                {"agent": f"agent{k}", "text": f"The answer is {a}."} for k, a in enumerate(answers)
            ]
            print(
                json.dumps({"question": f"What is item {number}?", "candidates": replies}),
                file=lines,
            )


def _seconds(checkout: Path, file: Path) -> float:
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    for options in (["--limit", str(_REHEARSED)], []):
        with TemporaryDirectory() as scratch:
            command = [sys.executable, "-m", "credax", "run", str(file), "--out", "run", *options]
            before = resource.getrusage(resource.RUSAGE_CHILDREN)
            subprocess.run(command, cwd=scratch, env=environment, capture_output=True, check=True)
            after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
