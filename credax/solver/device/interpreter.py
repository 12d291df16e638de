"""The loop that runs a chunk of different circuits side by side, and sums that vectorise.

Inside a kernel the last axis of every array is `lanes`: `LANES` for each circuit of the chunk.
"""

from collections.abc import Callable
from functools import reduce

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, Shaped

from credax.solver.compiler.circuit import CONSTANTS, MINUS_ONE, ONE
from credax.solver.device.buckets import LANES, Bucket, Program
from credax.solver.device.hardware import Tuning

Values = Float[Array, "nodes*circuits LANES"]
Pairs = Float[Array, "pairs lanes"]


class Machine:
    """Runs a chunk of programs. Make one per kernel call, outside the kernel's loops.

    The programs' waves begin at `offset` in their operands, so that chunks can share one array.
    """

    def __init__(
        self, tuning: Tuning, bucket: Bucket, program: Program, offset: int | Array = 0
    ) -> None:
        self.bucket, self.offset = bucket, offset
        self.circuits = len(program.forward)
        self.operands = self._addresses(program.operands)
        self.gradient = self._addresses(program.gradient)
        splits = [bucket.seeds // 2, bucket.seeds]
        self.fails, self.holds, self.plain = map(
            self._addresses, jnp.split(program.outputs, splits, axis=1)
        )
        # Circuits turn round at different waves. Repeating a forward wave is harmless, and so is
        # running a backward wave early, since it is run again once the weights are known.
        self.forward_waves: tuple[int | Array, int | Array] = 0, bucket.waves // 2
        self.backward_waves: tuple[int | Array, int | Array] = 0, bucket.waves
        self.once: int | Array = 1
        if not tuning.fixed_trips:
            turns = jnp.where(program.backward > 0, program.forward, bucket.waves)
            self.forward_waves = 0, program.forward.max()
            self.backward_waves = turns.min(), program.backward.max()
            self.once = jnp.minimum(program.backward.max() + 1, 1)

    def forward(
        self, values: Values, rows: Float[Array, "rows lanes"]
    ) -> tuple[Values, Pairs, Pairs]:
        """The values of all nodes, and the first and second members of the pairs of outputs."""
        values = self._write(values, CONSTANTS, rows, 1 - rows)
        values = self._run(values, *self.forward_waves)
        return values, self._read(values, self.fails), self._read(values, self.holds)

    def unweighted(self, values: Values) -> Float[Array, "outputs lanes"]:
        return self._read(values, self.plain)

    def backward(
        self, values: Values, fails: Pairs, holds: Pairs
    ) -> tuple[Values, Float[Array, "rows lanes"]]:
        """The gradient of the outputs' sum with these weights, after `forward`."""
        values = self._write(values, self.bucket.first_gate - self.bucket.seeds, fails, holds)
        values = self._run(values, *self.backward_waves)
        return values, self._read(values, self.gradient)

    def _addresses(self, nodes: Int[Array, "circuits ... n"]) -> Int[Array, "... n*circuits"]:
        own = jnp.arange(self.circuits, dtype="uint32")
        addresses = jnp.moveaxis(nodes, 0, -1).astype("uint32") * self.circuits + own
        return addresses.reshape(*nodes.shape[1:-1], -1)

    def _read(
        self, values: Values, addresses: Int[Array, " n*circuits"]
    ) -> Float[Array, "n lanes"]:
        return _gather(values, addresses).reshape(-1, self.circuits * LANES)

    def _write(self, values: Values, node: int, *blocks: Float[Array, "n lanes"]) -> Values:
        """Store blocks one after the other, from `node` on."""

        def store(_: Array, carry: tuple[Values, tuple]) -> tuple[Values, tuple]:
            values, blocks = carry
            for index, block in enumerate(blocks):
                place = (node + index * len(block)) * self.circuits
                values = lax.dynamic_update_slice_in_dim(values, block.reshape(-1, LANES), place, 0)
            return values, blocks[::-1]

        # A loop of one pass, which XLA cannot see through as long as its carry changes. Otherwise
        # it computes the blocks inside the store, in the store's shape, and does not vectorise.
        return lax.fori_loop(0, self.once, store, (values, blocks))[0]

    def _run(self, values: Values, start: int | Array, stop: int | Array) -> Values:
        def operands(values: Values, index: Array) -> Array:
            addresses = lax.dynamic_index_in_dim(
                self.operands, self.offset + index, keepdims=False, allow_negative_indices=False
            )
            return _gather(values, addresses)

        # Each pass stores one wave and then gathers for the next. In the natural order XLA may
        # fuse the gather with the store, and then has to copy all the values for every wave.
        def wave(index: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
            values, (a, b, c, d) = carry
            place = (self.bucket.first_gate + index * self.bucket.width) * self.circuits
            values = lax.dynamic_update_slice_in_dim(
                values, a * b + c * d, place, 0, allow_negative_indices=False
            )
            return values, operands(values, index + 1)

        first, last = (np.int32(end) if isinstance(end, int) else end for end in (start, stop))
        return lax.fori_loop(first, last, wave, (values, operands(values, jnp.asarray(first))))[0]


def blank(bucket: Bucket, circuits: int, dtype: jnp.dtype) -> Values:
    """Room for the values of a chunk, with the constants in place."""
    node = lax.broadcasted_iota(jnp.int32, (bucket.nodes * circuits, LANES), 0) // circuits
    return (node == ONE).astype(dtype) - (node == MINUS_ONE).astype(dtype)


def _gather(values: Values, addresses: Int[Array, "..."]) -> Float[Array, "... LANES"]:
    return values.at[addresses].get(mode="promise_in_bounds")


def fold(array: Float[Array, "n lanes"], combine: Callable = jnp.add) -> Float[Array, " lanes"]:
    """Reduce over the first axis, of a power of two. XLA's own reduction is scalar on a CPU."""
    while len(array) > 1:
        array = reduce(combine, jnp.split(array, min(len(array), 4)))
    return array[0]


def to_lanes(array: Shaped[Array, "circuits ... LANES"]) -> Shaped[Array, "... lanes"]:
    """From one item per circuit to a kernel's layout. A last axis of 1 is repeated."""
    array = jnp.broadcast_to(array, (*array.shape[:-1], LANES))
    return jnp.moveaxis(array, 0, -2).reshape(*array.shape[1:-1], len(array) * LANES)


def from_lanes(array: Shaped[Array, "... lanes"]) -> Shaped[Array, "circuits ... LANES"]:
    by_circuit = array.reshape(*array.shape[:-1], array.shape[-1] // LANES, LANES)
    return jnp.moveaxis(by_circuit, -2, 0)
