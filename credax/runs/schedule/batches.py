"""A run's passes over its questions, in batches whose results are published in input order.

What a run learns needs the replies to all its questions. Where models have yet to give them, a
first pass does that, and decides with what is known so that an unfinished run can be read. The
second pass then decides again from the stored calls. A run that stops early learns from its first
questions alone, on which it hears every agent.
"""

import math
import threading
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

from pydantic import ValidationError

from credax.errors import CredaxError
from credax.plumbing.progress import Progress
from credax.runs import chain
from credax.runs.schedule.hosts import Hosts
from credax.runs.schedule.plan import Plan
from credax.runs.stages.calls import Calls, Work, crew
from credax.runs.stages.pipeline import ask_batch, decide_batch
from credax.runs.store.folder import Folder, stored_form, stored_questions
from credax.runs.store.journal import Journal, Stored
from credax.runs.store.jsonl import Writer, encode
from credax.runs.store.resuming import Served
from credax.runs.store.schema import Outcome
from credax.runs.summary import Summary
from credax.selection import Calibration, Decision
from credax.selection.evidence.survey import Survey

# Batches that are asked at once, beyond those that fill a server. Each covers for one that waits
# for a slow reply or is being decided, and holds its replies in memory.
_SPARE_LANES = 2
_MOST_LANES = 128
# Batches that the leader holds back for a slower process's, before it waits for that one.
_MOST_HELD = 64


@dataclass
class _Batch:
    """Some questions. Once they are done it has their `outcomes`, and counts its `new_calls`."""

    number: int
    works: Sequence[Work]
    outcomes: Sequence[Outcome] = ()
    new_calls: int = 0


