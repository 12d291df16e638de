"""From belief graphs through the gate to moves, and the record of whoever chose them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from credax.errors import CredaxError
from credax.hanabi import wording
from credax.hanabi.beliefs import BeliefGraph
from credax.hanabi.game import Move
from credax.hanabi.values import rated_moves
from credax.selection.gate import Choice, Dilemma, Gate, Generate
from credax.selection.gate.prompts import Option, span


@dataclass(frozen=True)
class Turn:
    """One player's beliefs and choice. `options` and `choice` index `graph.view.moves`."""

    graph: BeliefGraph
    options: Sequence[Option]
    choice: Choice

    @property
    def move(self) -> Move:
        return self.graph.view.moves[self.choice.pick]

    @property
    def recommended(self) -> Move:
        return self.graph.view.moves[self.choice.recommended]

    def __str__(self) -> str:
        view = self.graph.view
        listed = (self.options[index] for index in self.choice.shortlist)
        lines = [wording.board_text(view.board)]
        for seat, hand in enumerate(view.hands):
            if hand:
                lines.append(f"P{seat + 1} holds {wording.cards_text(hand)}")
        lines += [f"{subject}: {value}" for subject, value in wording.beliefs(self.graph)]
        shortlist = ", ".join(f"{each.name} [{span(each.lower, each.upper)}]" for each in listed)
        return "\n".join([*lines, f"Shortlist: {shortlist}"])


class Tally(Counter[str]):
    """How a chooser behaved over some turns."""

    def add(self, turn: Turn, sound: bool) -> None:
        """Count a turn. It is `sound` if its recommendation is known to be right."""
        self["asked"] += turn.choice.asked
        self["unread"] += "no_choice" in turn.choice.reasons
        self["sound"] += sound
        self["defied"] += sound and turn.move != turn.recommended

    def to_json(self) -> dict[str, float | None]:
        """Defiance is the share of sound recommendations that were overridden, if any were made."""
        defiance = self["defied"] / self["sound"] if self["sound"] else None
        return {"asked": self["asked"], "unread": self["unread"], "defiance": defiance}


def take_turns(
    graphs: Sequence[BeliefGraph], keys: Sequence[str], gate: Gate, chooser: Generate | None
) -> list[Turn]:
    """Choose a move for each graph. `keys` seed the gate's draws."""
    if chooser is None and not gate.condition.shortlists:
        raise CredaxError(f"the condition {gate.condition} needs a chooser")
    offers = [rated_moves(graph) for graph in graphs]
    dilemmas = [
        Dilemma(key, options, partial(wording.situation, graph), partial(wording.beliefs, graph))
        for key, options, graph in zip(keys, offers, graphs, strict=True)
    ]
    return list(map(Turn, graphs, offers, gate.choose(dilemmas, chooser)))
