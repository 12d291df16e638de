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
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Generic, TypeVar

import httpx2

from credax.errors import CredaxError, CredaxWarning
from credax.lm.records import Failure
from credax.lm.remote.server import CHAT, Refusal, Result, Server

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


@dataclass(frozen=True)
class Call(Generic[Result]):
    """A request, and how to read its reply.

    Attributes:
        variants: Sets of further fields, from the best to none. A server gets the first it takes.
        control: The short call that tells whether the server works at all.
        advice: What to do if the server refuses every call of this form.
    """

    path: str
    body: Mapping[str, Any]
    read: Callable[[Any], Result | Failure]
    variants: Sequence[Mapping[str, Any]] = ({},)
    control: "Call[Any] | None" = None
    advice: str = ""


@dataclass
class _Record:
    """How the calls for one purpose have fared.

    Attributes:
        worked: Whether any of them has given a result.
        variant: The place of the first of their `variants` that the server has not refused.
        faults_in_a_row: Tries that met a passing fault since one last worked.
        lost: Calls that failed for good.
    """

    worked: bool = False
    variant: int = 0
    faults_in_a_row: int = 0
    lost: int = 0


class Caller:
    """Makes an agent's calls, `concurrency` at a time."""

    def __init__(self, agent: str, server: Server, concurrency: int) -> None:
        self._agent, self._server, self._concurrency = agent, server, concurrency
        self._records: defaultdict[str, _Record] = defaultdict(_Record)
        self._halt = threading.Event()

    def halt(self) -> None:
        """Start no more calls of the batch in hand."""
        self._halt.set()

    def each(
        self, purpose: str, call: Callable[[Item], Call[Result] | Failure], items: Sequence[Item]
    ) -> Iterator[tuple[int, Result | Failure]]:
        """The result of each item's `call`, as it comes, with the item's position.

        `purpose` is what the calls are for, as in "a reply". An error is raised only after the
        calls under way have delivered theirs.
        """
        if not items:
            return
        self._halt = halt = threading.Event()
        batch = _Batch(
            headline=f"agent {self._agent} failed on every call for {purpose}",
            server=self._server,
            client=self._server.client(),
            record=self._records[purpose],
            halt=halt,
        )
        waiting = deque((i, call, item) for i, item in enumerate(items))
        work = batch.work(waiting, min(self._concurrency, len(items)))
        # A thread of its own, as a notebook's has an event loop already. Ctrl-C leaves it behind.
        threading.Thread(target=asyncio.run, args=(work,), daemon=True).start()
        try:
            yield from iter(batch.finished.get, None)
        finally:
            halt.set()
        if batch.errors:
            raise batch.errors[0]
        if waiting:
            raise self._server.not_sent()


_Waiting = deque[tuple[int, Callable[[Any], Call[Any] | Failure], Any]]


@dataclass
class _Batch:
    """The calls of one `Caller.each`, on their event loop."""

    headline: str
    server: Server
    client: httpx2.AsyncClient
    record: _Record
    halt: threading.Event
    finished: queue.SimpleQueue[tuple[int, Any] | None] = field(default_factory=queue.SimpleQueue)
    errors: list[Exception] = field(default_factory=list)
    _one_control: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def work(self, waiting: _Waiting, workers: int) -> None:
        try:
            async with self.client:
                await asyncio.gather(*(self._worker(waiting) for _ in range(workers)))
        finally:
            self.finished.put(None)

    async def _worker(self, waiting: _Waiting) -> None:
        try:
            while waiting and not self.halt.is_set():
                position, make_call, item = waiting.popleft()
                call = make_call(item)
                if isinstance(call, Failure):
                    self.finished.put((position, call))
                    continue
                result = await self._result(call)
                self.finished.put((position, result))
                await self._keep_watch(call, result)
        except Exception as error:
            self.errors.append(error)
            self.halt.set()

    async def _result(self, call: Call[Result]) -> Result | Failure:
        """A refusal stands only once the server has been seen to take a call of the same form."""
        variant = self.record.variant
        result = await self._send(call, variant, self.server.retries)
        if not isinstance(result, Refusal):
            return result
        async with self._one_control:
            if self.halt.is_set():
                raise self.server.not_sent()
            if self.record.variant == variant and not await self._takes(call.control or call):
                return replace(result, transient=True)
        return result if self.record.variant == variant else await self._result(call)

    async def _takes(self, control: Call[Any]) -> bool:
        """Whether the control works, if need be in another variant; False after a passing fault."""
        record, plainest = self.record, len(control.variants) - 1
        send = partial(self._send, control, retries=self.server.retries)
        variant = record.variant
        result = await send(variant)
        # A form that has worked is not at fault. Nor is any, if the plainest is refused too.
        if isinstance(result, Refusal) and not record.worked and variant < plainest:
            variant, result = plainest, await send(plainest)
        if isinstance(result, Refusal):
            raise self._stop(result, "" if record.worked else control.advice)
        for better in range(record.variant + 1, variant):
            if not isinstance(tried := await send(better), Refusal):
                variant, result = better, tried
                break
        if isinstance(result, Failure) and result.transient:
            return False
        if variant != record.variant:
            self._tell_of_change(control.variants[0], control.variants[variant])
            record.variant = variant
        return True

    def _tell_of_change(self, wanted: Mapping[str, Any], taken: Mapping[str, Any]) -> None:
        left_out = ", ".join(name for name in wanted if name not in taken)
        instead = ", ".join(name for name in taken if name not in wanted)
        outcome = f"it is sent {instead} instead" if instead else "its own defaults apply"
        message = f"{self.server.url} refuses a chat with {left_out}, so {outcome}"
        warnings.warn(message, CredaxWarning, stacklevel=1)

    async def _keep_watch(self, call: Call[Any], result: object) -> None:
        """Stop the batch if its failures have become the rule."""
        record = self.record
        if not isinstance(result, Failure):
            record.worked, record.faults_in_a_row = True, 0
        elif not result.transient:
            record.lost += 1
            if not record.worked and record.lost >= _HOPELESS:
                record.lost = 0
                raise self._stop(result)
        else:
            record.faults_in_a_row += self.server.retries + 1
            async with self._one_control:
                if record.faults_in_a_row < _SUSPECT or self.halt.is_set():
                    return
                checked = await self._send(call.control or call, record.variant, retries=0)
                # Another call may have come through meanwhile.
                is_down = isinstance(checked, Failure) and checked.transient
                if is_down and record.faults_in_a_row:
                    raise self._stop(result)
                record.faults_in_a_row = 0

    async def _send(self, call: Call[Result], variant: int, retries: int) -> Result | Failure:
        # A call may have fewer variants than its control.
        further = call.variants[min(variant, len(call.variants) - 1)]
        body = {**further, **call.body}
        result = await self.server.post(self.client, call.path, body, call.read, self.halt, retries)
        lacks_room = isinstance(result, Refusal) and _NO_ROOM_FOR_THE_REPLY.search(result.reason)
        if lacks_room and call.path == CHAT and body.keys() & TOKEN_LIMITS:
            # Without a limit the reply ends with the context, which is sooner.
            body = {name: value for name, value in body.items() if name not in TOKEN_LIMITS}
            return await self.server.post(self.client, CHAT, body, call.read, self.halt, retries)
        return result

    def _stop(self, failure: Failure, advice: str = "") -> CredaxError:
        self.halt.set()
        sentences = [
            f"{self.headline}: {failure.reason.rstrip('.')}",
            advice,
            "A run keeps its finished work, and the same command resumes it",
        ]
        return CredaxError(". ".join(filter(None, sentences)))
