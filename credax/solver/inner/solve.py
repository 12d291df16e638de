"""`solve`: the best of several starts of a local search. Every bound is found by this function.

A *search* is a value with `init` and `step`. A *model* evaluates one problem, in `model.lanes`
side by side: lane k is after bound `k % bounds`. It may work in a `scratch` space, and each search
says what more it needs. With JAX's arrays `solve` is pure, and runs under `jit` and `vmap`. With
NumPy's it runs on the host.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import lax
from jaxtyping import Bool, Float, Int

from credax.solver.optimum import CONVERGED, DROPPED, SAME, LocalOptimum

# Once this share of its time or steps is used, a search makes no new start, and hurries to any
# point that meets the constraints.
HURRY = 0.75


class Effort(NamedTuple):
    """A search makes `least` starts for a bound, and up to `most` if they disagree."""

    least: Any
    most: Any


class Start(NamedTuple):
    """For each lane: the start's `number`, and the `best` optimum so far for the lane's bound.

    Start 0 is to begin at `best.rows`. A start that cannot pass the share `to_beat` may give up.
    """

    number: Int[Any, " lanes"]
    best: LocalOptimum
    to_beat: Float[Any, " lanes"]


@dataclass(frozen=True)
class Search(ABC):
    """A local search. Equal ones share an XLA program.

    Its state is a named tuple with at least `found`, the `LocalOptimum` that stands if the search
    ends now, and `running`, which is false in the lanes that have ended.
    """

    # The steps that one start may take, and the passes over the circuit in each.
    max_steps: int
    evaluations: int
    # How far apart the shares of two starts may end at one optimum.
    precision: float
    # The starts that must reach the best optimum for it to stand though others disagree.
    enough: int

    @abstractmethod
    def init(self, model: Any, start: Start) -> Any:
        """The state before the first step."""

    @abstractmethod
    def step(self, model: Any, scratch: Any, state: Any, hurry: Any) -> tuple[Any, Any]:
        """The model's scratch space and the state, one step later."""


class Request(NamedTuple):
    """For each bound: where its first start begins, its effort, and a share known to be reached.

    `slopes` are those of the constraints at `rows`, if an earlier search ended there.
    """

    rows: Float[Any, "rows bounds"]
    slopes: Float[Any, "constraints bounds"]
    effort: Effort
    to_beat: Float[Any, " bounds"]


class _Progress(NamedTuple):
    """By bound, the starts that were `made`, and the `hits` among them that reached `best`."""

    scratch: Any
    best: LocalOptimum
    made: Int[Any, " bounds"]
    hits: Int[Any, " bounds"]
    steps: Int[Any, ""]


# From the steps taken so far to the share of the allowance that is used.
Allowance = Callable[[Any], Any]


def solve(
    search: Search, model: Any, request: Request, used: Allowance, scratch: Any = None
) -> tuple[LocalOptimum, Int[Any, ""]]:
    """Each bound's best optimum, along a last axis, and the steps that were taken in all."""
    xp, bounds = request.rows.__array_namespace__(), len(request.to_beat)
    side_by_side = model.lanes // bounds

    def in_lanes(array: Any) -> Any:
        return xp.tile(array, side_by_side)

    def another_round(progress: _Progress) -> Any:
        has_time = (progress.steps == 0) | (used(progress.steps) < HURRY)
        return has_time & (progress.made < _wanted(search, request.effort, progress)).any()

    def one_round(progress: _Progress) -> _Progress:
        number = (progress.made + xp.arange(side_by_side, dtype="int32")[:, None]).ravel()
        active = number < in_lanes(_wanted(search, request.effort, progress))
        to_beat = xp.maximum(request.to_beat, progress.best.converged_share)
        start = Start(number, jax.tree.map(in_lanes, progress.best), in_lanes(to_beat))
        state = search.init(model, start)._replace(running=active)
        scratch, found, steps = _run(search, model, progress, state, used)

        found = found.dropped(~active)
        leader = _best_lanes(found, bounds)
        better = (progress.made == 0) | (leader.rank > progress.best.rank)
        best = jax.tree.map(partial(xp.where, better), leader, progress.best)
        reached = active & _agree(search, found, jax.tree.map(in_lanes, best))
        earlier_hits = xp.where(_agree(search, progress.best, best), progress.hits, 0)
        return _Progress(
            scratch=scratch,
            best=best,
            made=progress.made + active.reshape(-1, bounds).sum(0, dtype="int32"),
            hits=earlier_hits + reached.reshape(-1, bounds).sum(0, dtype="int32"),
            steps=steps,
        )

    zero, none = xp.zeros(bounds, request.rows.dtype), xp.zeros(bounds, "int32")
    nothing = LocalOptimum(
        rows=request.rows,
        row_slopes=xp.zeros_like(request.rows),
        slopes=request.slopes,
        favoured=zero,
        opposed=zero,
        outcome=none + DROPPED,
    )
    start = _Progress(scratch, nothing, made=none, hits=none, steps=xp.int32(0))
    with np.errstate(all="ignore"):
        progress = _loop(xp)(another_round, one_round, start)
    return progress.best, progress.steps


