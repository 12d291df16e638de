"""What a fit is given: questions that stand alone, those of runs, and labels for the latter."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from credax.errors import CredaxError, notify
from credax.inputs import Question
from credax.plumbing.progress import Progress
from credax.runs import chain
from credax.runs.review.sheets import relabelled
from credax.runs.store.jsonl import digest
from credax.selection import Calibration, Case, Options
from credax.selection.calibration.fit import Example, examples, fit_examples
from credax.selection.calibration.loss import MAX_STEPS
from credax.selection.case import Ballot

if TYPE_CHECKING:
    from credax.runs.result import Run

Given = tuple[Question, Case | None, bool]
"""A question for a fit, with its stored case if any, and whether it was drawn at random."""


class Read(NamedTuple):
    """The labelled questions compiled, and the ballots of the others, which need no graph."""

    labelled: list[Example]
    unlabelled: list[Ballot]
    authors: set[str]
    skipped: Counter[str]

    @classmethod
    def of(cls, givens: Iterable[Given], start: Calibration, options: Options) -> "Read":
        read = cls([], [], set(), Counter())
        for question, case, random in givens:
            read.authors.update(candidate.agent for candidate in question.candidates)
            try:
                case = case or (None if question.gold is None else chain.read_case(question))
                answered = any(found.answer is not None for found in question.found)
            except CredaxError as error:
                read.skipped[f"cannot be read ({error})"] += 1
                continue
            if not (case.graph.answers if case else answered):
                read.skipped["have no candidate with a readable answer"] += 1
            elif case and question.gold is not None:
                right = list(filter(question.is_right, case.graph.answers))
                (example,) = examples([case], [right], start, options)
                read.labelled.append(example._replace(random=random))
            else:
                read.unlabelled.append(case.ballot() if case else chain.ballot(question))
        return read

    def fit(self, start: Calibration, options: Options, shown: bool, **more: Any) -> Calibration:
        """`fit_examples`, with a notice of what is left out and, if `shown`, its progress."""
        causes = "; ".join(f"{count} {cause}" for cause, count in self.skipped.items())
        if not (self.labelled or self.unlabelled):
            raise CredaxError(f"no question to fit on: {causes or 'the input is empty'}")
        if causes:
            notify(f"the fit leaves out some questions: {causes}")
        with Progress("Fitting", MAX_STEPS, shown and bool(self.labelled)) as bar:

            def report(loss: float, expected: float) -> None:
                bar.advance()
                bar.note(f"loss {loss:.3f}, expected on new questions {expected:.3f}")

            more |= {"unlabelled": self.unlabelled, "progress": report}
            return fit_examples(self.labelled, start, options, **more)


def with_labels(
    runs: Sequence["Run"], questions: Iterable[Question], agents: Collection[str] | None = None
) -> Iterator[Given]:
    """The `questions` that stand alone, and then the runs'.

    A question with the id and text of one in a run is a label, unless it brings other candidates.
    It gives its gold to the run's question, which counts once.
    """
    labels: dict[str, Question] = {}
    replies_in_runs = defaultdict(set)
    for question in (question for run in runs for question in run.questions):
        replies_in_runs[_key(question)].add(_replies(question, agents))
    for question in questions:
        known = replies_in_runs.get(_key(question))
        if not known or (question.candidates and _replies(question, agents) not in known):
            yield question, None, True
        elif question.gold is not None:
            labels[_key(question)] = question

    overruled = 0
    for run in runs:
        labelled, golds = {}, dict(run.sample.labels)
        for question in run.questions:
            if label := labels.get(_key(question)):
                labelled[question.id] = now = _labelled(question, label)
                golds[question.id] = now.gold
                overruled += question.gold is not None and not question.is_right(now.gold)
            elif question.gold is not None:
                labelled[question.id] = question
        yield from of_run(run, labelled, replace(run.sample, labels=golds).grades, agents)
    if overruled:
        notify(f"labels replace a different gold answer in {overruled:,} of the run's questions")


def of_run(
    run: "Run",
    labelled: Mapping[str, Question],
    is_random: Callable[[str], bool],
    agents: Collection[str] | None = None,
) -> Iterator[Given]:
    """A run's questions. Only those `labelled` have a gold, and so need their claims and scores."""
    for decision in run:
        if decision.id not in labelled:
            question = replace(run.question(decision.id), gold=None)
            yield chain.only(question, chain.heard_from(question, decision, agents)), None, True
    for case in run.cases(agents, ids=labelled):
        yield labelled[case.id], case, is_random(case.id)


def _labelled(question: Question, label: Question) -> Question:
    try:
        read = [relabelled(question, each, label.choices) for each in (label.gold, *label.aliases)]
    except CredaxError as error:
        raise CredaxError(f"the label of question {question.id!r}: {error}") from None
    aliases = (*read[0].aliases, *(each.gold for each in read[1:] if each.gold))
    return replace(read[0], aliases=aliases)


def _key(question: Question) -> str:
    return digest([question.id, question.question])


def _replies(question: Question, agents: Collection[str] | None) -> str:
    kept = [c for c in question.candidates if agents is None or c.agent in agents]
    return digest([(c.agent, c.round, c.text.strip()) for c in kept])
