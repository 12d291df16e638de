"""Circuits as padded index arrays, so that different circuits share one XLA program.

The gates of a layer are cut into waves of a fixed width. The number of waves is data, so a
bucket's spare capacity costs memory but little time.
"""

from collections.abc import Iterator
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from credax.solver.compiler.circuit import CONSTANTS, Circuit
from credax.solver.device.hardware import Tuning
from credax.solver.device.padding import padded

# One AVX2 register of float32. XLA's CPU gather is four times slower per value on wider rows.
LANES = 8

# The nodes of the first bucket for circuits with constraints, and its nodes for each table row.
_SMALLEST_CONSTRAINED, _NODES_PER_ROW = 384, 12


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

    def fits(self, circuit: Circuit) -> bool:
        """The forward pass must end within half of the waves, which is where a fixed loop stops."""
        waves = -(-circuit.layers // self.width)
        return (
            circuit.rows <= self.rows
            and len(circuit.outputs) - len(circuit.seeds) <= self.outputs - self.seeds
            and len(circuit.seeds) <= self.seeds
            and max(waves.sum(), 2 * waves[: circuit.forward].sum()) <= self.waves
        )


class Program(NamedTuple):
    """One circuit in a bucket's numbering, or a chunk of them along a further leading axis.

    Weighted outputs come in pairs (fails, holds). `outputs` lists all the first members, all the
    second members, and then the outputs without a weight. `forward` and `backward` count the waves
    up to the end of each pass.
    """

    operands: Int[Any, "... waves 4 width"]
    forward: Int[Any, "..."]
    backward: Int[Any, "..."]
    outputs: Int[Any, "... outputs"]
    gradient: Int[Any, "... rows"]


def box_bucket(circuit: Circuit, tuning: Tuning) -> Bucket:
    """The first bucket that holds a circuit with no constraints, and an output for each lane."""
    return next(bucket for bucket in box_buckets(tuning) if bucket.fits(circuit))


def box_buckets(tuning: Tuning) -> Iterator[Bucket]:
    last_nodes, last_rows = tuning.rungs[-1]
    later = ((last_nodes * 4**step, last_rows * 4**step) for step in count(1))
    for nodes, rows in chain(tuning.rungs, later):
        yield Bucket(nodes, rows, LANES, LANES, tuning.wave_width(nodes))


def constrained_bucket(circuit: Circuit, tuning: Tuning) -> Bucket:
    """The first bucket of a doubling ladder that holds a circuit with constraints."""

    def rung(nodes: int) -> Bucket:
        rows = nodes // _NODES_PER_ROW
        return Bucket(nodes, rows, outputs=2 * rows, seeds=rows, width=tuning.wave_width(nodes))

    ladder = (rung(_SMALLEST_CONSTRAINED << step) for step in count())
    return next(bucket for bucket in ladder if bucket.fits(circuit))


def assemble(circuit: Circuit, bucket: Bucket) -> Program:
    """Renumber a circuit's nodes so that each wave writes one contiguous block.

    The operands stop at the circuit's own last wave: `filled` pads them to the bucket's.
    """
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

    operands = np.zeros((waves.sum() * bucket.width, 4), np.uint32)
    operands[place] = number[circuit.operands]
    outputs = np.zeros(bucket.outputs, np.uint32)
    plain = number[circuit.outputs[len(paired) :]]
    outputs[paired] = number[circuit.outputs[: len(paired)]]
    outputs[bucket.seeds : bucket.seeds + len(plain)] = plain
    return Program(
        operands.reshape(-1, bucket.width, 4).transpose(0, 2, 1),
        np.int32(waves[: circuit.forward].sum()),
        np.int32(waves.sum()),
        outputs,
        padded(number[circuit.gradient], bucket.rows),
    )


def filled(circuit: Circuit, bucket: Bucket) -> Program:
    program = assemble(circuit, bucket)
    return program._replace(operands=padded(program.operands, bucket.waves))
