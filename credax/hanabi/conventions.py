"""What hints say, and what they are taken to mean. All of it follows from public events."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from credax.errors import CredaxError
from credax.hanabi.game import ANY, Board, Cards, Move, View, hand_size, one_rank_up

CONVENTIONS = ("play", "save")


@dataclass(frozen=True)
class Mind:
    """How deep a player's belief graph goes, and what it expects of partners.

    Depth 0 has its own cards, from counts and literal hints; 1 adds what each partner can
    believe; 2 adds what a hinter meant. There a touched card is one to keep, and `conventions`
    say more. A hint that breaks its meaning is `1 - compliance` times as likely as one that fits.
    """

    depth: int = 2
    conventions: tuple[str, ...] = CONVENTIONS
    compliance: tuple[float, float] = (0.98, 0.9999)

    def __post_init__(self) -> None:
        if self.depth not in (0, 1, 2):
            raise CredaxError(f"depth must be 0, 1 or 2, not {self.depth}")
        if isinstance(self.conventions, str) or set(self.conventions) - set(CONVENTIONS):
            raise CredaxError(
                f"conventions are a selection of {CONVENTIONS}, not {self.conventions!r}"
            )
        if len(self.compliance) != 2 or not 0 <= self.compliance[0] <= self.compliance[1] < 1:
            raise CredaxError(
                "compliance is an interval with 0 <= lower <= upper < 1 (at 1, a broken "
                f"convention would be impossible evidence), not {self.compliance}"
            )

    def follows(self, convention: str) -> bool:
        return self.depth == 2 and convention in self.conventions


class Note(NamedTuple):
    """What all know of a card: what hints left `possible`, and what its focus hint `meant`."""

    possible: Cards = ANY
    touched: bool = False
    meant: Cards = ANY
    keep: bool = False

    def taken_for(self, unseen: Iterable[int], needed: Cards) -> Cards:
        """What its holder takes it for, trusting each meaning that can still be true."""
        cards = self.possible.intersection(unseen)
        cards = cards & self.meant or cards
        return (self.keep and cards & needed) or cards


Hand = tuple[Note, ...]
Notes = tuple[Hand, ...]


def chop(hand: Sequence[Note]) -> int | None:
    """The oldest untouched slot, which a player discards when it knows no better."""
    return next((slot for slot, note in enumerate(hand) if not note.touched), None)


def lined_up(notes: Sequence[Hand], board: Board) -> tuple[Cards, Cards]:
    """The cards that all know are about to be played, and those that come next after them."""
    touched = [note for hand in notes for note in hand if note.touched]
    taken = [note.taken_for(board.left, board.needed) for note in touched]
    known = {card for cards in taken if len(cards) == 1 for card in cards}
    queued, following = Cards(), board.playable
    while ready := following & known:
        queued |= ready
        following = (following - ready) | (one_rank_up(ready) & board.needed)
    return queued, following


def after_hint(
    hand: Hand, move: Move, touched: Sequence[int], board: Board, following: Cards, mind: Mind
) -> Hand:
    """The notes on a hand after a hint. `following` are the cards that a play hint can mean.

    The focus is the chop if the hint touches it, and else the newest card touched for the first
    time. It is to be played next on its colour; a rank hint on the chop may instead save it.
    """
    names, oldest, keep = move.names, chop(hand), mind.depth == 2
    notes = [
        Note(note.possible & names, True, note.meant, keep)
        if slot in touched
        else Note(note.possible - names, note.touched, note.meant, note.keep)
        for slot, note in enumerate(hand)
    ]
    if fresh := [slot for slot in touched if not hand[slot].touched]:
        focus = oldest if oldest in fresh else fresh[-1]
        meant = ANY
        if focus == oldest and move.kind == "rank" and mind.follows("save"):
            meant = following | board.critical
        elif mind.follows("play"):
            meant = following
        if meant & notes[focus].possible:
            notes[focus] = Note(notes[focus].possible, True, meant, keep)
    return tuple(notes)


def take_notes(view: View, mind: Mind, earlier: Notes = ()) -> Notes:
    """The notes on all hands. Given those of one move `earlier`, only that move is read."""
    players = len(view.hands)
    notes = list(earlier or ((Note(),) * hand_size(players),) * players)
    for seat, move, board, _, touched in view.history[-1:] if earlier else view.history:
        if move.is_hint:
            _, following = lined_up(notes, board)
            hand = notes[move.target]
            notes[move.target] = after_hint(hand, move, touched, board, following, mind)
        else:
            kept = list(notes[seat])
            del kept[move.value]
            notes[seat] = (*kept, Note()) if board.deck else tuple(kept)
    return tuple(notes)
