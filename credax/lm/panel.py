"""Panel files: which models take part, in which roles, with which sampling defaults."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from credax.errors import CredaxError
from credax.lm.agent import Agent, Panel
from credax.lm.records import Sampling
from credax.plumbing.data import MODELS
from credax.plumbing.text import read_text

VERSION = 1
_WAYS_TO_SCORE = ("likelihood", "verdict", "reward")


class _StrictTable(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _SamplingTable(_StrictTable):
    temperature: float = Sampling.temperature
    top_p: float = Sampling.top_p
    top_k: int = Sampling.top_k
    max_tokens: int = Sampling.max_tokens


class _AgentTable(_StrictTable):
    model: str = Field(min_length=1)
    revision: str | None = None
    generate: bool = True
    score: list[str] = ["likelihood"]
    cost: float | None = Field(None, ge=0, allow_inf_nan=False)

    @field_validator("score", mode="before")
    @classmethod
    def _list_the_ways(cls, score: Any) -> list[str]:
        if isinstance(score, bool):
            return ["likelihood"] if score else []
        ways = score if isinstance(score, list) else [score]
        if not all(way in _WAYS_TO_SCORE for way in ways):
            raise ValueError(
                'give true, false, "likelihood", "verdict", "reward" or a list of these'
            )
        return ways

    @model_validator(mode="after")
    def _settle_a_reward_model(self) -> "_AgentTable":
        if "reward" in self.score:
            if isinstance(self, _RemoteTable):
                raise ValueError('score = "reward" needs a local checkpoint, so leave out the url')
            if len(self.score) > 1 or (self.generate and "generate" in self.model_fields_set):
                raise ValueError("a reward model cannot write, or score in any other way")
            self.generate = False
        return self


class _LocalTable(_AgentTable):
    dtype: str | None = None
    shard: bool | None = None
    stop: list[str] = []
    template: dict[str, Any] = {}
    image_size: int | None = Field(None, ge=1, le=2048)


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


class _PanelFile(_StrictTable):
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
        data = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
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

    def scoring_by(way: str) -> tuple[str, ...]:
        return tuple(name for name, table in tables.items() if way in table.score)

    try:
        sampling = Sampling(**file.sampling.model_dump())
        agents = {name: _agent(name, table, path.parent, dtype) for name, table in tables.items()}
    except CredaxError as error:
        raise CredaxError(f"{path}: {error}") from None
    return Panel(
        name=path.stem,
        agents=agents,
        generators=tuple(name for name, table in tables.items() if table.generate),
        scorers=scoring_by("likelihood"),
        sampling=sampling,
        prompts=file.prompts,
        verifiers=scoring_by("verdict"),
        reward_models=scoring_by("reward"),
        costs={name: table.cost for name, table in tables.items() if table.cost is not None},
        preset=path.stem if path.resolve().parent == MODELS.resolve() else None,
    )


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


def _validate(table: type[_StrictTable], data: dict[str, Any], path: Path, *where: str) -> Any:
    try:
        return table.model_validate(data)
    except ValidationError as error:
        # Values stay out of the message: one of them may be a key.
        problems = []
        for problem in error.errors():
            setting = ".".join(map(str, (*where, *problem["loc"])))
            cause = "unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"]
            problems.append(f"{setting}: {cause.removeprefix('Value error, ')}")
        raise CredaxError(f"{path}: {'; '.join(problems)}") from None


def _agent(name: str, table: _LocalTable | _RemoteTable, folder: Path, dtype: str | None) -> Agent:
    settings = table.model_dump(exclude={"generate", "score", "cost"})
    if isinstance(table, _RemoteTable):
        from credax.lm.remote import RemoteAgent

        settings["tokenizer"] = table.tokenizer and _beside(folder, table.tokenizer)
        return RemoteAgent(name, **settings)

    from credax.lm.local import LocalAgent

    settings |= {"model": _beside(folder, table.model), "dtype": dtype or table.dtype}
    return LocalAgent(name, reward="reward" in table.score, **settings)


def _beside(folder: Path, model: str) -> str:
    """A relative checkpoint folder is read from the panel file's own folder."""
    path = folder / Path(model).expanduser()
    return str(path.resolve()) if path.is_dir() else model
