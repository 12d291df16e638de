"""Token sequences packed into rows as prefix trees, so that what they share is computed once."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise

import numpy as np
from jaxtyping import Float

from credax.lm.local.devices import Devices, round_up
from credax.lm.local.model.attention import Tree
from credax.lm.local.model.decoder import Packed

Tokens = Sequence[int]
Pictured = Float[np.ndarray, "tokens width"]
"""The embeddings of a batch's images. Token -1 stands for the first, -2 for the second."""


@dataclass
class PackedRow:
    """A prefix tree in depth-first order. `paths[i]` lists the slots of sequence i's tokens."""

    tokens: list[int] = field(default_factory=list)
    paths: dict[int, list[int]] = field(default_factory=dict)


def pack(
    sequences: Sequence[Tokens], devices: Devices, row_tokens: int | None = None
) -> Iterator[list[PackedRow]]:
    """Batches of at most one row a replica of the model."""
    # Sorted, each sequence shares as much with the one before it as with any earlier one.
    order = sorted(range(len(sequences)), key=lambda i: tuple(sequences[i]))
    shared = [_common(a, b) for a, b in pairwise([(), *(sequences[i] for i in order)])]
    total = sum(map(len, sequences)) - sum(shared)
    unit = devices.sizes.row_unit
    even_share = round_up(math.ceil(total / devices.replicas), unit)
    limit = min(row_tokens or devices.sizes.row_tokens, even_share)

    def rows() -> Iterator[PackedRow]:
        row, room, path = PackedRow(), 0, list[int]()
        for i, common in zip(order, shared, strict=True):
            sequence = sequences[i]
            if not row.paths or len(row.tokens) + len(sequence) - common > room:
                if row.paths:
                    yield row
                # A long prompt gets a longer row, or each of its texts would pay for it again.
                room = max(limit, round_up(len(sequence) * 3 // 2, unit))
                row, common = PackedRow(), 0
            start = len(row.tokens)
            row.tokens.extend(sequence[common:])
            row.paths[i] = path = [*path[:common], *range(start, len(row.tokens))]
        if row.paths:
            yield row

    stream = rows()
    while batch := list(islice(stream, devices.replicas)):
        yield batch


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
    if pictured is None:
        return Packed(devices.split(tokens), tree)
    embeddings = pictured[np.maximum(-1 - tokens, 0)]
    return Packed(devices.split(tokens), tree, devices.split(embeddings))


def _common(a: Tokens, b: Tokens) -> int:
    """The length of the start that both have."""
    length = min(len(a), len(b))
    differ = np.flatnonzero(np.not_equal(a[:length], b[:length]))
    return int(differ[0]) if len(differ) else length
