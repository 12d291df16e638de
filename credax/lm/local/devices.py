"""Where a model's weights and rows lie on this host's devices, and how much memory they have."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from credax.lm.local.sizes import ACCELERATOR, CPU, Sizes

WEIGHT_SHARE = 0.8
"""The share of a device's memory that weights may take; caches and activations need the rest."""
# Bytes of a host that does not say how many it has.
_ASSUMED_MEMORY = 16 << 30


@dataclass(frozen=True)
class Devices:
    """A mesh of replicas by shards: rows are split over replicas, and weights over shards."""

    mesh: Mesh

    @classmethod
    def local(cls, shards: int = 1, devices: Sequence[jax.Device] | None = None) -> "Devices":
        grid = np.array(devices or jax.local_devices()).reshape(-1, shards)
        return cls(Mesh(grid, ("replicas", "shards")))

    @classmethod
    def holding(cls, weight_bytes: int, shard: bool | None = None) -> "Devices":
        """The most replicas that leave room for the weights, unless `shard` settles it."""
        count = jax.local_device_count()
        if shard is not None:
            return cls.local(count if shard else 1)
        room = WEIGHT_SHARE * device_memory()
        fits = (n for n in range(1, count) if count % n == 0 and weight_bytes / n <= room)
        return cls.local(next(fits, count))

    @property
    def replicas(self) -> int:
        return self.mesh.shape["replicas"]

    @property
    def shards(self) -> int:
        return self.mesh.shape["shards"]

    @property
    def platform(self) -> str:
        return self.mesh.devices.flat[0].platform

    @property
    def cpu(self) -> bool:
        return self.platform == "cpu"

    @property
    def sizes(self) -> Sizes:
        return CPU if self.cpu else ACCELERATOR

    def shards_of(self, size: int) -> int:
        """Into how many parts an axis of this size is split."""
        return 1 if size % self.shards else self.shards

    def sharding(self, *axes: str | None) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(*axes))

    def weight_sharding(self, shape: tuple[int, ...], axis: int | None) -> NamedSharding:
        if axis is None or self.shards_of(shape[axis]) == 1:
            return self.sharding()
        return self.sharding(*[None] * axis, "shards")

    def split(self, arrays: Any) -> Any:
        """Places arrays with their first axis split over the replicas."""
        return jax.device_put(arrays, self.sharding("replicas"))

    def replicate(self, arrays: Any) -> Any:
        return jax.device_put(arrays, self.sharding())


def device_memory() -> int:
    """Bytes that JAX may take on one device. CPU devices share the host's or the container's."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(ValueError, OSError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits, default=_ASSUMED_MEMORY) // jax.local_device_count()
