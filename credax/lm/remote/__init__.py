"""Models behind OpenAI-compatible servers.

`agent` has `chat` and `likelihood` write its calls, and `caller` make them. `server` sends one
over a `connection`, at the pace of its `limiter`, and `faults` says what went wrong.
"""

from credax.lm.remote.agent import RemoteAgent

__all__ = ["RemoteAgent"]
