"""Fit a calibration to pools and run folders."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, compress, islice
from os import PathLike
from pathlib import Path
from typing import Any

from credax._interrupts import keeping_interrupts
from credax._progress import Progress
from credax.claims import build_graph
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import each_source, read_questions
from credax.runs.labels import with_labels
from credax.runs.result import Run, is_run, open_run
from credax.selection import Calibration, Case, Options
from credax.selection.calibration.fit import BATCH, Example, check_request, examples, fit_examples
from credax.selection.calibration.optimiser import MAX_EPOCHS


def fit(
    sources: Any,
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
) -> Calibration:
    """Fit β, the judges' sigmoids, reliabilities, feature weights and edge strengths.

    `sources` are runs or run folders, whose stored scores are used, and anything that `run` reads
    with recorded candidates. Labels from a run's report count as its gold.

    With `risk`, half of the questions choose a review threshold above which, with 90% confidence,
    at most that share of the picks is wrong. With `names` off, the calibration knows no agent by
    name and suits any panel. Given `beta_for`, a calibration or its file, only β is fitted.
    """
    check_request(risk, seed)
    base = Calibration.load(Path(beta_for)) if isinstance(beta_for, str | PathLike) else beta_for
    options = Options(method=method, prune=prune, per=base.per if base else per)
    agents = [agents] if isinstance(agents, str) else agents
    labelled: list[Example] = []
    with keeping_interrupts():
        runs, others = _sort(sources)
        pairs = _labelled(runs, others, agents, split, columns)
        while batch := list(islice(pairs, BATCH)):
            labelled += examples([case for case, _ in batch], [gold for _, gold in batch], options)

    named = [run.path.name for run in runs]
    named += [Path(each).name for each in others if isinstance(each, str | PathLike)]
    description = f"{len(labelled)} labelled questions" + (
        f" of {', '.join(named)}" if named else ""
    )
    if base:
        description = f"{base.fitted_on.description}; β on {description}"
    with keeping_interrupts(), Progress("Fitting", MAX_EPOCHS, progress) as bar:

        def report(epoch: int, fitted: float, held_back: float) -> None:
            bar.advance()
            bar.note(f"loss {fitted:.3f}, held back {held_back:.3f}")

        return fit_examples(
            labelled,
            options,
            risk=risk,
            seed=seed,
            named=names,
            beta_for=base,
            description=description,
            progress=report,
        )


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


def _groups(
    sources: list[Any], split: str | None, columns: Mapping[str, str] | None
) -> list[list[Any]]:
    """Two pools may answer the same ids, so each is read alone. One model's file needs joining."""

    def is_pool(source: Any) -> bool:
        if len(sources) == 1 or not isinstance(source, str | PathLike):
            return False
        first = next(read_questions(source, split=split, columns=columns, limit=1))
        return len({candidate.agent for candidate in first.candidates}) > 1

    pools = [is_pool(source) for source in sources]
    rest = [source for source, pool in zip(sources, pools, strict=True) if not pool]
    return [[source] for source in compress(sources, pools)] + ([rest] if rest else [])


def _labelled(
    runs: list[Run],
    others: list[Any],
    agents: Collection[str] | None,
    split: str | None,
    columns: Mapping[str, str] | None,
) -> Iterator[tuple[Case, str]]:
    skipped: Counter[str] = Counter()
    found, authors = 0, set()

    questions = chain.from_iterable(
        read_questions(group, split=split, columns=columns, agents=agents)
        for group in _groups(others, split, columns)
    )
    for question, case in with_labels(runs, questions, agents):
        authors |= {candidate.agent for candidate in question.candidates}
        if question.gold is None:
            skipped["have no `gold`"] += 1
            continue
        try:
            case = case or Case(
                question.id,
                question.question,
                build_graph(question.question, question.choices, question.candidates),
            )
        except CredaxError as error:
            skipped[f"cannot be read ({error})"] += 1
            continue
        if case.graph.answers:
            found += 1
            yield case, question.gold
        else:
            skipped["have no candidate with a readable answer"] += 1
    if unknown := sorted(set(agents or ()) - authors):
        raise CredaxError(
            f"no candidate is by {', '.join(unknown)}; found {', '.join(sorted(authors))}"
        )
    causes = "; ".join(f"{count} {cause}" for cause, count in skipped.items())
    if not found:
        raise CredaxError(f"no labelled question to fit on: {causes or 'the input is empty'}")
    if skipped:
        warnings.warn(f"the fit leaves out some questions: {causes}", CredaxWarning, stacklevel=3)
