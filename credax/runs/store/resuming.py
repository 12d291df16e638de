"""What a folder that holds work lets a later command change, and what it refuses.

An error may advise a higher `max_tokens`, or a server's `tokenizer`, `omit` or `extra`. All are
part of a call's key, so the folder keeps their history, and the earlier keys are looked up too.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, Protocol, runtime_checkable

from credax.errors import CredaxError, notify
from credax.inputs import is_missing
from credax.lm import Agent, Identity, Sampling
from credax.runs.store.folder import Folder
from credax.runs.store.jsonl import encode, whole_lines
from credax.runs.store.schema import History, Manifest, Settings, Setup

# What `Identity.of` adds to a revision for the settings in use.
_SETTINGS_DIGEST = re.compile(r"\+[0-9a-f]{12}$")
# What model calls are made on. The other fields of a question only decide or grade it.
_ASKED = ("id", "question", "choices", "candidates", "images", "images_sha256")
_REPLY = ("agent", "text", "round")
_DECLARED = ("kind", "classes", "answer_at", "answer_pattern", "abstain", "fields")
_LABELS = ("gold", "aliases", "group")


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


def _bare(identity: Identity) -> Identity:
    """The model and its revision, without the settings of a server's requests."""
    if identity.dtype != "server":
        return identity
    return replace(identity, revision=_SETTINGS_DIGEST.sub("", identity.revision))


def history_with(manifest: Manifest | None, agents: Iterable[Agent]) -> History:
    """A folder's history, with the way in which `agents` are set up now."""
    history = manifest.history.model_copy(deep=True) if manifest else History()
    # A folder that has no history was asked under the settings that it holds.
    settings = manifest.settings if manifest else Settings()
    for name, identity in settings.models.items():
        if identity.dtype == "server":
            whole = Setup(identity=identity, chat=identity.revision, scoring=identity.revision)
            history.servers.setdefault(name, [whole])
    if settings.debate:
        history.max_tokens = sorted({*history.max_tokens, settings.debate.sampling.max_tokens})
    for agent in agents:
        if now := _setup(agent):
            setups = history.servers.get(agent.name, ())
            history.servers[agent.name] = [s for s in setups if s.identity != now.identity] + [now]
    return history


def is_set_up_anew(manifest: Manifest, agent: Agent, for_chats: bool = False) -> bool:
    """Whether a served agent's settings, or those of its chats, are not the last command's."""
    now, setups = _setup(agent), history_with(manifest, ()).servers.get(agent.name)
    if not (now and setups):
        return bool(now) and not for_chats
    return setups[-1].identity != now.identity and not (for_chats and setups[-1].chat == now.chat)


