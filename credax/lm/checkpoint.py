"""A checkpoint's files, from a folder or the Hugging Face hub."""

import glob
import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub import errors as hub
from huggingface_hub.utils import disable_progress_bars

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
_IMAGE_SETTINGS = ["preprocessor_config.json", "chat_template.json"]
# A folder's digest reads about this much of each file. A change would alter the stored revisions.
_SAMPLES, _SAMPLE_BYTES = 4096, 4096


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
            reads_images = "vision_config" in _read_json(folder / "config.json")
            settings = _SETTINGS + _IMAGE_SETTINGS if reads_images else _SETTINGS
            return cls(model, _digest(folder, settings), folder, on_hub=False)
        if folder.exists() or model.startswith((".", "/", "~")):
            raise CredaxError(f"{model} is not a folder; name the one that holds config.json")
        with disable_progress_bars():
            folder = _download(model, revision, _SETTINGS + _IMAGE_SETTINGS)
        return cls(model, folder.name, folder, on_hub=True)

    @cached_property
    def settings(self) -> dict[str, Any]:
        if not (self.folder / "config.json").is_file():
            raise CredaxError(f"{self.model} has no config.json; name a Hugging Face checkpoint")
        return self.json("config.json")

    def weight_files(self) -> list[Path]:
        """Downloads only the indexed files: some repositories hold a second copy of the weights."""
        names = sorted(set(self.json(_INDEX).get("weight_map", {}).values())) or [_WEIGHTS]
        if any(Path(name).name != name for name in names):
            raise CredaxError(f"{self.model}: {_INDEX} names files outside the checkpoint")
        files = [self.folder / name for name in names]
        if self.on_hub and not all(map(Path.is_file, files)):
            _download(self.model, self.revision, names)
        if missing := [path.name for path in files if not path.is_file()]:
            raise CredaxError(
                f"{self.model} has no {missing[0]}. credax reads safetensors weights only: "
                "complete the download, or convert the model with transformers' save_pretrained"
            )
        return files

    def json(self, name: str) -> dict[str, Any]:
        """One of the checkpoint's JSON files, or nothing if it has none of that name."""
        return _read_json(self.folder / name)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_bytes()) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise CredaxError(f"{path}: cannot be read as JSON: {error}") from None
    if not isinstance(data, dict):
        raise CredaxError(f"{path}: expected a JSON object")
    return data


def _download(model: str, revision: str | None, names: list[str]) -> Path:
    """The folder in the hub's cache, with those of these files that the model has."""
    patterns = [glob.escape(name) for name in names]
    login = "run `hf auth login` or set HF_TOKEN"
    try:
        folder = huggingface_hub.snapshot_download(
            model, revision=revision, allow_patterns=patterns
        )
    except hub.IncompleteSnapshotError as error:
        # Offline, a cache that another program filled may lack files that credax can spare.
        folder = error.snapshot_path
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
    except Exception as error:  # The hub's transports share no base class.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise CredaxError(
            f"{model} could not be downloaded ({cause}). Check the connection and the disk, "
            f"{login} if the model needs it, or name a folder that holds a copy"
        ) from None
    return Path(folder)


def _digest(folder: Path, settings: list[str]) -> str:
    """Survives a copy and changes with training: large files are sampled throughout."""
    digest = hashlib.sha256()
    files = [*(folder / name for name in settings), *sorted(folder.glob("*.safetensors"))]
    for path in filter(Path.is_file, files):
        size = path.stat().st_size
        digest.update(f"{path.name}:{size}".encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:40]
