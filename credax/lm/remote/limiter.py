"""When a call may go to a server, and when it has taken too long. A server's agents share this."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext

from credax.lm.oversight import Halted

# The most seconds between two requests, outside a pause.
_LONGEST_GAP = 10.0
# Seconds without a pause in which the gap halves. Fewer notice a higher limit sooner, and meet
# the present one more often.
_RECOVERY = 30.0
# Seconds by which the request that began a pause goes ahead of the others, as it ends.
_HEAD_START = 0.01
# Seconds after which a pause looks whether the run was halted.
_GLANCE = 0.1


class Limiter:
    """The calls to one server, all on one event loop.

    A server that took n requests and then asked for a pause gets n in each such span afterwards.

    Attributes:
        line: Held by the batch whose calls start next. Batches take turns, so that a server need
            not swap its models from call to call.
        paused_at: When the latest pause began.
    """

    def __init__(self) -> None:
        self.line = asyncio.Lock()
        self.paused_at = -math.inf
        self._under_way = 0
        self._one_ended = asyncio.Event()
        self._next_to_start = asyncio.Lock()
        self._last_start = self._pause_ends = self._gap = 0.0
        # The seconds of a pause that has yet to set the gap, and the requests taken before it.
        self._span, self._taken = 0.0, 0
        # For each time limit: its seconds, and how many replies may still restart it.
        self._clocks: dict[asyncio.Timeout, tuple[float, int]] = {}

    async def enter(self, concurrency: int) -> None:
        """Count one more call as under way, as soon as there are fewer than `concurrency`."""
        while self._under_way >= concurrency:
            self._one_ended.clear()
            await self._one_ended.wait()
        self._under_way += 1

    def leave(self) -> None:
        self._under_way -= 1
        self._one_ended.set()

    async def turn(self, halt: threading.Event, first: bool = False) -> float:
        """Wait until a request may go, and give that time. The `first` goes as a pause ends."""
        async with nullcontext() if first else self._next_to_start:
            while (left := self._next_start(first) - time.monotonic()) > 0:
                await sleep(min(left, _GLANCE), halt)
            if halt.is_set():
                raise Halted
            if self._span and self._taken > 0:
                self._gap = min(self._span / self._taken, _LONGEST_GAP)
                self._taken = 0
            self._span, self._taken, self._last_start = 0.0, self._taken + 1, time.monotonic()
            return self._last_start

    def pause(self, asked: float, seconds: float) -> None:
        """A request was turned away and `asked` to wait. Let none go for so many `seconds`."""
        self._span, self._taken = asked, max(self._taken - 1, 0)
        self._pause_ends = max(self._pause_ends, time.monotonic() + seconds)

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

    def _next_start(self, first: bool) -> float:
        if first:
            return self._pause_ends
        calm = max(time.monotonic() - self._pause_ends, 0)
        gap = self._gap * 0.5 ** (calm / _RECOVERY)
        return max(self._last_start + gap, self._pause_ends + _HEAD_START)


async def sleep(seconds: float, halt: threading.Event) -> None:
    """Raises `Halted` soon after `halt` is set."""
    end = time.monotonic() + seconds
    while not halt.is_set() and (left := end - time.monotonic()) > 0:
        await asyncio.sleep(min(left, _GLANCE))
    if halt.is_set():
        raise Halted
