"""Bounds on the messages that flow towards a query, and comparing payoffs on all that they allow.

For each two cells s and t of a message m, a ratio R has m[s] <= R[s, t]·m[t] in every member. A
ratio of 0 says that m[s] is 0, and `_UNBOUNDED` says nothing. Evidence that scales a whole message
thus costs no precision, however rare it is.
"""

from collections.abc import Hashable, Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.structure import Scope
from credax.solver.outer import EPSILON

# Other ratios than 0 and _UNBOUNDED stay within this factor of 1, so that neither a product nor a
# sum can take one kind for another.
_RANGE, _UNBOUNDED, _ZERO = 1e40, 1e140, 1e-90
# The pair of axes along which each of two cells tries each vertex of its row.
_VERTEX = -2

Sizes = Mapping[int, int]

# How strongly a flow prefers low ratios. A sharper one is tighter, but needs more balancings.
_SHARPNESS, _BALANCINGS = 8.0, 6
# Beside the largest, smaller amounts are rounded to this or to 0, so that nothing underflows.
_LEAST = 1e-40

# Each block of cells is compared by itself, at each node of a search.
Payoffs = Float[np.ndarray, "blocks cells nodes"]


class Table(NamedTuple):
    """P(own | parents), cut to the values that the evidence allows. An observed variable has no
    axis, so `own` may be empty. A row with fewer vertices than the others repeats some.
    """

    parents: Scope
    own: Scope
    vertices: Float[np.ndarray, "*family vertices"]


class Message(NamedTuple):
    """A factor of the ratios of the whole message. `ratios` has the axes of `scope` twice."""

    scope: Scope
    ratios: Float[np.ndarray, "*cells"]


def spread(scope: Sequence[Hashable], array: np.ndarray, onto: Sequence[Hashable]) -> np.ndarray:
    """`array`, whose leading axes are `scope`, with leading axes that broadcast over `onto`."""
    order = sorted(range(len(scope)), key=lambda axis: onto.index(scope[axis]))
    array = array.transpose(*order, *range(len(scope), array.ndim))
    return array[tuple(slice(None) if each in scope else None for each in onto)]


def passed(
    messages: list[Message], table: Table, kept: Scope, sizes: Sizes, most: int
) -> list[Message]:
    """The factors after they take in `table`, whose variables that are not `kept` are summed.

    No array gets more than `most` ratios.
    """
    parents, own, vertices = table
    sizes = {**sizes, _VERTEX: vertices.shape[-1]}
    summed = [x for x in own + parents if x not in kept]

    def fits(factors: list[Message]) -> bool:
        return prod(sizes[x] for x in _scope(factors)) ** 2 <= most

    if vertices.size**2 > most:
        messages = messages + [_unbounded(x, sizes) for x in parents + own]
    else:
        entries = Message((*parents, *own, _VERTEX), _quotients(vertices))
        below = [message for message in messages if own and own[0] in message.scope]
        # The sum over a row's values is tighter while each of the two cells keeps to one vertex.
        if own and own[0] in summed and fits([entries, *below]):
            entries = _summed([entries, *below], summed.pop(0))
            messages = [message for message in messages if own[0] not in message.scope]
        messages = [*messages, _at_any_vertex(entries, parents, sizes)]

    for variable in summed:
        bucket = [message for message in messages if variable in message.scope]
        messages = [message for message in messages if variable not in message.scope]
        if fits(bucket):
            messages.append(_summed(bucket, variable))
        else:
            messages += [_apart(message, variable) for message in bucket]
    by_scope: dict[frozenset[int], list[Message]] = {}
    for message in (message for message in messages if message.scope):
        by_scope.setdefault(frozenset(message.scope), []).append(message)
    return [_joined(alike) for alike in by_scope.values()]


def _product_ratios(
    messages: list[Message], held: Scope, moving: Scope
) -> Float[np.ndarray, "*cells"]:
    """The ratios of a product of messages, between cells that agree on the variables `held`.

    An axis that no message has is of length 1.
    """
    onto = (*held, *_twice(moving))
    result = np.ones([1] * len(onto))
    for scope, ratios in messages:
        axes = [x if x in held else (side, x) for side, x in _twice(scope)]
        once = list(dict.fromkeys(axes))
        ratios = np.einsum(ratios, list(map(once.index, axes)), list(range(len(once))))
        result = _in_range(result * spread(once, ratios, onto))
    return result


