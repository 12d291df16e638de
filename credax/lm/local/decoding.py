"""Writes many replies side by side, each in its own lane of a cache.

A finished reply gives its lane to the next one that waits. The cache is as long as the replies
need now, not as long as they might become. If it cannot grow for all, some wait and are read again.
`generate_tokens` decides all that, and `CacheLanes` does it on the device.
"""

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import NamedSharding
from jaxtyping import Array, Bool, Float, Int, UInt32

from credax.lm.local.devices import Devices, Tokens, lay_out, pack, round_down, working_bytes
from credax.lm.local.model.attention import Cache
from credax.lm.local.model.decoder import Decoder
from credax.lm.local.model.vision import Pictured
from credax.lm.records import Sampling

STEPS_A_CALL = 16
"""More steps spare the host; fewer let a finished lane take its next reply sooner."""
# A new cache has room for this many more tokens of each reply, so that it lasts a while.
_HEADROOM = 128
# A cache shrinks only to this share of its lanes or less, since the smaller shape has to compile.
_SHRINK_TO = 1 / 3

NOT_FINITE = -1
"""Drawn in place of a token where the logits hold NaN or infinity."""

# Tokens in a group. Near the square root of a vocabulary's size, a draw takes the least noise.
_GROUP = 256
# A float32 of at most 1 has only this many low bits set.
_WEIGHT_BITS = 30


@dataclass(eq=False)
class ReplyDraft:
    """A reply under way: the `index`-th of its batch, which may grow to `limit` tokens."""

    index: int
    prompt: Tokens
    seed: int
    limit: int
    written: list[int] = field(default_factory=list)

    @property
    def length(self) -> int:
        return len(self.prompt) + len(self.written)

    def length_after(self, steps: int) -> int:
        return min(self.length + steps, len(self.prompt) + self.limit)

    def is_finished(self, stops: Set[int]) -> bool:
        has_ended = not {NOT_FINITE, *stops}.isdisjoint(self.written[-1:])
        return has_ended or len(self.written) == self.limit


class CacheShape(NamedTuple):
    lanes: int
    slots: int


class _Cursors(NamedTuple):
    """Each lane's last token, which is not in the cache yet, and how many more it may write."""

    tokens: Int[Array, " lanes"]
    positions: Int[Array, " lanes"]
    written: Int[Array, " lanes"]
    allowed: Int[Array, " lanes"]
    keys: UInt32[Array, "lanes 2"]


def generate_tokens(
    decoder: Decoder,
    devices: Devices,
    prompts: Sequence[Tokens],
    seeds: Sequence[int],
    sampling: Sampling,
    stops: Set[int],
    memory: int,
    pictured: Pictured | None = None,
) -> Iterator[tuple[int, list[int]]]:
    """For each prompt, as it finishes: its index and its new tokens, with the one that ended it.

    `memory` is what one device has to spare, in bytes.
    """
    config = decoder.config
    drafts = [
        ReplyDraft(i, prompt, seed, limit=min(sampling.max_tokens, config.context - len(prompt)))
        for i, (prompt, seed) in enumerate(zip(prompts, seeds, strict=True))
    ]
    # Each draft has its own limit, so batches that differ only in that share their programs.
    sampling = replace(sampling, max_tokens=1)
    is_stop = devices.replicate(np.isin(np.arange(config.vocab), list(stops)))
    row_tokens = devices.sizes.row_tokens_within(config, memory)
    room = int(devices.sizes.cache_share * (memory - row_tokens * working_bytes(config)))
    shape_for = partial(_shape_for, decoder, devices, room)

    def write(writer: Decoder, longest: int) -> Iterator[ReplyDraft]:
        """Yields the drafts that finish, and leaves those that pass `longest` as they are then."""
        waiting = _in_turn([d for d in drafts if d.length <= longest and not d.is_finished(stops)])
        if not waiting:
            return
        lanes, finished = CacheLanes(writer, devices, shape_for(waiting)), list[ReplyDraft]()
        while unfinished := [*lanes.drafts.values(), *waiting]:
            if _is_worth_changing(lanes.shape, best := shape_for(unfinished), unfinished):
                waiting = _in_turn(waiting + lanes.reshape(best))
            free = lanes.shape.lanes - len(lanes.drafts)
            lanes.admit(waiting[:free], row_tokens, pictured)
            waiting = waiting[free:]
            lanes.start_writing(is_stop, sampling, longest)
            # The caller turns these into text and stores them while the device works.
            yield from finished
            lanes.collect()
            finished = [draft for draft in lanes.drafts.values() if draft.is_finished(stops)]
            lanes.drafts = {
                lane: draft
                for lane, draft in lanes.drafts.items()
                if draft not in finished and draft.length <= longest
            }
        yield from finished

    yield from ((draft.index, draft.written) for draft in write(decoder, config.short_context))
    if config.short_context < config.context:
        yield from ((draft.index, draft.written) for draft in write(decoder.long(), config.context))


