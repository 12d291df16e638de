"""What a run and the agents that work for it on other threads tell each other."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Event


class Halted(Exception):
    """Work was cut short by Ctrl-C, or by a fault elsewhere."""


@dataclass(frozen=True)
class Oversight:
    """Once `halt` is set, no call starts. An agent sets `queued` when its calls are in line."""

    halt: Event = field(default_factory=Event)
    queued: Event = field(default_factory=Event)


OVERSIGHT: ContextVar[Oversight] = ContextVar("oversight")
"""That of the current thread. Outside a run there is none."""
