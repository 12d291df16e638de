"""`credax hanabi`: games and scenarios, under one or several conditions of the gate."""

import json
import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from credax.cli.options import Flag, keywords, names, taking
from credax.errors import CredaxError, notify

if TYPE_CHECKING:
    from credax.hanabi import Gate, Mind
    from credax.selection.gate import Generate

command = typer.Typer(
    no_args_is_help=True, help="Play Hanabi from a belief graph whose bounds gate each move."
)

_CONDITIONS = (
    "Of gated (default), advisory, no-graph, prompt, corrupted, random and heuristic, or all. "
    "Each is compared with the first, on the same deals."
)
_CHOOSER = "An agent of a preset, PANEL:AGENT, or random. Without one, a shortlist's head is taken."
_GRAPH = {
    "depth": Flag(int, "N", "0: my cards. 1: what partners believe. 2 (default): what hints mean."),
    "conventions": Flag(str, "A,B", "Of play and save (default both), or none. Read at depth 2."),
    "compliance": Flag(
        str, "LOW,HIGH", "How far partners follow them (default 0.98,0.9999), or a point."
    ),
}
_GATE = {
    "condition": Flag(str, "A,B", _CONDITIONS),
    "chooser": Flag(str, "AGENT", _CHOOSER),
    "beta": Flag(float, "B", "Moves rank by midpoint less B widths (default 0.5)."),
    "shortlist": Flag(int, "K", "The most moves on a shortlist (default 3)."),
}
Show = Annotated[bool, typer.Option("--show", help="Print each move with its player's beliefs.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a condition.")]


@command.command()
@taking({"Belief graph": _GRAPH, "Gate": _GATE})
def play(
    players: Annotated[int, typer.Option(metavar="N", help="From 2 to 5.")] = 2,
    games: Annotated[int | None, typer.Option(metavar="N", help="100, or 1 with --show.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The first deal.")] = 0,
    noise: Annotated[
        float, typer.Option(metavar="P", help="The chance that a hint is replaced by a random one.")
    ] = 0.0,
    show: Show = False,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Play games in self-play. Three strikes score 0."""
    from credax import hanabi

    games = (1 if show else 100) if games is None else games
    match = partial(hanabi.play, players, games, seed=seed, noise=noise, record=show, progress=True)
    _compare(match, seed, show, as_json, keywords(flags))


@command.command()
@taking({"Belief graph": _GRAPH, "Gate": _GATE})
def scenarios(
    variants: Annotated[
        int | None, typer.Option(metavar="N", help="Sets of ten scenarios: 5, or 1 with --show.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="The first variant.")] = 0,
    show: Show = False,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Take one turn in theory-of-mind scenarios that each have one right move."""
    from credax import hanabi

    chosen = hanabi.scenarios((1 if show else 5) if variants is None else variants, seed)
    _compare(partial(hanabi.try_scenarios, chosen), seed, show, as_json, keywords(flags))


def _compare(attempt: Callable, seed: int, show: bool, as_json: bool, given: dict) -> None:
    """Print the match or trial that `attempt` gives under each gate, paired with the first."""
    from credax.hanabi.playing import Match
    from credax.plumbing.statistics import paired_accuracy_interval, paired_interval

    mind, gates = _mind(given), _gates(given, seed)
    chooser = _chooser(given.get("chooser"))
    first: dict[str, Any] = {}
    for gate in gates:
        result = attempt(mind=mind, gate=gate, chooser=chooser)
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


def _mind(given: dict[str, Any]) -> "Mind":
    from credax.hanabi import Mind

    depth = given.get("depth", Mind.depth)
    conventions = given.get("conventions", "play,save")
    agreed = () if conventions in ("none", "off") else tuple(names(conventions))
    if (compliance := given.get("compliance")) is None:
        return Mind(depth, agreed)
    try:
        ends = [float(end) for end in compliance.split(",")]
        low, high = ends * 2 if len(ends) == 1 else ends
    except ValueError:
        raise CredaxError(
            f"--compliance takes one number or two, as in 0.9,0.99, not {compliance!r}"
        ) from None
    return Mind(depth, agreed, (low, high))


def _gates(given: dict[str, Any], seed: int) -> list["Gate"]:
    from credax.selection.gate import Condition, Gate

    listed = given.get("condition", Condition.GATED)
    asked = [Condition.GATED, *Condition] if listed == "all" else names(listed)
    conditions = list(dict.fromkeys(map(Condition, asked)))
    for condition in conditions:
        if "chooser" not in given and not condition.shortlists:
            raise CredaxError(
                f"the condition {condition} needs someone to choose: add --chooser, such as "
                "smollm2-135m or random"
            )
    beta, size = given.get("beta", Gate.beta), given.get("shortlist", Gate.size)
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
