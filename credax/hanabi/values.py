"""Bounds on the worth of each legal move. A sure play is worth about 1.

A hint is worth how much better its receiver's beliefs will serve it afterwards. The weights were
chosen in self-play on the deals from seed 10,000 up.
"""

from math import log2
from typing import NamedTuple

from credax.hanabi.beliefs import BeliefGraph, Interval
from credax.hanabi.conventions import Hand, after_hint, chop, lined_up
from credax.hanabi.game import Cards, Move, View, one_rank_up
from credax.selection.gate.prompts import Option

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
_PER_SEAT_AWAY = -0.03
_HAS_A_PLAY = 0.15

# What is lost if the partner discards next, and the shares of it that count.
_CRITICAL, _PER_CARD_ABOVE_CRITICAL = 1.5, 0.3
_PLAYABLE, _PER_CARD_ABOVE = 0.4, 0.05
_IF_BUSY, _IF_NOT_NEXT, _IF_NEW_ON_CHOP = 0.15, 0.4, 0.5


def rated_moves(graph: BeliefGraph) -> list[Option]:
    """Each of `graph.view.moves` as an option for the gate."""
    view = graph.view
    partners = {move.target for move in view.moves if move.is_hint and graph.mind.depth}
    receivers = {seat: _Receiver(graph, seat) for seat in partners}
    taken = graph.taken_for(view.seat)

    def value(move: Move) -> Interval:
        if move.kind == "play":
            return _play(graph, move.value, taken[move.value])
        if move.kind == "discard":
            return _discard(graph, move.value)
        return receivers[move.target].value(move) if receivers else _blind_hint(view, move)

    return [Option(str(move), *value(move), _rule_of_thumb(view, move)) for move in view.moves]


def _rule_of_thumb(view: View, move: Move) -> float:
    """A ranking without beliefs, for the heuristic control.

    Play the newest card that the player before just hinted. Or else hint so to the next player,
    or else discard the oldest card.
    """
    if move.kind == "play":
        hinted = [last.touched[-1] for last in view.history[-1:] if last.move.target == view.seat]
        return 3 if move.value in hinted else -2
    if move.kind == "discard":
        return 1 / (1 + move.value)
    if move.target != (view.seat + 1) % len(view.hands):
        return 0
    hand = view.hands[move.target]
    return 2 if hand[move.touches(hand)[-1]] in view.board.playable else -1


def _play(graph: BeliefGraph, slot: int, taken: Cards) -> Interval:
    board = graph.view.board
    gain, strike = 1.0, _STRIKE[board.lives]
    if board.lives > 1 and not board.deck:
        gain, strike = _LAST_TURN, 0.0
    elif board.lives > 1 and _pace(graph.view) <= 0:
        strike *= _HURRIED
    if cards := taken & board.playable:
        gain += _PER_LOWER_RANK * (4 - min(card % 5 for card in cards))
        opened = one_rank_up(cards) & Cards().union(*graph.view.hands)
        gain += _OPENS_A_PARTNERS_CARD * len(opened) / len(cards)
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
    return view.board.deck + len(view.hands) - len(view.board.needed)


def _blind_hint(view: View, move: Move) -> Interval:
    """Not knowing what a partner was told, name colours in one round and ranks in the next."""
    rounds = len(view.history) // len(view.hands)
    its_round = move.kind == ("colour" if rounds % 2 else "rank")
    useful = not (move.names & view.board.playable).isdisjoint(view.hands[move.target])
    value = useful * (_BLIND_HINT if its_round else _BLIND_HINT_OUT_OF_TURN) - _TOKEN
    return value, value


class _Prospect(NamedTuple):
    """What a partner's beliefs are worth, and the danger in the slot that it would discard."""

    worth: float
    danger: float
    discard: int | None


