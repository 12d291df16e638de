"""Working through a run's questions in batches, and publishing the results in input order."""

import math
import threading
from collections import Counter
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from pydantic import ValidationError

from credax.errors import CredaxError
from credax.inputs import Question
from credax.plumbing.progress import Progress
from credax.runs.schedule.hosts import Hosts
from credax.runs.schedule.plan import Plan
from credax.runs.stages.pipeline import Asked, ask_batch, decide_batch
from credax.runs.stages.together import Crew
from credax.runs.store.calls import Calls, Passing
from credax.runs.store.folder import Folder
from credax.runs.store.history import Served
from credax.runs.store.journal import Journal
from credax.runs.store.jsonl import Rewriter, encode
from credax.runs.store.records import stored_form, stored_questions
from credax.runs.store.schema import Outcome

Batch = dict[int, Question]
"""Some questions, by their position in the input."""

# Batches that are asked at once, beyond those that fill a server. Each covers for one that waits
# for a slow reply or is being decided, and holds its replies in memory.
_SPARE_LANES = 2
_MOST_LANES = 128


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
class _Open:
    """A batch in hand. No other has its `lane`, and so none writes to the same journal file."""

    number: int
    questions: Batch
    lane: int
    journal: Journal
    calls: Calls

    def close(self) -> None:
        with self.journal:
            self.calls.close()


@dataclass(frozen=True)
class Schedule:
    """One pass over a run's batches, shared out among `hosts`. No two passes share a `name`.

    With `first`, it takes only so many questions.
    """

    name: str
    folder: Folder
    plan: Plan
    hosts: Hosts
    progress: Progress
    memory: Memory
    first: int | None = None

    def work(self) -> Totals:
        """Work on this process's batches. The leader publishes everyone's, and has the totals."""
        with closing(self._own_work()) as own_work:
            if self.hosts.leads:
                return self._lead(own_work)
            for number, calls in own_work:
                self.hosts.send(f"{self.name}/{number}", calls)
        return Totals()

    def _lead(self, own_work: Iterator[tuple[int, int]]) -> Totals:
        finished: dict[int, int] = {}

        def calls_of(number: int) -> int:
            """Work on until this batch is finished, and give the calls that it took."""
            topic = f"{self.name}/{number}"
            while number not in finished:
                if not self.hosts.owns(number) and (calls := self.hosts.poll(topic)) is not None:
                    return int(calls)
                if (done := next(own_work, None)) is None:
                    return int(self.hosts.wait(topic))
                finished.update([done])
            return finished.pop(number)

        # Batches are published in order, so publishing lags behind the work on a second reader.
        with closing(_Publisher(self.folder)) as publisher:
            for number, batch in self._batches():
                calls = calls_of(number)
                publisher.publish(batch, self._finished(batch), calls)
                self.progress.advance(len(batch))
            if self.first is None:
                publisher.end()
        return publisher.totals

    def _own_work(self) -> Generator[tuple[int, int], None, None]:
        """Bring this process's batches into the journal. Gives each one's number and new calls."""
        halt, lanes = threading.Event(), _lanes(self.plan)
        in_hand: dict[int, _Open] = {}
        asking: dict[Future[Asked], _Open] = {}

        def decide(batch: _Open, asked: Asked) -> tuple[int, int]:
            self._decide(batch, asked)
            in_hand.pop(batch.lane).close()
            return batch.number, batch.calls.made

        def decide_the_first_asked() -> tuple[int, int]:
            done, _ = wait(asking, return_when=FIRST_COMPLETED)
            future = next(future for future in asking if future in done)
            return decide(asking.pop(future), future.result())

        with ExitStack() as at_the_end, Crew(halt, self.progress.note) as crew:
            at_the_end.callback(lambda: [batch.close() for batch in in_hand.values()])
            for number, questions in self._batches():
                if not self.hosts.owns(number):
                    continue
                self.hosts.check()
                lane = min(set(range(lanes)) - in_hand.keys())
                journal = self._journal(questions, lane)
                if all(_is_final(self._stored(journal, index)) for index in questions):
                    yield number, 0
                    continue
                calls = Calls(journal, self.progress, self.memory.passing, self.plan.history, halt)
                in_hand[lane] = batch = _Open(number, questions, lane, journal, calls)
                # The whole batch is solved again, so that it rounds as in an unbroken run.
                ask = partial(ask_batch, questions, self.plan, calls)
                if lanes == 1:
                    yield decide(batch, ask())
                    continue
                asking[crew.start(ask)] = batch
                if len(asking) == lanes:
                    yield decide_the_first_asked()
            while asking:
                yield decide_the_first_asked()

    def _decide(self, batch: _Open, asked: Asked) -> None:
        outcomes = decide_batch(asked, self.plan, batch.calls, self.memory.told)
        for index, outcome in zip(batch.questions, outcomes, strict=True):
            if not _is_final(self._stored(batch.journal, index)):
                fields = {"key": self.plan.fingerprint, "outcome": outcome.model_dump()}
                if earlier := len(batch.journal.entries(index, "outcome")):
                    fields["earlier"] = earlier
                batch.journal.add(index, "outcome", fields)

    def _batches(self) -> Iterator[tuple[int, Batch]]:
        questions = enumerate(islice(stored_questions(self.folder.questions), self.first))
        return enumerate(iter(lambda: dict(islice(questions, self.plan.batch_size)), {}))

    def _journal(self, questions: Batch, lane: int = 0) -> Journal:
        span = range(min(questions), max(questions) + 1)
        return Journal(self.folder.journal, span, self.hosts.process + lane * self.hosts.size)

    def _stored(self, journal: Journal, index: int) -> Outcome | None:
        """The question's best outcome under this plan: a final one, or else the latest."""
        outcomes = []
        # They may lie in several files, so each has the count of those written before it.
        for entry in sorted(journal.entries(index, "outcome"), key=lambda e: e.get("earlier", 0)):
            if entry.get("key") == self.plan.fingerprint:
                # A damaged outcome is work to do again.
                with suppress(ValidationError):
                    outcomes.append(Outcome.model_validate(entry.get("outcome")))
        return min(reversed(outcomes), key=lambda outcome: outcome.retry, default=None)

    def _finished(self, questions: Batch) -> list[Outcome]:
        journal = self._journal(questions)
        outcomes = [outcome for index in questions if (outcome := self._stored(journal, index))]
        if len(outcomes) < len(questions):
            raise CredaxError(
                f"results are missing from {self.folder.journal}: all processes of a run must see "
                "the same folder, and nothing else may change it"
            )
        return outcomes


def _lanes(plan: Plan) -> int:
    """How many batches to ask at once. Local models take one, on the thread that gets Ctrl-C."""
    agents = [*plan.generators, *plan.scorers, *plan.verifiers, *plan.reward_models]
    agents += filter(None, [plan.extractor])
    served = [agent for agent in agents if isinstance(agent, Served)]
    if not served or len(served) < len(agents):
        return 1
    filling = math.ceil(max(agent.concurrency for agent in served) / plan.batch_size)
    return min(filling + _SPARE_LANES, _MOST_LANES)


def _is_final(outcome: Outcome | None) -> bool:
    return outcome is not None and not outcome.retry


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
                bare = stored_form(replace(question, candidates=()))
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
