"""Doing several jobs at the same time, and stopping them all without losing a paid call."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

from credax.lm.agent import Halted, Result
from credax.plumbing.progress import Progress

# Seconds that Ctrl-C waits for the calls under way. A longer wait saves slower replies.
GRACE = 10.0


def in_background(job: Callable[[], Result]) -> Future[Result]:
    """Do `job` on a daemon thread. An executor's threads would hold up Ctrl-C."""
    future: Future[Result] = Future()

    def work() -> None:
        try:
            future.set_result(job())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


@contextmanager
def crew(
    halt: threading.Event, progress: Progress
) -> Iterator[Callable[[Callable[[], Any]], Future[Any]]]:
    """Gives a function that starts jobs. An error in one of them, or in the block, sets `halt`.

    The block then ends when all jobs have, with the error that caused the halt. After Ctrl-C it
    waits only briefly.
    """
    open_or_failed: set[Future[Any]] = set()

    def start(job: Callable[[], Any]) -> Future[Any]:
        open_or_failed.add(future := in_background(job))
        future.add_done_callback(
            lambda f: halt.set() if f.exception() else open_or_failed.remove(f)
        )
        return future

    try:
        yield start
    except Exception as error:
        halt.set()
        errors = [future.exception() for future in open_or_failed.copy()]
        causes = [cause for cause in (error, *errors) if cause and not isinstance(cause, Halted)]
        if causes and causes[0] is not error:
            raise causes[0] from None
        raise
    except BaseException:
        halt.set()
        progress.note(f"waiting up to {GRACE:g} s for calls under way; Ctrl-C again leaves them")
        wait(open_or_failed.copy(), GRACE)
        raise
