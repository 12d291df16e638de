"""Reads whole sequences: for each token's log-probability, or for a reward model's one score."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from credax.lm.local.devices import Devices, round_up
from credax.lm.local.model.decoder import Decoder, Head
from credax.lm.local.model.layers import Hidden
from credax.lm.local.packing import PackedRow, Pictured, Tokens, lay_out, pack

Statistics = Float[np.ndarray, "tokens 4"]
"""Per token: its log-probability, then entropy, Gini impurity and self-certainty."""

# A reward model's head is so cheap that padding to this many sequences costs nothing.
_REWARDS_AT_ONCE = 256

_Batch = TypeVar("_Batch")


def score_tokens(
    decoder: Decoder,
    devices: Devices,
    pairs: Sequence[tuple[Tokens, Tokens]],
    memory: int | None = None,
    pictured: Pictured | None = None,
) -> Iterator[tuple[int, Statistics]]:
    """For each (prompt, text), as it finishes: its index and the statistics of the text.

    `memory` is what one device has to spare, in bytes.
    """
    # A text's last token is predicted but never read, so a one-token label costs no slot.
    sequences = [[*prompt, *text[:-1]] for prompt, text in pairs]
    lengths = [len(sequence) + 1 for sequence in sequences]

    def started() -> Iterator[tuple[Sequence[dict[int, list[int]]], list[Array]]]:
        for rows, hidden in _read(decoder, devices, sequences, lengths, memory, pictured):
            wanted, places = zip(*(_targets(row, pairs) for row in rows), strict=True)
            yield places, _in_chunks(decoder.head, hidden, wanted, devices)

    for places, chunks in _ahead(started(), devices.sizes.rows_ahead):
        statistics = np.concatenate(jax.device_get(chunks), axis=1)
        for row_statistics, row_places in zip(statistics, places, strict=False):
            for i, place in row_places.items():
                yield i, row_statistics[place]


def rate_tokens(
    decoder: Decoder,
    devices: Devices,
    sequences: Sequence[Tokens],
    memory: int | None = None,
    pictured: Pictured | None = None,
) -> Iterator[tuple[int, float]]:
    """For each sequence, as it finishes: its index and a reward model's score at its last token."""
    lengths = [len(sequence) for sequence in sequences]

    def started() -> Iterator[tuple[list[PackedRow], Array]]:
        for rows, hidden in _read(decoder, devices, sequences, lengths, memory, pictured):
            count = round_up(max(len(row.paths) for row in rows), _REWARDS_AT_ONCE)
            last = np.zeros((devices.replicas, count), np.int32)
            for r, row in enumerate(rows):
                last[r, : len(row.paths)] = [path[-1] for path in row.paths.values()]
            yield rows, _rewards(decoder.head, _take(hidden, devices.split(last)))

    for rows, rewards in _ahead(started(), devices.sizes.rows_ahead):
        for row, row_rewards in zip(rows, np.asarray(rewards).tolist(), strict=False):
            yield from zip(row.paths, row_rewards, strict=False)


def _read(
    decoder: Decoder,
    devices: Devices,
    sequences: Sequence[Tokens],
    lengths: Sequence[int],
    memory: int | None,
    pictured: Pictured | None,
) -> Iterator[tuple[list[PackedRow], Hidden]]:
    """Batches of rows with their last residual stream. `lengths` decide the sequences' rotation."""
    config = decoder.config
    row_tokens = None if memory is None else devices.sizes.row_tokens_within(config, memory)
    for long in (False, True):
        chosen = [i for i, length in enumerate(lengths) if (length > config.short_context) == long]
        reader = decoder.long() if long and chosen else decoder
        for rows in pack([sequences[i] for i in chosen], devices, row_tokens):
            for row in rows:
                row.paths = {chosen[i]: path for i, path in row.paths.items()}
            yield rows, reader(lay_out(rows, devices, pictured))


def _ahead(batches: Iterator[_Batch], count: int) -> Iterator[_Batch]:
    """Yields each batch once `count` later ones are started, so that the device never waits."""
    started: deque[_Batch] = deque()
    for batch in batches:
        started.append(batch)
        if len(started) > count:
            yield started.popleft()
    yield from started


