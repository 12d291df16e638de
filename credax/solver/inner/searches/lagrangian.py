"""Spectral projected gradient inside an augmented Lagrangian, for a chunk of problems.

Constraints enter as their `residuals`. A round takes Barzilai–Borwein steps on the rows, in a
metric that weighs each row by its mass, and then updates the multipliers and the penalty.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from credax.solver.compiler.problem import IntervalEnds
from credax.solver.device.buckets import Bucket, Program
from credax.solver.device.hardware import Tuning
from credax.solver.device.interpreter import (
    Machine,
    Pairs,
    Values,
    blank,
    fold,
    from_lanes,
    to_lanes,
)
from credax.solver.inner.optimum import (
    CONVERGED,
    DROPPED,
    FEASIBLE,
    GAP,
    NO_SHARE,
    RUNNING,
    SAME,
    VIOLATION,
    Residuals,
    residuals,
)
from credax.solver.inner.searches.attempts import STARTS, State

# Besides `VIOLATION` and `GAP`, a lane converges only once its residuals are worth less share
# than this, to first order.
_SLACK = 2e-5

# Gradient steps in a round. After `ROUNDS` rounds a lane gives up the query, and has some more
# in which to find any feasible point.
_STEPS = 9
ROUNDS, _RESTORING_ROUNDS = 160, 20
MAX_ROUNDS = ROUNDS + _RESTORING_ROUNDS
# A lane that takes more rounds than this is slow. It updates its multipliers less often.
_PATIENCE, _SLOW_UPDATES = 16, 4

# The constraints lag if a round leaves more than this share of the violation, and the inner
# problem lags if its gap is this many times the slack. The penalty then rises, or falls.
_LAGGING_CONSTRAINTS, _LAGGING_GAP = 0.1, 10
_STIFFEN, _SOFTEN = 3, 0.5
_MIN_PENALTY, _MAX_PENALTY = 5.0, 1e4
# How much a rare condition may add to its penalty, and the least weight of a row in the metric.
_MAX_WEIGHT, _MIN_METRIC = 1e3, 1e-4

# A step's length: at first, its change with no curvature in sight, and after a rejection.
_FIRST_STEP, _LENGTHEN, _SHORTEN = 0.1, 5, 0.15
_SHORTEST, _LONGEST = 1e-9, 1e3
# A step is accepted if it beats a running mean of the merit, in which the past has this weight.
_MEMORY = 0.95

Lanes = Float[Array, " lanes"]


def advance(
    tuning: Tuning,
    bucket: Bucket,
    rounds: int | Array,
    program: Program,
    ends: IntervalEnds,
    state: State,
) -> State:
    """Run a chunk of attempts until no lane is running, or `rounds` are done."""
    import chex  # Slow to import, and most queries never come here.

    chex.assert_shape(state.rows, (len(program.forward), bucket.rows, 2 * STARTS))
    machine = Machine(tuning, bucket, program)
    ends, state = jax.tree.map(to_lanes, (ends, state))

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
        step=jnp.where(fresh, _FIRST_STEP, state.step),
        violation=jnp.where(fresh, jnp.inf, state.violation),
    )
    values = blank(bucket, machine.circuits, state.rows.dtype)
    return jax.tree.map(from_lanes, lax.while_loop(unfinished, one_round, (0, values, state))[2])


class _Merit:
    """The augmented Lagrangian of one round, as a function of the circuit's outputs."""

    def __init__(self, ends: IntervalEnds, state: State, fails: Pairs, holds: Pairs) -> None:
        self.lower, self.upper = ends.lower, ends.upper
        # A lane that is out of rounds gives up the query and looks only for a feasible point.
        self.ambition = (state.rounds < ROUNDS).astype(fails.dtype)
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


def _round(
    machine: Machine, ends: IntervalEnds, values: Values, state: State
) -> tuple[Values, State]:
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

    # A slow lane is in a flat valley, where multipliers from a rough inner solution are noise.
    update = (state.rounds < _PATIENCE) | (state.rounds % _SLOW_UPDATES == 0) | (gap < GAP)
    penalty = jnp.where(update, _next_penalty(state, violation, gap, slack), state.penalty)

    feasible, trying = violation < VIOLATION, merit.ambition > 0
    converged = trying & feasible & (slack < _SLACK) & (gap < GAP)
    arrived = (state.outcome == RUNNING) & converged
    to_beat = _best_of_sense(jnp.maximum(state.to_beat, jnp.where(arrived, share, NO_SHARE)))

    estimate = share - fold(up * found.under + down * found.over)
    hope = jnp.where(trying, _hope(estimate, gap, state.rounds), share)
    hopeless = jnp.minimum(hope, 1) < to_beat + SAME
    spent = ~(mass > 0) | (state.rounds + 1 >= MAX_ROUNDS)
    outcome = jnp.where(hopeless | spent, DROPPED, RUNNING)
    outcome = jnp.where(feasible & ~trying, FEASIBLE, outcome)
    outcome = jnp.where(converged, CONVERGED, outcome)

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


def _next_penalty(state: State, violation: Lanes, gap: Lanes, slack: Lanes) -> Lanes:
    """Higher when the constraints lag behind the inner problem, and lower in the opposite case:
    a stiff penalty makes progress along the constraints slow.
    """
    expected = jnp.maximum(_LAGGING_CONSTRAINTS * state.violation, VIOLATION)
    constraints_lag = (violation > expected) & (gap < slack)
    inner_lags = gap > _LAGGING_GAP * slack
    factor = jnp.where(constraints_lag, _STIFFEN, jnp.where(inner_lags, _SOFTEN, 1))
    return jnp.clip(factor * state.penalty, _MIN_PENALTY, _MAX_PENALTY)


def _hope(estimate: Lanes, gap: Lanes, rounds: Array) -> Lanes:
    """The most that a lane can hope for: its Lagrangian's linear model over the boxes.

    That is generous, and counts for less the longer the lane has failed to deliver.
    """
    trust = jnp.minimum(_PATIENCE / (rounds + 1), 1).astype(gap.dtype) ** 3
    return estimate + trust * gap


def _best_of_sense(share: Lanes) -> Lanes:
    """The largest share among the lanes of an attempt that are after the same bound."""
    by_start = share.reshape(-1, STARTS, 2)
    return jnp.broadcast_to(by_start.max(1, keepdims=True), by_start.shape).ravel()


def _minimise(
    machine: Machine, ends: IntervalEnds, merit: _Merit, metric: Array, values: Values, state: State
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
        spectral = jnp.where(
            curvature > 0, spectral, jnp.where(distance > 0, _LENGTHEN * step, step)
        )
        accepted = (value <= reference + noise) & jnp.isfinite(curvature)
        blend = jnp.where(index == 0, value, _MEMORY * reference + (1 - _MEMORY) * value)
        return (
            values,
            jnp.where(accepted, trial, rows),
            jnp.where(accepted, slope, gradient),
            jnp.clip(jnp.where(accepted, spectral, _SHORTEN * step), _SHORTEST, _LONGEST),
            jnp.where(accepted, blend, reference),
        )

    unbounded = jnp.full_like(state.step, jnp.inf)
    start = values, state.rows, jnp.zeros_like(state.rows), state.step, unbounded
    return lax.fori_loop(0, _STEPS + 1, one_step, start)[:4]
