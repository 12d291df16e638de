"""The host driver: problems run in chunks; finished ones retire and doubtful ones restart."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np

from credax.solver.compiler.from_network import Intervals, Problem
from credax.solver.device.buckets import Bucket, Program, assemble, padded
from credax.solver.device.hardware import across_devices
from credax.solver.inner import restarts
from credax.solver.inner.kernel import advance
from credax.solver.inner.lagrangian import MAX_ROUNDS
from credax.solver.inner.state import (
    DROPPED,
    FAINT,
    NO_SHARE,
    RUNNING,
    STARTS,
    Endings,
    State,
    bucket_for,
    chunk_size,
    converged_share,
    fractions,
    fresh_state,
    merit,
    pad_intervals,
)
from credax.solver.inner.witness import TOLERANCE, Recheck, recheck

# Rounds between two compactions of the batch.
_ROUNDS_PER_CALL = 4

# Nodes that one device takes per kernel call on a CPU, to spread the cost of the call.
_CALL_NODES = 24_576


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
    """The jobs of one bucket, as arrays with a leading axis of jobs, and all their attempts.

    `owners` has the job of each attempt. `places` has the attempts of each job, the warm one
    first and then the cold ones, with -1 for those not made.
    """

    attempts: State

    def __init__(self, bucket: Bucket, jobs: list[Job], dtype: type) -> None:
        self.bucket, self.jobs = bucket, jobs
        self.programs: Program = _stack([assemble(job.problem.circuit, bucket) for job in jobs])
        self.exact: Intervals = _stack([pad_intervals(job.ends, bucket) for job in jobs])
        self.ends = Intervals(*(end.astype(dtype) for end in self.exact))
        self.stages = restarts.RIVAL_STAGES if jobs[0].rival else restarts.STAGES
        self.rivals = np.array(
            [converged_share(job.rival.best) if job.rival else [NO_SHARE] * 2 for job in jobs]
        )
        self.owners = np.zeros(0, int)
        self.places = np.full((len(jobs), 1 + self.stages[-1]), -1)

    def solve(self) -> None:
        warm = np.array([job.start is not None for job in self.jobs])
        self._start_warm(np.flatnonzero(warm))
        self._start_cold(np.flatnonzero(~warm), self.rivals[~warm])
        # A job restarts as soon as its own attempts end, and so fills the chunks of slower ones.
        while len(active := self._running()):
            self._advance(active)
            self._restart(np.setdiff1d(self.owners[active], self.owners[self._running()]))

        best = self._best()
        checked = recheck(self.bucket, self.programs, self.exact, best.rows)
        for index, job in enumerate(self.jobs):
            job.best, job.checked = _take(best, index), _take(checked, index)

    def _running(self) -> np.ndarray:
        return np.flatnonzero((self.attempts.outcome == RUNNING).any(1))

    def _endings(self, places: np.ndarray) -> Endings:
        """By job, start and bound. An attempt not made counts as dropped."""
        made, shape = places[..., None] >= 0, (len(places), places.shape[1] * STARTS, 2)
        return Endings(
            np.where(made, self.attempts.share[places], np.nan).reshape(shape),
            np.where(made, self.attempts.outcome[places], DROPPED).reshape(shape),
        )

    def _restart(self, ended: np.ndarray) -> None:
        lanes, made = self._endings(self.places[ended]), self.places[ended] >= 0
        doubtful = restarts.doubtful(lanes, first=made.sum(1) == 1)
        again = np.where(made[:, 1], doubtful, ~restarts.settled(lanes))
        to_beat = np.maximum(converged_share(lanes).max(1), self.rivals[ended])
        self._start_cold(ended[again], to_beat[again])

    def _start_cold(self, jobs: np.ndarray, to_beat: np.ndarray) -> None:
        """Add the attempts of each job's next stage, if it has one left."""
        planned = [
            (index, attempt)
            for index, done in enumerate((self.places[jobs, 1:] >= 0).sum(1).tolist())
            for attempt in range(done, next((n for n in self.stages if n > done), done))
        ]
        if not planned:
            return
        indices, attempts = np.array(planned).T
        owners = jobs[indices]
        low, high = self.ends.row_lower[owners], self.ends.row_upper[owners]
        rows = low + (high - low) * np.array([fractions(self.bucket, k) for _, k in planned])
        multipliers = np.zeros((len(owners), 2, self.bucket.seeds // 2, rows.shape[-1]), rows.dtype)
        state = fresh_state(rows, multipliers, np.tile(to_beat[indices], STARTS))
        self._add(owners, 1 + attempts, state)

    def _start_warm(self, jobs: np.ndarray) -> None:
        if not len(jobs):
            return
        last = _stack([self.jobs[index].start for index in jobs])
        low, high = self.ends.row_lower[jobs], self.ends.row_upper[jobs]
        rows, multipliers = (np.tile(a, STARTS).astype(low.dtype) for a in last[:2])
        self._add(jobs, 0, fresh_state(rows.clip(low, high), multipliers))

    def _add(self, owners: np.ndarray, positions: np.ndarray | int, state: State) -> None:
        states = [self.attempts, state] if len(self.owners) else [state]
        self.attempts = State(*map(np.concatenate, zip(*states, strict=True)))
        self.places[owners, positions] = len(self.owners) + np.arange(len(owners))
        self.owners = np.concatenate([self.owners, owners])

    def _advance(self, active: np.ndarray) -> None:
        """Take these attempts a few rounds further, packed into full chunks."""
        kernel = across_devices(advance, self.bucket)
        chunk = chunk_size(self.bucket)
        shape = jax.local_device_count() * max(_CALL_NODES // (chunk * self.bucket.nodes), 1), chunk
        # A chunk runs as many waves as its longest circuit has.
        active = active[np.argsort(self.programs.backward[self.owners[active]], kind="stable")]
        slots = padded(active, len(active) + -len(active) % (shape[0] * chunk), active[-1])
        slots = slots.reshape(-1, *shape)
        batch = _take(self.programs, self.owners[slots]), _take(self.ends, self.owners[slots])
        states = _take(self.attempts, slots)
        states.outcome.reshape(slots.size, -1)[len(active) :] = DROPPED
        # With one chunk left there is nothing more to gain from packing.
        limit = _ROUNDS_PER_CALL if len(active) > chunk else MAX_ROUNDS
        rounds = np.full(shape[0], limit, np.int32)
        results = [
            kernel(rounds, *(_take(tree, call) for tree in (*batch, states)))
            for call in range(len(slots))
        ]
        for array, parts in zip(self.attempts, zip(*results, strict=True), strict=True):
            flat = np.concatenate([np.asarray(part) for part in parts])
            array[active] = flat.reshape(-1, *array.shape[1:])[: len(active)]

    def _best(self) -> State:
        """Each job's best lane for each bound."""
        attempt, start = np.divmod(merit(self._endings(self.places)).argmax(1), STARTS)
        places = np.take_along_axis(self.places, attempt, 1)
        # Without a witness all starts tie, and the first may be a warm one that was not made.
        places = np.where(places < 0, self.places[:, 1:2], places)
        winners = places, ..., 2 * start + (0, 1)
        return State(*(np.moveaxis(array[winners], 1, -1) for array in self.attempts))
