"""Many calls to one server at once, and whether a fault is one call's or every call's.

Servers word their errors as they like: a 400 may mean a prompt that is too long, a field that the
server does not know, or an empty account. So a failure is followed by a *control*, a short call of
the same form. If that works, the fault was the call's own. If not, the batch stops.
"""

import asyncio
import queue
import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import httpx2

from credax.errors import CredaxError, CredaxWarning
from credax.lm.agent import OVERSIGHT, Halted, Oversight, Result
from credax.lm.records import Failure
from credax.lm.remote.faults import Refusal
from credax.lm.remote.server import CHAT, Call, Server, event_loop

Item = TypeVar("Item")

TOKEN_LIMITS = ("max_tokens", "max_completion_tokens")

# Tries in a row that meet a passing fault before a control is sent.
_SUSPECT = 3
# Calls that fail for good, while none has worked, before the batch stops whatever a control says.
_HOPELESS = 16

_NO_ROOM_FOR_THE_REPLY = re.compile(
    r"""
    maximum\ context\ length .* (completion|output\ tokens)
    # "... maximum context length is 4096 tokens. You requested ... 1024 tokens for the completion"
    """,
    re.VERBOSE | re.DOTALL,
)


@dataclass
class Caller:
    """Makes an agent's calls for one purpose. Several threads may each have a batch under way.

    Attributes:
        purpose: What the calls are for, as in "a reply".
        worked: Whether any of them has given a result.
        variant: The place of the first of their `variants` that the server has not refused.
        faults_in_a_row: Tries that met a passing fault since one last worked.
        lost: Calls that failed for good.
    """

    agent: str
    purpose: str
    server: Server
    worked: bool = False
    variant: int = 0
    faults_in_a_row: int = 0
    lost: int = 0
    one_control: asyncio.Lock = field(default_factory=asyncio.Lock)

    def each(
        self, call: Callable[[Item], Call[Result] | Failure], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result | Failure]]:
        """The result of each item's `call`, as it comes, with the item's position.

        An error is raised only after the calls under way have delivered theirs.
        """
        if not items:
            return
        oversight = OVERSIGHT.get(Oversight(threading.Event(), threading.Event()))
        batch = _Batch(self, self.server.address.client(), oversight.halt)
        work = asyncio.run_coroutine_threadsafe(batch.work(call, items), event_loop())
        oversight.queued.set()
        try:
            yield from iter(batch.finished.get, None)
        finally:
            work.cancel()
        if batch.errors:
            raise min(batch.errors, key=lambda error: isinstance(error, Halted))


