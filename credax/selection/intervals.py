"""From a calibration's numbers to the intervals of candidates, claims and slots.

Every item has a centre, which is the sum of its terms, and a reach to either side of it. A claim's
centre, like that of "none of these", is a logit. A candidate's is the log of a weight w, and the
candidate fires with the chance 1 - exp(-w), so weights add along a noisy-OR. A class's centre is
the log of a factor on the odds of its answer.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from credax.selection.calibration.parameters import Calibration
from credax.selection.encoding import CLASS, FIRST_NUMBER, Evidence, Inputs, encode
from credax.selection.network.noisy_or import CANDIDATE, CLAIM, CONSTANT
from credax.solver import tracing

EPSILON = 1e-4
"""No item's interval reaches closer than this to 0 or 1."""

DEVIATIONS = 0.45
"""An interval's reach on either side of its centre, in standard deviations.

The solver takes the worst case over all intervals at once, which is why so little is enough.
"""

# The share of the judges' disagreement that counts as doubt. Their slopes allow for the rest.
_DISAGREEMENT = 0.25
# On tasks that the prior never saw, the surest picks are wrong this often: on open questions, and
# besides that for each chance of guessing right.
_OPEN_GAP, _GUESSING_GAP = 0.02, 0.2
# Near the ceiling, lower bounds rise only by this slope, which keeps their order.
_SLOPE_AT_CEILING = 0.25
# The most that habits set two answers apart, in log-odds. A slot has no room for more.
_WIDEST_TILT = 8.0
# The vector of numbers is padded to a multiple of this, so that calibrations share compiled code.
_NUMBERS = 1024
# Keeps the slope of a square root finite at 0.
_TINY = 1e-12

Numbers = Float[Array | np.ndarray, " numbers"]
Ends = Float[Array | np.ndarray, "2 items"]
"""Lower ends in row 0 and upper ends in row 1."""


class Intervals(NamedTuple):
    """The chances to fire of all the `items` of some questions, and those of their `slots`."""

    items: Ends
    slots: Ends


class OwnIntervals(NamedTuple):
    """The same for one question."""

    candidates: Ends
    claims: Ends
    slots: Ends


def as_vector(calibration: Calibration) -> Numbers:
    """The calibration's numbers, within their limits, at the places that `encode` gives them."""
    leaves = jax.tree.leaves(calibration)
    xp: Any = jnp if tracing(leaves) else np
    values = xp.array(leaves, jax.dtypes.canonicalize_dtype(float))
    least, most = calibration.limits().astype(values.dtype)
    # Unlike a clip, this gives a number that lies on its limit the whole of its gradient.
    values = xp.where(values < least, least, xp.where(values > most, most, values))
    padded: Numbers = xp.pad(values, (FIRST_NUMBER, -(FIRST_NUMBER + len(leaves)) % _NUMBERS))
    return padded


def intervals(numbers: Numbers, inputs: Inputs) -> Intervals:
    """Every interval of the encoded questions; differentiable in `numbers`."""
    # Outside a trace NumPy does the work, so that no size of batch has to be compiled.
    if tracing(numbers):
        traced: Intervals = jax.jit(_intervals, static_argnums=2)(numbers, inputs, jnp)
        return traced
    found = _intervals(np.asarray(numbers), inputs, np)
    return Intervals(*(ends.astype(numbers.dtype) for ends in found))


@jax.jit
def pulled_back(numbers: Numbers, inputs: Inputs, in_slots: Ends) -> tuple[Array, Array]:
    """From slopes in the slots' ends to those in the numbers, and in each item's centre."""

    def slots(numbers: Numbers, shift: Array) -> Ends:
        return _intervals(numbers, inputs, jnp, shift).slots

    slopes: tuple = jax.vjp(slots, numbers, jnp.zeros(len(inputs.items.kind)))[1](in_slots)
    return slopes


def intervals_by_question(
    questions: Sequence[Evidence], calibration: Calibration
) -> list[OwnIntervals]:
    """Each question's own intervals, on the host."""
    if not questions:
        return []
    inputs = encode(questions, calibration)
    items, slots = intervals(as_vector(calibration), inputs)
    flat = *(items[:, inputs.items.kind == kind] for kind in (CANDIDATE, CLAIM)), slots
    sizes = [(len(q.graph.readings), len(q.graph.claims), q.wiring.graph.slots) for q in questions]
    parts = [
        np.split(ends, np.cumsum(counts), axis=1)[:-1]
        for ends, counts in zip(flat, zip(*sizes, strict=True), strict=True)
    ]
    return [OwnIntervals(*each) for each in zip(*parts, strict=True)]


def ceiling_gap(options: Any, tail: float = 1.0, xp: ModuleType = np) -> Any:
    """How far below 1 a lower bound stays, by the question's number of options; a half at most."""
    gap = _OPEN_GAP + _GUESSING_GAP * (options > 1) / xp.maximum(options, 1)
    return xp.minimum(tail * gap, 0.5)


def lowered(lower: Any, gap: Any, xp: ModuleType) -> Any:
    """Lower bounds that stay `gap` below 1. Those well under that ceiling are unchanged."""
    return xp.minimum(lower, 1 - gap - _SLOPE_AT_CEILING * (1 - lower) * (gap > 0))


