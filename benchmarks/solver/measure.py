"""Time and memory of one contender on one batch, in a process of its own."""

import gc
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, NamedTuple

import numpy as np

from benchmarks.solver.networks import Query

CREDAX, UNTAGGED, VMAPPED = "credax", "credax without the tag", "credax.compile under vmap"
_MEGABYTE = 2**20


class Measurement(NamedTuple):
    """Seconds run from parsed networks to bounds. `compiling` is what a first run took on top.

    `bounds` is NaN where the contender reports no success. `memory` is the process's peak in MB,
    `added` the part that came after the imports, and `device` the peak on an accelerator.
    """

    bounds: np.ndarray
    cpu: float
    wall: float
    compiling: float
    memory: float
    added: float
    device: float

    @property
    def cpu_per_bound(self) -> float:
        return self.cpu / self.bounds.size


def measure(contender: str, queries: list[Query]) -> Measurement:
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_measure, contender, queries).result()


def converged_bounds(problems: list) -> np.ndarray:
    import credax

    return _converged(credax.bounds_many(problems))


def _converged(result: Any) -> np.ndarray:
    bounds = np.stack([result.lower, result.upper], axis=1)
    return np.where((result.status == "converged")[:, None], bounds, np.nan)


class _Vmapped:
    """For networks that differ only in their intervals. The first call compiles their structure."""

    _function: Callable | None = None

    def __call__(self, problems: list) -> np.ndarray:
        import jax

        import credax

        self._function = self._function or jax.jit(jax.vmap(credax.compile(*problems[0])))
        ends = np.array([(network.lower, network.upper) for network, *_ in problems], np.float32)
        return _converged(self._function(ends[:, 0], ends[:, 1]))


def _measure(contender: str, queries: list[Query]) -> Measurement:
    solve, is_ours = _load(contender), contender.startswith(CREDAX)
    before = _peak_memory()
    # credax compiles every shape on the first run; a peer only has libraries to load.
    rehearsal = [query.renamed() for query in queries[: None if is_ours else 1]]
    _, first, _ = _timed(solve, rehearsal)
    bounds, cpu, wall = _timed(solve, queries)
    compiling, device = np.nan, np.nan
    if is_ours:
        import jax

        statistics = jax.local_devices()[0].memory_stats() or {}
        compiling, device = max(first - cpu, 0), statistics.get("peak_bytes_in_use", np.nan)
    memory = _peak_memory()
    return Measurement(bounds, cpu, wall, compiling, memory, memory - before, device / _MEGABYTE)


def _load(contender: str) -> Callable[[list], np.ndarray]:
    if contender.startswith(CREDAX):
        import jax

        from credax.solver.device import launch

        jax.local_devices()
        if contender == UNTAGGED:
            launch.can_fuse = lambda: False  # type: ignore[assignment]
        return _Vmapped() if contender == VMAPPED else converged_bounds
    from benchmarks.solver.peers import PEERS

    return lambda problems: np.array([PEERS[contender](*problem) for problem in problems])


def _timed(
    solve: Callable[[list], np.ndarray], queries: list[Query]
) -> tuple[np.ndarray, float, float]:
    problems = [query.parsed() for query in queries]
    # Or else a full collection, owed to parsing and compiling, falls into some runs only.
    gc.collect()
    cpu, wall = time.process_time(), time.perf_counter()
    bounds = solve(problems)
    return bounds, time.process_time() - cpu, time.perf_counter() - wall


def _peak_memory() -> float:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / _MEGABYTE
