"""This host's devices: their memory, the sizes of their work, and where weights and rows lie.

Each new size compiles, so there are few of them. Sequences are packed into rows as prefix trees,
so that what they share is computed once.
"""

import math
import operator
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from credax.lm.local.model.attention import Tree
from credax.lm.local.model.config import Config
from credax.lm.local.model.decoder import Packed
from credax.lm.local.model.vision import Pictured

WEIGHT_SHARE = 0.8
"""The share of a device's memory that weights may take; caches and activations need the rest."""
# Bytes of a host that does not say how many it has.
_ASSUMED_MEMORY = 16 << 30
# Slots past which doubling a cache would waste more memory than a new shape costs time.
_LARGE_CACHE = 4096

Tokens = Sequence[int]


@dataclass(frozen=True)
class Sizes:
    """The tuning of one kind of device.

    Attributes:
        row_tokens: Tokens in a packed row, where memory allows.
        row_unit: The shortest row.
        block_tokens: Tokens in a block of attention.
        head_tokens: Positions whose logits exist at once.
        vocab_tile: Logits taken at once for each position. A CPU's stay in its cache.
        lanes: The numbers of replies that one replica may write at once.
        fewest_slots: The shortest cache of a reply.
        cache_share: The share of the spare memory that the caches may take.
        rows_ahead: Batches of rows that the device works on while the host files earlier results.
    """

    row_tokens: int
    row_unit: int
    block_tokens: int
    head_tokens: int
    vocab_tile: int
    lanes: tuple[int, ...]
    fewest_slots: int
    cache_share: float
    rows_ahead: int

    def row_tokens_within(self, config: Config, memory: int) -> int:
        """The longest row whose temporaries take at most half of `memory`."""
        affordable = memory // 2 // working_bytes(config)
        return min(self.row_tokens, round_down(affordable, self.row_unit))

    def lanes_for(self, replies: int) -> int:
        return next((lanes for lanes in self.lanes if lanes >= replies), self.lanes[-1])

    def slots_for(self, tokens: int) -> int:
        """Doubles from `fewest_slots`, and grows more gently once the caches are large."""
        if tokens > _LARGE_CACHE:
            return round_up(tokens, _LARGE_CACHE)
        return max(self.fewest_slots, 1 << (tokens - 1).bit_length())


CPU = Sizes(
    row_tokens=2048,
    row_unit=64,
    block_tokens=32,
    head_tokens=512,
    vocab_tile=512,
    lanes=(1, 4, 8, 16, 32),
    fewest_slots=256,
    cache_share=1 / 3,
    rows_ahead=0,
)
ACCELERATOR = Sizes(
    row_tokens=4096,
    row_unit=512,
    block_tokens=512,
    head_tokens=1024,
    vocab_tile=32_768,
    lanes=(8, 32, 64, 128),
    fewest_slots=512,
    cache_share=0.8,
    rows_ahead=1,
)


def working_bytes(config: Config) -> int:
    """About what one token of a row takes while it goes through a block, in float32."""
    inner = max(3 * config.mlp_width, 4 * config.chosen_experts * config.width)
    return 4 * (inner + 8 * config.width)


def round_up(size: int, unit: int) -> int:
    """The first of 1, 2, 3, 4, 6, 8, 12, ... units that holds `size`.

    Padding costs a model as much as tokens do, so these steps are finer than doubling.
    """
    units = max(math.ceil(size / unit), 1)
    power = 1 << (units - 1).bit_length()
    return unit * (3 * power // 4 if 3 * power // 4 >= units else power)


def round_down(size: int, unit: int) -> int:
    """The last of the same steps that `size` holds, and at least one unit."""
    units = max(size // unit, 1)
    power = 1 << (units.bit_length() - 1)
    return unit * (3 * power // 2 if 3 * power // 2 <= units else power)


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


@dataclass
class PackedRow:
    """A prefix tree in depth-first order. `paths[i]` lists the slots of sequence i's tokens."""

    tokens: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)


def pack(
    sequences: Sequence[Tokens], devices: Devices, row_tokens: int | None = None
) -> list[list[PackedRow]]:
    """Batches of at most one row a replica of the model."""
    # Sorted, each sequence shares as much with the one before it as with any earlier one.
    order = sorted(range(len(sequences)), key=lambda i: tuple(sequences[i]))
    neighbours = pairwise([(), *(sequences[i] for i in order)])
    shared = [sum(takewhile(bool, map(operator.eq, a, b))) for a, b in neighbours]
    total = sum(map(len, sequences)) - sum(shared)
    unit = devices.sizes.row_unit
    even_share = round_up(math.ceil(total / devices.replicas), unit)
    limit = min(row_tokens or devices.sizes.row_tokens, even_share)

    rows, room, path = list[PackedRow](), 0, list[int]()
    for i, common in zip(order, shared, strict=True):
        sequence = sequences[i]
        if not rows or len(rows[-1].tokens) + len(sequence) - common > room:
            rows.append(PackedRow())
            # A long prompt gets a longer row, or each of its texts would pay for it again.
            room, common = max(limit, round_up(len(sequence) * 3 // 2, unit)), 0
        row, start = rows[-1], len(rows[-1].tokens)
        row.tokens.extend(sequence[common:])
        row.paths[i] = path = [*path[:common], *range(start, len(row.tokens))]
    return [rows[at : at + devices.replicas] for at in range(0, len(rows), devices.replicas)]


def lay_out(
    rows: Sequence[PackedRow], devices: Devices, pictured: Pictured | None = None
) -> Packed:
    """The rows as padded arrays on the devices. A padding token sees only itself."""
    size = devices.sizes.block_tokens
    length = round_up(max(len(row.tokens) for row in rows), devices.sizes.row_unit)
    tokens = np.zeros((devices.replicas, length), np.int32)
    positions = np.zeros_like(tokens)
    ends = np.zeros_like(tokens) + np.arange(1, length + 1, dtype=np.int32)
    for r, row in enumerate(rows):
        tokens[r, : len(row.tokens)] = row.tokens
        for path in row.paths.values():
            positions[r, path] = np.arange(len(path))
            ends[r, path] = np.maximum(ends[r, path], path[-1] + 1)

    # Each block of attention visits the blocks up to itself that hold a token which it sees.
    blocks = np.arange(length // size)
    reach = ends.reshape(len(ends), -1, size).max(axis=(0, 2))
    seen = (blocks <= blocks[:, None]) & (blocks[:, None] * size < reach)
    visits = np.argsort(~seen, axis=1, kind="stable").astype(np.int32)
    tree = Tree(
        positions=devices.split(positions),
        ends=devices.split(ends),
        visits=devices.replicate(visits),
        counts=devices.replicate(seen.sum(axis=1, dtype=np.int32)),
    )
    embeddings = None if pictured is None else pictured[np.maximum(-1 - tokens, 0)]
    return Packed(devices.split(tokens), tree, devices.split(embeddings))
