"""Cards, and what everyone at the table can see of them.

A card is `5 * colour + rank - 1`, as in OpenSpiel.
"""

import random
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

Cards = frozenset[int]

COLOURS = ("red", "yellow", "green", "white", "blue")
NAMES = tuple(f"{colour[0].upper()}{rank}" for colour in COLOURS for rank in range(1, 6))
_COPIES_BY_RANK = (3, 2, 2, 2, 1)
DECK = tuple(card for card in range(25) for _ in range(_COPIES_BY_RANK[card % 5]))
ANY = frozenset(DECK)
OF_COLOUR = tuple(frozenset(range(first, first + 5)) for first in range(0, 25, 5))
OF_RANK = tuple(frozenset(range(rank, 25, 5)) for rank in range(5))


@dataclass(frozen=True)
class Board:
    """The public state. `fireworks` are the heights of the colours' stacks."""

    fireworks: tuple[int, ...]
    discards: tuple[int, ...]
    lives: int
    tokens: int
    deck: int

    @cached_property
    def left(self) -> Counter[int]:
        """The copies in the hands and the deck."""
        played = [card for card in ANY if card % 5 < self.fireworks[card // 5]]
        return Counter(DECK) - Counter([*played, *self.discards])

    @cached_property
    def needed(self) -> Cards:
        """The cards that can still be played, as none that must come before them is lost."""
        needed: list[int] = []
        for cards, height in zip(OF_COLOUR, self.fireworks, strict=True):
            to_come = sorted(cards)[height:]
            needed += takewhile(self.left.get, to_come)
        return frozenset(needed)

    @cached_property
    def playable(self) -> Cards:
        return frozenset(card for card in self.needed if card % 5 == self.fireworks[card // 5])

    @cached_property
    def critical(self) -> Cards:
        """The needed cards of which one copy is left."""
        return frozenset(card for card in self.needed if self.left[card] == 1)


def one_rank_up(cards: Cards) -> Cards:
    return frozenset(card + 1 for card in cards - OF_RANK[4])


def shuffled(seed: int) -> list[int]:
    """The deck of a deal, top card first. It is the same for any players and condition."""
    deck = list(DECK)
    random.Random(f"deal {seed}").shuffle(deck)
    return deck
