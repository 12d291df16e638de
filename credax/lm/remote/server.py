"""One request to a server: when it may go, when it has taken too long, and when it goes again.

All requests of a process share one event loop, and those to one server share a `Limiter`.
"""

import asyncio
import json
import math
import os
import random
import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Annotated, Any

import httpx2
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from credax.errors import CredaxError
from credax.lm.agent import Halted, Result
from credax.lm.remote import connection, ollama
from credax.lm.remote.connection import Address, Busy, Fault, Refusal, Unreachable

CHAT = "chat/completions"
NO_THINKING = {"enable_thinking": False}

# Seconds before the first retry after a fault, and at most. They double with each try.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 8.0
# A server that is still busy after a pause gets one three times as long, up to a minute. So five
# retries outlast a limit by the minute that names no time.
_LONGER, _LONGEST_PAUSE = 3, 60.0
# Seconds of Retry-After that are waited out even under a shorter `timeout`.
_PATIENCE = 120.0
# Seconds that a server has to say whether it is Ollama.
_ASKING_WHO = 10.0
_BROKEN_OFF = (httpx2.ReadError, httpx2.ProtocolError, httpx2.DecodingError, Refusal)
_starting = threading.Lock()

# Seconds without a pause in which the pace doubles. Fewer notice a higher limit sooner, and meet
# the present one more often.
_RECOVERY = 10.0
# Pauses and spans are this much longer than the server's: it rounds, and requests arrive unevenly.
_MARGIN = 1.05
# Seconds by which the request that began a pause goes ahead of the others, as it ends.
_HEAD_START = 0.01
# Seconds after which a wait looks whether the run was halted.
_GLANCE = 0.1


@dataclass(eq=False)
class Server:
    """A model on a server. The fields are those of a panel file."""

    name: str
    model: Annotated[str, Field(min_length=1)]
    url: str
    revision: str | None = None
    api_key_env: str | None = None
    tokenizer: str | None = None
    images: bool = False
    concurrency: PositiveInt = 8
    timeout: PositiveFloat = 300.0
    retries: NonNegativeInt = 5
    extra: Mapping[str, Any] = field(default_factory=dict)
    omit: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.address = Address(self.url, self.api_key_env)
        # What its replies have shown so far.
        self.is_reached = self.is_llama_cpp = self.lists_tokens = False
        may_be_ollama = self.address.base.endswith("/v1") and not self.address.is_openai
        self.is_ollama = None if may_be_ollama else False
        self.asking_who = asyncio.Lock()

    @property
    def limiter(self) -> "Limiter":
        return _limiter(self.address.base, asyncio.get_running_loop())


@dataclass(frozen=True)
class Session:
    """How a job reaches its server: how often it may retry, and the `variant` of a chat to send."""

    server: Server
    client: httpx2.AsyncClient
    halt: threading.Event
    retries: int
    variant: Mapping[str, Any] = field(default_factory=dict)

    async def post(self, path: str, body: Mapping[str, Any], read: Callable[..., Result]) -> Result:
        """What `read` makes of the reply. After a passing fault it is asked for again.

        A busy server is up, so it gets all of the panel's retries, however few `retries` are.

        Raises:
            Fault: If this request has failed.
            CredaxError: For a fault that plainly fails every request, such as a refused key.
        """
        limiter, retries = self.server.limiter, self.retries
        retried, goes_first = 0, False
        fault: Fault
        while True:
            sent_at = await limiter.turn(self.halt, goes_first)
            try:
                return await self._try(path, {"model": self.server.model, **body}, read)
            except Refusal:
                raise
            except Busy as busy:
                self._check_patience(busy)
                fault, retries = busy, self.server.retries
                longer = min(busy.pause * _LONGER ** min(retried, 10), _LONGEST_PAUSE)
                goes_first = limiter.pause(sent_at, busy.pause, max(busy.pause, longer))
                # Only the request that begins a pause uses up one of its tries.
                if not goes_first:
                    continue
            except Fault as other:
                fault, goes_first = other, False
            if retried >= retries or not fault.transient:
                raise self._given_up(fault)
            if not goes_first:
                backoff = min(_FIRST_BACKOFF * 2 ** min(retried, 10), _LONGEST_BACKOFF)
                await _sleep(backoff * random.uniform(1, 1.25), self.halt)
            retried += 1

    def _check_patience(self, busy: Busy) -> None:
        if busy.pause > max(self.server.timeout, _PATIENCE):
            raise CredaxError(
                f"{busy.reason}. It asks for a pause of {busy.pause:,.0f} s: repeat the command "
                "then, or raise `timeout` above that to wait"
            )

    def _given_up(self, fault: Fault) -> Exception:
        reason = f"{fault.reason} (retries = {self.server.retries})"
        if isinstance(fault, Unreachable) and not self.server.is_reached:
            return CredaxError(f"{reason}; check that it runs, and that the address is right")
        return replace(fault, reason=reason) if fault.transient else fault

    async def _try(self, path: str, body: Mapping[str, Any], read: Callable[..., Result]) -> Result:
        server, address, is_chat = self.server, self.server.address, path == CHAT
        try:
            if native := is_chat and await self._runs_ollama():
                path, body = ollama.CHAT, ollama.request(body)
            async with server.limiter.time_limit(server.timeout, others=server.concurrency - 1):
                response, text = await address.fetch(self.client, path, body)
        except TimeoutError:
            raise Fault(f"{address} timed out after {server.timeout:g} s") from None
        except (httpx2.RequestError, OSError) as error:
            raise connection.connection_fault(error, address) from None
        server.is_reached = True
        if response.is_success:
            server.limiter.note_reply()
        connection.check_response(response, text, address, is_chat)
        try:
            reply = json.loads(text)
        except (ValueError, RecursionError):
            raise Fault(f"{address} sent a cut-off reply, or no JSON") from None
        try:
            return read(ollama.reply(reply) if native else reply)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            quote = address.without_key(text)[: connection.LONGEST_QUOTE]
            raise Fault(f"{address} sent a malformed reply: {quote}", stubborn=True) from None

    async def _runs_ollama(self) -> bool:
        """Asked once. A server that is not up yet is asked again, and its fault is raised."""
        server, text = self.server, ""
        async with server.asking_who:
            if server.is_ollama is None:
                # Other servers may meet an unknown path in any way.
                with suppress(TimeoutError, CredaxError, *_BROKEN_OFF):
                    async with asyncio.timeout(min(server.timeout, _ASKING_WHO)):
                        response, text = await server.address.fetch(self.client, ollama.VERSION)
                    if response.status_code in (429, 502, 503, 504):
                        return False
                server.is_ollama = ollama.is_recent(text)
            return server.is_ollama


