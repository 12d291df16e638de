"""The driver: many queries' plans, stage by stage, and each bound's best optimum.

The same code serves `bounds`, `compile` and the claim graphs. Outside a trace its arrays are
NumPy's, so that a batch of a new shape compiles nothing, and it searches only the stages that are
wanted. Inside a trace every stage is in the program, and one that is not wanted makes no start.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from credax.solver.compiler.problem import IntervalEnds
from credax.solver.compiler.structure.rows import sentence_ends, source_ends
from credax.solver.device.hardware import Tuning, hardware_for, staged_hardware, tracing
from credax.solver.device.launch import Stopwatch
from credax.solver.device.tape import TapeSize, least_size
from credax.solver.inner import checks
from credax.solver.inner.envelope import Slopes
from credax.solver.inner.plan import FALLBACK, FIRST, FIRST_RIVAL, Plan, Stage
from credax.solver.inner.recheck import recheck
from credax.solver.inner.solve import HURRY, Effort, Request
from credax.solver.inner.stack import Size, Stack, Task, size_for
from credax.solver.optimum import CONVERGED, DROPPED, LocalOptimum, converged_share, rank


class Ending(NamedTuple):
    """Where a stack's searches ended, by problem and bound, if they `found` a witness there."""

    rows: Float[Any, "problems 2 rows"]
    slopes: Float[Any, "problems 2 constraints"]
    found: Bool[Any, "problems 2"]


# From a stack, and its number among those of the batch, to where its first starts begin.
WarmStart = Callable[[Stack, int], Ending | None]


class Result(NamedTuple):
    """What one stack found. `violation` is known only where witnesses are rechecked."""

    stack: Stack
    optima: LocalOptimum
    violation: Any = None

    @property
    def ending(self) -> Ending:
        return Ending(self.optima.rows, self.optima.slopes, self.optima.outcome != DROPPED)


class Best(NamedTuple):
    """By query and bound: the best optimum so far, which lies at `place` in the result `result`.

    It is `reliable` if the fallback has nothing to add.
    """

    favoured: Any
    opposed: Any
    outcome: Any
    reliable: Any
    result: Any
    place: Any


class Outcome:
    """All that a batch has found, and by query the seconds `used` and whether they ran out."""

    def __init__(self, queries: int, xp: Any, dtype: Any) -> None:
        zero, none = xp.zeros((queries, 2), dtype), xp.zeros((queries, 2), np.int32)
        self.best = Best(zero, zero, none + DROPPED, none > 0, result=none - 1, place=none)
        self.results: list[Result] = []
        self.used, self.late = np.zeros(queries), np.zeros(queries, bool)
        self._xp = xp

    @property
    def found(self) -> Bool[Any, "queries 2"]:
        return self.best.outcome != DROPPED

    @property
    def converged(self) -> Bool[Any, "queries 2"]:
        return self.best.outcome == CONVERGED

    @property
    def values(self) -> Float[Any, "queries 2"]:
        """The lower and the upper bound, or NaN. A lower bound favours the query's negation."""
        xp, best = self._xp, self.best
        holds = xp.where(np.array([False, True]), best.favoured, best.opposed)
        mass = xp.where(self.found, best.favoured + best.opposed, np.nan)
        return holds / mass

    def add(self, result: Result, pairs: Any, ends: IntervalEnds) -> None:
        """Take in a stack's optima. With constraints, `pairs` are the circuits' outputs at them."""
        xp, owners, optima = self._xp, result.stack.owners, result.optima
        reliable = optima.outcome == CONVERGED
        if result.stack.is_inset:
            optima, reliable = checks.after_inset(optima, pairs, ends)
        old = Best(*(array[owners] for array in self.best))
        number, place = len(self.results), np.arange(len(owners), dtype=np.int32)[:, None]
        new = Best(optima.favoured, optima.opposed, optima.outcome, reliable, number, place)
        better = rank(new) > rank(old)
        merged = (xp.where(better, *pair) for pair in zip(new, old, strict=True))
        self.best = Best(*(_set(a, owners, b) for a, b in zip(self.best, merged, strict=True)))
        self.results.append(result)

    def slopes(self, wanted: Bool[Any, "queries 2"], sentences: int) -> Slopes:
        """The derivatives of the `wanted` bounds, which are those of the first queries."""
        xp, queries, entries = self._xp, len(wanted), []
        for number, (stack, optima, _) in enumerate(self.results):
            sources = np.concatenate([stack.rows, stack.constraints], 1)
            place, column = np.nonzero((sources >= 0) & (stack.owners < queries)[:, None])
            query = stack.owners[place]
            by_source = xp.concatenate([optima.row_slopes, optima.slopes], 2)[place, :, column]
            counts = wanted[query] & (self.best.result[query] == number)
            stated = sources[place, column, None]
            ends, slopes = sentence_ends(stated, xp.where(counts, by_source, 0), sentences, xp)
            # A lower bound is one less the largest share of the query's negation.
            slopes = slopes * np.array([-1, 1], slopes.dtype)
            entries.append(Slopes(query[:, None] + np.array([0, queries]), ends, slopes))
        return jax.tree.map(lambda *parts: xp.concatenate(parts).ravel(), *entries)


