import itertools
import random

import numpy as np
import pytest

import credax
from credax.errors import CredaxError
from credax.hanabi import Gate, Mind, play, scenarios, wording
from credax.hanabi.beliefs import believe
from credax.hanabi.game import DECK, Game, Move, hand_size, shuffled
from credax.hanabi.turns import take_turns
from tests.hanabi.cards import parse_cards

pytest.importorskip("pyspiel")


def replay(players, deck, moves):
    game = Game(players, deck)
    for move in moves:
        game.apply(move)
    return game


def with_other_hidden_cards(players, deck, events, draw):
    """The deck with the next player's cards and the undrawn ones mixed, as far as hints allow."""
    seat, size = len(events) % players, hand_size(players)
    hand, drawn = list(range(seat * size, seat * size + size)), players * size
    hints = {place: [] for place in range(50)}
    for event in events:
        if event.move.target == seat:
            for slot, place in enumerate(hand):
                hints[place].append((event.move.names, slot in event.touched))
        elif not event.move.is_hint:
            if event.seat == seat:
                del hand[event.move.value]
                hand += [drawn] if drawn < 50 else []
            drawn += 1

    def allowed(place, card):
        return all((card in names) == touched for names, touched in hints[place])

    deck = list(deck)
    for _ in range(100):
        a, b = draw.choice(hand), draw.choice([*hand, *range(drawn, 50)])
        if allowed(a, deck[b]) and allowed(b, deck[a]):
            deck[a], deck[b] = deck[b], deck[a]
    return deck


@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("players", [2, 3, 4, 5])
def test_changing_a_players_hidden_cards_changes_neither_its_beliefs_nor_its_move(players, depth):
    mind, draw, changed = Mind(depth), random.Random(0), 0
    [played] = play(players, mind=mind, seed=players, record=True).games
    moves = [event.move for event in played.events]
    stops = range(0, len(moves), 5)
    for stop in stops:
        deck = with_other_hidden_cards(players, shuffled(players), played.events[:stop], draw)
        real, other = (replay(players, d, moves[:stop]) for d in (shuffled(players), deck))
        changed += real.hidden_hand() != other.hidden_hand()
        [turn] = take_turns(believe([other.view], mind), ["key"], Gate(), None)
        assert turn == played.turns[stop]
        assert str(turn) == str(played.turns[stop])
        assert wording.situation(turn.graph) == wording.situation(played.turns[stop].graph)
    assert changed > 0.7 * len(stops)


def test_bounds_equal_the_extremes_of_bayes_rule_over_every_unseen_card():
    mind, checked = Mind(compliance=(0.7, 0.999)), 0
    for game in play(3, 4, mind=mind, noise=0.2, record=True).games:
        for graph in (turn.graph for turn in game.turns):
            view, board = graph.view, graph.view.board
            unseen = list(DECK)
            for card in itertools.chain(*view.hands, (event.card for event in view.history)):
                if card is not None:
                    unseen.remove(card)
            for note, odds, taken in zip(
                graph.notes[view.seat], graph.own, graph.taken_for(view.seat), strict=True
            ):
                cards = [card for card in unseen if card in note.possible]
                fits, playable, critical, needed = (
                    np.isin(cards, sorted(kind))
                    for kind in (note.meant, board.playable, board.critical, board.needed)
                )
                spare = ~needed & bool(note.keep and taken & board.needed)
                corners = [
                    np.where(fits, 1, a) * np.where(spare, b, 1)
                    for a, b in itertools.product((0.3, 0.001), repeat=2)
                ]
                for found, event in zip(odds, (playable, critical, needed), strict=True):
                    values = [np.average(event, weights=weights) for weights in corners]
                    assert found == pytest.approx((min(values), max(values)), abs=1e-5)
                    checked += max(values) - min(values) > 0.05
    assert checked > 100


def test_an_exported_network_gives_the_same_bounds_in_the_general_solver():
    [saved] = [each for each in scenarios() if each.name == "save-or-play-0a"]
    [graph] = believe([saved.view], Mind(compliance=(0.6, 0.99)))
    network = credax.parse(graph.network(1).to_text())
    # Two copies of the playable 2 and one of the critical 2 fit; six other 2s do not.
    for query, found, copies in zip(("Playable", "Critical"), graph.own[1], (2, 1), strict=False):
        assert found == pytest.approx((copies / (3 + 6 * 0.4), copies / (3 + 6 * 0.01)), abs=1e-5)
        bounds = credax.bounds(network, query, given="Hinted and Kept")
        assert (bounds.lower, bounds.upper) == pytest.approx(found, abs=1e-3)


def dealt(text):
    rest = list(DECK)
    for card in parse_cards(text):
        rest.remove(card)
    return parse_cards(text) + rest


@pytest.mark.parametrize(
    ("mind", "after_red", "after_one"),
    [
        (Mind(), "R1", "R1 Y1 G1 W1 B1"),
        (Mind(conventions=("save",)), "R1 R2 R3 R4 R5", "R1 Y1 G1 W1 B1"),
        (Mind(1), "R1 R2 R3 R4 R5", "R1 Y1 G1 W1 B1"),
    ],
)
def test_only_the_play_convention_makes_a_colour_mean_play(mind, after_red, after_one):
    deck = dealt("Y3 Y4 W3 W4 B3  G4 R1 B4 G3 W2")
    for hint, cards in ((Move("colour", 0, 1), after_red), (Move("rank", 0, 1), after_one)):
        [graph] = believe([replay(2, deck, [hint]).view], mind)
        assert sorted(graph.taken_for(1)[1]) == parse_cards(cards)


def test_a_play_hint_waits_for_the_card_that_all_know_comes_first():
    deck = dealt("Y3 Y4 W3 W4 B3  G4 B4 G3 W2 Y2  B2 R2 G2 Y3 W3")
    deck[1], deck[15] = deck[15], deck[1]
    assert deck[1] == parse_cards("R1")[0]
    hints = [Move("rank", 2, 1), Move("colour", 0, 0), Move("rank", 2, 1), Move("colour", 0, 2)]
    [graph] = believe([replay(3, deck, [*hints, Move("rank", 2, 0)]).view], Mind())
    assert sorted(graph.taken_for(2)[1]) == parse_cards("R2")
    assert graph.own[1].playable[1] < 0.05


@pytest.mark.parametrize(
    "settings",
    [
        {"depth": 3},
        {"conventions": ("finesse",)},
        {"conventions": "play"},
        {"compliance": (0.9, 0.8)},
        {"compliance": (0.9, 1)},
    ],
)
def test_bad_minds_are_refused(settings):
    with pytest.raises(CredaxError, match=next(iter(settings))):
        Mind(**settings)
