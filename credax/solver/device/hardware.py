"""Running a kernel over chunks of problems: on every local device, or inside a caller's trace."""

from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

# A gather counts its whole operand as work, so XLA would hand each wave of a large circuit to a
# thread pool. That is ten to a hundred times slower than running it in place.
_CPU_OPTIONS = {
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def tracing(*trees: Any) -> bool:
    """Whether the caller is being staged by `jit`, or any of `trees` holds a tracer."""
    leaves = [*jax.tree.leaves(trees), jax.device_put(np.int32(0))]
    return any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)


@cache
def sharding() -> NamedSharding:
    """Splits a leading axis over this process's devices."""
    mesh = jax.sharding.Mesh(
        np.array(jax.local_devices()), ("chunks",), axis_types=(AxisType.Auto,)
    )
    return NamedSharding(mesh, PartitionSpec("chunks"))


@cache
def across_devices(kernel: Callable[..., Any], *static: Hashable) -> Callable[..., Any]:
    """`kernel(*static, *chunk)` over a leading axis of chunks, which the devices share out."""

    def chunks(*arguments: Any) -> Any:
        return lax.map(lambda chunk: kernel(*static, *chunk), arguments)

    options = _CPU_OPTIONS if jax.default_backend() == "cpu" else None
    if jax.local_device_count() == 1:
        return jax.jit(chunks, compiler_options=options)
    split = sharding()
    shard = partial(jax.shard_map, mesh=split.mesh, check_vma=False)
    chunks = shard(chunks, in_specs=split.spec, out_specs=split.spec)
    return jax.jit(chunks, compiler_options=options)
