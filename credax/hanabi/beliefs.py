"""A player's belief graph: its own cards, its partners' beliefs, and what hinters meant.

Each card has one credal network, whose bounds come from the solver:

    Fits ──► Needed ──► Playable, Critical        (these two also depend on Fits)
      │        │
      ▼        ▼
    Hinted   Kept                                 (the evidence)

`Fits` holds if the card is what its focus hint meant. Unseen copies give the upper rows as
points. The evidence is certain for a card that fits, and as likely as a lapse otherwise.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from credax.errors import CredaxError
from credax.hanabi.cards import Board, Cards, Pile
from credax.hanabi.conventions import Mind, Note, Notes, after_events, blank_notes
from credax.hanabi.game import View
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


def _solve(tallies: Sequence[Tally], compliance: Interval) -> list[Odds]:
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


def _rows(tallies: Sequence[Tally], compliance: Interval) -> Float[np.ndarray, "2 cards slots"]:
    """The lower and the upper end of each row of `_TABLES`, for each card."""
    counts = np.array([(tally.breaking, tally.fitting) for tally in tallies], float)
    total, needed, playable, critical = np.moveaxis(counts, -1, 0)
    fits = total[:, 1:] / total.sum(1, keepdims=True)
    shares = [fits, needed / np.maximum(total, 1)]
    shares += [part / np.maximum(needed, 1) for part in (playable, critical)]
    keep = np.array([[tally.keep] for tally in tallies])

    def with_evidence(lapse: float) -> Float[np.ndarray, "cards slots"]:
        hinted_if_breaking, kept_if_spare = np.full(keep.shape, lapse), np.where(keep, lapse, 1)
        return np.hstack([*shares, hinted_if_breaking, kept_if_spare])

    return np.stack([with_evidence(1 - compliance[1]), with_evidence(1 - compliance[0])])


@cache
def _batch(size: int) -> TableBatch:
    offsets = range(0, size * _TABLES.slots, _TABLES.slots)
    return pack_tables([compile_tables(_TABLES)] * size, offsets)


@dataclass(frozen=True)
class BeliefGraph:
    """What follows from one view. `own` has the bounds on each of the player's cards."""

    view: View
    mind: Mind
    notes: Notes
    own: tuple[Odds, ...]

    def taken_for(self, seat: int) -> list[Cards]:
        """What the player at `seat` takes each of its cards for."""
        kinds = self.view.unseen(seat).kinds
        return [note.taken_for(kinds, self.view.board.needed) for note in self.notes[seat]]

    def odds(self, seat: int) -> Sequence[Odds]:
        """The bounds that the player at `seat` has on its cards, as far as this one can tell."""
        if seat == self.view.seat:
            return self.own
        return _solve(self._tallies(seat), self.mind.compliance)

    def network(self, slot: int, seat: int | None = None) -> Network:
        """One card's network: ask for Playable, Critical or Needed given "Hinted and Kept"."""
        tallies = self._tallies(self.view.seat if seat is None else seat)
        rows = _rows([tallies[slot]], self.mind.compliance)[:, 0].round(12)
        literals = [(atom, True) for atom in _ATOMS]
        return Network.from_sentences(as_sentences(_TABLES, literals, rows))

    def _tallies(self, seat: int) -> list[Tally]:
        if seat != self.view.seat and self.mind.depth == 0:
            raise CredaxError("a graph of depth 0 has no beliefs about partners")
        return _tallies(self.view, self.notes, seat)


def believe(
    views: Sequence[View], mind: Mind, notes: Sequence[Notes] | None = None
) -> list[BeliefGraph]:
    """The graphs of many views, from one batch of the solver. `notes` saves rereading history."""
    if notes is None:
        notes = [after_events(blank_notes(len(view.hands)), view.history, mind) for view in views]
    tallies = [_tallies(view, each, view.seat) for view, each in zip(views, notes, strict=True)]
    odds = iter(_solve([tally for hand in tallies for tally in hand], mind.compliance))
    return [
        BeliefGraph(view, mind, each, tuple(islice(odds, len(hand))))
        for view, each, hand in zip(views, notes, tallies, strict=True)
    ]


def _tallies(view: View, notes: Notes, seat: int) -> list[Tally]:
    unseen = view.unseen(seat)
    return [Tally.of(note, unseen, view.board) for note in notes[seat]]
