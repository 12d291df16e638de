"""Writes replies a token at a time, many at once, from a cache of keys and values."""

from collections.abc import Iterator, Sequence, Set
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding
from jaxtyping import Array, Bool, Float, Int

from credax.lm.local.devices import Devices
from credax.lm.local.model.attention import Cache
from credax.lm.local.model.decoder import Decoder, Head, Hidden
from credax.lm.local.packing import Tokens, lay_out, pack, round_up
from credax.lm.local.sampling import NOT_FINITE, draw, seed_key
from credax.lm.records import Sampling

_SLOT_UNIT = 64


class Lanes:
    """Sequences that grow together, a lane each. Spare lanes pad the batch to a compiled shape.

    The cache is only as long as the longest sequence needs, since every step reads all of it.
    """

    def __init__(self, decoder: Decoder, devices: Devices, prompts: Sequence[Tokens]):
        self._decoder, self._devices = decoder, devices
        config, count = decoder.config, _padded(len(prompts), devices)
        self._lengths = np.zeros(count, np.int32)
        self._lengths[: len(prompts)] = [len(prompt) for prompt in prompts]
        heads = "shards" if devices.shards > 1 and config.kv_heads % devices.shards == 0 else None
        self._sharding = devices.sharding("replicas", heads)
        shape = count, config.kv_heads, self._slots_needed(), config.head_dim
        zeros = partial(jnp.zeros, shape, decoder.embedding.weight.dtype, device=self._sharding)
        self._caches = [Cache(zeros(), zeros()) for _ in range(config.layers)]
        self._hidden = devices.split(np.zeros((count, 1, config.width), np.float32))
        self._prefill(prompts)

    def __len__(self) -> int:
        return len(self._lengths)

    def logits(self) -> Float[Array, "lanes vocab"]:
        """Of each lane's next token."""
        return _logits(self._decoder.head, self._hidden)

    def append(self, tokens: Int[np.ndarray, " lanes"]) -> None:
        if self._slots_needed() > self._caches[0].keys.shape[2]:
            self._resize(np.arange(len(self)))
        ids, positions = self._devices.split(
            (tokens[:, None].astype(np.int32), self._lengths[:, None])
        )
        self._hidden = self._decoder.step(ids, positions, self._caches)
        self._lengths = self._lengths + 1

    def keep(self, lanes: Sequence[int]) -> None:
        """Moves these lanes to the front of a smaller batch."""
        order = np.resize(lanes, _padded(len(lanes), self._devices))
        self._lengths = self._lengths[order]
        self._hidden = self._devices.split(np.asarray(self._hidden)[order])
        self._resize(order)

    def _slots_needed(self) -> int:
        return round_up(int(self._lengths.max()) + 1, _SLOT_UNIT)

    def _resize(self, order: Int[np.ndarray, " lanes"]) -> None:
        slots = self._slots_needed()
        for layer, cache in enumerate(self._caches):
            self._caches[layer] = _resized(cache, order, slots, self._sharding)

    def _prefill(self, prompts: Sequence[Tokens]) -> None:
        """Reads the prompts packed, so that samples of one prompt pay for it once."""
        for rows in pack(prompts, self._devices):
            row_of = np.full(len(self), -1, np.int32)
            paths = np.zeros((len(self), self._slots_needed()), np.int32)
            for r, row in enumerate(rows):
                for lane, path in row.paths.items():
                    row_of[lane], paths[lane, : len(path)] = r, path
            last = paths[np.arange(len(self)), self._lengths - 1]
            row_of, paths, last = self._devices.split((row_of, paths, last))
            layers = self._decoder.prefill(*lay_out(rows, self._devices))
            for layer, (hidden, packed) in enumerate(layers):
                self._caches[layer] = _filled(self._caches[layer], packed, row_of, paths)
                if layer == len(self._caches) - 1:
                    self._hidden = _last_hidden(self._hidden, hidden, row_of, last)


