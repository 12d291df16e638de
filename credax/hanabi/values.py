"""Bounds on the worth of each legal move. A sure play is worth about 1.

A hint is worth how much better its receiver's beliefs will serve it afterwards. The weights were
chosen in self-play on the deals from seed 10,000 up.
"""

from math import log2
from typing import NamedTuple

from credax.hanabi.beliefs import BeliefGraph, Interval
from credax.hanabi.cards import OF_RANK, Cards, members
from credax.hanabi.conventions import Hand, Notes, after_hint, chop, lined_up
from credax.hanabi.game import Move, View

# The cost of a strike, by lives left, and the share of it that counts once turns are short.
_STRIKE = {3: 4.0, 2: 5.0, 1: 10.0}
_HURRIED = 0.3
# The worth of a play in the last round, and what adds to that of any play.
_LAST_TURN = 3.0
_PER_LOWER_RANK = 0.03
_OPENS_A_PARTNERS_CARD = 0.1

# A discard gains more when tokens are scarce, and risks a card that is critical or needed.
_PER_MISSING_TOKEN = 0.03
_LOSING_CRITICAL, _LOSING_NEEDED = 2.0, 0.2
# Partners watch the chop, so most of its risk is already seen to.
_RISK_ON_CHOP = 0.2
# Its cost when only 0, 1 or 2 more discards can be afforded.
_DISCARD_AT_PACE = (0.6, 0.25, 0.25)

# At depth 0, the worth of touching a playable card with the round's kind of hint, or the other.
_BLIND_HINT, _BLIND_HINT_OUT_OF_TURN = 0.4, 0.3

# What it costs to spend a hint token, and to spend the last one.
_TOKEN = 0.1
_LAST_TOKEN = 0.15

# Per card of a partner's hand.
_WILL_PLAY, _WILL_MISPLAY, _MISTAKEN, _DUPLICATE = 0.6, -1.5, -0.5, -0.8
_KEPT, _PER_BIT_UNKNOWN = 0.12, -0.03
_PER_LOWER_RANK, _PER_SEAT_AWAY = 0.03, -0.03
_HAS_A_PLAY = 0.15

# What is lost if the partner discards next, and the shares of it that count.
_CRITICAL, _PER_CARD_ABOVE_CRITICAL = 1.5, 0.3
_PLAYABLE, _PER_CARD_ABOVE = 0.4, 0.05
_IF_BUSY, _IF_NOT_NEXT, _IF_NEW_ON_CHOP = 0.15, 0.4, 0.5


def move_values(graph: BeliefGraph) -> list[Interval]:
    """An interval for each of `graph.view.moves`."""
    view = graph.view
    taken = graph.taken_for(view.seat)
    hints = _Hints(graph) if graph.mind.depth and view.board.tokens else None
    held = sum({1 << card for hand in view.hands for card in hand})
    values = []
    for move in view.moves:
        if move.kind == "play":
            values.append(_play(graph, move.value, taken[move.value], held))
        elif move.kind == "discard":
            values.append(_discard(graph, move.value))
        else:
            values.append(hints.value(move) if hints else _blind_hint(view, move))
    return values


def rules_of_thumb(view: View) -> list[float]:
    """A ranking without beliefs, for the heuristic control.

    Play the newest card that the player before just hinted. Or else hint so to the next player,
    or else discard the oldest card.
    """
    after = (view.seat + 1) % len(view.hands)
    hinted = [event.touched[-1] for event in view.history[-1:] if event.move.target == view.seat]

    def score(move: Move) -> float:
        if move.is_hint:
            if move.target != after:
                return 0
            newest = [card for card in view.hands[after] if move.names >> card & 1][-1]
            return 2 if view.board.playable >> newest & 1 else -1
        if move.kind == "play":
            return 3 if move.value in hinted else -2
        return 1 / (1 + move.value)

    return [score(move) for move in view.moves]


def _play(graph: BeliefGraph, slot: int, taken: Cards, held: Cards) -> Interval:
    board = graph.view.board
    gain, strike = 1.0, _STRIKE[board.lives]
    if board.lives > 1 and not board.deck:
        gain, strike = _LAST_TURN, 0.0
    elif board.lives > 1 and _pace(graph.view) <= 0:
        strike *= _HURRIED
    if cards := taken & board.playable:
        gain += _PER_LOWER_RANK * (4 - min(card % 5 for card in members(cards)))
        opened = (cards & ~OF_RANK[4]) << 1 & held
        gain += _OPENS_A_PARTNERS_CARD * opened.bit_count() / cards.bit_count()
    low, high = graph.own[slot].playable
    return low * (gain + strike) - strike, high * (gain + strike) - strike


def _discard(graph: BeliefGraph, slot: int) -> Interval:
    view, (_, critical, needed) = graph.view, graph.own[slot]
    gain = _TOKEN + _PER_MISSING_TOKEN * (4 - view.board.tokens)
    if (pace := _pace(view)) < len(_DISCARD_AT_PACE):
        gain -= _DISCARD_AT_PACE[max(pace, 0)]
    risk = _RISK_ON_CHOP if slot == chop(graph.notes[view.seat]) else 1.0
    return (
        gain - risk * (_LOSING_CRITICAL * critical[1] + _LOSING_NEEDED * needed[1]),
        gain - risk * (_LOSING_CRITICAL * critical[0] + _LOSING_NEEDED * needed[0]),
    )


def _pace(view: View) -> int:
    """How many more discards leave enough turns to play every needed card."""
    return view.board.deck + len(view.hands) - view.board.needed.bit_count()


