"""`credax run`: questions to decisions, in a folder that can be resumed."""

import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from credax.cli import options
from credax.cli.cluster import join_cluster
from credax.cli.options import Flag
from credax.cli.printing import print_summary

EXIT_FAILED_QUESTIONS = 1

_INPUTS = "Files, folders, - for standard input, or a data set such as gsm8k or math500."
_CONDITIONS = "gated (default), advisory, no-graph, prompt, corrupted, random or heuristic."
_HOSTS = {
    "distributed": Flag(bool, "--distributed", "Detect the other processes (Slurm, TPU pod)."),
    "coordinator": Flag(str, "HOST:PORT", "Where process 0 listens."),
    "processes": Flag(int, "N", "How many take part."),
    "process_id": Flag(int, "I", "This one's number, from 0."),
}
_FLAGS = {
    "Input": {
        **options.INPUT,
        "limit": Flag(int, "N", "Take only the first N questions."),
        "batch_size": Flag(int, "N", "Questions at a time (default 256, or 64 with a panel)."),
    },
    options.ANSWERS_HEADING: options.ANSWERS,
    "Models": {
        "panel": Flag(str, "NAME|FILE", "tiny, reference or a panel file. Without: text alone."),
        "dtype": Flag(str, "T", "Of local weights: float32, bfloat16 or float16."),
        "extract": Flag(str, "AGENT", "Reads the claims in place of the rules."),
    },
    "Generation": {
        "rounds": Flag(int, "N", "Rounds of debate (default 1)."),
        "samples": Flag(int, "N", "Answers per agent (default 1)."),
        "early_stop": Flag(bool, "--early-stop", "Stop each question once its pick is settled."),
        "stop_margin": Flag(float, "M", "The lead that settles it (default 1); less saves calls."),
        "temperature": Flag(float, "T", "0 is greedy."),
        "top_p": Flag(float, "P", "Probability mass to sample from."),
        "top_k": Flag(int, "K", "Tokens to sample from; 0 is all."),
        "max_tokens": Flag(int, "N", "The longest reply."),
    },
    "Deciding": {
        "calibration": Flag(Path, "FILE", "From `credax fit`; by default a bundled one."),
        "learn": Flag(bool, "--learn/--no-learn", "Learn whom to trust from agents' agreement."),
        "beta": Flag(float, "B", "Widths taken off the midpoint; 0.5: lower bound."),
        "min_confidence": Flag(float, "C", "Review picks less confident than this."),
        "max_width": Flag(float, "W", "Review picks with a wider interval than this."),
        "semantics": Flag(str, "noisy-or|pairwise", "How the graph is read (default noisy-or)."),
        **options.SOLVING,
    },
    "Judge": {
        "judge": Flag(str, "AGENT", "Chooses where the bounds leave several answers standing."),
        "condition": Flag(str, "NAME", _CONDITIONS),
        "shortlist": Flag(int, "K", "The most answers offered (default 3)."),
    },
    "Large graphs": {
        "max_treewidth": Flag(int, "N", "The widest graph that auto solves exactly."),
        "max_iterations": Flag(int, "N", "The most sweeps of propagation."),
        "prune_budget": Flag(int, "N", "The most edges removed from one question."),
        "prune_cost": Flag(float, "X", "τ: the largest cost of one removal."),
        "prune_divergence": Flag(float, "X", "ε: its largest Jensen-Shannon divergence."),
        "prune_rise": Flag(float, "X", "δ: its largest rise in entropy or width."),
        "prune_entropy_weight": Flag(float, "X", "λ1: the weight of entropy in the cost."),
        "prune_width_weight": Flag(float, "X", "λ2: the weight of width in the cost."),
    },
    "Several hosts": _HOSTS,
}


@options.taking(_FLAGS)
def command(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help=_INPUTS)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder.")],
    quiet: options.Quiet = False,
    **flags: Any,
) -> None:
    """Pick an answer for each question, or flag it for review. The same command resumes a run."""
    leads = join_cluster(*map(flags.pop, _HOSTS))

    from credax.runs.run import run

    try:
        result = run(inputs, out=out, progress=not quiet, **options.keywords(flags))
    except KeyboardInterrupt:
        print("Stopped. Finished work is kept; the same command resumes.", file=sys.stderr)
        raise typer.Exit(128 + signal.SIGINT) from None
    if leads:
        print_summary(result)
    if result.summary.failed:
        raise typer.Exit(EXIT_FAILED_QUESTIONS)
