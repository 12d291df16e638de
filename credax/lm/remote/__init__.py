"""Models behind OpenAI-compatible servers."""

from credax.lm.remote.agent import RemoteAgent

__all__ = ["RemoteAgent"]
