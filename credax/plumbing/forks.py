"""Refusing to compute in a forked process, where JAX would wait for threads that are not there."""

import os

from credax.errors import CredaxError

_calling_process: int | None = None


def refuse_after_fork() -> None:
    """Raise in a copy of a process that has used credax."""
    global _calling_process
    _calling_process = _calling_process or os.getpid()
    if _calling_process != os.getpid():
        raise CredaxError(
            "this process was forked from one that had used JAX, so it would hang. Start workers "
            'with spawn: multiprocessing.get_context("spawn")'
        )
