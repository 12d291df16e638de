"""Circuits as padded index arrays, and the loop that runs many different ones side by side.

Values have the shape (nodes, circuits, lanes). The gates of a layer are cut into waves of a
fixed width, and each wave is one gather for the whole chunk of circuits. The number of waves is
data, so a bucket's spare capacity costs memory but no time.
"""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from credax.solver.circuit import CONSTANTS, Circuit

# One AVX2 register of float32. XLA's CPU gather is four times slower per value on wider rows.
LANES = 8

# Nodes in a chunk. On a CPU the values stay in the second-level cache, and under the size at
# which XLA would split each small gather across threads.
_CHUNK_NODES = {"cpu": 12_288, "accelerator": 1_572_864}
_SMALLEST = 192

Values = Float[Array, "nodes circuits lanes"]


class Bucket(NamedTuple):
    """The padded sizes that circuits share in order to share one XLA program."""

    nodes: int
    rows: int
    outputs: int
    seeds: int
    width: int

    @property
    def first_gate(self) -> int:
        return CONSTANTS + 2 * self.rows + self.seeds

    @property
    def waves(self) -> int:
        return (self.nodes - self.first_gate) // self.width

    @property
    def chunk(self) -> int:
        """How many circuits run side by side."""
        budget = _CHUNK_NODES["cpu" if jax.default_backend() == "cpu" else "accelerator"]
        return min(max(budget // self.nodes, 1), 1024)

    def fits(self, circuit: Circuit) -> bool:
        return (
            circuit.rows <= self.rows
            and len(circuit.outputs) <= self.outputs
            and len(circuit.seeds) <= self.seeds
            and len(circuit.nodes) <= self.waves * self.width
            and int((-(-circuit.layers // self.width)).sum()) <= self.waves
        )


class Program(NamedTuple):
    """One circuit in a bucket's numbering, or a chunk of them along a further last axis."""

    operands: Int[Array, "waves 4 width ..."]
    forward: Int[Array, "..."]
    backward: Int[Array, "..."]
    outputs: Int[Array, "outputs ..."]
    gradient: Int[Array, "rows ..."]


def wave_width(nodes: int) -> int:
    """Gates of one circuit in a wave: larger circuits have wider layers and fewer neighbours."""
    return 2 if nodes <= 192 else 4 if nodes <= 1536 else 8 if nodes <= 49_152 else 32


def ratio_bucket(circuit: Circuit) -> Bucket:
    """The first bucket of a doubling ladder that holds a circuit with an output per lane."""
    sizes = (_SMALLEST << step for step in count())
    ladder = (Bucket(nodes, nodes // 12, LANES, LANES, wave_width(nodes)) for nodes in sizes)
    return next(bucket for bucket in ladder if bucket.fits(circuit))


def assemble(circuit: Circuit, bucket: Bucket) -> Program:
    """Renumber a circuit's nodes so that each wave writes one contiguous block."""
    rows, layers = circuit.rows, circuit.layers
    waves = -(-layers // bucket.width)
    padding = waves * bucket.width - layers
    place = np.arange(len(circuit.nodes)) + np.repeat(np.cumsum(padding) - padding, layers)

    number = np.arange(circuit.size, dtype=np.uint32)
    number[CONSTANTS + rows : CONSTANTS + 2 * rows] += bucket.rows - rows
    number[circuit.seeds] = CONSTANTS + 2 * bucket.rows + np.arange(len(circuit.seeds))
    number[circuit.nodes] = bucket.first_gate + place

    operands = np.zeros((bucket.waves * bucket.width, 4), np.uint32)
    operands[place] = number[circuit.operands]
    return Program(
        operands.reshape(bucket.waves, bucket.width, 4).transpose(0, 2, 1),
        np.int32(waves[: circuit.forward].sum()),
        np.int32(waves.sum()),
        padded(number[circuit.outputs], bucket.outputs),
        padded(number[circuit.gradient], bucket.rows),
    )


def padded(values: Sequence | np.ndarray, size: int, fill: float = 0) -> np.ndarray:
    values = np.asarray(values)
    result = np.full((size, *values.shape[1:]), fill, values.dtype)
    result[: len(values)] = values
    return result


class Machine:
    """Runs a chunk of programs. Make one per kernel call, outside the kernel's loops."""

    def __init__(self, program: Program, bucket: Bucket) -> None:
        self.bucket = bucket
        self.circuits = program.forward.shape[0]
        self.operands = self.addresses(program.operands)
        self.outputs = self.addresses(program.outputs)
        self.gradient = self.addresses(program.gradient)
        # Circuits turn round at different waves. Repeating a forward wave is harmless, and so is
        # running a backward wave early, since it is run again once the weights are known.
        self.forward_stop = program.forward.max()
        self.backward_start = jnp.where(program.backward > 0, program.forward, bucket.waves).min()
        self.backward_stop = program.backward.max()

    def addresses(self, nodes: Int[Array, "... circuits"]) -> Int[Array, "... circuits"]:
        return nodes.astype(jnp.uint32) * self.circuits + jnp.arange(self.circuits, dtype="uint32")

    def blank(self, dtype: jnp.dtype) -> Values:
        values = jnp.zeros((self.bucket.nodes, self.circuits, LANES), dtype)
        return values.at[:CONSTANTS].set(jnp.array([0, 1, -1], dtype)[:, None, None])

    def forward(
        self, values: Values, rows: Float[Array, "rows circuits lanes"]
    ) -> tuple[Values, Float[Array, "outputs circuits lanes"]]:
        values = lax.dynamic_update_slice_in_dim(values, rows, CONSTANTS, 0)
        values = lax.dynamic_update_slice_in_dim(values, 1 - rows, CONSTANTS + len(rows), 0)
        values = self._run(values, 0, self.forward_stop)
        return values, read(values, self.outputs)

    def backward(
        self, values: Values, weights: Float[Array, "seeds circuits lanes"]
    ) -> tuple[Values, Float[Array, "rows circuits lanes"]]:
        """The gradient of the weighted sum of outputs, after `forward`."""
        start = self.bucket.first_gate - self.bucket.seeds
        values = lax.dynamic_update_slice_in_dim(values, weights, start, 0)
        values = self._run(values, self.backward_start, self.backward_stop)
        return values, read(values, self.gradient)

    def _run(self, values: Values, start: int | Array, stop: Array) -> Values:
        def wave(index: Array, values: Values) -> Values:
            addresses = lax.dynamic_index_in_dim(
                self.operands, index, keepdims=False, allow_negative_indices=False
            )
            a, b, c, d = read(values, addresses)
            first = self.bucket.first_gate + index * self.bucket.width
            return lax.dynamic_update_slice_in_dim(
                values, a * b + c * d, first, 0, allow_negative_indices=False
            )

        return lax.fori_loop(jnp.asarray(start, stop.dtype), stop, wave, values)


def read(values: Values, addresses: Int[Array, "... circuits"]) -> Float[Array, "... lanes"]:
    flat = values.reshape(-1, LANES).at[addresses.reshape(-1)].get(mode="promise_in_bounds")
    return flat.reshape(*addresses.shape, LANES)