def generate_tokens(
    decoder: Decoder,
    devices: Devices,
    prompts: Sequence[Tokens],
    seeds: Sequence[int],
    sampling: Sampling,
    stops: Set[int],
    memory: int,
) -> Iterator[tuple[int, list[int]]]:
    """For each prompt, as it finishes: its index and its new tokens, with the one that ended it.

    `memory` is what one device has to spare, in bytes.
    """
    config = decoder.config
    slot_bytes = 2 * config.layers * config.kv_heads * config.head_dim
    slot_bytes *= decoder.embedding.weight.dtype.itemsize
    if config.kv_heads % devices.shards == 0:
        slot_bytes //= devices.shards
    # Longest first, so that a batch's first prompt sets the size of its cache.
    waiting = sorted(range(len(prompts)), key=lambda i: (-len(prompts[i]), tuple(prompts[i])))
    while waiting:
        longest = min(len(prompts[waiting[0]]) + sampling.max_tokens, config.context)
        # A third, since padding the lanes adds up to half again, and activations need room too.
        affordable = memory // 3 // (slot_bytes * round_up(longest, _SLOT_UNIT))
        most = devices.replicas * max(1, min(devices.lanes, affordable))
        count = -(-len(waiting) // -(-len(waiting) // most))
        batch, waiting = waiting[:count], waiting[count:]
        written = _write(
            decoder,
            devices,
            [prompts[i] for i in batch],
            [seeds[i] for i in batch],
            sampling,
            stops,
        )
        yield from ((batch[lane], tokens) for lane, tokens in written)


def _write(
    decoder: Decoder,
    devices: Devices,
    prompts: Sequence[Tokens],
    seeds: Sequence[int],
    sampling: Sampling,
    stops: Set[int],
) -> Iterator[tuple[int, list[int]]]:
    lanes = Lanes(decoder, devices, prompts)
    limits = [min(sampling.max_tokens, decoder.config.context - len(prompt)) for prompt in prompts]
    replies: list[list[int]] = [[] for _ in prompts]
    lane_of = {i: i for i in range(len(prompts))}
    keys = np.resize([seed_key(seed) for seed in seeds], (len(lanes), 2))
    for step in range(max(limits)):
        tokens = np.asarray(draw(lanes.logits(), devices.split(keys), step, sampling))
        for i, lane in list(lane_of.items()):
            token = int(tokens[lane])
            replies[i].append(token)
            if token in stops or token == NOT_FINITE or len(replies[i]) == limits[i]:
                del lane_of[i]
                yield i, replies[i]
        if not lane_of:
            return
        if 2 * _padded(len(lane_of), devices) <= len(lanes):
            kept = list(lane_of.values())
            lanes.keep(kept)
            keys, tokens = (
                np.resize(keys[kept], (len(lanes), 2)),
                np.resize(tokens[kept], len(lanes)),
            )
            lane_of = {i: lane for lane, i in enumerate(lane_of)}
        lanes.append(tokens)


def _padded(lanes: int, devices: Devices) -> int:
    return round_up(lanes, devices.replicas)


@jax.jit
def _logits(head: Head, hidden: Hidden) -> Float[Array, "lanes vocab"]:
    return head(hidden[:, 0])


@partial(jax.jit, donate_argnames="cache")
def _filled(
    cache: Cache, packed: Cache, row_of: Int[Array, " lanes"], paths: Int[Array, "lanes slots"]
) -> Cache:
    here: Bool[Array, "lanes 1 1 1"] = (row_of >= 0)[:, None, None, None]
    return jax.tree.map(
        lambda old, new: jnp.where(here, new[row_of[:, None], :, paths].swapaxes(1, 2), old),
        cache,
        packed,
    )


@jax.jit
def _last_hidden(
    old: Hidden, packed: Hidden, row_of: Int[Array, " lanes"], last: Int[Array, " lanes"]
) -> Hidden:
    return jnp.where((row_of >= 0)[:, None, None], packed[row_of, last][:, None], old)


@partial(jax.jit, static_argnames=("slots", "sharding"))
def _resized(
    cache: Cache, order: Int[Array, " lanes"], slots: int, sharding: NamedSharding
) -> Cache:
    def resize(old: Array) -> Array:
        kept = old[order, :, :slots]
        padded = jnp.pad(kept, ((0, 0), (0, 0), (0, slots - kept.shape[2]), (0, 0)))
        return jax.lax.with_sharding_constraint(padded, sharding)

    return jax.tree.map(resize, cache)
