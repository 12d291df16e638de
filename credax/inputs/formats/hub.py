"""Data sets on the Hugging Face hub, by name."""

from pathlib import Path

from credax.errors import CredaxError
from credax.inputs.rows import Origin

_PREFIX = "hf://"
NAMES = {
    "gsm8k": ("openai/gsm8k", "main"),
    "arc": ("allenai/ai2_arc", "ARC-Challenge"),
    "arc-challenge": ("allenai/ai2_arc", "ARC-Challenge"),
    "arc-easy": ("allenai/ai2_arc", "ARC-Easy"),
    "mmlu": ("cais/mmlu", "all"),
}
_REPOSITORIES = dict(reversed(NAMES.values()))  # reversed, so that the first subset listed wins


def is_hub_name(source: str) -> bool:
    name = source.partition(":")[0].lower()
    return source.startswith(_PREFIX) or name in NAMES or name in _REPOSITORIES


def download(source: str, split: str) -> list[Origin]:
    """Fetch the Parquet files of `name[:config,...]` for one split, or find them in the cache."""
    import huggingface_hub

    name, _, configs = source.removeprefix(_PREFIX).removeprefix("datasets/").partition(":")
    repository, default = NAMES.get(name.lower(), (name, _REPOSITORIES.get(name.lower(), "data")))
    origins = []
    for config in (configs or default).split(","):
        pattern = f"{config.strip()}/{split}-*.parquet"
        try:
            folder = huggingface_hub.snapshot_download(
                repository, repo_type="dataset", allow_patterns=pattern
            )
        except Exception as error:  # the client's own errors, and those of its HTTP library
            cause = str(error).strip().partition("\n")[0]
            raise CredaxError(
                f"{source}: could not fetch {repository} from the Hugging Face hub ({cause}). "
                "Check the name and the connection, or download the files and give their path"
            ) from error
        files = sorted(Path(folder).glob(pattern))
        if not files:
            raise CredaxError(
                f"{source}: found no files {pattern} in {repository}. Check the subset after the "
                "colon and the --split, and that the hub can be reached"
            )
        stem = repository.rpartition("/")[2] if config in ("main", "data", "all") else config
        origins += [
            Origin(f"{repository}/{config}/{file.name}", f"{stem}-{split}", file) for file in files
        ]
    return origins
