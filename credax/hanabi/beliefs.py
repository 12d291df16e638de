"""A player's belief graph: its own cards, its partners' beliefs, and what hinters meant.

Each card has one credal network, whose bounds come from the solver:

    Fits ──► Needed ──► Playable, Critical        (these two also depend on Fits)
      │        │
      ▼        ▼
    Hinted   Kept                                 (the evidence)

`Fits` holds if the card is what its focus hint meant. Unseen copies give the upper rows as
points. The evidence is certain for a card that fits, and as likely as a lapse otherwise.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from credax.errors import CredaxError
from credax.hanabi.conventions import Mind, Note, Notes, take_notes
from credax.hanabi.game import Board, Cards, View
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
Rows = tuple[tuple[float, ...], ...]
"""For one card, the lower and then the upper ends of the slots of `_TABLES`."""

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


class Odds(NamedTuple):
    """Bounds on the probability that a card is playable, the last copy, or of any use."""

    playable: Interval
    critical: Interval
    needed: Interval


@dataclass(frozen=True)
class BeliefGraph:
    """What follows from one view. `own` has the bounds on each of the player's cards."""

    view: View
    mind: Mind
    notes: Notes
    own: tuple[Odds, ...] = ()

    def taken_for(self, seat: int) -> list[Cards]:
        """What the player at `seat` takes each of its cards for."""
        unseen = self.view.unseen(seat)
        return [note.taken_for(unseen, self.view.board.needed) for note in self.notes[seat]]

    def odds(self, seat: int) -> Sequence[Odds]:
        """The bounds that the player at `seat` has on its cards, as far as this one can tell."""
        return self.own if seat == self.view.seat else _solve([self.rows(seat)])[0]

    def network(self, slot: int, seat: int | None = None) -> Network:
        """One card's network: ask for Playable, Critical or Needed given "Hinted and Kept"."""
        rows = self.rows(self.view.seat if seat is None else seat)[slot]
        literals = [(atom, True) for atom in _ATOMS]
        return Network.from_sentences(as_sentences(_TABLES, literals, np.round(rows, 12)))

    def rows(self, seat: int) -> list[Rows]:
        """The numbers in the network of each card that the player at `seat` holds."""
        if seat != self.view.seat and self.mind.depth == 0:
            raise CredaxError("a graph of depth 0 has no beliefs about partners")
        unseen = self.view.unseen(seat)
        return [_rows(note, unseen, self.view.board, self.mind) for note in self.notes[seat]]


def believe(views: Sequence[View], mind: Mind, earlier: Sequence[Notes] = ()) -> list[BeliefGraph]:
    """The graphs of many views, from one batch of the solver. `earlier` is for `take_notes`."""
    pairs = zip_longest(views, earlier)
    graphs = [BeliefGraph(view, mind, take_notes(view, mind, notes)) for view, notes in pairs]
    odds = _solve([graph.rows(graph.view.seat) for graph in graphs])
    return [replace(graph, own=own) for graph, own in zip(graphs, odds, strict=True)]


def _rows(note: Note, unseen: Counter[int], board: Board, mind: Mind) -> Rows:
    def share(part: Cards, whole: Cards) -> float:
        """Of the unseen copies of the cards in `whole`."""
        copies = sum(unseen[card] for card in whole)
        return sum(unseen[card] for card in part & whole) / max(copies, 1)

    breaking, fitting = note.possible - note.meant, note.possible & note.meant
    points = [share(fitting, note.possible)]
    points += [share(board.needed, breaking), share(board.needed, fitting)]
    for kind in (board.playable, board.critical):
        points += [share(kind, breaking & board.needed), share(kind, fitting & board.needed)]
    # A card hinted as playable whose twin was played since is spare, and no hint was broken.
    keep = note.keep and note.taken_for(unseen, board.needed) & board.needed
    lapses = [1 - compliance for compliance in reversed(mind.compliance)]
    return tuple((*points, lapse, lapse if keep else 1) for lapse in lapses)


def _solve(hands: Sequence[Sequence[Rows]]) -> list[tuple[Odds, ...]]:
    """All cards share one circuit, so a batch only fills in its rows."""
    distinct = list(dict.fromkeys(card for hand in hands for card in hand))
    found: dict[Rows, Odds] = {}
    for first in range(0, len(distinct), _BATCH):
        cards = distinct[first : first + _BATCH]
        size = round_up(len(cards))
        padded = np.resize(cards, (size, 2, _TABLES.slots)).astype(np.float32)
        lower, upper = padded.swapaxes(0, 1)
        bounds = table_bounds(_batch(size), lower.ravel(), upper.ravel())
        ends = np.stack([bounds.lower, bounds.upper], -1).astype(float).round(6)
        for card, intervals in zip(cards, ends.reshape(size, 3, 2).tolist(), strict=False):
            found[card] = Odds(*map(tuple, intervals))
    return [tuple(found[card] for card in hand) for hand in hands]


@cache
def _batch(size: int) -> TableBatch:
    offsets = range(0, size * _TABLES.slots, _TABLES.slots)
    return pack_tables([compile_tables(_TABLES)] * size, offsets)
