"""The solver's part of `benchmarks.accelerator`: work for each kind of kernel, and where it ran.

Polytrees, votes and exact linear programs are solved on the host, so none of them is used here.
"""

import logging
import random
from collections import Counter
from collections.abc import Callable
from functools import partial
from logging.handlers import BufferingHandler
from typing import NamedTuple

import jax
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

import credax
from benchmarks.solver import networks

AGENTS, STEPS = 5, 3
LOOPY_ATOMS, CONSTRAINED_ATOMS = 12, 8


class Outcome(NamedTuple):
    """The numbers that some work gave, and how many problems ran at each (platform, dtype)."""

    values: np.ndarray
    places: dict[tuple[str, str], int]


class Work(NamedTuple):
    """`run` has to launch kernels in `dtype` on the device that is checked."""

    unit: str
    dtype: str
    run: Callable[[], Outcome]


def workloads(count: int) -> dict[str, Work]:
    """Each solves `count` queries or questions."""
    rng = random.Random(0)
    loopy = [networks.loopy(rng, LOOPY_ATOMS).parsed() for _ in range(count)]
    constrained = [
        networks.large(CONSTRAINED_ATOMS, marginals=True, seed=seed).parsed()
        for seed in range(count)
    ]
    faint = [_with_faint_evidence(*item) for item in loopy]
    questions = [_question(rng, number) for number in range(count)]
    graphs = credax.compile_run(credax.run(questions, progress=False))
    calibration = credax.Calibration.default()

    def on_networks(items: list[tuple], dtype: str) -> Work:
        return Work("queries", dtype, partial(watched, credax.bounds_many, items))

    return {
        "Claim graphs": Work("questions", "float32", partial(watched, graphs, calibration)),
        "Loopy networks": on_networks(loopy, "float32"),
        "Constrained networks": on_networks(constrained, "float32"),
        "Faint evidence": on_networks(faint, "float64"),
        "A step of the fit": Work("questions", "float32", _fit_step(graphs, calibration, count)),
    }


def watched(solve: Callable[..., credax.Bounds], *arguments: object) -> Outcome:
    """The solver logs each launch of a kernel."""
    log, launches = logging.getLogger("credax.solver"), BufferingHandler(capacity=10**6)
    log.setLevel(logging.DEBUG)
    log.addHandler(launches)
    found = solve(*arguments)
    log.removeHandler(launches)
    places: Counter[tuple[str, str]] = Counter()
    for _, platform, dtype, problems, _ in (record.args for record in launches.buffer):
        places[platform, dtype] += problems
    return Outcome(np.array([found.lower, found.upper], float), dict(places))


def _fit_step(graphs, calibration: credax.Calibration, count: int) -> Callable[[], Outcome]:
    """One jitted step of optax. It is a single program, so it runs where its result lies."""
    optimiser = optax.sgd(0.1)

    @jax.jit
    def step(calibration: credax.Calibration) -> jax.Array:
        loss, gradient = jax.value_and_grad(graphs.loss)(calibration)
        updates, _ = optimiser.update(gradient, optimiser.init(calibration))
        return ravel_pytree((loss, optax.apply_updates(calibration, updates)))[0]

    def run() -> Outcome:
        values = step(calibration)
        (device,) = values.devices()
        return Outcome(np.asarray(values), {(device.platform, str(values.dtype)): count})

    return run


def _question(rng: random.Random, number: int) -> dict:
    """Chains of sums in which each agent may slip, so that claims support and contradict."""
    terms = [rng.randint(11, 99) for _ in range(STEPS + 1)]

    def reply() -> str:
        total, lines = terms[0], []
        for term in terms[1:]:
            before, total = total, total + term + (rng.random() < 0.15)
            lines.append(f"{before} + {term} = {total}.")
        return "\n".join([*lines, f"The answer is {total}."])

    return {
        "id": str(number),
        "question": f"What is {' + '.join(map(str, terms))}?",
        "candidates": {f"agent{agent}": reply() for agent in range(AGENTS)},
        "gold": str(sum(terms)),
    }


def _with_faint_evidence(network: credax.Network, query, given) -> tuple:
    """With one more observation, so rare that only float64 can hold the evidence."""
    rows = f"P(faint | {query}) = 2e-50\nP(faint | !{query}) = 1e-50"
    return credax.parse(network.to_text() + rows), query, f"({given}) and faint"
