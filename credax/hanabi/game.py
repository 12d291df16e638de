"""A game on OpenSpiel, and the part of it that one player may see.

A card is `5 * colour + rank - 1`, as in OpenSpiel. Its `str(state)` and `history()` reveal hidden
cards, so nothing here calls them: a view is parsed from the player's own observation.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import takewhile
from numbers import Integral
from typing import Any, Literal, NamedTuple

from credax.errors import CredaxError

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


class Move(NamedTuple):
    """`value` is a slot (0 is the oldest), colour or rank, from 0. A hint has a `target` seat."""

    kind: Literal["discard", "play", "colour", "rank"]
    value: int
    target: int = -1

    @property
    def is_hint(self) -> bool:
        return self.target >= 0

    @property
    def names(self) -> Cards:
        """The cards that a hint is true of."""
        return (OF_COLOUR if self.kind == "colour" else OF_RANK)[self.value]

    def touches(self, hand: Sequence[int]) -> tuple[int, ...]:
        """The slots of a hand that a hint touches."""
        return tuple(slot for slot, card in enumerate(hand) if card in self.names)

    def __str__(self) -> str:
        if not self.is_hint:
            return f"{self.kind} card {self.value + 1}"
        what = COLOURS[self.value] if self.kind == "colour" else self.value + 1
        return f"hint {what} to P{self.target + 1}"


class Event(NamedTuple):
    """A move as all saw it: the board before, and the card shown or the slots touched."""

    seat: int
    move: Move
    board: Board
    card: int | None = None
    touched: tuple[int, ...] = ()

    @property
    def is_strike(self) -> bool:
        return self.move.kind == "play" and self.card not in self.board.playable


class View(NamedTuple):
    """All that the player at `seat` knows. Its own entry in `hands` is empty."""

    seat: int
    board: Board
    hands: tuple[tuple[int, ...], ...]
    moves: tuple[Move, ...]
    history: tuple[Event, ...]

    def unseen(self, seat: int) -> Counter[int]:
        """The copies that the player at `seat` cannot see, as far as this one can tell."""
        seen = [card for other, hand in enumerate(self.hands) if other != seat for card in hand]
        return self.board.left - Counter(seen)


def hand_size(players: int) -> int:
    return 5 if players < 4 else 4


class Game:
    """A referee that deals `deck` from its first card on. `view` is that of the player to move."""

    def __init__(self, players: int, deck: Sequence[int]) -> None:
        if not isinstance(players, Integral) or not 2 <= players <= 5:  # or OpenSpiel would abort
            raise CredaxError(f"Hanabi is for 2 to 5 players, not {players}")
        if Counter(deck) != Counter(DECK):
            raise CredaxError("a deck has 50 cards: in each colour three 1s, two 2s to 4s, one 5")
        self.players: int = players
        self._deck: Iterator[int] = iter(tuple(deck))
        self._state: Any = _rules(players).new_initial_state()
        self.view: View = self._next_turn(history=())

    @property
    def over(self) -> bool:
        return bool(self._state.is_terminal())

    @property
    def score(self) -> int:
        """The cards played, or 0 after three strikes."""
        return round(self._state.returns()[0])

    def apply(self, move: Move) -> Event:
        seat, board, hands, moves, history = self.view
        if move not in moves:
            raise CredaxError(f"move {len(history) + 1}: P{seat + 1} may not {move}")
        if move.is_hint:
            event = Event(seat, move, board, touched=move.touches(hands[move.target]))
        else:
            event = Event(seat, move, board, self.hidden_hand()[move.value])
        self._state.apply_action(_moves(self.players, seat).index(move))
        self.view = self._next_turn((*history, event))
        return event

    def would_score(self, move: Move) -> bool:
        """Whether this is a play that would succeed. Not for players."""
        return move.kind == "play" and self.hidden_hand()[move.value] in self.view.board.playable

    def hidden_hand(self) -> tuple[int, ...]:
        """The cards of the player whose turn it is, as the next one sees them. Not for players."""
        seat = self.view.seat
        return self._observe((seat + 1) % self.players)[1][seat]

    def _next_turn(self, history: tuple[Event, ...]) -> View:
        """Deal any cards that are due, and look at the table from the next seat."""
        while self._state.is_chance_node():
            self._state.apply_action(next(self._deck))
        seat = len(history) % self.players
        board, hands = self._observe(seat)
        known = _moves(self.players, seat)
        legal = tuple(known[action] for action in self._state.legal_actions())
        return View(seat, board, hands, legal, history)

    def _observe(self, seat: int) -> tuple[Board, tuple[tuple[int, ...], ...]]:
        observation = self._state.observation_string(seat)
        lives, tokens, fireworks, _, *lines, deck, discards = observation.splitlines()
        # Hands are listed from the observer's seat on.
        hands: list[list[int]] = [[]]
        for line in lines:
            if line[0] == "-":
                hands.append([])
            elif line[:2] in NAMES:
                hands[-1].append(NAMES.index(line[:2]))
        board = Board(
            fireworks=tuple(int(stack[1]) for stack in fireworks.split()[1:]),
            discards=tuple(map(NAMES.index, discards.split()[1:])),
            lives=int(lives.split()[-1]),
            tokens=int(tokens.split()[-1]),
            deck=int(deck.split()[-1]),
        )
        return board, tuple(tuple(hands[other - seat]) for other in range(self.players))


@cache
def _rules(players: int) -> Any:
    try:
        import pyspiel
    except ImportError:
        raise CredaxError("Hanabi needs OpenSpiel: pip install open-spiel") from None
    return pyspiel.load_game("hanabi", {"players": int(players)})


@cache
def _moves(players: int, seat: int) -> tuple[Move, ...]:
    """By OpenSpiel's action number, whose hint targets are relative to the seat."""
    slots = range(hand_size(players))
    targets = [(seat + by) % players for by in range(1, players)]
    return (
        *(Move("discard", slot) for slot in slots),
        *(Move("play", slot) for slot in slots),
        *(Move("colour", value, target) for target in targets for value in range(5)),
        *(Move("rank", value, target) for target in targets for value in range(5)),
    )
