"""Circuits as padded index arrays, so that different circuits share one XLA program.

The gates of a layer are cut into waves of a fixed width. The number of waves is data, so a
bucket's spare capacity costs memory but little time.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from credax.solver.compiler.circuit import CONSTANTS, Circuit
from credax.solver.device.hardware import LANES, Tuning
from credax.solver.device.padding import padded

# The nodes of the first bucket for circuits with constraints, and its nodes for each table row.
_SMALLEST_CONSTRAINED, _NODES_PER_ROW = 384, 12


class Program(NamedTuple):
    """A circuit in a bucket's numbering.

    Weighted outputs come in pairs (fails, holds). `outputs` lists all the first members, all the
    second members, and then the outputs without a weight. `forward` and `backward` count the waves
    up to the end of each pass.
    """

    operands: Int[Any, "... waves 4 width"]
    forward: Int[Any, "..."]
    backward: Int[Any, "..."]
    outputs: Int[Any, "... outputs"]
    gradient: Int[Any, "... rows"]


@dataclass(frozen=True)
class Bucket:
    """The padded sizes that circuits share in order to share one XLA program."""

    nodes: int
    rows: int
    outputs: int
    seeds: int
    width: int
    lanes: int

    @property
    def constraints(self) -> int:
        return self.seeds // 2 - 1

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

    def at_once(self, tuning: Tuning) -> int:
        """The most problems that one device takes together."""
        return max(min(tuning.chunk_values // (self.nodes * self.lanes), tuning.circuits), 1)

    def assemble(self, circuits: Sequence[Circuit]) -> tuple[list[Program], np.ndarray]:
        """The circuits' programs, not yet padded to the bucket's waves, and their lengths."""
        distinct = {circuit: _assemble(circuit, self) for circuit in dict.fromkeys(circuits)}
        programs = [distinct[circuit] for circuit in circuits]
        return programs, np.array([program.backward for program in programs])

    def take(self, programs: list[Program], places: np.ndarray) -> Program:
        """The programs at these places, as arrays with the axes of `places` in front."""
        chosen = [programs[place] for place in places.ravel()]
        operands = np.zeros((len(chosen), self.waves, 4, self.width), chosen[0].operands.dtype)
        for own, program, place in zip(operands, chosen, places.ravel(), strict=True):
            own[: program.backward] = program.operands if place >= 0 else 0
        rest = map(np.array, zip(*(program[1:] for program in chosen), strict=True))
        return Program(*(a.reshape(places.shape + a.shape[1:]) for a in (operands, *rest)))


def bucket_for(circuit: Circuit, tuning: Tuning, starts: int) -> Bucket:
    """The first bucket that holds a circuit, with lanes for up to `starts` of each bound."""
    lanes = min(max(2 * starts, LANES), tuning.lanes)
    has_constraints = len(circuit.outputs) > 2
    ladder = _constrained_rungs() if has_constraints else _box_rungs(tuning)
    buckets = (Bucket(*sizes, tuning.wave_width(sizes[0]), lanes) for sizes in ladder)
    return next(bucket for bucket in buckets if bucket.fits(circuit))


def _box_rungs(tuning: Tuning) -> Iterator[tuple[int, int, int, int]]:
    """The nodes, rows, outputs and seeds of ever larger buckets for boxes alone."""
    last_nodes, last_rows = tuning.rungs[-1]
    later = ((last_nodes * 4**step, last_rows * 4**step) for step in count(1))
    for nodes, rows in chain(tuning.rungs, later):
        yield nodes, rows, 2, 2


def _constrained_rungs() -> Iterator[tuple[int, int, int, int]]:
    """These only double, since the augmented Lagrangian pays for every row of padding."""
    for step in count():
        nodes = _SMALLEST_CONSTRAINED << step
        rows = nodes // _NODES_PER_ROW
        yield nodes, rows, 2 * rows, rows


def _assemble(circuit: Circuit, bucket: Bucket) -> Program:
    """Renumber a circuit's nodes so that each wave writes one contiguous block."""
    rows, layers = circuit.rows, circuit.layers
    waves = -(-layers // bucket.width)
    padding = waves * bucket.width - layers
    place = np.arange(len(circuit.nodes)) + np.repeat(np.cumsum(padding) - padding, layers)

    pair, side = np.divmod(np.arange(len(circuit.seeds)), 2)
    paired = side * (bucket.seeds // 2) + pair
    # The weights of any other query that shares these gates get the number of the constant 0.
    number = np.zeros(circuit.size, np.min_scalar_type(bucket.nodes))
    number[: CONSTANTS + rows] = np.arange(CONSTANTS + rows)
    number[CONSTANTS + rows : CONSTANTS + 2 * rows] = CONSTANTS + bucket.rows + np.arange(rows)
    number[circuit.seeds] = CONSTANTS + 2 * bucket.rows + paired
    number[circuit.nodes] = bucket.first_gate + place

    operands = np.zeros((waves.sum() * bucket.width, 4), number.dtype)
    operands[place] = number[circuit.operands]
    outputs = np.zeros(bucket.outputs, number.dtype)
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
