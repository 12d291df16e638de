"""Circuits as padded index arrays, so that different circuits share one XLA program.

The gates of a layer are cut into waves of a fixed width. The number of waves is data, so a
bucket's spare capacity costs memory but little time.
"""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from credax.solver.compiler.circuit import CONSTANTS, Circuit

# One AVX2 register of float32. XLA's CPU gather is four times slower per value on wider rows.
LANES = 8

# Nodes in a chunk. On a CPU the values stay in the second-level cache, and under the size at
# which XLA would split each small gather across threads.
_CHUNK_NODES = {"cpu": 12_288, "accelerator": 1_572_864}
_SMALLEST = 192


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
            and len(circuit.outputs) - len(circuit.seeds) <= self.outputs - self.seeds
            and len(circuit.seeds) <= self.seeds
            and len(circuit.nodes) <= self.waves * self.width
            and int((-(-circuit.layers // self.width)).sum()) <= self.waves
        )


class Program(NamedTuple):
    """One circuit in a bucket's numbering, or a chunk of them along a further leading axis.

    Weighted outputs come in pairs (fails, holds). `outputs` lists all the first members, all the
    second members, and then the outputs without a weight.
    """

    operands: Int[Any, "... waves 4 width"]
    forward: Int[Any, "..."]
    backward: Int[Any, "..."]
    outputs: Int[Any, "... outputs"]
    gradient: Int[Any, "... rows"]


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

    pair, side = np.divmod(np.arange(len(circuit.seeds)), 2)
    paired = side * (bucket.seeds // 2) + pair
    number = np.arange(circuit.size, dtype=np.uint32)
    number[CONSTANTS + rows : CONSTANTS + 2 * rows] += bucket.rows - rows
    number[circuit.seeds] = CONSTANTS + 2 * bucket.rows + paired
    number[circuit.nodes] = bucket.first_gate + place

    operands = np.zeros((bucket.waves * bucket.width, 4), np.uint32)
    operands[place] = number[circuit.operands]
    outputs = np.zeros(bucket.outputs, np.uint32)
    plain = number[circuit.outputs[len(paired) :]]
    outputs[paired] = number[circuit.outputs[: len(paired)]]
    outputs[bucket.seeds : bucket.seeds + len(plain)] = plain
    return Program(
        operands.reshape(bucket.waves, bucket.width, 4).transpose(0, 2, 1),
        np.int32(waves[: circuit.forward].sum()),
        np.int32(waves.sum()),
        outputs,
        padded(number[circuit.gradient], bucket.rows),
    )


def padded(values: Sequence | np.ndarray, size: int, fill: float = 0) -> np.ndarray:
    values = np.asarray(values)
    result = np.full((size, *values.shape[1:]), fill, values.dtype)
    result[: len(values)] = values
    return result
