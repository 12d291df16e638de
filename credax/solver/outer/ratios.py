"""Bounds on the messages that flow towards a query, up to their scale.

For each two cells s and t of a message m, a ratio R has m[s] <= R[s, t]·m[t] in every member. A
ratio of 0 says that m[s] is 0, and `UNBOUNDED` says nothing. Evidence that scales a whole message
thus costs no precision, however rare it is.
"""

from collections.abc import Hashable, Mapping, Sequence
from math import prod
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.solver.compiler.structure.rows import Scope
from credax.solver.outer.tables import Table

# Other ratios than 0 and UNBOUNDED stay within this factor of 1, so that neither a product nor a
# sum can take one kind for another.
_RANGE, UNBOUNDED, _ZERO = 1e40, 1e140, 1e-90
# More than the rounding errors of one table's ratios, or of one transport.
ROUNDED_UP = 1 + 2e-12
# The most ratios in one array. More would tighten the bounds on wide networks, and take longer.
MOST_RATIOS = 2**21
# The most cells of a message whose ratios are also tightened by way of every third cell.
_MOST_CLOSED = 64

Sizes = Mapping[int, int]


class Message(NamedTuple):
    """`ratios` has the axes of `scope` twice. It is None if they would be too many."""

    scope: Scope
    ratios: Float[np.ndarray, "*cells"] | None


def spread(scope: Sequence[Hashable], array: np.ndarray, onto: Sequence[Hashable]) -> np.ndarray:
    """`array`, whose leading axes are `scope`, with leading axes that broadcast over `onto`."""
    order = sorted(range(len(scope)), key=lambda axis: onto.index(scope[axis]))
    array = array.transpose(*order, *range(len(scope), array.ndim))
    return array[tuple(slice(None) if each in scope else None for each in onto)]


def passed(messages: list[Message], table: Table, kept: Scope, sizes: Sizes) -> list[Message]:
    """The messages after they take in `table`, whose variables that are not `kept` are summed."""
    family = table.parents + table.own
    summed = set(family).difference(kept)
    joined = [m for m in messages if summed.intersection(m.scope) or set(m.scope) <= set(family)]
    others = [m for m in messages if not any(m is each for each in joined)]
    scope = tuple(dict.fromkeys(family + tuple(x for message in joined for x in message.scope)))
    left = tuple(x for x in scope if x not in summed)
    count = table.vertices.shape[-1]
    if not left:
        return others
    if (count * prod(sizes[x] for x in scope)) ** 2 > MOST_RATIOS:
        return [*others, Message(left, None)]

    # Each of the two cells tries each vertex, along one more pair of axes.
    vertex = max(scope) + 1
    scope = (vertex, *scope)
    entries = Message((*family, vertex), _quotients(table.vertices))
    ratios = product_ratios([*joined, entries], (), scope, sizes)
    for variable in summed.intersection(table.own):
        scope, ratios = _summed(scope, ratios, variable)
    # Two cells that use the same row use the same vertex.
    rows = table.vertices.shape[: len(table.parents)]
    possible = 1 - np.kron(np.eye(prod(rows)), 1 - np.eye(count)).reshape((*rows, count) * 2)
    ratios = ratios * spread(_twice((*table.parents, vertex)), possible, _twice(scope))
    scope, ratios = scope[1:], ratios.max((0, len(scope)))
    for variable in summed.intersection(table.parents):
        scope, ratios = _summed(scope, ratios, variable)

    square = ratios.reshape(prod(sizes[x] for x in scope), -1) * ROUNDED_UP
    np.fill_diagonal(square, np.minimum(square.diagonal(), 1))
    if len(square) <= _MOST_CLOSED:
        # No bound by way of a cell that is 0 is still no bound.
        square = (square[:, :, None] * np.maximum(square, 1 / _RANGE)).min(1) * ROUNDED_UP
    return [*others, Message(scope, _in_range(square).reshape(ratios.shape))]


def product_ratios(
    messages: list[Message], held: Scope, moving: Scope, sizes: Sizes
) -> Float[np.ndarray, "*cells"]:
    """The ratios of a product of messages, between cells that agree on the variables `held`.

    An axis that no message has is of length 1.
    """
    onto = (*held, *_twice(moving))
    result = np.ones([1] * len(onto))
    for scope, ratios in messages:
        if set(scope).issubset(held) and ratios is None:
            continue
        if ratios is None:
            scope = tuple(x for x in scope if x not in held)
            shape = [sizes[x] for x in scope]
            ratios = np.where(np.eye(prod(shape)), 1, UNBOUNDED).reshape(shape * 2)
        axes = [x if x in held else (side, x) for side, x in _twice(scope)]
        once = list(dict.fromkeys(axes))
        ratios = np.einsum(ratios, list(map(once.index, axes)), list(range(len(once))))
        result = _in_range(result * spread(once, ratios, onto))
    return result


def _twice(scope: Scope) -> list[tuple[int, int]]:
    return [(side, variable) for side in (0, 1) for variable in scope]


def _in_range(ratios: np.ndarray) -> np.ndarray:
    return np.where(ratios > _RANGE, UNBOUNDED, np.maximum(ratios, (ratios > _ZERO) / _RANGE))


def _quotients(entries: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", over="ignore"):
        quotients = np.divide.outer(np.where(entries > 0, entries, 1), entries)
    positive = (entries > 0).reshape(entries.shape + (1,) * entries.ndim)
    return _in_range(quotients.clip(1 / _RANGE, UNBOUNDED)) * positive


def _summed(scope: Scope, ratios: np.ndarray, variable: int) -> tuple[Scope, np.ndarray]:
    """The ratios after a sum over `variable`, whose values are added in pairs.

    Given p0 <= min(a·n0, b·n1) and p1 <= min(c·n0, d·n1), the quotient (p0 + p1) / (n0 + n1) is
    greatest where one p meets both of its limits: at n1 / n0 = a / b or c / d.
    """
    axis = scope.index(variable)
    ratios = np.moveaxis(ratios, (axis, len(scope) + axis), (0, 1))
    while len(ratios) > 1:
        if len(ratios) % 2:  # The last value is split into two halves.
            ratios = np.concatenate([ratios[:-1], ratios[-1:] / 2, ratios[-1:] / 2])
            ratios = np.concatenate([ratios[:, :-1], ratios[:, -1:] * 2, ratios[:, -1:] * 2], 1)
        a, b, c, d = (np.maximum(ratios[i::2, j::2], 1 / UNBOUNDED) for i in (0, 1) for j in (0, 1))
        with np.errstate(over="ignore"):
            peaks = [
                (np.minimum(a, b * t) + np.minimum(c, d * t)) / (1 + t) for t in (a / b, c / d)
            ]
        ratios = _in_range(np.maximum(*peaks))
    return scope[:axis] + scope[axis + 1 :], ratios[0, 0]
