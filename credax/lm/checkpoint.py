"""A checkpoint's files, from a folder or the Hugging Face hub."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors as hub

from credax.errors import CredaxError

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"
_SETTINGS = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.json",
    "merges.txt",
    "tokenizer.model",
    "chat_template.jinja",
    _INDEX,
]


@dataclass(frozen=True)
class Checkpoint:
    """A model at one revision: a commit of the hub, or a digest of a folder's files."""

    model: str
    revision: str
    folder: Path
    on_hub: bool

    @classmethod
    def find(cls, model: str, revision: str | None = None) -> "Checkpoint":
        """Fetches the settings and the tokenizer, but no weights."""
        folder = Path(model).expanduser()
        if folder.is_dir():
            return cls(model, _digest(folder), folder, on_hub=False)
        if folder.exists() or model.startswith((".", "/", "~")):
            raise CredaxError(f"{model} is not a folder; name the one that holds config.json")
        with _hub_errors(model, revision):
            config = huggingface_hub.hf_hub_download(model, "config.json", revision=revision)
        folder = Path(config).parent
        checkpoint = cls(model, folder.name, folder, on_hub=True)
        checkpoint._download(_SETTINGS, needed=["tokenizer_config.json", "tokenizer.json"])
        return checkpoint

    @cached_property
    def settings(self) -> dict[str, Any]:
        if not (self.folder / "config.json").is_file():
            raise CredaxError(f"{self.model} has no config.json; name a Hugging Face checkpoint")
        return self._json("config.json")

    @property
    def stop_ids(self) -> set[int]:
        """Both files may name end tokens, one or several, and neither need name them all."""
        stops: set[int] = set()
        for settings in (self.settings, self._json("generation_config.json")):
            named = settings.get("eos_token_id")
            stops.update([named] if isinstance(named, int) else named or ())
        return stops

    def weight_files(self) -> list[Path]:
        """Downloads only the indexed files: some repositories hold a second copy of the weights."""
        names = sorted(set(self._json(_INDEX).get("weight_map", {}).values())) or [_WEIGHTS]
        if any(Path(name).name != name for name in names):
            raise CredaxError(f"{self.model}: {_INDEX} names files outside the checkpoint")
        if self.on_hub and not self._has(names):
            self._download(names, needed=names)
        for name in names:
            if not self._has([name]):
                raise CredaxError(
                    f"{self.model} has no {name}. credax reads safetensors weights only: complete "
                    "the download, or convert the model with transformers' save_pretrained"
                )
        return [self.folder / name for name in names]

    def _has(self, names: list[str]) -> bool:
        return all((self.folder / name).is_file() for name in names)

    def _download(self, names: list[str], needed: list[str]) -> None:
        # The hub's client knows which files it has seen to be absent, so a warm cache asks nothing.
        if all(self._cached(name) for name in names):
            return
        try:
            with _hub_errors(self.model, self.revision):
                for name in names:
                    try:
                        huggingface_hub.hf_hub_download(self.model, name, revision=self.revision)
                    except hub.RemoteEntryNotFoundError:
                        continue
        except CredaxError:
            if not self._has(needed):
                raise

    def _cached(self, name: str) -> bool:
        found = huggingface_hub.try_to_load_from_cache(self.model, name, revision=self.revision)
        return found is not None

    def _json(self, name: str) -> dict[str, Any]:
        path = self.folder / name
        try:
            data = json.loads(path.read_bytes()) if path.is_file() else {}
        except (OSError, ValueError) as error:
            raise CredaxError(f"{path}: cannot be read as JSON: {error}") from None
        if not isinstance(data, dict):
            raise CredaxError(f"{path}: expected a JSON object")
        return data


def _digest(folder: Path) -> str:
    """Survives a copy and changes with training: large files are sampled throughout."""
    digest = hashlib.sha256()
    files = [*(folder / name for name in _SETTINGS), *sorted(folder.glob("*.safetensors"))]
    for path in filter(Path.is_file, files):
        size = path.stat().st_size
        digest.update(f"{path.name}:{size}".encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(4096, size // 4096)):
                file.seek(offset)
                digest.update(file.read(4096))
    return digest.hexdigest()[:40]


@contextmanager
def _hub_errors(model: str, revision: str | None) -> Iterator[None]:
    login = "run `hf auth login` or set HF_TOKEN"
    try:
        yield
    except hub.GatedRepoError:
        raise CredaxError(
            f"{model} is gated: accept its terms at https://huggingface.co/{model}, then {login}"
        ) from None
    except hub.RevisionNotFoundError:
        raise CredaxError(f"{model} has no revision {revision!r}; check the panel file") from None
    except (hub.RepositoryNotFoundError, hub.HFValidationError):
        raise CredaxError(
            f"{model} is neither a folder nor a model on the Hugging Face hub. Check the name; "
            f"for a private model, {login}"
        ) from None
    except hub.RemoteEntryNotFoundError:
        raise CredaxError(
            f"{model} has no config.json; name a checkpoint in the transformers format"
        ) from None
    except Exception as error:  # The hub's transports share no base class.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise CredaxError(
            f"{model} could not be downloaded ({cause}). Check the connection and the disk, "
            f"{login} if the model needs it, or name a folder that holds a copy"
        ) from None
