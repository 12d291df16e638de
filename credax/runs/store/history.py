"""The settings that a folder's calls were made under, where a resume may change them.

An error may advise a higher `max_tokens`, or a server's `tokenizer`, `omit` or `extra`. All are
part of a call's key, so the keys of the earlier settings are looked up too.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import NamedTuple, Protocol, runtime_checkable

from credax.lm import Agent, Identity, Sampling
from credax.runs.store import schema

# What `Identity.of` adds to a revision for the settings in use.
_SETTINGS_DIGEST = re.compile(r"\+[0-9a-f]{12}$")


@runtime_checkable
class Served(Protocol):
    """An agent on a server. Its chats and its likelihoods each depend on part of its identity."""

    concurrency: int

    @property
    def chat_identity(self) -> Identity: ...

    @property
    def scoring_identity(self) -> Identity: ...


class Earlier(NamedTuple):
    """Settings under which a call may be stored. With `alike`, today's would give the same."""

    identity: dict[str, str]
    sampling: Sampling | None
    alike: bool


def bare(identity: Identity) -> Identity:
    """The model and its revision, without the settings of a server's requests."""
    if identity.dtype != "server":
        return identity
    return replace(identity, revision=_SETTINGS_DIGEST.sub("", identity.revision))


def recorded(manifest: schema.Manifest | None) -> schema.History:
    """A folder's history. One that has none was asked under the settings that it holds."""
    if manifest is None:
        return schema.History()
    history = manifest.history.model_copy(deep=True)
    for name, identity in manifest.settings.models.items():
        if identity.dtype == "server" and name not in history.servers:
            whole = identity.revision
            history.servers[name] = [schema.Setup(identity=identity, chat=whole, scoring=whole)]
    if debate := manifest.settings.debate:
        history.max_tokens = sorted({*history.max_tokens, debate.sampling.max_tokens})
    return history


def extended(history: schema.History, agents: Iterable[Agent]) -> schema.History:
    """`history`, with the way in which `agents` are set up now."""
    servers = dict(history.servers)
    for agent in agents:
        if now := _setup(agent):
            others = [old for old in servers.get(agent.name, ()) if old.identity != now.identity]
            servers[agent.name] = [*others, now]
    return history.model_copy(update={"servers": servers})


def is_new(history: schema.History, agent: Agent) -> bool:
    """Whether the agent is on a server, and set up otherwise than in the folder's last command."""
    now, setups = _setup(agent), history.servers.get(agent.name)
    return now is not None and not (setups and setups[-1].identity == now.identity)


def asks_otherwise(history: schema.History, agent: Agent) -> bool:
    """Whether the fields of the agent's chats have changed since the folder's last command."""
    now, setups = _setup(agent), history.servers.get(agent.name)
    return bool(now and setups and is_new(history, agent) and setups[-1].chat != now.chat)


def earlier(
    history: schema.History, agent: Agent, scoring: bool, sampling: Sampling | None
) -> list[Earlier]:
    """The settings under which `agent` may have chatted, or done its `scoring`, latest first."""
    identities = [(agent.identity.to_json(), True)]
    if now := _setup(agent):
        identities += [
            (
                old.identity.to_json(),
                old.scoring == now.scoring if scoring else old.chat == now.chat,
            )
            for old in reversed(history.servers.get(agent.name, ()))
            if old.identity != now.identity and bare(old.identity) == bare(now.identity)
        ]
    samplings = [sampling]
    if sampling:
        lower = [limit for limit in reversed(history.max_tokens) if limit < sampling.max_tokens]
        ways = _spellings(sampling.temperature), _spellings(sampling.top_p)
        samplings = [
            replace(sampling, max_tokens=limit, temperature=temperature, top_p=top_p)
            for limit, temperature, top_p in product([sampling.max_tokens, *lower], *ways)
        ]
    return [
        Earlier(identity, drawn, alike=alike and drawn == sampling)
        for drawn, (identity, alike) in product(samplings, identities)
    ]


def _spellings(number: float) -> list[float]:
    """Python's 0 and the command line's 0.0 are one setting, but give different keys."""
    return [number] if number % 1 else [float(number), int(number)]


def _setup(agent: Agent) -> schema.Setup | None:
    if not isinstance(agent, Served):
        return None
    return schema.Setup(
        identity=agent.identity,
        chat=agent.chat_identity.revision,
        scoring=agent.scoring_identity.revision,
    )
