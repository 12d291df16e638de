"""Fitting a calibration to pools and run folders, by `fit` or by a loop of the user's own."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import jax
import numpy as np
from jaxtyping import Array, Float

from credax.errors import CredaxError
from credax.inputs import Declarations, Question, Sources, each_source, read_questions
from credax.plumbing.forks import refuse_after_fork
from credax.plumbing.interrupts import keeping_interrupts
from credax.runs.arguments import find_calibration
from credax.runs.given import Read, with_labels
from credax.runs.result import Run, as_run, is_run, open_run
from credax.selection import Calibration, Options
from credax.selection.calibration.fit import check_request
from credax.selection.calibration.loss import Loss
from credax.selection.calibration.prior import prior_for
from credax.selection.decision import confidence
from credax.selection.encoding import places
from credax.selection.evidence.survey import MIN_QUESTIONS
from credax.selection.intervals import as_vector
from credax.selection.network.method import AnswerBounds, prepare
from credax.solver import Bounds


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


class RunBounds:
    """Maps a calibration to the bounds of every answer of a run.

    It is the function that `run` and `fit` use, and passes through `jax.grad`, `jit` and `vmap`.
    The graphs, pruned or not, stay as the run's own calibration left them.

    Attributes:
        answers: Each answer, as its question's id and its text.
        question: For each answer, the position of its question in the run.
        gold: For each answer, 1 if it is right and 0 if not; NaN without a label or a gold.
    """

    def __init__(self, run: Run) -> None:
        cases = [case for case in run.cases() if case.graph.answers]
        if run.options.semantics != "noisy-or" or not cases:
            raise CredaxError("only a noisy-or run with at least one answer can be differentiated")
        asked = {each.id: (at, each) for at, each in enumerate(run.questions)}
        self.answers = [(case.id, answer) for case in cases for answer in case.graph.answers]
        self.question = np.array([asked[id][0] for id, _ in self.answers])
        graded = ((asked[id][1], answer) for id, answer in self.answers)
        self.gold = np.array([np.nan if q.gold is None else q.is_right(a) * 1.0 for q, a in graded])
        self._prepared = prepare(cases, run.options.applied_to(run.calibration), run.options)
        self._bounds = partial(AnswerBounds, self._prepared)
        self._compiled: dict[Any, Any] = {}

    def __call__(self, calibration: Calibration) -> Bounds:
        bounds: Bounds = self._once(self._bounds, calibration)(calibration)
        return bounds

    def confidence(self, calibration: Calibration) -> Float[Array, " answers"]:
        """Each answer's midpoint less β widths."""
        bounds, beta = self(calibration), as_vector(calibration)[places(calibration, ["beta"])[0]]
        return confidence(bounds.lower, bounds.upper, beta)

    def loss(self, calibration: Calibration) -> Float[Array, ""]:
        """What `credax.fit` minimises on the labelled questions, about the bundled prior."""
        value: Array = self._once(self._loss, calibration)(calibration)
        return value

    def _once(self, build: Callable[[Calibration], Any], calibration: Calibration) -> Any:
        """What `build` makes for the calibrations that differ from this one in their numbers."""
        structure: Any = jax.tree.structure(calibration)
        if (build, structure) not in self._compiled:
            with jax.ensure_compile_time_eval():
                blank = structure.unflatten([0.0] * structure.num_leaves)
                self._compiled[build, structure] = build(blank)
        return self._compiled[build, structure]

    def _loss(self, calibration: Calibration) -> Loss:
        marks = np.split(self.gold, np.flatnonzero(np.diff(self.question)) + 1)
        pairs = [pair for pair in zip(self._prepared, marks, strict=True) if pair[1][0] >= 0]
        if not pairs:
            raise CredaxError("the loss needs labels, but no question of the run has a `gold`")
        questions, right = zip(*pairs, strict=True)
        return Loss(questions, right, calibration, prior_for(calibration, Calibration.default()))


def compile_run(run: Run | str | PathLike[str]) -> RunBounds:
    """Compile a run's questions once, to study or fit their bounds with a loss of your own.

    Args:
        run: A run or its folder.

    Returns:
        A function from a `Calibration` to the `Bounds` of all the run's answers.
    """
    return RunBounds(as_run(run, "compile_run"))