def _blind_hint(view: View, move: Move) -> Interval:
    """Not knowing what a partner was told, name colours in one round and ranks in the next."""
    its_round = (move.kind == "rank") == (len(view.history) // len(view.hands) % 2 == 0)
    playable = move.names & view.board.playable
    useful = any(playable >> card & 1 for card in view.hands[move.target])
    value = useful * (_BLIND_HINT if its_round else _BLIND_HINT_OUT_OF_TURN) - _TOKEN
    return value, value


class _Partner(NamedTuple):
    """`touched` and `held` are the cards in the other partners' hands."""

    cards: tuple[int, ...]
    unseen: Cards
    touched: Cards
    held: Cards
    distance: int


def _partner(view: View, notes: Notes, seat: int) -> _Partner:
    elsewhere = [
        (1 << card, note.touched)
        for other, hand in enumerate(view.hands)
        if other != seat
        for card, note in zip(hand, notes[other], strict=False)
    ]
    return _Partner(
        cards=view.hands[seat],
        unseen=view.unseen(seat).kinds,
        touched=sum({bit for bit, touched in elsewhere if touched}),
        held=sum({bit for bit, _ in elsewhere}),
        distance=(seat - view.seat) % len(view.hands),
    )


class _Prospect(NamedTuple):
    """What a partner's beliefs are worth, and the danger in the slot that it would discard."""

    worth: float
    danger: float
    discard: int | None


class _Hints:
    """Values the hints of one turn, at depth 1 or 2.

    A receiver is taken to trust each meaning, so its beliefs are sets and need no solver.
    """

    def __init__(self, graph: BeliefGraph) -> None:
        view, notes = graph.view, graph.notes
        self._graph, self._board = graph, view.board
        queued, self._following = lined_up(notes, view.board)
        self._soon = queued | self._following
        own = zip(graph.taken_for(view.seat), notes[view.seat], strict=True)
        self._own = [cards for cards, note in own if note.touched]
        others = [seat for seat in range(len(view.hands)) if seat != view.seat]
        self._partners = {seat: _partner(view, notes, seat) for seat in others}
        self._before = {
            seat: self._prospect(partner, notes[seat]) for seat, partner in self._partners.items()
        }

    def value(self, move: Move) -> Interval:
        """At depth 2 a hint pays only as far as its receiver complies."""
        partner, mind, names = self._partners[move.target], self._graph.mind, move.names
        touched = [slot for slot, card in enumerate(partner.cards) if names >> card & 1]
        hand = self._graph.notes[move.target]
        hand = after_hint(hand, move, touched, self._board, self._following, mind)
        before, after = self._before[move.target], self._prospect(partner, hand)
        # Of two critical cards in a row, the first is still worth saving.
        moved = after.discard != before.discard and after.danger <= before.danger
        gain = after.worth - before.worth + before.danger
        gain -= after.danger * (_IF_NEW_ON_CHOP if moved else 1)
        cost = _LAST_TOKEN if self._board.tokens == 1 else _TOKEN
        low, high = mind.compliance if mind.depth == 2 and gain > 0 else (1, 1)
        return gain * low - cost, gain * high - cost

    def _prospect(self, partner: _Partner, hand: Hand) -> _Prospect:
        """What comes of it if the partner acts on the notes in `hand`, card by card."""
        needed, soon, claimed = self._board.needed, self._soon, partner.touched
        worth, has_play, spare = 0.0, False, None
        for slot, note in enumerate(hand):
            taken = note.taken_for(partner.unseen, needed)
            ready = not taken & ~soon
            if not taken & needed:
                spare = slot if spare is None else spare
                continue
            if not (ready or note.touched):
                continue
            bit = 1 << partner.cards[slot]
            if ready and not bit & soon:
                worth += _WILL_MISPLAY
            elif not taken & bit:
                worth += _MISTAKEN
            elif bit & claimed:
                # Holding both copies is harmless only to one who knows which card it is.
                worth += _DUPLICATE * (2 if ready and taken != bit else 1)
            elif bit & needed:
                if ready:
                    lower = 2 - partner.cards[slot] % 5
                    gain = _WILL_PLAY + _PER_LOWER_RANK * lower + _PER_SEAT_AWAY * partner.distance
                    has_play = has_play or not taken & ~self._board.playable
                else:
                    gain = _KEPT + _PER_BIT_UNKNOWN * log2(taken.bit_count())
                # The hinter may hold the same card unawares.
                worth += gain * (1 - sum(1 / own.bit_count() for own in self._own if own & bit))
            claimed |= bit

        discard = chop(hand) if spare is None else spare
        danger = 0.0 if discard is None else self._loss(partner, partner.cards[discard], claimed)
        danger *= (_IF_BUSY if has_play else 1) * (_IF_NOT_NEXT if partner.distance > 1 else 1)
        return _Prospect(worth + _HAS_A_PLAY * has_play, danger, discard)

    def _loss(self, partner: _Partner, card: int, claimed: Cards) -> float:
        """What is lost if the partner discards `card`, while the `claimed` cards are kept."""
        board, bit, above = self._board, 1 << card, 4 - card % 5
        if not (bit & board.needed and board.deck):
            return 0.0
        if bit & board.critical:
            return _CRITICAL + _PER_CARD_ABOVE_CRITICAL * above
        if bit & (partner.held | claimed) or partner.cards.count(card) > 1:
            return 0.0
        return _PLAYABLE if bit & self._soon else _PER_CARD_ABOVE * above
