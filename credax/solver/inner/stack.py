"""Problems that share a search and a padded size, as arrays, and `solve` over all of them.

Outside a trace a stack is dealt out to the devices, in calls of a few fixed shapes. Inside one it
becomes part of the caller's program. Arrays have leading axes for the problem and the bound.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from credax.solver.compiler.problem import IntervalEnds, Outline
from credax.solver.compiler.structure.rows import FREE, PADDING
from credax.solver.device import launch
from credax.solver.device.hardware import Hardware, Tuning, float64_hardware, hardware_for
from credax.solver.device.machine import Bucket, Machine, bucket_for
from credax.solver.device.padding import ragged
from credax.solver.device.tape import TapeModel, TapeSize, tape_size
from credax.solver.inner import checks
from credax.solver.inner.plan import Stage
from credax.solver.inner.searches.sequential_lp import SequentialLP
from credax.solver.inner.solve import HURRY, Request, Search, solve
from credax.solver.optimum import LocalOptimum

# A kernel cannot read the clock, so a time limit becomes a number of steps. A first call allows
# this many evaluations of a node, about 0.2 s, which nearly always suffices and else times a step.
_FIRST_WORK, _FIRST_STEPS = 2**26, 8
# No observation is scaled up by more than this, so that float32 can hold the scale.
_MAX_SCALE = 1e30


@dataclass(frozen=True, eq=False)
class OnHost:
    """The size of a problem that is searched in NumPy, alone and with no padding."""

    rows: int
    constraints: int


Size = TapeSize | Bucket | OnHost


def size_for(stage: Stage, tuning: Tuning) -> Size:
    problem = stage.problem
    if isinstance(problem.circuit, Outline):
        return tape_size(problem)
    if problem.fields:
        return OnHost(len(problem.rows), len(problem.constraints))
    return bucket_for(problem.circuit, tuning, stage.effort.least)


class Task(NamedTuple):
    """One problem's intervals, what is asked of its two bounds, and the steps that it may take."""

    ends: IntervalEnds
    request: Request
    steps: Float[Any, "..."]


class Searched(NamedTuple):
    """A stack's optima, the steps that each took, and whether time cut each problem short."""

    optima: LocalOptimum
    steps: Int[Any, "problems 2"]
    late: Bool[Any, " problems"]


