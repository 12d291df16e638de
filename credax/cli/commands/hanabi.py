"""`credax hanabi`: games and scenarios, under one or several conditions of the gate."""

import json
import math
import warnings
from typing import TYPE_CHECKING, Annotated, Any

import typer

from credax.cli.options import names, option
from credax.errors import CredaxError, CredaxWarning
from credax.plumbing.printing import counted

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
    from credax.hanabi.playing import check_match
    from credax.plumbing.progress import Progress
    from credax.plumbing.statistics import paired_interval

    mind = _mind(depth, conventions, compliance)
    gates, ask = _gates(condition, chooser, beta, shortlist, seed), _chooser(chooser)
    games = (1 if show else 100) if games is None else games
    check_match(players, games, noise)
    first, baseline = gates[0].condition, None
    for gate in gates:
        with Progress(f"Playing ({gate.condition})", games) as progress:
            match = hanabi.play(
                players,
                games,
                seed=seed,
                mind=mind,
                gate=gate,
                chooser=ask,
                noise=noise,
                record=show,
                on_game=progress.advance,
            )
        _check_calls(ask)
        if show:
            for game in match.games:
                typer.echo(f"{game.transcript()}\n", err=as_json)
        figures = match.to_json()
        difference = paired_interval(match.scores, baseline) if baseline else None
        baseline = baseline or match.scores
        error = figures["standard_error"]
        text = (
            f"mean score {match.mean_score:.2f}{'' if error is None else f' ± {error:.2f}'} "
            f"over {counted(games, 'game')} of {players} players; "
            f"{figures['perfect']:.0%} perfect, {figures['struck_out']:.0%} struck out"
        )
        if difference and games > 1:
            text += "; {:+.2f} [{:+.2f}, {:+.2f}] against {}".format(*difference, first)
        _report(gate, figures, difference, text, as_json)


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
    from credax.plumbing.statistics import paired_accuracy_interval

    mind = _mind(depth, conventions, compliance)
    gates, ask = _gates(condition, chooser, beta, shortlist, seed), _chooser(chooser)
    chosen = hanabi.scenarios((1 if show else 5) if variants is None else variants, seed)
    first, baseline = gates[0].condition, None
    for gate in gates:
        trial = hanabi.try_scenarios(chosen, mind=mind, gate=gate, chooser=ask)
        _check_calls(ask)
        if show:
            typer.echo(trial.transcript(), err=as_json)
        difference = paired_accuracy_interval(trial.right, baseline) if baseline else None
        baseline = baseline or trial.right
        depths = ", ".join(f"depth {depth} {share:.0%}" for depth, share in trial.by_depth.items())
        text = f"{trial.accuracy:.0%} of {len(chosen):,} right ({depths})"
        if difference:
            text += "; {:+.0%} [{:+.0%}, {:+.0%}] against {}".format(*difference, first)
        _report(gate, trial.to_json(), difference, text, as_json)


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
        warnings.warn(f"{message}, such as: {failures[0].reason}", CredaxWarning, stacklevel=2)


def _report(
    gate: "Gate",
    figures: dict[str, Any],
    difference: tuple[float, float, float] | None,
    text: str,
    as_json: bool,
) -> None:
    if as_json:
        line = {**figures, "condition": str(gate.condition)}
        if difference:
            ends = (None if math.isnan(end) else end for end in difference)
            line["difference"] = dict(zip(("mean", "low", "high"), ends, strict=True))
        print(json.dumps(line))
        return
    if figures["asked"]:
        text += f"; asked {figures['asked']:,} times"
        text += f", {figures['unread']:,} without a usable reply" if figures["unread"] else ""
        text += "" if figures["defiance"] is None else f", defiance {figures['defiance']:.0%}"
    print(f"{gate.condition:<10} {text}")
