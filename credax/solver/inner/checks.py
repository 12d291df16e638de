"""The checks of a witness, which no search is trusted to make for itself.

They read a circuit's outputs at the witness as *pairs* (fails, holds): first the query's, and then
each constraint's. Outside a trace those are evaluated again, in NumPy and float64.
"""

from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from credax.solver.compiler.problem import IntervalEnds, Jacobian
from credax.solver.optimum import CONVERGED, FAINT, FAINTEST, LocalOptimum

# A search has converged when its largest residual, and the share still to be gained to first
# order, are below these.
VIOLATION, GAP = 2e-6, 5e-5
# The largest residual that a witness may have.
TOLERANCE = 1e-5
# A constraint is strained if its odds miss an end's by this share, however small its residual.
_STRAIN = 3e-4
# A row may move the query by this much in order to relieve a strained constraint.
_HARMLESS = 3e-4
# A condition or an interval's end this near 0 is within reach of the tolerance.
VANISHING = 1e-4
# Box ends at 0 or 1 move inwards by this share of the box, so that no condition loses all its mass.
# Those at 0 move less where a constraint has an end below `_SMALL_END`.
INSET, _SMALL_END = 1e-6, 1e-2
# Nearer to 1 than this, float32 keeps about one digit of a probability's complement.
_NEARLY_SURE = 5e-7
# Strained constraints that are differentiated at once. Each takes a copy of the circuit's nodes.
_AT_ONCE = 16

Pairs = Float[Any, "... pairs 2"]
Ends = Float[Any, "... constraints"]


class Residuals(NamedTuple):
    """How far each constraint is under its lower and over its upper end, and 1 / each scale."""

    under: Any
    over: Any
    under_scale: Any
    over_scale: Any


def residuals(fails: Any, holds: Any, mass: Any, lower: Any, upper: Any) -> Residuals:
    """A sentence l <= holds / (fails + holds) <= u in linear form, as two residuals

        (l·fails − (1 − l)·holds) / scale <= 0        ((1 − u)·holds − u·fails) / scale <= 0

    whose scale is the sum of the two terms and the `mass` of the evidence. It is never the mass of
    the condition alone, which may go to zero, and shrinking the evidence cannot hide a violation.
    """
    asked, given = lower * fails, (1 - lower) * holds
    taken, allowed = (1 - upper) * holds, upper * fails
    scales = 1 / (asked + given + mass), 1 / (taken + allowed + mass)
    return Residuals((asked - given) * scales[0], (taken - allowed) * scales[1], *scales)


def inset_boxes(ends: IntervalEnds, reach: float = 1) -> tuple[Any, Any]:
    """The boxes without what lies within `reach` insets of 0 and 1."""
    xp = ends.lower.__array_namespace__()
    stated = xp.concatenate([ends.lower, ends.upper], -1)
    least_end = xp.where(stated > 0, stated, 1).min(-1, keepdims=True, initial=1)
    from_zero = reach * INSET * xp.minimum(least_end / _SMALL_END, 1) * ends.row_upper
    from_one = reach * INSET * (1 - ends.row_lower)
    return xp.maximum(ends.row_lower, from_zero), xp.minimum(ends.row_upper, 1 - from_one)


def on_edges(rows: Float[Any, "problems 2 rows"], ends: IntervalEnds) -> Any:
    """The witnesses, with the rows that an inset kept off 0 or 1 moved there."""
    xp, (low, high) = rows.__array_namespace__(), inset_boxes(ends, reach=2)
    rows = xp.where(rows >= high[:, None], ends.row_upper[:, None], rows)
    return xp.where(rows <= low[:, None], ends.row_lower[:, None], rows)


def beyond_float32(optima: LocalOptimum, ends: IntervalEnds) -> Bool[Any, "problems 2"]:
    """Where the evidence is too faint for float32, or an end lies too close below 1."""
    stated = ends.lower.__array_namespace__().concatenate(ends, -1)
    is_nearly_sure = (stated > 1 - _NEARLY_SURE) & (stated < 1)
    return (optima.mass < FAINT) | is_nearly_sure.any(-1, keepdims=True)