class Stack:
    """Problem k answers the query `owners[k]`, whose sentences begin at `offsets[k]`."""

    def __init__(
        self, stages: Sequence[Stage], size: Size, owners: np.ndarray, offsets: np.ndarray
    ) -> None:
        self.search, self.size, self.owners = stages[0].search, size, owners
        self.problems = problems = [stage.problem for stage in stages]
        self.efforts = np.array([stage.effort for stage in stages], np.int32)
        self._first_source = 2 * offsets[:, None]
        self.rows = self._sources(ragged([each.rows for each in problems], size.rows, PADDING))
        constraints = ragged([each.constraints for each in problems], size.constraints, FREE)
        self.constraints = self._sources(constraints)

    @property
    def is_inset(self) -> bool:
        """Whether the search keeps rows off 0 and 1, and may have a fallback that does not."""
        return isinstance(self.search, SequentialLP)

    def _sources(self, own: np.ndarray) -> np.ndarray:
        return np.where(own < 0, own, own + self._first_source)

    @cached_property
    def programs(self) -> tuple[Any, np.ndarray]:
        """The problems' circuits in the numbering of their size, and their lengths."""
        assert not isinstance(self.size, OnHost)
        circuits: list[Any] = [problem.circuit for problem in self.problems]
        return self.size.assemble(circuits)

    def ends(self, source_ends: Float[Any, "2 sources"]) -> IntervalEnds:
        """The problems' intervals, with the rows that scale observations set to suit them."""
        ends = IntervalEnds.read(source_ends, self.rows, self.constraints)
        chances = [
            (place, row, source + self._first_source[place, 0] * (source >= 0))
            for place, problem in enumerate(self.problems)
            for row, sources in problem.scales
            for source in sources
        ]
        if not chances:
            return ends
        xp, (places, rows, sources) = source_ends.__array_namespace__(), np.array(chances).T
        greatest = xp.zeros_like(ends.row_upper)
        if xp is np:
            np.maximum.at(greatest, (places, rows), source_ends[1, sources])
        else:
            greatest = greatest.at[places, rows].max(source_ends[1, sources])
        scale = 1 / xp.maximum(greatest, 1 / _MAX_SCALE)
        low, high = (xp.where(greatest > 0, scale, end) for end in ends[:2])
        return ends._replace(row_lower=low, row_upper=high)

    def in_trace(self, tuning: Tuning, tasks: Task) -> tuple[LocalOptimum, checks.Pairs | None]:
        """The optima. With constraints, also the outputs at them and at the boxes' midpoint."""
        if isinstance(self.size, OnHost):
            return self._by_callback(tasks), None
        programs = self.size.take(self.programs[0], np.arange(len(self.problems)))
        kernel = partial(_with_pairs, tuning, self.search, self.size)
        at_once = self.size.at_once(tuning)

        def over_stack(tasks: Task) -> Any:
            return launch.each(tuning, kernel, (programs, tasks), at_once)

        return launch.batchable(over_stack, tuning, max(at_once // len(self.problems), 1))(tasks)

    def now(self, tasks: Task, seconds: np.ndarray, dtype: Any, batch: int) -> Searched:
        """The optima in float64. What float32 could not resolve has been searched again."""
        if isinstance(self.size, OnHost):
            return self._on_host(tasks, seconds[0])
        hardware, everyone = hardware_for(batch), np.arange(len(self.problems))
        searched = self._in_time(hardware, tasks, everyone, seconds, dtype)
        if dtype == np.float64 and hardware.has_float64:
            return searched
        rough = checks.beyond_float32(searched.optima, tasks.ends)
        if rough.any() and (precise := float64_hardware(hardware)):
            # The size was chosen for the first tuning, and any tuning runs on a CPU.
            precise, again = precise._replace(tuning=hardware.tuning), np.flatnonzero(rough.any(1))
            _put(searched, again, self._in_time(precise, tasks, again, seconds, np.float64))
            return searched
        return searched._replace(optima=searched.optima.doubted(rough))

    def _in_time(
        self, hardware: Hardware, tasks: Task, places: np.ndarray, seconds: np.ndarray, dtype: Any
    ) -> Searched:
        """Search the problems at `places`, each for at most about its `seconds`."""
        assert not isinstance(self.size, OnHost)
        first_steps = max(_FIRST_WORK // (self.size.nodes * self.search.evaluations), _FIRST_STEPS)
        tasks = tasks._replace(steps=np.where(np.isinf(seconds), np.inf, first_steps))
        clock = launch.Stopwatch()
        searched = self._launch(hardware, tasks, places, dtype)
        if searched.late.any():
            spent = clock.seconds
            per_step = spent / searched.steps.mean(1).sum()
            affordable = (seconds - spent / len(places)) / per_step
            again = np.flatnonzero(searched.late & (affordable[places] > first_steps))
            if len(again):
                tasks = tasks._replace(steps=affordable)
                _put(searched, again, self._launch(hardware, tasks, places[again], dtype))
        return searched

    def _launch(self, hardware: Hardware, tasks: Task, places: np.ndarray, dtype: Any) -> Searched:
        size: Any = self.size
        (programs, lengths), tuning = self.programs, hardware.tuning
        devices = len(hardware.devices)
        per_call = tuning.call_size(-(-len(places) // devices), size.at_once(tuning))
        # Problems in lockstep run as far as the longest, so those of like length share a call.
        seats = launch.deal(np.argsort(lengths[places], kind="stable"), devices, per_call)
        seated = np.where(seats < 0, -1, places[seats])
        dealt = jax.tree.map(lambda array: _typed(dtype, array)[seated], tasks)
        for count in dealt.request.effort:
            count[seats < 0] = 0

        kernel = launch.across_devices(_solve_each, hardware, self.search, size)
        leaves, structure = jax.tree.flatten(dealt)
        with jax.enable_x64(dtype == np.float64):
            results = [
                kernel(size.take(programs, own), jax.tree.unflatten(structure, call))
                for own, *call in zip(seated, *leaves, strict=True)
            ]
        optima, steps = launch.collect(results, seats)
        launch.record(self.search, results[0][0].rows, len(places), steps)
        optima = jax.tree.map(partial(_typed, float), optima)
        return Searched(optima, steps, late=steps.max(1) >= HURRY * tasks.steps[places])

    def _on_host(self, tasks: Task, seconds: float) -> Searched:
        """The one problem's bounds in NumPy. The lower leaves half of the time to the upper."""
        from credax.solver.inner.searches.potentials import FieldModel

        ends, request, _ = jax.tree.map(lambda array: _typed(float, np.asarray(array)[0]), tasks)
        clock, solved = launch.Stopwatch(), []
        for sense, share in enumerate((0.5, 1)):
            used = clock.allowance(share * seconds)
            own = jax.tree.map(itemgetter(np.s_[sense, ..., None]), request)
            solved.append(
                solve(self.search, FieldModel(self.problems[0], ends, sense, used), own, used)
            )
        found, steps = zip(*solved, strict=True)
        optima = jax.tree.map(lambda *bounds: np.array(bounds)[None, ..., 0], *found)
        launch.record(self.search, optima.rows, 1, steps)
        return Searched(optima, np.array([steps]), np.zeros(1, bool))

    def _by_callback(self, tasks: Task) -> LocalOptimum:
        rows, slopes, (count, _), share = tasks.request
        like = jax.eval_shape(LocalOptimum, rows, rows, slopes, share, share, count)

        def on_host(tasks: Task) -> LocalOptimum:
            return jax.tree.map(partial(_typed, share.dtype), self._on_host(tasks, np.inf).optima)

        return jax.pure_callback(on_host, like, tasks, vmap_method="sequential")


def _typed(dtype: Any, array: np.ndarray) -> np.ndarray:
    return array.astype(dtype if array.dtype.kind == "f" else np.int32)


def _put(whole: Any, places: np.ndarray, part: Any) -> None:
    for array, values in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
        array[places] = values


def _solve_each(tuning: Tuning, search: Search, size: Any, programs: Any, tasks: Task) -> Any:
    """The kernel of one call on one device."""
    kernel = partial(_solve_one, tuning, search, size)
    return launch.each(tuning, kernel, (programs, tasks), size.at_once(tuning))


def _solve_one(
    tuning: Tuning, search: Search, size: Any, longest: launch.Longest, item: tuple[Any, Task]
) -> tuple[LocalOptimum, Int[Any, "2"]]:
    """Both bounds of one problem: side by side in a machine's lanes, or on a tape in turn."""
    program, (ends, request, allowed) = item
    trips = None if tuning.fixed_trips else longest

    def solved(model: Any, request: Request) -> tuple[LocalOptimum, Any]:
        # A stack has the bounds first, and `solve` has them last.
        turned = partial(jax.tree.map, jnp.transpose)
        found, steps = solve(search, model, turned(request), lambda steps: steps / allowed)
        return turned(found), steps

    def one_bound(own: tuple[Any, Request]) -> Any:
        model = TapeModel(size, program, ends, trips, affirmed=own[0])
        found, steps = solved(model, jax.tree.map(lambda array: array[None], own[1]))
        return jax.tree.map(lambda array: array[0], found), steps

    if isinstance(size, TapeSize):
        return lax.map(one_bound, (np.array([False, True]), request))
    found, steps = solved(Machine(size, program, ends, trips), request)
    return found, jnp.stack([steps, steps])


def _with_pairs(
    tuning: Tuning, search: Search, size: Any, longest: launch.Longest, item: tuple[Any, Task]
) -> tuple[LocalOptimum, checks.Pairs | None]:
    (program, task), (found, _) = item, _solve_one(tuning, search, size, longest, item)
    if not size.constraints:
        return found, None
    kind = TapeModel if isinstance(size, TapeSize) else Machine
    model = kind(size, program, task.ends, None if tuning.fixed_trips else longest)
    middle = (task.ends.row_lower + task.ends.row_upper) / 2
    return found, model.pairs(jnp.concatenate([found.rows, middle[None]]))
