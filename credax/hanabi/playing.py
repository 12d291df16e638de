"""Whole games in self-play. They advance in step, so the solver and a chooser get batches."""

import math
import random
from dataclasses import dataclass, field
from itertools import islice
from textwrap import indent
from typing import Any

from credax.errors import CredaxError
from credax.hanabi.beliefs import believe
from credax.hanabi.conventions import Mind, Notes
from credax.hanabi.game import Event, Game, Move, shuffled
from credax.hanabi.turns import Tally, Turn, take_turns
from credax.hanabi.wording import event_text
from credax.plumbing.printing import counted
from credax.plumbing.progress import Progress
from credax.plumbing.statistics import mean_with_error
from credax.selection.gate import Gate, Generate

_GAMES_IN_STEP = 128


@dataclass
class Played:
    """One game. `turns` and `events` are filled only if it was recorded."""

    seed: int
    score: int = 0
    moves: int = 0
    strikes: int = 0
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
    """Games on consecutive deals. Two matches from one seed are paired game by game.

    In the `tally`, a recommendation is sound if it is a play that would have succeeded.
    """

    players: int
    games: tuple[Played, ...] = field(repr=False)
    tally: Tally = field(default_factory=Tally, repr=False)

    @property
    def scores(self) -> list[int]:
        return [game.score for game in self.games]

    @property
    def mean_score(self) -> float:
        return mean_with_error(self.scores).mean

    def transcript(self) -> str:
        return "\n".join(f"{game.transcript()}\n" for game in self.games)

    def to_json(self) -> dict[str, Any]:
        """A figure that the games leave undefined is None."""
        games, error = self.games, mean_with_error(self.scores).error
        return {
            "mean_score": self.mean_score,
            "standard_error": None if math.isnan(error) else error,
            "players": self.players,
            "games": len(games),
            "perfect": self.scores.count(25) / len(games),
            "struck_out": sum(game.strikes == 3 for game in games) / len(games),
            "moves": sum(game.moves for game in games),
            **self.tally.to_json(),
            "scores": self.scores,
        }

    def __str__(self) -> str:
        figures = self.to_json()
        error = "" if len(self.games) == 1 else f" ± {figures['standard_error']:.2f}"
        return (
            f"mean score {self.mean_score:.2f}{error} "
            f"over {counted(len(self.games), 'game')} of {self.players} players; "
            f"{figures['perfect']:.0%} perfect, {figures['struck_out']:.0%} struck out"
        )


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
    progress: bool = False,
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
        progress: Show progress on standard error.

    Example:
        print(hanabi.play(players=3, games=100).mean_score)
    """
    if games < 1:
        raise CredaxError(f"games must be 1 or more, not {games}")
    if not 0 <= noise <= 1:
        raise CredaxError(f"noise is a probability, from 0 to 1, not {noise}")
    mind, gate = mind or Mind(), gate or Gate()
    match = Match(players, tuple(map(Played, range(seed, seed + games))))
    # With each game go the notes on its hands as they were a move ago.
    waiting = ((played, Game(players, shuffled(played.seed)), ()) for played in match.games)
    live: list[tuple[Played, Game, Notes]] = list(islice(waiting, _GAMES_IN_STEP))
    with Progress(f"Playing ({gate.condition})", games, progress) as bar:
        while live:
            views = [game.view for _, game, _ in live]
            graphs = believe(views, mind, earlier=[notes for _, _, notes in live])
            keys = [f"{played.seed} {played.moves}" for played, _, _ in live]
            turns = take_turns(graphs, keys, gate, chooser)
            stepping, live = live, []
            for (played, game, _), turn, key in zip(stepping, turns, keys, strict=True):
                match.tally.add(turn, sound=game.would_score(turn.recommended))
                event = game.apply(_with_noise(turn, noise, key))
                played.moves += 1
                played.strikes += event.is_strike
                played.score = game.score
                if record:
                    played.turns.append(turn)
                    played.events.append(event)
                if game.over:
                    live += islice(waiting, 1)
                    bar.advance()
                else:
                    live.append((played, game, turn.graph.notes))
    return match


def _with_noise(turn: Turn, noise: float, key: str) -> Move:
    if noise and turn.move.is_hint:
        draw = random.Random(f"noise {key}")
        if draw.random() < noise:
            return draw.choice([other for other in turn.graph.view.moves if other.is_hint])
    return turn.move
