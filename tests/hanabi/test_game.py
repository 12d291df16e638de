import random
from collections import Counter

import pytest

from credax.errors import CredaxError
from credax.hanabi.game import DECK, Board, Game, Move, hand_size, shuffled
from tests.hanabi.cards import parse_cards

pytest.importorskip("pyspiel")


@pytest.mark.parametrize("players", [2, 3, 4, 5])
def test_views_and_events_follow_a_separately_kept_table(players):
    for seed in range(5):
        deck, size, draw = shuffled(seed), hand_size(players), random.Random(seed)
        game = Game(players, deck)
        hands = [[deck.pop(0) for _ in range(size)] for _ in range(players)]
        stacks, strikes = [0] * 5, 0
        while not game.over:
            seat, board, seen, moves, _ = game.view
            assert seen == tuple(() if s == seat else tuple(h) for s, h in enumerate(hands))
            assert (board.fireworks, board.deck) == (tuple(stacks), len(deck))
            assert board.left == Counter([*deck, *(card for hand in hands for card in hand)])
            own = hands[seat]
            # Odd deals never misplay, so that they reach the end of the deck.
            safe = [m for m in moves if m.kind != "play" or own[m.value] in board.playable]
            event = game.apply(move := draw.choice(safe if seed % 2 else moves))
            if move.is_hint:
                told = [divmod(card, 5)[move.kind == "rank"] for card in hands[move.target]]
                assert event.touched == tuple(i for i, t in enumerate(told) if t == move.value)
                continue
            assert event.card == own.pop(move.value)
            own += [deck.pop(0)] if deck else []
            if move.kind == "play":
                fits = stacks[event.card // 5] == event.card % 5
                assert event.is_strike != fits
                stacks[event.card // 5] += fits
                strikes += not fits
        assert game.score == (0 if strikes == 3 else sum(stacks))


def test_cards_above_a_lost_one_are_neither_needed_nor_critical():
    board = Board((1, 5, 5, 5, 3), tuple(parse_cards("R3 R3 R2 B4")), 3, 8, 10)
    assert sorted(board.playable) == parse_cards("R2 B4")
    assert sorted(board.needed) == sorted(board.critical) == parse_cards("R2 B4 B5")


@pytest.mark.parametrize("players", [0, 1, 6, 2.5])
def test_a_player_count_that_would_abort_openspiel_is_refused(players):
    with pytest.raises(CredaxError, match="2 to 5"):
        Game(players, DECK)


def test_illegal_decks_and_moves_are_refused():
    with pytest.raises(CredaxError, match="50 cards"):
        Game(2, [0] * 50)
    with pytest.raises(CredaxError, match="P1 may not discard card 1"):
        Game(2, DECK).apply(Move("discard", 0))
