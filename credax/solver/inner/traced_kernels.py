"""Each kind of search as a function of one problem that runs to its end inside a trace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from credax.solver.compiler.by_table import Outline
from credax.solver.compiler.problem import IntervalEnds, Problem
from credax.solver.compiler.structure.rows import PADDING
from credax.solver.device import tape as tapes
from credax.solver.device.buckets import LANES, Bucket, box_bucket, constrained_bucket, filled
from credax.solver.device.hardware import Tuning
from credax.solver.device.interpreter import Machine, blank, to_lanes
from credax.solver.device.launch import batchable
from credax.solver.device.padding import padded
from credax.solver.inner.optimum import DROPPED, LocalOptimum
from credax.solver.inner.searches import (
    attempts,
    boxes,
    lagrangian,
    potentials,
    sequential_lp,
    small,
    vertex,
)
from credax.solver.inner.searches.attempts import STARTS
from credax.solver.inner.starts import Effort

# The augmented Lagrangian cannot add starts as it goes here, so it makes this many.
_LAGRANGIAN_STARTS = 16


class Ending(NamedTuple):
    """Where a search for each bound ended, if it `found` a witness there."""

    rows: Float[Array, "2 rows"]
    found: Bool[Array, "2"]
    multipliers: Any = None


class SearchRequest(NamedTuple):
    """A search that is not `wanted` ends at once."""

    ends: IntervalEnds
    wanted: Bool[Array, ""]
    to_beat: Float[Array, "2"]
    start: Ending | None

    def first_rows(self) -> Float[Array, "2 rows"]:
        """Where the earlier search ended, or else the midpoint."""
        low, high = self.ends.row_lower, self.ends.row_upper
        middle = jnp.stack([(low + high) / 2] * 2)
        if self.start is None:
            return middle
        earlier = self.start.rows.clip(low, high).astype(low.dtype)
        return jnp.where(self.start.found[:, None], earlier, middle)

    def effort(self, cold: Effort) -> Effort:
        least = cold.least
        if self.start is not None:
            least = jnp.where(self.start.found.all(), 1, least)
        return Effort(*(jnp.asarray(count, jnp.int32) for count in cold._replace(least=least)))


@dataclass(frozen=True)
class Kernel:
    """Equal kernels can search each other's problems."""

    tuning: Tuning
    size: Any
    effort: Effort

    def fitted(self, problems: Sequence[Problem]) -> "Kernel":
        """The kernel for these problems alone, which may need less padding."""
        return self

    def pack(self, problem: Problem) -> tuple[Any, np.ndarray, np.ndarray]:
        """The problem's program, and the padded sources of its rows and constraints."""
        raise NotImplementedError

    def __call__(self, program: Any, request: SearchRequest) -> tuple[LocalOptimum, Ending]:
        """The optima for the lower and the upper bound, along a leading axis."""
        raise NotImplementedError

    def under_vmap(self, search: Callable[[SearchRequest], Any]) -> Callable[[SearchRequest], Any]:
        """`search`, in the form that suits the hardware when a caller maps it over intervals."""
        # A CPU's chunk is full with one problem's starts.
        at_once = self.side_by_side(self.tuning.small_problems) if self.tuning.fixed_trips else 1
        return batchable(search, self.tuning, at_once)

    def side_by_side(self, wanted: int) -> int:
        """How many copies of a general circuit run as one chunk."""
        return min(wanted, self.tuning.chunk(self.size.nodes, wanted), self.tuning.attempts)


class _Small(Kernel):
    def fitted(self, problems: Sequence[Problem]) -> Kernel:
        # Under `vmap`, every step of a search copies all of a tape's nodes, padding included.
        return replace(self, size=tapes.least_size(problems))

    def pack(self, problem: Problem) -> tuple[Any, np.ndarray, np.ndarray]:
        packed: tuple = jax.tree.map(lambda array: array[0], tapes.pack([problem], self.size))
        return packed

    def __call__(self, program: tapes.Tape, request: SearchRequest) -> tuple[LocalOptimum, Ending]:
        ends, effort = request.ends, request.effort(self.effort)
        fineness = sequential_lp.fineness_of(ends.lower, jnp)
        task = small.Task(program, ends, request.first_rows(), effort, fineness)
        found = small.solve(self.tuning, self.size, task)
        return found, Ending(found.rows, found.outcome != DROPPED)

    def under_vmap(self, search: Callable[[SearchRequest], Any]) -> Callable[[SearchRequest], Any]:
        return batchable(search, self.tuning, self.tuning.small_problems)


