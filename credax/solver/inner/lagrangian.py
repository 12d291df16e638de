"""Spectral projected gradient inside an augmented Lagrangian, for a chunk of problems.

A sentence l <= holds / (fails + holds) <= u enters in linear form, as two residuals

    (l·fails − (1 − l)·holds) / scale <= 0        ((1 − u)·holds − u·fails) / scale <= 0

whose scale is the sum of the two terms and the mass of the evidence. It is never the mass of the
condition alone, which may go to zero, and shrinking the evidence cannot hide a violation.

A round takes Barzilai–Borwein steps on the rows, in a metric that weighs each row by its mass,
and then updates the multipliers and the penalty.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from credax.solver.compiler.from_network import Intervals
from credax.solver.device.interpreter import Machine, Pairs, Values, fold
from credax.solver.inner.state import (
    CONVERGED,
    DROPPED,
    FEASIBLE,
    NO_SHARE,
    RUNNING,
    SAME,
    STARTS,
    State,
)

# A lane has converged when its largest residual, the share that its residuals are worth to first
# order, and the first-order gain left in its boxes are all below these.
VIOLATION, _SLACK, _GAP = 2e-6, 2e-5, 5e-5

_STEPS = 9
_ROUNDS = 160
_RESTORING_ROUNDS = 20
_PATIENCE = 16
MAX_ROUNDS = _ROUNDS + _RESTORING_ROUNDS

_MIN_PENALTY, _MAX_PENALTY = 5.0, 1e4
_MAX_WEIGHT = 1e3
_MIN_METRIC = 1e-4

Lanes = Float[Array, " lanes"]


class Residuals(NamedTuple):
    """How far each constraint is under its lower and over its upper end, and 1 / each scale."""

    under: Any
    over: Any
    under_scale: Any
    over_scale: Any


def residuals(fails: Any, holds: Any, mass: Any, lower: Any, upper: Any) -> Residuals:
    asked, given = lower * fails, (1 - lower) * holds
    taken, allowed = (1 - upper) * holds, upper * fails
    scales = 1 / (asked + given + mass), 1 / (taken + allowed + mass)
    return Residuals((asked - given) * scales[0], (taken - allowed) * scales[1], *scales)


def descend(machine: Machine, ends: Intervals, state: State, rounds: int | Array) -> State:
    """Run rounds until no lane is running, or `rounds` are done."""

    def unfinished(carry: tuple[int, Values, State]) -> Array:
        done, _, state = carry
        return (done < rounds) & (state.outcome == RUNNING).any()

    def one_round(carry: tuple[int, Values, State]) -> tuple[int, Values, State]:
        done, values, old = carry
        values, new = _round(machine, ends, values, old)
        running = old.outcome == RUNNING
        return done + 1, values, jax.tree.map(lambda a, b: jnp.where(running, a, b), new, old)

    fresh = state.rounds == 0
    state = state._replace(
        penalty=jnp.where(fresh, _MIN_PENALTY, state.penalty),
        step=jnp.where(fresh, 0.1, state.step),
        violation=jnp.where(fresh, jnp.inf, state.violation),
    )
    return lax.while_loop(unfinished, one_round, (0, machine.blank(state.rows.dtype), state))[2]


class _Merit:
    """The augmented Lagrangian of one round, as a function of the circuit's outputs."""

    def __init__(self, ends: Intervals, state: State, fails: Pairs, holds: Pairs) -> None:
        self.lower, self.upper = ends.lower, ends.upper
        # A lane that is out of rounds gives up the query and looks only for a feasible point.
        self.ambition = (state.rounds < _ROUNDS).astype(fails.dtype)
        self.multipliers = [side * self.ambition for side in state.multipliers]
        rarity = 1 + (fails[0] + holds[0]) / (fails + holds)
        self.weight = state.penalty * jnp.minimum(rarity, _MAX_WEIGHT)
        self.reciprocal = 0.5 / self.weight
        self.affirmed = jnp.arange(len(state.share)) % 2 == 1

    def measure(self, fails: Pairs, holds: Pairs) -> tuple[Lanes, Lanes, Residuals, Pairs, Pairs]:
        """Share, mass of the evidence, residuals, and the next multipliers for both ends."""
        mass = fails[0] + holds[0]
        share = jnp.where(self.affirmed, holds[0], fails[0]) / mass
        found = residuals(fails, holds, mass, self.lower, self.upper)
        up = jnp.maximum(self.multipliers[0] + self.weight * found.under, 0)
        down = jnp.maximum(self.multipliers[1] + self.weight * found.over, 0)
        return share, mass, found, up, down

    def value_and_weights(self, fails: Pairs, holds: Pairs) -> tuple[Lanes, Pairs, Pairs]:
        share, mass, found, up, down = self.measure(fails, holds)
        excess = up**2 - self.multipliers[0] ** 2 + down**2 - self.multipliers[1] ** 2
        value = fold(excess * self.reciprocal) - self.ambition * share

        up, down = up * found.under_scale, down * found.over_scale
        by_fails = up * (1 - found.under) * self.lower - down * (1 + found.over) * self.upper
        by_holds = down * (1 - found.over) * (1 - self.upper)
        by_holds -= up * (1 + found.under) * (1 - self.lower)
        pull = self.ambition / mass
        by_mass = share * pull - fold(up * found.under + down * found.over)
        query = jnp.arange(len(fails))[:, None] == 0
        return (
            value,
            jnp.where(query, by_mass - jnp.where(self.affirmed, 0, pull), by_fails),
            jnp.where(query, by_mass - jnp.where(self.affirmed, pull, 0), by_holds),
        )


