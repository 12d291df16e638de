"""Where kernels run, the settings that depend on it, and running a kernel over many problems.

A kernel is written for one problem. A CPU runs problems one after another, inside a single native
function. An accelerator runs many in lockstep, under `vmap`.
"""

from collections.abc import Callable, Hashable
from contextvars import ContextVar
from functools import cache, partial
from time import monotonic
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding
from jaxtyping import Int

from credax.solver.device.padding import padded

# One AVX2 register of float32. XLA's CPU gather is four times slower per value on wider rows.
LANES = 8

# The seconds that this thread has spent compiling kernels.
_COMPILING = ContextVar("compiling", default=0.0)

# From a count for one problem to the greatest among the problems that run in lockstep with it.
Longest = Callable[[Any], Any]


class Tuning(NamedTuple):
    """The shape that kernels take on one kind of device."""

    # Whether a kernel, loops and all, becomes one native function.
    fused: bool
    # Whether loops over gates run to their bucket's end. A trip count that is data saves that
    # padding, but makes an accelerator wait for the host on every pass.
    fixed_trips: bool
    # The most tapes and general circuits in one call on one device.
    tapes: int
    circuits: int
    # The most values, which are nodes times lanes, that the circuits of one call hold together.
    chunk_values: int
    # The most lanes of one circuit. Each makes a start of its own.
    lanes: int
    # The nodes and rows of the first buckets for boxes alone. Later ones grow fourfold. Each
    # bucket is a program to compile, so there are few where padding is nearly free.
    rungs: tuple[tuple[int, int], ...]
    # Gates of one circuit in a wave, for circuits up to each number of nodes.
    wave_widths: tuple[tuple[float, int], ...]
    # Edges of a noisy-OR graph whose removal is tried side by side.
    removals: int


CPU = Tuning(
    fused=True,
    fixed_trips=False,
    tapes=32,
    circuits=8,
    chunk_values=2**20,
    lanes=LANES,
    rungs=((2**14, 256), (2**17, 1024), (2**20, 4096)),
    wave_widths=((np.inf, 2),),
    removals=16,
)
# Each operation is then a call of its own, so several problems must share it. A chunk's values
# stay in the second-level cache.
UNFUSED_CPU = CPU._replace(
    fused=False,
    tapes=16,
    circuits=16,
    chunk_values=2**17,
    lanes=32,
    rungs=((384, 32),),
    wave_widths=((1536, 4), (49_152, 8), (np.inf, 32)),
)
# Reasoned from XLA's source and documentation, and not measured.
ACCELERATOR = Tuning(
    fused=False,
    fixed_trips=True,
    tapes=4096,
    circuits=4096,
    chunk_values=2**24,
    lanes=128,
    rungs=((512, 32),),
    wave_widths=((2**10, 4), (2**13, 8), (np.inf, 32)),
    removals=256,
)
# Fewer problems than this cannot fill an accelerator, and stay on the CPU beside it.
_SMALL_SOLVE = 64

CPU_OPTIONS: dict[str, Any] = {
    # A gather counts its whole operand as work, so XLA would hand each wave of a large circuit to
    # a thread pool. That is ten to a hundred times slower than running it in place.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # Library kernels cannot be part of a fused function.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # A tenth faster on a processor with AVX-512.
    "xla_cpu_prefer_vector_width": 512,
    # Level 1 compiles no faster, and its code is a little slower.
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


def staged_hardware() -> Hardware:
    """For work inside a caller's own `jit`, which decides for itself what to spread over devices.

    It is never fused: XLA can abort on the tag in a program whose rest is not ours.
    """
    tuning = UNFUSED_CPU if jax.default_backend() == "cpu" else ACCELERATOR
    return Hardware(tuple(jax.local_devices()[:1]), tuning)


def hardware_for(problems: int) -> Hardware:
    """Where to solve this many problems."""
    small = problems < _SMALL_SOLVE and jax.default_backend() != "cpu"
    return (_host() if small else None) or _hardware(tuple(jax.local_devices()))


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

    # XLA aborts on an argument that the function does not read. So it reads a little of each, and
    # makes its own copies of the empty ones, which JAX then leaves out.
    def reading_all(*arguments: Any) -> tuple[Any, Any]:
        read = sum(a.ravel()[0].astype("float32") for a in jax.tree.leaves(arguments) if a.size)
        own = jax.tree.map(lambda a: a if a.size else lax.full(a.shape, 0, a.dtype), arguments)
        return read, kernel(*own)

    def fused(*arguments: Any) -> Any:
        read, results = jax.jit(reading_all)(*arguments)
        tagged = set_xla_metadata(read, xla_cpu_small_call="true", inlineable="false")
        return lax.optimization_barrier((tagged, results))[1]

    return fused


@cache
def can_fuse() -> bool:
    """Whether this JAX hands the tag of `fuse` to XLA on a call, and XLA leaves that call whole."""
    on_cpu = SingleDeviceSharding(jax.local_devices(backend="cpu")[0])
    scalar = jax.ShapeDtypeStruct((), np.int32, sharding=on_cpu)
    try:
        program = jax.jit(fuse(lax.neg)).lower(scalar).compile().as_text() or ""
    except (ImportError, TypeError, jax.errors.JaxRuntimeError):
        return False
    return any(" call(" in line and "xla_cpu_small_call" in line for line in program.splitlines())


def tracing(*trees: Any) -> bool:
    """Whether the caller is being staged by `jit`, or any of `trees` holds a tracer."""
    leaves = [*jax.tree.leaves(trees), jax.device_put(np.int32(0))]
    return any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)


