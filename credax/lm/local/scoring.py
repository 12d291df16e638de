"""Reads whole sequences: for each token's log-probability, or for a reward model's one score."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from credax.lm.local.devices import Devices, PackedRow, Tokens, lay_out, pack
from credax.lm.local.model.decoder import Decoder, Head
from credax.lm.local.model.layers import Hidden
from credax.lm.local.model.vision import Pictured

Statistics = Float[np.ndarray, "tokens 4"]
"""Per token: its log-probability, then entropy, Gini impurity and self-certainty."""


def score_tokens(
    decoder: Decoder,
    devices: Devices,
    pairs: Sequence[tuple[Tokens, Tokens]],
    memory: int | None = None,
    pictured: Pictured | None = None,
) -> Iterator[tuple[int, Statistics]]:
    """For each (prompt, text), as it finishes: its index and the statistics of the text.

    A reward model takes empty texts, and gives just one number, its score at the prompt's end.
    `memory` is what one device has to spare, in bytes.
    """
    config = decoder.config
    row_tokens = None if memory is None else devices.sizes.row_tokens_within(config, memory)
    # A text's last token is predicted but never read, so a one-token label costs no slot.
    sequences = [[*prompt, *text[:-1]] for prompt, text in pairs]
    is_long = [len(prompt) + len(text) > config.short_context for prompt, text in pairs]
    # An accelerator works on the next rows while the host files the results of these.
    started: deque[tuple[Sequence[dict[int, list[int]]], list[Array]]] = deque()

    def finish(leaving: int) -> Iterator[tuple[int, Statistics]]:
        while len(started) > leaving:
            places, chunks = started.popleft()
            statistics = np.concatenate(jax.device_get(chunks), axis=1)
            for row_statistics, row_places in zip(statistics, places, strict=False):
                yield from ((i, row_statistics[place]) for i, place in row_places.items())

    for long in sorted(set(is_long)):
        reader = decoder.long() if long else decoder
        chosen = [i for i in range(len(pairs)) if is_long[i] == long]
        for rows in pack([sequences[i] for i in chosen], devices, row_tokens):
            [(hidden, _)] = deque(reader(lay_out(rows, devices, pictured)), maxlen=1)
            wanted, places = zip(*(_targets(row, chosen, pairs) for row in rows), strict=True)
            started.append((places, _in_chunks(decoder.head, hidden, wanted, devices)))
            yield from finish(leaving=devices.sizes.rows_ahead)
    yield from finish(leaving=0)


def _targets(
    row: PackedRow, chosen: Sequence[int], pairs: Sequence[tuple[Tokens, Tokens]]
) -> tuple[list[tuple[int, int]], dict[int, list[int]]]:
    """The distinct (slot, next token) to score, and where each text's tokens are among them."""
    distinct: dict[tuple[int, int], int] = {}
    places = {}
    for i, path in row.paths.items():
        prompt, text = pairs[chosen[i]]
        targets = zip(path[len(prompt) - 1 :], text or [0], strict=True)
        places[chosen[i]] = [distinct.setdefault(target, len(distinct)) for target in targets]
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
    if vocab == 1:  # a reward model's
        return head(hidden)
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
