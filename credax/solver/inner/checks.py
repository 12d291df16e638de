"""The checks of a witness, in NumPy and float64, from its table rows and nothing else.

They read a circuit's outputs at the witness as *pairs* (fails, holds): first the query's, and then
each constraint's.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from credax.solver.compiler.problem import IntervalEnds
from credax.solver.inner.optimum import FAINTEST, residuals

# The largest residual that a witness may have.
TOLERANCE = 1e-5
# A constraint is strained if its odds miss an end's by this share, however small its residual.
_STRAIN = 3e-4
# A row may move the query by this much in order to relieve a strained constraint.
_HARMLESS = 3e-4
# A condition or an interval's end this near 0 is within reach of the tolerance.
VANISHING = 1e-4
# Strained constraints that are differentiated at once. Each takes a copy of the circuit's nodes.
_AT_ONCE = 16

Pairs = Float[np.ndarray, "... pairs 2"]
Ends = Float[np.ndarray, "... constraints"]
# From weights on the flattened pairs to the gradient of each weighted sum.
Jacobian = Callable[[Float[np.ndarray, "outputs sums"]], Float[np.ndarray, "rows sums"]]


class Checked(NamedTuple):
    """The query's `value`, the `mass` of the evidence, and the largest residual.

    `rarest` is the least mass that the condition of any constraint has.
    """

    value: Any
    mass: Any
    violation: Any
    rarest: Any

    @property
    def sound(self) -> Any:
        return (self.violation <= TOLERANCE) & (self.mass >= FAINTEST)


def exact_rows(rough: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Rows in float64. One that rests at the rounded end of its box moves to the true end."""
    rows = rough.astype(np.float64).clip(low, high)
    for end in (low, high):
        rows = np.where(rough == end.astype(rough.dtype), end, rows)
    return rows


def check(pairs: Pairs, lower: Ends, upper: Ends) -> Checked:
    fails, holds = pairs[..., 0], pairs[..., 1]
    masses = fails + holds
    with np.errstate(all="ignore"):
        off = residuals(fails[..., 1:], holds[..., 1:], masses[..., :1], lower, upper)
        return Checked(
            value=holds[..., 0] / masses[..., 0],
            mass=masses[..., 0],
            violation=np.maximum(off.under, off.over).max(-1, initial=0),
            rarest=masses[..., 1:].min(-1, initial=1),
        )


def strained(pairs: Pairs, lower: Ends, upper: Ends) -> Bool[np.ndarray, "... constraints"]:
    """The constraints that are missed by much, measured by their own masses alone."""
    with np.errstate(all="ignore"):
        off = residuals(pairs[..., 1:, 0], pairs[..., 1:, 1], 0, lower, upper)
        return (off.under > _STRAIN) | (off.over > _STRAIN)


def exploits_tolerance(
    rows: Float[np.ndarray, " rows"],
    pairs: Pairs,
    jacobian: Jacobian,
    ends: IntervalEnds,
    any_member: bool,
) -> bool:
    """Whether a witness owes its value to a constraint that it breaks.

    A sentence on an event or a condition of probability 1e-6 has a small residual whatever the rows
    are, and yet it may pin down a row that the query depends on. So for each strained constraint,
    the rows must be able to meet it, to first order, by moves that leave the query nearly as it is.
    If `any_member` will do, they may move anywhere in their boxes.
    """
    if not any_member and _escapes_a_rare_condition(pairs, ends):
        return True
    (fails, holds), mass = pairs[0], pairs[0].sum()
    by_query = np.zeros((pairs.size, 1))
    by_query[:2, 0] = -holds / mass, fails / mass
    with np.errstate(divide="ignore", over="ignore"):
        harmless = np.inf if any_member else _HARMLESS * mass / np.abs(jacobian(by_query)[:, 0])
    rise = np.minimum(ends.row_upper - rows, harmless)
    fall = np.minimum(rows - ends.row_lower, harmless)

    # A constraint's excess is a weighted sum of its pair, and should be 0 at most.
    under = ends.lower * pairs[1:, 0] > (1 - ends.lower) * pairs[1:, 1]
    weights = np.where(under, [ends.lower, ends.lower - 1], [-ends.upper, 1 - ends.upper]).T
    terms = weights * pairs[1:]
    excess = terms.sum(1) - _STRAIN * np.abs(terms).sum(1)
    broken = np.flatnonzero(excess > 0)
    for first in range(0, len(broken), _AT_ONCE):
        chunk = broken[first : first + _AT_ONCE]
        by_excess = np.zeros((*pairs.shape, len(chunk)))
        by_excess[1 + chunk, :, np.arange(len(chunk))] = weights[chunk]
        slopes = jacobian(by_excess.reshape(pairs.size, -1))
        relief = fall @ np.maximum(slopes, 0) + rise @ np.maximum(-slopes, 0)
        if (relief < excess[chunk]).any():
            return True
    return False


def has_tangled_ends(lower: Ends, upper: Ends) -> Bool[np.ndarray, "..."]:
    """Whether one constraint keeps an event barely possible, while another makes one rare or
    impossible. Such ends hold each other in place, which no single one's slopes show.
    """
    keeping, capping = _vanishing(lower, 1 - upper), _capping(lower, upper)
    are_several = (keeping | capping).sum(-1) > 1
    return np.asarray(keeping.any(-1) & capping.any(-1) & are_several)


def _escapes_a_rare_condition(pairs: Pairs, ends: IntervalEnds) -> bool:
    """A sentence can always be met by making its condition impossible, but not while another one,
    such as P(r) >= 1e-6, may be keeping that condition possible.
    """
    lower, upper = ends.lower, ends.upper
    keeping = _vanishing(lower, 1 - upper)
    masses, broken = pairs[1:].sum(1), strained(pairs, lower, upper)
    while_rare = keeping.any() and broken[masses < VANISHING].any()
    by_vanishing = broken[keeping].any() and (masses == 0).any()
    # Among tangled ends that keep some event rare, even a tiny excess can free the query.
    is_delicate = has_tangled_ends(lower, upper) and _vanishing(upper, 1 - lower).any()
    while_tangled = is_delicate and broken[keeping | _capping(lower, upper)].any()
    return bool(while_rare or by_vanishing or while_tangled)


def _vanishing(first: Ends, second: Ends) -> Bool[np.ndarray, "... constraints"]:
    """The constraints for which either of two chances is tiny, and yet not 0."""
    return ((first > 0) & (first < VANISHING)) | ((second > 0) & (second < VANISHING))


def _capping(lower: Ends, upper: Ends) -> Bool[np.ndarray, "... constraints"]:
    """The constraints that make their event, or its opposite, rare or impossible."""
    return (upper < VANISHING) | (1 - lower < VANISHING)