@cache
def across_devices(
    kernel: Callable[..., Any], hardware: Hardware, *static: Hashable
) -> Callable[..., Any]:
    """`kernel(tuning, *static, *arguments)`, with the arrays' leading axis split over devices."""
    own_share = partial(kernel, hardware.tuning, *static)
    mesh = Mesh(np.array(hardware.devices), ("devices",), axis_types=(AxisType.Auto,))
    split = NamedSharding(mesh, PartitionSpec("devices"))
    if len(hardware.devices) > 1:
        shard = partial(jax.shard_map, mesh=mesh, check_vma=False)
        own_share = shard(own_share, in_specs=split.spec, out_specs=split.spec)
    options = CPU_OPTIONS if hardware.devices[0].platform == "cpu" else None
    jitted = jax.jit(own_share, in_shardings=split, compiler_options=options)
    programs: dict[Hashable, Any] = {}

    def call(*arguments: Any) -> Any:
        if len(hardware.devices) > 1:
            # Among several processes, JAX refuses to split NumPy's arrays by itself.
            arguments = jax.device_put(arguments, split)
        shapes = tuple((leaf.shape, leaf.dtype) for leaf in jax.tree.leaves(arguments))
        if shapes not in programs:
            started = monotonic()
            programs[shapes] = jitted.lower(*arguments).compile()
            _COMPILING.set(_COMPILING.get() + monotonic() - started)
        return programs[shapes](*arguments)

    return call


class Stopwatch:
    """Time for a limit to count. It leaves out compiling, so a first call searches as long."""

    def __init__(self) -> None:
        self._started = monotonic() - _COMPILING.get()

    @property
    def seconds(self) -> float:
        return monotonic() - _COMPILING.get() - self._started

    def allowance(self, seconds: float) -> Callable[[Any], float]:
        """A function for the share of these seconds that is used, whatever the steps taken."""
        return lambda steps: self.seconds / seconds if seconds > 0 else 1


def each(tuning: Tuning, kernel: Callable[[Longest, Any], Any], items: Any, at_once: int) -> Any:
    """`kernel` on every item along the leading axis: in turn if fused, else `at_once` at a time."""
    count = len(jax.tree.leaves(items)[0])
    at_once = min(at_once, count)
    if tuning.fused or at_once == 1:
        in_turn = partial(lax.map, partial(kernel, lambda own: own))
        return (fuse(in_turn) if tuning.fused else in_turn)(items)

    def in_blocks(array: Any) -> Any:
        spare = [(0, -count % at_once)] + [(0, 0)] * (array.ndim - 1)
        blocks = -(-count // at_once)
        return jnp.pad(array, spare, "edge").reshape(blocks, at_once, *array.shape[1:])

    # With trip counts of their own, each pass of a loop would select between whole arrays.
    longest = partial(lax.pmax, axis_name="lockstep")
    in_lockstep = jax.vmap(partial(kernel, longest), axis_name="lockstep")
    done = lax.map(in_lockstep, jax.tree.map(in_blocks, items))
    return jax.tree.map(lambda array: lax.collapse(array, 0, 2)[:count], done)


def batchable(kernel: Callable[[Any], Any], tuning: Tuning, at_once: int) -> Callable[[Any], Any]:
    """`kernel`, which under any number of `vmap`s runs as `each` does.

    A plain `vmap` would make every item wait for the slowest in the whole batch.
    """

    @jax.custom_batching.custom_vmap
    def on_items(items: Any) -> Any:
        return each(tuning, lambda _, item: kernel(item), items, at_once)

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
    """Items by call and seat, dealt out to the devices in turn like cards. Spare seats hold -1."""
    hands = padded(items, len(items) + -len(items) % (devices * per_call), -1)
    return hands.reshape(-1, per_call, devices).swapaxes(1, 2).reshape(-1, devices * per_call)
