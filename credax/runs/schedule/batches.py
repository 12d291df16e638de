"""Working through a run's questions in batches, and publishing the results in input order."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice

from pydantic import ValidationError

from credax.errors import CredaxError
from credax.inputs import Question
from credax.plumbing.progress import Progress
from credax.runs.schedule.hosts import Hosts
from credax.runs.schedule.plan import Plan
from credax.runs.stages.pipeline import decide_batch
from credax.runs.store.calls import Calls, Passing
from credax.runs.store.folder import Folder
from credax.runs.store.journal import Journal
from credax.runs.store.jsonl import Rewriter, encode
from credax.runs.store.records import stored_questions
from credax.runs.store.schema import Outcome

Batch = dict[int, Question]
"""Some questions, by their position in the input."""


@dataclass
class Memory:
    """What one command remembers from batch to batch: the notices given, and passing faults."""

    told: set[str] = field(default_factory=set)
    passing: Passing = field(default_factory=dict)


@dataclass
class Totals:
    """A pass's usage, the calls that it made, and the questions that a resume would try again."""

    usage: Counter[str] = field(default_factory=Counter)
    new_calls: int = 0
    to_retry: int = 0


@dataclass(frozen=True)
class Schedule:
    """One pass over a run's batches, shared out among `hosts`. No two passes share a `name`."""

    name: str
    folder: Folder
    plan: Plan
    hosts: Hosts
    progress: Progress
    memory: Memory

    def work(self) -> Totals:
        """Work on this process's batches. The leader publishes everyone's, and has the totals."""
        if self.hosts.leads:
            return self._lead()
        for number, batch in self._batches():
            if self.hosts.owns(number):
                self.hosts.send(f"{self.name}/{number}", self._work(batch))
        return Totals()

    def _lead(self) -> Totals:
        own_calls: dict[int, int] = {}

        def calls_of(number: int, wait: bool) -> int | None:
            """The calls that a batch took; None if its process is still at work on it."""
            if self.hosts.owns(number):
                return own_calls.pop(number)
            calls: int | None = (self.hosts.wait if wait else self.hosts.poll)(
                f"{self.name}/{number}"
            )
            return calls

        # Batches are published in order, so publishing lags behind the work on a second reader.
        unpublished = self._batches()
        due = next(unpublished, None)
        with closing(_Publisher(self.folder)) as publisher:
            for number, batch in self._batches():
                if self.hosts.owns(number):
                    own_calls[number] = self._work(batch)
                is_last = self.plan.questions - 1 in batch
                while due and due[0] <= number:
                    due_number, due_batch = due
                    calls = calls_of(due_number, wait=is_last)
                    if calls is None:
                        break
                    publisher.publish(due_batch, self._finished(due_batch), calls)
                    self.progress.advance(len(due_batch))
                    due = next(unpublished, None)
            publisher.end()
        return publisher.totals

    def _batches(self) -> Iterator[tuple[int, Batch]]:
        questions = enumerate(stored_questions(self.folder.questions))
        return enumerate(iter(lambda: dict(islice(questions, self.plan.batch_size)), {}))

    def _journal(self, questions: Batch) -> Journal:
        span = range(min(questions), max(questions) + 1)
        return Journal(self.folder.journal, span, self.hosts.process)

    def _stored(self, journal: Journal, index: int) -> Outcome | None:
        """The question's best outcome under this plan: a final one, or else the latest."""
        outcomes = []
        for entry in journal.entries(index, "outcome"):
            if entry.get("key") == self.plan.fingerprint:
                # A damaged outcome is work to do again.
                with suppress(ValidationError):
                    outcomes.append(Outcome.model_validate(entry.get("outcome")))
        return min(reversed(outcomes), key=lambda outcome: outcome.retry, default=None)

    def _work(self, questions: Batch) -> int:
        """Bring a batch's outcomes into the journal, and count the model calls that this took."""
        self.hosts.check()
        with self._journal(questions) as journal:
            stored = [self._stored(journal, index) for index in questions]
            if all(outcome and not outcome.retry for outcome in stored):
                return 0
            # The whole batch is solved again, so that it rounds as in an unbroken run.
            calls = Calls(journal, self.progress, self.memory.passing, self.plan.history)
            outcomes = decide_batch(questions, self.plan, calls, self.memory.told)
            for index, old, new in zip(questions, stored, outcomes, strict=True):
                if old is None or old.retry:
                    fields = {"key": self.plan.fingerprint, "outcome": new.model_dump()}
                    journal.add(index, "outcome", fields)
            return calls.made

    def _finished(self, questions: Batch) -> list[Outcome]:
        journal = self._journal(questions)
        outcomes = [outcome for index in questions if (outcome := self._stored(journal, index))]
        if len(outcomes) < len(questions):
            raise CredaxError(
                f"results are missing from {self.folder.journal}: all processes of a run must see "
                "the same folder, and nothing else may change it"
            )
        return outcomes


class _Publisher:
    """Writes the files that users read."""

    def __init__(self, folder: Folder) -> None:
        self.totals = Totals()
        self._candidates = Rewriter(folder.candidates)
        self._decisions = Rewriter(folder.decisions)

    def publish(self, questions: Batch, outcomes: list[Outcome], calls: int) -> None:
        self.totals.new_calls += calls
        for question, outcome in zip(questions.values(), outcomes, strict=True):
            if outcome.candidates is not None:
                bare = replace(question, candidates=()).to_json()
                self._candidates.write(encode(bare | {"candidates": outcome.candidates}))
            self._decisions.write(encode(outcome.decision))
            self.totals.usage.update(outcome.usage)
            self.totals.to_retry += outcome.retry

    def end(self) -> None:
        self._candidates.cut()
        self._decisions.cut()

    def close(self) -> None:
        try:
            self._candidates.close()
        finally:
            self._decisions.close()
