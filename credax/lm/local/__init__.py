"""Checkpoints that run in Flax on this host's devices."""

from credax.lm.local.agent import LocalAgent

__all__ = ["LocalAgent"]
