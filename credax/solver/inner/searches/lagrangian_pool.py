"""The host's driver for the augmented Lagrangian.

Problems run in chunks, a few rounds at a time. Finished ones retire, and doubtful ones restart.
"""

from collections.abc import Sequence

import jax
import numpy as np

from credax.solver.compiler.problem import IntervalEnds
from credax.solver.compiler.structure.rows import source_ends
from credax.solver.device.buckets import Bucket, Program, filled
from credax.solver.device.hardware import Hardware
from credax.solver.device.launch import Stopwatch, across_devices, collect, deal
from credax.solver.device.padding import padded
from credax.solver.inner.jobs import RESTORING_SHARE, Extremes, Job, extremes, recheck, stack, take
from credax.solver.inner.optimum import CONVERGED, DROPPED, FEASIBLE, NO_SHARE, RUNNING, VIOLATION
from credax.solver.inner.searches import restarts
from credax.solver.inner.searches.attempts import (
    STARTS,
    Endings,
    State,
    fractions,
    fresh_state,
    merit,
    padded_sources,
)
from credax.solver.inner.searches.lagrangian import MAX_ROUNDS, ROUNDS, advance

# Rounds between two compactions of chunks that run in lockstep.
_LOCKSTEP_ROUNDS = 4
# A circuit's nodes times its rounds in one call. The clock is read only between calls.
_CALL_WORK = 2**18


def search(jobs: Sequence[Job], bucket: Bucket, hardware: Hardware, dtype: type) -> list[Extremes]:
    # Fusing a kernel this large makes it slow to compile.
    hardware = hardware.unfused()
    with jax.enable_x64(dtype == np.float64):
        best = _Pool(jobs, bucket, hardware, dtype).solve()
    optima = best._replace(slopes=best.slopes[..., 1:]).optimum()
    return extremes(jobs, *recheck(jobs, optima), resume=best.multipliers)


