"""Ctrl-C that arrives where Python cannot raise it."""

import _thread
import sys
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
        yield
    finally:
        sys.unraisablehook = previous


def _interrupt_soon() -> None:
    time.sleep(_DELAY)
    _thread.interrupt_main()
