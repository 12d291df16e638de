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

from credax.solver.compiler.problem import IntervalEnds, Outline
from credax.solver.compiler.structure import source_ends
from credax.solver.device.launch import Stopwatch, Tuning, hardware_for, staged_hardware, tracing
from credax.solver.device.machine import TapeSize, bucket_for, least_size, tape_size
from credax.solver.inner import checks
from credax.solver.inner.envelope import Slopes
from credax.solver.inner.plan import FALLBACK, FIRST, FIRST_RIVAL, SLP, Plan, Stage
from credax.solver.inner.solve import HURRY, Effort, Request
from credax.solver.inner.stack import FieldSize, FieldStack, Stack, Task
from credax.solver.optimum import CONVERGED, DROPPED, LocalOptimum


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


class Outcome:
    """All that a batch has found, and by query the seconds `used` and whether they ran out.

    By query and bound, `best` has the masses of the best optimum so far. The whole of it lies at
    `place` in the result numbered `result`. It is `reliable` if the fallback has nothing to add.
    """

    def __init__(self, queries: int, xp: Any, dtype: Any) -> None:
        zero, none = xp.zeros((queries, 2), dtype), xp.zeros((queries, 2), np.int32)
        self.best = LocalOptimum(None, None, None, zero, zero.copy(), none + DROPPED)
        self.reliable, self.result, self.place = none > 0, none - 1, none
        self.results: list[Result] = []
        self.used, self.late = np.zeros(queries), np.zeros(queries, bool)
        self._xp = xp

    @property
    def values(self) -> Float[Any, "queries 2"]:
        """The lower and the upper bound, or NaN."""
        favoured = self._xp.where(self.best.outcome == DROPPED, np.nan, self.best.favoured)
        return self.best._replace(favoured=favoured).bounds

    def add(self, result: Result, pairs: Any, ends: IntervalEnds) -> None:
        """Take in a stack's optima. With constraints, `pairs` are the circuits' outputs at them."""
        xp, owners, optima = self._xp, result.stack.owners, result.optima
        reliable = optima.outcome == CONVERGED
        if result.stack.search == SLP:
            optima, reliable = checks.after_inset(optima, pairs, ends)
        better = optima.rank > jax.tree.map(lambda array: array[owners], self.best).rank

        def merged(old: Any, new: Any) -> Any:
            chosen = xp.where(better, new, old[owners])
            if xp is jnp:
                return old.at[owners].set(chosen)
            old[owners] = chosen
            return old

        masses = optima._replace(rows=None, row_slopes=None, slopes=None)
        self.best = jax.tree.map(merged, self.best, masses)
        self.reliable = merged(self.reliable, reliable)
        self.result = merged(self.result, len(self.results))
        self.place = merged(self.place, np.arange(len(owners), dtype=np.int32)[:, None])
        self.results.append(result)

    def slopes(self, valid: Bool[Any, " queries"], sentences: int) -> Slopes:
        """The derivatives of the bounds that were found for `valid` intervals."""
        xp, entries = self._xp, []
        for number, (stack, optima, _) in enumerate(self.results):
            sources = np.concatenate([stack.rows, stack.constraints], 1)
            place, column = np.nonzero(sources >= 0)
            query = stack.owners[place]
            slopes = xp.concatenate([optima.row_slopes, optima.slopes], 2)[place, :, column]
            slopes = xp.where(valid[query, None] & (self.result[query] == number), slopes, 0)
            entries.append(Slopes.of_shares(query, sources[place, column], slopes, sentences))
        return jax.tree.map(lambda *parts: xp.concatenate(parts), *entries)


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
        ends = source_ends(*(xp.asarray(end, None if traced else float) for end in (lower, upper)))
        outcome = Outcome(len(self.plans), xp, ends.dtype)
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
        at_the_limits = ((best.outcome == CONVERGED) & (best.opposed == 0)).all(1)
        finished = xp.where(self._any_member, (best.outcome != DROPPED).any(1), at_the_limits)
        wanted = ~finished & (outcome.used < HURRY * seconds)
        if number == FALLBACK:
            return wanted & self._has_fallback & ~outcome.reliable.all(1)
        return wanted & (number - FIRST_RIVAL < self._rivals)

    def _stacked(self, number: int, chosen: tuple, tuning: Tuning, traced: bool) -> list[Stack]:
        """The chosen queries' problems for one stage, by search and size."""
        key = number, chosen, tuning, traced
        if key not in self._stacks:
            groups: dict[tuple, dict[int, Stage]] = defaultdict(dict)
            for query in chosen:
                if stage := self.plans[query].stage(number, traced):
                    groups[stage.search, _size(stage, query, tuning)][query] = stage
            self._stacks[key] = []
            for (_, size), stages in groups.items():
                if traced and isinstance(size, TapeSize):
                    # Under `vmap`, every step copies all of a tape's nodes, padding included.
                    size = least_size([stage.problem for stage in stages.values()])
                kind = FieldStack if isinstance(size, FieldSize) else Stack
                self._stacks[key].append(kind(stages, size, self.offsets))
        return self._stacks[key]

    def _tasks(
        self, stack: Stack, sources: Any, best: LocalOptimum, wanted: Any, start: Any
    ) -> Task:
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

        to_beat = best.converged_share[owners].astype(rows.dtype)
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
            optima, late = stack.now(tasks, left, dtype, batch=len(self.plans))
            outcome.late[owners] |= late
        pairs = violation = None
        if self._rechecked:
            optima, pairs, violation = _recheck(stack, optima, tasks.ends, self._any_member)
        outcome.add(Result(stack, optima, violation), pairs, tasks.ends)
        outcome.used[owners] += clock.seconds / len(owners)
        outcome.late[owners] |= outcome.used[owners] >= HURRY * seconds


