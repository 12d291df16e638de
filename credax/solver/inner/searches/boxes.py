"""The kernel for general circuits with boxes alone, and the packing of their calls.

A circuit has up to `LANES` outputs, in pairs (fails, holds). Lane k searches for the largest share
of output k, and spare lanes make further searches for the same outputs.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from credax.solver.compiler.circuit import Circuit
from credax.solver.device.buckets import LANES, Bucket, Program, assemble
from credax.solver.device.hardware import Hardware, Tuning, fuse
from credax.solver.device.interpreter import Machine, blank, fold, from_lanes, to_lanes
from credax.solver.device.launch import across_devices, collect
from credax.solver.device.padding import padded
from credax.solver.inner.jobs import Extremes, Job, extremes, recheck, stack, take
from credax.solver.inner.optimum import LocalOptimum
from credax.solver.inner.searches import vertex
from credax.solver.inner.starts import Effort

# The lanes that search for each bound of a single query.
_PER_BOUND = LANES // 2


class Slab(NamedTuple):
    """What one device reads in one call: chunks of circuits, which take turns.

    The turns share `program.operands`, and each starts at its own `offset` in them. A place with
    no `outputs` is empty.
    """

    program: Program
    offset: Int[Any, "... turns"]
    outputs: Int[Any, "... turns chunk"]


class BoxTask(NamedTuple):
    """Each circuit's boxes, its first start for the lower and the upper bounds, and its effort."""

    lower: Float[Any, "... rows"]
    upper: Float[Any, "... rows"]
    first: Float[Any, "... rows 2"]
    effort: Effort


