"""Bounds on the worth of each legal move. A sure play is worth about 1.

The weights were chosen in self-play on the deals from seed 10,000 up.
"""

from credax.hanabi.beliefs import BeliefGraph
from credax.hanabi.cards import OF_RANK, Cards, members
from credax.hanabi.conventions import chop
from credax.hanabi.game import Move, View
from credax.hanabi.hints import TOKEN, Hints
from credax.hanabi.inference import Interval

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


def move_values(graph: BeliefGraph) -> list[Interval]:
    """An interval for each of `graph.view.moves`."""
    view = graph.view
    taken = graph.taken_for(view.seat)
    hints = Hints(graph) if graph.mind.depth and view.board.tokens else None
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
    gain = TOKEN + _PER_MISSING_TOKEN * (4 - view.board.tokens)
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
    value = useful * (_BLIND_HINT if its_round else _BLIND_HINT_OUT_OF_TURN) - TOKEN
    return value, value
