"""Where a model's weights and rows lie on this host's devices, and how large its batches are."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

WEIGHT_SHARE = 0.7
"""The share of a device's memory that weights may take; caches and activations need the rest."""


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
    def cpu(self) -> bool:
        return self.mesh.devices.flat[0].platform == "cpu"

    @property
    def row_tokens(self) -> int:
        """Tokens in a packed row."""
        return 2048 if self.cpu else 8192

    @property
    def block_tokens(self) -> int:
        """Tokens in a block of attention."""
        return 32 if self.cpu else 512

    @property
    def row_unit(self) -> int:
        """The shortest row."""
        return 64 if self.cpu else 512

    @property
    def head_tokens(self) -> int:
        """Positions whose logits exist at once."""
        return 512 if self.cpu else 1024

    @property
    def vocab_tile(self) -> int | None:
        """Logits taken at once for each position: on a CPU, few enough to stay in its cache."""
        return 512 if self.cpu and self.shards == 1 else None

    @property
    def lanes(self) -> int:
        """The most replies that one replica writes at once."""
        return 32 if self.cpu else 128

    def sharding(self, *axes: str | None) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec(*axes))

    def weight_sharding(self, shape: tuple[int, ...], axis: int | None) -> NamedSharding:
        if axis is None or self.shards == 1 or shape[axis] % self.shards:
            return self.sharding()
        return self.sharding(*[None] * axis, "shards")

    def split(self, arrays: Any) -> Any:
        """Places arrays with their first axis split over the replicas."""
        return jax.device_put(arrays, self.sharding("replicas"))

    def replicate(self, arrays: Any) -> Any:
        return jax.device_put(arrays, self.sharding())


def device_memory() -> int:
    """Bytes that one device can hold. CPU devices share the host's, or its container's, memory."""
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(ValueError, OSError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits, default=16 << 30) // jax.local_device_count()
