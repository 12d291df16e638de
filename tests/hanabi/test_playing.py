import pytest

from credax.errors import CredaxError
from credax.hanabi import Gate, Mind, play
from credax.selection.gate import at_random

pytest.importorskip("pyspiel")


@pytest.mark.parametrize(("players", "floor"), [(2, 21.5), (3, 22), (4, 21.5), (5, 20)])
def test_the_graph_alone_plays_well(players, floor):
    assert play(players, 30, seed=20_000).mean_score >= floor


def test_conventions_and_depth_each_add_points():
    minds = Mind(0), Mind(1), Mind(2)
    shallow, literal, full = (play(3, 8, mind=mind).mean_score for mind in minds)
    assert shallow + 2 < literal < full - 2


def test_a_game_does_not_depend_on_the_others_in_its_batch():
    settings = {"noise": 0.2, "chooser": at_random}
    assert play(2, 4, **settings).games[3] == play(2, 1, seed=3, **settings).games[0]


def test_a_gated_chooser_is_asked_only_about_open_moves_and_stays_on_the_shortlist():
    match = play(2, chooser=at_random, record=True)
    [game] = match.games
    choices = [turn.choice for turn in game.turns]
    assert all(c.pick in c.shortlist and c.asked == (len(c.shortlist) > 1) for c in choices)
    assert any(choice.pick != choice.recommended for choice in choices)
    assert 0 < match.to_json()["asked"] == sum(c.asked for c in choices) < game.moves / 2


def test_three_strikes_score_nothing():
    figures = play(2, 3, gate=Gate("no-graph"), chooser=lambda ps: ["play card 1"] * len(ps))
    assert figures.scores == [0, 0, 0] and figures.to_json()["struck_out"] == 1


def test_noise_replaces_hints_only():
    [game] = play(3, noise=1, record=True).games
    lapses = [(t.move, e.move) for t, e in zip(game.turns, game.events, strict=True)]
    assert all(meant == made or (meant.is_hint and made.is_hint) for meant, made in lapses)
    assert "a lapse" in game.transcript()


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"games": 0}, "games"), ({"noise": 2}, "noise"), ({"gate": Gate("prompt")}, "a chooser")],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(CredaxError, match=message):
        play(**settings)
