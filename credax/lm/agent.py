"""The interface that local and remote models share."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, runtime_checkable

from credax.errors import CredaxWarning
from credax.lm.records import (
    Failure,
    Identity,
    Rating,
    Reply,
    Request,
    RewardRequest,
    Sampling,
    ScoreRequest,
    TokenScores,
    VerdictRequest,
)

Scored = list[TokenScores | Failure]
OnScored = Callable[[int, Scored], None]
OnReply = Callable[[int, Reply | Failure], None]
OnRating = Callable[[int, Rating | Failure], None]


class Agent(Protocol):
    """A model that writes and scores chat turns.

    Results come back in the order of the requests, and one bad request gives a `Failure` without
    spoiling the others. A fault that would fail them all (a missing checkpoint, a refused key)
    raises `CredaxError`. `on_result(index, result)` is called in the caller's thread as each
    request finishes, so that it can be stored before anything later goes wrong.
    """

    @property
    def name(self) -> str: ...

    @property
    def identity(self) -> Identity:
        """Resolves the revision, which may ask the hub, but loads no weights."""

    def score(
        self, requests: Sequence[ScoreRequest], on_result: OnScored | None = None
    ) -> list[Scored]: ...

    def generate(
        self, requests: Sequence[Request], sampling: Sampling, on_result: OnReply | None = None
    ) -> list[Reply | Failure]: ...


@runtime_checkable
class Verifier(Protocol):
    """An agent that can also say whether a reply is right. Results come as an `Agent`'s do."""

    def verdicts(
        self, requests: Sequence[VerdictRequest], on_result: OnRating | None = None
    ) -> list[Rating | Failure]: ...


@runtime_checkable
class RewardModel(Protocol):
    """An agent with a score head. Results come as an `Agent`'s do."""

    def rewards(
        self, requests: Sequence[RewardRequest], on_result: OnRating | None = None
    ) -> list[Rating | Failure]: ...


@runtime_checkable
class _MayNotScore(Protocol):
    def scoring_obstacle(self) -> str | None: ...


@dataclass(frozen=True)
class Panel:
    """Agents by name, which of them write and which score, and the defaults of a debate.

    `scorers` score by likelihood, `verifiers` by verdict and `reward_models` with a score head.
    `costs` has the price of a call, in any one unit, for the agents whose panel file gives it.
    `preset` is the name of the bundled panel that this is, and None for any other.
    """

    name: str
    agents: Mapping[str, Agent]
    generators: tuple[str, ...]
    scorers: tuple[str, ...]
    sampling: Sampling = field(default_factory=Sampling)
    prompts: Mapping[str, str] = field(default_factory=dict)
    verifiers: tuple[str, ...] = ()
    reward_models: tuple[str, ...] = ()
    costs: Mapping[str, float] = field(default_factory=dict)
    preset: str | None = None

    def checked(self) -> "Panel":
        """Without the scorers whose servers, asked once, give no prompt log-probabilities."""
        scorers = []
        for name in self.scorers:
            agent = self.agents[name]
            if isinstance(agent, _MayNotScore) and (obstacle := agent.scoring_obstacle()):
                warnings.warn(
                    f"agent {name!r} will not score: {obstacle}. vLLM, SGLang and llama.cpp "
                    "can score; "
                    "`score = false` in the panel file skips this check",
                    CredaxWarning,
                    stacklevel=2,
                )
            else:
                scorers.append(name)
        return replace(self, scorers=tuple(scorers))
