"""Token sequences packed into rows as prefix trees, so that what they share is computed once."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

import numpy as np

from credax.lm.local.devices import Devices, round_up
from credax.lm.local.model.attention import Tree
from credax.lm.local.model.decoder import Packed
from credax.lm.local.model.vision import Pictured

Tokens = Sequence[int]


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
