"""Teacher-forced log-probabilities and the statistics of each next-token distribution."""

from collections.abc import Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from credax.lm.decoder import Decoder, Head, Hidden
from credax.lm.devices import Devices
from credax.lm.packing import Row, Tokens, lay_out, pack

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
    size = devices.head_tokens
    chunks = -(-max(map(len, wanted)) // size)
    padded = np.zeros((devices.replicas, chunks * size, 2), np.int32)
    for r, targets in enumerate(wanted):
        padded[r, : len(targets)] = targets
    results = []
    for chunk in np.split(padded, chunks, axis=1):
        slots, tokens = devices.split((chunk[..., 0], chunk[..., 1]))
        results.append(_statistics(head, _take(hidden, slots), tokens))
    return np.concatenate(jax.device_get(results), axis=1)


@jax.jit
def _take(hidden: Hidden, slots: Int[Array, "rows chunk"]) -> Float[Array, "rows chunk width"]:
    return jnp.take_along_axis(hidden, slots[..., None], axis=1)


@jax.jit
def _statistics(
    head: Head, hidden: Float[Array, "rows chunk width"], tokens: Int[Array, "rows chunk"]
) -> Float[Array, "rows chunk 4"]:
    logits = head(hidden)
    peak = logits.max(-1, keepdims=True)
    shifted = logits - peak
    weights = jnp.exp(shifted)
    mass = weights.sum(-1)
    log_mass = jnp.log(mass)
    chosen = jnp.take_along_axis(logits, tokens[..., None], axis=-1) - peak
    entropy = log_mass - (weights * shifted).sum(-1) / mass
    gini = 1 - (weights * weights).sum(-1) / mass**2
    certainty = log_mass - shifted.mean(-1) - jnp.log(logits.shape[-1])
    return jnp.stack([chosen[..., 0] - log_mass, entropy, gini, certainty], axis=-1)
