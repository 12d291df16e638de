"""A run folder, opened for reading. It needs no model, and reads its records as they are used."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

from credax._display import Displayed
from credax.claims import build_graph
from credax.claims.graph import ClaimGraph
from credax.errors import CredaxError, CredaxWarning
from credax.inputs import Question
from credax.runs.stages.extract import stored_extractions
from credax.runs.stages.score import stored_scores
from credax.runs.store.folder import Folder
from credax.runs.store.journal import BLOCK, Journal
from credax.runs.store.jsonl import Records, whole_lines
from credax.runs.summary import Summary, Usage, errors, summarise
from credax.selection import Calibration, Case, Decision, Options
from credax.selection.explanation import Explanation, explain


class Run(Displayed):
    """The decided questions of a run folder, in input order.

    Iterating gives the decisions, and `run[id]` one of them.
    """

    def __init__(self, path: str | PathLike[str], _owner: object = None) -> None:
        self.path = Path(path).expanduser().absolute()
        self._folder = folder = Folder(self.path)
        self._manifest = folder.read_manifest()
        try:
            self.panel: str | None = self._manifest["panel"]
            self.settings: dict[str, Any] = self._manifest["settings"]
            self.scorers: tuple[str, ...] = tuple(self.settings["scorers"])
            self.options = Options(**self._manifest["options"])
            self._planned: int = self._manifest["questions"]
            source = folder.candidates if self.settings["debate"] else folder.questions
        except (KeyError, TypeError) as error:
            raise CredaxError(f"{folder.manifest} is damaged: {error}") from None
        self._length = min(sum(1 for _ in whole_lines(file)) for file in (folder.decisions, source))
        self._questions = Records(source, Question.from_json, self._length, _owner)
        self._decisions = Records(folder.decisions, Decision.from_json, self._length, _owner)

    @property
    def questions(self) -> Sequence[Question]:
        """With their gold answers, and their candidates both recorded and generated."""
        return self._questions

    @property
    def decisions(self) -> Sequence[Decision]:
        return self._decisions

    @property
    def complete(self) -> bool:
        return self._length == self._planned

    @cached_property
    def calibration(self) -> Calibration:
        """The calibration that the decisions were made with."""
        return Calibration.from_json(self._manifest["calibration"])

    @cached_property
    def summary(self) -> Summary:
        usage = Usage(**self._manifest.get("usage", {}))
        return summarise(self.questions, self.decisions, usage, self._manifest.get("new_calls", 0))

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Decision]:
        yield from self.decisions

    def __getitem__(self, id: str) -> Decision:
        return self.decisions[self._position(id)]

    def __repr__(self) -> str:
        return f"<Run of {len(self)} questions in {self.path}>"

    def case(self, id: str) -> Case:
        """One question's claim graph and stored scores."""
        index = self._position(id)
        journal = Journal(self._folder.journal, range(index, index + 1))
        return self._case(index, self.questions[index], self.decisions[index], journal)[0]

    def cases(self, agents: Collection[str] | None = None) -> Iterator[Case]:
        """Every question's claim graph and stored scores, from the candidates of `agents` alone.

        A question that could not be read has an empty graph.
        """
        return (case for case, _ in self._pairs(agents=agents))

    def explain(self, id: str) -> Explanation:
        """The graph behind a decision, the claims that move it, and its network as `.lcn`."""
        return self._explain([(self.case(id), self[id])])[0]

    def explanations(self, ids: Collection[str] | None = None) -> Iterator[Explanation]:
        """`explain` for every question, or for those in `ids`, in input order and in batches."""
        pairs = self._pairs(ids=None if ids is None else set(ids))
        while batch := list(islice(pairs, BLOCK)):
            yield from self._explain(batch)

    def to_dataframe(self) -> Any:
        """A pandas DataFrame with a row for each question, indexed by id."""
        try:
            import pandas as pd
        except ImportError:
            raise CredaxError("a DataFrame needs pandas: pip install pandas") from None
        rows = [
            {
                "question": question.question,
                "group": question.group,
                "gold": question.gold,
                **decision.to_json(),
                "correct": None if question.gold is None else decision.answer == question.gold,
            }
            for question, decision in zip(self.questions, self.decisions, strict=True)
        ]
        if not rows:
            return pd.DataFrame()
        return pd.DataFrame(rows).astype({"correct": "boolean"}).set_index("id")

    def _pairs(
        self, agents: Collection[str] | None = None, ids: Collection[str] | None = None
    ) -> Iterator[tuple[Case, Decision]]:
        stale, block = 0, None
        for index, (question, decision) in enumerate(zip(self.questions, self, strict=True)):
            if ids is not None and question.id not in ids:
                continue
            if block != index // BLOCK:
                block = index // BLOCK
                journal = Journal(self._folder.journal, range(index, (block + 1) * BLOCK))
            if agents is not None:
                kept = tuple(c for c in question.candidates if c.agent in agents)
                question = replace(question, candidates=kept)
            case, missed = self._case(index, question, decision, journal)
            stale += missed
            yield case, decision
        if stale:
            warnings.warn(
                f"{stale} scores in {self.path} are missing, or were taken on texts that this "
                "credax reads otherwise; repeat the run's command to score them",
                CredaxWarning,
                stacklevel=2,
            )

    def _explain(self, pairs: Sequence[tuple[Case, Decision]]) -> list[Explanation]:
        # What failed to be solved in the run is not solved now.
        solved = [pair for pair in pairs if pair[1].status != "error"]
        cases, decisions = [case for case, _ in solved], [decision for _, decision in solved]
        explained = iter(explain(cases, decisions, self.calibration, self.options))
        return [
            Explanation(decision, case.graph) if decision.status == "error" else next(explained)
            for case, decision in pairs
        ]

    def _case(
        self, index: int, question: Question, decision: Decision, journal: Journal
    ) -> tuple[Case, int]:
        extractor = self._manifest.get("extractor")
        found = (
            stored_extractions(journal, index, question, extractor["key"]) if extractor else None
        )
        try:
            graph = build_graph(
                question.question, question.choices, question.candidates, extractions=found
            )
        except Exception:
            if not errors(decision):
                raise
            graph = ClaimGraph((), (), (), ())
        scores, stale = stored_scores(journal, index, graph, self.scorers)
        return Case(question.id, question.question, graph, scores), stale

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {decision.id: index for index, decision in enumerate(self.decisions)}

    def _position(self, id: str) -> int:
        if str(id) not in self._positions:
            raise KeyError(f"{self.path} has no decided question with the id {id!r}")
        return self._positions[str(id)]


def is_run(path: str | PathLike[str]) -> bool:
    return Folder(Path(path)).manifest.is_file()


def as_run(run: Run | str | PathLike[str], taker: str) -> Run:
    """A run, or the one in a folder. `taker` names the caller in the error for anything else."""
    if isinstance(run, str | PathLike):
        return open_run(run)
    if not isinstance(run, Run):
        raise CredaxError(f"{taker} takes a run or its folder, not a {type(run).__name__}")
    return run


def open_run(path: str | PathLike[str]) -> Run:
    """Open a folder that `run` wrote, or is still writing."""
    run = Run(path)
    if not run.complete:
        warnings.warn(
            f"{path} is unfinished, with {len(run)} of {run._planned} questions decided; "
            "its `credax run` command resumes it",
            CredaxWarning,
            stacklevel=2,
        )
    return run
