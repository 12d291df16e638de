"""Hanabi scores and scenario accuracy. Differences are paired, with 95% intervals.

Reported games use the deals from 0; anything tuned here uses those from 10,000.
"""

import argparse
import time
from collections.abc import Iterable, Iterator
from functools import cache, partial

import numpy as np

from benchmarks import table
from benchmarks.chooser import against, ask_together
from credax.hanabi import Chooser, Gate, Mind, play, scenarios, try_scenarios
from credax.hanabi.playing import Match
from credax.plumbing.statistics import paired_interval
from credax.selection.gate import Condition, at_random

TUNING_SEED = 10_000
POINTS = (0.8, 0.9, 0.98, 0.9999)


@cache
def match(players: int, games: int, mind: Mind, noise: float = 0.0, seed: int = 0) -> Match:
    return play(players, games, mind=mind, noise=noise, seed=seed)


def less(first: Match, second: Match) -> str:
    return "{:+.2f} [{:+.2f}, {:+.2f}]".format(*paired_interval(first.scores, second.scores))


def by_players(args: argparse.Namespace, difference: str) -> Iterator[str]:
    """The headings of the cells that `compared` gives."""
    for players in args.players:
        yield from (f"{players} players", difference)


def compared(pairs: Iterable[tuple[Match, Match]]) -> Iterator[str]:
    for found, baseline in pairs:
        yield from (f"{found.mean_score:.2f}", "" if found is baseline else less(found, baseline))


def scores(args: argparse.Namespace) -> None:
    play()  # Compiles the solver's kernel.
    table.header(
        "Self-play.",
        "Players",
        "Mean score",
        "Standard error",
        "Perfect %",
        "Struck out %",
        "CPU ms a game",
    )
    for players in range(2, 6):
        started = time.process_time()
        found = match(players, args.deals, Mind()).to_json()
        table.row(
            players,
            *(f"{found[key]:.2f}" for key in ("mean_score", "standard_error")),
            *(f"{100 * found[key]:.1f}" for key in ("perfect", "struck_out")),
            f"{1000 * (time.process_time() - started) / args.deals:.0f}",
        )


def minds(args: argparse.Namespace) -> None:
    table.header("Depth and conventions.", "Graph", *by_players(args, "Less the full graph"))
    variants = {
        "depth 2, both conventions": Mind(),
        "depth 2, play hints only": Mind(conventions=("play",)),
        "depth 2, save hints only": Mind(conventions=("save",)),
        "depth 2, no conventions": Mind(conventions=()),
        "depth 1": Mind(1),
        "depth 0": Mind(0),
    }
    for name, mind in variants.items():
        pairs = [(match(n, args.games, mind), match(n, args.games, Mind())) for n in args.players]
        table.row(name, *compared(pairs))


def intervals(args: argparse.Namespace) -> None:
    """The point is tuned for each row; the interval is the default in all of them."""
    table.header(
        "Intervals against a point value.",
        "Players",
        "Random hints %",
        "Interval",
        "Tuned point",
        "Its score",
        "Interval less point",
    )
    for players in args.players:
        for noise in (0.0, args.noise):
            tuned = max(
                (Mind(compliance=(point, point)) for point in POINTS),
                key=lambda m: match(players, args.games // 2, m, noise, TUNING_SEED).mean_score,
            )
            wide, point = (match(players, args.games, mind, noise) for mind in (Mind(), tuned))
            cells = f"{wide.mean_score:.2f}", str(tuned.compliance[0]), f"{point.mean_score:.2f}"
            table.row(players, f"{100 * noise:.0f}", *cells, less(wide, point))


def shortlists(args: argparse.Namespace) -> None:
    """Whole games with a chooser that picks at random among what it is offered."""
    table.header(
        "A random pick from each kind of shortlist.",
        "Offered",
        *by_players(args, "Less the graph alone"),
    )
    for condition in (Condition.GATED, Condition.HEURISTIC, Condition.RANDOM):
        found = [play(n, args.games, gate=Gate(condition), chooser=at_random) for n in args.players]
        alone = [match(n, args.games, Mind()) for n in args.players]
        pairs = zip(found, alone, strict=True)
        table.row(condition, *compared(pairs))


def twins(args: argparse.Namespace) -> None:
    table.header("Scenarios.", "Graph alone", *(f"Depth {depth} scenarios %" for depth in range(3)))
    for depth in range(3):
        found = try_scenarios(scenarios(args.variants), mind=Mind(depth))
        table.row(f"depth {depth}", *(f"{100 * share:.0f}" for share in found.by_depth.values()))


def conditions(args: argparse.Namespace) -> None:
    chosen, chooser = scenarios(args.variants), Chooser.load(args.chooser, args.panel)
    trial = {name: partial(try_scenarios, chosen, gate=Gate(name)) for name in Condition}
    ask_together(chooser, [lambda ask, each=each: each(chooser=ask) for each in trial.values()])
    found = {name: each(chooser=chooser) for name, each in trial.items()}
    depths = (f"Depth {depth}" for depth in range(3))
    table.header(
        "Scenarios with a chooser.",
        "Condition",
        "Accuracy %",
        *depths,
        "Less no-graph",
        "Defiance %",
        "Asked",
        "Took (A) %",
    )
    for name, each in found.items():
        asked = [turn.choice for turn in each.turns if turn.choice.asked]
        table.row(
            name,
            *(f"{100 * share:.0f}" for share in (each.accuracy, *each.by_depth.values())),
            against(each.right, found["no-graph"].right) if name != "no-graph" else "",
            f"{100 * each.to_json()['defiance']:.0f}",
            len(asked),
            f"{100 * np.mean([c.pick == c.offered[0] for c in asked]):.0f}" if asked else "",
        )
    chance = np.mean([1 / len(turn.options) for turn in found["gated"].turns])
    print(f"\n{len(chosen)} scenarios; a random legal move is right {chance:.0%} of the time")


def main() -> None:
    parts = {f.__name__: f for f in (scores, minds, intervals, shortlists, twins, conditions)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; all by default")
    parser.add_argument("--deals", type=int, default=500, help="for `scores`")
    parser.add_argument("--games", type=int, default=200, help="for each comparison")
    parser.add_argument("--players", type=int, nargs="+", default=[2, 4])
    parser.add_argument("--noise", type=float, default=0.1)
    parser.add_argument("--variants", type=int, default=5, help="of the ten scenarios")
    parser.add_argument("--chooser", default="smollm2-135m")
    parser.add_argument("--panel", default="tiny")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)!r}")
    for name in args.parts or parts:
        parts[name](args)


if __name__ == "__main__":
    main()
