"""`credax hanabi`: games and scenarios, under one or several conditions of the gate."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from credax.cli.options import names, option
from credax.errors import CredaxError, notify

if TYPE_CHECKING:
    from credax.hanabi import Gate, Mind
    from credax.selection.gate import Generate

command = typer.Typer(
    no_args_is_help=True, help="Play Hanabi from a belief graph whose bounds gate each move."
)

_GRAPH, _GATE = "Belief graph", "Gate"
# The defaults of the options that both subcommands take.
_DEPTH, _CONVENTIONS, _CONDITION, _BETA, _SHORTLIST = 2, "play,save", "gated", 0.5, 3


Depth = Annotated[
    int, option(_GRAPH, "N", "0: my cards. 1: what partners believe. 2: what a hinter meant.")
]
Conventions = Annotated[str, option(_GRAPH, "A,B", "Of play and save, or none. Read at depth 2.")]
Compliance = Annotated[
    str | None,
    option(_GRAPH, "LOW,HIGH", "How far partners follow them (default 0.98,0.9999), or a point."),
]
Conditions = Annotated[
    str,
    option(
        _GATE,
        "A,B",
        "Of gated, advisory, no-graph, prompt, corrupted, random and heuristic, or all. "
        "Each is compared with the first, on the same deals.",
    ),
]
Chooser = Annotated[
    str | None,
    option(
        _GATE,
        "AGENT",
        "An agent of a preset, PANEL:AGENT, or random. Without one, a shortlist's head is taken.",
    ),
]
Beta = Annotated[float, option(_GATE, "B", "Moves rank by midpoint less B widths.")]
Shortlist = Annotated[int, option(_GATE, "K", "The most moves on a shortlist.")]
Show = Annotated[bool, typer.Option("--show", help="Print each move with its player's beliefs.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a condition.")]


@command.command()
def play(
    players: Annotated[int, typer.Option(metavar="N", help="From 2 to 5.")] = 2,
    games: Annotated[int | None, typer.Option(metavar="N", help="100, or 1 with --show.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The first deal.")] = 0,
    noise: Annotated[
        float, typer.Option(metavar="P", help="The chance that a hint is replaced by a random one.")
    ] = 0.0,
    depth: Depth = _DEPTH,
    conventions: Conventions = _CONVENTIONS,
    compliance: Compliance = None,
    condition: Conditions = _CONDITION,
    chooser: Chooser = None,
    beta: Beta = _BETA,
    shortlist: Shortlist = _SHORTLIST,
    show: Show = False,
    as_json: Json = False,
) -> None:
    """Play games in self-play. Three strikes score 0."""
    from credax import hanabi

    mind = _mind(depth, conventions, compliance)
    gates = _gates(condition, chooser, beta, shortlist, seed)
    games = (1 if show else 100) if games is None else games
    match = partial(hanabi.play, players, games, seed=seed, noise=noise, record=show, progress=True)
    _compare(partial(match, mind=mind), gates, _chooser(chooser), show, as_json)


@command.command()
def scenarios(
    variants: Annotated[
        int | None, typer.Option(metavar="N", help="Sets of ten scenarios: 5, or 1 with --show.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The first variant.")] = 0,
    depth: Depth = _DEPTH,
    conventions: Conventions = _CONVENTIONS,
    compliance: Compliance = None,
    condition: Conditions = _CONDITION,
    chooser: Chooser = None,
    beta: Beta = _BETA,
    shortlist: Shortlist = _SHORTLIST,
    show: Show = False,
    as_json: Json = False,
) -> None:
    """Take one turn in theory-of-mind scenarios that each have one right move."""
    from credax import hanabi

    mind = _mind(depth, conventions, compliance)
    gates = _gates(condition, chooser, beta, shortlist, seed)
    chosen = hanabi.scenarios((1 if show else 5) if variants is None else variants, seed)
    trial = partial(hanabi.try_scenarios, chosen, mind=mind)
    _compare(trial, gates, _chooser(chooser), show, as_json)


def _compare(
    attempt: Callable, gates: list["Gate"], chooser: "Generate | None", show: bool, as_json: bool
) -> None:
    """Print the match or trial that `attempt` gives under each gate, paired with the first."""
    from credax.hanabi.playing import Match
    from credax.plumbing.statistics import paired_accuracy_interval, paired_interval

    first: dict[str, Any] = {}
    for gate in gates:
        result = attempt(gate=gate, chooser=chooser)
        _check_calls(chooser)
        if show:
            typer.echo(result.transcript(), err=as_json)
        figures = {**result.to_json(), "condition": str(gate.condition)}
        text = str(result)
        if first:
            if isinstance(result, Match):
                ends, form = paired_interval(figures["scores"], first["scores"]), "+.2f"
            else:
                ends, form = paired_accuracy_interval(figures["right"], first["right"]), "+.0%"
            defined = {name: None if math.isnan(x) else x for name, x in ends._asdict().items()}
            figures["difference"] = defined
            if defined["low"] is not None:
                interval = f"[{ends.low:{form}}, {ends.high:{form}}]"
                text += f"; {ends.mean:{form}} {interval} against {first['condition']}"
        if figures["asked"]:
            text += f"; asked {figures['asked']:,} times"
            text += f", {figures['unread']:,} without a usable reply" if figures["unread"] else ""
            text += "" if figures["defiance"] is None else f", defiance {figures['defiance']:.0%}"
        print(json.dumps(figures) if as_json else f"{gate.condition:<10} {text}")
        first = first or figures


def _mind(depth: int, conventions: str, compliance: str | None) -> "Mind":
    from credax.hanabi import Mind

    agreed = () if conventions in ("none", "off") else tuple(names(conventions))
    if compliance is None:
        return Mind(depth, agreed)
    try:
        ends = [float(end) for end in compliance.split(",")]
        low, high = ends * 2 if len(ends) == 1 else ends
    except ValueError:
        raise CredaxError(
            f"--compliance takes one number or two, as in 0.9,0.99, not {compliance!r}"
        ) from None
    return Mind(depth, agreed, (low, high))


def _gates(listed: str, chooser: str | None, beta: float, size: int, seed: int) -> list["Gate"]:
    from credax.selection.gate import Condition, Gate

    asked = [Condition.GATED, *Condition] if listed == "all" else names(listed)
    conditions = list(dict.fromkeys(map(Condition, asked)))
    for condition in conditions:
        if chooser is None and not condition.shortlists:
            raise CredaxError(
                f"the condition {condition} needs someone to choose: add --chooser, such as "
                "smollm2-135m or random"
            )
    return [Gate(condition, beta, size, seed=seed) for condition in conditions]


def _chooser(name: str | None) -> "Generate | None":
    if name is None:
        return None
    from credax.runs.arguments import NO_PANEL, find_agent
    from credax.selection.gate import at_random, choosers

    if name == "random":
        return at_random
    agent, panel = find_agent(name, NO_PANEL, dtype=None)
    return choosers.Chooser.load(agent.name, panel)


def _check_calls(ask: "Generate | None") -> None:
    """A chooser that never answered would pass the graph's own score off as the model's."""
    from credax.selection.gate import choosers

    if isinstance(ask, choosers.Chooser) and (failures := ask.failures):
        message = f"{ask.agent.name} failed on {len(failures):,} of {len(ask.replies):,} prompts"
        if len(failures) == len(ask.replies):
            raise CredaxError(f"{message}: {failures[0].reason}")
        notify(f"{message}, such as: {failures[0].reason}")
