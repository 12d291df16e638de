"""`credax run`: questions to decisions, in a folder that can be resumed."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from credax.cli.cluster import join_cluster
from credax.cli.options import (
    Abstain,
    Agents,
    AnswerAt,
    AnswerPattern,
    Classes,
    Columns,
    Fields,
    Inputs,
    Kind,
    Limit,
    Seed,
    Split,
    flag,
    names,
    option,
)
from credax.cli.printing import print_summary

EXIT_FAILED_QUESTIONS = 1

_MODELS, _DEBATE, _DECIDING, _JUDGE = "Models", "Generation", "Deciding", "Judge"
_PRUNING, _HOSTS = "Large graphs", "Several hosts"
# Every other parameter of the command is an argument of `run` by the same name.
_NOT_SETTINGS = (
    "inputs",
    "agents",
    "column",
    "quiet",
    "distributed",
    "coordinator",
    "processes",
    "process_id",
)


def command(
    context: typer.Context,
    inputs: Inputs,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder.", show_default=False)],
    agents: Agents = None,
    split: Split = None,
    column: Columns = None,
    kind: Kind = "auto",
    classes: Classes = None,
    answer_at: AnswerAt = None,
    answer_pattern: AnswerPattern = None,
    fields: Fields = None,
    abstain: Abstain = None,
    limit: Limit = None,
    panel: Annotated[
        str | None,
        option(_MODELS, "NAME|FILE", "tiny, reference or a panel file. Without: text alone."),
    ] = None,
    dtype: Annotated[
        str | None, option(_MODELS, "T", "Of local weights: float32, bfloat16 or float16.")
    ] = None,
    extract: Annotated[
        str | None, option(_MODELS, "AGENT", "Reads the claims in place of the rules.")
    ] = None,
    rounds: Annotated[int | None, option(_DEBATE, "N", "Rounds of debate (default 1).")] = None,
    samples: Annotated[int | None, option(_DEBATE, "N", "Answers per agent (default 1).")] = None,
    early_stop: Annotated[
        bool, flag(_DEBATE, "--early-stop", "Stop each question once its pick is settled.")
    ] = False,
    stop_margin: Annotated[
        float | None,
        option(_DEBATE, "M", "The lead that settles it (default 1); less saves more calls."),
    ] = None,
    temperature: Annotated[float | None, option(_DEBATE, "T", "0 is greedy.")] = None,
    top_p: Annotated[float | None, option(_DEBATE, "P", "Probability mass to sample from.")] = None,
    top_k: Annotated[int | None, option(_DEBATE, "K", "Tokens to sample from; 0 is all.")] = None,
    max_tokens: Annotated[int | None, option(_DEBATE, "N", "The longest reply.")] = None,
    calibration: Annotated[
        Path | None, option(_DECIDING, "FILE", "From `credax fit`; by default a bundled one.")
    ] = None,
    learn: Annotated[
        bool | None,
        flag(_DECIDING, "--learn/--no-learn", "Learn from the agents' agreement whom to trust."),
    ] = None,
    beta: Annotated[
        float | None, option(_DECIDING, "B", "Widths taken off the midpoint; 0.5: lower bound.")
    ] = None,
    method: Annotated[
        str, option(_DECIDING, "auto|exact|propagate", "How bounds are found.")
    ] = "auto",
    semantics: Annotated[
        str, option(_DECIDING, "noisy-or|pairwise", "How the claim graph is read.")
    ] = "noisy-or",
    per: Annotated[
        str | None, option(_DECIDING, "token|byte", "What log-likelihoods are averaged over.")
    ] = None,
    min_confidence: Annotated[
        float | None, option(_DECIDING, "C", "Review picks less confident than this.")
    ] = None,
    max_width: Annotated[
        float | None, option(_DECIDING, "W", "Review picks with a wider interval than this.")
    ] = None,
    judge: Annotated[
        str | None,
        option(_JUDGE, "AGENT", "Chooses where the bounds leave several answers standing."),
    ] = None,
    condition: Annotated[
        str | None,
        option(
            _JUDGE,
            "NAME",
            "gated (default), advisory, no-graph, prompt, corrupted, random or heuristic.",
        ),
    ] = None,
    shortlist: Annotated[
        int | None, option(_JUDGE, "K", "The most answers offered (default 3).")
    ] = None,
    max_treewidth: Annotated[
        int | None, option(_PRUNING, "N", "The widest graph that auto solves exactly.")
    ] = None,
    max_iterations: Annotated[
        int | None, option(_PRUNING, "N", "The most sweeps of propagation.")
    ] = None,
    prune: Annotated[bool, flag(_PRUNING, "--prune", "Drop edges that change little.")] = False,
    prune_budget: Annotated[
        int | None, option(_PRUNING, "N", "The most edges removed from one question.")
    ] = None,
    prune_cost: Annotated[
        float | None, option(_PRUNING, "X", "τ: the largest cost of one removal.")
    ] = None,
    prune_divergence: Annotated[
        float | None, option(_PRUNING, "X", "ε: its largest Jensen-Shannon divergence.")
    ] = None,
    prune_rise: Annotated[
        float | None, option(_PRUNING, "X", "δ: its largest rise in entropy or width.")
    ] = None,
    prune_entropy_weight: Annotated[
        float | None, option(_PRUNING, "X", "λ1: the weight of entropy in the cost.")
    ] = None,
    prune_width_weight: Annotated[
        float | None, option(_PRUNING, "X", "λ2: the weight of width in the cost.")
    ] = None,
    distributed: Annotated[
        bool, flag(_HOSTS, "--distributed", "Detect the other processes (Slurm, TPU pod).")
    ] = False,
    coordinator: Annotated[
        str | None, option(_HOSTS, "HOST:PORT", "Where process 0 listens.")
    ] = None,
    processes: Annotated[int | None, option(_HOSTS, "N", "How many take part.")] = None,
    process_id: Annotated[int | None, option(_HOSTS, "I", "This one's number, from 0.")] = None,
    seed: Seed = 0,
    batch_size: Annotated[
        int | None,
        typer.Option(metavar="N", help="Questions at a time (default 256, or 64 with a panel)."),
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Pick an answer for each question, or flag it for review. The same command resumes a run."""
    leads = join_cluster(distributed, coordinator, processes, process_id)

    from credax.inputs import parse_columns
    from credax.runs.run import run

    settings = {
        name: value
        for name, value in context.params.items()
        if value is not None and name not in _NOT_SETTINGS
    }
    kept = None if agents is None else names(agents)
    columns = parse_columns(column) if column else None
    try:
        result = run(inputs, agents=kept, columns=columns, progress=not quiet, **settings)
    except KeyboardInterrupt:
        print("Stopped. Finished work is kept; the same command resumes.", file=sys.stderr)
        raise typer.Exit(128 + signal.SIGINT) from None
    if leads:
        print_summary(result)
    if result.summary.failed:
        raise typer.Exit(EXIT_FAILED_QUESTIONS)
