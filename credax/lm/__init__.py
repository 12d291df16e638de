"""Language models as agents that write and score: local Flax checkpoints and model servers."""

from credax.lm.agent import Agent, Panel
from credax.lm.panel import load_panel
from credax.lm.records import (
    Failure,
    Identity,
    Message,
    Reply,
    Request,
    Sampling,
    ScoreRequest,
    TokenScores,
)

__all__ = [
    "Agent",
    "Failure",
    "Identity",
    "Message",
    "Panel",
    "Reply",
    "Request",
    "Sampling",
    "ScoreRequest",
    "TokenScores",
    "load_panel",
]