def pack(
    circuits: Sequence[Circuit], bucket: Bucket, hardware: Hardware
) -> tuple[Slab, Int[np.ndarray, "calls devices turns chunk"]]:
    """Slabs by call and device, and the circuit at each of their places, or -1."""
    programs = [assemble(circuit, bucket) for circuit in circuits]
    waves = [int(program.backward) for program in programs]
    devices, tuning = len(hardware.devices), hardware.tuning
    chunk = tuning.chunk(bucket.nodes, -(-len(circuits) // devices))
    turns = max(tuning.call_rows // (chunk * bucket.rows), 1)

    # A chunk runs as many waves as its longest circuit has, so circuits of like length share one.
    ranked = sorted(range(len(circuits)), key=waves.__getitem__)
    seats: dict[int, tuple[int, int, int, int, int]] = {}
    for device in range(devices):
        own = ranked[device::devices]
        call = turn = offset = 0
        for members in (own[at : at + chunk] for at in range(0, len(own), chunk)):
            longest = waves[members[-1]]
            if turn == turns or offset + longest > bucket.waves:
                call, turn, offset = call + 1, 0, 0
            seats |= {k: (call, device, turn, place, offset) for place, k in enumerate(members)}
            turn, offset = turn + 1, offset + longest

    calls = 1 + max((seat[0] for seat in seats.values()), default=0)
    places = np.full((calls, devices, turns, chunk), -1)
    program = Program(
        operands=np.zeros((calls, devices, chunk, bucket.waves, 4, bucket.width), np.uint32),
        forward=np.zeros(places.shape, np.int32),
        backward=np.zeros(places.shape, np.int32),
        outputs=np.zeros((*places.shape, bucket.outputs), np.uint32),
        gradient=np.zeros((*places.shape, bucket.rows), np.uint32),
    )
    slab = Slab(program, np.zeros(places.shape[:3], np.int32), np.zeros(places.shape, np.int32))
    for number, (call, device, turn, place, offset) in seats.items():
        seat, own_program = (call, device, turn, place), programs[number]
        program.operands[call, device, place, offset : offset + waves[number]] = (
            own_program.operands
        )
        for array, part in zip(program[1:], own_program[1:], strict=True):
            array[seat] = part
        places[seat], slab.offset[seat[:3]] = number, offset
        slab.outputs[seat] = len(circuits[number].outputs)
    return slab, places


def solve_slab(tuning: Tuning, bucket: Bucket, slab: Slab, searches: BoxTask) -> LocalOptimum:
    """The kernel: `take_turns`, as one native function where that helps."""
    kernel = partial(take_turns, tuning, bucket)
    optima: LocalOptimum = (fuse(kernel) if tuning.fused else kernel)(slab, searches)
    return optima


def take_turns(tuning: Tuning, bucket: Bucket, slab: Slab, searches: BoxTask) -> LocalOptimum:
    """Every lane's optimum, by turn and circuit, with the lanes last."""
    operands = slab.program.operands

    def turn(values: Array, own: tuple[Slab, BoxTask]) -> tuple[Array, LocalOptimum]:
        (program, offset, outputs), search = own
        machine = Machine(tuning, bucket, program._replace(operands=operands), offset)
        return solve_chunk(machine, values, outputs, search)

    turns = slab._replace(program=slab.program._replace(operands=None)), searches
    return lax.scan(turn, blank(bucket, len(operands), searches.lower.dtype), turns)[1]


def solve_chunk(
    machine: Machine, values: Array, outputs: Int[Array, " chunk"], search: BoxTask
) -> tuple[Array, LocalOptimum]:
    lane = jnp.arange(LANES, dtype=outputs.dtype)
    seeds, targets = map(to_lanes, jnp.divmod(lane, jnp.maximum(outputs, 1)[:, None]))
    least = jnp.where(outputs > 0, search.effort.least, 0)
    effort = Effort(*(to_lanes(part[:, None]) for part in search.effort._replace(least=least)))
    box = to_lanes(search.lower[..., None]), to_lanes(search.upper[..., None])
    first = to_lanes(jnp.tile(search.first, LANES // 2))
    circuit = partial(_share, machine, targets)
    values, optima = vertex.search(circuit, values, box, first, effort, seeds)
    return values, jax.tree.map(from_lanes, optima)


def _share(machine: Machine, targets: Array, values: Array, rows: Array) -> vertex.Evaluated:
    """In each lane, output `targets` against its partner."""
    asked, affirmed = jnp.arange(LANES // 2)[:, None] == targets // 2, targets % 2 == 1

    def oriented(first: Array, second: Array) -> tuple[Array, Array]:
        return jnp.where(affirmed, second, first), jnp.where(affirmed, first, second)

    values, *outputs = machine.forward(values, rows)
    favoured, opposed = oriented(*(fold(jnp.where(asked, side, 0)) for side in outputs))
    by_fails, by_holds = oriented(*vertex.share_weights(favoured, opposed))
    values, gradient = machine.backward(values, asked * by_fails, asked * by_holds)
    return values, favoured, opposed, gradient


def launch(
    hardware: Hardware, bucket: Bucket, slabs: Slab, searches: BoxTask
) -> list[LocalOptimum]:
    """One call of the kernel for each entry of the leading axis, in the precision of the boxes."""
    kernel = across_devices(solve_slab, hardware, bucket)
    leaves, structure = jax.tree.flatten((slabs, searches))
    with jax.enable_x64(searches.lower.dtype == np.float64):
        return [kernel(*jax.tree.unflatten(structure, call)) for call in zip(*leaves, strict=True)]


def in_rounds(effort: Effort) -> Effort:
    """The effort for one bound of a single query, as that of each of its lanes."""
    return Effort(*(-(-part // _PER_BOUND) for part in effort))


def best_lanes(optima: LocalOptimum, xp: Any = np) -> LocalOptimum:
    """Of lanes that all search for a single query, each bound's best lane, along a leading axis."""
    winners = 2 * optima.rank(xp).reshape(-1, 2).argmax(0) + xp.arange(2)
    return LocalOptimum(*(xp.moveaxis(array, -1, 0)[winners] for array in optima))


def search(jobs: Sequence[Job], bucket: Bucket, hardware: Hardware, dtype: type) -> list[Extremes]:
    """The host's driver, for jobs whose circuits fit one bucket."""
    circuits: list[Any] = [job.problem.circuit for job in jobs]
    slabs, places = pack(circuits, bucket, hardware)
    boxes = np.array([[padded(end, bucket.rows) for end in job.intervals()[:2]] for job in jobs])
    first = boxes.mean(1, keepdims=True).repeat(2, 1)
    for job, own in zip(jobs, first, strict=True):
        if job.warm:
            own[:] = [
                padded(start.rows[: len(job.problem.rows)], bucket.rows) for start in job.warm
            ]
    first = first.clip(boxes[:, :1], boxes[:, 1:]).swapaxes(1, 2)
    efforts = [in_rounds(job.effort(vertex.LARGE_EFFORT)) for job in jobs]
    searches = BoxTask(
        lower=boxes[:, 0].astype(dtype),
        upper=boxes[:, 1].astype(dtype),
        first=first.astype(dtype),
        effort=Effort(*np.array(efforts, np.int32).T),
    )
    dealt = jax.tree.map(lambda array: array[places], searches)
    lanes = collect(launch(hardware, bucket, slabs, dealt), places)
    with np.errstate(divide="ignore", invalid="ignore"):
        optima = stack([best_lanes(take(lanes, job)) for job in range(len(jobs))])
    return extremes(jobs, *recheck(jobs, optima))
