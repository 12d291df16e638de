"""When a call may go to a server, and when it has taken too long. A server's agents share this."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from credax.lm.agent import Halted

# Seconds without a pause in which the pace doubles. Fewer notice a higher limit sooner, and meet
# the present one more often.
_RECOVERY = 10.0
# Pauses and spans are this much longer than the server's: it rounds, and requests arrive unevenly.
_MARGIN = 1.05
# Seconds by which the request that began a pause goes ahead of the others, as it ends.
_HEAD_START = 0.01
# Seconds after which a wait looks whether the run was halted.
_GLANCE = 0.1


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
                await sleep(min(left, _GLANCE), halt)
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


async def sleep(seconds: float, halt: threading.Event) -> None:
    """Raises `Halted` soon after `halt` is set."""
    end = time.monotonic() + seconds
    while not halt.is_set() and (left := end - time.monotonic()) > 0:
        await asyncio.sleep(min(left, _GLANCE))
    if halt.is_set():
        raise Halted
