"""Queries as a JAX function of the sentences' intervals, for use inside a caller's trace.

Problems that need the same kernel are stacked, so a kernel is traced once for all queries.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from credax.errors import CredaxError
from credax.solver.compiler.from_network import QueryPlan
from credax.solver.compiler.problem import IntervalEnds, Problem
from credax.solver.compiler.structure.parts import Part
from credax.solver.compiler.structure.rows import FREE, sentence_ends, source_ends
from credax.solver.device.hardware import staged_hardware
from credax.solver.inner.envelope import Slopes, differentiable
from credax.solver.inner.optimum import CONVERGED, DROPPED, NO_SHARE, LocalOptimum
from credax.solver.inner.traced_kernels import Ending, Kernel, SearchRequest, kernel_for
from credax.solver.result import Bounds, Status, are_intervals, status_code

# When a problem is searched: at once, if the first problem failed, and after both in any case.
_FIRST, _FALLBACK, _RIVAL = range(3)


class _Member(NamedTuple):
    """A problem, and the part that it belongs to."""

    number: int
    part: Part
    problem: Problem


class _Stack(NamedTuple):
    """Problems for one kernel, with arrays along a leading axis. `parts` says whose each is."""

    stage: int
    kernel: Kernel
    parts: np.ndarray
    program: Any
    rows: np.ndarray
    constraints: np.ndarray


class _Best(NamedTuple):
    """By part and bound: the best optimum so far, and the number of the stack that found it."""

    rank: Array
    favoured: Array
    opposed: Array
    outcome: Array
    stack: Array


class TracedSolver:
    """Bounds on the queries of some parts. The parts in `sides` need only have some member."""

    def __init__(
        self,
        own: Sequence[tuple[Part, QueryPlan]],
        sides: Sequence[tuple[Part, QueryPlan]],
        starts: int | None,
    ) -> None:
        self._hardware = staged_hardware()
        self._queries, self._parts = len(own), len(own) + len(sides)
        members = defaultdict(list)
        for number, (part, plan) in enumerate([*own, *sides]):
            for stage, problem in _stages(plan):
                effort = starts if number < len(own) else None
                kernel = kernel_for(problem, self._hardware.tuning, effort, part.given is not None)
                members[stage, kernel].append(_Member(number, part, problem))
        in_order = sorted(members, key=lambda key: key[0])
        self._stacks = [_stacked(*key, members[key]) for key in in_order]
        self._solve = jax.jit(differentiable(self._bounds))

    def __call__(self, lower: Array, upper: Array, earlier: Bounds | None) -> Bounds:
        start = getattr(earlier, "state", None)
        if earlier is not None:
            shapes = [(len(each.parts), 2, each.rows.shape[1]) for each in self._stacks]
            if start is None or [np.shape(ending.rows) for ending in start] != shapes:
                raise CredaxError("`start` must be an earlier result of the same compiled query")
        low, high, (code, state) = self._solve(start, lower, upper)
        return Bounds(low, high, code, state=state)

    def _bounds(self, start: Any, lower: Array, upper: Array) -> tuple[tuple, Callable[[], Slopes]]:
        valid = are_intervals(lower, upper).all()
        ends = source_ends(jnp.where(valid, lower, 0), jnp.where(valid, upper, 1), jnp)
        zero = jnp.zeros((self._parts, 2), lower.dtype)
        none = jnp.zeros(zero.shape, jnp.int32)
        best = _Best(
            rank=zero - 1, favoured=zero, opposed=zero, outcome=none + DROPPED, stack=none - 1
        )
        optima, state = [], []
        for number, own in enumerate(self._stacks):
            earlier = _Best(*(array[own.parts] for array in best))
            found, ending = self._search(own, ends, earlier, start and start[number])
            optima.append(found)
            state.append(ending)
            new = _Best(
                found.rank(jnp), found.favoured, found.opposed, found.outcome, jnp.int32(number)
            )
            better = new.rank > earlier.rank
            merged = (jnp.where(better, *pair) for pair in zip(new, earlier, strict=True))
            best = _Best(*(a.at[own.parts].set(b) for a, b in zip(best, merged, strict=True)))

        asked = _Best(*(array[: self._queries] for array in best))
        consistent = (best.outcome[self._queries :] != DROPPED).any(1).all()
        attained = valid & consistent & (asked.outcome != DROPPED)
        values = jnp.where(np.array([False, True]), asked.favoured, asked.opposed)
        low, high = jnp.where(attained, values / (asked.favoured + asked.opposed), jnp.nan).T
        code = status_code(
            valid, attained, asked.outcome == CONVERGED, Status.NO_FEASIBLE_POINT, jnp
        )
        slopes = partial(self._slopes, optima, jnp.where(attained, asked.stack, -1), len(lower))
        return (jnp.where(low > high, high, low), high, (code, tuple(state))), slopes

    def _search(
        self, own: _Stack, ends: Array, earlier: _Best, start: Ending | None
    ) -> tuple[LocalOptimum, Ending]:
        converged = earlier.outcome == CONVERGED
        share = earlier.favoured / (earlier.favoured + earlier.opposed)
        request = SearchRequest(
            ends=IntervalEnds.read(ends, own.rows, own.constraints),
            wanted=~converged.all(1) | (own.stage != _FALLBACK),
            to_beat=jnp.where(converged, share, NO_SHARE),
            start=start,
        )

        def search(requests: SearchRequest) -> tuple[LocalOptimum, Ending]:
            return lax.map(lambda pair: own.kernel(*pair), (own.program, requests))

        found, ending = own.kernel.under_vmap(search)(request)
        return found.trusted(self._hardware.has_float64, jnp), ending

    def _slopes(self, optima: list[LocalOptimum], leaders: Array, sentences: int) -> Slopes:
        entries = []
        for number, (own, found) in enumerate(zip(self._stacks, optima, strict=True)):
            asked = np.flatnonzero(own.parts < self._queries)
            queries = own.parts[asked]
            sources = np.concatenate([own.rows, own.constraints], 1)[asked, None]
            slopes = jnp.concatenate([found.row_slopes, found.slopes], 2)[asked]
            slopes = jnp.where((leaders[queries] == number)[..., None], slopes, 0)
            ends, slopes = sentence_ends(sources, slopes, sentences, jnp)
            bounds = queries[:, None, None] + np.array([[0], [self._queries]])
            # A lower bound is one less the largest share of the query's negation.
            slopes = slopes * np.array([[-1], [1]], slopes.dtype)
            entries.append((np.broadcast_to(bounds, slopes.shape), ends, slopes))
        return Slopes(
            *(jnp.concatenate([a.ravel() for a in part]) for part in zip(*entries, strict=True))
        )


def _stages(plan: QueryPlan) -> list[tuple[int, Problem]]:
    """Potentials call back to the host, so they are used only where nothing else will do."""
    stages = [(_FIRST, plan.first)]
    if plan.first.constraints and not plan.first.fields and plan.fallback:
        stages.append((_FALLBACK, plan.fallback))
    return stages + [(_RIVAL, rival) for rival in plan.rivals if not rival.fields]


def _stacked(stage: int, kernel: Kernel, members: list[_Member]) -> _Stack:
    kernel = kernel.fitted([member.problem for member in members])
    packed = []
    for number, part, problem in members:
        program, rows, constraints = kernel.pack(problem)
        packed.append((number, program, _in_whole(part, rows), _in_whole(part, constraints)))
    return _Stack(stage, kernel, *jax.tree.map(lambda *arrays: np.stack(arrays), *packed))


def _in_whole(part: Part, sources: np.ndarray) -> np.ndarray:
    """Sources in a part's sentences as sources in the whole network's."""
    numbers = np.array([*part.sentences, -1])
    own = (sources >= 0) & (sources // 2 < len(part.sentences))
    moved = 2 * numbers[np.where(own, sources // 2, -1)] + sources % 2
    return np.where(own, moved, np.minimum(sources, FREE))