class Limiter:
    """The calls to one server, all on one event loop.

    A server that took n requests and then asked for a pause gets n in each such span afterwards.
    Batches take turns to hold the `line` and start their calls, so that the server need not swap
    its models from call to call.
    """

    def __init__(self) -> None:
        self.line, self._next_to_start = asyncio.Lock(), asyncio.Lock()
        self._under_way, self._one_ended = 0, asyncio.Event()
        self._paused_at = self._pause_ends = -math.inf
        self._span, self._allowed = 0.0, 0
        # The times of the last span's requests, and the count of all since the last pause.
        self._sent: deque[float] = deque()
        self._count = 0
        # For each time limit: its seconds, and how many replies may still restart it.
        self._clocks: dict[asyncio.Timeout, tuple[float, int]] = {}

    async def enter(self, concurrency: int) -> None:
        """Count one more call as under way, as soon as there are fewer than `concurrency`."""
        while self._under_way >= concurrency:
            self._one_ended.clear()
            await self._one_ended.wait()
        self._under_way += 1

    def leave(self, _ended: object) -> None:
        self._under_way -= 1
        self._one_ended.set()

    async def turn(self, halt: threading.Event, first: bool = False) -> float:
        """Wait until a request may go, and give that time. The `first` goes as a pause ends."""
        async with nullcontext() if first else self._next_to_start:
            while (left := self._seconds_to_wait(first)) > 0 or halt.is_set():
                await _sleep(min(left, _GLANCE), halt)
            self._count += 1
            self._sent.append(time.monotonic())
            return self._sent[-1]

    def pause(self, sent_at: float, asked: float, seconds: float) -> bool:
        """A request was turned away and `asked` to wait. Let none go for so many `seconds`.

        Returns whether it begins a pause. If not, it had left before the pause was known.
        """
        begins = sent_at >= self._paused_at
        if begins:
            self._paused_at, self._span = time.monotonic(), asked * _MARGIN
            self._allowed, self._count = self._count, 0
            self._sent.clear()
        self._allowed -= 1
        ends = time.monotonic() + _MARGIN * (seconds if begins else asked)
        self._pause_ends = max(self._pause_ends, ends)
        return begins

    def _seconds_to_wait(self, first: bool) -> float:
        now = time.monotonic()
        calm = now - self._pause_ends - (0 if first else _HEAD_START)
        if calm < 0 or first:
            return -calm
        while self._sent and self._sent[0] <= now - self._span:
            self._sent.popleft()
        doublings = calm / _RECOVERY
        # A server that took none before its pause has told nothing of its rate.
        if self._allowed < 1 or math.log2((len(self._sent) + 1) / self._allowed) <= doublings:
            return 0
        return self._sent[0] + self._span - now

    @asynccontextmanager
    async def time_limit(self, seconds: float, others: int) -> AsyncIterator[None]:
        """Raise TimeoutError after `seconds`, not counting the time in the server's queue.

        Up to `others` calls may be ahead of this one there, so each of their replies restarts it.
        """
        async with asyncio.timeout(seconds) as clock:
            self._clocks[clock] = seconds, others
            try:
                yield
            finally:
                del self._clocks[clock]

    def note_reply(self) -> None:
        now = asyncio.get_running_loop().time()
        for clock, (seconds, others) in self._clocks.items():
            if others and not clock.expired():
                clock.reschedule(now + seconds)
                self._clocks[clock] = seconds, others - 1


async def _sleep(seconds: float, halt: threading.Event) -> None:
    """Raises `Halted` soon after `halt` is set."""
    end = time.monotonic() + seconds
    while not halt.is_set() and (left := end - time.monotonic()) > 0:
        await asyncio.sleep(min(left, _GLANCE))
    if halt.is_set():
        raise Halted


def event_loop() -> asyncio.AbstractEventLoop:
    """It runs on a thread of its own, as a notebook's thread has a loop already."""
    with _starting:
        return _event_loop(os.getpid())


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


@cache
def _limiter(server: str, loop: asyncio.AbstractEventLoop) -> Limiter:
    return Limiter()
