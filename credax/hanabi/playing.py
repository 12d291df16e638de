"""Whole games in self-play. They advance in step, so the solver and a chooser get batches."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from textwrap import indent
from typing import Any

from credax.errors import CredaxError
from credax.hanabi.beliefs import believe
from credax.hanabi.cards import shuffled
from credax.hanabi.conventions import Mind, after_events, blank_notes
from credax.hanabi.game import Event, Game, Move, View, check_players
from credax.hanabi.turns import Turn, take_turns
from credax.hanabi.wording import event_text
from credax.plumbing.statistics import mean_with_error
from credax.selection.gate import Gate, Generate

_GAMES_IN_STEP = 128


@dataclass
class Played:
    """One game. `turns` and `events` are filled only if it was recorded.

    `sound` counts the recommended plays that would have succeeded, and `defied` those of them
    that were overridden.
    """

    seed: int
    score: int = 0
    moves: int = 0
    strikes: int = 0
    asked: int = 0
    unread: int = 0
    sound: int = 0
    defied: int = 0
    turns: list[Turn] = field(default_factory=list, repr=False)
    events: list[Event] = field(default_factory=list, repr=False)

    def transcript(self) -> str:
        """The game move by move, each with the beliefs of the player who made it."""
        if not self.turns:
            raise CredaxError("this game was not recorded: play it with record=True")
        lines = []
        for number, (turn, event) in enumerate(zip(self.turns, self.events, strict=True), 1):
            lapse = f" (a lapse; it chose {turn.move})" if event.move != turn.move else ""
            lines += [f"Move {number}, P{event.seat + 1}", indent(str(turn), "  ")]
            lines += [f"  -> {event_text(event)}{lapse}", ""]
        return "\n".join([*lines, f"Deal {self.seed} scores {self.score}."])


@dataclass(frozen=True)
class Match:
    """Games on consecutive deals. Two matches from one seed are paired game by game."""

    players: int
    games: tuple[Played, ...] = field(repr=False)

    @property
    def scores(self) -> list[int]:
        return [game.score for game in self.games]

    @property
    def mean_score(self) -> float:
        return mean_with_error(self.scores).mean

    def to_json(self) -> dict[str, Any]:
        """A figure that the games leave undefined is None."""
        games, error = self.games, mean_with_error(self.scores).error
        sound = sum(game.sound for game in games)
        return {
            "mean_score": self.mean_score,
            "standard_error": None if math.isnan(error) else error,
            "players": self.players,
            "games": len(games),
            "perfect": self.scores.count(25) / len(games),
            "struck_out": sum(game.strikes == 3 for game in games) / len(games),
            "moves": sum(game.moves for game in games),
            "asked": sum(game.asked for game in games),
            "unread": sum(game.unread for game in games),
            "defiance": sum(game.defied for game in games) / sound if sound else None,
            "scores": self.scores,
        }


def check_match(players: int, games: int, noise: float) -> None:
    check_players(players)
    if games < 1:
        raise CredaxError(f"games must be 1 or more, not {games}")
    if not 0 <= noise <= 1:
        raise CredaxError(f"noise is a probability, from 0 to 1, not {noise}")


def play(
    players: int = 2,
    games: int = 1,
    *,
    seed: int = 0,
    mind: Mind | None = None,
    gate: Gate | None = None,
    chooser: Generate | None = None,
    noise: float = 0.0,
    record: bool = False,
    on_game: Callable[[], None] | None = None,
) -> Match:
    """Play some games, with the same kind of player in every seat.

    Args:
        players: From 2 to 5.
        games: How many deals to play.
        seed: The first deal.
        mind: The depth and the conventions of each player's belief graph.
        gate: How moves are ranked and offered.
        chooser: Picks from each shortlist. Without one, its head is played.
        noise: The chance that a player who means to hint gives a random legal hint instead.
        record: Keep each game's turns and events.
        on_game: Called as each game ends.

    Example:
        print(hanabi.play(players=3, games=100).mean_score)
    """
    check_match(players, games, noise)
    mind, gate = mind or Mind(), gate or Gate()
    results = [Played(deal) for deal in range(seed, seed + games)]
    for first in range(0, games, _GAMES_IN_STEP):
        batch = results[first : first + _GAMES_IN_STEP]
        live = [(each, Game(players, shuffled(each.seed)), blank_notes(players)) for each in batch]
        while live:
            graphs = believe([game.view for _, game, _ in live], mind, [n for _, _, n in live])
            keys = [f"{played.seed} {played.moves}" for played, _, _ in live]
            turns = take_turns(graphs, keys, gate, chooser)
            stepping, live = live, []
            for (played, game, notes), turn, key in zip(stepping, turns, keys, strict=True):
                event = _apply(_with_noise(turn.move, game.view, noise, key), turn, game, played)
                if record:
                    played.turns.append(turn)
                    played.events.append(event)
                if not game.over:
                    live.append((played, game, after_events(notes, [event], mind)))
                elif on_game:
                    on_game()
    return Match(players, tuple(results))


def _apply(move: Move, turn: Turn, game: Game, played: Played) -> Event:
    """Make the `move` that came of a `turn`, and count it in the game's record."""
    played.moves += 1
    played.asked += turn.choice.asked
    played.unread += "no_choice" in turn.choice.reasons
    advice = turn.recommended
    if advice.kind == "play" and game.view.board.playable >> game.hidden_hand()[advice.value] & 1:
        played.sound += 1
        played.defied += turn.move != advice
    event = game.apply(move)
    played.strikes += event.is_strike
    if game.over:
        played.score = game.score
    return event


def _with_noise(move: Move, view: View, noise: float, key: str) -> Move:
    if noise and move.is_hint and (draw := random.Random(f"noise {key}")).random() < noise:
        return draw.choice([other for other in view.moves if other.is_hint])
    return move
