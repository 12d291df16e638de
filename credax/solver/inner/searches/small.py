"""The kernel for small problems: both bounds of one tape, with all their starts."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from credax.lcn import Network, Sentence
from credax.solver.compiler.problem import IntervalEnds
from credax.solver.compiler.structure.rows import source_ends
from credax.solver.device import tape as tapes
from credax.solver.device.hardware import Tuning, hardware_for
from credax.solver.device.launch import across_devices, collect, deal, each
from credax.solver.device.tape import Tape, TapeSize
from credax.solver.inner.checks import (
    TOLERANCE,
    Checked,
    check,
    exact_rows,
    exploits_tolerance,
    has_tangled_ends,
    strained,
)
from credax.solver.inner.jobs import Extremes, Job, extremes, take
from credax.solver.inner.optimum import CONVERGED, FEASIBLE, VIOLATION, LocalOptimum
from credax.solver.inner.searches import sequential_lp, vertex
from credax.solver.inner.starts import Effort


class Task(NamedTuple):
    """`first` has the rows from which the lower and the upper bound's first searches start.

    `fineness` is that of sequential LP, or None if it is known to be 1 for the whole batch.
    """

    tape: Tape
    ends: IntervalEnds
    first: Float[Any, "... 2 rows"]
    effort: Effort
    fineness: Any


def solve_each(tuning: Tuning, size: TapeSize, tasks: Task) -> LocalOptimum:
    """`solve` along a leading axis of tasks."""
    longest = tasks.tape.length.max()

    def one(task: Task) -> LocalOptimum:
        # In lockstep all tapes run equally far, or each gate would select between whole arrays.
        tape = task.tape if tuning.fused else task.tape._replace(length=longest)
        return solve(tuning, size, task._replace(tape=tape))

    return each(tuning, one, tasks, tuning.small_problems)


def solve(tuning: Tuning, size: TapeSize, task: Task) -> LocalOptimum:
    """The optima for the lower and the upper bound, along a leading axis."""
    tape = task.tape._replace(length=size.gates) if tuning.fixed_trips else task.tape
    ends, circuit = task.ends, partial(tapes.run, tape)

    def bound(scratch: Array, sense: tuple[Array, Array]) -> tuple[Array, LocalOptimum]:
        affirmed, first = sense
        if size.constraints:
            return sequential_lp.search(
                circuit, scratch, ends, affirmed, first, task.effort, task.fineness
            )
        box = ends.row_lower, ends.row_upper
        return vertex.search(partial(_share, tape, affirmed), scratch, box, first, task.effort)

    senses = jnp.array([False, True]), task.first
    return lax.scan(bound, tapes.blank(size, task.first.dtype), senses)[1]


def _share(tape: Tape, affirmed: Array, scratch: Array, rows: Array) -> vertex.Evaluated:
    scratch, (fails,), (holds,) = tapes.run(tape, scratch, rows)
    favoured, opposed = jnp.where(affirmed, holds, fails), jnp.where(affirmed, fails, holds)
    by_favoured, by_opposed = vertex.share_weights(favoured[-1], opposed[-1])
    gradient = by_favoured * (favoured - favoured[-1]) + by_opposed * (opposed - opposed[-1])
    return scratch, favoured[-1], opposed[-1], gradient


def search(jobs: Sequence[Job], size: TapeSize) -> list[Extremes]:
    """The host's driver, for jobs whose problems are of one size."""
    tape, rows, constraints = tapes.pack([job.problem for job in jobs], size)
    exact = _intervals(jobs, rows, constraints)
    first = ((exact.row_lower + exact.row_upper) / 2)[:, None].repeat(2, 1)
    for job, own in zip(jobs, first, strict=True):
        if job.warm:
            count = len(job.problem.rows)
            own[:, :count] = [start.rows[:count] for start in job.warm]
    first = first.clip(exact.row_lower[:, None], exact.row_upper[:, None])
    efforts = np.array([job.effort(usual_effort(size, job.conditional)) for job in jobs], np.int32)
    ends = IntervalEnds(*(end.astype(np.float32) for end in exact))
    fineness = sequential_lp.fineness_of(ends.lower, np)
    needed = fineness if (fineness < 1).any() else None
    optima = _launch(size, Task(tape, ends, first.astype(np.float32), Effort(*efforts.T), needed))
    return extremes(jobs, *_recheck(jobs, tape, exact, optima))


