"""Spectral projected gradient inside an augmented Lagrangian, for constraints of any number.

Constraints enter as their `residuals`. A step of the search is a *round*: some Barzilai–Borwein
steps on the rows, in a metric that weighs each row by its mass, and then an update of the
multipliers and the penalty. The model is a `Machine`, whose first pair of outputs is the query's.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from credax.solver.device.machine import Machine, Pairs, Values, fold
from credax.solver.inner.checks import GAP, VIOLATION, Residuals, residuals
from credax.solver.inner.solve import Search, Start, scattered
from credax.solver.optimum import CONVERGED, DROPPED, FEASIBLE, NO_SHARE, SAME, LocalOptimum

# Besides `VIOLATION` and `GAP`, a lane converges only once its residuals are worth less share
# than this, to first order.
_SLACK = 2e-5

# Gradient steps in a round.
_STEPS = 9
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


class _State(NamedTuple):
    """The rows are those of `found`. `to_beat` is the best share that any lane after the same bound
    has converged to. The multipliers are for each pair's lower end, and then for its upper end.
    """

    found: LocalOptimum
    running: Bool[Array, " lanes"]
    multipliers: Float[Array, "2 pairs lanes"]
    violation: Lanes
    penalty: Lanes
    step: Lanes
    to_beat: Lanes
    rounds: Int[Array, " lanes"]


@dataclass(frozen=True)
class AugmentedLagrangian(Search):
    max_steps: int = 212
    evaluations: int = _STEPS + 3
    precision: float = 2 * SAME
    enough: int = 4

    def init(self, model: Machine, start: Start) -> _State:
        is_first, best, zero = start.number == 0, start.best, jnp.zeros_like(start.to_beat)
        drawn = scattered(model.ends.row_lower, model.ends.row_upper, start.number)
        rows, slopes = jnp.where(is_first, best.rows, drawn), jnp.where(is_first, best.slopes, 0)
        return _State(
            found=best._replace(rows=rows, slopes=slopes),
            running=zero == 0,
            multipliers=jnp.zeros((2, 1 + len(best.slopes), model.lanes), zero.dtype),
            violation=zero + jnp.inf,
            penalty=zero + _MIN_PENALTY,
            step=zero + _FIRST_STEP,
            to_beat=start.to_beat,
            rounds=jnp.zeros_like(start.number),
        )

    def step(self, model: Machine, scratch: Values, state: _State, hurry: Array) -> tuple:
        return _round(model, scratch, state, trying=~hurry)


class _Merit:
    """The augmented Lagrangian of one round, as a function of the circuit's outputs.

    Unless it is still `trying`, it gives up the query and asks only for a feasible point.
    """

    def __init__(
        self, machine: Machine, state: _State, fails: Pairs, holds: Pairs, trying: Array
    ) -> None:
        # The query's own pair is constrained to [0, 1], which says nothing.
        self.lower = jnp.pad(machine.ends.lower, (1, 0))[:, None]
        self.upper = jnp.pad(machine.ends.upper, (1, 0), constant_values=1)[:, None]
        self.ambition, self.affirmed = trying.astype(fails.dtype), machine.affirmed
        inherited = self._from_slopes(state.found.slopes, fails, holds)
        self.standing = jnp.where(state.rounds == 0, inherited, state.multipliers)
        self.multipliers = [side * self.ambition for side in self.standing]
        rarity = 1 + (fails[0] + holds[0]) / (fails + holds)
        self.weight = state.penalty * jnp.minimum(rarity, _MAX_WEIGHT)
        self.reciprocal = 0.5 / self.weight

    def _from_slopes(self, slopes: Array, fails: Pairs, holds: Pairs) -> Array:
        """The multipliers that an earlier search ended with."""
        found = residuals(fails, holds, fails[0] + holds[0], self.lower, self.upper)
        per_mass = jnp.pad(slopes, ((1, 0), (0, 0))) / (fails + holds)
        sides = jnp.stack([-per_mass / found.under_scale, per_mass / found.over_scale])
        return jnp.where(sides > 0, sides, 0)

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
        is_query = jnp.arange(len(fails))[:, None] == 0
        by_fails = jnp.where(is_query, by_mass - jnp.where(self.affirmed, 0, pull), by_fails)
        by_holds = jnp.where(is_query, by_mass - jnp.where(self.affirmed, pull, 0), by_holds)
        return value, by_fails, by_holds


def _round(machine: Machine, values: Values, state: _State, trying: Array) -> tuple[Values, _State]:
    values, fails, holds = machine.forward(values, state.found.rows)
    merit, (low, high) = _Merit(machine, state, fails, holds, trying), machine.region
    masses = machine.unweighted(values)
    metric = jnp.maximum(masses / (masses + fails[0] + holds[0]), _MIN_METRIC)
    values, rows, gradient, step = _minimise(machine, merit, metric, values, state)

    values, fails, holds = machine.forward(values, rows)
    share, mass, found, up, down = merit.measure(fails, holds)
    violation = fold(jnp.maximum(found.under, found.over), jnp.maximum)
    slack = fold(up * jnp.abs(found.under) + down * jnp.abs(found.over))
    gap = fold(gradient * (rows - jnp.where(gradient > 0, low, high)))

    # A slow lane is in a flat valley, where multipliers from a rough inner solution are noise.
    update = (state.rounds < _PATIENCE) | (state.rounds % _SLOW_UPDATES == 0) | (gap < GAP)
    penalty = jnp.where(update, _next_penalty(state, violation, gap, slack), state.penalty)

    feasible = violation < VIOLATION
    converged = trying & feasible & (slack < _SLACK) & (gap < GAP)
    arrived = jnp.where(state.running & converged, share, NO_SHARE)
    to_beat = _best_for_each_bound(jnp.maximum(state.to_beat, arrived))

    estimate = share - fold(up * found.under + down * found.over)
    hope = jnp.where(trying, _hope(estimate, gap, state.rounds), share)
    hopeless = (jnp.minimum(hope, 1) < to_beat + SAME) | ~(mass > 0)
    outcome = jnp.where(converged, CONVERGED, jnp.where(feasible & ~hopeless, FEASIBLE, DROPPED))

    share = jnp.where(trying, jnp.clip(estimate, 0, 1), share)
    slopes = (down * found.over_scale - up * found.under_scale) * (fails + holds)
    optimum = LocalOptimum(
        rows=rows,
        row_slopes=jnp.where(trying, -gradient, state.found.row_slopes),
        slopes=jnp.where(trying, slopes[1:], state.found.slopes),
        favoured=share * mass,
        opposed=(1 - share) * mass,
        outcome=outcome.astype(jnp.int32),
    )
    return values, _State(
        found=optimum,
        running=~(converged | hopeless | (feasible & ~trying)),
        multipliers=jnp.where(update, jnp.stack([up, down]), merit.standing),
        violation=violation,
        penalty=penalty,
        step=step * state.penalty / penalty,
        to_beat=to_beat,
        rounds=state.rounds + 1,
    )


def _next_penalty(state: _State, violation: Lanes, gap: Lanes, slack: Lanes) -> Lanes:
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


def _best_for_each_bound(share: Lanes) -> Lanes:
    """The largest share among the lanes that are after the same bound."""
    return jnp.tile(share.reshape(-1, 2).max(0), len(share) // 2)


def _minimise(
    machine: Machine, merit: _Merit, metric: Array, values: Values, state: _State
) -> tuple[Values, Array, Array, Lanes]:
    """Non-monotone projected steps. The first has a zero gradient, and only evaluates the start."""
    inverse = 1 / metric
    noise = 8 * jnp.finfo(metric.dtype).eps

    def one_step(index: Array, carry: tuple) -> tuple:
        values, rows, gradient, step, reference = carry
        trial = jnp.clip(rows - step * gradient * inverse, *machine.region)
        values, fails, holds = machine.forward(values, trial)
        value, *weights = merit.value_and_weights(fails, holds)
        values, slope = machine.backward(values, *weights)

        move, change = trial - rows, slope - gradient
        distance, curvature = fold(move * move * metric), fold(move * change)
        bend = fold(jnp.where(move != 0, change * change * inverse, 0))
        spectral = jnp.where(index % 2 == 0, distance / curvature, curvature / bend)
        without_curvature = jnp.where(distance > 0, _LENGTHEN * step, step)
        spectral = jnp.where(curvature > 0, spectral, without_curvature)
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
    start = values, state.found.rows, jnp.zeros_like(metric), state.step, unbounded
    return lax.fori_loop(0, _STEPS + 1, one_step, start)[:4]
