"""Where kernels run, and every setting that depends on the hardware.

A kernel is written for one problem, or one chunk of circuits. A CPU runs these one after another,
inside a single native function. An accelerator runs many in lockstep.
"""

from collections.abc import Callable, Hashable
from functools import cache, partial
from threading import local
from time import monotonic
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from jaxtyping import Int


class Tuning(NamedTuple):
    """The shape that kernels take on one kind of device."""

    # Whether a kernel, loops and all, becomes one native function.
    fused: bool
    # Whether loops over gates run to their bucket's end. A trip count that is data saves that
    # padding, but makes an accelerator wait for the host on every pass.
    fixed_trips: bool
    # The most small problems in one call on one device, and whether fewer make a smaller call.
    small_problems: int
    sized_to_batch: bool
    # Circuit nodes that run side by side. A chunk waits for its slowest member.
    chunk_nodes: int
    # The most attempts of the augmented Lagrangian in a chunk. Their lengths differ widely.
    attempts: int
    # Table rows of the chunks that take turns in one call, to spread the cost of the call.
    call_rows: int
    # The nodes and rows of the first buckets for boxes alone. Later ones grow fourfold. Each
    # bucket is a program to compile, so there are few where padding is nearly free.
    rungs: tuple[tuple[int, int], ...]
    # Gates of one circuit in a wave, for circuits up to each number of nodes.
    wave_widths: tuple[tuple[float, int], ...]
    # Nodes in a sheet of noisy-OR graphs, and edges whose removal is tried side by side.
    sheet_nodes: int
    removals: int

    def wave_width(self, nodes: int) -> int:
        return next(width for most, width in self.wave_widths if nodes <= most)

    def call_size(self, wanted: int, most: int) -> int:
        """How many items a device takes side by side, when it has `wanted` to do."""
        return min(round_up(wanted), most) if self.sized_to_batch else most

    def chunk(self, nodes: int, wanted: int) -> int:
        """How many circuits with this many nodes a device runs side by side."""
        return self.call_size(wanted, max(self.chunk_nodes // nodes, 1))


CPU = Tuning(
    fused=True,
    fixed_trips=False,
    small_problems=32,
    sized_to_batch=False,
    chunk_nodes=1,
    attempts=8,
    call_rows=4096,
    rungs=((2**14, 256), (2**17, 1024), (2**20, 4096)),
    wave_widths=((np.inf, 2),),
    sheet_nodes=2**10,
    removals=16,
)
# Each operation is then a call of its own, so several problems must share it. A chunk's values
# stay in the second-level cache.
UNFUSED_CPU = CPU._replace(
    fused=False,
    small_problems=16,
    chunk_nodes=12_288,
    call_rows=1,
    rungs=((384, 32),),
    wave_widths=((1536, 4), (49_152, 8), (np.inf, 32)),
)
# Reasoned from XLA's source and documentation, and not measured.
ACCELERATOR = Tuning(
    fused=False,
    fixed_trips=True,
    small_problems=4096,
    sized_to_batch=True,
    chunk_nodes=2**21,
    attempts=1024,
    call_rows=1,
    rungs=((512, 32),),
    wave_widths=((2**10, 4), (2**13, 8), (np.inf, 32)),
    sheet_nodes=2**14,
    removals=256,
)
# Fewer problems than this cannot fill an accelerator, and stay on the CPU beside it.
_SMALL_SOLVE = 64

_CPU_OPTIONS: dict[str, Any] = {
    # A gather counts its whole operand as work, so XLA would hand each wave of a large circuit to
    # a thread pool. That is ten to a hundred times slower than running it in place.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # Library kernels cannot be part of a fused function.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # A tenth faster on processors with AVX-512, and no different on others.
    "xla_cpu_prefer_vector_width": 512,
    # The default level compiles more slowly, for code that is no faster.
    "xla_backend_optimization_level": 2,
}


class Hardware(NamedTuple):
    """The devices that share a piece of work, and their tuning."""

    devices: tuple[Any, ...]
    tuning: Tuning

    @property
    def has_float64(self) -> bool:
        """A TPU rewrites 64-bit floats as pairs of narrower ones, without their range."""
        return bool(self.devices[0].platform != "tpu")

    def unfused(self) -> "Hardware":
        return self._replace(tuning=UNFUSED_CPU) if self.tuning.fused else self


def default_hardware() -> Hardware:
    return _hardware(tuple(jax.local_devices()))


def staged_hardware() -> Hardware:
    """For work inside a caller's own `jit`, which decides for itself what to spread over devices.

    It is never fused: XLA can abort on the tag in a program whose rest is not ours.
    """
    tuning = UNFUSED_CPU if jax.default_backend() == "cpu" else ACCELERATOR
    return Hardware(tuple(jax.local_devices()[:1]), tuning)


def hardware_for(problems: int) -> Hardware:
    """Where to solve this many problems."""
    small = problems < _SMALL_SOLVE and jax.default_backend() != "cpu"
    return (_host() if small else None) or default_hardware()


def float64_hardware(preferred: Hardware) -> Hardware | None:
    """Where float64 is real: on `preferred`, or else on the CPU, if JAX may use it."""
    return preferred if preferred.has_float64 else _host()


def _host() -> Hardware | None:
    try:
        return _hardware(tuple(jax.local_devices(backend="cpu")))
    except RuntimeError:  # JAX_PLATFORMS leaves the CPU out.
        return None


def _hardware(devices: tuple[Any, ...]) -> Hardware:
    if devices[0].platform != "cpu":
        return Hardware(devices, ACCELERATOR)
    return Hardware(devices, CPU if can_fuse() else UNFUSED_CPU)


def fuse(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Ask XLA's CPU backend to emit `kernel` as one native function. It may hold no scatter.

    XLA gives this tag to small loops itself, but does not document it: see `can_fuse`.
    """
    from jax.experimental.xla_metadata import set_xla_metadata

    def fused(*arguments: Any) -> Any:
        (first, *rest), structure = jax.tree.flatten(jax.jit(kernel)(*arguments))
        tagged = set_xla_metadata(first, xla_cpu_small_call="true", inlineable="false")
        return jax.tree.unflatten(structure, [tagged, *rest])

    return fused


@cache
def can_fuse() -> bool:
    """Whether this JAX hands the tag of `fuse` to XLA on a call, and XLA leaves that call whole."""
    scalar = jax.ShapeDtypeStruct(
        (), np.int32, sharding=sharding(jax.local_devices(backend="cpu")[:1], False)
    )
    try:
        program = jax.jit(fuse(lax.neg)).lower(scalar).compile().as_text() or ""
    except (ImportError, TypeError, jax.errors.JaxRuntimeError):
        return False
    return any(" call(" in line and "xla_cpu_small_call" in line for line in program.splitlines())


def tracing(*trees: Any) -> bool:
    """Whether the caller is being staged by `jit`, or any of `trees` holds a tracer."""
    leaves = [*jax.tree.leaves(trees), jax.device_put(np.int32(0))]
    return any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)


def sharding(devices: Any, split: bool = True) -> NamedSharding:
    """Splits a leading axis over `devices`."""
    mesh = jax.sharding.Mesh(np.array(devices), ("devices",), axis_types=(AxisType.Auto,))
    return NamedSharding(mesh, PartitionSpec("devices") if split else PartitionSpec())


@cache
def across_devices(
    kernel: Callable[..., Any], hardware: Hardware, *static: Hashable
) -> Callable[..., Any]:
    """`kernel(tuning, *static, *arguments)`, where each array has a leading axis of devices."""

    def own_share(*arguments: Any) -> Any:
        own = jax.tree.map(lambda array: array[0], arguments)
        return jax.tree.map(lambda array: array[None], kernel(hardware.tuning, *static, *own))

    split = sharding(hardware.devices)
    if len(hardware.devices) > 1:
        shard = partial(jax.shard_map, mesh=split.mesh, check_vma=False)
        own_share = shard(own_share, in_specs=split.spec, out_specs=split.spec)
    options = _CPU_OPTIONS if hardware.devices[0].platform == "cpu" else None
    jitted = jax.jit(own_share, in_shardings=split, compiler_options=options)
    programs: dict[Hashable, Any] = {}

    def call(*arguments: Any) -> Any:
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(arguments))
        if shapes not in programs:
            started = monotonic()
            programs[shapes] = jitted.lower(*arguments).compile()
            _COMPILING.seconds += monotonic() - started
        return programs[shapes](*arguments)

    return call


class _Compiling(local):
    """The time that this thread has spent compiling kernels."""

    seconds = 0.0


_COMPILING = _Compiling()


class Stopwatch:
    """Time for a limit to count. It leaves out compiling, so a first call searches as long."""

    def __init__(self) -> None:
        self._started = monotonic() - _COMPILING.seconds

    @property
    def seconds(self) -> float:
        return monotonic() - _COMPILING.seconds - self._started


def each(tuning: Tuning, kernel: Callable[[Any], Any], items: Any, at_once: int) -> Any:
    """`kernel` on every item along the leading axis: in turn if fused, else `at_once` at a time."""
    if tuning.fused:
        return fuse(partial(lax.map, kernel))(items)
    count = len(jax.tree.leaves(items)[0])
    at_once = min(at_once, count)
    if at_once == 1:
        return lax.map(kernel, items)

    def in_blocks(array: Any) -> Any:
        spare = [(0, -count % at_once)] + [(0, 0)] * (array.ndim - 1)
        blocks = -(-count // at_once)
        return jnp.pad(array, spare, "edge").reshape(blocks, at_once, *array.shape[1:])

    done = lax.map(jax.vmap(kernel), jax.tree.map(in_blocks, items))
    return jax.tree.map(lambda array: lax.collapse(array, 0, 2)[:count], done)


def batchable(kernel: Callable[[Any], Any], tuning: Tuning, at_once: int) -> Callable[[Any], Any]:
    """`kernel`, which under any number of `vmap`s runs as `each` does.

    A plain `vmap` would make every item wait for the slowest in the whole batch.
    """

    @jax.custom_batching.custom_vmap
    def on_items(items: Any) -> Any:
        return each(tuning, kernel, items, at_once)

    @on_items.def_vmap
    def _(size: int, batched: list, items: Any) -> tuple[Any, Any]:
        def flattened(is_batched: bool, array: Any) -> Any:
            # The barrier keeps XLA from spelling a constant out for every item as it compiles.
            array = array if is_batched else lax.broadcast(lax.optimization_barrier(array), (size,))
            return lax.collapse(array, 0, 2)

        done = on_items(jax.tree.map(flattened, batched[0], items))
        done = jax.tree.map(lambda a: a.reshape(size, len(a) // size, *a.shape[1:]), done)
        return done, jax.tree.map(lambda _: True, done)

    def on_item(item: Any) -> Any:
        done = on_items(jax.tree.map(lambda array: array[None], item))
        return jax.tree.map(lambda array: array[0], done)

    return on_item


def deal(items: Int[np.ndarray, " items"], devices: int, per_call: int) -> np.ndarray:
    """Items by call, device and place, dealt out in turn like cards. Spare places hold -1."""
    hands = padded(items, len(items) + -len(items) % (devices * per_call), -1)
    return hands.reshape(-1, per_call, devices).swapaxes(1, 2)


def collect(results: list[Any], places: np.ndarray) -> Any:
    """The records that calls gave for the items at `places`, as one record in the items' order."""
    taken = np.flatnonzero(places >= 0)
    order = taken[np.argsort(places.ravel()[taken])]
    stacked = (np.stack(parts) for parts in zip(*results, strict=True))
    return type(results[0])(
        *(a.reshape(places.size, *a.shape[places.ndim :])[order] for a in stacked)
    )


def round_up(count: int, least: int = 1, factor: int = 2) -> int:
    """The first of `least`, `least * factor`, ... that is at least `count`."""
    while least < count:
        least *= factor
    return least


def padded(values: Any, size: int, fill: float = 0) -> np.ndarray:
    values = np.asarray(values)
    result = np.full((size, *values.shape[1:]), fill, values.dtype)
    result[: len(values)] = values
    return result
