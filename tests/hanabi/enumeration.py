"""The right move of a scenario, found by listing the cards that each player could hold.

It checks the belief graph, so it shares none of its notes, sets, probabilities or weights. It
knows no delayed plays, which no scenario has.
"""

from collections import Counter
from collections.abc import Sequence

from credax.hanabi.game import DECK, Event, Move, View, hand_size


def right_moves(view: View, depth: int) -> list[Move]:
    """The plays that cannot fail, or else the hints that give an idle partner such a play.

    Hints count from depth 1. At depth 2, a card that would make a hint unconventional is ruled out.
    """
    if slots := _sure_slots(view, view.seat, view.history, depth):
        return [Move("play", slot) for slot in slots]
    found = []
    for move in view.moves:
        if depth and move.is_hint and not _sure_slots(view, move.target, view.history, depth):
            hand = view.hands[move.target]
            touched = tuple(slot for slot, card in enumerate(hand) if _is_named(card, move))
            hinted = (*view.history, Event(view.seat, move, view.board, touched=touched))
            slots = _sure_slots(view, move.target, hinted, depth)
            if slots and all(_is_playable(hand[slot], view.board.fireworks) for slot in slots):
                found.append(move)
    return found


def _sure_slots(view: View, seat: int, history: Sequence[Event], depth: int) -> list[int]:
    seen = Counter(card for other, hand in enumerate(view.hands) if other != seat for card in hand)
    seen.update(event.card for event in history if event.card is not None)
    hand = [set(Counter(DECK) - seen) for _ in range(hand_size(len(view.hands)))]
    hinted = [False] * len(hand)
    for event in history:
        if event.move.target == seat:
            for slot, cards in enumerate(hand):
                cards -= {c for c in cards if _is_named(c, event.move) != (slot in event.touched)}
            if depth == 2 and (fresh := [slot for slot in event.touched if not hinted[slot]]):
                on_chop = hinted.index(False) in fresh
                focus = min(fresh) if on_chop else max(fresh)
                hand[focus] = {c for c in hand[focus] if _is_conventional(c, event, on_chop)}
            hinted = [was or slot in event.touched for slot, was in enumerate(hinted)]
        elif event.seat == seat and not event.move.is_hint:
            del hand[event.move.value], hinted[event.move.value]
            if event.board.deck:
                hand.append(set(Counter(DECK) - seen))
                hinted.append(False)
    return [
        slot
        for slot, cards in enumerate(hand)
        if cards and all(_is_playable(card, view.board.fireworks) for card in cards)
    ]


def _is_conventional(card: int, hint: Event, on_chop: bool) -> bool:
    fireworks = hint.board.fireworks
    last_copy = DECK.count(card) - hint.board.discards.count(card) == 1
    saved = on_chop and hint.move.kind == "rank" and last_copy and card % 5 >= fireworks[card // 5]
    return saved or _is_playable(card, fireworks)


def _is_named(card: int, hint: Move) -> bool:
    return hint.value == (card // 5 if hint.kind == "colour" else card % 5)


def _is_playable(card: int, fireworks: Sequence[int]) -> bool:
    return fireworks[card // 5] == card % 5