def _targets(
    row: PackedRow, pairs: Sequence[tuple[Tokens, Tokens]]
) -> tuple[list[tuple[int, int]], dict[int, list[int]]]:
    """The distinct (slot, next token) to score, and where each text's tokens are among them."""
    distinct: dict[tuple[int, int], int] = {}
    places = {}
    for i, path in row.paths.items():
        prompt, text = pairs[i]
        targets = zip(path[len(prompt) - 1 :], text, strict=True)
        places[i] = [distinct.setdefault(target, len(distinct)) for target in targets]
    return list(distinct), places


def _in_chunks(
    head: Head, hidden: Hidden, wanted: Sequence[list[tuple[int, int]]], devices: Devices
) -> list[Float[Array, "rows chunk 4"]]:
    # Two sizes to compile: large chunks read the weights less often, and small ones pad less.
    large, small = devices.sizes.head_tokens, devices.sizes.head_tokens // 4
    length = math.ceil(max(map(len, wanted)) / small) * small
    whole = length - length % large
    starts = [*range(0, whole, large), *range(whole, length, small)]
    padded = np.zeros((devices.replicas, length, 2), np.int32)
    for r, targets in enumerate(wanted):
        padded[r, : len(targets)] = targets
    # A head that is split over devices comes in tiles already.
    tile = devices.sizes.vocab_tile if devices.shards == 1 else None
    results = []
    for chunk in np.split(padded, starts[1:], axis=1):
        slots, tokens = devices.split((chunk[..., 0], chunk[..., 1]))
        results.append(_statistics(head, _take(hidden, slots), tokens, tile))
    return results


@jax.jit
def _rewards(head: Head, hidden: Float[Array, "rows chunk width"]) -> Float[Array, "rows chunk"]:
    return head(hidden)[..., 0]


@jax.jit
def _take(hidden: Hidden, slots: Int[Array, "rows chunk"]) -> Float[Array, "rows chunk width"]:
    return jnp.take_along_axis(hidden, slots[..., None], axis=1)


@partial(jax.jit, static_argnames="tile")
def _statistics(
    head: Head,
    hidden: Float[Array, "rows chunk width"],
    tokens: Int[Array, "rows chunk"],
    tile: int | None,
) -> Float[Array, "rows chunk 4"]:
    """Sums over the vocabulary a `tile` at a time, each relative to its own largest logit."""
    vocab = head.size
    size = min(tile or vocab, vocab)
    normed = head.norm(hidden)

    def sums(first: Array) -> tuple[Array, ...]:
        # The last tile is moved back to fit, and leaves out what the one before it has counted.
        start = jnp.minimum(first, vocab - size)
        logits = head.part(normed, start, size)
        peak = logits.max(-1)
        shifted = logits - peak[..., None]
        weights = jnp.exp(shifted)
        chosen = jnp.take_along_axis(logits, (tokens - start)[..., None], axis=-1, mode="clip")
        chosen = jnp.where((first <= tokens) & (tokens < first + size), chosen[..., 0], 0)
        terms = [weights, weights * shifted, weights * weights, logits]
        if vocab % size:
            terms = [jnp.where(start + jnp.arange(size) >= first, term, 0) for term in terms]
        return peak, chosen, *(term.sum(-1) for term in terms)

    peak, chosen, mass, moment, square, total = jax.lax.map(sums, jnp.arange(0, vocab, size))
    log_sum = jax.nn.logsumexp(peak, axis=0, b=mass)
    # A token's probability is its weight times its tile's `scale`.
    log_scale = peak - log_sum
    scale = jnp.exp(log_scale)
    entropy = -(scale * (moment + mass * log_scale)).sum(0)
    gini = 1 - (scale**2 * square).sum(0)
    certainty = log_sum - total.sum(0) / vocab - jnp.log(vocab)
    return jnp.stack([chosen.sum(0) - log_sum, entropy, gini, certainty], axis=-1)
