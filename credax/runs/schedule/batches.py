"""Working through a run's questions in batches, and publishing the results in input order."""

import math
import threading
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import NamedTuple

from pydantic import ValidationError

from credax.errors import CredaxError
from credax.inputs import Question
from credax.plumbing.progress import Progress
from credax.runs.schedule.hosts import Hosts
from credax.runs.schedule.plan import Plan
from credax.runs.stages.pipeline import Asked, ask_batch, decide_batch
from credax.runs.stages.together import crew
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
# Batches that the leader holds back for a slower process's, before it waits for that one.
_MOST_HELD = 64


@dataclass
class Memory:
    """What one command remembers from batch to batch: the notices given, and passing faults."""

    told: set[str] = field(default_factory=set)
    passing: Passing = field(default_factory=dict)


@dataclass
class Totals:
    """A pass's batches, usage and new calls, and the questions that a resume would try again."""

    batches: int = 0
    usage: Counter[str] = field(default_factory=Counter)
    new_calls: int = 0
    to_retry: int = 0


class _Open(NamedTuple):
    """A batch in hand. No other has its `lane`, and so none writes to the same journal file."""

    number: int
    questions: Batch
    lane: int
    calls: Calls


class _Finished(NamedTuple):
    """A batch's outcomes, and the calls made for them. Another process's batch has none yet."""

    number: int
    questions: Batch
    outcomes: Sequence[Outcome] = ()
    calls: int = 0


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
        with closing(self._work_through()) as batches:
            if self.hosts.leads:
                return self._lead(batches)
            for batch in batches:
                if batch.outcomes:
                    self.hosts.send(f"{self.name}/{batch.number}", batch.calls)
        return Totals()

    def _lead(self, batches: Iterator[_Finished]) -> Totals:
        """Write the files that users read, in the order of the input."""
        totals = Totals()
        held: dict[int, _Finished] = {}
        candidates, decisions = Rewriter(self.folder.candidates), Rewriter(self.folder.decisions)

        def publish(batch: _Finished) -> None:
            for question, outcome in zip(batch.questions.values(), batch.outcomes, strict=True):
                if outcome.candidates is not None:
                    bare = stored_form(replace(question, candidates=()))
                    candidates.write(encode(bare | {"candidates": outcome.candidates}))
                decisions.write(encode(outcome.decision))
                totals.usage.update(outcome.usage)
                totals.to_retry += outcome.retry
            totals.new_calls += batch.calls
            totals.batches += 1
            self.progress.advance(len(batch.questions))

        def publish_in_order(waiting: bool) -> None:
            while (due := held.get(totals.batches)) and (due := self._filled(due, waiting)):
                del held[due.number]
                publish(due)

        with closing(decisions), closing(candidates):
            for batch in batches:
                held[batch.number] = batch
                publish_in_order(waiting=len(held) > _MOST_HELD * self.hosts.size)
            publish_in_order(waiting=True)
            if self.first is None:
                candidates.cut()
                decisions.cut()
        return totals

    def _filled(self, batch: _Finished, waiting: bool) -> _Finished | None:
        """The batch with its outcomes; None while another process is at work on it."""
        if batch.outcomes:
            return batch
        calls = (self.hosts.wait if waiting else self.hosts.poll)(f"{self.name}/{batch.number}")
        if calls is None:
            return None
        journal = self._journal(batch.questions)
        outcomes = [found for index in batch.questions if (found := self._stored(journal, index))]
        if len(outcomes) < len(batch.questions):
            raise CredaxError(
                f"results are missing from {self.folder.journal}: all processes of a run must see "
                "the same folder, and nothing else may change it"
            )
        return batch._replace(outcomes=outcomes, calls=calls)

    def _work_through(self) -> Generator[_Finished, None, None]:
        """Every batch, in the order in which this process is done with them."""
        halt, lanes = threading.Event(), _lanes(self.plan)
        in_hand: dict[int, _Open] = {}
        asking: dict[Future[Asked], _Open] = {}

        def finish(batch: _Open, asked: Asked) -> _Finished:
            outcomes = self._decide(batch, asked)
            in_hand.pop(batch.lane).calls.close()
            return _Finished(batch.number, batch.questions, outcomes, batch.calls.made)

        def finish_the_first_asked() -> _Finished:
            done, _ = wait(asking, return_when=FIRST_COMPLETED)
            future = next(future for future in asking if future in done)
            return finish(asking.pop(future), future.result())

        def close_all() -> None:
            for batch in in_hand.values():
                batch.calls.close()

        with ExitStack() as at_the_end, crew(halt, self.progress) as start:
            at_the_end.callback(close_all)
            for number, questions in self._batches():
                if not self.hosts.owns(number):
                    yield _Finished(number, questions)
                    continue
                self.hosts.check()
                lane = min(set(range(lanes)) - in_hand.keys())
                journal = self._journal(questions, lane)
                final = [found for index in questions if (found := self._final(journal, index))]
                if len(final) == len(questions):
                    yield _Finished(number, questions, final)
                    continue
                calls = Calls(journal, self.progress, self.memory.passing, self.plan.history, halt)
                in_hand[lane] = batch = _Open(number, questions, lane, calls)
                # The whole batch is solved again, so that it rounds as in an unbroken run.
                ask = partial(ask_batch, questions, self.plan, calls)
                if lanes == 1:
                    yield finish(batch, ask())
                    continue
                asking[start(ask)] = batch
                if len(asking) == lanes:
                    yield finish_the_first_asked()
            while asking:
                yield finish_the_first_asked()

    def _decide(self, batch: _Open, asked: Asked) -> list[Outcome]:
        """Bring the batch's outcomes into the journal, where it has no final ones."""
        outcomes, journal = [], batch.calls.journal
        decided = decide_batch(asked, self.plan, batch.calls, self.memory.told)
        for index, new in zip(batch.questions, decided, strict=True):
            final = self._final(journal, index)
            outcomes.append(final or new)
            if final is None:
                earlier = len(journal.entries(index, "outcome"))
                fields = {"key": self.plan.fingerprint, "earlier": earlier, "outcome": vars(new)}
                journal.add(index, "outcome", fields)
        return outcomes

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

    def _final(self, journal: Journal, index: int) -> Outcome | None:
        outcome = self._stored(journal, index)
        return None if outcome is None or outcome.retry else outcome


def _lanes(plan: Plan) -> int:
    """How many batches to ask at once. Local models take one, on the thread that gets Ctrl-C."""
    agents = [*plan.generators, *plan.scorers, *plan.verifiers, *plan.reward_models]
    agents += filter(None, [plan.extractor])
    served = [agent for agent in agents if isinstance(agent, Served)]
    if not served or len(served) < len(agents):
        return 1
    filling = math.ceil(max(agent.concurrency for agent in served) / plan.batch_size)
    return min(filling + _SPARE_LANES, _MOST_LANES)
