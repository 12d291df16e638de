"""Fit a calibration to pools and run folders."""

import itertools
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question, ReadAnswer, SameAnswer, Sources, each_source, read_questions
from credax.plumbing.interrupts import keeping_interrupts
from credax.plumbing.progress import Progress
from credax.runs import chain
from credax.runs.arguments import find_calibration
from credax.runs.labels import with_labels
from credax.runs.result import Run, is_run, open_run
from credax.selection import Calibration, Case, Decision, Options
from credax.selection.calibration.fit import (
    Example,
    check_request,
    decide_examples,
    examples,
    fit_examples,
)
from credax.selection.calibration.optimiser import MAX_STEPS
from credax.selection.evidence.survey import MIN_QUESTIONS, Ballot


class Given(NamedTuple):
    """A question for a fit, with its stored case if any, and whether it was drawn at random."""

    question: Question
    case: Case | None = None
    random: bool = True


class Fitted(NamedTuple):
    """A calibration and, by id, labelled questions' decisions under fits that did not see them."""

    calibration: Calibration
    held_out: dict[str, Decision]


def fit_given(
    givens: Iterable[Given],
    options: Options,
    *,
    risk: float | None = None,
    seed: int = 0,
    description: str = "",
    progress: bool = False,
    held_out: bool = False,
) -> Fitted:
    """Fit the bundled calibration to questions that are already read."""
    start = Calibration.default()
    labelled, unlabelled = _read(givens, [], None, start, options)
    calibration = fit_examples(
        labelled,
        start,
        options,
        unlabelled=unlabelled,
        risk=risk,
        seed=seed,
        description=description,
    )
    decisions = []
    for fold in range(min(5, len(labelled)) if held_out else 0):
        rest = [e for at, e in enumerate(labelled) if at % 5 != fold]
        ballots = [*unlabelled, *(e.ballot for e in labelled[fold::5])]
        blind = fit_examples(rest, start, options, unlabelled=ballots)
        decisions += decide_examples(labelled[fold::5], blind)
    return Fitted(calibration, {decision.id: decision for decision in decisions})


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
    kind: str = "auto",
    read_answer: ReadAnswer | None = None,
    same_answer: SameAnswer | None = None,
    progress: bool = True,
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
        kind: How answers are compared, as in `run`.
        read_answer: From a recorded reply's text to its answer or None, in place of the rules.
        same_answer: Whether two answers are the same, in place of credax's test.
        progress: Show progress on standard error.

    Raises:
        CredaxError: If no question has a readable answer, or a `risk` has too few labels.
    """
    check_request(risk, seed)
    start = find_calibration(beta_for)
    options = Options(method=method, prune=prune, per=start.per if beta_for else per)
    agents = [agents] if isinstance(agents, str) else agents
    with keeping_interrupts():
        runs, others = _sort(sources)
        questions = itertools.chain.from_iterable(
            read_questions(
                group,
                split=split,
                columns=columns,
                agents=agents,
                kind=kind,
                seed=seed,
                read_answer=read_answer,
                same_answer=same_answer,
            )
            for group in _groups(others, split, columns)
        )
        pairs = with_labels(runs, questions, agents)
        labelled, unlabelled = _read(pairs, runs, agents, start, options)
        if not labelled and (beta_for or len(unlabelled) < MIN_QUESTIONS):
            needs = "β" if beta_for else f"a fit on fewer than {MIN_QUESTIONS} questions"
            raise CredaxError(f"{needs} needs labels, but all {len(unlabelled)} have no `gold`")

        description = _description(len(labelled), len(unlabelled), runs, others)
        if beta_for:
            description = f"{start.fitted_on.description}; β on {description}"
        with Progress("Fitting", MAX_STEPS, progress and bool(labelled)) as bar:

            def report(loss: float, expected: float) -> None:
                bar.advance()
                bar.note(f"loss {loss:.3f}, expected on new questions {expected:.3f}")

            return fit_examples(
                labelled,
                start,
                options,
                unlabelled=unlabelled,
                risk=risk,
                seed=seed,
                named=names,
                beta_only=beta_for is not None,
                description=description,
                progress=report,
            )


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


def _groups(
    sources: list[Any], split: str | None, columns: Mapping[str, str] | None
) -> list[list[Any]]:
    """Two pools may answer the same ids, so each is read alone. One model's file needs joining."""

    def is_pool(source: Any) -> bool:
        if len(sources) == 1 or source == "-" or not isinstance(source, str | PathLike):
            return False
        first = next(read_questions(source, split=split, columns=columns, limit=1))
        return len({candidate.agent for candidate in first.candidates}) > 1

    pools = [is_pool(source) for source in sources]
    rest = [source for source, pool in zip(sources, pools, strict=True) if not pool]
    return [[source] for source in itertools.compress(sources, pools)] + ([rest] if rest else [])


def _read(
    pairs: Iterable[tuple[Question, Case | None]],
    runs: list[Run],
    agents: Collection[str] | None,
    start: Calibration,
    options: Options,
) -> tuple[list[Example], list[Ballot]]:
    """The labelled questions compiled, and the ballots of the others, which need no graph."""
    labelled, unlabelled, authors = [], [], set()
    skipped: Counter[str] = Counter()
    for question, stored, *_ in pairs:
        authors |= {candidate.agent for candidate in question.candidates}
        try:
            case = stored or (None if question.gold is None else chain.read_case(question))
            ballot = case.ballot() if case else chain.ballot(question)
        except CredaxError as error:
            skipped[f"cannot be read ({error})"] += 1
            continue
        if all(answer is None for _, answer in ballot.votes) and not (case and case.graph.answers):
            skipped["have no candidate with a readable answer"] += 1
        elif case and question.gold is not None:
            right = list(filter(question.is_right, case.graph.answers))
            labelled += examples([case], [right], start, options)
        else:
            unlabelled.append(ballot)

    if not authors.issuperset(agents or ()):
        # A run's unlabelled questions came without the replies of the other agents.
        authors |= {c.agent for run in runs for asked in run.questions for c in asked.candidates}
    if unknown := sorted(set(agents or ()) - authors):
        raise CredaxError(
            f"no candidate is by {', '.join(unknown)}; found {', '.join(sorted(authors))}"
        )
    causes = "; ".join(f"{count} {cause}" for cause, count in skipped.items())
    if not (labelled or unlabelled):
        raise CredaxError(f"no question to fit on: {causes or 'the input is empty'}")
    if skipped:
        warnings.warn(f"the fit leaves out some questions: {causes}", CredaxWarning, stacklevel=3)
    return labelled, unlabelled
