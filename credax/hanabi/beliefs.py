"""A player's belief graph: its own cards, its partners' beliefs, and what hinters meant."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from credax.errors import CredaxError
from credax.hanabi.cards import Cards, Pile
from credax.hanabi.conventions import Mind, Notes, after_events, blank_notes
from credax.hanabi.game import View
from credax.hanabi.inference import Odds, Tally, network, solve
from credax.lcn import Network


@dataclass(frozen=True)
class BeliefGraph:
    """What follows from one view. `own` has the bounds on each of the player's cards."""

    view: View
    mind: Mind
    notes: Notes
    own: tuple[Odds, ...]

    def taken_for(self, seat: int) -> list[Cards]:
        """What the player at `seat` takes each of its cards for."""
        kinds = self.unseen(seat).kinds
        return [note.taken_for(kinds, self.view.board.needed) for note in self.notes[seat]]

    def unseen(self, seat: int) -> Pile:
        """The copies that the player at `seat` cannot see, as far as this one can tell."""
        return _unseen(self.view, seat)

    def odds(self, seat: int) -> Sequence[Odds]:
        """The bounds that the player at `seat` has on its cards, as far as this one can tell."""
        if seat == self.view.seat:
            return self.own
        return solve(self._tallies(seat), self.mind.compliance)

    def network(self, slot: int, seat: int | None = None) -> Network:
        """One card's network: ask for Playable, Critical or Needed given "Hinted and Kept"."""
        tallies = self._tallies(self.view.seat if seat is None else seat)
        return network(tallies[slot], self.mind.compliance)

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
    odds = iter(solve([tally for hand in tallies for tally in hand], mind.compliance))
    return [
        BeliefGraph(view, mind, each, tuple(islice(odds, len(hand))))
        for view, each, hand in zip(views, notes, tallies, strict=True)
    ]


def _unseen(view: View, seat: int) -> Pile:
    """A partner also sees the viewer's hand, but the viewer cannot say what that rules out."""
    seen = [card for other, hand in enumerate(view.hands) if other != seat for card in hand]
    return view.board.left.without(seen)


def _tallies(view: View, notes: Notes, seat: int) -> list[Tally]:
    unseen = _unseen(view, seat)
    return [Tally.of(note, unseen, view.board) for note in notes[seat]]