def under_ceiling(lower: Any, inputs: Inputs) -> Any:
    """The outcomes' lower bounds, kept below what their evidence can promise."""
    if not inputs.tail:
        return lower
    gap = ceiling_gap(inputs.outcomes.options[: len(lower)], inputs.tail).astype(lower.dtype)
    return lowered(lower, gap, jnp if tracing(lower) else np)


def _intervals(numbers: Numbers, inputs: Inputs, xp: ModuleType, shift: Any = 0.0) -> Intervals:
    items, terms = inputs.items, inputs.terms
    centre = _sums(terms.value * numbers[terms.place], terms.item, len(items.kind), xp) + shift
    # Each of an agent's n answers weighs 1 / (1 + (n - 1) ρ), as they share its mistakes.
    discount = xp.log1p(items.repeats * numbers[inputs.repeat_at])
    variance = items.variance + _DISAGREEMENT * _disagreement(numbers, inputs, xp)
    reach = DEVIATIONS * xp.sqrt(variance + _TINY)
    ends = xp.minimum(centre, items.ceiling) - discount + xp.stack([-reach, reach])

    # Whatever fires with the chance p has the weight -log(1 - p).
    heaviest = -float(np.log(EPSILON))
    of_candidate = xp.exp(xp.clip(ends, -heaviest, float(np.log(heaviest))))
    of_constant = -xp.log1p(-xp.clip(centre, EPSILON, 1 - EPSILON))
    of_logit = xp.log1p(xp.exp(xp.clip(ends, -heaviest, heaviest)))
    weights = xp.where(
        items.kind == CANDIDATE,
        of_candidate,
        xp.where(items.kind == CONSTANT, of_constant, of_logit),
    )
    in_slots = _sums(weights[:, inputs.item] * inputs.share, inputs.slot, len(inputs.slot), xp)
    in_slots += _habits(ends, weights, in_slots, inputs, xp)
    slots = -xp.expm1(-xp.clip(in_slots, 0, heaviest))
    # Rounding can leave the ends of a near-point interval an ulp out of order.
    return Intervals(-xp.expm1(-weights), xp.where(slots[0] > slots[1], slots[1], slots))


def _disagreement(numbers: Numbers, inputs: Inputs, xp: ModuleType) -> Any:
    """For each item, the squares of how far its judges' views lie from their consensus."""
    (item, place, value), size = inputs.views, len(inputs.items.kind)
    views, heed = numbers[place] * value, xp.abs(numbers[place]) * inputs.view_shares
    consensus = _sums(views, item, size, xp) / xp.maximum(_sums(heed, item, size, xp), EPSILON)
    return _sums((views - heed * consensus[item]) ** 2, item, size, xp)


def _habits(ends: Ends, weights: Ends, in_slots: Ends, inputs: Inputs, xp: ModuleType) -> Ends:
    """The weight on each outcome's own slot that multiplies its odds by its classes' factor.

    A slot can only gain weight for an answer, but only the ratios of a question's odds count. So
    all of its factors are scaled until the least of its answers' is 1.
    """
    items, outcomes, size = inputs.items, inputs.outcomes, len(inputs.outcomes.slot)
    of_class, of_candidate = (items.share * (items.kind == kind) for kind in (CLASS, CANDIDATE))
    factors = _sums(of_class * xp.exp(xp.clip(ends, -20, 20)), items.outcome, size, xp)
    tilt = xp.log(xp.where(factors > 0, factors, 1))
    extremes = xp.where(outcomes.is_answer, xp.stack([-tilt[0], tilt[1]]), -20)
    below, highest = _maxima(extremes, outcomes.question, xp)
    tilt -= xp.maximum(-below, highest - _WIDEST_TILT)[outcomes.question]
    tilt = xp.clip(tilt, xp.where(outcomes.is_answer, 0, -_WIDEST_TILT), _WIDEST_TILT)

    # A weight W gives the odds exp(W) - 1.
    backing = in_slots[:, outcomes.slot] + _sums(of_candidate * weights, items.outcome, size, xp)
    gain = tilt + xp.log1p(xp.expm1(-tilt) * xp.exp(-backing))
    gain *= outcomes.is_answer | outcomes.is_none
    return _sums(gain, outcomes.slot, len(inputs.slot), xp)


def _sums(values: Any, index: Any, size: int, xp: ModuleType) -> Any:
    """Along the last axis, the sum of the `values` at each `index`."""
    if xp is jnp:
        return jnp.zeros((*values.shape[:-1], size), values.dtype).at[..., index].add(values)
    return np.apply_along_axis(lambda row: np.bincount(index, row, size), -1, values)


def _maxima(values: Ends, index: Any, xp: ModuleType) -> Any:
    """In each row, the greatest of the `values` at each `index`."""
    if xp is jnp:
        return jnp.full_like(values, -20).at[:, index].max(values)
    found = np.full_like(values, -20)
    for row, own in zip(found, values, strict=True):
        np.maximum.at(row, index, own)
    return found
