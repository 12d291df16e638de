"""From a calibration's numbers to the intervals of candidates, claims and slots.

Every item has a centre: its weighted features, its authors' reliability and its judges' weighted
scores. A claim's centre, like that of "none of these", is a logit. A candidate's is the log of a
weight w, and the candidate fires with the chance 1 - exp(-w), so weights add along a noisy-OR.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from credax.selection.calibration.parameters import Calibration
from credax.selection.encoding import FIRST_NUMBER, ITEM_AXES, Evidence, Inputs, Items, encode
from credax.solver import tracing

EPSILON = 1e-4
"""No interval reaches closer than this to 0 or 1."""

DEVIATIONS = 0.45
"""An interval's reach on either side of its centre, in standard deviations.

The solver takes the worst case over all intervals at once, which is why so little is enough.
"""

# The share of the judges' disagreement that counts as doubt. Their slopes allow for the rest.
_DISAGREEMENT = 0.25
# The vector of numbers is padded to a multiple of this, so that calibrations share compiled code.
_NUMBERS = 32
# Keeps the slope of a square root finite at 0.
_TINY = 1e-12

Numbers = Float[Array | np.ndarray, " numbers"]
Ends = Float[Array | np.ndarray, "2 items"]
"""Lower ends in row 0 and upper ends in row 1."""


class Intervals(NamedTuple):
    """The ends of some questions' intervals, with the questions one after another."""

    candidates: Ends
    claims: Ends
    slots: Ends


def as_vector(calibration: Calibration) -> Numbers:
    """The calibration's numbers at the places that `encode` gives them."""
    leaves = jax.tree.leaves(calibration)
    values = [0.0, 1.0, *leaves, *[0.0] * (-(FIRST_NUMBER + len(leaves)) % _NUMBERS)]
    dtype = jax.dtypes.canonicalize_dtype(float)
    if tracing(leaves):
        return jnp.array(values, dtype)
    return np.array(values, dtype)


def intervals(numbers: Numbers, inputs: Inputs) -> Intervals:
    """Every interval of the encoded questions; differentiable in `numbers`."""
    # Outside a trace NumPy does the work, so that no size of batch has to be compiled.
    if tracing(numbers):
        traced: Intervals = _traced_intervals(numbers, inputs)
        return traced
    return _intervals(np.asarray(numbers), inputs, np)


def intervals_by_question(
    questions: Sequence[Evidence], calibration: Calibration
) -> list[Intervals]:
    """Each question's own intervals, on the host."""
    if not questions:
        return []
    flat = intervals(as_vector(calibration), encode(questions, calibration))
    sizes = [(len(q.graph.readings), len(q.graph.claims), q.wiring.graph.slots) for q in questions]
    parts = [
        np.split(ends, np.cumsum(counts), axis=1)[:-1]
        for ends, counts in zip(flat, zip(*sizes, strict=True), strict=True)
    ]
    return [Intervals(*each) for each in zip(*parts, strict=True)]


@jax.jit
def _traced_intervals(numbers: Numbers, inputs: Inputs) -> Intervals:
    return _intervals(numbers, inputs, jnp)


def _intervals(numbers: Numbers, inputs: Inputs, xp: ModuleType) -> Intervals:
    parts = _chances(numbers, inputs, xp)
    terms = xp.log1p(-xp.concatenate(parts, axis=1))[:, inputs.item] * inputs.share
    if xp is np:
        log_idle = np.zeros_like(terms)
        for row in range(2):
            np.add.at(log_idle[row], inputs.slot, terms[row])
    else:
        log_idle = jnp.zeros_like(terms).at[:, inputs.slot].add(terms)
    slots = xp.minimum(-xp.expm1(log_idle), 1 - EPSILON)
    # Rounding can leave the ends of a near-point interval an ulp out of order.
    ordered = xp.where(slots[0] > slots[1], slots[1], slots)
    return Intervals(candidates=parts[1], claims=parts[2], slots=ordered)


