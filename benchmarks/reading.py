"""Time and peak memory of reading questions, beside loading the same file whole with pandas.

python -m benchmarks.reading [--sizes 10000 100000]
"""

import argparse
import csv
import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow
import pyarrow.parquet

from benchmarks import table

CREDAX = "from credax.inputs import read_questions; sum(1 for _ in read_questions(paths))"
PANDAS = "import pandas; frames = [pandas.{} for path in paths]"
# A child's own high-water mark: `ru_maxrss` would start from its parent's.
MEASURE = """
import re, sys, time
paths = sys.argv[1:]
{}
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(time.process_time(), int(peak) / 1024)
"""


def write_files(folder: Path, size: int) -> dict[str, tuple[list[Path], str]]:
    """Each format's files, and the pandas call that loads one."""
    rng = random.Random(0)
    records = [{"id": n, "question": rng.randbytes(200).hex(), "answer": n} for n in range(size)]
    lines, table, parquet = (folder / f"q.{suffix}" for suffix in ("jsonl", "csv", "parquet"))
    lines.write_text("".join(json.dumps(record) + "\n" for record in records))
    with table.open("w", newline="") as file:
        csv.writer(file).writerows([records[0].keys(), *(record.values() for record in records)])
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), parquet)
    models = [folder / f"{name}.json" for name in "ab"]
    for model in models:
        reply = {"generator": model.stem, "output": ["x" * 300]}
        model.write_text(json.dumps([record | reply for record in records]))
    return {
        "JSON Lines": ([lines], "read_json(path, lines=True)"),
        "CSV": ([table], "read_csv(path)"),
        "Parquet": ([parquet], "read_parquet(path)"),
        "two JSON lists, joined": (models, "read_json(path)"),
    }


def measure(code: str, paths: list[Path]) -> tuple[float, float]:
    command = [sys.executable, "-W", "ignore", "-c", MEASURE.format(code), *map(str, paths)]
    seconds, megabytes = map(float, subprocess.check_output(command, text=True).split())
    return seconds, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000])
    columns = "Format", "Questions", "CPU s", "Peak MB", "Time / pandas", "Memory / pandas"
    table.header("Reading, in a fresh process.", *columns)
    for size in parser.parse_args().sizes:
        with tempfile.TemporaryDirectory() as folder:
            for name, (paths, call) in write_files(Path(folder), size).items():
                seconds, megabytes = measure(CREDAX, paths)
                peer_seconds, peer_megabytes = measure(PANDAS.format(call), paths)
                ratios = seconds / peer_seconds, megabytes / peer_megabytes
                table.row(name, f"{size:,}", seconds, megabytes, *ratios)


if __name__ == "__main__":
    main()
