"""Problems that share a search and a padded size, as arrays, and `solve` over all of them.

Outside a trace a stack is dealt out to the devices, in calls of a few fixed shapes. Inside one it
becomes part of the caller's program. Arrays have leading axes for the problem and the bound.
"""

import logging
from functools import cached_property, partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from credax.solver.compiler.problem import IntervalEnds, Jacobian
from credax.solver.compiler.structure import FREE, PADDING
from credax.solver.device import launch
from credax.solver.device.launch import Hardware, Tuning, float64_hardware, hardware_for
from credax.solver.device.machine import Bucket, Machine, Tape, TapeSize
from credax.solver.device.padding import greatest, ragged, round_up
from credax.solver.inner.checks import Pairs, beyond_float32
from credax.solver.inner.plan import Stage
from credax.solver.inner.solve import HURRY, Request, Search, solve
from credax.solver.optimum import LocalOptimum

# A kernel cannot read the clock, so a time limit becomes a number of steps. A first call allows
# this many evaluations of a node, about 0.2 s, which nearly always suffices and else times a step.
_FIRST_WORK, _FIRST_STEPS = 2**26, 8
# No observation is scaled up by more than this, so that float32 can hold the scale.
_MAX_SCALE = 1e30

_log = logging.getLogger(__name__)


class Task(NamedTuple):
    """One problem's intervals, what is asked of its two bounds, and the steps that it may take."""

    ends: IntervalEnds
    request: Request
    steps: Float[Any, "..."]


