"""The kernel for small problems: both bounds of one tape, with all their starts."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from credax.lcn import Network, Sentence
from credax.solver.compiler.problem import IntervalEnds
from credax.solver.compiler.rows import source_ends
from credax.solver.device import tape as tapes
from credax.solver.device.hardware import Tuning, hardware_for
from credax.solver.device.launch import across_devices, collect, deal, each
from credax.solver.device.tape import Tape, TapeSize
from credax.solver.inner.jobs import (
    TOLERANCE,
    Checked,
    Extremes,
    Job,
    check,
    exact_rows,
    extremes,
    take,
)
from credax.solver.inner.optimum import VIOLATION, LocalOptimum
from credax.solver.inner.searches import sequential_lp, vertex
from credax.solver.inner.starts import Effort


class Task(NamedTuple):
    """`first` has the rows from which the lower and the upper bound's first searches start."""

    tape: Tape
    ends: IntervalEnds
    first: Float[Any, "... 2 rows"]
    effort: Effort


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
            return sequential_lp.search(circuit, scratch, ends, affirmed, first, task.effort)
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
    optima = _launch(size, Task(tape, ends, first.astype(np.float32), Effort(*efforts.T)))
    return extremes(jobs, *_recheck(tape, exact, optima))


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


def _recheck(tape: Tape, ends: IntervalEnds, optima: LocalOptimum) -> tuple[LocalOptimum, Checked]:
    """Check each witness as it is, and with the rows that were kept off 0 and 1 moved there."""
    low, high = ends.row_lower[:, None], ends.row_upper[:, None]
    rows = exact_rows(optima.rows, low, high)
    if not ends.lower.size:
        fails, holds = tapes.evaluate_on_host(tape, rows)
        return optima._replace(rows=rows), check(
            fails, holds, ends.lower[:, None], ends.upper[:, None]
        )
    reach = 2 * sequential_lp.INSET
    moved = np.where(rows <= reach * high, low, np.where(1 - rows <= reach * (1 - low), high, rows))
    fails, holds = tapes.evaluate_on_host(tape, np.concatenate([rows, moved], 1))
    both = check(fails, holds, ends.lower[:, None], ends.upper[:, None])
    inside, on_edge = take(both, np.s_[:, :2]), take(both, np.s_[:, 2:])
    loss = (inside.value - on_edge.value) * [-1, 1]
    sound = (on_edge.violation <= np.maximum(inside.violation, VIOLATION)) & (loss < TOLERANCE)
    checked = Checked(*(np.where(sound, *pair) for pair in zip(on_edge, inside, strict=True)))
    return optima._replace(rows=np.where(sound[..., None], moved, rows)), checked
