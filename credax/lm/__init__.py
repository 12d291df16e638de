"""Language models as agents that write and score: local Flax checkpoints and model servers."""

from credax.lm.agent import Agent as Agent
from credax.lm.agent import Panel as Panel
from credax.lm.agent import gives_likelihoods as gives_likelihoods
from credax.lm.panel import load_panel as load_panel
from credax.lm.records import Failure as Failure
from credax.lm.records import Identity as Identity
from credax.lm.records import Message as Message
from credax.lm.records import Rating as Rating
from credax.lm.records import Reply as Reply
from credax.lm.records import Request as Request
from credax.lm.records import Sampling as Sampling
from credax.lm.records import ScoreRequest as ScoreRequest
from credax.lm.records import TokenScores as TokenScores