@dataclass
class _Batch:
    """The calls of one `Caller.each`, on the event loop."""

    caller: Caller
    client: httpx2.AsyncClient
    halt: threading.Event
    finished: queue.SimpleQueue[tuple[int, Any] | None] = field(default_factory=queue.SimpleQueue)
    errors: list[Exception] = field(default_factory=list)

    async def work(
        self, call: Callable[[Item], Call[Any] | Failure], items: Sequence[Item]
    ) -> None:
        """Start each call as the server has room. The next batch need not wait for their ends."""
        limiter = self.caller.server.limiter
        try:
            async with self.client, asyncio.TaskGroup() as under_way, limiter.line:
                for position, item in enumerate(items):
                    await limiter.enter(self.caller.server.concurrency)
                    task = under_way.create_task(self._make(position, partial(call, item)))
                    task.add_done_callback(lambda _: limiter.leave())
                    if self.halt.is_set():
                        break
        finally:
            self.finished.put(None)

    async def _make(self, position: int, write_call: Callable[[], Call[Any] | Failure]) -> None:
        try:
            if self.halt.is_set():
                raise Halted
            if isinstance(call := write_call(), Failure):
                self.finished.put((position, call))
                return
            result = await self._result(call)
            self.finished.put((position, result))
            await self._keep_watch(call, result)
        except Exception as error:
            self.errors.append(error)
            self.halt.set()

    async def _result(self, call: Call[Result]) -> Result | Failure:
        """A refusal stands only once the server has been seen to take a call of the same form."""
        variant = self.caller.variant
        result = await self._send(call, variant, self.caller.server.retries)
        if not isinstance(result, Refusal):
            return result
        async with self.caller.one_control:
            if self.caller.variant == variant and not await self._takes(call.control or call):
                return replace(result, transient=True, stubborn=False)
        return result if self.caller.variant == variant else await self._result(call)

    async def _takes(self, control: Call[Any]) -> bool:
        """Whether the control works, if need be in another variant; False after a passing fault."""
        caller, plainest = self.caller, len(control.variants) - 1
        send = partial(self._send, control, retries=self.caller.server.retries)
        variant = caller.variant
        result = await send(variant)
        # A form that has worked is not at fault. Nor is any, if the plainest is refused too.
        if isinstance(result, Refusal) and not caller.worked and variant < plainest:
            variant, result = plainest, await send(plainest)
        if isinstance(result, Refusal):
            raise self._stop(result, "" if caller.worked or result.transient else control.advice)
        for better in range(caller.variant + 1, variant):
            if not isinstance(tried := await send(better), Refusal):
                variant, result = better, tried
                break
        if isinstance(result, Failure) and result.transient:
            return False
        if variant != caller.variant:
            self._tell_of_change(control.variants[0], control.variants[variant])
            caller.variant = variant
        return True

    def _tell_of_change(self, wanted: Mapping[str, Any], taken: Mapping[str, Any]) -> None:
        left_out = ", ".join(name for name in wanted if wanted[name] != taken.get(name))
        instead = ", ".join(
            f"{name} = {value}" if name in wanted else name
            for name, value in taken.items()
            if value != wanted.get(name)
        )
        outcome = f"it is sent {instead} instead" if instead else "its own defaults apply"
        message = f"{self.caller.server.address} refuses a chat with {left_out}, so {outcome}"
        warnings.warn(message, CredaxWarning, stacklevel=1)

    async def _keep_watch(self, call: Call[Any], result: object) -> None:
        """Stop the batch if its failures have become the rule."""
        caller = self.caller
        if not isinstance(result, Failure):
            caller.worked, caller.faults_in_a_row = True, 0
        elif not result.transient:
            caller.lost += 1
            if not caller.worked and caller.lost >= _HOPELESS:
                caller.lost = 0
                raise self._stop(result)
        else:
            caller.faults_in_a_row += self.caller.server.retries + 1
            async with caller.one_control:
                if caller.faults_in_a_row < _SUSPECT or self.halt.is_set():
                    return
                checked = await self._send(call.control or call, caller.variant, retries=0)
                # Another call may have come through meanwhile.
                is_down = isinstance(checked, Failure) and checked.transient
                if is_down and caller.faults_in_a_row:
                    raise self._stop(result)
                caller.faults_in_a_row = 0

    async def _send(self, call: Call[Result], variant: int, retries: int) -> Result | Failure:
        post = partial(self.caller.server.post, self.client, halt=self.halt, retries=retries)
        # A call may have fewer variants than its control.
        body = {**call.variants[min(variant, len(call.variants) - 1)], **call.body}
        result = await post(replace(call, body=body))
        lacks_room = isinstance(result, Refusal) and _NO_ROOM_FOR_THE_REPLY.search(result.reason)
        if lacks_room and call.path == CHAT and body.keys() & TOKEN_LIMITS:
            # Without a limit the reply ends with the context, which is sooner.
            body = {name: value for name, value in body.items() if name not in TOKEN_LIMITS}
            result = await post(replace(call, body=body))
        while isinstance(result, Call):
            result = await post(result)
        return result

    def _stop(self, failure: Failure, advice: str = "") -> CredaxError:
        self.halt.set()
        agent, purpose = self.caller.agent, self.caller.purpose
        sentences = [
            f"agent {agent} failed on every call for {purpose}: {failure.reason.rstrip('.')}",
            advice,
            "A run keeps its finished work, and the same command resumes it",
        ]
        return CredaxError(". ".join(filter(None, sentences)))
