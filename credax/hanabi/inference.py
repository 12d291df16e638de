"""The credal network of one card, and its bounds from the solver.

    Fits ──► Needed ──► Playable, Critical        (these two also depend on Fits)
      │        │
      ▼        ▼
    Hinted   Kept                                 (the evidence)

`Fits` holds if the card is what its focus hint meant. Unseen copies give the upper rows as
points. The evidence is certain for a card that fits, and as likely as a lapse otherwise.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.hanabi.cards import Board, Pile
from credax.hanabi.conventions import Note
from credax.lcn import Network
from credax.solver import (
    ALWAYS,
    NEVER,
    TableBatch,
    Tables,
    compile_tables,
    pack_tables,
    table_bounds,
)
from credax.solver.compiler.from_tables import as_sentences
from credax.solver.device.padding import round_up

Interval = tuple[float, float]

_ATOMS = ("Fits", "Needed", "Playable", "Critical", "Hinted", "Kept")
_TABLES = Tables(
    parents=((), (0,), (0, 1), (0, 1), (0,), (1,)),
    rows=((0,), (1, 2), (NEVER, NEVER, 3, 4), (NEVER, NEVER, 5, 6), (7, ALWAYS), (8, ALWAYS)),
    slots=9,
    queries=(2, 3, 1),
    evidence=((4, True), (5, True)),
)
# Cards in one call. Fewer are padded to a power of two, so that only a few batches are ever packed.
_BATCH = 256


class Tally(NamedTuple):
    """A card's unseen copies, as (all, needed, playable, critical), split by whether they fit."""

    breaking: tuple[int, ...]
    fitting: tuple[int, ...]
    keep: bool

    @classmethod
    def of(cls, note: Note, unseen: Pile, board: Board) -> "Tally":
        def counts(cards: int) -> tuple[int, ...]:
            if not cards:
                return 0, 0, 0, 0
            kinds = cards, cards & board.needed, cards & board.playable, cards & board.critical
            return tuple(map(unseen.count, kinds))

        # A card hinted as playable whose twin was played since is spare, and no hint was broken.
        keep = note.keep and bool(note.taken_for(unseen.kinds, board.needed) & board.needed)
        return cls(counts(note.possible & ~note.meant), counts(note.possible & note.meant), keep)


class Odds(NamedTuple):
    """Bounds on the probability that a card is playable, the last copy, or of any use."""

    playable: Interval
    critical: Interval
    needed: Interval


def solve(tallies: Sequence[Tally], compliance: Interval) -> list[Odds]:
    """All cards share one circuit, so a batch only fills in its rows."""
    distinct = list(dict.fromkeys(tallies))
    found: dict[Tally, Odds] = {}
    for first in range(0, len(distinct), _BATCH):
        part = distinct[first : first + _BATCH]
        size = round_up(len(part))
        rows = np.full((2, size, _TABLES.slots), 0.5, np.float32)
        rows[:, : len(part)] = _rows(part, compliance)
        bounds = table_bounds(_batch(size), rows[0].ravel(), rows[1].ravel())
        ends = np.stack([bounds.lower, bounds.upper], -1).reshape(size, 3, 2)[: len(part)]
        odds = (Odds(*map(tuple, card)) for card in ends.astype(float).round(6).tolist())
        found.update(zip(part, odds, strict=True))
    return [found[tally] for tally in tallies]


def network(tally: Tally, compliance: Interval) -> Network:
    """The same network as sentences, to be solved given `Hinted and Kept`."""
    slots = _rows([tally], compliance)[:, 0].round(12)
    return Network.from_sentences(as_sentences(_TABLES, [(atom, True) for atom in _ATOMS], slots))


def _rows(tallies: Sequence[Tally], compliance: Interval) -> Float[np.ndarray, "2 cards slots"]:
    counts = np.array([tally[:2] for tally in tallies], float)
    total, needed, playable, critical = np.moveaxis(counts, -1, 0)
    shares = [total[:, 1:] / total.sum(1, keepdims=True), needed / np.maximum(total, 1)]
    shares += [part / np.maximum(needed, 1) for part in (playable, critical)]
    keep = np.array([[tally.keep] for tally in tallies])
    return np.stack(
        [
            np.hstack([*shares, np.full(keep.shape, lapse), np.where(keep, lapse, 1)])
            for lapse in (1 - compliance[1], 1 - compliance[0])
        ]
    )


@cache
def _batch(size: int) -> TableBatch:
    offsets = range(0, size * _TABLES.slots, _TABLES.slots)
    return pack_tables([compile_tables(_TABLES)] * size, offsets)