def usual_effort(size: TapeSize, conditional: bool) -> Effort:
    return (sequential_lp if size.constraints else vertex).EFFORT[conditional]


def _intervals(jobs: Sequence[Job], rows: np.ndarray, constraints: np.ndarray) -> IntervalEnds:
    """The ends of these sources, looked up among all the networks' sentences at once."""
    sentences: list[Sentence] = []
    offsets: dict[int, int] = {}
    for job in jobs:
        if id(job.network) not in offsets:
            offsets[id(job.network)] = 2 * len(sentences)
            sentences += job.network.sentences
    offset = np.array([[offsets[id(job.network)]] for job in jobs])
    together = Network(tuple(sentences))
    moved = (np.where(sources < 0, sources, sources + offset) for sources in (rows, constraints))
    return IntervalEnds.read(source_ends(together.lower, together.upper), *moved)


def _launch(size: TapeSize, tasks: Task) -> LocalOptimum:
    count = len(tasks.first)
    hardware = hardware_for(count)
    devices, tuning = len(hardware.devices), hardware.tuning
    per_call = tuning.call_size(-(-count // devices), tuning.small_problems)
    places = deal(np.argsort(tasks.tape.length, kind="stable"), devices, per_call)
    dealt = jax.tree.map(lambda array: array[places], tasks)
    dealt.effort.least[places < 0] = 0
    leaves, structure = jax.tree.flatten(dealt)
    kernel = across_devices(solve_each, hardware, size)
    with jax.enable_x64(False):
        results = [
            kernel(jax.tree.unflatten(structure, call)) for call in zip(*leaves, strict=True)
        ]
    return collect(results, places)


def _recheck(
    jobs: Sequence[Job], tape: Tape, ends: IntervalEnds, optima: LocalOptimum
) -> tuple[LocalOptimum, Checked]:
    """Check each witness as it is, and with the rows that were kept off 0 and 1 moved there."""
    low, high, lower, upper = (end[:, None] for end in ends)
    rows = exact_rows(optima.rows, low, high)
    if not lower.size:
        return optima._replace(rows=rows), check(tapes.evaluate_on_host(tape, rows), lower, upper)
    reach = 2 * sequential_lp.INSET
    near_low = rows <= reach * sequential_lp.fineness_of(lower, np)[..., None] * high
    moved = np.where(near_low, low, np.where(1 - rows <= reach * (1 - low), high, rows))
    points = np.concatenate([rows, moved], 1)
    pairs = tapes.evaluate_on_host(tape, points)
    both = check(pairs, lower, upper)
    suspects = both.sound & strained(pairs, lower, upper).any(-1)
    both.violation[_exploiting(jobs, tape, ends, points, suspects)] = np.inf

    inside, on_edge = take(both, np.s_[:, :2]), take(both, np.s_[:, 2:])
    loss = (inside.value - on_edge.value) * [-1, 1]
    sound = (on_edge.violation <= np.maximum(inside.violation, VIOLATION)) & (loss < TOLERANCE)
    checked = Checked(*(np.where(sound, *pair) for pair in zip(on_edge, inside, strict=True)))
    # Sequential LP can stall among tangled ends, so it vouches for no optimum there.
    may_have_stalled = has_tangled_ends(lower, upper) & (optima.outcome == CONVERGED)
    outcome = np.where(may_have_stalled, FEASIBLE, optima.outcome)
    return optima._replace(rows=np.where(sound[..., None], moved, rows), outcome=outcome), checked


def _exploiting(
    jobs: Sequence[Job],
    tape: Tape,
    ends: IntervalEnds,
    points: Float[np.ndarray, "jobs points rows"],
    suspects: Bool[np.ndarray, "jobs points"],
) -> Bool[np.ndarray, "jobs points"]:
    """Those of the `suspects` for which `exploits_tolerance` holds."""
    found, places = np.zeros_like(suspects), np.argwhere(suspects)
    for first in range(0, len(places), tapes.DIFFERENTIATED_AT_ONCE):
        owners, numbers = places[first : first + tapes.DIFFERENTIATED_AT_ONCE].T
        rows = points[owners, numbers]
        pairs, slopes = tapes.differentiate_on_host(take(tape, owners), rows[:, None])
        for k, job in enumerate(owners):
            jacobian = partial(np.matmul, slopes[k].reshape(len(rows[k]), -1))
            found[job, numbers[k]] = exploits_tolerance(
                rows[k], pairs[k, 0], jacobian, take(ends, job), jobs[job].any_member
            )
    return found
