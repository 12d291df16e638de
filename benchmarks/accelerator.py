"""Checks a GPU or TPU against the CPU, and measures the solver, scoring and decoding on it.

python -m benchmarks.accelerator
python -m benchmarks.accelerator --size tiny

The models have random weights, so nothing is downloaded. It exits with 1 if a result differs
from the CPU's, or if some of the solver's work launched no kernel on the device.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.accelerator_solver import Work, workloads
from benchmarks.lm import LLAMA_8B, random_decoder, random_questions
from credax.cli.cluster import join_cluster
from credax.lm import Sampling
from credax.lm.local.decoding import generate_tokens
from credax.lm.local.devices import Devices, device_memory, pack
from credax.lm.local.model.config import Config
from credax.lm.local.scoring import score_tokens
from credax.lm.local.weights import attention_kernel


def llama(vocab: int, width: int, layers: int, heads: int) -> Config:
    shape = {
        "vocab_size": vocab,
        "hidden_size": width,
        "intermediate_size": width * 7 // 2,
        "num_hidden_layers": layers,
        "num_attention_heads": heads,
        "num_key_value_heads": max(heads // 4, 1),
    }
    return Config.from_json(LLAMA_8B | shape)


@dataclass(frozen=True)
class Size:
    """`timed` is the model for speed, `checked` the one that the CPU runs too."""

    timed: Config
    checked: Config
    narrow: Config
    questions: int
    new_tokens: int
    queries: int
    matrix: int


_TINY = llama(vocab=256, width=16, layers=2, heads=2)
SIZES = {
    "full": Size(
        timed=Config.from_json(LLAMA_8B),
        checked=llama(vocab=8192, width=1024, layers=2, heads=8),
        narrow=llama(vocab=256, width=16, layers=32, heads=2),
        questions=64,
        new_tokens=256,
        queries=1024,
        matrix=8192,
    ),
    "tiny": Size(_TINY, _TINY, _TINY, questions=2, new_tokens=16, queries=2, matrix=256),
}
CHECKED_QUESTIONS, CHECKED_TOKENS = 2, 16
# Enough that the solver does not keep them on the CPU.
CHECKED_QUERIES, SOLVER_TOLERANCE = 128, 1e-3
# What else is compared with the CPU, and the largest difference that passes.
TOLERANCES = {
    "Log-probabilities, float32": 1e-3,
    "Log-probabilities, bfloat16": 0.15,
    "Sampled tokens, float32": 0,
}
# NVIDIA's figures for dense bfloat16, in TFLOP/s, by a part of the device's name.
PEAKS = {"H100 PCIe": 756, "H100 80GB HBM3": 989, "H200": 989, "A100": 312}
SAMPLING = {"temperature": 0.7, "top_p": 0.9}


@dataclass(frozen=True)
class Timing:
    """Of a second call; `compiling` is how long the first spent in the compiler."""

    seconds: float
    host_seconds: float
    compiling: float


def timed(work: Callable[[], object]) -> Timing:
    compiling = []

    def listen(event: str, seconds: float, **_: object) -> None:
        if event.endswith("backend_compile_duration"):
            compiling.append(seconds)

    jax.monitoring.register_event_duration_secs_listener(listen)
    work()
    jax.monitoring.unregister_event_duration_listener(listen)
    wall, host = time.perf_counter(), time.thread_time()
    work()
    return Timing(time.perf_counter() - wall, time.thread_time() - host, sum(compiling))


def scoring_pairs(config: Config, questions: int) -> list[tuple[list[int], list[int]]]:
    asked = random_questions(config.vocab, questions)
    return [(prompt, text) for prompt, texts in asked for text in texts]


def write(decoder, devices: Devices, replies: int, tokens: int, memory: int) -> list[list[int]]:
    prompts = [prompt for prompt, _ in random_questions(decoder.config.vocab, replies)]
    sampling = Sampling(**SAMPLING, max_tokens=tokens)
    seeds = range(replies)
    written = dict(generate_tokens(decoder, devices, prompts, seeds, sampling, set(), memory))
    return [written[i] for i in range(replies)]


def results(size: Size, devices: Devices, half: str) -> dict[str, np.ndarray]:
    """What this process's device computes for a model, under the names of `TOLERANCES`."""
    pairs = scoring_pairs(size.checked, CHECKED_QUESTIONS)

    def log_probabilities(dtype: str) -> np.ndarray:
        scores = dict(score_tokens(random_decoder(size.checked, dtype, devices), devices, pairs))
        return np.concatenate([scores[i][:, 0] for i in range(len(pairs))])

    decoder = random_decoder(size.checked, "float32", devices)
    tokens = write(decoder, devices, CHECKED_QUESTIONS, CHECKED_TOKENS, device_memory() // 2)
    found = log_probabilities("float32"), log_probabilities(half), tokens
    return dict(zip(TOLERANCES, map(np.asarray, found), strict=True))


def checked_workloads(size: Size) -> dict[str, Work]:
    return workloads(min(size.queries, CHECKED_QUERIES))


def check_against_cpu(name: str, devices: Devices) -> bool:
    """The CPU's results come from a process of their own, all of them in float32."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "cpu.npz")
        command = [sys.executable, "-m", "benchmarks.accelerator", "--size", name, "--save", file]
        subprocess.run(command, env=os.environ | {"JAX_PLATFORMS": "cpu"}, check=True)
        expected = dict(np.load(file))
    print("\nLargest difference from the CPU, and the problems that kernels solved at each place")

    def check(what: str, found: np.ndarray, tolerance: float, ran: bool = True, note="") -> bool:
        difference = np.abs(found - expected[what]).max()
        verdict = "FAILED" if not difference <= tolerance else "ok" if ran else "NOT ON THE DEVICE"
        print(f"  {what:30}{difference:9.1e}  {verdict}  {note}".rstrip(), flush=True)
        return verdict == "ok"

    passed, platform = True, jax.local_devices()[0].platform
    for what, work in checked_workloads(SIZES[name]).items():
        values, places = work.run()
        # A TPU has no true float64, so the solver leaves that to the CPU.
        due = "cpu" if (platform, work.dtype) == ("tpu", "float64") else platform
        note = ", ".join(f"{count} on {' in '.join(place)}" for place, count in places.items())
        passed &= check(what, values, SOLVER_TOLERANCE, (due, work.dtype) in places, note)
    for what, found in results(SIZES[name], devices, half="bfloat16").items():
        passed &= check(what, found, TOLERANCES[what])
    return passed


def product_rate(side: int, dtype: str) -> float:
    """FLOP/s of a large matrix product."""
    matrix, repeats = jax.random.normal(jax.random.key(0), (side, side), dtype), 20
    timing = timed(lambda: jax.block_until_ready([matrix @ matrix for _ in range(repeats)]))
    return 2 * side**3 * repeats / timing.seconds


def measure(size: Size, devices: Devices) -> None:
    config, device = size.timed, jax.local_devices()[0]
    dtype = "float32" if devices.cpu else "bfloat16"
    peak = next((1e12 * rate for name, rate in PEAKS.items() if name in device.device_kind), None)
    measured = product_rate(size.matrix, dtype)
    print(f"\nA matrix product in {dtype}: {measured / 1e12:.3g} TFLOP/s")
    print(f"Peak: {peak / 1e12:.0f} TFLOP/s, as published" if peak else "Peak: that product's rate")
    print(f"{'':22}{'a second':>20}{'of peak':>9}{'compiling':>11}")

    def report(what: str, count: int, unit: str, timing: Timing, flops: float = 0) -> None:
        rate = f"{count / timing.seconds:,.0f} {unit}"
        share = f"{flops / timing.seconds / (peak or measured):.1%}" if flops else ""
        print(f"{what:22}{rate:>20}{share:>9}{timing.compiling:9.1f} s", flush=True)

    for what, work in workloads(size.queries).items():
        report(what, size.queries, work.unit, timed(work.run))

    decoder = random_decoder(config, dtype, devices)
    memory = device_memory() - config.parameters * jnp.dtype(dtype).itemsize
    # Two operations for each weight that a token meets. Attention and padding do not count.
    head = 2 * config.vocab * config.width
    blocks = 2 * config.parameters - 2 * head
    pairs = scoring_pairs(config, size.questions)
    scored = sum(len(text) for _, text in pairs)
    batches = pack([prompt + text[:-1] for prompt, text in pairs], devices)
    read = sum(len(row.tokens) for rows in batches for row in rows)
    timing = timed(lambda: dict(score_tokens(decoder, devices, pairs, memory)))
    report("Scoring", scored, "tokens", timing, read * blocks + scored * head)

    written = size.questions * size.new_tokens
    timing = timed(lambda: write(decoder, devices, size.questions, size.new_tokens, memory))
    report("Decoding", written, "tokens", timing, written * (blocks + head))

    narrow = random_decoder(size.narrow, dtype, devices)
    timing = timed(lambda: write(narrow, devices, 2, size.new_tokens, memory))
    step = 1e3 * timing.host_seconds / size.new_tokens
    print(f"\nHost time a decoding step, with {size.narrow.layers} narrow layers: {step:.2f} ms")
    print(f"Attention kernel: {attention_kernel(config, dtype, devices) or 'blockwise'}")
    on_device = (device.memory_stats() or {}).get("peak_bytes_in_use")
    in_process = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"Peak memory: {(on_device or in_process) / 1e9:.1f} GB")


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--size", choices=SIZES, help="full on an accelerator, tiny on a CPU")
    parser.add_argument("--save", type=Path, help="only write the checked results, to this file")
    args = parser.parse_args(arguments)
    started = time.perf_counter()
    # This gives JAX the memory settings of a run.
    join_cluster(detect=False, coordinator=None, processes=None, process_id=None)
    devices = Devices.local(devices=jax.local_devices()[:1])
    name = args.size or ("tiny" if devices.cpu else "full")
    size = SIZES[name]
    if args.save:
        solved = {what: work.run().values for what, work in checked_workloads(size).items()}
        np.savez(args.save, **solved, **results(size, devices, half="float32"))
        return 0

    kind, millions = jax.local_devices()[0].device_kind, size.timed.parameters / 1e6
    print(f"{kind}, JAX {jax.__version__}, size {name} ({millions:,.2f}M parameters)")
    passed = check_against_cpu(name, devices)
    measure(size, devices)
    print(f"Took {time.perf_counter() - started:.0f} s")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