def earlier(
    history: History, agent: Agent, scoring: bool, sampling: Sampling | None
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
            if old.identity != now.identity and _bare(old.identity) == _bare(now.identity)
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


def _setup(agent: Agent) -> Setup | None:
    if not isinstance(agent, Served):
        return None
    return Setup(
        identity=agent.identity,
        chat=agent.chat_identity.revision,
        scoring=agent.scoring_identity.revision,
    )


def check_settings(
    folder: Folder, stored: Settings, wanted: Settings, newly_able: Collection[str]
) -> None:
    """Refuse settings under which the folder's replies and likelihoods would have been others.

    What errors advise may change: `max_tokens` upwards, and the fields and tokenizer of a server,
    which may make it `newly_able` to score.
    """
    before, now = _locked(stored, ()), _locked(wanted, newly_able)
    if before["prompts"] and now["prompts"]:
        # A prompt that the folder does not know was not used in it.
        before["prompts"] = now["prompts"] | before["prompts"]
    if stored.debate and wanted.debate:
        limits = stored.debate.sampling.max_tokens, wanted.debate.sampling.max_tokens
        before["debate"]["sampling"]["max_tokens"] = max(limits)
    if changes := list(_changes(before, now)):
        listed = "".join(f"\n  {change}" for change in changes)
        raise CredaxError(
            f"{folder.path} holds a run with other generation or scoring settings:{listed}\n"
            "Restore them to resume it, or choose another folder"
        )


def _locked(settings: Settings, newly_able: Collection[str]) -> dict[str, Any]:
    """The settings without verdicts and rewards, on which no other call depends."""
    scorers = [name for name in settings.scorers if name not in newly_able]
    agents = {*settings.generators, *scorers}
    known = [name for name in settings.models if name in agents]
    prompts = {name: text for name, text in (settings.prompts or {}).items() if name != "verdict"}
    return {
        "models": {name: _bare(settings.models[name]).to_json() for name in known},
        "generators": settings.generators,
        "scorers": scorers,
        "debate": settings.debate and settings.debate.model_dump(),
        "prompts": prompts if agents else None,
    }


def given_with(record: Mapping[str, Any]) -> dict[str, Any]:
    """What is declared about a question's answers, and given with them. It changes a decision."""
    given = {key: record[key] for key in _DECLARED if key in record}
    for position, candidate in enumerate(record.get("candidates", ())):
        if more := {key: value for key, value in candidate.items() if key not in _REPLY}:
            given[str(position)] = more
    return given


def extending(folder: Folder, records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Pass on questions, which must start with those that the folder holds."""
    stored = whole_lines(folder.questions)
    count = relabelled = 0
    for count, record in enumerate(records, 1):
        line = next(stored, None)
        if line and line != encode(record):
            relabelled += _is_relabelled(folder, line, record, count)
        yield record
    if rest := sum(1 for _ in stored):
        raise CredaxError(
            f"{folder.path} holds a run on another input: it has {count + rest} questions, and "
            f"this input only {count}. Give all of them (is the limit lower?), "
            "or choose another folder"
        )
    if relabelled:
        notify(f"the gold answer or group of {relabelled} question(s) is updated")


def _is_relabelled(folder: Folder, line: bytes, record: Mapping[str, Any], number: int) -> bool:
    """Whether the labels differ from those of the stored `line`. Another question is refused."""
    try:
        old = json.loads(line)
        before = _asked(old)
    except (ValueError, TypeError, AttributeError):
        # The stored calls are keyed by their prompts, so a damaged copy can be replaced.
        return False
    now = _asked(record)
    if changed := [key for key in _ASKED if before[key] != now[key]]:
        raise CredaxError(
            f"{folder.path} holds a run on another input: question {number} "
            f"({record['id']!r}) differs in its {' and '.join(changed)}. "
            "Give the same input and agents to resume it, or choose another folder"
        )
    is_generated = folder.candidates.exists() and not record.get("candidates")
    if is_generated and _prompted(old) != _prompted(record):
        raise CredaxError(
            f"these declared answers change the prompt, so {folder.path} would ask for "
            f"every reply again. To read its replies, run {folder.candidates} into another folder"
        )
    return any(str(old.get(key)).lower() != str(record.get(key)).lower() for key in _LABELS)


def _prompted(record: Mapping[str, Any]) -> list[Any]:
    """The declarations that a panel's prompt tells of."""
    told = [record.get(key) for key in ("classes", "fields", "answer_at", "answer_pattern")]
    return [*told, record.get("kind") == "set"]


def _asked(record: Mapping[str, Any]) -> dict[str, Any]:
    # An earlier release kept a table's empty cell as a reply.
    given = [reply for reply in record.get("candidates", ()) if not is_missing(reply.get("text"))]
    replies = [[reply.get(key) for key in _REPLY] for reply in given]
    return {key: record.get(key) for key in _ASKED} | {"candidates": replies}


def _changes(stored: Any, wanted: Any, name: str = "") -> Iterator[str]:
    if isinstance(stored, Mapping) and isinstance(wanted, Mapping):
        for key in {**stored, **wanted}:
            yield from _changes(stored.get(key), wanted.get(key), f"{name}.{key}".lstrip("."))
    elif stored != wanted:
        yield f"{name} was {_brief(stored)}, and is now {_brief(wanted)}"


def _brief(value: Any) -> str:
    if isinstance(value, Mapping):
        return "set"
    text = "not set" if value is None else json.dumps(value)
    return text if len(text) <= 80 else f"{text[:77]}..."