class _Boxes(Kernel):
    def pack(self, problem: Problem) -> tuple[Any, np.ndarray, np.ndarray]:
        rows = padded(problem.rows, self.size.rows, PADDING)
        return filled(problem.circuit, self.size), rows, np.zeros(0, int)  # type: ignore[arg-type]

    def __call__(self, program: Any, request: SearchRequest) -> tuple[LocalOptimum, Ending]:
        # Copies of the circuit share the starts out. A warm start needs only one.
        ends, effort = request.ends, boxes.in_rounds(request.effort(self.effort))
        copies = 1 if request.start else self.side_by_side(boxes.in_rounds(self.effort).least)
        least, most = -(-effort.least // copies), -(-effort.most // copies)
        search = boxes.BoxTask(
            ends.row_lower, ends.row_upper, request.first_rows().T, Effort(least, most, least)
        )
        program, search = _copied((program, search), copies)
        search = search._replace(
            effort=search.effort._replace(first=most * jnp.arange(copies, dtype=jnp.int32))
        )
        machine = Machine(self.tuning, self.size, program)
        values = blank(self.size, copies, ends.row_lower.dtype)
        _, lanes = boxes.solve_chunk(machine, values, jnp.full(copies, 2, jnp.int32), search)
        found = boxes.best_lanes(jax.tree.map(to_lanes, lanes), jnp)
        return found, Ending(found.rows, found.outcome != DROPPED)


class _Lagrangian(Kernel):
    def pack(self, problem: Problem) -> tuple[Any, np.ndarray, np.ndarray]:
        return filled(problem.circuit, self.size), *attempts.padded_sources(problem, self.size)  # type: ignore[arg-type]

    def __call__(self, program: Any, request: SearchRequest) -> tuple[LocalOptimum, Ending]:
        bucket: Bucket = self.size
        start, ends = request.start, IntervalEnds(*(end[:, None] for end in request.ends))
        count = 1 if start else -(-self.effort.least // STARTS)
        chunk = self.side_by_side(count)
        count += -count % chunk
        fractions = attempts.fractions(bucket.rows, np.arange(count))
        rows = ends.row_lower + (ends.row_upper - ends.row_lower) * fractions
        multipliers = jnp.zeros((count, 2, bucket.seeds // 2, LANES), rows.dtype)
        if start:
            warm = jnp.tile(start.found, STARTS)
            rows = jnp.where(warm, jnp.tile(request.first_rows().T, STARTS), rows)
            earlier = jnp.tile(jnp.moveaxis(start.multipliers, 0, -1), STARTS).astype(rows.dtype)
            multipliers = jnp.where(warm, earlier, multipliers)
        state = attempts.fresh_state(rows, multipliers, jnp.tile(request.to_beat, STARTS), jnp)
        state = state._replace(outcome=jnp.where(request.wanted, state.outcome, DROPPED))

        def advance(states: attempts.State) -> attempts.State:
            programs, all_ends = _copied((program, ends), chunk)
            rounds = lagrangian.MAX_ROUNDS
            return lagrangian.advance(self.tuning, bucket, rounds, programs, all_ends, states)

        done = lax.map(advance, jax.tree.map(lambda a: a.reshape(-1, chunk, *a.shape[1:]), state))
        # Lanes go first, so that each bound's best can be picked from all attempts at once.
        lanes = attempts.State(*(lax.collapse(jnp.moveaxis(array, -1, 2), 0, 3) for array in done))
        winners = 2 * attempts.merit(lanes, jnp).reshape(-1, 2).argmax(0) + jnp.arange(2)
        best = attempts.State(*(array[winners] for array in lanes))
        return best.optimum(), Ending(best.rows, best.outcome != DROPPED, best.multipliers)


@dataclass(frozen=True, eq=False)
class _Potentials(Kernel):
    """A call back to the host, which searches afresh each time. `size` is the problem itself."""

    __eq__, __hash__ = object.__eq__, object.__hash__

    def pack(self, problem: Problem) -> tuple[Any, np.ndarray, np.ndarray]:
        return np.zeros(()), np.array(problem.rows, int), np.array(problem.constraints, int)

    def __call__(self, program: Any, request: SearchRequest) -> tuple[LocalOptimum, Ending]:
        rows, slopes = (
            jnp.stack([end] * 2) for end in (request.ends.row_lower, request.ends.lower)
        )
        count = jnp.zeros(2, jnp.int32)
        like = LocalOptimum(rows, rows, slopes, request.to_beat, request.to_beat, count, count)
        like = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype), like)

        def on_host(ends: IntervalEnds) -> LocalOptimum:
            exact = IntervalEnds(*(np.asarray(end, float) for end in ends))
            found, _ = potentials.solve(self.size, exact, self.effort, np.inf)
            return LocalOptimum(*(a.astype(b.dtype) for a, b in zip(found, like, strict=True)))

        found = jax.pure_callback(on_host, like, request.ends, vmap_method="sequential")
        return found, Ending(found.rows, found.outcome != DROPPED)

    def under_vmap(self, search: Callable[[SearchRequest], Any]) -> Callable[[SearchRequest], Any]:
        return search


def _copied(tree: Any, copies: int) -> Any:
    return jax.tree.map(lambda array: lax.broadcast(array, (copies,)), tree)


def kernel_for(problem: Problem, tuning: Tuning, starts: int | None, conditional: bool) -> Kernel:
    def effort(usual: Effort) -> Effort:
        return Effort(starts, starts) if starts else usual

    circuit = problem.circuit
    if isinstance(circuit, Outline):
        size = tapes.tape_size(problem)
        return _Small(tuning, size, effort(small.usual_effort(size, conditional)))
    if problem.fields:
        return _Potentials(tuning, problem, effort(potentials.EFFORT))
    if problem.constraints:
        usual = Effort(_LAGRANGIAN_STARTS, _LAGRANGIAN_STARTS)
        return _Lagrangian(tuning, constrained_bucket(circuit, tuning), effort(usual))
    return _Boxes(tuning, box_bucket(circuit, tuning), effort(vertex.LARGE_EFFORT))