class _Pool:
    """The jobs of one bucket, as arrays with a leading axis of jobs, and all their attempts.

    `owners` has the job of each attempt. `places` has the attempts of each job, the warm one
    first and then the cold ones, with -1 for those not made.
    """

    attempts: State

    def __init__(
        self, jobs: Sequence[Job], bucket: Bucket, hardware: Hardware, dtype: type
    ) -> None:
        self.jobs, self.bucket, self.hardware = jobs, bucket, hardware
        self.programs: Program = stack([filled(job.problem.circuit, bucket) for job in jobs])  # type: ignore[arg-type]
        ends = [
            IntervalEnds.read(
                source_ends(job.network.lower, job.network.upper),
                *padded_sources(job.problem, bucket),
            )
            for job in jobs
        ]
        self.ends = IntervalEnds(*(end.astype(dtype)[..., None] for end in stack(ends)))
        self.stages = [_stages(job) for job in jobs]
        self.to_beat = np.array([job.to_beat for job in jobs])
        self.allowed = np.array([job.seconds for job in jobs], float)
        self.used = np.zeros(len(jobs))
        self.owners = np.zeros(0, int)
        self.places = np.full((len(jobs), 1 + max(stages[-1] for stages in self.stages)), -1)

    def solve(self) -> State:
        """Each job's best lane for each bound, along the two leading axes."""
        warm = np.array([job.warm is not None for job in self.jobs])
        self._start_warm(np.flatnonzero(warm))
        self._start_cold(np.flatnonzero(~warm), self.to_beat[~warm])
        # A job restarts as soon as its own attempts end, and so fills the chunks of slower ones.
        while len(active := self._running()):
            self._advance(active)
            self._watch_clock()
            ended = np.setdiff1d(self.owners[active], self.owners[self._running()])
            self._restart(ended[self.used[ended] < RESTORING_SHARE * self.allowed[ended]])
        return self._best()

    def _running(self) -> np.ndarray:
        return np.flatnonzero((self.attempts.outcome == RUNNING).any(1))

    def _endings(self, places: np.ndarray) -> Endings:
        """By job, start and bound. An attempt not made counts as dropped."""
        made, shape = places[..., None] >= 0, (len(places), places.shape[1] * STARTS, 2)
        return Endings(
            share=np.where(made, self.attempts.share[places], np.nan).reshape(shape),
            outcome=np.where(made, self.attempts.outcome[places], DROPPED).reshape(shape),
        )

    def _restart(self, ended: np.ndarray) -> None:
        lanes, made = self._endings(self.places[ended]), self.places[ended] >= 0
        doubtful = restarts.doubtful(lanes, first=made.sum(1) == 1)
        again = np.where(made[:, 1], doubtful, ~restarts.settled(lanes))
        reached = np.where(lanes.outcome == CONVERGED, lanes.share, NO_SHARE).max(1)
        self._start_cold(ended[again], np.maximum(reached, self.to_beat[ended])[again])

    def _start_cold(self, jobs: np.ndarray, to_beat: np.ndarray) -> None:
        """Add the attempts of each job's next stage, if it has one left."""
        planned = []
        for index, job in enumerate(jobs.tolist()):
            done = int((self.places[job, 1:] >= 0).sum())
            stage = next((attempts for attempts in self.stages[job] if attempts > done), done)
            earlier = self.jobs[job].first // STARTS
            planned += [(index, attempt, earlier + attempt) for attempt in range(done, stage)]
        if not planned:
            return
        indices, attempts, numbers = np.array(planned).T
        owners = jobs[indices]
        low, high = self.ends.row_lower[owners], self.ends.row_upper[owners]
        rows = low + (high - low) * fractions(self.bucket.rows, numbers)
        multipliers = np.zeros((len(owners), 2, self.bucket.seeds // 2, rows.shape[-1]), rows.dtype)
        state = fresh_state(rows, multipliers, np.tile(to_beat[indices], STARTS))
        self._add(owners, 1 + attempts, state)

    def _start_warm(self, jobs: np.ndarray) -> None:
        if not len(jobs):
            return
        low, high = self.ends.row_lower[jobs], self.ends.row_upper[jobs]
        rows = np.zeros((len(jobs), self.bucket.rows, 2), low.dtype)
        multipliers = np.zeros((len(jobs), 2, self.bucket.seeds // 2, 2), low.dtype)
        for index, job in enumerate(self.jobs[number] for number in jobs):
            for sense, start in enumerate(job.warm or ()):
                rows[index, :, sense] = padded(
                    start.rows[: len(job.problem.rows)], self.bucket.rows
                )
                if np.shape(start.resume) == multipliers.shape[1:3]:
                    multipliers[index, ..., sense] = start.resume
        rows, multipliers = np.tile(rows.clip(low, high), STARTS), np.tile(multipliers, STARTS)
        self._add(jobs, 0, fresh_state(rows, multipliers))

    def _add(self, owners: np.ndarray, positions: np.ndarray | int, state: State) -> None:
        states = [self.attempts, state] if len(self.owners) else [state]
        self.attempts = State(*map(np.concatenate, zip(*states, strict=True)))
        self.places[owners, positions] = len(self.owners) + np.arange(len(owners))
        self.owners = np.concatenate([self.owners, owners])

    def _advance(self, active: np.ndarray) -> None:
        """Take these attempts some rounds further, and charge their jobs for the time."""
        devices, tuning, bucket = len(self.hardware.devices), self.hardware.tuning, self.bucket
        chunk = min(tuning.chunk(bucket.nodes, -(-len(self.jobs) // devices)), tuning.attempts)
        # A chunk runs as many waves as its longest circuit has.
        ranked = np.argsort(self.programs.backward[self.owners[active]], kind="stable")
        places = deal(ranked, devices, chunk)
        slots = active[places]
        states = take(self.attempts, slots)
        states.outcome[places < 0] = DROPPED
        batch = take(self.programs, self.owners[slots]), take(self.ends, self.owners[slots]), states
        # With one chunk left there is nothing more to gain from packing.
        limit = _LOCKSTEP_ROUNDS if 1 < chunk < len(active) else MAX_ROUNDS
        rounds = np.full(devices, np.clip(_CALL_WORK // bucket.nodes, 1, limit), np.int32)

        kernel = across_devices(advance, self.hardware, bucket)
        calls = [tuple(take(record, call) for record in batch) for call in range(len(slots))]
        clock = Stopwatch()
        done = collect([kernel(rounds, *call) for call in calls], places)
        np.add.at(self.used, self.owners[active], clock.seconds / len(active))
        for array, advanced in zip(self.attempts, done, strict=True):
            array[active] = advanced

    def _watch_clock(self) -> None:
        share = (self.used / self.allowed)[self.owners, None]
        state, running = self.attempts, self.attempts.outcome == RUNNING
        late = running & (share >= RESTORING_SHARE)
        state.rounds[late] = np.maximum(state.rounds[late], ROUNDS)
        out = running & (share >= 1)
        state.outcome[out] = np.where(state.violation[out] < VIOLATION, FEASIBLE, DROPPED)

    def _best(self) -> State:
        merits = merit(self._endings(self.places))
        # Without a witness all starts tie, and an attempt that was not made must not win.
        merits[(self.places < 0).repeat(STARTS, 1)] = -np.inf
        place, start = np.divmod(merits.argmax(1), STARTS)
        attempt = np.take_along_axis(self.places, place, 1)
        lane = 2 * start + np.arange(2)
        return State(*(array[attempt, ..., lane] for array in self.attempts))


def _stages(job: Job) -> tuple[int, ...]:
    """The number of attempts after each stage of restarts."""
    if job.starts:
        return (-(-job.starts // STARTS),)
    return restarts.RIVAL_STAGES if max(job.to_beat) > NO_SHARE else restarts.STAGES