@dataclass
class Schedule:
    """One command's work on a folder. The leader publishes everyone's, and has the totals.

    Attributes:
        plan: That of the pass in hand, which has the `title`.
        told: The notices given so far.
        passing: The transient failures so far.
        usage: Of the last pass. Likewise `to_retry`, the questions that a resume would try again.
        summary: Of the questions that no model added to, counted while their answers are at hand.
    """

    folder: Folder
    plan: Plan
    hosts: Hosts
    shown: bool
    title: str = ""
    told: set[str] = field(default_factory=set)
    passing: dict[tuple[str, str], Stored] = field(default_factory=dict)
    usage: Counter[str] = field(default_factory=Counter)
    to_retry: int = 0
    summary: Summary = field(default_factory=Summary)
    new_calls: int = 0

    def work_through(self) -> None:
        """Bring the folder to its final decisions."""
        plan, hosts = self.plan, self.hosts
        if plan.learns and not plan.surveyed:
            warm_up = plan.stopping and plan.stopping.warm_up
            if plan.changes_candidates:
                # A chooser waits for the final bounds, or its calls would be wasted.
                self._one_pass("Asking", replace(plan, choosing=None), warm_up or None)
            if hosts.leads:
                survey = _survey(self.folder, plan)
                hosts.send("survey", replace(plan.calibration, survey=survey).to_json())
            else:
                survey = Calibration.from_json(hosts.wait("survey")).survey
            plan = replace(plan, survey=survey, surveyed=not self.to_retry)
        self._one_pass("Deciding", plan)
        if hosts.leads:
            manifest = plan.manifest(usage=dict(self.usage), new_calls=self.new_calls)
            self.folder.write_manifest(manifest)

    def _one_pass(self, title: str, plan: Plan, first: int | None = None) -> None:
        """Work on this process's share of the questions, or of the `first` few."""
        self.title, self.plan, self.usage, self.to_retry = title, plan, Counter(), 0
        if self.hosts.leads:
            self.folder.begin(plan.manifest())
        with (
            Progress(title, first or plan.questions, self.shown and self.hosts.leads) as progress,
            closing(Writer(self.folder.decisions, anew=True)) as decisions,
            closing(Writer(self.folder.candidates, anew=True)) as candidates,
            closing(self._to_publish(first, progress)) as batches,
        ):
            for batch in batches:
                for work, outcome in zip(batch.works, batch.outcomes, strict=True):
                    if outcome.candidates is None:
                        decision = Decision.from_json(outcome.decision)
                        self.summary.add(work.question, decision, work.question.gold is not None)
                    else:
                        bare = stored_form(replace(work.question, candidates=()))
                        candidates.write(encode(bare | {"candidates": outcome.candidates}))
                    decisions.write(encode(outcome.decision))
                    self.usage.update(outcome.usage)
                    self.to_retry += outcome.retry
                self.new_calls += batch.new_calls
                progress.advance(len(batch.works))
            if self.hosts.leads and first is None:
                candidates.cut()
                decisions.cut()

    def _to_publish(self, first: int | None, progress: Progress) -> Generator[_Batch, None, None]:
        """Work on this process's batches. The leader gets everyone's, done and in order."""
        halt, hosts, lanes = threading.Event(), self.hosts, _lanes(self.plan)
        held: deque[_Batch] = deque()
        # No two open batches have the same lane, and so none write to the same journal file.
        calls: dict[int, Calls] = {}
        asking: dict[Future[None], tuple[int, _Batch]] = {}

        def finish_the_first_asked() -> None:
            done, _ = wait(asking, return_when=FIRST_COMPLETED)
            future = next(future for future in asking if future in done)
            future.result()
            lane, batch = asking.pop(future)
            self._decide(batch, calls[lane])

        def due(waiting: bool) -> Iterator[_Batch]:
            while held and self._is_done(held[0], waiting):
                yield held.popleft()

        try:
            with crew(halt, progress) as start:
                for batch in self._batches(first):
                    if hosts.leads:
                        held.append(batch)
                    if hosts.owns(batch.number):
                        hosts.check()
                        lane = min(set(range(lanes)) - {lane for lane, _ in asking.values()})
                        journal = self._journal(batch, lane)
                        calls[lane] = Calls(
                            journal, progress, self.passing, self.plan.history, halt
                        )
                        ask = partial(ask_batch, batch.works, self.plan, calls[lane])
                        final = [self._stored(journal, work) for work in batch.works]
                        if all(outcome and not outcome.retry for outcome in final):
                            self._done(batch, list(filter(None, final)), new_calls=0)
                        elif lanes == 1:
                            ask()
                            self._decide(batch, calls[lane])
                        else:
                            asking[start(ask)] = lane, batch
                    if len(asking) == lanes:
                        finish_the_first_asked()
                    yield from due(waiting=len(held) > _MOST_HELD * hosts.size)
                while asking:
                    finish_the_first_asked()
                    yield from due(waiting=False)
        finally:
            for each in calls.values():
                each.close()
        yield from due(waiting=True)

    def _batches(self, first: int | None) -> Iterator[_Batch]:
        questions = enumerate(islice(stored_questions(self.folder.questions), first))
        slices = iter(lambda: list(islice(questions, self.plan.batch_size)), [])
        for number, numbered in enumerate(slices):
            yield _Batch(number, [Work(index, question) for index, question in numbered])

    def _decide(self, batch: _Batch, calls: Calls) -> None:
        """Bring the batch's outcomes into the journal, where it has no final ones."""
        # The whole batch is solved again, so that it rounds as in an unbroken run.
        outcomes, journal = decide_batch(batch.works, self.plan, calls, self.told), calls.journal
        for at, work in enumerate(batch.works):
            if (stored := self._stored(journal, work)) and not stored.retry:
                outcomes[at] = stored
            else:
                earlier = len(journal.entries(work.index, "outcome"))
                entry = {"key": self.plan.fingerprint, "earlier": earlier}
                journal.add(work.index, "outcome", entry | {"outcome": vars(outcomes[at])})
            work.case = None  # a batch may be held back for long
        calls.close()
        self._done(batch, outcomes, calls.made)

    def _done(self, batch: _Batch, outcomes: Sequence[Outcome], new_calls: int) -> None:
        batch.outcomes, batch.new_calls = outcomes, new_calls
        if not self.hosts.leads:
            self.hosts.send(f"{self.title}/{batch.number}", new_calls)

    def _is_done(self, batch: _Batch, waiting: bool) -> bool:
        """Whether the batch has its outcomes. Another process's are fetched from the journal."""
        if self.hosts.owns(batch.number):
            return bool(batch.outcomes)
        listen = self.hosts.wait if waiting else self.hosts.poll
        if (new_calls := listen(f"{self.title}/{batch.number}")) is None:
            return False
        journal = self._journal(batch)
        outcomes = [found for work in batch.works if (found := self._stored(journal, work))]
        if len(outcomes) < len(batch.works):
            raise CredaxError(
                f"results are missing from {self.folder.journal}: all processes of a run must see "
                "the same folder, and nothing else may change it"
            )
        self._done(batch, outcomes, new_calls)
        return True

    def _journal(self, batch: _Batch, lane: int = 0) -> Journal:
        span = range(batch.works[0].index, batch.works[-1].index + 1)
        return Journal(self.folder.journal, span, self.hosts.process + lane * self.hosts.size)

    def _stored(self, journal: Journal, work: Work) -> Outcome | None:
        """The question's best outcome under this plan: a final one, or else the latest."""
        outcomes, entries = [], journal.entries(work.index, "outcome")
        # They may lie in several files, so each has the count of those written before it.
        for entry in sorted(entries, key=lambda entry: entry.get("earlier", 0)):
            if entry.get("key") == self.plan.fingerprint:
                # A damaged outcome is work to do again.
                with suppress(ValidationError):
                    outcomes.append(Outcome.model_validate(entry.get("outcome")))
        return min(reversed(outcomes), key=lambda outcome: outcome.retry, default=None)


def _lanes(plan: Plan) -> int:
    """How many batches to ask at once. Local models take one, on the thread that gets Ctrl-C."""
    agents = list(filter(None, [*plan.agents, plan.extractor]))
    served = [agent for agent in agents if isinstance(agent, Served)]
    if not served or len(served) < len(agents):
        return 1
    filling = math.ceil(max(agent.concurrency for agent in served) / plan.batch_size)
    return min(filling + _SPARE_LANES, _MOST_LANES)


def _survey(folder: Folder, plan: Plan) -> Survey | None:
    """What the run learns from the replies that the folder holds."""
    questions = stored_questions(folder.candidates if plan.changes_candidates else folder.questions)
    stopping, debate, size = plan.stopping, plan.debate, None
    if stopping and debate:
        # The folder holds only the replies that were asked for, so the plan must tell the wave.
        agents = plan.panel.generators * debate.samples
        waves = stopping.at(0).waves(dict(enumerate(agents)), agents * (debate.rounds - 1), list)
        size = len(next(waves))
    return chain.survey(questions, plan.questions, stopping, size)
