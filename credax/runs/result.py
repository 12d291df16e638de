"""A run folder, opened. It needs no model, and reads its records as they are used."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import groupby, islice
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

from credax.claims.graph import ClaimGraph
from credax.errors import CredaxError, notify
from credax.inputs import Question
from credax.plumbing.display import Displayed
from credax.runs import chain
from credax.runs.review import labelling, sheets
from credax.runs.review.sample import Check, Sample
from credax.runs.stages.pipeline import stored_extractions, stored_scores
from credax.runs.store.folder import Decided, Folder, Records, decided
from credax.runs.store.journal import BLOCK, Journal
from credax.runs.store.schema import READING_RULES
from credax.runs.summary import Summary
from credax.selection import Calibration, Case, Decision
from credax.selection.explanation import Explanation, explain


class Final(NamedTuple):
    """A question's label, or else its pick, and which of the two it is."""

    answer: str | None
    source: Literal["label", "accepted", "review"]


class Run(Displayed):
    """The decided questions of a run folder, in input order.

    Iterating gives the decisions, and `run[id]` one of them.
    """

    def __init__(self, path: str | PathLike[str] | Folder) -> None:
        self.folder = path if isinstance(path, Folder) else Folder(Path(path))
        self.path = self.folder.path
        self.reload()

    def reload(self) -> None:
        """Take up what has been written to the folder since it was opened."""
        for cached in ("calibration", "summary"):
            vars(self).pop(cached, None)
        folder = self.folder
        self.manifest = manifest = folder.read_manifest()
        self.panel, self.options = manifest.panel, manifest.options
        self.settings = manifest.settings.model_dump()
        self.scorers = tuple(manifest.settings.scorers)
        self._labels = folder.read_labels()
        source = folder.candidates if manifest.settings.changes_candidates else folder.questions
        self._decided = found = decided(source, folder.decisions)
        self._ids, fit = list(found), manifest.fit
        self.sample = Sample(
            groups={id: each.group for id, each in found.items()},
            golds={id for id, each in found.items() if each.has_gold},
            labels={id: label.gold for id, label in self._labels.items() if id in found},
            earlier=Check(fit.checked, fit.covered) if fit and self.complete else Check(),
        )

    @property
    def questions(self) -> Sequence[Question]:
        """With their candidates both recorded and generated. A label is its question's gold."""
        return Records(self._ids, self.question)

    @property
    def decisions(self) -> Sequence[Decision]:
        return Records(self._ids, self.__getitem__)

    @property
    def complete(self) -> bool:
        return len(self) == self.manifest.questions

    @cached_property
    def calibration(self) -> Calibration:
        """The calibration that the decisions were made with, with what the run learnt."""
        place = f"the calibration in {self.folder.manifest}"
        return Calibration.from_json((self.manifest.fit or self.manifest).calibration, place)

    @cached_property
    def summary(self) -> Summary:
        summary, sample = Summary(), self.sample
        for id in self._ids:
            summary.add(self.question(id), self[id], sample.grades(id), id in sample.labelled)
        return summary.closed(self.manifest, self.calibration)

    def __len__(self) -> int:
        return len(self._ids)

    def __contains__(self, item: object) -> bool:
        """Whether the run has decided the question with this id, or holds this decision."""
        if isinstance(item, Decision):
            return item.id in self and self[item.id] == item
        return str(item) in self._decided

    def __iter__(self) -> Iterator[Decision]:
        return iter(self.decisions)

    def __getitem__(self, id: str) -> Decision:
        return self._find(id).decision()

    def __repr__(self) -> str:
        return f"<Run of {len(self)} questions in {self.path}>"

    def question(self, id: str) -> Question:
        """One of `questions`."""
        question, label = self._find(id).question(), self._labels.get(str(id))
        if label and label.gold is not None:
            return replace(question, gold=label.gold, aliases=label.aliases)
        return _in_either_case(question) if self.manifest.capital_golds else question

    def final(self, id: str) -> Final:
        """The answer to use for a question: its label if it has one, and else the pick."""
        if label := self.sample.labels.get(str(id)):
            return Final(label, "label")
        decision = self[id]
        return Final(decision.answer, "review" if decision.review else "accepted")

    write_sheet = sheets.write_sheet
    label = labelling.label

    def case(self, id: str) -> Case:
        """One question's claim graph and stored scores."""
        return next(self.cases(ids=[self[id].id]))

    def cases(
        self, agents: Collection[str] | None = None, ids: Collection[str] | None = None
    ) -> Iterator[Case]:
        """`case` for every question, or for those in `ids`, from the candidates of `agents` alone.

        A question that could not be read has an empty graph.
        """
        wanted = self._ids if ids is None else self._decided.keys() & ids
        places, stale = sorted((self._decided[id].question_line.number - 1, id) for id in wanted), 0
        for _, group in groupby(places, lambda place: place[0] // BLOCK):
            block = dict(group)
            journal = Journal(self.folder.journal, range(min(block), max(block) + 1))
            for index, id in block.items():
                case, missed = self._case(index, self[id], journal, agents)
                stale += missed
                yield case
        if stale:
            notify(
                f"{stale} scores in {self.path} are missing, or were taken on texts that this "
                "credax reads otherwise; repeat the run's command to score them"
            )

    def explain(self, id: str) -> Explanation:
        """The graph behind a decision, the claims that move it, and its network as `.lcn`."""
        return next(self.explanations([self[id].id]))

    def explanations(self, ids: Collection[str] | None = None) -> Iterator[Explanation]:
        """`explain` for every question, or for those in `ids`, in input order and in batches."""
        cases = self.cases(ids=ids)
        while batch := list(islice(cases, BLOCK)):
            decisions = [self[case.id] for case in batch]
            yield from explain(batch, decisions, self.calibration, self.options)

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
                "final": final.answer,
                "source": final.source,
                "correct": None if question.gold is None else question.is_right(decision.answer),
            }
            for question, decision in zip(self.questions, self.decisions, strict=True)
            for final in [self.final(question.id)]
        ]
        if not rows:
            return pd.DataFrame()
        return pd.DataFrame(rows).astype({"correct": "boolean"}).set_index("id")

    def _case(
        self, index: int, decision: Decision, journal: Journal, agents: Collection[str] | None
    ) -> tuple[Case, int]:
        """The case of the replies that were heard, and how many of their scores are missing."""
        question, manifest = self.question(decision.id), self.manifest
        positions = chain.heard_from(question, decision, agents)
        heard, found = chain.only(question, positions), None
        if manifest.extractor:
            found = stored_extractions(journal, index, heard, manifest.extractor.key)
        try:
            case = chain.read_case(question, positions, found)
        except Exception:
            if not decision.errors:
                raise
            case = Case(question.id, question.question, ClaimGraph((), (), (), ()))
            heard = chain.only(question, ())
        texts = [reading.text for reading in case.graph.readings]
        scores, stale = stored_scores(journal, index, heard, texts, manifest.settings)
        return replace(case, scores=scores), stale

    def _find(self, id: str) -> Decided:
        if str(id) not in self._decided:
            raise KeyError(f"{self.path} has no decided question with the id {id!r}")
        return self._decided[str(id)]


