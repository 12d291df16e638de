"""Teacher-forced log-probabilities and the statistics of each next-token distribution."""

from collections.abc import Iterator, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from credax.lm.local.devices import Devices
from credax.lm.local.model.decoder import Decoder, Head, Hidden, project
from credax.lm.local.packing import Row, Tokens, lay_out, pack

Statistics = Float[np.ndarray, "tokens 4"]
"""Per token: its log-probability, then entropy, Gini impurity and self-certainty."""


def score_tokens(
    decoder: Decoder, devices: Devices, pairs: Sequence[tuple[Tokens, Tokens]]
) -> Iterator[tuple[int, Statistics]]:
    """For each (prompt, text), as it finishes: its index and the statistics of the text."""
    # A text's last token is predicted but never read, so a one-token label costs no slot.
    sequences = [[*prompt, *text[:-1]] for prompt, text in pairs]
    for rows in pack(sequences, devices):
        hidden = decoder(*lay_out(rows, devices))
        wanted, places = zip(*(_targets(row, pairs) for row in rows), strict=True)
        statistics = _in_chunks(decoder.head, hidden, wanted, devices)
        for row_statistics, row_places in zip(statistics, places, strict=False):
            for i, place in row_places.items():
                yield i, row_statistics[place]


def _targets(
    row: Row, pairs: Sequence[tuple[Tokens, Tokens]]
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
) -> Float[np.ndarray, "rows targets 4"]:
    # Two sizes to compile: large chunks read the weights less often, and small ones pad less.
    large, small = devices.head_tokens, devices.head_tokens // 4
    length = -(-max(map(len, wanted)) // small) * small
    whole = length - length % large
    starts = [*range(0, whole, large), *range(whole, length, small)]
    padded = np.zeros((devices.replicas, length, 2), np.int32)
    for r, targets in enumerate(wanted):
        padded[r, : len(targets)] = targets
    results = []
    for chunk in np.split(padded, starts[1:], axis=1):
        slots, tokens = devices.split((chunk[..., 0], chunk[..., 1]))
        results.append(_statistics(head, _take(hidden, slots), tokens, devices.vocab_tile))
    return np.concatenate(jax.device_get(results), axis=1)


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
    vocab = head.project.weight.shape[0]
    size = min(tile or vocab, vocab)
    normed = head.norm(hidden)

    def sums(first: Array) -> tuple[Array, ...]:
        # The last tile is moved back to fit, and leaves out what the one before it has counted.
        start = jnp.minimum(first, vocab - size)
        weight = jax.lax.dynamic_slice_in_dim(head.project.weight[...], start, size)
        logits = project(normed, weight)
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
    scale = jnp.exp(peak - log_sum)
    entropy = -(scale * (moment + mass * (peak - log_sum))).sum(0)
    gini = 1 - (scale**2 * square).sum(0)
    certainty = log_sum - total.sum(0) / vocab - jnp.log(vocab)
    return jnp.stack([chosen.sum(0) - log_sum, entropy, gini, certainty], axis=-1)