def _round(machine: Machine, ends: Intervals, values: Values, state: State) -> tuple[Values, State]:
    values, fails, holds = machine.forward(values, state.rows)
    merit = _Merit(ends, state, fails, holds)
    masses = machine.unweighted(values)
    metric = jnp.maximum(masses / (masses + fails[0] + holds[0]), _MIN_METRIC)
    values, rows, gradient, step = _minimise(machine, ends, merit, metric, values, state)

    values, fails, holds = machine.forward(values, rows)
    share, mass, found, up, down = merit.measure(fails, holds)
    violation = fold(jnp.maximum(found.under, found.over), jnp.maximum)
    slack = fold(up * jnp.abs(found.under) + down * jnp.abs(found.over))
    gap = fold(gradient * (rows - jnp.where(gradient > 0, ends.row_lower, ends.row_upper)))

    # The penalty rises when the constraints lag behind the inner problem, and falls in the
    # opposite case: a stiff penalty makes progress along the constraints slow.
    lagging = (violation > jnp.maximum(0.1 * state.violation, VIOLATION)) & (gap < slack)
    factor = jnp.where(lagging, 3, jnp.where(gap > 10 * slack, 0.5, 1))
    # A slow lane is in a flat valley, where multipliers from a rough inner solution are noise.
    update = (state.rounds < _PATIENCE) | (state.rounds % 4 == 0) | (gap < _GAP)
    penalty = jnp.clip(jnp.where(update, factor, 1) * state.penalty, _MIN_PENALTY, _MAX_PENALTY)

    feasible, trying = violation < VIOLATION, merit.ambition > 0
    converged = trying & feasible & (slack < _SLACK) & (gap < _GAP)
    # The most that a lane can hope for is its Lagrangian's linear model over the boxes. That is
    # generous, and counts for less the longer the lane has failed to deliver.
    trust = jnp.minimum(_PATIENCE / (state.rounds + 1), 1).astype(gap.dtype) ** 3
    estimate = share - fold(up * found.under + down * found.over)
    hope = estimate + trust * gap
    arrived = (state.outcome == RUNNING) & converged
    to_beat = _best_of_sense(jnp.maximum(state.to_beat, jnp.where(arrived, share, NO_SHARE)))
    hopeless = jnp.minimum(jnp.where(trying, hope, share), 1) < to_beat + SAME
    spent = ~(mass > 0) | (state.rounds + 1 >= MAX_ROUNDS)
    outcome = jnp.where(hopeless | spent, DROPPED, RUNNING)
    outcome = jnp.where(converged, CONVERGED, jnp.where(feasible & ~trying, FEASIBLE, outcome))

    slopes = (down * found.over_scale - up * found.under_scale) * (fails + holds)
    return values, State(
        rows=rows,
        multipliers=jnp.where(update, jnp.stack([up, down]), state.multipliers),
        row_slopes=jnp.where(trying, -gradient, state.row_slopes),
        slopes=jnp.where(trying, slopes, state.slopes),
        share=jnp.where(trying, jnp.clip(estimate, 0, 1), share),
        mass=mass,
        violation=violation,
        penalty=penalty,
        step=step * state.penalty / penalty,
        to_beat=to_beat,
        rounds=state.rounds + 1,
        outcome=outcome.astype(jnp.int32),
    )


def _best_of_sense(share: Lanes) -> Lanes:
    """The largest share among the lanes of an attempt that are after the same bound."""
    by_start = share.reshape(-1, STARTS, 2)
    return jnp.broadcast_to(by_start.max(1, keepdims=True), by_start.shape).ravel()


def _minimise(
    machine: Machine, ends: Intervals, merit: _Merit, metric: Array, values: Values, state: State
) -> tuple[Values, Array, Array, Lanes]:
    """Non-monotone projected steps. The first has a zero gradient, and only evaluates the start."""
    inverse = 1 / metric
    noise = 8 * jnp.finfo(metric.dtype).eps

    def one_step(index: Array, carry: tuple) -> tuple:
        values, rows, gradient, step, reference = carry
        trial = jnp.clip(rows - step * gradient * inverse, ends.row_lower, ends.row_upper)
        values, fails, holds = machine.forward(values, trial)
        value, *weights = merit.value_and_weights(fails, holds)
        values, slope = machine.backward(values, *weights)

        move, change = trial - rows, slope - gradient
        distance, curvature = fold(move * move * metric), fold(move * change)
        bend = fold(jnp.where(move != 0, change * change * inverse, 0))
        spectral = jnp.where(index % 2 == 0, distance / curvature, curvature / bend)
        spectral = jnp.where(curvature > 0, spectral, jnp.where(distance > 0, 5 * step, step))
        accepted = (value <= reference + noise) & jnp.isfinite(curvature)
        blend = jnp.where(index == 0, value, 0.95 * reference + 0.05 * value)
        return (
            values,
            jnp.where(accepted, trial, rows),
            jnp.where(accepted, slope, gradient),
            jnp.clip(jnp.where(accepted, spectral, 0.15 * step), 1e-9, 1e3),
            jnp.where(accepted, blend, reference),
        )

    unbounded = jnp.full_like(state.step, jnp.inf)
    start = values, state.rows, jnp.zeros_like(state.rows), state.step, unbounded
    return lax.fori_loop(0, _STEPS + 1, one_step, start)[:4]
