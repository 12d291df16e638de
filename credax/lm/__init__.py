"""Language models as agents that write and score: local Flax checkpoints and model servers."""

from credax.lm.agent import Agent, Panel, gives_likelihoods
from credax.lm.panel import load_panel
from credax.lm.records import (
    Failure,
    Identity,
    Message,
    Rating,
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
    "Rating",
    "Reply",
    "Request",
    "Sampling",
    "ScoreRequest",
    "TokenScores",
    "gives_likelihoods",
    "load_panel",
]