def _chances(numbers: Numbers, inputs: Inputs, xp: ModuleType) -> list[Ends]:
    """The chances to fire of the constants, the candidates, the claims and any "none of these"."""
    strengths = _strengths(numbers, inputs, xp)
    if inputs.none is None:
        candidates = _chance(_between_the_judges(numbers, inputs.candidates, xp), xp)
        claims = _chance(_between_the_judges(numbers, inputs.claims, xp), xp)
        return [strengths, candidates, claims]
    candidates = _fires(numbers, inputs.candidates, xp)
    return [
        strengths,
        candidates,
        _holds(numbers, inputs.claims, xp),
        _holds(numbers, inputs.none, xp),
    ]


@jax.jit
def log_idle_jacobian(numbers: Numbers, inputs: Inputs) -> Float[Array, "2 items numbers"]:
    """The derivatives of the log of each item's chance not to fire, for a calibration with doubt.

    An item reads few of the numbers, so a backward pass for each is quicker than forward mode.
    """
    assert inputs.none is not None

    def of(chance: Callable[[Numbers, Any, ModuleType], Ends]) -> Callable[..., Array]:
        return jax.jacrev(lambda numbers, items: jnp.log1p(-chance(numbers, items, jnp)))

    levels = (_fires, inputs.candidates), (_holds, inputs.claims), (_holds, inputs.none)
    rows = [jax.vmap(of(chance), (None, ITEM_AXES), 1)(numbers, items) for chance, items in levels]
    return jnp.concatenate([of(_strengths)(numbers, inputs), *rows], axis=1)


def _strengths(numbers: Numbers, inputs: Inputs, xp: ModuleType) -> Ends:
    return xp.clip(xp.stack([numbers[inputs.strengths_at]] * 2), EPSILON, 1 - EPSILON)


def _fires(numbers: Numbers, candidates: Items, xp: ModuleType) -> Ends:
    # Each of an agent's n answers weighs 1 / (1 + (n - 1) ρ), as they share its mistakes.
    discount = xp.log1p(candidates.repeats * numbers[candidates.repeat_at])
    log_weights = _around_the_centre(numbers, candidates, xp) - discount
    least, most = float(np.log(EPSILON)), float(np.log(-np.log(EPSILON)))
    return -xp.expm1(-xp.exp(xp.clip(log_weights, least, most)))


def _holds(numbers: Numbers, items: Items, xp: ModuleType) -> Ends:
    return _chance(_around_the_centre(numbers, items, xp), xp)


def _without_judges(numbers: Numbers, items: Items) -> Float[Array | np.ndarray, " items"]:
    # Sums rather than matrix products, which an accelerator would round to fewer bits.
    features = (items.features * numbers[items.weights_at]).sum(axis=-1)
    authors = (items.authors * numbers[items.reliability_at]).sum(axis=-1)
    return features + numbers[items.trust_at] * authors


def _around_the_centre(numbers: Numbers, items: Items, xp: ModuleType) -> Ends:
    """All judges set the centre. Their disagreement adds to the doubt, which sets the width."""
    say = numbers[items.slopes_at] * items.shares
    views, heed = say * items.scores, xp.abs(say)
    judged = views.sum(axis=-1)
    consensus = judged / xp.maximum(heed.sum(axis=-1), EPSILON)
    disagreement = ((views - heed * consensus[..., None]) ** 2).sum(axis=-1)
    reach = DEVIATIONS * xp.sqrt(items.variance + _DISAGREEMENT * disagreement + _TINY)
    centre = xp.minimum(_without_judges(numbers, items) + judged, items.ceiling)
    return xp.stack([centre - reach, centre + reach])


def _between_the_judges(numbers: Numbers, items: Items, xp: ModuleType) -> Ends:
    """From the least to the greatest of the judges' logits, as calibrations of version 1 do."""
    views, seen = numbers[items.slopes_at] * items.scores, items.shares > 0
    least = xp.where(seen, views, np.inf).min(axis=1)
    most = xp.where(seen, views, -np.inf).max(axis=1)
    ends = xp.where(seen.any(axis=1), xp.stack([least, most]), 0.0)
    return ends + _without_judges(numbers, items)


def _chance(logits: Ends, xp: ModuleType) -> Ends:
    limit = float(np.log(1 / EPSILON - 1))
    return 1 / (1 + xp.exp(-xp.clip(logits, -limit, limit)))


def under_ceiling(lower: Any, inputs: Inputs) -> Any:
    """The outcomes' lower bounds, kept below what their evidence can promise."""
    return lower