def _size(stage: Stage, query: int, tuning: Tuning) -> Any:
    problem = stage.problem
    if isinstance(problem.circuit, Outline):
        return tape_size(problem)
    if problem.fields:
        return FieldSize(len(problem.rows), len(problem.constraints), query)
    return bucket_for(problem.circuit, tuning, stage.effort.least)


def _search_in_trace(stack: Stack, tasks: Task, tuning: Tuning, outcome: Outcome) -> None:
    """The precision is the caller's, so what it cannot resolve is only kept from converging."""
    optima, pairs = stack.in_trace(tuning, tasks)
    if optima.rows.dtype != np.float64 or not staged_hardware().has_float64:
        optima = optima.doubted(checks.beyond_float32(optima, tasks.ends))
    if pairs is not None:
        pairs, middle = pairs[:, :2], pairs[:, 2]
        optima = optima.dropped(checks.may_exploit_tolerance(pairs, middle, tasks.ends))
    outcome.add(Result(stack, optima), pairs, tasks.ends)


def _recheck(
    stack: Stack, optima: LocalOptimum, ends: IntervalEnds, any_member: Bool[Any, " queries"]
) -> tuple[LocalOptimum, checks.Pairs, np.ndarray]:
    """The optima with their witnesses' own masses, less the unsound; their pairs and violations."""
    # A row that rests at the rounded end of its box moves to the true end.
    low, high, lower, upper = (end[:, None] for end in ends)
    points = optima.rows.clip(low, high)
    for end in (low, high):
        points = np.where(optima.rows == end.astype(np.float32), end, points)
    # Sequential LP keeps rows off 0 and 1, so each of its witnesses is also tried with them there.
    if stack.search == SLP:
        points = np.concatenate([points, checks.on_edges(points, ends)], 1)
    pairs = stack.pairs(points)
    violation = checks.violation(pairs, lower, upper)

    is_witness = (violation <= checks.TOLERANCE) & (optima.outcome != DROPPED).any(1, keepdims=True)
    for place, point in np.argwhere(is_witness & checks.strained(pairs, lower, upper).any(-1)):
        own, rows = IntervalEnds(*(end[place] for end in ends)), points[place, point]
        jacobian = stack.jacobian(place, rows)
        is_any = any_member[stack.owners[place]]
        if checks.exploits_tolerance(rows, pairs[place, point], jacobian, own, is_any):
            violation[place, point] = np.inf

    if stack.search == SLP:
        value = pairs[..., 0, 1] / pairs[..., 0, :].sum(-1)
        loses_nothing = (value[:, :2] - value[:, 2:]) * [-1, 1] < checks.TOLERANCE
        is_as_sound = violation[:, 2:] <= np.maximum(violation[:, :2], checks.VIOLATION)
        chosen = np.arange(len(points))[:, None], np.arange(2) + 2 * (loses_nothing & is_as_sound)
        points, pairs, violation = points[chosen], pairs[chosen], violation[chosen]
    favoured, opposed = pairs[:, [0, 1], 0, [0, 1]], pairs[:, [0, 1], 0, [1, 0]]
    optima = optima._replace(rows=points, favoured=favoured, opposed=opposed)
    return optima.dropped(~(violation <= checks.TOLERANCE)), pairs, violation