def _shape_for(
    decoder: Decoder, devices: Devices, room: int, drafts: list[ReplyDraft]
) -> CacheShape:
    """The best cache for these drafts within `room`, in bytes of one device."""
    config, sizes = decoder.config, devices.sizes
    slots = sizes.slots_for(max(draft.length_after(_HEADROOM) for draft in drafts))
    heads = config.kv_heads // devices.shards_of(config.kv_heads)
    lane_bytes = slots * 2 * config.layers * heads * config.head_dim * decoder.dtype.itemsize
    affordable = round_down(room, lane_bytes) // lane_bytes
    wanted = sizes.lanes_for(math.ceil(len(drafts) / devices.replicas))
    return CacheShape(lanes=devices.replicas * min(wanted, affordable), slots=slots)


def _is_worth_changing(shape: CacheShape, best: CacheShape, drafts: list[ReplyDraft]) -> bool:
    """Whether `shape` is too short, could serve more, or is mostly idle."""
    too_short = any(draft.length_after(STEPS_A_CALL) > shape.slots for draft in drafts)
    return too_short or best.lanes > shape.lanes or best.lanes <= _SHRINK_TO * shape.lanes


def _in_turn(drafts: list[ReplyDraft]) -> list[ReplyDraft]:
    """Longest first, so that the cache gets shorter, with the samples of one prompt together."""
    return sorted(drafts, key=lambda draft: (-draft.length, tuple(draft.prompt)))


# Steps taken, the tokens drawn in each, the cursors and the caches.
_Loop = tuple[Array, Array, _Cursors, list[Cache]]


