"""Cards, sets of cards, and what everyone at the table can see of them.

A card is `5 * colour + rank - 1`, as in OpenSpiel. A set of cards is an integer with those bits.
"""

import random
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

from credax.errors import CredaxError

Cards = int
Numbers = tuple[int, ...]

COLOURS = ("red", "yellow", "green", "white", "blue")
NAMES = tuple(f"{colour[0].upper()}{rank}" for colour in COLOURS for rank in range(1, 6))
COPIES = (3, 2, 2, 2, 1) * 5
DECK = tuple(card for card, copies in enumerate(COPIES) for _ in range(copies))
ANY: Cards = (1 << 25) - 1
OF_COLOUR = tuple(0b11111 << 5 * colour for colour in range(5))
OF_RANK = tuple(sum(1 << 5 * colour + rank for colour in range(5)) for rank in range(5))

# Multiplying a set by this repeats it for each of a card's three possible copies.
_THRICE = 1 | 1 << 25 | 1 << 50


class Pile(int):
    """A multiset of cards: bit `25 * k + card` is set if it holds more than k copies."""

    @classmethod
    def of(cls, cards: Iterable[int]) -> "Pile":
        bits = 0
        for card in cards:
            bit = 1 << card
            while bits & bit:
                bit <<= 25
            bits |= bit
        return cls(bits)

    def without(self, cards: Iterable[int]) -> "Pile":
        bits = int(self)
        for card in cards:
            copies = bits & (_THRICE << card)
            bits ^= 1 << (copies.bit_length() - 1)  # the highest one goes
        return Pile(bits)

    def count(self, cards: Cards) -> int:
        """How many of its copies lie in a set."""
        return (self & cards * _THRICE).bit_count()

    @property
    def kinds(self) -> Cards:
        return self & ANY


class Board(NamedTuple):
    """The public state. `left` is what is in the hands and the deck.

    A card is `needed` if it can still be played, and `critical` if it is also the last copy.
    """

    fireworks: Numbers
    discards: Numbers
    lives: int
    tokens: int
    deck: int
    left: Pile
    playable: Cards
    needed: Cards
    critical: Cards

    @classmethod
    def of(cls, fireworks: Numbers, discards: Numbers, lives: int, tokens: int, deck: int) -> Self:
        return cls(fireworks, discards, lives, tokens, deck, *_standing(fireworks, discards))


_FULL = Pile.of(DECK)


@lru_cache(maxsize=4096)
def _standing(fireworks: Numbers, discards: Numbers) -> tuple[Pile, Cards, Cards, Cards]:
    """The cards that are left, and of those the playable, the needed and the critical ones."""
    played = [5 * colour + rank for colour, top in enumerate(fireworks) for rank in range(top)]
    left = _FULL.without([*played, *discards])
    playable = needed = 0
    for colour, top in enumerate(fireworks):
        playable |= (1 << (5 * colour + top)) & OF_COLOUR[colour]
        for card in range(5 * colour + top, 5 * colour + 5):
            if not left >> card & 1:
                break
            needed |= 1 << card
    return left, playable & needed, needed, needed & ~(left >> 25)


def members(cards: Cards) -> list[int]:
    return [card for card in range(25) if cards >> card & 1]


def parse_cards(text: str) -> list[int]:
    """Cards written as in `R1 G5 W2`."""
    for name in text.split():
        if name not in NAMES:
            raise CredaxError(f"{name!r} is not a card: write one of RYGWB and a rank, as in G3")
    return [NAMES.index(name) for name in text.split()]


def shuffled(seed: int) -> list[int]:
    """The deck of a deal, top card first. It is the same for any players and condition."""
    deck = list(DECK)
    random.Random(f"deal {seed}").shuffle(deck)
    return deck
