"""Asking several agents at the same time, and stopping them all without losing a paid call."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, Self, TypeVar

from credax.lm import Agent
from credax.lm.oversight import OVERSIGHT, Halted, Oversight
from credax.runs.store.calls import Calls
from credax.runs.store.history import Served

Result = TypeVar("Result")

# Seconds that Ctrl-C waits for the calls under way. A longer wait saves slower replies.
GRACE = 10.0


class Crew:
    """Threads that stop together. An error in one, or in the `with` block, sets `halt`.

    The block then ends when they all have, with the error that caused the halt. After Ctrl-C it
    waits only briefly, which is why the threads are daemons and no executor's.
    """

    def __init__(self, halt: threading.Event, note: Callable[[str], None]) -> None:
        self._halt, self._note = halt, note
        self._running: set[Future[Any]] = set()
        self._errors: list[BaseException] = []

    def start(self, job: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()

        def work() -> None:
            try:
                future.set_result(job())
            except BaseException as error:
                self._errors.append(error)
                self._halt.set()
                future.set_exception(error)

        self._running = {other for other in self._running if not other.done()} | {future}
        threading.Thread(target=work, daemon=True).start()
        return future

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is None:
            return
        self._halt.set()
        if not isinstance(error, Exception):
            self._note(f"waiting up to {GRACE:g} s for calls under way; Ctrl-C again leaves them")
            wait(self._running, GRACE)
            return
        wait(self._running)
        causes = [cause for cause in self._errors if not isinstance(cause, Halted)]
        if isinstance(error, Halted) and causes:
            raise causes[0] from None


def together(jobs: Sequence[tuple[Agent, Callable[[], Result]]], calls: Calls) -> list[Result]:
    """Do each agent's job, and give the results in the order of `jobs`.

    Each agent on a server has a thread. Local models take turns in the caller's, as they share a
    device.
    """
    served: dict[int, Future[Result]] = {}
    with Crew(calls.halt, calls.progress.note) as crew:
        for position, (agent, job) in enumerate(jobs):
            if isinstance(agent, Served):
                oversight = Oversight(calls.halt)
                served[position] = crew.start(partial(_overseen, job, oversight))
                # Agents that share a server get in line in the panel's order.
                oversight.queued.wait()
        local = {at: job() for at, (_, job) in enumerate(jobs) if at not in served}
        return [local[at] if at in local else served[at].result() for at in range(len(jobs))]


def _overseen(job: Callable[[], Result], oversight: Oversight) -> Result:
    OVERSIGHT.set(oversight)
    try:
        return job()
    finally:
        oversight.queued.set()