class _Receiver:
    """Values the hints to the partner at `seat`, at depth 1 or 2.

    It is taken to trust each meaning, so its beliefs are sets and need no solver.
    """

    def __init__(self, graph: BeliefGraph, seat: int) -> None:
        view, notes = graph.view, graph.notes
        self._mind, self._board = graph.mind, view.board
        self._unseen = view.unseen(seat)
        self._cards, self._hand = view.hands[seat], notes[seat]
        self._distance = (seat - view.seat) % len(view.hands)
        queued, self._following = lined_up(notes, view.board)
        self._soon = queued | self._following
        own = zip(graph.taken_for(view.seat), notes[view.seat], strict=True)
        self._own = [cards for cards, note in own if note.touched]
        # The cards in the other partners' hands, with their notes.
        others = [other for other in range(len(notes)) if other not in (seat, view.seat)]
        elsewhere = [pair for at in others for pair in zip(view.hands[at], notes[at], strict=True)]
        self._held = {card for card, _ in elsewhere}
        self._touched = {card for card, note in elsewhere if note.touched}
        self._before = self._prospect(self._hand)

    def value(self, move: Move) -> Interval:
        """At depth 2 a hint pays only as far as its receiver complies."""
        touched, mind = move.touches(self._cards), self._mind
        hand = after_hint(self._hand, move, touched, self._board, self._following, mind)
        before, after = self._before, self._prospect(hand)
        # Of two critical cards in a row, the first is still worth saving.
        moved = after.discard != before.discard and after.danger <= before.danger
        gain = after.worth - before.worth + before.danger
        gain -= after.danger * (_IF_NEW_ON_CHOP if moved else 1)
        cost = _LAST_TOKEN if self._board.tokens == 1 else _TOKEN
        low, high = mind.compliance if mind.depth == 2 and gain > 0 else (1, 1)
        return gain * low - cost, gain * high - cost

    def _prospect(self, hand: Hand) -> _Prospect:
        """What comes of it if the partner acts on the notes in `hand`, card by card."""
        needed, claimed = self._board.needed, set(self._touched)
        worth, has_play, spare = 0.0, False, None
        for slot, (card, note) in enumerate(zip(self._cards, hand, strict=True)):
            taken = note.taken_for(self._unseen, needed)
            ready = taken <= self._soon
            if not taken & needed:
                spare = slot if spare is None else spare
                continue
            if not (ready or note.touched):
                continue
            if ready and card not in self._soon:
                worth += _WILL_MISPLAY
            elif card not in taken:
                worth += _MISTAKEN
            elif card in claimed:
                # Holding both copies is harmless only to one who knows which card it is.
                worth += _DUPLICATE * (2 if ready and len(taken) > 1 else 1)
            elif card in needed:
                if ready:
                    lower = 2 - card % 5
                    gain = _WILL_PLAY + _PER_LOWER_RANK * lower + _PER_SEAT_AWAY * self._distance
                    has_play = has_play or taken <= self._board.playable
                else:
                    gain = _KEPT + _PER_BIT_UNKNOWN * log2(len(taken))
                # The hinter may hold the same card unawares.
                also_mine = sum(1 / len(own) for own in self._own if card in own)
                worth += gain * (1 - also_mine)
            claimed.add(card)

        discard = chop(hand) if spare is None else spare
        danger = 0.0 if discard is None else self._loss(self._cards[discard], claimed)
        danger *= (_IF_BUSY if has_play else 1) * (_IF_NOT_NEXT if self._distance > 1 else 1)
        return _Prospect(worth + _HAS_A_PLAY * has_play, danger, discard)

    def _loss(self, card: int, claimed: set[int]) -> float:
        """What is lost if the partner discards `card`, while the `claimed` cards are kept."""
        above = 4 - card % 5
        if card not in self._board.needed or not self._board.deck:
            return 0.0
        if card in self._board.critical:
            return _CRITICAL + _PER_CARD_ABOVE_CRITICAL * above
        if card in self._held | claimed or self._cards.count(card) > 1:
            return 0.0
        return _PLAYABLE if card in self._soon else _PER_CARD_ABOVE * above