class Stack:
    """Problem k answers the query `owners[k]`, whose sentences begin at that query's offset.

    `rows` and `constraints` hold the sources of the problems' intervals.
    """

    def __init__(self, stages: dict[int, Stage], size: Any, offsets: np.ndarray) -> None:
        problems, (self.search, *_), efforts = zip(*stages.values(), strict=True)
        self.size = size
        self.owners = np.array(list(stages))
        self.problems = problems
        self.efforts = np.array(efforts, np.int32)
        self._first_source = 2 * offsets[self.owners, None]
        rows = ragged([each.rows for each in problems], size.rows, PADDING)
        constraints = ragged([each.constraints for each in problems], size.constraints, FREE)
        self.rows = np.where(rows < 0, rows, rows + self._first_source)
        self.constraints = np.where(constraints < 0, constraints, constraints + self._first_source)

    @cached_property
    def _programs(self) -> tuple[Any, np.ndarray]:
        """The problems' circuits in the numbering of their size, and their lengths."""
        return self.size.assemble([problem.circuit for problem in self.problems])

    def ends(self, source_ends: Float[Any, "2 sources"]) -> IntervalEnds:
        """The problems' intervals, with the rows that scale observations set to suit them."""
        ends = IntervalEnds.read(source_ends, self.rows, self.constraints)
        chances = [
            (place * self.size.rows + row, source + self._first_source[place, 0] * (source >= 0))
            for place, problem in enumerate(self.problems)
            for row, source in problem.scales
        ]
        if not chances:
            return ends
        xp = source_ends.__array_namespace__()
        rows, sources = np.array(chances).T
        most = greatest(source_ends[1, sources, None], rows, self.rows.size)
        most = most.reshape(self.rows.shape)
        scale = 1 / xp.maximum(most, 1 / _MAX_SCALE)
        low, high = (xp.where(most > 0, scale, end) for end in ends[:2])
        return ends._replace(row_lower=low, row_upper=high)

    def pairs(self, points: Float[np.ndarray, "problems points rows"]) -> Pairs:
        """The outputs in NumPy. Zeros stand for padding and for the sentences on a field's rows."""
        if isinstance(self.size, TapeSize):
            return self.size.on_host(self._programs[0], points)
        pairs = np.zeros((*points.shape[:2], 1 + self.size.constraints, 2))
        for problem, rows, own in zip(self.problems, points, pairs, strict=True):
            outputs = problem.circuit.pairs(rows)
            own[:, : outputs.shape[1]] = outputs
        return pairs

    def jacobian(self, place: int, rows: Float[np.ndarray, " rows"]) -> Jacobian:
        """The derivatives of one problem's pairs at one point, in NumPy."""
        if not isinstance(self.size, TapeSize):
            return self.problems[place].circuit.linearised(rows)[1]
        tape = self.size.take(self._programs[0], np.array([place]))
        (raised,) = self.size.on_host(tape, (rows + np.eye(len(rows)))[None])
        return partial(np.matmul, (raised - raised[-1]).reshape(len(rows), -1))

    def in_trace(self, tuning: Tuning, tasks: Task) -> tuple[LocalOptimum, Pairs | None]:
        """The optima. With constraints, also the outputs at them and at the boxes' midpoint."""
        programs = self.size.take(self._programs[0], np.arange(len(self.problems)))
        over_stack = partial(_solve_each, tuning, self.search, self.size, True, programs)
        at_once = max(self.size.at_once(tuning) // len(self.problems), 1)
        optima, _, pairs = launch.batchable(over_stack, tuning, at_once)(tasks)
        return optima, pairs

    def now(self, tasks: Task, seconds: np.ndarray, dtype: Any, batch: int) -> tuple[Any, Any]:
        """The optima in float64, and whether time cut each problem short.

        What float32 could not resolve has been searched again.
        """
        hardware, everyone = hardware_for(batch), np.arange(len(self.problems))
        optima, late = self._in_time(hardware, tasks, everyone, seconds, dtype)
        if dtype == np.float64 and hardware.has_float64:
            return optima, late
        rough = beyond_float32(optima, tasks.ends)
        if not (rough.any() and (precise := float64_hardware(hardware))):
            return optima.doubted(rough), late
        # The size was chosen for the first tuning, and any tuning runs on a CPU.
        precise, again = precise._replace(tuning=hardware.tuning), np.flatnonzero(rough.any(1))
        _put((optima, late), again, self._in_time(precise, tasks, again, seconds, np.float64))
        return optima, late

    def _in_time(
        self, hardware: Hardware, tasks: Task, places: np.ndarray, seconds: np.ndarray, dtype: Any
    ) -> tuple[LocalOptimum, Bool[np.ndarray, " places"]]:
        """Search the problems at `places`, each for at most about its `seconds`."""
        first_steps = max(_FIRST_WORK // (self.size.nodes * self.search.evaluations), _FIRST_STEPS)
        allowed = np.where(np.isinf(seconds), np.inf, first_steps)
        clock = launch.Stopwatch()
        optima, steps = self._launch(hardware, tasks._replace(steps=allowed), places, dtype)
        per_step = clock.seconds / max(steps.mean(1).sum(), 1)
        affordable = (seconds - clock.seconds / len(places)) / per_step
        is_late = steps.max(1) >= HURRY * allowed[places]
        if len(again := np.flatnonzero(is_late & (affordable[places] > first_steps))):
            longer = self._launch(hardware, tasks._replace(steps=affordable), places[again], dtype)
            _put((optima, steps), again, longer)
            is_late[again] = steps[again].max(1) >= HURRY * affordable[places[again]]
        return optima, is_late

    def _launch(
        self, hardware: Hardware, tasks: Task, places: np.ndarray, dtype: Any
    ) -> tuple[LocalOptimum, Int[np.ndarray, "places 2"]]:
        """The optima of the problems at `places`, and the steps that each took."""
        (programs, lengths), devices = self._programs, len(hardware.devices)
        per_call = self.size.at_once(hardware.tuning)
        if not hardware.tuning.fused:  # In lockstep, spare seats cost time.
            per_call = min(round_up(-(-len(places) // devices), factor=4), per_call)
        # Problems in lockstep run as far as the longest, so those of like length share a call.
        seats = launch.deal(np.argsort(lengths[places], kind="stable"), devices, per_call)
        seated = np.where(seats < 0, -1, places[seats])
        dealt = jax.tree.map(lambda array: _typed(dtype, array)[seated], tasks)
        for count in dealt.request.effort:
            count[seats < 0] = 0

        kernel = launch.across_devices(_solve_each, hardware, self.search, self.size, False)
        leaves, structure = jax.tree.flatten(dealt)
        with jax.enable_x64(dtype == np.float64):
            results = [
                kernel(self.size.take(programs, own), jax.tree.unflatten(structure, call))
                for own, *call in zip(seated, *leaves, strict=True)
            ]
        order = np.argsort(seats, axis=None)[-len(places) :]
        optima, steps, _ = jax.tree.map(lambda *calls: np.concatenate(calls)[order], *results)
        device, *_ = results[0][1].devices()
        launched = type(self.search).__name__, device.platform, optima.rows.dtype.name
        _log.debug("%s on a %s in %s: %d problems, %d steps", *launched, len(places), steps.sum())
        return jax.tree.map(partial(_typed, float), optima), steps


class FieldSize(NamedTuple):
    """The size of a problem over potentials, which has no padding and shares no stack."""

    rows: int
    constraints: int
    query: int


class FieldStack(Stack):
    """One problem over potentials. It is searched in NumPy, to which a trace calls back."""

    def now(self, tasks: Task, seconds: Any, dtype: Any, batch: int = 1) -> tuple[Any, Any]:
        """The lower bound leaves half of the time to the upper."""
        from credax.solver.inner.searches.potentials import FieldModel

        ends, request, _ = jax.tree.map(lambda array: _typed(float, np.asarray(array)[0]), tasks)
        clock, found = launch.Stopwatch(), []
        for sense, share in enumerate((0.5, 1)):
            used = clock.allowance(share * seconds[0])
            model = FieldModel(self.problems[0], ends, sense, used)
            own = jax.tree.map(itemgetter(np.s_[sense, ..., None]), request)
            found.append(solve(self.search, model, own, used)[0])
        return jax.tree.map(lambda *bounds: np.array(bounds)[None, ..., 0], *found), False

    def in_trace(self, tuning: Tuning, tasks: Task) -> tuple[LocalOptimum, None]:
        rows, slopes, (count, _), share = tasks.request
        like = jax.eval_shape(LocalOptimum, rows, rows, slopes, share, share, count)

        def on_host(tasks: Task) -> LocalOptimum:
            return jax.tree.map(partial(_typed, share.dtype), self.now(tasks, [np.inf], float)[0])

        return jax.pure_callback(on_host, like, tasks, vmap_method="sequential"), None


def _typed(dtype: Any, array: np.ndarray) -> np.ndarray:
    return array.astype(dtype if array.dtype.kind == "f" else np.int32)


def _put(whole: Any, places: np.ndarray, part: Any) -> None:
    for array, values in zip(jax.tree.leaves(whole), jax.tree.leaves(part), strict=True):
        array[places] = values


def _solve_each(
    tuning: Tuning, search: Search, size: Bucket, with_pairs: bool, programs: Any, tasks: Task
) -> tuple[LocalOptimum, Int[Any, "problems 2"], Pairs | None]:
    """The kernel: the optima, their steps and, if asked, the outputs that `in_trace` describes."""

    def solved(model: Machine, request: Request, allowed: Any) -> tuple[LocalOptimum, Any]:
        # A stack has the bounds first, and `solve` has them last.
        turned, used = partial(jax.tree.map, jnp.transpose), lambda steps: steps / allowed
        found, steps = solve(search, model, turned(request), used, model.blank())
        return turned(found), steps

    def one_problem(longest: launch.Longest, item: tuple[Any, Task]) -> tuple:
        """Both bounds: side by side in a machine's lanes, or on a tape in turn."""
        program, (ends, request, allowed) = item
        kind = Tape if isinstance(size, TapeSize) else Machine
        model = kind(size, program, ends, None if tuning.fixed_trips else longest)

        def one_bound(own: tuple[Any, Request]) -> tuple:
            model.affirmed, request = own
            found, steps = solved(model, jax.tree.map(itemgetter(None), request), allowed)
            return jax.tree.map(itemgetter(0), found), steps

        if kind is Tape:
            found, steps = lax.map(one_bound, (np.array([False, True]), request))
        else:
            found, steps = solved(model, request, allowed)
        points = jnp.vstack([found.rows, (ends.row_lower + ends.row_upper) / 2])
        pairs = model.pairs(points) if with_pairs and size.constraints else None
        return found, jnp.broadcast_to(steps, 2), pairs

    return launch.each(tuning, one_problem, (programs, tasks), size.at_once(tuning))