def _set(array: Any, places: np.ndarray, values: Any) -> Any:
    if isinstance(array, jax.Array):
        return array.at[places].set(values)
    array = array.copy()
    array[places] = values
    return array


class Batch:
    """Plans to be solved together. The sentences of plan k begin at `offsets[k]`.

    Args:
        starts: The starts for each bound, in place of the plans' own efforts.
        rechecked: Whether, outside a trace, each witness is evaluated again in float64. Its value
            is then the bound, and float32 serves for a first search whatever the intervals' type.
    """

    def __init__(
        self,
        plans: Sequence[Plan],
        offsets: Any,
        starts: int | None = None,
        rechecked: bool = False,
    ) -> None:
        self.plans, self.offsets = plans, np.asarray(offsets)
        self._starts, self._rechecked = starts, rechecked
        self._any_member = np.array([plan.any_member for plan in plans])
        self._rivals = np.array([len(plan.rivals) for plan in plans])
        self._has_fallback = np.array([plan.compile_fallback is not None for plan in plans])
        self._stacks: dict[tuple, list[Stack]] = {}

    def solve(
        self,
        lower: Float[Any, " sentences"],
        upper: Float[Any, " sentences"],
        warm: WarmStart | None = None,
        seconds: float = np.inf,
        optimal: bool = False,
    ) -> Outcome:
        """Search every plan, each for at most `seconds`. The intervals must be valid.

        If the `warm` starts are known to be `optimal`, they are only evaluated.
        """
        traced = tracing(lower, upper)
        xp: Any = jnp if traced else np
        dtype = np.float32 if self._rechecked and not traced else lower.dtype
        if not traced:
            lower, upper = np.asarray(lower, float), np.asarray(upper, float)
        ends, outcome = source_ends(lower, upper, xp), Outcome(len(self.plans), xp, lower.dtype)
        tuning = (staged_hardware() if traced else hardware_for(len(self.plans))).tuning

        with np.errstate(all="ignore"):
            for number in range(FIRST_RIVAL + self._rivals.max()):
                wanted = self._wanted(number, outcome, seconds)
                chosen = range(len(self.plans)) if traced else np.flatnonzero(wanted).tolist()
                for stack in self._stacked(number, tuple(chosen), tuning, traced):
                    start = warm(stack, len(outcome.results)) if warm else None
                    tasks = self._tasks(stack, ends, outcome.best, wanted, start)
                    if traced:
                        _search_in_trace(stack, tasks, tuning, outcome)
                    else:
                        self._search_now(stack, tasks, outcome, seconds, None if optimal else dtype)
        return outcome

    def _wanted(self, number: int, outcome: Outcome, seconds: float) -> Bool[Any, " queries"]:
        """The queries for which this stage might give something better."""
        if number == FIRST:
            return np.ones(len(self.plans), bool)
        best, xp = outcome.best, outcome.best.outcome.__array_namespace__()
        at_the_limits = (outcome.converged & (best.opposed == 0)).all(1)
        finished = xp.where(self._any_member, outcome.found.any(1), at_the_limits)
        wanted = ~finished & (outcome.used < HURRY * seconds)
        if number == FALLBACK:
            return wanted & self._has_fallback & ~best.reliable.all(1)
        return wanted & (number - FIRST_RIVAL < self._rivals)

    def _stacked(self, number: int, chosen: tuple, tuning: Tuning, traced: bool) -> list[Stack]:
        """The chosen queries' problems for one stage, by search and size."""
        key = number, chosen, tuning, traced
        if key not in self._stacks:
            groups: dict[tuple[Any, Size], dict[int, Stage]] = defaultdict(dict)
            for query in chosen:
                if stage := self.plans[query].stage(number, traced):
                    groups[stage.search, size_for(stage, tuning)][query] = stage
            self._stacks[key] = []
            for (_, size), stages in groups.items():
                if traced and isinstance(size, TapeSize):
                    # Under `vmap`, every step copies all of a tape's nodes, padding included.
                    size = least_size([stage.problem for stage in stages.values()])
                owners = np.array(list(stages))
                stack = Stack(list(stages.values()), size, owners, self.offsets[owners])
                self._stacks[key].append(stack)
        return self._stacks[key]

    def _tasks(self, stack: Stack, sources: Any, best: Best, wanted: Any, start: Any) -> Task:
        """Each bound begins where an earlier search ended, or else at the boxes' midpoint."""
        xp, owners, ends = sources.__array_namespace__(), stack.owners, stack.ends(sources)
        low, high = ends.row_lower[:, None], ends.row_upper[:, None]
        rows = ((low + high) / 2).repeat(2, 1)
        slopes = xp.zeros((len(owners), 2, stack.size.constraints), rows.dtype)

        least, most = stack.efforts.T[..., None].repeat(2, 2)
        any_member = self._any_member[owners, None]
        if start is not None:
            earlier = start.found[..., None]
            rows = xp.where(earlier, start.rows.clip(low, high), rows).astype(rows.dtype)
            slopes = xp.where(earlier, start.slopes, slopes).astype(rows.dtype)
            least = xp.where(start.found, 1, least)
        if self._starts:
            least, most = np.full_like(most, self._starts), np.where(any_member, most, self._starts)
        counts = xp.where(any_member, 1, least), most
        effort = Effort(*((count * wanted[owners, None]).astype("int32") for count in counts))

        to_beat = converged_share(best)[owners].astype(rows.dtype)
        unlimited = xp.full(len(owners), np.inf, rows.dtype)
        return Task(ends, Request(rows, slopes, effort, to_beat), steps=unlimited)

    def _search_now(
        self, stack: Stack, tasks: Task, outcome: Outcome, seconds: float, dtype: Any
    ) -> None:
        """Without a `dtype` to search in, the tasks' first points are taken as they are."""
        owners, clock = stack.owners, Stopwatch()
        if dtype is None:
            rows, slopes, _, unknown = tasks.request
            claimed = np.full(unknown.shape, CONVERGED)
            optima = LocalOptimum(rows, np.nan * rows, slopes, unknown, unknown, claimed)
        else:
            left = seconds - outcome.used[owners]
            optima, _, late = stack.now(tasks, left, dtype, batch=len(self.plans))
            outcome.late[owners] |= late
        pairs = violation = None
        if self._rechecked:
            optima, pairs, violation = recheck(stack, optima, tasks.ends, self._any_member[owners])
        outcome.add(Result(stack, optima, violation), pairs, tasks.ends)
        outcome.used[owners] += clock.seconds / len(owners)
        outcome.late[owners] |= outcome.used[owners] >= HURRY * seconds


def _search_in_trace(stack: Stack, tasks: Task, tuning: Tuning, outcome: Outcome) -> None:
    """The precision is the caller's, so what it cannot resolve is only kept from converging."""
    optima, pairs = stack.in_trace(tuning, tasks)
    if optima.rows.dtype != np.float64 or not staged_hardware().has_float64:
        optima = optima.doubted(checks.beyond_float32(optima, tasks.ends))
    if pairs is not None:
        pairs, middle = pairs[:, :2], pairs[:, 2]
        optima = optima.dropped(checks.may_exploit_tolerance(pairs, middle, tasks.ends))
    outcome.add(Result(stack, optima), pairs, tasks.ends)
