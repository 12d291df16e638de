"""The host driver: problems run in chunks; finished ones retire and doubtful ones restart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from credax.solver.devices import across_devices
from credax.solver.kernel import advance
from credax.solver.lagrangian import MAX_ROUNDS
from credax.solver.lanes import (
    CONVERGED,
    DROPPED,
    FAINT,
    NO_SHARE,
    RUNNING,
    SAME,
    STARTS,
    State,
    bucket_for,
    chunk_size,
    converged_share,
    fractions,
    fresh_state,
    merit,
    pad_intervals,
)
from credax.solver.problem import Intervals, Problem
from credax.solver.program import Bucket, Program, assemble, padded
from credax.solver.recheck import TOLERANCE, Recheck, recheck

# Rounds between two compactions of the batch.
_ROUNDS_PER_CALL = 4

# Attempts made at first, once those disagree, and once the best optimum is still a rare find.
_STAGES = 1, 3, 10
_RIVAL_STAGES = (4,)

# Nodes that one device takes per kernel call on a CPU, to spread the cost of the call.
_CALL_NODES = 24_576

# Lanes that must reach the best optimum for it to count as common.
_COMMON = 3


@dataclass(eq=False)
class Job:
    """A problem with its intervals and a warm start, if any. `search` fills in the rest.

    `start`, `best` and `checked` have two lanes, for the lower and the upper bound. A job
    with a `rival` is a second try at the rival's query, and looks only for something better.
    """

    problem: Problem
    ends: Intervals
    start: State | None = None
    rival: "Job | None" = None
    best: State = field(init=False)
    checked: Recheck = field(init=False)

    @property
    def found(self) -> np.ndarray:
        """Whether each bound has a witness that passed the recheck."""
        return (self.best.outcome != DROPPED) & (self.checked.violation <= TOLERANCE)


def search(jobs: Sequence[Job]) -> None:
    by_bucket = defaultdict(list)
    for job in jobs:
        by_bucket[job.rival is not None, bucket_for(job.problem)].append(job)
    for (_, bucket), members in sorted(by_bucket.items()):
        with jax.enable_x64(False):
            _Pool(bucket, members, np.float32).solve()
        if faint := [job for job in members if job.best.mass.min() < FAINT]:
            with jax.enable_x64(True):
                _Pool(bucket, faint, np.float64).solve()


def leader(jobs: Sequence[Job], sense: int) -> Job:
    """Of the jobs for one query, the one with the best witness for a bound."""
    return max(jobs, key=lambda job: merit(job.best)[sense] if job.found[sense] else -1)


def _stack(trees: Sequence[Any]) -> Any:
    return type(trees[0])(*map(np.array, zip(*trees, strict=True)))


def _take(tree: Any, index: Any) -> Any:
    return type(tree)(*(array[index] for array in tree))


class _Pool:
    """The jobs of one bucket, as arrays with a leading axis of jobs."""

    def __init__(self, bucket: Bucket, jobs: list[Job], dtype: type) -> None:
        self.bucket, self.jobs = bucket, jobs
        self.attempts: list[list[State]] = [[] for _ in jobs]
        self.programs: Program = _stack([assemble(job.problem.circuit, bucket) for job in jobs])
        self.exact: Intervals = _stack([pad_intervals(job.ends, bucket) for job in jobs])
        self.ends = Intervals(*(end.astype(dtype) for end in self.exact))

    def solve(self) -> None:
        warm = [index for index, job in enumerate(self.jobs) if job.start]
        if warm:
            self._run(np.array(warm), self._warm(warm))
        cold = [index for index, made in enumerate(self.attempts) if not _settled(made)]
        for done, total in pairwise((0, *(_RIVAL_STAGES if self.jobs[0].rival else _STAGES))):
            if not cold:
                break
            owners = np.repeat(cold, total - done)
            self._run(owners, self._cold(owners, np.tile(np.arange(done, total), len(cold))))
            cold = [index for index in cold if _doubtful(self.attempts[index])]

        best = _stack([_best(made) for made in self.attempts])
        checked = recheck(self.bucket, self.programs, self.exact, best.rows)
        for index, job in enumerate(self.jobs):
            job.best, job.checked = _take(best, index), _take(checked, index)

    def _cold(self, owners: np.ndarray, attempts: np.ndarray) -> State:
        low, high = self.ends.row_lower[owners], self.ends.row_upper[owners]
        rows = low + (high - low) * np.array([fractions(self.bucket, int(k)) for k in attempts])
        shape = len(owners), 2, self.bucket.seeds // 2, rows.shape[-1]
        to_beat = np.tile([self._to_beat(owner) for owner in owners], STARTS)
        return fresh_state(rows, np.zeros(shape, rows.dtype), to_beat)

    def _to_beat(self, owner: int) -> np.ndarray:
        rival = self.jobs[owner].rival
        earlier = self.attempts[owner] + ([rival.best] if rival else [])
        return _by_sense([np.full(2, NO_SHARE), *map(converged_share, earlier)]).max(0)

    def _warm(self, owners: list[int]) -> State:
        last = _stack([self.jobs[index].start for index in owners])
        low, high = self.ends.row_lower[owners], self.ends.row_upper[owners]
        rows, multipliers = (np.tile(a, STARTS).astype(low.dtype) for a in last[:2])
        return fresh_state(rows.clip(low, high), multipliers)

    def _run(self, owners: np.ndarray, state: State) -> None:
        """Advance every attempt until it ends, packing those still running into full chunks."""
        state = State(*map(np.array, state))
        kernel = across_devices(advance, self.bucket)
        chunk = chunk_size(self.bucket)
        shape = jax.local_device_count() * max(_CALL_NODES // (chunk * self.bucket.nodes), 1), chunk
        size = shape[0] * shape[1]
        # A chunk runs as many waves as its longest circuit has.
        active = np.argsort(self.programs.backward[owners], kind="stable")
        while len(active):
            slots = padded(active, len(active) + -len(active) % size, active[-1])
            slots = slots.reshape(-1, *shape)
            batch = _take(self.programs, owners[slots]), _take(self.ends, owners[slots])
            states = _take(state, slots)
            states.outcome.reshape(slots.size, -1)[len(active) :] = DROPPED
            # With one chunk left there is nothing more to gain from packing.
            limit = _ROUNDS_PER_CALL if len(active) > chunk else MAX_ROUNDS
            rounds = np.full(shape[0], limit, np.int32)
            results = [
                kernel(rounds, *(_take(tree, call) for tree in (*batch, states)))
                for call in range(len(slots))
            ]
            for array, parts in zip(state, zip(*results, strict=True), strict=True):
                flat = np.concatenate([np.asarray(part) for part in parts])
                array[active] = flat.reshape(-1, *array.shape[1:])[: len(active)]
            active = active[(state.outcome[active] == RUNNING).any(1)]
        for index, owner in enumerate(owners):
            self.attempts[owner].append(_take(state, index))


def _by_sense(values: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(values).reshape(-1, 2)


def _settled(attempts: list[State]) -> bool:
    """Whether both bounds have a converged lane."""
    return bool(attempts) and (_by_sense([a.outcome for a in attempts]) == CONVERGED).any(0).all()


def _doubtful(attempts: list[State]) -> bool:
    """Whether more starts are worth their cost, going by how many lanes found the best optimum."""
    merits = _by_sense([merit(attempt) for attempt in attempts])
    best = merits.max(0)
    first = len(attempts) == 1
    if (best < -SAME).all():
        return first
    agreeing = np.abs(_by_sense([attempt.share for attempt in attempts]) - best) < 3 * SAME
    common = agreeing.sum(0) >= _COMMON
    if first:  # A lane that converged elsewhere shows that there are several optima.
        common &= (agreeing | (merits < -SAME)).all(0)
    return not (common | (best > 1 - SAME)).all() or (first and not _settled(attempts))


def _best(attempts: list[State]) -> State:
    lanes = attempts[0]
    if len(attempts) > 1:
        lanes = State(*(np.concatenate(parts, -1) for parts in zip(*attempts, strict=True)))
    winners = 2 * merit(lanes).reshape(-1, 2).argmax(0) + (0, 1)
    return _take(lanes, (..., winners))
