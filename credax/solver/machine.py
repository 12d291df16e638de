"""The loop that runs a chunk of different circuits side by side, and sums that vectorise.

Inside a kernel the last axis of every array is `lanes`: `LANES` for each circuit of the chunk.
"""

from collections.abc import Callable
from functools import reduce

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Shaped

from credax.solver.circuit import CONSTANTS
from credax.solver.program import LANES, Bucket, Program

Values = Float[Array, "nodes lanes"]
Pairs = Float[Array, "pairs lanes"]


class Machine:
    """Runs a chunk of programs. Make one per kernel call, outside the kernel's loops."""

    def __init__(self, program: Program, bucket: Bucket) -> None:
        self.bucket = bucket
        self.circuits = len(program.forward)
        self.operands = self._addresses(program.operands)
        self.gradient = self._addresses(program.gradient)
        splits = [bucket.seeds // 2, bucket.seeds]
        self.fails, self.holds, self.plain = map(
            self._addresses, jnp.split(program.outputs, splits, axis=1)
        )
        # Circuits turn round at different waves. Repeating a forward wave is harmless, and so is
        # running a backward wave early, since it is run again once the weights are known.
        self.forward_stop = program.forward.max()
        self.backward_start = jnp.where(program.backward > 0, program.forward, bucket.waves).min()
        self.backward_stop = program.backward.max()

    def blank(self, dtype: jnp.dtype) -> Values:
        values = jnp.zeros((self.bucket.nodes, self.circuits * LANES), dtype)
        constants = jnp.repeat(jnp.array([[0], [1], [-1]], dtype), self.circuits * LANES, axis=1)
        return self._write(values, constants, 0)

    def forward(
        self, values: Values, rows: Float[Array, "rows lanes"]
    ) -> tuple[Values, Pairs, Pairs]:
        """The values of all nodes, and the first and second members of the pairs of outputs."""
        values = self._write(values, rows, CONSTANTS)
        values = self._write(values, 1 - rows, CONSTANTS + len(rows))
        values = self._run(values, 0, self.forward_stop)
        return values, self._read(values, self.fails), self._read(values, self.holds)

    def unweighted(self, values: Values) -> Float[Array, "outputs lanes"]:
        return self._read(values, self.plain)

    def backward(
        self, values: Values, fails: Pairs, holds: Pairs
    ) -> tuple[Values, Float[Array, "rows lanes"]]:
        """The gradient of the outputs' sum with these weights, after `forward`."""
        values = self._write(values, fails, self.bucket.first_gate - 2 * len(fails))
        values = self._write(values, holds, self.bucket.first_gate - len(holds))
        values = self._run(values, self.backward_start, self.backward_stop)
        return values, self._read(values, self.gradient)

    def _addresses(self, nodes: Int[Array, "circuits ... n"]) -> Int[Array, "... n*circuits"]:
        own = jnp.arange(self.circuits, dtype="uint32")
        addresses = jnp.moveaxis(nodes, 0, -1).astype("uint32") * self.circuits + own
        return addresses.reshape(*nodes.shape[1:-1], -1)

    def _read(
        self, values: Values, addresses: Int[Array, " n*circuits"]
    ) -> Float[Array, "n lanes"]:
        return _gather(values, addresses).reshape(-1, self.circuits * LANES)

    def _write(self, values: Values, block: Array, node: int | Array) -> Values:
        return lax.dynamic_update_slice_in_dim(
            values, block.reshape(-1, values.shape[1]), node, 0, allow_negative_indices=False
        )

    def _run(self, values: Values, start: int | Array, stop: Array) -> Values:
        width = self.bucket.width
        before = self.bucket.first_gate - width

        # Each pass stores the previous wave and then computes the next. In the natural order XLA
        # fuses the gather with the store, and has to copy all the values for every wave.
        def wave(index: Array, carry: tuple[Values, Array]) -> tuple[Values, Array]:
            values = self._write(*carry, before + index * width)
            addresses = lax.dynamic_index_in_dim(
                self.operands, index, keepdims=False, allow_negative_indices=False
            )
            a, b, c, d = (_gather(values, operand) for operand in addresses)
            return values, a * b + c * d

        first = jnp.asarray(start, stop.dtype)
        unchanged = lax.dynamic_slice_in_dim(values, before + first * width, width).reshape(
            -1, LANES
        )
        return lax.fori_loop(first, stop + 1, wave, (values, unchanged))[0]


def _gather(values: Values, addresses: Int[Array, " n"]) -> Float[Array, "n LANES"]:
    return values.reshape(-1, LANES).at[addresses].get(mode="promise_in_bounds")


def fold(array: Float[Array, "n lanes"], combine: Callable = jnp.add) -> Float[Array, " lanes"]:
    """Reduce over the first axis, of a power of two. XLA's own reduction is scalar on a CPU."""
    while len(array) > 1:
        array = reduce(combine, jnp.split(array, min(len(array), 4)))
    return array[0]


def to_lanes(array: Shaped[Array, "circuits ... LANES"]) -> Shaped[Array, "... lanes"]:
    """From one item per circuit to a kernel's layout. A last axis of 1 is repeated."""
    array = jnp.broadcast_to(array, (*array.shape[:-1], LANES))
    return jnp.moveaxis(array, 0, -2).reshape(*array.shape[1:-1], -1)


def from_lanes(array: Shaped[Array, "... lanes"]) -> Shaped[Array, "circuits ... LANES"]:
    return jnp.moveaxis(array.reshape(*array.shape[:-1], -1, LANES), -2, 0)