def _scope(factors: list[Message]) -> Scope:
    return tuple(dict.fromkeys(x for factor in factors for x in factor.scope))


def _joined(factors: list[Message]) -> Message:
    scope = _scope(factors)
    return Message(scope, _product_ratios(factors, (), scope)) if factors[1:] else factors[0]


def _at_any_vertex(entries: Message, parents: Scope, sizes: Sizes) -> Message:
    """The worst ratios over all pairs of vertices. Cells of the same row have the same vertex."""
    rows, count = [sizes[x] for x in parents], sizes[_VERTEX]
    possible = 1 - np.kron(np.eye(prod(rows)), 1 - np.eye(count)).reshape((*rows, count) * 2)
    scope, ratios = entries
    ratios = ratios * spread(_twice((*parents, _VERTEX)), possible, _twice(scope))
    axis = scope.index(_VERTEX)
    return Message(scope[:axis] + scope[axis + 1 :], ratios.max((axis, len(scope) + axis)))


def _apart(factor: Message, variable: int) -> Message:
    """A factor of a sum that is too large: no quotient of sums passes that of its worst term."""
    kept = tuple(x for x in factor.scope if x != variable)
    return Message(kept, _product_ratios([factor], (variable,), kept).max(0))


def _unbounded(variable: int, sizes: Sizes) -> Message:
    return Message((variable,), np.where(np.eye(sizes[variable]), 1, _UNBOUNDED))


def _twice(scope: Scope) -> list[tuple[int, int]]:
    return [(side, variable) for side in (0, 1) for variable in scope]


def _in_range(ratios: np.ndarray) -> np.ndarray:
    """Raised by more than rounding has just lost, and then to a value that a ratio may have."""
    raised = np.maximum(ratios * (1 + 16 * EPSILON), 1 / _RANGE) * (ratios > _ZERO)
    return np.where(raised > _RANGE, _UNBOUNDED, raised)


