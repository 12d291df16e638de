"""Running a kernel over many problems: on all devices, or inside a caller's trace."""

from collections.abc import Callable, Hashable
from functools import cache, partial
from threading import local
from time import monotonic
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec
from jaxtyping import Int

from credax.solver.device.hardware import CPU_OPTIONS, Hardware, Tuning, fuse
from credax.solver.device.padding import padded

# From a count for one problem to the greatest among the problems that run in lockstep with it.
Longest = Callable[[Any], Any]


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
