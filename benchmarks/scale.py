"""Time and peak memory of `credax run` on an input, and on one ten times as long.

    python -m benchmarks.scale DATA/pools/gsm8k_zeroeval.jsonl

Each size runs in a fresh process and folder, with nothing compiled beforehand. The pool is
repeated under new ids, with each copy's texts marked so that no cache of texts can serve it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, islice
from pathlib import Path
from typing import NamedTuple

from benchmarks import table
from credax.inputs import Question, read_questions
from credax.runs.store.jsonl import encode


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float


def repeated(pool: Path) -> Iterator[Question]:
    for copy in count():
        mark = " " * copy
        for question in read_questions(pool):
            yield replace(
                question,
                id=f"{question.id}/{copy}",
                question=question.question.replace(" ", f" {mark}", 1),
                candidates=tuple(
                    replace(c, text=c.text.replace(". ", f". {mark}")) for c in question.candidates
                ),
            )


def measure(verb: str, pool: Path, size: int, flags: Sequence[str]) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        questions, out = Path(folder, "questions.jsonl"), Path(folder, "out")
        with questions.open("wb") as file:
            file.writelines(encode(question.to_json()) for question in islice(repeated(pool), size))
        command = [sys.executable, "-m", "credax", verb, questions, "--out", out, *flags]
        cold = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
        started = time.perf_counter()
        process = subprocess.Popen(command, env=cold, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"credax {verb} ended with exit code {process.returncode}")
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(wall, usage.ru_utime + usage.ru_stime, kilobytes / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__.splitlines()[0], epilog="Other flags go to the command."
    )
    parser.add_argument("pool", type=Path)
    parser.add_argument("--questions", type=int, default=1300, help="the smaller size")
    parser.add_argument("--factor", type=int, default=10)
    parser.add_argument("--fit", action="store_true", help="`credax fit`, at the smaller size")
    arguments, flags = parser.parse_known_args()

    verb, factors = ("fit", [1]) if arguments.fit else ("run", [1, arguments.factor])
    sizes = [arguments.questions * factor for factor in factors]
    costs = [measure(verb, arguments.pool, size, flags) for size in sizes]
    columns = "Questions", "Wall time (s)", "CPU time (s)", "Peak memory (MB)"
    table.header(f"credax {verb}, in a fresh process.", *columns)
    for size, cost in zip(sizes, costs, strict=True):
        table.row(f"{size:,}", *cost)
    if len(costs) > 1:
        table.row("Ratio", *(large / small for small, large in zip(*costs, strict=True)))


if __name__ == "__main__":
    main()
