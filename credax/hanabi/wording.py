"""Views, beliefs and turns as text, for prompts and for people. Seats and cards count from 1."""

from collections.abc import Sequence

from credax.hanabi.beliefs import BeliefGraph
from credax.hanabi.game import ANY, COLOURS, NAMES, OF_COLOUR, OF_RANK, Board, Cards, Event
from credax.selection.gate.prompts import Belief, span

_RECENT_MOVES = 10
_CARDS_LISTED = 6
_RULES = (
    "You are P{seat} in Hanabi. Build each colour from 1 to 5; three misplays lose. "
    "Card 1 is the oldest."
)
_FOCUS = (
    "A hint's focus is the oldest unhinted card if it touches that, else the newest it first "
    "touches."
)
_CONVENTIONS = {
    "play": "The focus is to be played.",
    "save": "A number on the oldest unhinted card may only save a last copy.",
}


def situation(graph: BeliefGraph) -> str:
    """What the player can see and remember, with no inference drawn."""
    view, mind = graph.view, graph.mind
    agreed = [text for name, text in _CONVENTIONS.items() if mind.follows(name)]
    rules = [_RULES.format(seat=view.seat + 1), *([_FOCUS, *agreed] if agreed else [])]
    lines = [" ".join(rules), board_text(view.board)]
    for seat, hand in enumerate(view.hands):
        told = [told_text(note.possible) for note in graph.notes[seat]]
        if seat == view.seat:
            lines.append("You hold: " + ", ".join(text or "?" for text in told))
        else:
            cards = (
                f"{NAMES[card]} (told {text})" if text else NAMES[card]
                for card, text in zip(hand, told, strict=True)
            )
            lines.append(f"P{seat + 1} holds: " + ", ".join(cards))
    if view.history:
        lines.append("Last moves: " + "; ".join(map(event_text, view.history[-_RECENT_MOVES:])))
    return "\n".join(lines)


def beliefs(graph: BeliefGraph) -> list[Belief]:
    """The player's own cards, then from depth 1 its partners' hinted ones."""
    view, lines = graph.view, []
    for by in range(len(view.hands) if graph.mind.depth else 1):
        seat = (view.seat + by) % len(view.hands)
        shown = [slot for slot, note in enumerate(graph.notes[seat]) if note.touched or not by]
        if shown:
            odds, taken = graph.odds(seat), graph.taken_for(seat)
        for slot in shown:
            subject = f"P{seat + 1} believes of its card" if by else "Your card"
            playable, critical, _ = odds[slot]
            value = f"playable {span(*playable)}, critical {span(*critical)}"
            if len(taken[slot]) <= _CARDS_LISTED:
                meant = graph.notes[seat][slot].meant
                how = "meant as " if meant != ANY and meant & taken[slot] else ""
                cards = " or ".join(NAMES[card] for card in sorted(taken[slot]))
                value = f"{how}{cards}, {value}"
            lines.append(Belief(f"{subject} {slot + 1}", value))
    return lines


def board_text(board: Board) -> str:
    stacks = " ".join(
        f"{colour[0].upper()}{height}"
        for colour, height in zip(COLOURS, board.fireworks, strict=True)
    )
    return (
        f"Stacks {stacks}. Lives {board.lives}, hints {board.tokens}, deck {board.deck}. "
        f"Discarded: {cards_text(sorted(board.discards)) or 'none'}."
    )


def cards_text(cards: Sequence[int]) -> str:
    return " ".join(NAMES[card] for card in cards)


def told_text(possible: Cards) -> str:
    """What hints have said of a card, as in `red not 1/2`; empty if nothing."""
    known, ruled_out = [], []
    for names, sets in ((COLOURS, OF_COLOUR), ("12345", OF_RANK)):
        left = [name for name, cards in zip(names, sets, strict=True) if cards & possible]
        if len(left) == 1:
            known += left
        else:
            ruled_out += [name for name in names if name not in left]
    return " ".join([*known, *(["not " + "/".join(ruled_out)] if ruled_out else [])])


def event_text(event: Event) -> str:
    seat, move, _, card, touched = event
    if card is None:
        slots = ",".join(str(slot + 1) for slot in touched)
        return f"P{seat + 1} {move} on card{'s' * (len(touched) > 1)} {slots}"
    return f"P{seat + 1} {move} ({NAMES[card]}{', a strike' * event.is_strike})"
