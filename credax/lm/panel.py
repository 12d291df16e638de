"""Panel files: which models take part, in which roles, with which sampling defaults."""

import json
import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from credax.errors import CredaxError
from credax.lm.agent import Agent, Panel
from credax.lm.records import Sampling
from credax.plumbing.data import MODELS
from credax.plumbing.text import read_text

VERSION = 1
_WAYS_TO_SCORE = ("likelihood", "verdict", "reward")
_STRICT = ConfigDict(extra="forbid", strict=True)
_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")


class _Roles(BaseModel):
    """What an agent does in its panel. Its other settings are the fields of its own class."""

    model_config = ConfigDict(extra="allow", strict=True)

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
    def _check_the_rest(self) -> Self:
        given = self.model_fields_set
        if {"api_key", "key", "token"} & given:
            raise ValueError("keep the key in the environment, and name it with api_key_env")
        if derived := {"name", "reward"} & given:
            raise ValueError(f"{min(derived)} is an unknown setting")
        if "reward" in self.score:
            if "url" in given:
                raise ValueError('score = "reward" needs a local checkpoint, so leave out the url')
            if len(self.score) > 1 or (self.generate and "generate" in given):
                raise ValueError("a reward model cannot write, or score in any other way")
            self.generate = False
        return self


class _PanelFile(BaseModel):
    model_config = _STRICT

    version: int = VERSION
    sampling: Sampling = Sampling()
    prompts: dict[str, str] = {}
    agents: dict[str, _Roles] = Field(min_length=1)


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
    file = _validate(TypeAdapter(_PanelFile), data, path)

    def scoring_by(way: str) -> tuple[str, ...]:
        return tuple(name for name, roles in file.agents.items() if way in roles.score)

    return Panel(
        name=path.stem,
        agents={name: _agent(name, roles, path, dtype) for name, roles in file.agents.items()},
        generators=tuple(name for name, roles in file.agents.items() if roles.generate),
        scorers=scoring_by("likelihood"),
        sampling=file.sampling,
        prompts=file.prompts,
        verifiers=scoring_by("verdict"),
        reward_models=scoring_by("reward"),
        costs={name: roles.cost for name, roles in file.agents.items() if roles.cost is not None},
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


def _validate(reader: TypeAdapter[Any], table: dict[str, Any], path: Path, *where: str) -> Any:
    try:
        # Only from JSON does strict validation take a table for a dataclass.
        return reader.validate_json(json.dumps(table, default=str))
    except ValidationError as error:
        # Values stay out of the message: one of them may be a key.
        problems = []
        for problem in error.errors():
            setting = ".".join(map(str, (*where, *problem["loc"])))
            cause = "unknown setting" if problem["type"] in _UNKNOWN else problem["msg"]
            problems.append(f"{setting}: {cause.removeprefix('Value error, ')}")
        raise CredaxError(f"{path}: {'; '.join(problems)}") from None


def _agent(name: str, roles: _Roles, path: Path, dtype: str | None) -> Agent:
    settings = {"name": name, **(roles.model_extra or {})}
    kind: Any
    if "url" in settings:
        from credax.lm.remote import RemoteAgent as kind
    else:
        from credax.lm.local import LocalAgent as kind

        settings |= {"reward": "reward" in roles.score} | ({"dtype": dtype} if dtype else {})
    reader = TypeAdapter(dict[str, kind], config=_STRICT)
    agent = _validate(reader, {name: settings}, path, "agents")[name]
    # A relative checkpoint folder is read from the panel file's own folder.
    setting = "tokenizer" if "url" in settings else "model"
    folder = path.parent / Path(settings.get(setting, "")).expanduser()
    if settings.get(setting) and folder.is_dir():
        setattr(agent, setting, str(folder.resolve()))
    return agent