class CacheLanes:
    """The caches of all layers, and the draft in each lane that is taken."""

    def __init__(self, decoder: Decoder, devices: Devices, shape: CacheShape):
        config = decoder.config
        self.shape = shape
        self.drafts: dict[int, ReplyDraft] = {}
        self._decoder, self._devices = decoder, devices
        heads = "shards" if devices.shards_of(config.kv_heads) > 1 else None
        self._sharding = devices.sharding("replicas", heads)
        size = shape.lanes, config.kv_heads, shape.slots, config.head_dim
        zeros = partial(jnp.zeros, size, decoder.dtype, device=self._sharding)
        self._caches = [Cache(zeros(), zeros()) for _ in range(config.layers)]

    def reshape(self, shape: CacheShape) -> list[ReplyDraft]:
        """Keeps the longest drafts, which cost most to read again, and returns any others."""
        by_length = sorted(self.drafts, key=lambda lane: -self.drafts[lane].length)
        kept, left_out = by_length[: shape.lanes], by_length[shape.lanes :]
        order = np.zeros(shape.lanes, np.int32)
        order[: len(kept)] = kept
        for layer in range(len(self._caches)):
            # One layer at a time, so that the old and the new caches never both exist in full.
            self._caches[layer] = jax.block_until_ready(
                _reshaped(self._caches[layer], order, shape.slots, self._sharding)
            )
        drafts = self.drafts
        self.shape, self.drafts = shape, {new: drafts[old] for new, old in enumerate(kept)}
        return [drafts[lane] for lane in left_out]

    def admit(self, drafts: list[ReplyDraft], row_tokens: int, pictured: Pictured | None) -> None:
        """Reads drafts into free lanes, packed, so that samples of one prompt pay for it once."""
        free = [lane for lane in range(self.shape.lanes) if lane not in self.drafts]
        self.drafts.update(zip(free, drafts, strict=False))
        sequences = [[*draft.prompt, *draft.written] for draft in drafts]
        for rows in pack(sequences, self._devices, row_tokens):
            row_of = np.full(self.shape.lanes, -1, np.int32)
            paths = np.zeros(self.shape, np.int32)
            for r, row in enumerate(rows):
                for i, path in row.paths.items():
                    row_of[free[i]], paths[free[i], : len(path)] = r, path
            places = self._devices.split((row_of, paths))
            read = self._decoder(lay_out(rows, self._devices, pictured))
            for layer, (_, packed) in enumerate(read):
                self._caches[layer] = _filled(self._caches[layer], packed, *places, self._sharding)

    def start_writing(self, stops: Bool[Array, " vocab"], sampling: Sampling, longest: int) -> None:
        """Sets the device to add some tokens to each draft, none after more than `longest`."""
        tokens, positions, written, allowed = np.zeros((4, self.shape.lanes), np.int32)
        keys = np.zeros((self.shape.lanes, 2), np.uint32)
        for lane, draft in self.drafts.items():
            tokens[lane] = (draft.written or draft.prompt)[-1]
            positions[lane], written[lane] = draft.length - 1, len(draft.written)
            allowed[lane] = min(draft.length_after(STEPS_A_CALL), longest + 1) - draft.length
            keys[lane] = seed_key(draft.seed)
        cursors = self._devices.split((tokens, positions, written, allowed, keys))
        self._coming, self._caches = _write(
            self._decoder, self._caches, _Cursors(*cursors), stops, sampling, self._sharding
        )

    def collect(self) -> None:
        """Waits for the tokens that `start_writing` asked for, and adds them to the drafts."""
        tokens, written = jax.device_get(self._coming)
        for lane, draft in self.drafts.items():
            draft.written += tokens[lane, : written[lane] - len(draft.written)].tolist()


@partial(jax.jit, donate_argnames="caches", static_argnames=("sampling", "sharding"))
def _write(
    decoder: Decoder,
    caches: list[Cache],
    cursors: _Cursors,
    stops: Bool[Array, " vocab"],
    sampling: Sampling,
    sharding: NamedSharding,
) -> tuple[tuple[Int[Array, "lanes steps"], Int[Array, " lanes"]], list[Cache]]:
    """Steps until no lane may write. Gives the tokens, and each draft's new count of them."""

    def step(state: _Loop) -> _Loop:
        steps, drawn, at, caches = state
        logits, caches = decoder.step(at.tokens, at.positions, caches)
        tokens = draw(logits, at.keys, at.written, sampling).astype(jnp.int32)
        writes = at.allowed > 0
        ends = ~writes | stops[tokens] | (tokens == NOT_FINITE)
        at = at._replace(
            tokens=jnp.where(writes, tokens, at.tokens),
            positions=at.positions + writes,
            written=at.written + writes,
            allowed=jnp.where(ends, 0, at.allowed - 1),
        )
        return steps + 1, drawn.at[:, steps].set(tokens), at, caches

    def any_may_write(state: _Loop) -> Array:
        _, _, at, _ = state
        return at.allowed.any()

    drawn = jnp.zeros((len(cursors.tokens), STEPS_A_CALL), jnp.int32)
    start = jnp.int32(0), drawn, cursors, caches
    _, drawn, cursors, caches = jax.lax.while_loop(any_may_write, step, start)
    return (drawn, cursors.written), jax.lax.with_sharding_constraint(caches, sharding)


