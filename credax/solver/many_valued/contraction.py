"""Variable elimination on dense arrays, and its gradient.

An array's scope lists its axes by number, in increasing order. A last axis of lanes follows them.
"""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from credax.solver.compiler.structure.rows import Scope
from credax.solver.compiler.treewidth import TooWide, elimination_order

# The cells of all the products, for one search. Each takes 8 bytes, and a few nanoseconds a step.
MAX_CELLS = 2**23


def too_wide(width: int) -> TooWide:
    cause = f"the network is too large to solve exactly: it needs over {MAX_CELLS:,} table cells"
    return TooWide(cause, width, "Remove links between distant variables.")


class _Step(NamedTuple):
    """Multiply two arrays and sum over the axes `summed`. The result becomes the next array.

    The shapes are those that the two and the result take to broadcast, without their lanes.
    """

    operands: tuple[int, int]
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    summed: tuple[int, ...]
    result_shape: tuple[int, ...]


class Contraction:
    """The product of arrays with these `scopes`, summed over every axis but `kept`.

    Raises `TooWide` if that takes more than `MAX_CELLS`, and builds no array to find out.
    """

    def __init__(self, scopes: Sequence[Scope], sizes: Mapping[int, int], kept: int) -> None:
        self._sizes, self._scopes = sizes, list(scopes)
        self._steps: list[_Step] = []
        self.cells = 0
        # The arrays that are still to be multiplied, and those among them that have each axis.
        self._waiting = set(range(len(scopes)))
        self._holders: dict[int, set[int]] = {axis: set() for axis in sizes}
        for number, scope in enumerate(scopes):
            for axis in scope:
                self._holders[axis].add(number)
        for axis in elimination_order(scopes, keep=[kept]):
            self._multiply(self._holders[axis], kept)
        self._multiply(self._waiting, kept)

    def _multiply(self, numbers: set[int], kept: int) -> None:
        """Smallest first. An axis is summed as soon as no other array has it."""
        queue = sorted(numbers, key=lambda number: (self._cells(self._scopes[number]), number))
        while len(queue) > 1:
            pair, result = (queue[0], queue[1]), len(self._scopes)
            left, right = (self._scopes[number] for number in pair)
            union = sorted({*left, *right})
            self.cells += self._cells(union)
            if self.cells > MAX_CELLS:
                raise too_wide(len(union) - 1)
            for axis in union:
                self._holders[axis].difference_update(pair)
            scope = tuple(axis for axis in union if axis == kept or self._holders[axis])
            for axis in scope:
                self._holders[axis].add(result)
            step = _Step(
                operands=pair,
                shapes=(self._shape(left, union), self._shape(right, union)),
                summed=tuple(place for place, axis in enumerate(union) if axis not in scope),
                result_shape=self._shape(scope, union),
            )
            self._steps.append(step)
            self._scopes.append(scope)
            self._waiting.difference_update(pair)
            self._waiting.add(result)
            queue[:2] = [result]

    def _cells(self, scope: Sequence[int]) -> int:
        return prod(self._sizes[axis] for axis in scope)

    def _shape(self, scope: Scope, union: Sequence[int]) -> tuple[int, ...]:
        return tuple(self._sizes[axis] if axis in scope else 1 for axis in union)

    def forward(self, arrays: Sequence[Any]) -> list[Any]:
        """`arrays` and the result of each step. The last is the whole contraction."""
        values = list(arrays)
        for step in self._steps:
            left, right = _operands(step, values)
            product = left * right
            values.append(product.sum(step.summed, product.dtype) if step.summed else product)
        return values

    def backward(self, values: Sequence[Any], weights: Any, wanted: int, xp: Any) -> list[Any]:
        """The gradient of the weighted result by each of the first `wanted` arrays."""
        gradients = {len(values) - 1: weights}
        inputs = len(values) - len(self._steps)
        for result, step in reversed(list(enumerate(self._steps, inputs))):
            above = gradients.pop(result).reshape(*step.result_shape, -1)
            others = _operands(step, values)[::-1]
            for number, shape, other in zip(step.operands, step.shapes, others, strict=True):
                if wanted <= number < inputs:
                    continue
                terms = above * other
                summed = tuple(k for k, size in enumerate(shape) if size < terms.shape[k])
                gradient = terms.sum(summed, keepdims=True) if summed else terms
                if gradient.shape[:-1] != shape:
                    gradient = xp.broadcast_to(gradient, (*shape, gradient.shape[-1]))
                gradients[number] = gradient
        return [gradients[number] for number in range(wanted)]


def _operands(step: _Step, values: Sequence[Any]) -> tuple[Any, Any]:
    (left, right), (left_shape, right_shape) = step.operands, step.shapes
    return values[left].reshape(*left_shape, -1), values[right].reshape(*right_shape, -1)
