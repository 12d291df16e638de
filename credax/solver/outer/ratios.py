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
from credax.solver.outer import EPSILON
from credax.solver.outer.tables import Table

# Other ratios than 0 and UNBOUNDED stay within this factor of 1, so that neither a product nor a
# sum can take one kind for another.
_RANGE, UNBOUNDED, _ZERO = 1e40, 1e140, 1e-90
# The pair of axes along which each of two cells tries each vertex of its row.
_VERTEX = -2

Sizes = Mapping[int, int]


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


def product_ratios(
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
    return Message(scope, product_ratios(factors, (), scope)) if factors[1:] else factors[0]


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
    return Message(kept, product_ratios([factor], (variable,), kept).max(0))


def _unbounded(variable: int, sizes: Sizes) -> Message:
    return Message((variable,), np.where(np.eye(sizes[variable]), 1, UNBOUNDED))


def _twice(scope: Scope) -> list[tuple[int, int]]:
    return [(side, variable) for side in (0, 1) for variable in scope]


def _in_range(ratios: np.ndarray) -> np.ndarray:
    """Raised by more than rounding has just lost, and then to a value that a ratio may have."""
    raised = np.maximum(ratios * (1 + 16 * EPSILON), 1 / _RANGE) * (ratios > _ZERO)
    return np.where(raised > _RANGE, UNBOUNDED, raised)


def _quotients(entries: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", over="ignore"):
        quotients = np.divide.outer(np.where(entries > 0, entries, 1), entries)
    positive = (entries > 0).reshape(entries.shape + (1,) * entries.ndim)
    return _in_range(quotients.clip(1 / _RANGE, UNBOUNDED)) * positive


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
        a, b, c, d = (np.maximum(ratios[i::2, j::2], 1 / UNBOUNDED) for i in (0, 1) for j in (0, 1))
        with np.errstate(over="ignore"):
            peaks = [
                (np.minimum(a, b * t) + np.minimum(c, d * t)) / (1 + t) for t in (a / b, c / d)
            ]
        ratios = _in_range(np.maximum(*peaks))
    return Message(scope[:axis] + scope[axis + 1 :], ratios[0, 0])
