"""Panel files: which models take part, in which roles, with which sampling defaults."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from credax._data import MODELS
from credax.errors import CredaxError
from credax.lm.agent import Agent, Panel
from credax.lm.records import Sampling

VERSION = 1


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _SamplingTable(_Table):
    temperature: float = Sampling.temperature
    top_p: float = Sampling.top_p
    top_k: int = Sampling.top_k
    max_tokens: int = Sampling.max_tokens


class _AgentTable(_Table):
    model: str = Field(min_length=1)
    revision: str | None = None
    generate: bool = True
    score: bool = True


class _LocalTable(_AgentTable):
    dtype: str | None = None
    shard: bool | None = None
    stop: list[str] = []
    template: dict[str, Any] = {}


class _RemoteTable(_AgentTable):
    url: str
    api_key_env: str | None = None
    tokenizer: str | None = None
    images: bool = False
    concurrency: int = Field(8, ge=1)
    timeout: float = Field(300.0, gt=0)
    retries: int = Field(5, ge=0)
    extra: dict[str, Any] = {}
    omit: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _refuse_keys(cls, table: dict[str, Any]) -> dict[str, Any]:
        if {"api_key", "key", "token"} & table.keys():
            raise ValueError("keep the key in the environment, and name it with api_key_env")
        return table


class _PanelFile(_Table):
    version: int = VERSION
    sampling: _SamplingTable = _SamplingTable()
    prompts: dict[str, str] = {}
    agents: dict[str, dict[str, Any]] = Field(min_length=1)


def load_panel(name_or_path: str | Path, dtype: str | None = None) -> Panel:
    """A preset (`tiny`, `reference`) or a panel file. No model is fetched until it is used.

    `dtype` overrides that of every local agent.
    """
    path = _locate(name_or_path)
    try:
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise CredaxError(f"{path}: cannot be read as a TOML panel file: {error}") from None
    if data.get("version", VERSION) != VERSION:
        raise CredaxError(
            f"{path}: panel format version {data['version']!r} is unknown; "
            f"this credax reads version {VERSION}"
        )
    file = _validate(_PanelFile, data, path)
    tables = {
        name: _validate(
            _RemoteTable if "url" in table else _LocalTable, table, path, "agents", name
        )
        for name, table in file.agents.items()
    }
    generators = tuple(name for name, table in tables.items() if table.generate)
    scorers = tuple(name for name, table in tables.items() if table.score)
    try:
        sampling = Sampling(**file.sampling.model_dump())
        agents = {name: _agent(name, table, path.parent, dtype) for name, table in tables.items()}
    except CredaxError as error:
        raise CredaxError(f"{path}: {error}") from None
    return Panel(path.stem, agents, generators, scorers, sampling, file.prompts)


def _locate(name_or_path: str | Path) -> Path:
    presets = {path.stem: path for path in MODELS.glob("*.toml")}
    if isinstance(name_or_path, str) and name_or_path in presets:
        return presets[name_or_path]
    path = Path(name_or_path).expanduser()
    if not path.is_file():
        raise CredaxError(
            f"panel {str(name_or_path)!r} is neither a file nor a preset "
            f"({', '.join(sorted(presets))})"
        )
    return path


def _validate(table: type[_Table], data: dict[str, Any], path: Path, *where: str) -> Any:
    try:
        return table.model_validate(data)
    except ValidationError as error:
        # Values stay out of the message: one of them may be a key.
        problems = [
            f"{'.'.join(map(str, (*where, *problem['loc'])))}: "
            + ("unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        ]
        raise CredaxError(f"{path}: {'; '.join(problems)}") from None


def _agent(name: str, table: _LocalTable | _RemoteTable, folder: Path, dtype: str | None) -> Agent:
    settings = table.model_dump(exclude={"generate", "score"})
    if isinstance(table, _RemoteTable):
        from credax.lm.remote import RemoteAgent

        settings["tokenizer"] = table.tokenizer and _beside(folder, table.tokenizer)
        return RemoteAgent(name, **settings)

    from credax.lm.local import LocalAgent

    settings |= {"model": _beside(folder, table.model), "dtype": dtype or table.dtype}
    return LocalAgent(name, **settings)


def _beside(folder: Path, model: str) -> str:
    """A relative checkpoint folder is read from the panel file's own folder."""
    path = folder / Path(model).expanduser()
    return str(path.resolve()) if path.is_dir() else model
