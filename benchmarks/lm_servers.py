"""Runs against servers that misbehave, and llama.cpp's likelihoods beside credax's own.

python -m benchmarks.lm_servers
python -m benchmarks.lm_servers --llama-cpp http://127.0.0.1:8080/v1 --model CHECKPOINT

The first uses stand-ins on loopback, and gives each run 2 GB of data memory. For the second, serve
the same checkpoint in 16 or 32 bits.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.table import header, row
from credax.lm import ScoreRequest, TokenScores
from credax.lm.remote import RemoteAgent
from tests.lm.standin import ENDLESS, RateLimit, StandIn, completion, status
from tests.runs.fakes import panel_file, served_sum, sums, write_lines

MEMORY = 2 << 30
TEXTS = ["3 * 4 = 12, and 12 + 2 = 14. The answer is 41.", "√4 × 7 = 14 ✅ 所以 14."]


def run_against(
    title: str, answer: Callable[[Any], Any], questions: int, concurrency: int
) -> list[object]:
    """One `credax run`, and what the server saw of it."""
    paid: Counter[str] = Counter()

    def counting(body: Any) -> Any:
        response = answer(body)
        paid[str(body)] += getattr(response, "status", 200) == 200
        return response

    with StandIn(counting) as server, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        agent = {"url": server.url, "concurrency": concurrency, "retries": 5}
        command = [sys.executable, "-m", "credax", "run", "--quiet", "--out", folder / "run"]
        command += [write_lines(folder / "questions.jsonl", sums(questions))]
        command += ["--panel", panel_file(folder, a=agent)]
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)  # type: ignore[arg-type]
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY, MEMORY))
        _, ending, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(ending)
        seconds = time.monotonic() - server.calls[0].time
    twice = sum(count > 1 for body, count in paid.items() if "What is" in body)
    cpu, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss >> 10
    counts = [process.returncode, len(server.calls), twice, server.most_busy]
    return [title, *counts, f"{seconds:.1f}", f"{cpu:.1f}", megabytes]


def stand_ins() -> None:
    limited = RateLimit(served_sum, 3, 1.0, status(429, retry_after=1))
    slow = replace(completion("The answer is 4."), delay=5)
    counts = "Exit", "Requests", "Paid twice", "Most at once"
    header("Stand-ins", "Server", *counts, "Seconds from the first call", "CPU s", "Peak MB")
    row(*run_against("3 calls a second, 96 questions", limited, 96, 48))
    row(*run_against("5 s a reply, 200 questions", lambda body: slow, 200, 200))
    row(*run_against("No reply ever ends", lambda body: ENDLESS, 96, 8))


def beside_llama_cpp(url: str, model: str) -> None:
    from credax.lm.local import LocalAgent

    request = ScoreRequest([{"role": "user", "content": "What is 3 * 4 + 2?"}], TEXTS)
    [served] = RemoteAgent("served", model, url).score([request])
    [own] = LocalAgent("own", model, dtype="float32").score([request])
    header("Log-probabilities", "Text", "Tokens", "llama.cpp", "credax", "Largest difference")
    for text, theirs, ours in zip(TEXTS, served, own, strict=True):
        if not (isinstance(theirs, TokenScores) and isinstance(ours, TokenScores)):
            sys.exit(f"{text}: {theirs}, {ours}")
        if not np.array_equal(theirs.offsets, ours.offsets):
            sys.exit(f"{text}: the server splits it into other tokens")
        largest = np.abs(theirs.logprobs - ours.logprobs).max()
        row(text, len(ours), *(f"{x:.2f}" for x in (theirs.total, ours.total, largest)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-cpp", metavar="URL")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    arguments = parser.parse_args()
    if arguments.llama_cpp:
        beside_llama_cpp(arguments.llama_cpp, arguments.model)
    else:
        stand_ins()


if __name__ == "__main__":
    main()
