"""Variable elimination on dense arrays, and its gradient.

An array's scope lists its axes by number, in increasing order. A last axis of lanes follows them.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

from credax.solver.compiler.treewidth import TooWide, elimination_order

# The cells of all the products, for one search. Each takes 8 bytes, and a few nanoseconds a step.
MAX_CELLS = 2**23


def check_cells(cells: int, width: int) -> None:
    if cells > MAX_CELLS:
        size = f"the network is too large to solve exactly: it needs over {MAX_CELLS:,} table cells"
        raise TooWide(size, width, "Remove links between distant variables.")


class _Step(NamedTuple):
    """Multiply two arrays and sum over the axes `summed`. The result becomes the next array.

    `shapes` are those that the two and the result take to broadcast, without their lanes.
    """

    operands: list[int]
    shapes: list[list[int]]
    summed: tuple[int, ...]

    def read(self, values: Sequence[Any]) -> tuple[Any, Any]:
        (left, right), (left_shape, right_shape, _) = self.operands, self.shapes
        return values[left].reshape(*left_shape, -1), values[right].reshape(*right_shape, -1)


class Contraction:
    """The product of arrays with these `scopes`, summed over every axis but `kept`.

    Raises `TooWide` if that takes more than `MAX_CELLS`, and builds no array to find out.
    """

    def __init__(self, scopes: list[list[int]], sizes: Mapping[int, int], kept: int) -> None:
        self._sizes, self._scopes, self._kept = sizes, list(scopes), kept
        self._steps: list[_Step] = []
        self.cells = 0
        # For each axis, the arrays that have it and are still to be multiplied.
        self._holders: dict[int, set[int]] = defaultdict(set)
        for number, scope in enumerate(scopes):
            for axis in scope:
                self._holders[axis].add(number)
        for axis in elimination_order(scopes, keep=[kept]):
            self._multiply(self._holders[axis])
        used = {number for step in self._steps for number in step.operands}
        self._multiply(set(range(len(self._scopes))) - used)

    def _multiply(self, numbers: set[int]) -> None:
        """Smallest first. An axis is summed as soon as no other array has it."""
        sizes, scopes, holders = self._sizes, self._scopes, self._holders
        queue = sorted(numbers, key=lambda k: (prod(sizes[axis] for axis in scopes[k]), k))
        while len(queue) > 1:
            pair = queue[:2]
            queue[:2] = [len(scopes)]
            left, right = (scopes[number] for number in pair)
            union = sorted({*left, *right})
            self.cells += prod(sizes[axis] for axis in union)
            check_cells(self.cells, width=len(union) - 1)
            for axis in union:
                holders[axis].difference_update(pair)
            result = [axis for axis in union if axis == self._kept or holders[axis]]
            for axis in result:
                holders[axis].add(len(scopes))
            scopes.append(result)
            shapes = [[sizes[x] if x in own else 1 for x in union] for own in (left, right, result)]
            summed = tuple(place for place, axis in enumerate(union) if axis not in result)
            self._steps.append(_Step(pair, shapes, summed))

    def forward(self, arrays: Sequence[Any]) -> list[Any]:
        """`arrays` and the result of each step. The last is the whole contraction."""
        values = list(arrays)
        for step in self._steps:
            left, right = step.read(values)
            product = left * right
            values.append(product.sum(step.summed, product.dtype) if step.summed else product)
        return values

    def backward(self, values: Sequence[Any], weights: Any, wanted: int) -> list[Any]:
        """The gradient of the weighted result by the cells of the first `wanted` arrays."""
        xp, lanes = weights.__array_namespace__(), weights.shape[-1]
        gradients = {len(values) - 1: weights}
        inputs = len(values) - len(self._steps)
        for result, step in reversed(list(enumerate(self._steps, inputs))):
            above = gradients.pop(result).reshape(*step.shapes[2], -1)
            others = step.read(values)
            for number, shape, other in zip(step.operands, step.shapes, others[::-1], strict=False):
                if wanted <= number < inputs:
                    continue
                terms = above * other
                summed = tuple(k for k, size in enumerate(shape) if size < terms.shape[k])
                gradient = terms.sum(summed, keepdims=True) if summed else terms
                if gradient.shape != (*shape, lanes):
                    gradient = xp.broadcast_to(gradient, (*shape, lanes))
                gradients[number] = gradient
        return [gradients[number].reshape(-1, lanes) for number in range(wanted)]
