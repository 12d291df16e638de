"""Working through a run's questions in batches, and publishing the results in input order."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import islice

from credax._progress import Progress
from credax.errors import CredaxError
from credax.inputs import Question
from credax.runs.hosts import Hosts
from credax.runs.plan import Plan
from credax.runs.stages.pipeline import Outcome, decide_batch
from credax.runs.store.calls import Calls
from credax.runs.store.folder import Folder
from credax.runs.store.journal import Journal
from credax.runs.store.jsonl import Records, Rewriter, encode


@dataclass(frozen=True)
class Schedule:
    """A run's batches, shared out among `hosts`."""

    folder: Folder
    plan: Plan
    hosts: Hosts
    progress: Progress

    def follow(self) -> None:
        """Work on this process's batches, and report each to the leader."""
        for number, questions in self._batches():
            if self.hosts.owns(number):
                self.hosts.send(f"batch/{number}", self._work(questions))

    def lead(self) -> tuple[Counter[str], int]:
        """Work likewise, and publish everyone's batches. Returns the usage and the new calls."""
        made: dict[int, int] = {}
        with closing(_Publisher(self.folder)) as publisher:
            waiting = self._batches()
            due = next(waiting, None)
            for number, questions in self._batches():
                if self.hosts.owns(number):
                    made[number] = self._work(questions)
                # Only after its last batch does the leader wait for the others.
                fetch = self.hosts.wait if self.plan.questions - 1 in questions else self.hosts.poll
                while due and due[0] <= number:
                    calls = made.pop(due[0]) if due[0] in made else fetch(f"batch/{due[0]}")
                    if calls is None:
                        break
                    publisher.publish(due[1], self._finished(due[1]), calls)
                    self.progress.advance(len(due[1]))
                    due = next(waiting, None)
            publisher.end()
        return publisher.usage, publisher.new_calls

    def _batches(self) -> Iterator[tuple[int, dict[int, Question]]]:
        questions = enumerate(
            Records(self.folder.questions, Question.from_json, self.plan.questions)
        )
        return enumerate(iter(lambda: dict(islice(questions, self.plan.batch_size)), {}))

    def _journal(self, questions: dict[int, Question]) -> Journal:
        span = range(min(questions), max(questions) + 1)
        return Journal(self.folder.journal, span, self.hosts.process)

    def _stored(self, journal: Journal, index: int) -> Outcome | None:
        """The question's best outcome under this plan: a final one, or else the latest."""
        outcomes = [
            Outcome(**entry["outcome"])
            for entry in journal.entries(index, "outcome")
            if entry["key"] == self.plan.fingerprint
        ]
        return min(reversed(outcomes), key=lambda outcome: outcome.retry, default=None)

    def _work(self, questions: dict[int, Question]) -> int:
        """Bring a batch's outcomes into the journal, and count the model calls that this took."""
        self.hosts.check()
        with self._journal(questions) as journal:
            stored = [self._stored(journal, index) for index in questions]
            if all(outcome and not outcome.retry for outcome in stored):
                return 0
            # The whole batch is solved again, so that it rounds as in an unbroken run.
            calls = Calls(journal, self.progress)
            outcomes = decide_batch(questions, self.plan, calls)
            for index, old, new in zip(questions, stored, outcomes, strict=True):
                if old is None or old.retry:
                    fields = {"key": self.plan.fingerprint, "outcome": asdict(new)}
                    journal.add(index, "outcome", fields)
            return calls.made

    def _finished(self, questions: dict[int, Question]) -> list[Outcome]:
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
        self.usage: Counter[str] = Counter()
        self.new_calls = 0
        self._candidates = Rewriter(folder.candidates)
        self._decisions = Rewriter(folder.decisions)

    def publish(self, questions: dict[int, Question], outcomes: list[Outcome], calls: int) -> None:
        self.new_calls += calls
        for question, outcome in zip(questions.values(), outcomes, strict=True):
            if outcome.candidates is not None:
                bare = replace(question, candidates=()).to_json()
                self._candidates.write(encode(bare | {"candidates": outcome.candidates}))
            self._decisions.write(encode(outcome.decision))
            self.usage.update(outcome.usage)

    def end(self) -> None:
        self._candidates.cut()
        self._decisions.cut()

    def close(self) -> None:
        try:
            self._candidates.close()
        finally:
            self._decisions.close()
