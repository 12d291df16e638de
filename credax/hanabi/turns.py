"""From belief graphs through the gate to moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial

from credax.errors import CredaxError
from credax.hanabi import wording
from credax.hanabi.beliefs import BeliefGraph
from credax.hanabi.game import Move
from credax.hanabi.values import move_values, rules_of_thumb
from credax.selection.gate import Choice, Condition, Dilemma, Gate, Generate
from credax.selection.gate.prompts import Option, span

_name = cache(Move.__str__)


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


def take_turns(
    graphs: Sequence[BeliefGraph], keys: Sequence[str], gate: Gate, chooser: Generate | None
) -> list[Turn]:
    """Choose a move for each graph. `keys` seed the gate's draws."""
    if chooser is None and not gate.condition.shortlists:
        raise CredaxError(f"the condition {gate.condition} needs a chooser")
    dilemmas = []
    for graph, key in zip(graphs, keys, strict=True):
        moves = graph.view.moves
        heuristic = gate.condition is Condition.HEURISTIC
        thumbs = rules_of_thumb(graph.view) if heuristic else [0.0] * len(moves)
        options = [
            Option(_name(move), lower, upper, thumb)
            for move, (lower, upper), thumb in zip(moves, move_values(graph), thumbs, strict=True)
        ]
        texts = partial(wording.situation, graph), partial(wording.beliefs, graph)
        dilemmas.append(Dilemma(key, options, *texts))
    choices = gate.choose(dilemmas, chooser)
    return [
        Turn(graph, dilemma.options, choice)
        for graph, dilemma, choice in zip(graphs, dilemmas, choices, strict=True)
    ]