def _wanted(search: Search, effort: Effort, progress: _Progress) -> Int[Any, " bounds"]:
    """The starts that each bound should have, going by those that it has had."""
    xp, best = progress.made.__array_namespace__(), progress.best
    is_common = progress.hits >= xp.minimum(progress.made, search.enough)
    is_certain = best.opposed <= search.precision * best.mass
    settled = (best.outcome == CONVERGED) & (is_common | is_certain)
    # A problem with no witness at all may well have none, and its starts are the slowest.
    most = xp.where(best.outcome == DROPPED, effort.most // 2, effort.most)
    return xp.where(settled | (progress.made < effort.least), effort.least, most)


def _run(
    search: Search, model: Any, progress: _Progress, state: Any, used: Allowance
) -> tuple[Any, LocalOptimum, Any]:
    """Step until every lane has ended. Returns the scratch space, the optima and the steps."""
    xp = progress.made.__array_namespace__()

    def spent(steps: Any) -> Any:
        return xp.maximum((steps - progress.steps) / search.max_steps, used(steps))

    def unfinished(carry: tuple) -> Any:
        _, state, steps = carry
        return state.running.any() & ((steps == progress.steps) | (spent(steps) < 1))

    def one_step(carry: tuple) -> tuple:
        scratch, state, steps = carry
        step = _step_in_numpy if xp is np else _step_in_lockstep
        return *step(search, model, scratch, state, spent(steps) >= HURRY), steps + 1

    start = progress.scratch, state, progress.steps
    scratch, state, steps = _loop(xp)(unfinished, one_step, start)
    return scratch, state.found, steps


def _step_in_lockstep(search: Search, model: Any, scratch: Any, state: Any, hurry: Any) -> tuple:
    """Every lane steps, and those that had ended are put back as they were."""
    scratch, stepped = search.step(model, scratch, state, hurry)
    if model.lanes == 1:
        return scratch, stepped
    return scratch, jax.tree.map(partial(jax.numpy.where, state.running), stepped, state)


def _step_in_numpy(search: Search, model: Any, scratch: Any, state: Any, hurry: Any) -> tuple:
    """Only the running lanes step, for which a model of several lanes has the method `only`."""
    if state.running.all():
        return search.step(model, scratch, state, hurry)
    lanes = np.flatnonzero(state.running)
    running = jax.tree.map(lambda array: array[..., lanes], state)
    scratch, stepped = search.step(model.only(lanes), scratch, running, hurry)

    def put_back(whole: np.ndarray, part: np.ndarray) -> np.ndarray:
        whole = whole.copy()
        whole[..., lanes] = part
        return whole

    return scratch, jax.tree.map(put_back, state, stepped)


def _best_lanes(found: LocalOptimum, bounds: int) -> LocalOptimum:
    """Each bound's best lane. The earlier start wins a tie."""
    if len(found.outcome) == bounds:
        return found
    winners = bounds * found.rank.reshape(-1, bounds).argmax(0) + np.arange(bounds)
    return jax.tree.map(lambda array: array[..., winners], found)


def _agree(search: Search, first: LocalOptimum, second: LocalOptimum) -> Bool[Any, " lanes"]:
    """Whether two searches ended at one share. Odds are compared, so rare events count in full."""
    first_ahead = (first.favoured / first.mass) * (second.opposed / second.mass)
    second_ahead = (second.favoured / second.mass) * (first.opposed / first.mass)
    allowed = SAME * (first_ahead + second_ahead) + search.precision
    return abs(first_ahead - second_ahead) <= allowed


def _loop(xp: Any) -> Callable[[Callable, Callable, Any], Any]:
    def in_python(unfinished: Callable, advance: Callable, state: Any) -> Any:
        while unfinished(state):
            state = advance(state)
        return state

    return in_python if xp is np else lax.while_loop


def uniform(rows: int, draws: Int[Any, " lanes"]) -> Float[Any, "rows lanes"]:
    """Pseudo-random numbers in (0, 1) that depend on the row and the draw alone."""
    xp = draws.__array_namespace__()
    row = xp.arange(1, rows + 1, dtype="uint32")[:, None]
    bits = row * xp.uint32(0x9E3779B9) + draws.astype("uint32") * xp.uint32(0x85EBCA6B)
    for multiplier in (0x7FEB352D, 0x846CA68B):
        bits = (bits ^ (bits >> 15)) * xp.uint32(multiplier)
    return ((bits >> 16).astype("int32").astype("float32") + 0.5) / 65536


def scattered(low: Any, high: Any, draws: Int[Any, " lanes"]) -> Float[Any, "rows lanes"]:
    """A point in each box: more often near an end, but never at one.

    Each even draw is the mirror image of the one before it.
    """
    xp = draws.__array_namespace__()
    even = uniform(len(low), (draws + 1) // 2)
    even = xp.where(draws % 2 == 0, 1 - even, even)
    fraction = xp.clip(even * even * (3 - 2 * even), 0.002, 0.998)
    return low[:, None] + (high - low)[:, None] * fraction