def after_inset(optima: LocalOptimum, pairs: Pairs, ends: IntervalEnds) -> tuple[LocalOptimum, Any]:
    """For sequential LP: its optima, less any doubtful claim to converge, and which are reliable.

    It can stall among tangled ends, and it keeps every condition possible. One that has become
    very rare may do better still at probability 0, where its sentence says nothing.
    """
    withheld = (optima.row_slopes * (on_edges(optima.rows, ends) - optima.rows)).sum(-1)
    is_tangled = _has_tangled_ends(ends.lower, ends.upper)[:, None]
    optima = optima.doubted(is_tangled | (withheld > _HARMLESS))
    rarest_condition = pairs[..., 1:, :].sum(-1).min(-1)
    is_plain = (rarest_condition >= VANISHING) & ~beyond_float32(optima, ends)
    return optima, is_plain & (optima.outcome == CONVERGED)


def may_exploit_tolerance(pairs: Pairs, middle: Pairs, ends: IntervalEnds) -> Bool[Any, "... 2"]:
    """The cautious form of `exploits_tolerance` for a trace, which needs no derivatives.

    It holds if a strained constraint is about anything rare: going by its own ends, by its masses
    at the `middle` of the boxes, or by its condition at the witness while any end is rare.
    """
    stated = ends.lower.__array_namespace__().concatenate(ends, -1)
    lower, upper = ends.lower[:, None], ends.upper[:, None]
    by_ends = are_rare(lower, upper) | are_rare(1 - lower, 1 - upper)
    by_masses = are_rare(middle[:, None, 1:, 0], middle[:, None, 1:, 1])
    any_end_is_rare = are_rare(stated, 1 - stated).any(-1)[:, None, None]
    by_condition = any_end_is_rare & (pairs[..., 1:, :].sum(-1) < VANISHING)
    return (strained(pairs, lower, upper) & (by_ends | by_masses | by_condition)).any(-1)


def violation(pairs: Pairs, lower: Ends, upper: Ends) -> Float[np.ndarray, "..."]:
    """The largest residual, or infinity where the evidence is too faint to tell."""
    mass = pairs[..., :1, :].sum(-1)
    off = residuals(pairs[..., 1:, 0], pairs[..., 1:, 1], mass, lower, upper)
    largest = np.maximum(off.under, off.over).max(-1, initial=0)
    return np.where(mass[..., 0] >= FAINTEST, largest, np.inf)


def strained(pairs: Pairs, lower: Ends, upper: Ends) -> Bool[Any, "... constraints"]:
    """The constraints that are missed by much, measured by their own masses alone."""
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


def _has_tangled_ends(lower: Ends, upper: Ends) -> Bool[Any, "..."]:
    """Whether one constraint keeps an event barely possible, while another makes one rare or
    impossible. Such ends hold each other in place, which no single one's slopes show.
    """
    keeping, capping = are_rare(lower, 1 - upper), _capping(lower, upper)
    are_several = (keeping | capping).sum(-1) > 1
    return keeping.any(-1) & capping.any(-1) & are_several


def _escapes_a_rare_condition(pairs: Pairs, ends: IntervalEnds) -> bool:
    """A sentence can always be met by making its condition impossible, but not while another one,
    such as P(r) >= 1e-6, may be keeping that condition possible.
    """
    lower, upper = ends.lower, ends.upper
    keeping = are_rare(lower, 1 - upper)
    masses, broken = pairs[1:].sum(1), strained(pairs, lower, upper)
    while_rare = keeping.any() and broken[masses < VANISHING].any()
    by_vanishing = broken[keeping].any() and (masses == 0).any()
    # Among tangled ends that keep some event rare, even a tiny excess can free the query.
    is_delicate = _has_tangled_ends(lower, upper) and are_rare(upper, 1 - lower).any()
    while_tangled = is_delicate and broken[keeping | _capping(lower, upper)].any()
    return bool(while_rare or by_vanishing or while_tangled)


def are_rare(first: Ends, second: Ends) -> Bool[Any, "... constraints"]:
    """Where either of two chances is tiny, and yet not 0."""
    return ((first > 0) & (first < VANISHING)) | ((second > 0) & (second < VANISHING))


def _capping(lower: Ends, upper: Ends) -> Bool[Any, "... constraints"]:
    """The constraints that make their event, or its opposite, rare or impossible."""
    return (upper < VANISHING) | (1 - lower < VANISHING)
