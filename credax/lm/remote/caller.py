"""Many calls to one server at once, and whether a fault is one call's or every call's.

Servers word their errors as they like: a 400 may mean a prompt that is too long, a field that the
server does not know, or an empty account. So a failure is followed by a *control*, a short call of
the same form. If that works, the fault was the call's own. If not, the batch stops.
"""

import asyncio
import queue
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from credax.errors import CredaxError, notify
from credax.lm.agent import OVERSIGHT, Halted, Oversight
from credax.lm.records import Failure
from credax.lm.remote.connection import Fault, Refusal
from credax.lm.remote.server import Server, Session, event_loop

# Tries in a row that meet a passing fault before a control is sent.
_SUSPECT = 3
# Calls that fail for good, while none has worked, before the batch stops whatever a control says.
_HOPELESS = 16

Job = Callable[[Session], Awaitable[Any]]
"""It raises a server's `Fault`, and returns the `Failure` of a request that cannot be sent."""


class Call(NamedTuple):
    job: Job
    control: Job


@dataclass
class Caller:
    """Makes an agent's calls for one purpose. Several threads may each have a batch under way.

    Attributes:
        purpose: What the calls are for, as in "a reply".
        variants: Sets of further fields, from the best to none. A server gets the first it takes.
        advice: What to do if the server refuses them all.
        variant: The place of the first that it has not refused.
        worked: Whether any call has given a result.
        faults_in_a_row: Tries that met a passing fault since one last worked.
        lost: Calls that failed for good.
    """

    server: Server
    purpose: str
    variants: Sequence[Mapping[str, Any]] = ({},)
    advice: str = ""
    variant: int = 0
    worked: bool = False
    faults_in_a_row: int = 0
    lost: int = 0
    one_control: asyncio.Lock = field(default_factory=asyncio.Lock)

    def each(self, calls: Sequence[Call]) -> Iterator[tuple[int, Any]]:
        """The result or the `Failure` of each call, as it comes, with the call's position.

        An error is raised only after the calls under way have delivered theirs.
        """
        if not calls:
            return
        server, errors = self.server, list[Exception]()
        halt, queued = OVERSIGHT.get(Oversight(threading.Event(), threading.Event()))
        session = Session(server, server.address.client(), halt, server.retries)
        finished: queue.SimpleQueue[tuple[int, Any] | None] = queue.SimpleQueue()

        async def make(position: int, call: Call) -> None:
            try:
                if halt.is_set():
                    raise Halted
                result = await self._result(session, call)
                finished.put((position, result.failure if isinstance(result, Fault) else result))
                await self._keep_watch(session, call.control, result)
            except Exception as error:
                errors.append(error)
                halt.set()

        async def start_all() -> None:
            """Each as the server has room. The next batch need not wait for their ends."""
            limiter = server.limiter
            async with session.client, asyncio.TaskGroup() as under_way, limiter.line:
                for position, call in enumerate(calls):
                    await limiter.enter(server.concurrency)
                    under_way.create_task(make(position, call)).add_done_callback(limiter.leave)
                    if halt.is_set():
                        break

        work = asyncio.run_coroutine_threadsafe(start_all(), event_loop())
        work.add_done_callback(lambda _: finished.put(None))
        queued.set()
        try:
            yield from iter(finished.get, None)
            work.result()  # raises a fault that was no call's
        finally:
            work.cancel()
        if errors:
            raise min(errors, key=lambda error: isinstance(error, Halted))

    async def _outcome(self, session: Session, job: Job, variant: int) -> Any:
        try:
            return await job(replace(session, variant=self.variants[variant]))
        except Fault as fault:
            return fault

    async def _result(self, session: Session, call: Call) -> Any:
        """A refusal stands only once the server has been seen to take a call of the same form."""
        variant = self.variant
        result = await self._outcome(session, call.job, variant)
        if not isinstance(result, Refusal):
            return result
        async with self.one_control:
            if self.variant == variant and not await self._takes(session, call.control):
                return replace(result, transient=True, stubborn=False)
        return result if self.variant == variant else await self._result(session, call)

    async def _takes(self, session: Session, control: Job) -> bool:
        """Whether the control works, if need be in another variant; False after a passing fault."""
        variant, plainest = self.variant, len(self.variants) - 1
        result = await self._outcome(session, control, variant)
        # A form that has worked is not at fault. Nor is any, if the plainest is refused too.
        if isinstance(result, Refusal) and not self.worked and variant < plainest:
            variant, result = plainest, await self._outcome(session, control, plainest)
        if isinstance(result, Refusal):
            raise self._stop(session, result, needs_advice=not (self.worked or result.transient))
        for better in range(self.variant + 1, variant):
            if not isinstance(tried := await self._outcome(session, control, better), Refusal):
                variant, result = better, tried
                break
        if isinstance(result, Fault) and result.transient:
            return False
        if variant != self.variant:
            self._tell_of_change(self.variants[0], self.variants[variant])
            self.variant = variant
        return True

    def _tell_of_change(self, wanted: Mapping[str, Any], taken: Mapping[str, Any]) -> None:
        left_out = ", ".join(name for name in wanted if wanted[name] != taken.get(name))
        instead = ", ".join(
            f"{name} = {value}" if name in wanted else name
            for name, value in taken.items()
            if value != wanted.get(name)
        )
        outcome = f"it is sent {instead} instead" if instead else "its own defaults apply"
        notify(f"{self.server.address} refuses a chat with {left_out}, so {outcome}")

    async def _keep_watch(self, session: Session, control: Job, result: object) -> None:
        """Stop the batch if its faults have become the rule."""
        if not isinstance(result, Fault | Failure):
            self.worked, self.faults_in_a_row = True, 0
        elif isinstance(result, Fault) and not result.transient:
            self.lost += 1
            if not self.worked and self.lost >= _HOPELESS:
                self.lost = 0
                raise self._stop(session, result)
        elif isinstance(result, Fault):
            self.faults_in_a_row += self.server.retries + 1
            async with self.one_control:
                if self.faults_in_a_row < _SUSPECT or session.halt.is_set():
                    return
                checked = await self._outcome(replace(session, retries=0), control, self.variant)
                # Another call may have come through meanwhile.
                if isinstance(checked, Fault) and checked.transient and self.faults_in_a_row:
                    raise self._stop(session, result)
                self.faults_in_a_row = 0

    def _stop(self, session: Session, fault: Fault, needs_advice: bool = False) -> CredaxError:
        session.halt.set()
        agent, reason = self.server.name, fault.reason.rstrip(".")
        advice = f"{self.advice}. " if needs_advice and self.advice else ""
        return CredaxError(
            f"agent {agent} failed on every call for {self.purpose}: {reason}. {advice}"
            "A run keeps its finished work, and the same command resumes it"
        )