def _in_either_case(question: Question) -> Question:
    """A question of a folder with `capital_golds`, whose gold I may be the imaginary unit."""
    gold = question.gold or ""
    if question.choices or question.kind != "auto" or len(gold) != 1 or not gold.isupper():
        return question
    return replace(question, aliases=(*question.aliases, gold.lower()))


def is_run(path: str | PathLike[str]) -> bool:
    return Folder(path).manifest.is_file()


def as_run(run: Run | str | PathLike[str], taker: str) -> Run:
    """A run, or the one in a folder. `taker` names the caller in the error for anything else."""
    if isinstance(run, str | PathLike):
        return open_run(run)
    if not isinstance(run, Run):
        raise CredaxError(f"{taker} takes a run or its folder, not a {type(run).__name__}")
    return run


def open_run(path: str | PathLike[str]) -> Run:
    """Open a folder that `run` wrote, or is still writing. No model loads.

    Args:
        path: The run folder, from this release of credax or an earlier one.

    Raises:
        CredaxError: If it is no run folder, or one of its files is damaged.
    """
    run = Run(path)
    if run.manifest.reading_rules < READING_RULES:
        notify(
            f"{path} was decided under older rules for reading answers, so its graphs and "
            "baselines may differ from its decisions; its `credax run` command decides it again "
            "from the stored calls"
        )
    if not run.complete:
        notify(
            f"{path} is unfinished, with {len(run)} of {run.manifest.questions} questions "
            "decided; its `credax run` command resumes it"
        )
    return run
