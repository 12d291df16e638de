"""Models behind OpenAI-compatible servers.

An `agent` has its `caller` run the jobs of `chat` and `likelihood`. A job posts to the `server`
over a `connection`, at the pace of its `limiter`, and `faults` says what went wrong.
"""

from credax.lm.remote.agent import RemoteAgent

__all__ = ["RemoteAgent"]