@partial(jax.jit, donate_argnames="cache", static_argnames="sharding")
def _filled(
    cache: Cache,
    packed: Cache,
    row_of: Int[Array, " lanes"],
    paths: Int[Array, "lanes slots"],
    sharding: NamedSharding,
) -> Cache:
    """Each lane with a row (not -1) takes the keys and values on its path through that row."""

    def fill(old: Array, new: Array) -> Array:
        gathered = new[row_of[:, None], :, paths].swapaxes(1, 2)
        return jnp.where((row_of >= 0)[:, None, None, None], gathered, old)

    return jax.lax.with_sharding_constraint(jax.tree.map(fill, cache, packed), sharding)


@partial(jax.jit, static_argnames=("slots", "sharding"))
def _reshaped(
    cache: Cache, order: Int[Array, " lanes"], slots: int, sharding: NamedSharding
) -> Cache:
    def reshape(old: Array) -> Array:
        kept = old[order, :, :slots]
        return jnp.pad(kept, ((0, 0), (0, 0), (0, slots - kept.shape[2]), (0, 0)))

    return jax.lax.with_sharding_constraint(jax.tree.map(reshape, cache), sharding)


def seed_key(seed: int) -> UInt32[np.ndarray, "2"]:
    """All 64 bits of a seed, where `jax.random.key` would keep 32."""
    return np.array(divmod(seed % 2**64, 2**32), np.uint32)


@partial(jax.jit, static_argnames="sampling")
def draw(
    logits: Float[Array, "rows vocab"],
    keys: UInt32[Array, "rows 2"],
    steps: Int[Array, " rows"] | int,
    sampling: Sampling,
) -> Int[Array, " rows"]:
    """By temperature, then top-k, then top-p, from only the row's own logits, key and step."""
    if sampling.temperature == 0:
        tokens = logits.argmax(-1)
    else:
        weights = jnp.exp((logits - logits.max(-1, keepdims=True)) / sampling.temperature)
        if sampling.top_k:
            weights = _largest(weights, jnp.ones_like(weights), sampling.top_k)
        if sampling.top_p < 1:
            weights = _largest(weights, weights, sampling.top_p * weights.sum(-1, keepdims=True))
        tokens = jax.vmap(_pick)(weights, keys, jnp.broadcast_to(steps, len(keys)))
    return jnp.where(jnp.isfinite(logits.sum(-1)), tokens, NOT_FINITE)


def _pick(weights: Float[Array, " vocab"], data: UInt32[Array, "2"], step: Array) -> Array:
    """A group of tokens, then a token in it: a hundredth of the noise that one draw would take.

    Gumbel draws, unlike an inverse CDF, hardly ever turn on the logits' rounding.
    """
    groups = jnp.pad(weights, (0, -len(weights) % _GROUP)).reshape(-1, _GROUP)
    key = jax.random.fold_in(jax.random.wrap_key_data(data, impl="threefry2x32"), step)
    noise = jax.random.gumbel(key, (len(groups) + _GROUP,), jnp.float32)
    group = (jnp.log(groups.sum(-1)) + noise[_GROUP:]).argmax()
    return group * _GROUP + (jnp.log(groups[group]) + noise[:_GROUP]).argmax()


def _largest(
    weights: Float[Array, "rows vocab"], worth: Float[Array, "rows vocab"], needed: Array | int
) -> Float[Array, "rows vocab"]:
    """Keeps the fewest of the largest weights (at most 1) that are together worth `needed`.

    Positive floats order as their bits do, so the cut is found bit by bit, without a sort.
    """
    bits = lax.bitcast_convert_type(weights, jnp.int32)

    def try_bit(i: Array, cut: Array) -> Array:
        higher = cut | (jnp.int32(1 << (_WEIGHT_BITS - 1)) >> jnp.int32(i))
        enough = jnp.where(bits >= higher, worth, 0).sum(-1, keepdims=True) >= needed
        return jnp.where(enough, higher, cut)

    cut = lax.fori_loop(0, _WEIGHT_BITS, try_bit, jnp.zeros_like(bits[:, :1]))
    return jnp.where(bits >= cut, weights, 0)
