"""The interface that local and remote models share."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from threading import Event
from typing import NamedTuple, Protocol, TypeVar

from credax.errors import notify
from credax.lm.records import (
    Failure,
    Identity,
    Rating,
    Reply,
    Request,
    Sampling,
    ScoreRequest,
    TokenScores,
)

Key = TypeVar("Key")
Result = TypeVar("Result")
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

    An agent may also give a `Rating` for each `Request`, with `verdicts(requests, on_result)` after
    chats that ask whether a reply is right, or with `rewards` for the turn that ends each chat.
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


def gives_likelihoods(agent: Agent) -> bool:
    """False, with a notice, if its server is asked and gives no prompt log-probabilities."""
    check = getattr(agent, "scoring_obstacle", None)
    if not (obstacle := check and check()):
        return True
    notify(
        f"agent {agent.name!r} will not score: {obstacle}. vLLM, SGLang and llama.cpp can score; "
        "`score = false` in the panel file skips this check"
    )
    return False


def in_order(
    results: Iterable[tuple[int, Result]], on_result: Callable[[int, Result], None] | None
) -> list[Result]:
    """Report each result as it comes, with its request's position, and return them all in order."""
    found = {}
    for position, result in results:
        found[position] = result
        if on_result:
            on_result(position, result)
    return [found[position] for position in range(len(found))]


def by_request(
    texts: Sequence[Sequence[Key]], results: Iterable[tuple[tuple[int, Key], Result]]
) -> Iterator[tuple[int, list[Result]]]:
    """From a result for each distinct text of a request to its list, as soon as that is whole."""
    yield from ((r, []) for r, own in enumerate(texts) if not own)
    found: list[dict[Key, Result]] = [{} for _ in texts]
    for (r, text), result in results:
        found[r][text] = result
        if found[r].keys() == set(texts[r]):
            yield r, [found[r][each] for each in texts[r]]


class Halted(Exception):
    """Work was cut short by Ctrl-C, or by a fault elsewhere."""


class Oversight(NamedTuple):
    """Once `halt` is set, no call starts. An agent sets `queued` when its calls are in line."""

    halt: Event
    queued: Event


OVERSIGHT: ContextVar[Oversight] = ContextVar("oversight")
"""How a run and the server that works for it on this thread signal to each other."""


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
