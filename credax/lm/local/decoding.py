"""Writes many replies at once: which of them get a lane, and how large the cache is.

A finished reply gives its lane to the next one that waits. The cache is as long as the replies
need now, not as long as they might become. If it cannot grow for all, some wait and are read again.
"""

import math
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from credax.lm.local.devices import Devices
from credax.lm.local.lanes import STEPS_A_CALL, CacheLanes, CacheShape, ReplyDraft
from credax.lm.local.model.decoder import Decoder
from credax.lm.local.packing import Pictured, Tokens
from credax.lm.local.sampling import NOT_FINITE
from credax.lm.local.sizes import round_down, working_bytes
from credax.lm.records import Sampling

# A new cache has room for this many more tokens of each reply, so that it lasts a while.
_HEADROOM = 128
# A cache shrinks only to this share of its lanes or less, since the smaller shape has to compile.
_SHRINK_TO = 1 / 3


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
    scheduler = _Scheduler(
        decoder, devices, replace(sampling, max_tokens=1), stops, memory, pictured
    )
    yield from scheduler.write(drafts, config.short_context)
    if longer := [draft for draft in drafts if not scheduler.is_finished(draft)]:
        yield from replace(scheduler, decoder=decoder.long()).write(longer, config.context)


@dataclass(frozen=True)
class _Scheduler:
    decoder: Decoder
    devices: Devices
    sampling: Sampling
    stops: Set[int]
    memory: int
    pictured: Pictured | None

    def is_finished(self, draft: ReplyDraft) -> bool:
        if not draft.written:
            return False
        last = draft.written[-1]
        return last in self.stops or last == NOT_FINITE or len(draft.written) == draft.limit

    def write(self, drafts: Sequence[ReplyDraft], longest: int) -> Iterator[tuple[int, list[int]]]:
        """Yields the drafts that finish, and leaves those that pass `longest` as they are then."""
        waiting = _in_turn([draft for draft in drafts if draft.length <= longest])
        if not waiting:
            return
        is_stop = np.isin(np.arange(self.decoder.config.vocab), list(self.stops))
        stops = self.devices.replicate(is_stop)
        lanes = CacheLanes(self.decoder, self.devices, self._shape_for(waiting))
        finished: list[ReplyDraft] = []
        while waiting or lanes.drafts:
            if shape := self._better_shape(lanes.shape, [*lanes.drafts.values(), *waiting]):
                waiting = _in_turn(waiting + lanes.reshape(shape))
            free = lanes.shape.lanes - len(lanes.drafts)
            if admitted := waiting[:free]:
                lanes.admit(admitted, self._row_tokens, self.pictured)
                waiting = waiting[free:]
            lanes.start_writing(stops, self.sampling, longest)
            # The caller turns these into text and stores them while the device works.
            yield from ((draft.index, draft.written) for draft in finished)
            lanes.collect()
            finished = [draft for draft in lanes.drafts.values() if self.is_finished(draft)]
            too_long = [draft for draft in lanes.drafts.values() if draft.length > longest]
            lanes.release(finished + too_long)
        yield from ((draft.index, draft.written) for draft in finished)

    @property
    def _row_tokens(self) -> int:
        return self.devices.sizes.row_tokens_within(self.decoder.config, self.memory)

    def _shape_for(self, drafts: Sequence[ReplyDraft]) -> CacheShape:
        config, devices, sizes = self.decoder.config, self.devices, self.devices.sizes
        slots = sizes.slots_for(max(draft.length_after(_HEADROOM) for draft in drafts))
        heads = config.kv_heads // devices.shards_of(config.kv_heads)
        slot_bytes = 2 * config.layers * heads * config.head_dim * self.decoder.dtype.itemsize
        room = sizes.cache_share * (self.memory - self._row_tokens * working_bytes(config))
        lane_bytes = slots * slot_bytes
        affordable = round_down(int(room), lane_bytes) // lane_bytes
        wanted = sizes.lanes_for(math.ceil(len(drafts) / devices.replicas))
        return CacheShape(lanes=devices.replicas * min(wanted, affordable), slots=slots)

    def _better_shape(self, shape: CacheShape, drafts: Sequence[ReplyDraft]) -> CacheShape | None:
        """A shape to change to, if `shape` is too short, could serve more, or is mostly idle."""
        best = self._shape_for(drafts)
        too_short = any(draft.length_after(STEPS_A_CALL) > shape.slots for draft in drafts)
        if too_short or best.lanes > shape.lanes or best.lanes <= _SHRINK_TO * shape.lanes:
            return best
        return None


def _in_turn(drafts: list[ReplyDraft]) -> list[ReplyDraft]:
    """Longest first, so that the cache gets shorter, with the samples of one prompt together."""
    return sorted(drafts, key=lambda draft: (-draft.length, tuple(draft.prompt)))
