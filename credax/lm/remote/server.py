"""One request to a server, with its retries. All requests of a process share one event loop."""

import asyncio
import json
import os
import random
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Generic

import httpx2

from credax.errors import CredaxError
from credax.lm.agent import Result
from credax.lm.records import Failure
from credax.lm.remote import faults, ollama
from credax.lm.remote.connection import MAX_REPLY_BYTES, Address, EndlessReply
from credax.lm.remote.faults import Busy, Refusal, Unreachable
from credax.lm.remote.limiter import Limiter, sleep

CHAT, COMPLETIONS = "chat/completions", "completions"

# Seconds before the first retry after a fault, and at most. They double with each try.
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 8.0
# A server that is still busy after a pause gets one three times as long, up to a minute. So five
# retries outlast a limit by the minute that names no time.
_LONGER, _LONGEST_PAUSE = 3, 60.0
# Seconds of Retry-After that are waited out even under a shorter `timeout`.
_PATIENCE = 120.0
# Seconds that a server has to say whether it is Ollama.
_ASKING_WHO = 10.0
_BROKEN_OFF = (httpx2.ReadError, httpx2.ProtocolError, httpx2.DecodingError)
_starting = threading.Lock()


@dataclass(frozen=True)
class Call(Generic[Result]):
    """A request, and how to read its reply. Reading may give another call, to be made next.

    Attributes:
        variants: Sets of further fields, from the best to none. A server gets the first it takes.
        control: The short call that tells whether the server works at all.
        advice: What to do if the server refuses every call of this form.
    """

    path: str
    body: Mapping[str, Any]
    read: Callable[[Any], "Result | Failure | Call[Result]"]
    variants: Sequence[Mapping[str, Any]] = ({},)
    control: "Call[Any] | None" = None
    advice: str = ""


@dataclass(eq=False)
class Server:
    """An address, and the settings of a panel file that say how to call it."""

    address: Address
    concurrency: int
    timeout: float
    retries: int
    _reached: bool = False
    _is_ollama: bool | None = None
    _asking_who: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def limiter(self) -> Limiter:
        return _limiter(self.address.base, asyncio.get_running_loop())

    async def post(
        self, client: httpx2.AsyncClient, call: Call[Result], halt: threading.Event, retries: int
    ) -> Result | Failure | Call[Result]:
        """What the call makes of its reply. After a passing fault it is asked for again.

        A busy server is up, so it gets all of the panel's retries, however few `retries` are.

        Raises:
            CredaxError: For a fault that plainly fails every request, such as a refused key.
        """
        limiter, retried = self.limiter, 0
        sent_at = await limiter.turn(halt)
        while True:
            result = await self._try(client, call)
            if not isinstance(result, Failure) or isinstance(result, Refusal):
                return result
            if isinstance(result, Busy):
                self._check_patience(result)
                retries = self.retries
                longer = min(result.pause * _LONGER ** min(retried, 10), _LONGEST_PAUSE)
                # Only the request that begins a pause uses up one of its tries.
                if not limiter.pause(sent_at, result.pause, max(result.pause, longer)):
                    sent_at = await limiter.turn(halt)
                    continue
            if retried >= retries or not result.transient:
                return self._given_up(result)
            if not isinstance(result, Busy):
                backoff = min(_FIRST_BACKOFF * 2 ** min(retried, 10), _LONGEST_BACKOFF)
                await sleep(backoff * random.uniform(1, 1.25), halt)
            retried += 1
            sent_at = await limiter.turn(halt, first=isinstance(result, Busy))

    def _check_patience(self, busy: Busy) -> None:
        if busy.pause > max(self.timeout, _PATIENCE):
            raise CredaxError(
                f"{busy.reason}. It asks for a pause of {busy.pause:,.0f} s: repeat the command "
                "then, or raise `timeout` above that to wait"
            )

    def _given_up(self, failure: Failure) -> Failure:
        reason = f"{failure.reason} (retries = {self.retries})"
        if isinstance(failure, Unreachable) and not self._reached:
            raise CredaxError(f"{reason}; check that it runs, and that the address is right")
        return replace(failure, reason=reason) if failure.transient else failure

    async def _try(
        self, client: httpx2.AsyncClient, call: Call[Result]
    ) -> Result | Failure | Call[Result]:
        address, is_chat = self.address, call.path == CHAT
        try:
            native = is_chat and await self._runs_ollama(client)
            path = ollama.CHAT if native else call.path
            body = ollama.request(call.body) if native else call.body
            async with self.limiter.time_limit(self.timeout, others=self.concurrency - 1):
                response, text = await address.fetch(client, path, body)
        except TimeoutError:
            return Failure(f"{address} timed out after {self.timeout:g} s", transient=True)
        except EndlessReply:
            reason = f"the reply of {address} passes the limit of {MAX_REPLY_BYTES >> 20} MB"
            return Refusal(reason, transient=True, stubborn=True)
        except (httpx2.RequestError, OSError) as error:
            return faults.connection_fault(error, address)
        self._reached = True
        if response.is_success:
            self.limiter.note_reply()
        if failure := faults.reported_fault(response, text, address, is_chat):
            return failure
        try:
            reply = json.loads(text)
        except (ValueError, RecursionError):
            return Failure(f"{address} sent a cut-off reply, or no JSON", transient=True)
        try:
            return call.read(ollama.reply(reply) if native else reply)
        except (ValueError, LookupError, TypeError, AttributeError, OverflowError):
            quote = address.without_key(text)[: faults.LONGEST_QUOTE]
            reason = f"{address} sent a malformed reply: {quote}"
            return Failure(reason, transient=True, stubborn=True)

    async def _runs_ollama(self, client: httpx2.AsyncClient) -> bool:
        """Asked once. A server that is not up yet is asked again, and its fault is raised."""
        if self.address.is_openai or not self.address.base.endswith("/v1"):
            return False
        async with self._asking_who:
            if self._is_ollama is None:
                text = ""
                # Other servers may meet an unknown path in any way.
                with suppress(TimeoutError, EndlessReply, CredaxError, *_BROKEN_OFF):
                    async with asyncio.timeout(min(self.timeout, _ASKING_WHO)):
                        response, text = await self.address.fetch(client, ollama.VERSION)
                    if response.status_code in (429, 502, 503, 504):
                        return False
                self._is_ollama = ollama.is_recent(text)
            return self._is_ollama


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
