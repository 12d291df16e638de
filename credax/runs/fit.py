"""Fit a calibration to pools and run folders."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from credax.errors import CredaxError
from credax.inputs import Declarations, Question, Sources, each_source, read_questions
from credax.plumbing.forks import refuse_after_fork
from credax.plumbing.interrupts import keeping_interrupts
from credax.runs.arguments import find_calibration
from credax.runs.given import Read, with_labels
from credax.runs.result import Run, is_run, open_run
from credax.selection import Calibration, Options
from credax.selection.calibration.fit import check_request
from credax.selection.evidence.survey import MIN_QUESTIONS


def fit(
    sources: Sources | Run | Iterable[Run],
    *,
    agents: Collection[str] | None = None,
    risk: float | None = None,
    seed: int = 0,
    method: str = "auto",
    prune: bool = False,
    per: str = "token",
    names: bool = True,
    beta_for: Calibration | str | PathLike[str] | None = None,
    split: str | None = None,
    columns: Mapping[str, str] | None = None,
    progress: bool = True,
    **declared: Unpack[Declarations],
) -> Calibration:
    """Fit a calibration to a panel, from any number of labels, none included.

    The fit starts from the bundled calibration. All questions tell how far the agents agree, and
    those with a `gold` correct that picture and narrow the intervals.

    >>> def question(n):
    ...     replies = {"careful": str(2 * n), "hasty": str(2 * n + n % 2)}
    ...     return {"question": f"2 * {n}?", "gold": 2 * n, "candidates": replies}
    >>> trust = fit(map(question, range(30)), progress=False).reliability
    >>> trust["careful"] > trust["hasty"]
    True

    Args:
        sources: Runs or run folders, whose stored scores are used, and anything that `run` reads
            with recorded candidates. Labels from a run's report count as its gold.
        agents: Use only these agents' candidates.
        risk: Hold back half of the labels to choose a review threshold above which, with 90%
            confidence, at most this share of the picks is wrong.
        seed: Of the choice of that half, and of any shuffle of a data set's options.
        method: "auto", "exact" or "propagate", as in `run`.
        prune: Prune every graph first, at the values that the fit starts from.
        per: Average log-likelihoods per "token" or per "byte".
        names: If False, the calibration knows no agent by name and suits any panel.
        beta_for: A calibration or its file, which is kept but for its β.
        split: The data set's split.
        columns: Your name for each field, such as `{"question": "Prompt"}`.
        progress: Show progress on standard error.
        **declared: What you know of the answers in files and records, as in `run`.

    Raises:
        CredaxError: If no question has a readable answer, or a `risk` has too few labels.
    """
    refuse_after_fork()
    check_request(risk, seed)
    start = find_calibration(beta_for)
    options = Options(method=method, prune=prune, per=start.per if beta_for else per)
    agents = [agents] if isinstance(agents, str) else agents
    with keeping_interrupts():
        runs, others = _sort(sources)
        reading = partial(read_questions, split=split, columns=columns)
        groups = _groups(others, reading)
        pools = [reading(group, agents=agents, seed=seed, **declared) for group in groups]
        read = Read.of(with_labels(runs, itertools.chain(*pools), agents), start, options)
        _check_agents(agents or (), read.authors, runs)
        labelled, unlabelled = len(read.labelled), len(read.unlabelled)
        if unlabelled and not labelled and (beta_for or unlabelled < MIN_QUESTIONS):
            needs = "β" if beta_for else f"a fit on fewer than {MIN_QUESTIONS} questions"
            raise CredaxError(f"{needs} needs labels, but all {unlabelled} have no `gold`")

        description = _description(labelled, unlabelled, runs, others)
        if beta_for:
            description = f"{start.fitted_on.description}; β on {description}"
        settings = {"risk": risk, "seed": seed, "named": names, "beta_only": beta_for is not None}
        return read.fit(start, options, progress, description=description, **settings)


def _description(labelled: int, unlabelled: int, runs: list[Run], others: list[Any]) -> str:
    named = [run.path.name for run in runs]
    named += [Path(each).name for each in others if isinstance(each, str | PathLike)]
    counts = f"{labelled} labelled" + (f" and {unlabelled} unlabelled" if unlabelled else "")
    return f"{counts} questions" + (f" of {', '.join(named)}" if named else "")


def _sort(sources: Any) -> tuple[list[Run], list[Any]]:
    """The runs among `sources`, opened, and everything else."""
    runs, others = [], []
    for source in [sources] if isinstance(sources, Run) else each_source(sources):
        if isinstance(source, Run):
            runs.append(source)
        elif isinstance(source, str | PathLike) and is_run(source):
            runs.append(open_run(source))
        else:
            others.append(source)
    return runs, others


def _groups(sources: list[Any], reading: Callable[..., Iterator[Question]]) -> list[list[Any]]:
    """Two pools may answer the same ids, so each is read alone. One model's file needs joining."""

    def is_pool(source: Any) -> bool:
        if len(sources) == 1 or source == "-" or not isinstance(source, str | PathLike):
            return False
        first = next(reading(source, limit=1))
        return len({candidate.agent for candidate in first.candidates}) > 1

    pools = [is_pool(source) for source in sources]
    rest = [source for source, pool in zip(sources, pools, strict=True) if not pool]
    return [[source] for source in itertools.compress(sources, pools)] + ([rest] if rest else [])


def _check_agents(agents: Collection[str], authors: set[str], runs: list[Run]) -> None:
    if not authors.issuperset(agents):
        # A run's unlabelled questions came without the replies of the other agents.
        authors |= {c.agent for run in runs for asked in run.questions for c in asked.candidates}
    if unknown := sorted(set(agents) - authors):
        raise CredaxError(
            f"no candidate is by {', '.join(unknown)}; found {', '.join(sorted(authors))}"
        )
