"""Running jobs: each by the search that suits its problem, together with others of its size."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from credax.solver.compiler.by_table import Outline
from credax.solver.device.buckets import box_bucket, constrained_bucket
from credax.solver.device.hardware import Hardware, float64_hardware, hardware_for
from credax.solver.device.launch import Stopwatch
from credax.solver.device.tape import tape_size
from credax.solver.inner.jobs import Extremes, Job
from credax.solver.inner.optimum import FAINT
from credax.solver.inner.searches import boxes, known, lagrangian_pool, potentials, small


def run(jobs: Sequence[Job]) -> list[tuple[Extremes, float]]:
    """Each job's extremes, and its share of the seconds that its group took."""
    groups = defaultdict(list)
    for number, job in enumerate(jobs):
        groups[_group(job, number, len(jobs))].append(number)
    results: dict[int, tuple[Extremes, float]] = {}
    for numbers in groups.values():
        clock = Stopwatch()
        found = _search([jobs[number] for number in numbers], len(jobs))
        seconds = clock.seconds / len(numbers)
        results.update(
            (number, (pair, seconds)) for number, pair in zip(numbers, found, strict=True)
        )
    return [results[number] for number in range(len(jobs))]


def _group(job: Job, number: int, batch: int) -> Hashable:
    if isinstance(job.problem.circuit, Outline):
        return tape_size(job.problem), job.optimal
    return number if job.problem.fields or job.optimal else _driver(job, hardware_for(batch))


def _driver(job: Job, hardware: Hardware) -> tuple[Any, Any]:
    """For a general circuit, the search that it needs and its bucket."""
    circuit: Any = job.problem.circuit
    if job.problem.constraints:
        return lagrangian_pool.search, constrained_bucket(circuit, hardware.unfused().tuning)
    return boxes.search, box_bucket(circuit, hardware.tuning)


def _search(jobs: list[Job], batch: int) -> list[Extremes]:
    first = jobs[0]
    if first.optimal:
        return known.evaluate(jobs)
    if isinstance(first.problem.circuit, Outline):
        return small.search(jobs, tape_size(first.problem))
    if first.problem.fields:
        return [potentials.search(first)]
    hardware = hardware_for(batch)
    search, bucket = _driver(first, hardware)
    found: list[Extremes] = search(jobs, bucket, hardware, np.float32)

    rough = [
        number
        for number, (job, pair) in enumerate(zip(jobs, found, strict=True))
        if any(extreme.optimum.mass < FAINT for extreme in pair) or job.too_fine_for_float32()
    ]
    precise = float64_hardware(hardware)
    if rough and precise:
        # The bucket was chosen for the first tuning, and any tuning runs on a CPU.
        precise = precise._replace(tuning=hardware.tuning)
        again = search([jobs[k] for k in rough], bucket, precise, np.float64)
    else:
        again = [tuple(e._replace(converged=False) for e in found[k]) for k in rough]
    for number, pair in zip(rough, again, strict=True):
        found[number] = pair
    return found
