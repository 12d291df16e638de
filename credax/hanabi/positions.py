"""Theory-of-mind scenarios: positions with one right move, replayed from legal deals.

They come as twins with different right moves. A graph one level too shallow is the same for both,
so it can get one of them right at most. At depth 0 the twins differ only in what can be counted.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean
from textwrap import indent
from typing import Any, NamedTuple

from credax.errors import CredaxError
from credax.hanabi.beliefs import believe
from credax.hanabi.conventions import Mind
from credax.hanabi.game import COLOURS, DECK, NAMES, Game, Move, View
from credax.hanabi.turns import Tally, Turn, take_turns
from credax.hanabi.wording import event_text
from credax.selection.gate import Gate, Generate


class _Twin(NamedTuple):
    """Hands in seat order, then the draws. A move is `play 1`, `discard 1`, or `P2 red`."""

    deal: str
    moves: str
    right: str


_COUNTED = "P3 red, P3 green, play 1, P3 1, discard 1, play 1, discard 1, discard 1"
_IN_SIGHT = "Y3 {0}3 {0}3 {0}4 {0}4 / Y4 W3 W4 B3 {0}5 / R1 G1 R2 G2 Y3 / W4 B4 B3 Y2 W2"
_HALF = "Y3 Y4 W3 W4 B3 / G1 R1 R2 G2 B4 / Y3 W4 B3"
_TOLD = "Y3 Y4 W3 W4 / B3 B4 Y2 W2 / R4 Y3 R1 W3 / G4 B3 G1 W4"
_SAVED = "B4 Y3 B1 W3 Y4 / R1 W4 B3 Y3 W3 / G2 W5 {} Y4 W4 / G3 B3"
_FAMILIES = {
    # Every red (or green) card above 2 is in sight, so my red (green) card is the 2.
    (0, "counting"): (
        _Twin(_IN_SIGHT.format("R"), _COUNTED, "play 1"),
        _Twin(_IN_SIGHT.format("G"), _COUNTED, "play 2"),
    ),
    # P2 was told the colour (the rank) of its playable card, and needs the other half.
    (1, "missing-half"): (
        _Twin(_HALF, "P2 green, play 1, P2 1, play 1, P2 red, play 1", "P2 2"),
        _Twin(_HALF, "P2 1, play 1, P2 1, play 1, P2 2, play 1", "P2 green"),
    ),
    # Two partners hold a 1, and one of them has been told.
    (1, "who-knows"): (_Twin(_TOLD, "P3 1", "P4 1"), _Twin(_TOLD, "P4 1", "P3 1")),
    # The same two hints in the other order put the focus on another card.
    (2, "focus"): (
        _Twin("Y3 Y4 W3 W4 B3 / B4 Y2 W2 B2 G3 / G5 R1 G4 R4 Y3", "P3 5, P3 red", "play 2"),
        _Twin("Y3 Y4 W3 W4 B3 / B4 Y2 W2 B2 G3 / G5 R4 G4 R1 Y3", "P3 red, P3 5", "play 4"),
    ),
    # A 2 on the chop may be the last green 2, saved; off the chop it can only be the red one.
    (2, "save-or-play"): (
        _Twin(_SAVED.format("G2"), "P2 1, play 1, discard 1, P3 5, P3 2", "P1 1"),
        _Twin(_SAVED.format("R2"), "P2 1, play 1, discard 1, P3 2, P3 5", "play 2"),
    ),
}


@dataclass(frozen=True)
class Scenario:
    """The `view` of the player to move in a position, and the right move there."""

    name: str
    depth: int
    view: View = field(repr=False)
    right: Move


def scenarios(variants: int = 1, seed: int = 0) -> list[Scenario]:
    """Ten scenarios a variant, twins next to each other. Variants differ in their colours."""
    if variants < 1:
        raise CredaxError(f"variants must be 1 or more, not {variants}")
    found = []
    for variant in range(seed, seed + variants):
        for (depth, family), twins in _FAMILIES.items():
            colours = random.Random(f"{family} {variant}").sample(range(5), 5)
            for letter, twin in zip("ab", twins, strict=True):
                found.append(_scenario(f"{family}-{variant}{letter}", depth, twin, colours))
    return found


def _scenario(name: str, depth: int, twin: _Twin, colours: Sequence[int]) -> Scenario:
    def move(text: str) -> Move:
        first, second = text.split()
        if first in ("play", "discard"):
            return Move("play" if first == "play" else "discard", int(second) - 1)
        if second in COLOURS:
            return Move("colour", colours[COLOURS.index(second)], int(first[1]) - 1)
        return Move("rank", int(second) - 1, int(first[1]) - 1)

    moves = tuple(map(move, twin.moves.split(",")))
    dealt = map(NAMES.index, twin.deal.replace("/", "").split())
    top = [5 * colours[card // 5] + card % 5 for card in dealt]
    players = twin.deal.count("/") + all(each.is_hint for each in moves)
    rest = Counter(DECK) - Counter(top)
    game = Game(players, deck=[*top, *rest.elements()])
    for each in moves:
        game.apply(each)
    return Scenario(name, depth, game.view, move(twin.right))


@dataclass(frozen=True)
class Trial:
    """The turn that was taken in each scenario."""

    scenarios: tuple[Scenario, ...] = field(repr=False)
    turns: tuple[Turn, ...] = field(repr=False)

    @property
    def right(self) -> list[bool]:
        return [t.move == s.right for s, t in zip(self.scenarios, self.turns, strict=True)]

    @property
    def accuracy(self) -> float:
        return fmean(self.right)

    @property
    def by_depth(self) -> dict[int, float]:
        """Accuracy on the scenarios of each depth."""
        grades = defaultdict(list)
        for scenario, right in zip(self.scenarios, self.right, strict=True):
            grades[scenario.depth].append(right)
        return {depth: fmean(grades[depth]) for depth in sorted(grades)}

    def transcript(self) -> str:
        """Each scenario's moves so far, the player's beliefs, and whether it chose rightly."""
        pages = []
        for scenario, turn in zip(self.scenarios, self.turns, strict=True):
            view = scenario.view
            verdict = "right" if turn.move == scenario.right else f"wrong: {scenario.right}"
            lines = [*map(event_text, view.history), str(turn), f"-> {turn.move} ({verdict})\n"]
            pages.append(f"{scenario.name}, depth {scenario.depth}, P{view.seat + 1} to move")
            pages.append(indent("\n".join(lines), "  "))
        return "\n".join(pages)

    def to_json(self) -> dict[str, Any]:
        tally = Tally()
        for scenario, turn in zip(self.scenarios, self.turns, strict=True):
            tally.add(turn, sound=turn.recommended == scenario.right)
        return {
            "accuracy": self.accuracy,
            "scenarios": len(self.scenarios),
            "by_depth": self.by_depth,
            **tally.to_json(),
            "right": self.right,
        }

    def __str__(self) -> str:
        depths = ", ".join(f"depth {depth} {share:.0%}" for depth, share in self.by_depth.items())
        return f"{self.accuracy:.0%} of {len(self.scenarios):,} right ({depths})"


def try_scenarios(
    chosen: Sequence[Scenario],
    *,
    mind: Mind | None = None,
    gate: Gate | None = None,
    chooser: Generate | None = None,
) -> Trial:
    """Take one turn in each scenario. Without a `chooser` the head of the shortlist is taken."""
    graphs = believe([scenario.view for scenario in chosen], mind or Mind())
    keys = [scenario.name for scenario in chosen]
    return Trial(tuple(chosen), tuple(take_turns(graphs, keys, gate or Gate(), chooser)))
