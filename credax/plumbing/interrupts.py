"""Ctrl-C that arrives where Python cannot raise it, and SIGTERM, which Python does not raise."""

import _thread
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

# Long enough for the main thread to leave the callback.
_DELAY = 0.05


@contextmanager
def keeping_interrupts() -> Iterator[None]:
    """Repeat an interrupt that Python drops in a finaliser, or in JAX's garbage collection hook."""
    previous = sys.unraisablehook

    def hook(dropped: "sys.UnraisableHookArgs") -> None:
        if issubclass(dropped.exc_type, KeyboardInterrupt):
            # `threading` takes locks, which the interrupted code may hold.
            _thread.start_new_thread(_interrupt_soon, ())
        else:
            previous(dropped)

    sys.unraisablehook = hook
    try:
        with unwinding_on_sigterm():
            yield
    finally:
        sys.unraisablehook = previous


@contextmanager
def unwinding_on_sigterm() -> Iterator[None]:
    """Let the block clean up as after Ctrl-C, and then end the process as SIGTERM would have."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def interrupt(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    try:
        yield
    finally:
        if signal.signal(signal.SIGTERM, signal.SIG_DFL) is not interrupt:
            signal.raise_signal(signal.SIGTERM)


def _interrupt_soon() -> None:
    time.sleep(_DELAY)
    _thread.interrupt_main()
