"""The loop that runs a general circuit, forwards and then backwards, and sums that vectorise.

The last axis of every array is `lanes`. Even lanes maximise the share of the query's negation,
which gives the lower bound, and odd lanes that of the query.
"""

from collections.abc import Callable
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from credax.solver.compiler.circuit import CONSTANTS, MINUS_ONE, ONE
from credax.solver.compiler.problem import Boxes, IntervalEnds
from credax.solver.device.buckets import Bucket, Program
from credax.solver.device.launch import Longest
from credax.solver.optimum import share_weights

Values = Float[Array, "nodes lanes"]
Pairs = Float[Array, "pairs lanes"]


class Machine:
    """The model of one problem in a bucket. Make it outside the kernel's loops.

    `longest` gives the trip counts that problems in lockstep share, or is None for fixed ones.
    """

    def __init__(
        self, bucket: Bucket, program: Program, ends: IntervalEnds, longest: Longest | None
    ) -> None:
        self.bucket, self.program, self.ends, self.lanes = bucket, program, ends, bucket.lanes
        self.region = Boxes(ends.row_lower[:, None], ends.row_upper[:, None])
        self.affirmed = np.arange(bucket.lanes) % 2 == 1
        splits = [bucket.seeds // 2, bucket.seeds]
        self.fails, self.holds, self.plain = jnp.split(program.outputs, splits)
        # Circuits turn round at different waves. Repeating a forward wave is harmless, and so is
        # running a backward wave early, since it is run again once the weights are known.
        self.forward_waves: tuple[int | Array, int | Array] = 0, bucket.waves // 2
        self.backward_waves: tuple[int | Array, int | Array] = 0, bucket.waves
        self.once: int | Array = 1
        if longest:
            earliest_turn, end = -longest(-program.forward), longest(program.backward)
            self.forward_waves = 0, longest(program.forward)
            self.backward_waves = earliest_turn, end
            self.once = jnp.minimum(end + 1, 1)

    def blank(self) -> Values:
        """Room for the values of all nodes, with the constants in place."""
        node = lax.broadcasted_iota(jnp.int32, (self.bucket.nodes, self.lanes), 0)
        dtype = self.ends.row_lower.dtype
        return (node == ONE).astype(dtype) - (node == MINUS_ONE).astype(dtype)

    def share(self, values: Values, rows: Array) -> tuple[Values, Array, Array, Array]:
        """For a problem with no constraints: the two masses, and the gradient of the share."""

        def oriented(first: Array, second: Array) -> tuple[Array, Array]:
            return jnp.where(self.affirmed, second, first), jnp.where(self.affirmed, first, second)

        values, fails, holds = self.forward(values, rows)
        favoured, opposed = oriented(fails, holds)
        values, gradient = self.backward(values, *oriented(*share_weights(favoured, opposed)))
        return values, favoured[0], opposed[0], gradient

    def pairs(self, points: Float[Array, "points rows"]) -> Float[Array, "points pairs 2"]:
        """The pairs (fails, holds) at a few points."""
        rows = jnp.pad(points.T, ((0, 0), (0, self.lanes - len(points))))
        return jnp.stack(self.forward(self.blank(), rows)[1:]).T[: len(points)]

    def forward(
        self, values: Values, rows: Float[Array, "rows lanes"]
    ) -> tuple[Values, Pairs, Pairs]:
        """The values of all nodes, and the first and second members of the pairs of outputs."""
        values = self._write(values, CONSTANTS, rows, 1 - rows)
        values = self._run(values, *self.forward_waves)
        return values, _gather(values, self.fails), _gather(values, self.holds)

    def unweighted(self, values: Values) -> Float[Array, "outputs lanes"]:
        return _gather(values, self.plain)

    def backward(
        self, values: Values, fails: Pairs, holds: Pairs
    ) -> tuple[Values, Float[Array, "rows lanes"]]:
        """The gradient of the outputs' sum with these weights, after `forward`."""
        values = self._write(values, self.bucket.first_gate - self.bucket.seeds, fails, holds)
        values = self._run(values, *self.backward_waves)
        return values, _gather(values, self.program.gradient)

    def _write(self, values: Values, node: int, *blocks: Float[Array, "n lanes"]) -> Values:
        """Store blocks one after the other, from `node` on."""

        def store(_: Array, carry: tuple[Values, tuple]) -> tuple[Values, tuple]:
            values, blocks = carry
            for index, block in enumerate(blocks):
                values = lax.dynamic_update_slice_in_dim(
                    values, block, node + index * len(block), 0
                )
            return values, blocks[::-1]

        # A loop of one pass, which XLA cannot see through as long as its carry changes. Otherwise
        # it computes the blocks inside the store, in the store's shape, and does not vectorise.
        return lax.fori_loop(0, self.once, store, (values, blocks))[0]

    def _run(self, values: Values, start: int | Array, stop: int | Array) -> Values:
        def operands(values: Values, index: Array) -> Array:
            addresses = lax.dynamic_index_in_dim(
                self.program.operands, index, keepdims=False, allow_negative_indices=False
            )
            return _gather(values, addresses)

        # Each pass stores one wave and then gathers for the next. In the natural order XLA may
        # fuse the gather with the store, and then has to copy all the values for every wave.
        def wave(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            values, (a, b, c, d) = carry
            place = self.bucket.first_gate + index * self.bucket.width
            values = lax.dynamic_update_slice_in_dim(
                values, a * b + c * d, place, 0, allow_negative_indices=False
            )
            return values, operands(values, index + 1)

        first, last = (np.int32(end) if isinstance(end, int) else end for end in (start, stop))
        return lax.fori_loop(first, last, wave, (values, operands(values, jnp.asarray(first))))[0]


def _gather(values: Values, addresses: Int[Array, "..."]) -> Float[Array, "... lanes"]:
    return values.at[addresses.astype("uint32")].get(mode="promise_in_bounds")


def fold(array: Float[Array, "n lanes"], combine: Callable = jnp.add) -> Float[Array, " lanes"]:
    """Reduce over the first axis, of a power of two. XLA's own reduction is scalar on a CPU."""
    while len(array) > 1:
        array = reduce(combine, jnp.split(array, min(len(array), 4)))
    return array[0]