def _quotients(entries: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", over="ignore"):
        quotients = np.divide.outer(np.where(entries > 0, entries, 1), entries)
    positive = (entries > 0).reshape(entries.shape + (1,) * entries.ndim)
    return _in_range(quotients.clip(1 / _RANGE, _UNBOUNDED)) * positive


def _summed(factors: list[Message], variable: int) -> Message:
    """The product of `factors`, summed over `variable`, whose values are added in pairs.

    Given p0 <= min(a·n0, b·n1) and p1 <= min(c·n0, d·n1), the quotient (p0 + p1) / (n0 + n1) is
    greatest where one p meets both of its limits: at n1 / n0 = a / b or c / d.
    """
    scope, ratios = _joined(factors)
    axis = scope.index(variable)
    ratios = np.moveaxis(ratios, (axis, len(scope) + axis), (0, 1))
    while len(ratios) > 1:
        if len(ratios) % 2:  # The last value is split into two halves.
            ratios = np.concatenate([ratios[:-1], ratios[-1:] / 2, ratios[-1:] / 2])
            ratios = np.concatenate([ratios[:, :-1], ratios[:, -1:] * 2, ratios[:, -1:] * 2], 1)
        positive = np.maximum(ratios, 1 / _UNBOUNDED)
        a, b, c, d = (positive[i::2, j::2] for i in (0, 1) for j in (0, 1))
        with np.errstate(over="ignore"):
            turns = a / b, c / d
            peaks = [(np.minimum(a, b * t) + np.minimum(c, d * t)) / (1 + t) for t in turns]
        ratios = _in_range(np.maximum(*peaks))
    return Message(scope[:axis] + scope[axis + 1 :], ratios[0, 0])


class Transport:
    """Flows among the cells over `moving`, in a block for each setting of the variables `held`.

    Masses are measured in units of `centre`, a positive message among those that are allowed.
    To bound gain·m / loss·m, each cell's gain flows to cells of loss. A unit that flows from s to t
    is worth at most R[s, t] units there, so the most heavily loaded cell gives a bound. Every flow
    is sound, and a few of Sinkhorn's balancings find a good one.
    """

    def __init__(
        self, messages: list[Message], held: Scope, moving: Scope, sizes: Sizes, centre: np.ndarray
    ) -> None:
        cells = prod(sizes[x] for x in moving)
        self.centre = centre = centre.reshape(-1, cells, 1)
        shape = [sizes[x] for x in held + moving * 2]
        ratios = np.broadcast_to(_product_ratios(messages, held, moving), shape)
        ratios = ratios.reshape(-1, cells, cells)
        scaled = np.maximum(ratios * centre.swapaxes(1, 2) / centre, 1)
        logs, mass = np.log(scaled), centre / centre.sum(1, keepdims=True)
        typical = mass.swapaxes(1, 2) @ np.minimum(logs, 3) @ mass + 0.02
        # The weights fall at least as fast as the squares of the ratios, but slowly once tiny.
        exponent = np.minimum(logs * _SHARPNESS / typical, 60) + 2 * logs
        self.weight = np.exp(-exponent) * ((ratios < _UNBOUNDED) & (scaled < 1 / _LEAST))
        self.cost = (self.weight * scaled).swapaxes(1, 2).copy()

    def least_cover(self, gain: Payoffs, loss: Payoffs) -> Float[np.ndarray, "blocks 1 nodes"]:
        """A share k, from 0 to 1, for which k·gain·m <= loss·m on every message m."""
        gaining, gain, loss = gain > 0, gain * self.centre, loss * self.centre
        scale = (gain + loss).max(1, keepdims=True) + 1 / _UNBOUNDED
        gain, loss = np.maximum(gain / scale, _LEAST * gaining), loss / scale
        losing = loss > _LEAST
        share, load = loss * losing, np.full(scale.shape, _UNBOUNDED)
        stranded = (gaining & (self.weight @ share == 0)).any(1, keepdims=True)
        for _ in range(_BALANCINGS):
            # The flow from s to t is gain[s]·weight[s, t]·share[t], over its sum for all t.
            share = share / np.maximum(share.max(1, keepdims=True), 1 / _UNBOUNDED)
            share = np.maximum(share, _LEAST) * losing
            arriving = self.cost @ (gain / np.maximum(self.weight @ share, _UNBOUNDED**-2))
            loads = arriving * share / np.maximum(loss, _LEAST)
            load = np.minimum(load, loads.max(1, keepdims=True))
            share = loss / np.maximum(arriving, 1 / _UNBOUNDED)
        is_bounded = ~stranded & (load < 1 / _LEAST)
        return is_bounded / np.maximum(rounded_up(load, 2 * gain.shape[1] + 16), 1)

    def above_both(self, one: Payoffs, other: Payoffs) -> Payoffs:
        """Payoffs that are worth as much as the better of the two, on every message.

        Where `other` has a gain over `one` and where it has a loss, they are mixed in different
        proportions. Those are the chord of the maximum between the extreme quotients of gain and
        loss. If `one` always wins it is returned, and with no ratios this is the cellwise maximum.
        """
        gain, loss = np.maximum(other - one, 0), np.maximum(one - other, 0)
        covers = self.least_cover(np.dstack([gain, loss]), np.dstack([loss, gain]))
        of_gain, of_loss = np.split(covers, 2, axis=2)
        open_gain, open_loss = 1 - of_gain, np.maximum(1 - of_loss, EPSILON)
        whole = open_gain + of_gain * open_loss
        own_share = np.where(gain > 0, of_gain, 1) * open_loss / whole
        other_share = np.where(gain > 0, 1, of_loss) * open_gain / whole
        return rounded_up(one * own_share, 8) + rounded_up(other * other_share, 8)


def rounded_up(payoffs: np.ndarray, steps: int) -> np.ndarray:
    """Raised by more than so many steps of a sum or a product can then lose to rounding."""
    return payoffs + np.abs(payoffs) * ((steps + 2) * EPSILON)
